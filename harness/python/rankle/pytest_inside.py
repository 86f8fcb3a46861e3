"""The pytest that runs under rankle: one test, and then an exit status as soon as it is known."""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

import pytest

SKIPPED = "The test skipped itself: "


def address(item: pytest.Item) -> str:
    """Names a test on a command line, wherever pytest's root folder is."""
    _, separator, name = item.nodeid.partition("::")
    return f"{item.path}{separator}{name}"


def leave(status: int, message: str = "") -> NoReturn:
    """Each schedule would pay for the session's summary and the interpreter's shutdown."""
    print(message, end="\n" if message else "", flush=True)
    sys.stderr.flush()
    os._exit(status)


def share_folders(factory: Any) -> None:
    """pytest would number each rank's folders apart. Here the nth folder of a name is the same one in all ranks."""
    base = Path(tempfile.gettempdir(), "pytest").resolve()
    made: Counter[str] = Counter()

    def make(path: Path) -> Path:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def mktemp(basename: str, numbered: bool = True) -> Path:
        made[basename] += 1
        return make(base / (f"{basename}{made[basename] - 1}" if numbered else basename))

    factory.getbasetemp = lambda: make(base)
    factory.mktemp = mktemp
    factory._retention_policy = "all"  # The first rank to pass must not remove it.


class OneTest:
    def __init__(self, config: pytest.Config, test: str) -> None:
        self.test = test
        config.args = [test.partition("::")[0]]
        # The outer pytest has chosen the test, and owns the files that these options name.
        for option in ("lf", "stepwise", "usepdb", "xmlpath", "basetemp", "cacheclear", "log_file"):
            setattr(config.option, option, None)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if factory := getattr(session.config, "_tmp_path_factory", None):
            share_folders(factory)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if address(item) == self.test][:1]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            leave(1, report.longreprtext)
        if report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
            leave(1, SKIPPED + reason.removeprefix("Skipped: "))
        if report.when == "teardown":
            leave(0)
