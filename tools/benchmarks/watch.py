"""Measures `rankle watch` over a mock of CUDA and NCCL whose calls cost next to nothing.

It prints the time that the watcher adds to a call, the job's memory after few and after many calls, and how long
`rankle report` takes to merge the full rings of many ranks, one of which skipped a collective.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "tests/watch"


def build(folder: Path) -> str:
    compiler = ["c++", "-std=c++20", "-O1", "-g"]
    subprocess.run([*compiler, "-shared", "-fPIC", SOURCES / "idle_gpu.cpp", "-o", folder / "libidle.so"], check=True)
    subprocess.run([*compiler, SOURCES / "rank.cpp", folder / "libidle.so", "-o", folder / "rank"], check=True)
    return str(folder / "rank")


def output_of(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def measure_calls(watch: list[str], rank: str, calls: int) -> None:
    for step, name in (("time-launch", "launch"), ("time-reduce", "collective")):
        job = [rank, step, "10000", step, str(calls)]
        plain = float(output_of(job).split()[2])
        _, early, watched, late = output_of([*watch, *job]).split()
        added = float(watched) - plain
        print(f"{name}: {added:.0f} ns added; peak memory {early} KiB early, {late} KiB after {calls:,} calls")


def measure_merge(rankle: str, rank: str, ranks: int, out: Path) -> None:
    skipper = ranks // 2 + 5
    launcher = (
        f"for i in $(seq 0 {ranks - 1}); do RANK=$i WORLD_SIZE={ranks} RANKS={ranks} "
        f'"$0" reduce $((i == {skipper} ? 2999 : 3000)) broadcast; done'
    )
    output_of([rankle, "watch", "--out", str(out), "--", "sh", "-c", launcher, rank])
    (out / "result.json").unlink()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start = time.monotonic()
    report = output_of([rankle, "report", str(out)])
    seconds = time.monotonic() - start
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"merge of {ranks} rings: {seconds:.2f} s, {cpu:.2f} s of CPU; rank {skipper} skipped, and the report says:")
    print(report.splitlines()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rankle", default=os.fspath(ROOT / "build/bin/rankle"))
    parser.add_argument("--calls", type=int, default=10_000_000)
    parser.add_argument("--ranks", type=int, default=1024)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rank = build(Path(folder))
        measure_calls([args.rankle, "watch", "--out", f"{folder}/calls", "--"], rank, args.calls)
        measure_merge(args.rankle, rank, args.ranks, Path(folder) / "ranks")


if __name__ == "__main__":
    main()
