#!/usr/bin/env python3
"""Median schedules to the first bug, for each strategy on each program of scenarios/corpus, beside plain reruns.

Prints a Markdown table. Exits with 1 if the portfolio misses a bug, needs over 3 times the schedules of the best single
strategy, or reports anything on a fix.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SINGLES = ["random", "pct", "pos", "surw", "reads-from", "pause", "overtake"]
LIMIT = 1000
HANG_SECONDS = 1.0


@dataclass
class Bench:
    build: Path
    seeds: range

    @property
    def corpus(self) -> Path:
        return self.build / "scenarios" / "corpus" / "corpus"

    def first_finding(self, name: str, form: str, strategy: str, seed: int) -> tuple[float, str]:
        """The number of the schedule, infinite if there is none, and the finding's kind."""
        with tempfile.TemporaryDirectory() as out:
            options = f"--no-shrink --jobs 1 --schedules {LIMIT} --strategy {strategy} --seed {seed}".split()
            command = [str(self.build / "bin" / "rankle"), "run", *options, "--out", out, "--", str(self.corpus)]
            done = subprocess.run([*command, name, form], capture_output=True, text=True, check=False)
            if done.returncode not in (0, 1):
                raise RuntimeError(f"{name} {form}, {strategy}, seed {seed}: {done.stdout}{done.stderr}")
            findings = json.loads(Path(out, "result.json").read_text())["findings"]
        return (findings[0]["found_at"], findings[0]["kind"]) if findings else (math.inf, "")

    def sample(self, name: str, kind: str, strategy: str) -> list[float]:
        """Stops once the median is known to be a miss."""
        counts: list[float] = []
        for seed in self.seeds:
            count, found = self.first_finding(name, "bad", strategy, seed)
            if found not in ("", kind):
                raise RuntimeError(f"{name}, {strategy}, seed {seed}: a {found} where a {kind} is planted")
            counts.append(count)
            if 2 * counts.count(math.inf) > len(self.seeds):
                return [math.inf]
        return counts

    def plain(self, name: str) -> float:
        """The median number of reruns without rankle, estimated from how many of them fail or hang."""
        failures = runs = 0
        with tempfile.TemporaryDirectory() as folder:
            while runs < LIMIT and failures < len(self.seeds):
                runs += 1
                try:
                    command = [str(self.corpus), name, "bad"]
                    env = {**os.environ, "TMPDIR": folder}
                    subprocess.run(command, capture_output=True, timeout=HANG_SECONDS, env=env, check=True)
                except (subprocess.CalledProcessError, subprocess.TimeoutExpired):
                    failures += 1
        if failures in (0, runs):
            return 1 if failures else math.inf
        return math.ceil(math.log(0.5) / math.log(1 - failures / runs))

    def row(self, name: str, kind: str, with_plain: bool) -> tuple[list[str], list[str]]:
        """The cells of one program, and what falls short in it."""
        singles = [statistics.median(self.sample(name, kind, strategy)) for strategy in SINGLES]
        portfolio = self.sample(name, kind, "portfolio")
        median = statistics.median(portfolio)
        shortfalls = []
        if max(portfolio) == math.inf:
            shortfalls.append(f"{name}: the portfolio missed it on some seed")
        if median > 3 * min(singles):
            shortfalls.append(f"{name}: the portfolio needs {median / min(singles):.1f} times the best strategy")
        if any(self.first_finding(name, "ok", "portfolio", seed)[1] for seed in self.seeds[:3]):
            shortfalls.append(f"{name}: a finding in the fix")
        plain = cell(self.plain(name)) if with_plain else ""
        return [f"`{name}`", plain, *map(cell, [*singles, median, max(portfolio)])], shortfalls


def cell(count: float) -> str:
    return "-" if count == math.inf else f"{count:g}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="programs to measure (all)")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="programs measured side by side")
    parser.add_argument("--no-plain", action="store_true", help="leave out the plain reruns")
    options = parser.parse_args()
    bench = Bench(options.build.resolve(), range(options.first_seed, options.first_seed + options.seeds))
    listing = subprocess.run([bench.corpus, "--list"], capture_output=True, text=True, check=True).stdout
    kinds = dict(line.split() for line in listing.splitlines())
    if unknown := set(options.names) - set(kinds):
        parser.error(f"not in the corpus: {', '.join(sorted(unknown))}")

    heads = ["Program", "plain", *SINGLES, "portfolio", "its worst seed"]
    print("|", " | ".join(heads), "|\n|---|" + "--:|" * (len(heads) - 1))
    shortfalls = []
    with ThreadPoolExecutor(options.jobs) as pool:
        names = options.names or sorted(kinds)
        for cells, problems in pool.map(lambda name: bench.row(name, kinds[name], not options.no_plain), names):
            print("|", " | ".join(cells), "|", flush=True)
            shortfalls += problems
    for shortfall in shortfalls:
        print(shortfall, file=sys.stderr)
    return 1 if shortfalls else 0


if __name__ == "__main__":
    sys.exit(main())
