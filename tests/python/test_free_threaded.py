"""RANKLE_FREE_THREADED_PYTHON names an interpreter without a GIL. In RANKLE_PYTHONS it gets the other tests too."""

import os
from pathlib import Path

import pytest

PYTHON = os.environ.get("RANKLE_FREE_THREADED_PYTHON")
PROGRAM = (PYTHON, Path(__file__).with_name("behaviours.py"))
pytestmark = pytest.mark.skipif(PYTHON is None, reason="RANKLE_FREE_THREADED_PYTHON is not set")


def test_an_update_can_be_lost(rankle):
    rankle.finds("failure", *PROGRAM, "no_switch_without_a_call", names=["worker-0", "total += 1"])


def test_a_pass_names_what_was_not_searched(rankle):
    unsearched = rankle.passes(*PROGRAM, "lost_update", options="--schedules 20").result["unsearched"]
    assert any("Free threads" in gap["what"] and gap["could_hide_bug"] for gap in unsearched)


def test_the_gil_can_be_turned_on(rankle):
    env = os.environ | {"PYTHON_GIL": "1"}
    rankle.passes(*PROGRAM, "no_switch_without_a_call", options="--schedules 30", env=env)
    rankle.finds("failure", *PROGRAM, "lost_update", "bad", options="--no-shrink", env=env)
