import os

import pytest


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("files.cpp")


BUGS = [
    ("check_then_create", "--ranks 3", "failure", ["mkdir", "EEXIST"]),
    ("half_written", "--ranks 2", "failure", ["entry.bin"]),
    ("lock_file_of_killed_holder", "--ranks 2 --fault kill:rank=0", "livelock", ["job.lock", "killed"]),
    ("flock_order", "--ranks 2", "deadlock", ["a.lock", "b.lock", "cycle"]),
    ("record_locks", "", "failure", ["count"]),
    ("offset_shared_by_a_fork", "", "failure", ["lseek"]),
    ("umask_read_by_two_threads", "", "failure", ["umask"]),
    ("fifo", "--ranks 2", "deadlock", []),
]


@pytest.mark.parametrize(("name", "options", "kind", "names"), BUGS, ids=[bug[0] for bug in BUGS])
def test_bug_is_found_and_its_fix_passes(rankle, program, name, options, kind, names):
    rankle.finds(kind, program, name, "bad", options=options, names=names)
    rankle.passes(program, name, options=f"{options} --schedules 200")


@pytest.mark.parametrize("environment", [{}, {"RANKLE_NO_NAMESPACES": "1"}], ids=["namespaces", "plain"])
def test_each_schedule_gets_the_same_scratch_folder(rankle, program, environment):
    rankle.passes(program, "fresh_scratch", options="--schedules 30", env=os.environ | environment)


def test_file_times_are_virtual_and_listings_sorted(rankle, program):
    rankle.passes(program, "times_and_order", options="--schedules 3")
    rankle.passes(program, "times_move_with_files", options="--schedules 3")


def test_program_that_does_not_repeat_is_inconclusive(rankle, program, tmp_path):
    outcome = rankle.run(program, "remembers_runs", options="--real-path runs", cwd=tmp_path)
    assert outcome.status == 3
    assert "does not do the same each time" in outcome.report
    assert "step " in outcome.report
