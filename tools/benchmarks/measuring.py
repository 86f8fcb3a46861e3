"""What the parts of tools/bench share."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
Words = Sequence[object]
Row = tuple[str, str, str]


@dataclass
class Cost:
    wall: float
    cpu: float  # Of the whole process tree.
    peak_kib: int


@dataclass
class Bench:
    build: Path
    work: Path
    repeats: int
    torch_python: str | None
    cuda_torch_python: str | None
    older_build: Path | None
    all_reduce_perf: Path | None

    def measure(self, command: Words, exit_status: int = 0, **environment: str) -> Cost:
        """The cost of a command and of all the processes that it waited for."""
        start = time.perf_counter()
        with (self.work / "log").open("w") as log:
            words = [str(word) for word in command]
            process = subprocess.Popen(words, stdout=log, stderr=log, cwd=self.work, env=os.environ | environment)
            _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if os.waitstatus_to_exitcode(status) != exit_status:
            sys.exit(f"{' '.join(words)} failed:\n{self.log()[-2000:]}")
        return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)

    def search(self, options: str, *program: object, exit_status: int = 0, **environment: str) -> Cost:
        command = [self.build / "bin/rankle", "run", *options.split(), "--", *program]
        return self.measure(command, exit_status, **environment)

    def log(self) -> str:
        return (self.work / "log").read_text()

    def steps(self) -> int:
        return int(json.loads((self.work / "rankle-out/result.json").read_text())["steps"])

    def medians(self, *trials: Callable[[], float]) -> list[float]:
        """The trials take turns, so that a change in the machine's load meets them all."""
        rounds = [[trial() for trial in trials] for _ in range(self.repeats)]
        return [statistics.median(column) for column in zip(*rounds, strict=True)]

    def compiled(self, name: str, *flags: str, compiler: str = "c++") -> Path:
        program = self.work / f"{name}-{compiler}"
        if not program.exists():
            source = ROOT / "tools/benchmarks/speed" / f"{name}.cpp"
            self.measure([compiler, "-std=c++17", "-O2", "-pthread", source, *flags, "-o", program])
        return program
