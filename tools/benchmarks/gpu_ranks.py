#!/usr/bin/env python3
"""Time and memory of the virtual GPUs at 8, 64 and 512 ranks as threads. Prints a Markdown table."""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Cost:
    steps: int
    cpu_seconds: float
    peak_bytes: int


def measure(rankle: Path, program: Path, ranks: int, iterations: int) -> Cost:
    out = program.parent / "out"
    options = ["--gpus", str(ranks), "--schedules", "1", "--jobs", "1", "--strategy", "random", "--out", str(out)]
    run = subprocess.Popen([rankle, "run", *options, "--", program, str(iterations)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(run.pid, 0)
    if status != 0:
        raise SystemExit(f"the run with {ranks} ranks did not pass:\n{(out / 'report.txt').read_text()}")
    steps = json.loads((out / "result.json").read_text())["steps"]
    return Cost(steps, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rankle", type=Path, default=Path("build/bin/rankle"))
    parser.add_argument("--cuda", type=Path, default=Path("/usr/local/cuda"))
    parser.add_argument("--collectives", type=int, default=51200, help="calls of ncclAllReduce, over all ranks")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "gpu_ranks"
        cuda = [f"-I{args.cuda}/include", f"-L{args.cuda}/lib64", "-lcudart", "-lnccl"]
        source = Path(__file__).with_suffix(".cpp")
        subprocess.run(["c++", "-std=c++20", "-O1", "-pthread", source, "-o", program, *cuda], check=True)
        print("| Ranks | CPU time per scheduling step | Per training step | Peak memory | Growth per training step |")
        print("|---|---|---|---|---|")
        for ranks in (8, 64, 512):
            # The difference between two runs leaves out the start-up.
            iterations = args.collectives // ranks
            short = measure(args.rankle, program, ranks, iterations // 4)
            long = measure(args.rankle, program, ranks, iterations // 4 + iterations)
            seconds = long.cpu_seconds - short.cpu_seconds
            growth = (long.peak_bytes - short.peak_bytes) / iterations
            print(
                f"| {ranks} | {seconds / (long.steps - short.steps) * 1e6:.2f} us | {seconds / iterations * 1e3:.2f} ms"
                f" | {long.peak_bytes / 2**20:.0f} MiB | {growth / 1024:.1f} KiB |"
            )


if __name__ == "__main__":
    main()
