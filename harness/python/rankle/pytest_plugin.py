"""Explores tests under rankle: those marked `rankle`, or all with `pytest --rankle`.

Each such test is replaced by one that starts `rankle run` on a second pytest, which runs that test alone, with its
fixtures. `rankle.pytest_inside` is the plugin's part in there.
"""

import hashlib
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from rankle import command, pytest_inside

VERDICTS = {1: "rankle found a failing schedule", 2: "rankle could not start the test", 3: "rankle lost control"}
OUTSIDE_MARKERS = {"skip", "skipif", "xfail"}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rankle", "exploring schedules with rankle")
    group.addoption("--rankle", action="store_true", help="explore every test, not only those marked `rankle`")
    group.addoption("--no-rankle", action="store_true", help="run the marked tests plainly")
    group.addoption("--rankle-options", default="", metavar="OPTIONS", help="for `rankle run`; they win over markers")
    group.addoption("--rankle-out", default="rankle-out", metavar="DIR", help="gets one folder of results per test")
    group.addoption("--rankle-inside", metavar="TEST", help="used by the plugin itself")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rankle(**options): explore the test with these options of `rankle run`")
    if test := config.getoption("rankle_inside"):
        config.pluginmanager.register(pytest_inside.OneTest(config, test))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("rankle_inside") or config.getoption("no_rankle"):
        return
    for index, item in enumerate(items):
        if item.parent is not None and (config.getoption("rankle") or item.get_closest_marker("rankle")):
            items[index] = ExploredTest.from_parent(item.parent, name=item.name, nodeid=item.nodeid, test=item)


class ExploredTest(pytest.Item):
    """Stands in for a test, so that neither it nor its fixtures run outside rankle."""

    def __init__(self, *, test: pytest.Item, **node: Any) -> None:
        super().__init__(**node)
        self.test = test
        self.own_markers.extend(marker for marker in test.own_markers if marker.name in OUTSIDE_MARKERS)
        self.keywords.update(test.keywords)

    @property
    def obj(self) -> object:
        """A `skipif` condition that is a string is evaluated in the globals of this."""
        return self.test.obj  # type: ignore[attr-defined]

    def reportinfo(self) -> Any:
        return self.test.reportinfo()

    def runtest(self) -> None:
        rankle = command.find()
        if rankle is None:
            pytest.fail("The rankle command was not found. Put it on PATH, or set RANKLE to it.", pytrace=False)
        done = subprocess.run(
            [rankle, "run", *self._options(), f"--out={self._out()}", "--", *self._program()],
            cwd=self.config.invocation_params.dir,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if done.returncode == 0:
            self.add_report_section("call", "rankle", done.stdout)
            return
        if skipped := re.search(f"{pytest_inside.SKIPPED}(.*)", done.stdout):
            pytest.skip(skipped[1])
        verdict = VERDICTS.get(done.returncode, f"rankle ended with status {done.returncode}")
        pytest.fail(f"{verdict}\n\n{done.stdout}", pytrace=False)

    def _options(self) -> list[str]:
        given = shlex.split(self.config.getoption("rankle_options"))
        overridden = {word.partition("=")[0] for word in given}
        marked: dict[str, object] = {}
        for marker in reversed(list(self.test.iter_markers("rankle"))):
            if marker.args:
                pytest.fail("The rankle marker takes keywords only, as in rankle(schedules=100).", pytrace=False)
            marked.update(marker.kwargs)
        return [word for word in command.spell(marked) if word.partition("=")[0] not in overridden] + given

    def _out(self) -> Path:
        readable = re.sub(r"[^\w.]+", "-", self.name, flags=re.ASCII).strip("-")[:80]
        unique = hashlib.sha256(self.nodeid.encode()).hexdigest()[:8]
        return Path(self.config.invocation_params.dir, self.config.getoption("rankle_out"), f"{readable}-{unique}")

    def _program(self) -> list[str]:
        # Capturing would hold files open, and start-up could not be shared between schedules.
        ours = [
            f"--rankle-inside={pytest_inside.address(self.test)}",
            "--capture=no",
            "--runxfail",
            "--tb=short",
            "-qq",
        ]
        if self.config.pluginmanager.hasplugin("xdist"):
            ours.append("-n0")
        theirs = list(self.config.invocation_params.args)
        end = theirs.index("--") if "--" in theirs else len(theirs)
        return [sys.executable, "-m", "pytest", *theirs[:end], *ours]
