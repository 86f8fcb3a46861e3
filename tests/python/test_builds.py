import os
import sys
from pathlib import Path

import pytest

BUILDS = Path(__file__).with_name("builds.py")


@pytest.mark.parametrize(
    "behaviour", ["header_differs", "header_is_shadowed", "ninja_rebuilds_what_changed", "failure_is_repeated"]
)
def test_each_schedule_gets_the_build_of_its_own_inputs(rankle, behaviour):
    rankle.passes(sys.executable, BUILDS, behaviour, options="--schedules 30")


def test_a_build_runs_once(rankle, tmp_path):
    tool = tmp_path / "generate"
    runs = tmp_path / "runs"
    with runs.open("w") as counter:
        # Paths under /proc are not recorded, so only a real run adds a line.
        tool.write_text(
            f"#!/bin/sh\necho >> /proc/{os.getpid()}/fd/{counter.fileno()}\n"
            "mkdir made; mv in made/out; ln -s made/out link; echo said\n"
        )
        tool.chmod(0o755)
        options = f"--schedules 20 --jobs 1 --tool generate --real-path {runs}"
        rankle.passes(sys.executable, BUILDS, "counted_tool", options=options, env=os.environ | {"TOOL": str(tool)})
    assert runs.read_text() == "\n"


def test_what_a_busy_tool_starts_has_all_processors(rankle, tmp_path):
    tool = tmp_path / "generate"
    tool.write_text('#!/bin/sh\nfor i in $(seq 3000); do [ -e "file$i" ]; done; nproc; :\n')
    tool.chmod(0o755)
    outcome = rankle.passes("sh", "-c", f"{tool}; :", options="--schedules 1 --tool generate --show-output")
    assert int(outcome.result["output"]) >= len(os.sched_getaffinity(0))


def test_others_run_during_a_build(rankle):
    rankle.finds("failure", sys.executable, BUILDS, "output_is_read_too_early", names=["main.o"])


def test_a_compiler_reads_a_source_that_another_rank_has_just_emptied(rankle):
    program = (sys.executable, BUILDS, "source_is_written_outside_the_lock")
    rankle.finds("failure", *program, options="--ranks 2 --schedules 300", names=["main.c"])


def test_a_rank_builds_between_the_unlock_and_the_read_of_another(rankle):
    program = (sys.executable, BUILDS, "output_is_used_outside_the_lock")
    rankle.finds("failure", *program, options="--ranks 2 --schedules 60", names=["another rank's output"])
