"""The command line's contract: exit codes, result.json, schedule files, and what is left behind."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from waiting import wait_until

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("sample.c")


def assert_refused(outcome, *words):
    assert outcome.status == 2, str(outcome)
    assert len(outcome.stderr.splitlines()) == 1
    for word in words:
        assert word in outcome.stderr


def test_result_has_the_fields_of_the_contract(rankle, program):
    result = rankle.run(program).result
    assert (result["format"], result["verdict"], result["exhaustive"]) == (1, "fail", False)
    assert result["steps"] > 0 and result["seconds"] > 0
    (finding,) = result["findings"]
    assert (finding["kind"], finding["preemptions"], finding["found_at"]) == ("deadlock", 1, result["schedules"])
    assert int(finding["trace_hash"], 16) and "\n" not in finding["summary"]
    passed = rankle.run(program, "fixed").result
    assert (passed["verdict"], passed["schedules"], passed["findings"]) == ("pass", 1000, [])


@pytest.mark.parametrize(
    "options",
    [
        "--no-such-flag",
        "--schedules 0",
        "--schedules -1",
        "--seed x",
        "--strategy best",
        "--time-limit soon",
        "--ranks 0",
        "--fault meteor",
        "--fault kill:rank=5",
        "--fault stuck-collective:nth=1",
    ],
)
def test_wrong_option_is_refused(rankle, program, options):
    assert_refused(rankle.run(program, options=options), options.split()[0])


def test_program_that_cannot_be_controlled_is_refused(rankle, compiled, program, tmp_path):
    assert_refused(rankle("run"), "PROGRAM")
    assert_refused(rankle.run(tmp_path / "missing"), "missing", "no such file")
    assert_refused(rankle.run(HERE / "sample.c"), "not an executable")
    assert_refused(rankle.run(compiled("sample.c", "-static")), "statically linked")
    privileged = Path(shutil.copy(program, tmp_path))
    privileged.chmod(0o4755)
    assert_refused(rankle.run(privileged), "set-uid")


def test_arguments_reach_the_program_and_its_replay_untouched(rankle):
    words = ["[a,b]", "", "--out", "two words", os.fsdecode(b"\xff")]
    outcome = rankle.finds("failure", "sh", "-c", 'printf "<%s>" "$@"; [ "$5" != "$(printf "\\377")" ]', "sh", *words)
    assert "<[a,b]><><--out><two words>" in outcome.report


DAMAGE = {
    "empty": lambda text: "",
    "cut": lambda text: text[: len(text) // 2],
    "binary": lambda text: "\0\1\2",
    "list": lambda text: "[]",
    "nested": lambda text: "[" * 100_000,
    "newer": lambda text: text.replace('"format": 1', '"format": 99'),
    "negative": lambda text: text.replace('"turns": [', '"turns": [-1,1,'),
    "odd": lambda text: text.replace('"turns": [', '"turns": [1,'),
    "ranks": lambda text: text.replace('"ranks":1', '"ranks":0'),
    "huge": lambda text: text.replace('"gpus":0', '"gpus":' + "8" * 80),
    "fraction": lambda text: text.replace('"ranks":1', '"ranks":1.5'),
    "wrapping": lambda text: text.replace('"ranks":1', f'"ranks":{2**32 + 1}'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_schedule_is_refused(rankle, tmp_path, damage):
    damaged = tmp_path / "damaged.schedule"
    damaged.write_text(DAMAGE[damage]((HERE / "format1.schedule").read_text()))
    assert_refused(rankle("replay", damaged), "damaged.schedule")


def test_format_1_schedule_still_replays(rankle, program):
    outcome = rankle("replay", HERE / "format1.schedule", "--", program)
    assert outcome.status == 1, str(outcome)
    assert outcome.finding["trace_hash"] == json.loads((HERE / "format1.schedule").read_text())["trace_hash"]


def test_replay_that_leaves_its_schedule_is_inconclusive(rankle, program):
    outcome = rankle("replay", rankle.run(program).schedule, "--", program, "fixed")
    assert outcome.status == 3
    assert "left its schedule" in outcome.report


def test_time_limit_ends_the_search(rankle, program):
    result = rankle.passes(program, "fixed", options="--schedules 1000000000 --time-limit 1s").result
    assert 0 < result["schedules"] < 1_000_000_000


def processes_of(program):
    def runs_it(process):
        try:
            return (process / "exe").readlink() == program
        except OSError:
            return False

    return [process for process in Path("/proc").glob("[0-9]*") if runs_it(process)]


def test_interrupt_keeps_the_findings_and_leaves_no_process(rankle, program, tmp_path):
    copy = Path(shutil.copy(program, tmp_path))
    out = tmp_path / "out"
    search = subprocess.Popen(
        [rankle.path, "run", "--keep-going", "--schedules", "1000000000", "--out", out, "--", copy]
    )
    wait_until(lambda: list(out.glob("*.schedule")) and processes_of(copy))
    search.send_signal(signal.SIGINT)
    assert search.wait(60) == 1
    assert not processes_of(copy)
    assert json.loads((out / "result.json").read_text())["findings"][0]["kind"] == "deadlock"


@pytest.mark.parametrize("steps_after", [0, 50_000])
def test_runs_that_differ_are_inconclusive_with_the_step_and_the_cause(rankle, compiled, tmp_path, steps_after):
    """With many steps after it, the first difference is no longer in the trace."""
    counter = tmp_path / "counter"
    outcome = rankle.run(compiled("remembers.c"), counter, steps_after, options=f"--jobs 1 --real-path {counter}")
    assert outcome.status == 3, str(outcome)
    for name in ("pthread_mutex_trylock", "pthread_rwlock_rdlock", str(counter)):
        assert name in outcome.report


def test_the_preloaded_library_has_no_static_constructor(build_folder):
    """One would run after rankle has taken control, and dirty pages that each fork then pays for."""
    symbols = subprocess.check_output(["nm", build_folder / "lib/rankle/librankle_runtime.so"], text=True)
    assert "take_control" in symbols and "_GLOBAL__sub_I" not in symbols
