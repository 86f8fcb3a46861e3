"""The pytest that runs under rankle: one test, and then an exit status as soon as it is known."""

import os
import sys
from typing import NoReturn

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


class OneTest:
    def __init__(self, config: pytest.Config, test: str) -> None:
        self.test = test
        config.args = [test.partition("::")[0]]
        # The outer pytest has chosen the test, and owns the files that these options name.
        for option in ("lf", "stepwise", "usepdb", "xmlpath", "basetemp", "cacheclear", "log_file"):
            setattr(config.option, option, None)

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
