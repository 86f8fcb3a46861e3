"""What rankle works out about a finding by running it again: its odds, its window, and its fewest preemptions."""

import json

import pytest


@pytest.fixture(scope="module")
def account(compiled):
    return compiled("account.cpp", "-O1")


def test_the_curve_rises_to_certainty_at_the_second_read(rankle, account):
    found = rankle.finds("failure", account, "racy", names=["When it became certain", "Every run failed after step"])
    assert "read_balance" in found.brief.split("Then")[0]
    curve = found.finding["certainty"]
    assert curve[0]["failures"] < curve[0]["runs"]
    late = [point for point in curve if point["step"] > found.finding["critical_pair"]["first"]["index"]]
    assert late and all(point["failures"] == point["runs"] for point in late)
    page = rankle("report", found.out, "--format", "html").stdout
    assert page.count("<circle") == len(curve)


@pytest.mark.parametrize(
    ("form", "words", "status"), [("fixed", "the program survived", 0), ("unlocks_early", "still gives a failure", 1)]
)
def test_a_replay_on_a_changed_program_tries_the_window(rankle, account, form, words, status):
    schedule = rankle.finds("failure", account, "racy").schedule
    again = rankle("replay", schedule, "--", account, form)
    assert again.status == 3 and words in again.brief, str(again)
    assert rankle("replay", schedule, "--as-guide", "--", account, form).status == status


def test_a_lost_update_after_a_million_steps_keeps_few_preemptions(rankle, account):
    found = rankle.run(account, "racy", 170_000)
    assert found.finding["critical_pair"]["first"]["index"] > 1_000_000
    assert found.finding["preemptions"] <= 3
    assert "write_balance" in found.brief.split("The other way round")[0]
    steps = json.loads((found.out / "finding-1.trace.json").read_text())["steps"]
    assert all(step["stack"] is not None for step in steps if step["kind"] in ("lock", "unlock", "proceed"))


def test_a_file_race_after_many_waits_keeps_few_preemptions(rankle, compiled):
    found = rankle.finds("failure", compiled("checkpoint.cpp", "-O1"), names=["empties it"])
    assert found.finding["preemptions"] <= 3
    assert len(found.brief.splitlines()) <= 60


@pytest.mark.parametrize(
    "output",
    [
        "Traceback (most recent call last):\n  File 'a'\nKeyError: lost\nmore words",
        "[rank1]: Traceback (most recent call last):\n[rank1]:   File 'a'\n[rank1]: KeyError: lost\n[rank1]: more",
        "Original Traceback (most recent call last):\n  File 'a file with a long name'\nKeyError: lost\nmore words",
    ],
)
def test_the_headline_quotes_the_first_line_of_a_python_error(rankle, output):
    found = rankle.run("sh", "-c", 'echo "$0"; exit 1', output)
    assert found.finding["summary"].endswith(": KeyError: lost")
