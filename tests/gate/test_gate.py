"""How the gate judges checks, keeps schedules and shards."""

import json
import shutil
from pathlib import Path

import pytest

PROJECT_SUITE = Path(__file__).parents[2] / "scenarios" / "gate.toml"


@pytest.fixture
def suite(tmp_path, compiled):
    """suite(name=(variant, more lines), ...) writes a suite file whose checks run the counter."""

    def write(**checks):
        path = tmp_path / "gate.toml"
        text = "[defaults]\nschedules = 100\n"
        for name, (variant, lines) in checks.items():
            text += f'[[check]]\nname = "{name}"\ncommand = ["{compiled("counter.cpp")}", "{variant}"]\n{lines}\n'
        path.write_text(text)
        return path

    return write


def result_of(outcome, check):
    return json.loads((outcome.out / check / "result.json").read_text())


@pytest.mark.parametrize(
    ("variant", "lines", "status", "words"),
    [
        ("fixed", "", 0, ""),
        ("racy", "", 1, "an update was lost"),
        ("racy", 'expect = "failure"\nnames = ["an update was lost"]', 0, ""),
        ("racy", 'expect = "failure"\nnames = ["another bug"]', 1, "does not name 'another bug'"),
        ("racy", 'expect = "deadlock"', 1, "found a failure"),
        ("fixed", 'expect = "failure"', 1, "was not found in 100 schedules"),
        ("fixed", 'expect = "proof"', 0, ""),
        ("harmless", 'expect = "proof"\nschedules = 1', 3, "before the proof was complete"),
    ],
)
def test_a_check_succeeds_only_with_what_it_expects(rankle, suite, variant, lines, status, words):
    outcome = rankle("gate", suite(counter=(variant, lines)))
    assert outcome.status == status, str(outcome)
    assert words in outcome.report
    assert outcome.result["verdict"] == {0: "pass", 1: "fail", 3: "inconclusive"}[status]


@pytest.fixture
def kept(rankle, compiled, tmp_path):
    shutil.copy(rankle.run(compiled("counter.cpp"), "racy").schedule, tmp_path / "bug.schedule")
    return 'kept = ["bug.schedule"]\nschedules = 1'


def test_a_kept_schedule_catches_the_bug_before_any_search(rankle, suite, kept):
    outcome = rankle("gate", suite(counter=("racy", kept)))
    assert outcome.status == 1, str(outcome)
    assert "bug.schedule gives a failure" in outcome.report


def test_a_kept_schedule_that_no_longer_fits_is_flagged(rankle, suite, kept):
    outcome = rankle("gate", suite(counter=("fixed", kept)))
    assert outcome.status == 0, str(outcome)
    assert "bug.schedule no longer fits" not in outcome.stderr
    assert "is not a pass" in result_of(outcome, "counter")["notes"][0]
    assert result_of(outcome, "counter")["schedules"] == 1


def test_a_kept_schedule_that_fits_passes(rankle, suite, kept):
    outcome = rankle("gate", suite(counter=("harmless", kept)))
    assert "fits and passes" in result_of(outcome, "counter")["notes"][0]


def test_shards_cover_each_check_once_and_merge(rankle, suite):
    path = suite(one=("fixed", ""), two=("racy", ""), three=("fixed", ""))
    shards = [rankle("gate", path, "--shard", f"{index}/4") for index in (1, 2, 3, 4)]
    assert [shard.status for shard in shards] == [0, 1, 0, 0]
    assert [len(list(shard.out.glob("*/result.json"))) for shard in shards] == [1, 1, 1, 0]
    merged = rankle("report", *(shard.out for shard in shards), "--format", "json", "--check")
    assert merged.status == 1, str(merged)
    assert all(f'"{name}"' in merged.stdout for name in ("one", "two", "three"))


def test_a_missing_program_does_not_stop_the_other_checks(rankle, suite):
    path = suite(fine=("fixed", ""))
    path.write_text('[[check]]\nname = "gone"\ncommand = ["./gone"]\n' + path.read_text())
    outcome = rankle("gate", path)
    assert outcome.status == 2, str(outcome)
    assert "rankle: gone: " in outcome.stderr
    assert result_of(outcome, "fine")["verdict"] == "pass"


def test_out_keeps_other_files_and_holds_no_drafts(rankle, suite, tmp_path):
    mine = [tmp_path / "out1" / "notes.txt", tmp_path / "out1" / "counter" / "notes.txt"]
    mine[1].parent.mkdir(parents=True)
    for path in mine:
        path.write_text("mine")
    outcome = rankle("gate", suite(counter=("racy", "")))
    assert outcome.out == mine[0].parent
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert not list(outcome.out.rglob("*.part"))


@pytest.mark.parametrize(
    ("undo", "check"),
    [
        ("loader=racy", "loader-threads"),
        ("loader=upstream", "loader-threads"),
        ("autotuner=stalling", "gpu-autotuner-threads"),
    ],
)
def test_the_projects_gate_fails_when_a_fix_is_undone(rankle, build_folder, undo, check):
    if check.startswith("gpu-") and not (build_folder / "scenarios" / "autotuner_ranks").exists():
        pytest.skip("built without CUDA")
    gate = ["gate", PROJECT_SUITE, "--set", f"build={build_folder}", "--only", check]
    for arguments, status in ((gate, 0), ([*gate, "--set", undo], 1)):
        outcome = rankle(*arguments)
        assert outcome.status == status, str(outcome)
