"""Measures rankle on PyTorch's extension loader. Run it with the Python that has PyTorch.

It prints how soon each seed finds the loader race, and how many schedules of the fixed form run per second against
plain reruns of the same script.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
RACE = [sys.executable, str(ROOT / "scenarios/pytorch/loader_race.py")]


def timed(command: list[str], status: int) -> tuple[float, Any]:
    """Seconds, and result.json if there is one. Each run starts with an empty extension cache."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "harness/python"),
            "XDG_CACHE_HOME": folder,
        }
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode != status:
            sys.exit(f"{' '.join(command)} exited with {done.returncode}, not {status}:\n{done.stdout}{done.stderr}")
        result = Path(folder, "rankle-out/result.json")
        return seconds, json.loads(result.read_text()) if result.exists() else None


def median_seconds(command: list[str]) -> float:
    return statistics.median(timed(command, 0)[0] for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rankle", type=Path, default=ROOT / "build/bin/rankle")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--schedules", type=int, default=300)
    args = parser.parse_args()
    run = [str(args.rankle.resolve()), "run"]

    for seed in range(args.seeds):
        seconds, result = timed([*run, f"--seed={seed}", "--", *RACE, "installed"], 1)
        print(f"race, seed {seed}: schedule {result['findings'][0]['found_at']}, {seconds:.1f} s with its report")

    reruns = 1 / median_seconds([*RACE, "fixed"])
    seconds, result = timed([*run, "--jobs=1", f"--schedules={args.schedules}", "--", *RACE, "fixed"], 0)
    rate = result["schedules"] / seconds
    print(f"fixed, one job, with start-up: {rate:.2f} schedules/s, {reruns:.2f} plain reruns/s ({rate / reruns:.1f}x)")


if __name__ == "__main__":
    main()
