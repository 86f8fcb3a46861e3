"""Instructions that use shared memory are scheduling points, with no rebuild and no flag."""

import json

import pytest


@pytest.fixture(scope="module", params=["g++", "clang++"])
def plain(compiled, request):
    return compiled("plain.cpp", "-O2", compiler=request.param)


@pytest.mark.parametrize("name", ["load_then_store", "unlocked_add", "between_processes", "spin_lock"])
def test_the_bug_is_found_and_its_fix_passes(rankle, plain, name):
    found = rankle.finds("failure", plain, name, "bad", names=["plain.cpp:"])
    assert found.finding["preemptions"] <= 2
    assert json.loads(found.schedule.read_text())["options"]["racy_sites"]
    rankle.passes(plain, name)


def test_private_accesses_are_no_steps(rankle, plain):
    result = rankle.passes(plain, "private_work").result
    assert result["steps"] < 30 * result["schedules"]


def test_results_do_not_depend_on_jobs(rankle, plain):
    one, two = (rankle.run(plain, "spin_lock", "bad", options=f"--jobs {jobs}").finding for jobs in (1, 2))
    assert (one["found_at"], one["trace_hash"]) == (two["found_at"], two["trace_hash"])
