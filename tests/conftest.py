"""Fixtures for the end-to-end tests, which run the built command on small programs.

RANKLE_BUILD names the build folder (default: build). Compiled programs are kept in it between runs.
RANKLE_TEST_TIMEOUT is the most seconds for one command.
With RANKLE_FORBID_SKIPS set, a skipped test fails unless allowed-skips.txt lists its reason.
"""

import hashlib
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("RANKLE_BUILD", ROOT / "build")).resolve()
TIMEOUT = int(os.environ.get("RANKLE_TEST_TIMEOUT", "240"))


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: too slow for CI; run with -m slow")


def forbid_skip(report):
    if not report.skipped or hasattr(report, "wasxfail") or not os.environ.get("RANKLE_FORBID_SKIPS"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if reason not in (ROOT / "tests" / "allowed-skips.txt").read_text().splitlines():
        report.outcome = "failed"
        report.longrepr = f"skipped for a reason that tests/allowed-skips.txt does not list: {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    forbid_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    forbid_skip((yield).get_result())


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    out: Path

    @property
    def result(self):
        return json.loads((self.out / "result.json").read_text())

    @property
    def report(self):
        """In full. report.txt is the brief form."""
        return subprocess.check_output([Rankle.path, "report", self.out, "--full"], text=True, errors="replace")

    @property
    def brief(self):
        return (self.out / "report.txt").read_text(errors="replace")

    @property
    def finding(self):
        return self.result["findings"][0]

    @property
    def schedule(self):
        return self.out / self.finding["schedule"]

    def __str__(self):
        return f"exit {self.status}\n{self.stdout[-4000:]}{self.stderr[-2000:]}"


class Rankle:
    """Runs the command, each time with a fresh --out."""

    path = BUILD / "bin" / "rankle"

    def __init__(self, folder):
        self.folder = folder
        self.runs = 0

    def __call__(self, subcommand, *arguments, timeout=TIMEOUT, **popen):
        self.runs += 1
        out = self.folder / f"out{self.runs}"
        where = [] if subcommand in ("report", "doctor") else ["--out", out]
        command = [str(word) for word in (self.path, subcommand, *where, *arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout, **popen)
        return Outcome(done.returncode, done.stdout, done.stderr, out)

    def run(self, *program, options="", **popen):
        return self("run", *options.split(), "--", *program, **popen)

    def passes(self, *program, options="--schedules 200", **popen):
        outcome = self.run(*program, options=options, **popen)
        assert outcome.status == 0, str(outcome)
        return outcome

    def finds(self, kind, *program, options="", names=(), **popen):
        """The search finds `kind`, the report has all of `names`, and the schedule replays to the same trace."""
        outcome = self.run(*program, options=options, **popen)
        assert outcome.status == 1, str(outcome)
        assert outcome.finding["kind"] == kind, str(outcome)
        for name in names:
            assert name in outcome.report
        again = self("replay", outcome.schedule, **popen)
        assert again.status == 1, str(again)
        assert (again.finding["kind"], again.finding["trace_hash"]) == (kind, outcome.finding["trace_hash"])
        return outcome


@pytest.fixture
def rankle(tmp_path):
    return Rankle(tmp_path)


@pytest.fixture(scope="session")
def build_folder():
    return BUILD


@pytest.fixture(scope="session")
def toolkit(build_folder):
    """The CUDA toolkit that the build found."""
    if not (build_folder / "lib/rankle/gpu/preload.txt").exists():
        pytest.skip("built without CUDA")
    cache = (build_folder / "CMakeCache.txt").read_text()
    return Path(re.search(r"^CUDAToolkit_BIN_DIR:\w+=(.*)$", cache, re.M)[1]).parent


@pytest.fixture(scope="module")
def compiled(request):
    """compiled("name.cpp", *flags, compiler=...) builds a program that lies beside the test, and returns its path."""

    def build(name, *flags, compiler=None):
        source = request.path.parent / name
        standard = [] if source.suffix == ".c" else ["-std=c++20"]
        threads = ["-cudart", "shared"] if source.suffix == ".cu" else ["-pthread"]
        compiler = compiler or {".c": "cc", ".cu": "nvcc"}.get(source.suffix, "c++")
        command = [compiler, *standard, *threads, "-g", f"-I{ROOT / 'tests'}", str(source), *map(str, flags)]
        inputs = [source, *sorted(source.parent.glob("*.h")), *sorted((ROOT / "tests").glob("*.h"))]
        digest = hashlib.sha256(repr(command).encode() + b"".join(path.read_bytes() for path in inputs)).hexdigest()
        program = BUILD / "test-programs" / digest[:16] / source.stem
        if not program.exists():
            program.parent.mkdir(parents=True, exist_ok=True)
            draft = program.with_suffix(f".{os.getpid()}")
            subprocess.run([*command, "-o", draft], check=True)
            draft.rename(program)
        return program

    return build
