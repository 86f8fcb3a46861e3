"""A thread that never gives way is preempted or reported, and one that only computes is left alone."""

import os

import pytest


@pytest.fixture(scope="module", params=[pytest.param("-O0", marks=pytest.mark.slow), "-O2"])
def spinning(compiled, request):
    return compiled("spinning.cpp", request.param)


@pytest.mark.parametrize("behaviour", ["no_call", "both_spin", "under_lock", "stepless_call", "for_a_signal"])
def test_a_loop_ends_or_is_a_livelock(rankle, spinning, behaviour):
    rankle.passes(spinning, behaviour, options="--schedules 10")
    rankle.finds("livelock", spinning, behaviour, "bad", options="--no-shrink", names=["spinning.cpp"])


def test_a_bug_behind_a_spin_loop_replays(rankle, spinning):
    found = rankle.finds("failure", spinning, "bug_behind_spin", names=["count == 1"])
    assert rankle("replay", found.schedule, "--kernel-threads").finding["trace_hash"] == found.finding["trace_hash"]


@pytest.mark.parametrize("behaviour", ["computes", "counts_under_lock"])
def test_a_loop_that_counts_just_runs(rankle, spinning, behaviour):
    rankle.passes(spinning, behaviour, options="--schedules 2")


def test_forced_turns_replay(rankle, spinning):
    rankle.passes(spinning, "long_contention", options="--schedules 16 --strategy random")


def test_an_endless_count_is_reported_with_its_place(rankle, compiled):
    outcome = rankle.run(
        compiled("spinning.cpp", "-O2"), "counts_for_ever", env={**os.environ, "RANKLE_SPIN_LIMIT": "1"}
    )
    assert outcome.status == 3, str(outcome)
    assert "no scheduling point" in outcome.report
    assert "spinning.cpp:" in outcome.report
