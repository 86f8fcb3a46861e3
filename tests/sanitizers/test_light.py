"""A long search of a ThreadSanitizer build runs without the sanitizer, and must miss nothing that it would report."""

import re

import pytest


@pytest.fixture(scope="module", params=["g++", "clang++"])
def late(request, compiled):
    return compiled("late.cpp", "-O1", "-fsanitize=thread", compiler=request.param)


def light_schedules(outcome):
    match = re.search(r"(\d+) schedules ran under rankle's own race check", outcome.report)
    return int(match[1]) if match else 0


@pytest.mark.parametrize("behaviour", ["copy", "library_call", "freed", "readers", "relaxed", "failure"])
def test_late_bugs_are_found_and_their_fixes_pass(rankle, late, behaviour):
    kind = "failure" if behaviour == "failure" else "data-race"
    found = rankle.finds(kind, late, behaviour, "bad", options="--schedules 20000 --no-shrink", names=["late.cpp"])
    assert light_schedules(found) > 0
    assert light_schedules(rankle.passes(late, behaviour, options="--schedules 3000")) > 2900


def test_order_that_the_sanitizer_knows_is_not_suspected(rankle, late):
    assert light_schedules(rankle.passes(late, "ordered", options="--schedules 1000")) > 900


def test_known_races_are_not_judged_again(rankle, late):
    outcome = rankle.passes(late, "readers", "bad", options="--schedules 5000 --ignore-races")
    assert "became scheduling points" in outcome.report and light_schedules(outcome) > 4800


def test_the_result_does_not_depend_on_the_workers(rankle, late):
    options = "--schedules 20000 --no-shrink --jobs"
    one, two = (rankle.run(late, "relaxed", "bad", options=f"{options} {jobs}").finding for jobs in (1, 2))
    assert (one["found_at"], one["trace_hash"]) == (two["found_at"], two["trace_hash"])
