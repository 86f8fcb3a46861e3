"""The parts of tools/bench that run CUDA and NCCL."""

import os
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import Bench, Row


def kernels(bench: Bench) -> Iterator[Row]:
    if bench.older_build is None:
        yield "PTX kernels", "not run", "give --older-build"
        return

    def rates(build: Path) -> dict[str, float]:
        bench.measure([build / "bin/ptx_benchmark"])
        return {line.split()[0]: float(line.split()[1]) for line in bench.log().splitlines()}

    rounds = [(rates(bench.older_build), rates(bench.build)) for _ in range(bench.repeats)]
    gains = {name: statistics.median(new[name] / old[name] for old, new in rounds) for name in rounds[0][0]}
    for name, gain in gains.items():
        rate = statistics.median(new[name] for _, new in rounds)
        yield f"Kernel `{name}`", f"{rate:,.0f} million instructions/s", f"{gain:.1f} x the older build"
    yield "The median kernel", "", f"{statistics.median(gains.values()):.1f} x the older build"


def all_reduce(bench: Bench) -> Iterator[Row]:
    if bench.all_reduce_perf is None:
        yield "nccl-tests' all-reduce", "not run", "give --all-reduce-perf"
        return
    host = bench.compiled("host_all_reduce")

    def on_host(gpus: int) -> Callable[[], float]:
        return lambda: bench.measure([host, gpus]).cpu

    def on_gpus(gpus: int) -> Callable[[], float]:
        return lambda: bench.search(f"--gpus {gpus} --schedules 1", bench.all_reduce_perf, "-g", gpus).cpu

    for gpus in (1, 2):
        plain, under = bench.medians(on_host(gpus), on_gpus(gpus))
        yield (
            f"nccl-tests' all-reduce, `-g {gpus}`",
            f"{under:.1f} s",
            f"{under / plain:.1f} x a host loop ({plain:.2f} s)",
        )


def ranks(bench: Bench) -> Iterator[Row]:
    cuda = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    program = bench.compiled("gpu_ranks", "-std=c++20", f"-I{cuda}/include", f"-L{cuda}/lib64", "-lcudart", "-lnccl")

    def training_step(count: int) -> Callable[[], float]:
        def cost(iterations: int) -> float:
            return bench.search(f"--gpus {count} --schedules 1 --strategy random", program, iterations).cpu

        # The difference between two runs leaves out the start-up.
        iterations = 51_200 // count
        return lambda: (cost(iterations // 4 + iterations) - cost(iterations // 4)) / iterations * 1000

    for count in (8, 51):
        few, many = bench.medians(training_step(count), training_step(10 * count))
        yield (
            f"A training step, {10 * count} ranks",
            f"{many:.2f} ms",
            f"{many / few:.0f} x {count} ranks ({few:.2f} ms)",
        )
