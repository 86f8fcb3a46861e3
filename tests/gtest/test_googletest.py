"""The GoogleTest header, and `rankle run` on a test program."""

import json
import os
import subprocess
from pathlib import Path

import pytest

INCLUDE = Path(__file__).parents[2] / "harness" / "gtest" / "include"


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("sample_test.cpp", f"-I{INCLUDE}", "-std=c++17", "-lgtest_main", "-lgtest")


@pytest.fixture
def run_tests(program, rankle, tmp_path):
    def run(tests, **variables):
        environment = {**os.environ, "RANKLE": str(rankle.path), **variables}
        command = [program, f"--gtest_filter={tests}"]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=240)

    return run


def test_good_tests_pass(run_tests):
    done = run_tests("Good*")
    assert done.returncode == 0, done.stdout
    assert "[  PASSED  ] 5 tests" in done.stdout


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("LostUpdate", ["add_twice(false)", "alice", "rankle replay"]),
        ("WrongOption", ["--no-such-option"]),
        ("OtherKind", ["rankle found no deadlock"]),
        ("TwoBodies", ["one body only"]),
    ],
)
def test_bad_tests_fail_and_say_why(run_tests, test, words):
    done = run_tests(f"Bad.{test}")
    assert done.returncode == 1, done.stdout
    for word in words:
        assert word in done.stdout


def test_a_failed_test_leaves_a_schedule_that_replays(run_tests, rankle, tmp_path):
    run_tests("Bad.LostUpdate")
    folder = tmp_path / "rankle-out" / "Bad.LostUpdate"
    finding = json.loads((folder / "result.json").read_text())["findings"][0]
    assert rankle("replay", folder / finding["schedule"]).finding["trace_hash"] == finding["trace_hash"]


def test_a_kept_schedule_finds_what_a_short_search_misses(run_tests, tmp_path):
    assert run_tests("Kept.LostUpdate").returncode == 1  # There is no such file yet.
    run_tests("Bad.LostUpdate")
    next((tmp_path / "rankle-out" / "Bad.LostUpdate").glob("*.schedule")).rename(tmp_path / "kept.schedule")
    assert f"rankle replay {tmp_path}/rankle-out/Kept.LostUpdate/failure" in run_tests("Kept.LostUpdate").stdout


def test_the_outer_shard_does_not_hide_the_inner_test(run_tests):
    done = run_tests("Good.Locked:Bad.LostUpdate", GTEST_TOTAL_SHARDS="2", GTEST_SHARD_INDEX="1")
    assert "[  FAILED  ] Bad.LostUpdate" in done.stdout


def test_a_missing_command_fails_the_test(run_tests):
    done = run_tests("Good.Locked", RANKLE="/no/such/rankle")
    assert done.returncode == 1
    assert "Cannot start /no/such/rankle" in done.stdout


def test_any_test_program_runs_and_the_assertion_is_named(rankle, program):
    rankle.finds("failure", program, "--gtest_filter=Plain.*", names=["sample_test.cpp:", "add_twice(false)"])


def test_a_passing_body_does_not_end_a_run_of_several_tests(rankle, program):
    rankle.finds("failure", program, "--gtest_filter=Good.Locked:Plain.*", names=["Plain.LostUpdate"])
