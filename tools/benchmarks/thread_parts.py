"""The parts of tools/bench that run native threads."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import ROOT, Bench, Row


def throughput(bench: Bench) -> Iterator[Row]:
    count = 500_000
    options = f"--jobs 1 --schedules {count}"
    relacy = bench.compiled("relacy", "-U_FORTIFY_SOURCE", "-w")
    program = bench.compiled("program")
    body = bench.compiled("gtest_body", f"-I{ROOT}/harness/gtest/include", "-lgtest_main", "-lgtest")
    path = f"{bench.build / 'bin'}:{os.environ['PATH']}"
    rates = bench.medians(
        lambda: count / bench.measure([relacy, count]).cpu,
        lambda: count / bench.measure([body], BENCH_OPTIONS=options, PATH=path).cpu,
        lambda: count / bench.search(options, program).cpu,
        lambda: 2000 / bench.search("--jobs 1 --schedules 2000 --kernel-threads", program).cpu,
    )
    names = ["Relacy", "rankle, GoogleTest body", "rankle, unmodified program", "rankle, kernel threads and forks"]
    for name, rate in zip(names, rates, strict=True):
        yield name, f"{rate:,.0f} schedules/s", f"{rate / rates[0]:.2f} x Relacy"


def sanitizer(bench: Bench) -> Iterator[Row]:
    count = 100_000

    def rate(program: Path, *options: str) -> Callable[[], float]:
        return lambda: count / bench.search(" ".join(["--jobs 1", f"--schedules {count}", *options]), program).cpu

    builds = {name: bench.compiled("program", "-fsanitize=thread", compiler=name) for name in ("g++", "clang++")}
    trials = {
        " ".join([f"ThreadSanitizer build, {name}", *options]): rate(program, *options)
        for name, program in builds.items()
        for options in ([], ["--ignore-races"])
    }
    plain, *rates = bench.medians(rate(bench.compiled("program")), *trials.values())
    for name, its_rate in zip(trials, rates, strict=True):
        yield name, f"{its_rate:,.0f} schedules/s", f"{its_rate / plain:.2f} x the plain build"


def workers(bench: Bench) -> Iterator[Row]:
    count = 1_000_000
    program = bench.compiled("program")
    one, two = bench.medians(
        lambda: count / bench.search(f"--jobs 1 --schedules {count}", program).wall,
        lambda: count / bench.search(f"--jobs 2 --schedules {count}", program).wall,
    )
    yield "Two workers, by the wall clock", f"{two:,.0f} schedules/s", f"{two / one:.2f} x one"


def scaling(bench: Bench) -> Iterator[Row]:
    program = bench.compiled("program")

    def per_step(threads: int, rounds: int, schedules: int) -> Callable[[], float]:
        options = f"--jobs 1 --schedules {schedules}"
        return lambda: bench.search(options, program, threads, rounds).cpu / bench.steps() * 1e9

    few, many = bench.medians(per_step(10, 10_000, 100), per_step(1000, 100, 100))
    yield "A step, 1,000 threads", f"{many:.0f} ns", f"{many / few:.2f} x 10 threads ({few:.0f} ns)"
    short, long = bench.medians(per_step(3, 11_112, 500), per_step(3, 1_111_112, 5))
    yield "A step, of 10 million", f"{long:.0f} ns", f"{long / short:.2f} x one of 100,000 ({short:.0f} ns)"
    early, late = (bench.search(f"--jobs 1 --schedules {count}", program).peak_kib for count in (100_000, 1_000_000))
    yield "Peak memory, a million schedules", f"{late / 1024:.1f} MiB", f"{late / early:.2f} x 100,000 schedules"


def cliffs(bench: Bench) -> Iterator[Row]:
    program = bench.compiled("program")

    def crowd(threads: int) -> Callable[[], float]:
        return lambda: bench.search("--jobs 1 --schedules 100", program, threads, 10).cpu

    for threads in (50, 130):
        few, many = bench.medians(crowd(threads), crowd(10 * threads))
        yield f"100 schedules, {10 * threads:,} threads", f"{many:.2f} s", f"{many / few:.1f} x {threads} threads"

    bench.search("--schedules 1", program, 3, 1_000_000)
    limit = f"--schedules 1 --max-steps {bench.steps()}"
    reached, passed = bench.medians(
        lambda: bench.search(limit, program, 3, 1_000_000).cpu,
        lambda: bench.search(limit, program, 3, 10_000_000, exit_status=3).cpu,
    )
    yield "Passing --max-steps", f"{passed:.2f} s", f"{passed / reached:.1f} x running those steps"


def fixtures(bench: Bench) -> Iterator[Row]:
    # With no GPU, the nearest thing to a plain run of the autotuner is one schedule on the virtual GPUs.
    loader = [bench.build / "scenarios/loader_threads", "fixed"]
    autotuner = [bench.build / "scenarios/autotuner_ranks", "fixed"]
    faults = "--gpus 2 --fault stuck-collective:nth=1"

    def cold_loader() -> float:
        cache = tempfile.mkdtemp(dir=bench.work)
        return bench.measure(loader, XDG_CACHE_HOME=cache, TMPDIR=cache).cpu

    (plain,) = bench.medians(cold_loader)
    total = bench.search("--schedules 10000", *loader).cpu
    yield "Reference loader, 10,000 schedules", f"{total:.1f} s", f"{total / plain:.0f} x a cold run ({plain:.3f} s)"
    if Path(str(autotuner[0])).exists():
        (once,) = bench.medians(lambda: bench.search(f"{faults} --schedules 1", *autotuner).cpu)
        total = bench.search(f"{faults} --schedules 10000", *autotuner).cpu
        yield "Reference autotuner, 10,000 schedules", f"{total:.1f} s", f"{total / once:.0f} x one run ({once:.3f} s)"
