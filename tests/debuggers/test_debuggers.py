"""`replay --gdb` and `replay --rr`, and the seccomp filter that rr needs."""

import os
import re
import shutil
import subprocess

import pytest

needs_gdb = pytest.mark.skipif(shutil.which("gdb") is None, reason="gdb is not installed")
NO_DISPATCH = {**os.environ, "RANKLE_NO_DISPATCH": "1"}


@pytest.fixture(scope="module")
def account(compiled):
    return compiled("account.cpp")


def in_gdb(rankle, found, *commands, options=()):
    arguments = ["-batch", "-nx", *(word for command in commands for word in ("-ex", command))]
    outcome = rankle("replay", found.schedule, "--gdb", *options, *(f"--gdb-arg={word}" for word in arguments))
    assert outcome.status == 1, str(outcome)
    assert outcome.finding["trace_hash"] == found.finding["trace_hash"]
    return outcome.stdout


@needs_gdb
def test_gdb_stops_at_the_critical_step_in_its_process_and_thread(rankle, account):
    found = rankle.finds("failure", account, "overdraw", options="--ranks 2")
    actor = re.search(r"Then, rank 1 thread (\d)", found.report)[1]
    said = in_gdb(rankle, found, "print amount", "info threads", "shell sleep 1", "continue", "print balance")
    assert f"$1 = {70 if actor == '1' else 60}" in said
    assert re.search(r"^\* +[23] ", said, re.MULTILINE)
    assert "$2 = -30" in said
    assert "SIG" not in said.partition("$2")[0].replace("signal SIGSEGV", "")


@needs_gdb
def test_the_schedule_holds_through_breakpoints_and_stepping(rankle, account):
    found = rankle.finds("failure", account, "overdraw")
    commands = ["print balance", "tbreak debit", "continue", "shell sleep 0.3", "next", "next", "print balance"]
    said = in_gdb(rankle, found, *commands, options=["--stop-at", "0"])
    assert "$1 = 100" in said
    assert re.search(r"\$2 = (30|40|-30)", said)


@needs_gdb
def test_gdb_lets_a_spin_loop_through_and_stops_at_a_crash(rankle, account):
    found = rankle.finds("failure", account, "spin_then_crash")
    said = in_gdb(rankle, found, "continue", "frame", "continue", options=["--stop-at", "1"])
    assert re.search(r"\(signal SIGSEGV\), .*spin_then_crash", said)


@needs_gdb
def test_a_step_that_the_schedule_lacks_is_refused(rankle, account):
    found = rankle.finds("failure", account, "overdraw")
    outcome = rankle("replay", found.schedule, "--gdb", "--stop-at", "5000")
    assert outcome.status == 2
    assert "the last step is" in outcome.stderr


@pytest.mark.parametrize("flag", ["--gdb", "--rr"])
def test_a_missing_debugger_is_named(rankle, account, flag):
    found = rankle.finds("failure", account, "overdraw")
    outcome = rankle("replay", found.schedule, flag, env={"PATH": "/nonexistent"})
    assert outcome.status == 2
    assert f"needs {flag[2:]} on PATH" in outcome.stderr


def rr_records(folder):
    command = ["rr", "record", "-n", "-o", folder / "probe", "true"]
    return shutil.which("rr") is not None and subprocess.run(command, capture_output=True, check=False).returncode == 0


def test_rr_records_the_schedule(rankle, account, tmp_path):
    if not rr_records(tmp_path):
        pytest.skip("rr cannot record on this machine")
    found = rankle.finds("failure", account, "overdraw")
    outcome = rankle("replay", found.schedule, "--rr")
    assert outcome.status == 1, str(outcome)
    again = subprocess.run(["rr", "replay", "-a", outcome.out / "rr-1"], capture_output=True, text=True, check=True)
    assert "balance >= 0" in again.stdout


def with_mock_rr(folder, script):
    (folder / "rr").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "rr").chmod(0o755)
    return {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}


def test_where_rr_cannot_record_the_message_points_to_gdb(rankle, account, tmp_path):
    found = rankle.finds("failure", account, "overdraw")
    outcome = rankle("replay", found.schedule, "--rr", env=with_mock_rr(tmp_path, "echo no counters >&2; exit 70"))
    assert outcome.status == 2
    assert "(no counters); use --gdb" in outcome.stderr


def test_rr_is_given_a_replay_that_works_without_dispatch(rankle, account, tmp_path, compiled):
    found = rankle.finds("failure", account, "overdraw")
    refusing = compiled("../locked_down.c")
    script = (
        f'set -- "${{3#--env=}}" "$@"; export "$1"; trace=$6; mkdir "$6"; shift 6; {refusing} rr "$@" > "$trace/said"'
    )
    environment = with_mock_rr(tmp_path, script)
    outcome = rankle("replay", found.schedule, "--rr", env=environment)
    assert outcome.status == 1, str(outcome)
    assert "rr replay" in outcome.report
    assert "balance >= 0" in (outcome.out / "rr-1" / "said").read_text()


@pytest.mark.parametrize("behaviour", ["overdraw", "build_and_load"])
def test_the_seccomp_filter_gives_the_same_trace(rankle, account, behaviour):
    found = rankle.finds("failure", account, behaviour, names=["balance >= 0", "seccomp filter"], env=NO_DISPATCH)
    assert rankle("replay", found.schedule).finding["trace_hash"] == found.finding["trace_hash"]
