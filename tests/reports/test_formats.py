"""`rankle report`: its formats, merging, and wrong input."""

import json
import re
from xml.etree import ElementTree

import pytest


def render(rankle, form, *folders):
    outcome = rankle("report", *folders, "--format", form)
    assert outcome.status == 0, str(outcome)
    return outcome.stdout


def shown(markup):
    return markup.replace("\x1b", "\\x1b")


@pytest.mark.parametrize("form", ["text", "html", "markdown", "json", "junit", "sarif", "perfetto"])
def test_no_format_passes_on_a_control_character(rankle, results, markup, form):
    assert "\x1b" not in render(rankle, form, results(text=markup))


def test_junit_keeps_markup_as_text(rankle, results, markup):
    root = ElementTree.fromstring(render(rankle, "junit", results(text=markup)))
    assert [element.tag for element in root.iter()] == ["testsuites", "testsuite", "testcase", "failure"]
    failure = root.find(".//failure")
    assert failure.get("type") == "deadlock"
    assert failure.get("message").endswith(shown(markup))
    assert f"worker{shown(markup)}" in failure.text


def test_markdown_keeps_markup_as_text(rankle, results, markup):
    text = render(rankle, "markdown", results(text=markup + " @someone"))
    prose = re.sub(r"^(`{3,})text\n.*?^\1$", "", text, flags=re.M | re.S)
    prose = re.sub(r"</?(details|summary)>|\\.", "", prose)
    assert "two threads wait for each other" in prose
    assert not re.search(r"[<`\[@]", prose)
    assert all(row.count("|") == 4 for row in prose.splitlines() if row.startswith("|"))


def test_markdown_fits_a_comment(rankle, results):
    assert len(render(rankle, "markdown", *(results(f"r{i}", "x" * 500) for i in range(10)))) < 65_536


def test_sarif_has_the_place_and_a_flow_for_each_actor(rankle, results):
    run = json.loads(render(rankle, "sarif", results(text=" {1}")))["runs"][0]
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "deadlock"
    assert result["message"]["text"].endswith("{{1}}")
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "src/bank%20%7B1%7D.cpp"},
        "region": {"startLine": 12},
    }
    assert len(result["codeFlows"][0]["threadFlows"]) == 3


def test_perfetto_has_a_track_for_each_actor_and_slices_that_do_not_overlap(rankle, results, markup):
    events = json.loads(render(rankle, "perfetto", results(text=markup)))["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert f"copies{shown(markup)} of rank 1" in tracks.values()
    assert len({event["pid"] for event in events}) == 2
    for track in tracks:
        slices = [event for event in events if event["tid"] == track and event["ph"] == "X"]
        assert len(slices) >= 2
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(slices, slices[1:], strict=False))


def test_shards_merge_and_an_expected_finding_is_a_success(rankle, results, tmp_path):
    results("one/known", name="known bug", expectation={"expected": "deadlock", "met": True})
    results("two/fixed", name="fixed", verdict="pass", findings=[])
    shards = [tmp_path / "one", tmp_path / "two"]
    assert rankle("report", *shards, "--check").status == 0
    assert json.loads(render(rankle, "sarif", *shards))["runs"][0]["results"] == []

    results("two/broken", name="broken", expectation={"expected": "pass", "met": False})
    results("two/lost", name="lost", verdict="inconclusive", reason="control was lost", findings=[])
    assert rankle("report", *shards, "--check").status == 1
    suite = ElementTree.fromstring(render(rankle, "junit", *shards))
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["4", "1", "1"]
    assert [finding["check"] for finding in json.loads(render(rankle, "json", *shards))["findings"]] == ["broken"]


def test_the_files_suffix_picks_the_format(rankle, results, tmp_path):
    assert rankle("report", results(), "-o", tmp_path / "new/report.html").status == 0
    assert (tmp_path / "new/report.html").read_text().startswith("<!DOCTYPE html>")


def test_wrong_input_gets_one_line(rankle, results, tmp_path):
    good = results()
    (tmp_path / "empty").mkdir()
    damaged = results("damaged")
    (damaged / "result.json").write_text('{"format": 1, "verd')
    for arguments in (
        [],
        [tmp_path / "absent"],
        [tmp_path / "empty"],
        [damaged],
        [good, "--format", "pdf"],
        [good, "-o", good],
    ):
        outcome = rankle("report", *arguments)
        assert (outcome.status, len(outcome.stderr.splitlines())) == (2, 1), arguments
