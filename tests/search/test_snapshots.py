"""Schedules that start from a snapshot find the program as it was, and give what a run from the start gives."""

import os
import re
import resource

import pytest

KEPT = [
    *("scratch_file", "users_file", "nameless_file", "memory_file", "shared_memory", "mapped_file"),
    *("children", "program", "library", "socket_file", "folder", "start_time", "touched_file"),
    "touched_shared_file",
]


@pytest.fixture
def program(compiled):
    return compiled("snapshots.cpp", "-O1", "-ldl")


def start_ups(rankle, program, name, folder, **environment):
    tally = folder / "tally"
    options = f"--schedules 30 --jobs 1 --real-path {tally}"
    rankle.passes(program, name, options=options, cwd=folder, env=os.environ | environment | {"TALLY": str(tally)})
    return tally.stat().st_size


@pytest.mark.parametrize("environment", [{}, {"RANKLE_NO_NAMESPACES": "1"}], ids=["mounts", "plain"])
@pytest.mark.parametrize("name", KEPT)
def test_what_the_start_up_leaves_open_is_put_back(rankle, program, tmp_path, name, environment):
    assert start_ups(rankle, program, name, tmp_path, **environment) < 10


def test_what_cannot_be_put_back_is_made_again(rankle, program, tmp_path):
    assert start_ups(rankle, program, "sealed", tmp_path) > 30


def test_snapshots_change_no_finding(rankle, program):
    def finding(options="", **environment):
        found = rankle.finds("failure", program, "late_bug", options=options, env=os.environ | environment).finding
        return found["found_at"], found["trace_hash"], found["preemptions"], found["critical_pair"]

    plain = finding("--snapshot-memory 0")
    assert plain[3]
    assert finding(RANKLE_SNAPSHOT_EVERY="31") == plain
    assert finding("--snapshot-memory 1", RANKLE_SNAPSHOT_EVERY="47") == plain


def test_a_long_search_is_spread_over_phases_whatever_the_jobs(rankle, program):
    choices = ["--jobs 1", "--jobs 3", "--jobs 2 --snapshot-memory 0"]
    results = [rankle.passes(program, "long_run", options=f"--schedules 100 {choice}").result for choice in choices]
    assert len({(result["steps"], result["distinct"], tuple(result["notes"])) for result in results}) == 1
    later = int(re.search(r"(\d+) schedules began as an earlier one did", " ".join(results[0]["notes"]))[1])
    assert 30 < later < 80


def test_a_late_bug_of_a_long_run_replays_from_the_start(rankle, program):
    rankle.finds("failure", program, "long_run", "bad", options="--no-shrink")


def test_a_long_run_that_always_fails_is_not_searched_for_a_pair(rankle, program):
    found = rankle.finds("failure", program, "long_failure", "bad")
    assert found.finding["preemptions"] == 0
    assert "It also failed in 8 random schedules of 8" in found.stdout


def test_the_workers_time_is_counted_as_the_commands(rankle):
    def children():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_minflt

    before = children()
    rankle.passes("sh", "-c", "/bin/true & /bin/true; wait", options="--schedules 2 --jobs 1")
    short = children() - before
    rankle.passes("sh", "-c", "/bin/true & /bin/true; wait", options="--schedules 200 --jobs 1")
    # Linux adds up page faults as it does time, and they do not depend on the machine's speed.
    assert children() - before - 2 * short > 198 * 100
