"""A pass says what it left out, and no earlier or empty run counts as one."""

import json
import subprocess
import sys

import pytest
from waiting import wait_until

EXHAUSTIVE = "--strategy exhaustive"


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("verdicts.cpp")


def risks(outcome):
    gaps = outcome.result["unsearched"]
    assert all(gap["what"] in outcome.report for gap in gaps)
    return "\n".join(gap["what"] for gap in gaps if gap["could_hide_bug"])


@pytest.mark.parametrize("strategy", ["portfolio", "exhaustive"])
@pytest.mark.parametrize(("name", "milliseconds"), [("watchdog", 30), ("waits_by_sleeping", 150)])
def test_a_hold_up_lets_a_timer_fire_anywhere(rankle, program, strategy, name, milliseconds):
    names = [f"needs a delay of {milliseconds}ms", "was held up here"]
    found = rankle.finds("failure", program, name, "bad", options=f"--strategy {strategy}", names=names)
    assert round(found.finding["delay"] / 1e6) == milliseconds
    rankle.passes(program, name, "bad", options=f"--strategy {strategy} --max-delay 20ms")


def test_hold_ups_are_bounded(rankle, program):
    assert rankle.passes(program, "waits_by_sleeping", options=EXHAUSTIVE).result["exhaustive"]
    rankle.finds("failure", program, "waits_by_sleeping", options="--max-delay 1s")


@pytest.mark.parametrize(
    "flags", [["-DATOMICS=std::memory_order_seq_cst", "-s"], ["-DATOMICS=std::memory_order_relaxed", "-O2"]]
)
def test_unseen_atomics_spoil_a_proof(rankle, compiled, flags):
    outcome = rankle.passes(
        compiled("verdicts.cpp", *flags), "lost_update", options=f"{EXHAUSTIVE} --preemption-bound 0"
    )
    assert not outcome.result["exhaustive"] and "verdicts uses atomics" in risks(outcome)


def test_a_lock_within_glibc_spoils_a_proof(rankle, program):
    rankle.finds("failure", program, "one_stream", "bad")
    outcome = rankle.passes(program, "one_stream", options=EXHAUSTIVE)
    assert not outcome.result["exhaustive"] and "a lock within glibc" in risks(outcome)


def test_a_named_tool_spoils_a_proof(rankle):
    outcome = rankle.passes("sh", "-c", "/bin/true; :", options=f"{EXHAUSTIVE} --tool true")
    assert not outcome.result["exhaustive"] and "true ran uncontrolled" in risks(outcome)


def test_tests_that_make_runs_are_searched(rankle, program, tmp_path):
    (tmp_path / "Makefile").write_text(f"test:\n\t{program} watchdog\n")
    rankle.finds("failure", "sh", "-c", "make test || exit 1", cwd=tmp_path, names=["exchange(0) == 0"])


def test_a_suppressed_finding_hides_no_other(rankle, program, tmp_path):
    known = tmp_path / "known"
    known.write_bytes(b"\xef\xbb\xbf# Ours.\r\n\r\nDeadlock: known_*_hang\r\nfailure:nothing_like_it\r\n")
    rankle.finds("failure", program, "two_bugs", "bad", options=f"--suppressions {known}")
    for strategy in ("portfolio", "exhaustive"):
        outcome = rankle.passes(program, "two_bugs", options=f"--suppress *:known_to_hang --strategy {strategy}")
        assert not outcome.result["exhaustive"] and "suppressed a deadlock" in risks(outcome)
    rankle.finds("deadlock", program, "two_bugs", options="--suppress livelock:known_to_hang")


@pytest.mark.parametrize("text", ["deadlock", "hang:x", "deadlock:"])
def test_a_wrong_suppression_is_refused_with_its_line(rankle, program, tmp_path, text):
    (tmp_path / "known").write_text(f"# Ours.\n{text}\n")
    outcome = rankle.run(program, options=f"--suppressions {tmp_path}/known")
    assert outcome.status == 2 and "known:2:" in outcome.stderr


@pytest.mark.parametrize(
    "refused",
    [
        ["run", "--", "/no/such/program"],
        ["run", "--schedules", "x", "--", "true"],
        ["run", "--typo"],
        ["gate", "none.toml"],
        ["replay", "none"],
    ],
)
def test_a_refusal_withdraws_an_earlier_pass(rankle, refused):
    earlier = rankle.passes("true", options="--schedules 1")
    done = subprocess.run([rankle.path, refused[0], "--out", earlier.out, *refused[1:]], capture_output=True)
    assert done.returncode == 2
    assert earlier.result["verdict"] == "inconclusive" and earlier.report.startswith("inconclusive")


def test_a_refusal_keeps_an_earlier_finding(rankle):
    earlier = rankle.run("false")
    assert subprocess.run([rankle.path, "run", "--out", earlier.out, "--typo"], capture_output=True).returncode == 2
    assert earlier.finding["kind"] == "failure"


def test_a_killed_run_leaves_no_pass(rankle):
    earlier = rankle.passes("true", options="--schedules 1")
    with subprocess.Popen([rankle.path, "run", "--out", earlier.out, "--schedules", "1000000000", "--", "true"]) as run:
        try:
            wait_until(lambda: earlier.result["verdict"] != "pass")
        finally:
            run.kill()
    assert earlier.result["verdict"] == "inconclusive"


@pytest.mark.parametrize("name", ["report.txt", "result.json"])
def test_the_users_own_file_is_not_replaced(rankle, tmp_path, name):
    text = '{"verdict": "pass"}\npass: all of my own work\n'
    (tmp_path / name).write_text(text)
    done = subprocess.run([rankle.path, "run", "--out", tmp_path, "--", "true"], capture_output=True, text=True)
    assert done.returncode == 2 and name in done.stderr
    assert (tmp_path / name).read_text() == text


def test_findings_with_the_same_steps_keep_their_own_schedules(rankle, tmp_path):
    for status in ("1", "2", "1"):
        command = [rankle.path, "run", "--out", tmp_path, "--", "sh", "-c", f"exit {status}"]
        assert subprocess.run(command, capture_output=True).returncode == 1
    commands = [json.loads(path.read_text())["command"][-1] for path in tmp_path.glob("*.schedule")]
    assert sorted(commands) == ["exit 1", "exit 2"]


def test_a_filter_that_matches_no_test_is_no_pass(rankle, build_folder):
    outcome = rankle.run(build_folder / "tests" / "trace_test", "--gtest_filter=Mistyped.*")
    assert outcome.status == 3 and "ran no test" in outcome.report


@pytest.mark.parametrize("expected", ["pass", "failure"])
def test_nor_does_it_satisfy_a_gate(rankle, tmp_path, expected):
    """unittest exits with 0 or 5, by its version."""
    command = json.dumps([sys.executable, "-m", "unittest", "-k", "mistyped"])
    (tmp_path / "gate.toml").write_text(f'[[check]]\nname = "a"\ncommand = {command}\nexpect = "{expected}"\n')
    assert rankle("gate", tmp_path / "gate.toml").status in (1, 3)
