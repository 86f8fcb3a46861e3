import subprocess

import pytest

BUGS = {
    "segment_guarded_by_a_semaphore": "failure",
    "messages_by_type": "deadlock",
    "messages_by_priority": "failure",
    "reads_the_memory_of_a_child": "failure",
    "watches_a_folder": ("failure", "deadlock"),
    "reads_signals": "failure",
    "timers_send_signals": "deadlock",
    "stops_a_reader": "deadlock",
}


@pytest.fixture(scope="module")
def between(compiled):
    return compiled("between.cpp")


@pytest.mark.parametrize("behaviour", [*BUGS, "a_timer_starts_a_thread", "asks_about_the_machine"])
def test_holds_with_and_without_rankle(rankle, between, behaviour, tmp_path):
    subprocess.run([between, behaviour], check=True, timeout=60, cwd=tmp_path)
    rankle.passes(between, behaviour, options="--schedules 40", cwd=tmp_path)


@pytest.mark.parametrize("behaviour", BUGS)
def test_finds_the_bug(rankle, between, behaviour, tmp_path):
    outcome = rankle.run(between, behaviour, "bad", cwd=tmp_path)
    assert outcome.status == 1 and outcome.finding["kind"] in BUGS[behaviour], str(outcome)
    assert rankle("replay", outcome.schedule, cwd=tmp_path).finding["trace_hash"] == outcome.finding["trace_hash"]


def test_an_ioctl_that_is_not_modelled_is_named(rankle, between):
    outcome = rankle.run(between, "asks_about_the_machine", "bad")
    assert outcome.status == 3 and "ioctl request 0x8904" in outcome.report


def test_timeout_counts_virtual_time(rankle):
    rankle.passes("timeout", "10", "sleep", "9", options="--schedules 10")
    assert "status 124" in rankle.run("timeout", "10", "sleep", "3600").report


def test_a_build_tool_reads_and_writes_pipes_that_its_arguments_name(rankle, tmp_path):
    script = "mkfifo done; cc -x c -E -P <(echo '#define A 42'; echo A) -o >(cat >done) & grep -q 42 done"
    rankle.passes("bash", "-c", script, options="--schedules 5", cwd=tmp_path)
