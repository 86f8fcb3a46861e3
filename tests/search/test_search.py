"""The search on real programs: the corpus of planted bugs, and the loader's scenarios."""

import subprocess

import pytest
from conftest import BUILD

CORPUS = BUILD / "scenarios" / "corpus" / "corpus"
LOADER = BUILD / "scenarios" / "loader_threads"
LISTING = subprocess.run([CORPUS, "--list"], capture_output=True, text=True, check=True).stdout
BUGS = dict(line.split() for line in LISTING.splitlines())
EXHAUSTIVE = "--strategy exhaustive"


@pytest.mark.parametrize("name", sorted(BUGS))
def test_the_portfolio_finds_the_bug_and_nothing_in_its_fix(rankle, name):
    found = rankle.run(CORPUS, name, "bad", options="--no-shrink")
    assert found.status == 1, str(found)
    assert found.finding["kind"] == BUGS[name]
    rankle.passes(CORPUS, name, "ok", options="--schedules 40")


def test_the_first_finding_does_not_depend_on_the_jobs(rankle):
    findings = [rankle.run(CORPUS, "negotiation", "bad", options=f"--jobs {jobs}").finding for jobs in (1, 3)]
    assert findings[0]["found_at"] > 10
    assert len({(finding["found_at"], finding["trace_hash"]) for finding in findings}) == 1


def test_a_pass_counts_its_interleavings(rankle):
    result = rankle.passes(CORPUS, "lost_update", "ok").result
    assert (result["distinct"], result["still_growing"]) == (2, False)
    assert rankle.passes(CORPUS, "stop_among_noise", "ok", options="--schedules 50").result["still_growing"]


@pytest.mark.parametrize("name", ["lost_update", "two_stage_1", "philosophers_5", "missed_wakeup", "half_written"])
def test_exhaustive_search_refutes_the_bug_and_proves_its_fix(rankle, name):
    rankle.finds(BUGS[name], CORPUS, name, "bad", options=EXHAUSTIVE)
    proof = rankle.passes(CORPUS, name, "ok", options=EXHAUSTIVE)
    assert proof.result["exhaustive"] and f"all {proof.result['schedules']:,} distinct schedule" in proof.report


def test_a_search_that_is_cut_short_is_no_proof(rankle):
    assert not rankle.passes(CORPUS, "philosophers_5", "ok", options=f"{EXHAUSTIVE} --schedules 5").result["exhaustive"]


def test_a_bound_hides_only_bugs_that_need_more_preemptions(rankle):
    proof = rankle.passes(CORPUS, "lost_update", "bad", options=f"{EXHAUSTIVE} --preemption-bound 0")
    assert "at most 0 preemptions" in proof.report
    rankle.finds("failure", CORPUS, "lost_update", "bad", options=f"{EXHAUSTIVE} --preemption-bound 1")


@pytest.mark.parametrize("name", ["setters_100", "two_stage_100", "evicted_between"])
def test_a_finding_among_many_steps_shrinks_to_one_preemption(rankle, name):
    finding = rankle.finds("failure", CORPUS, name, "bad").finding
    assert finding["preemptions"] == 1
    assert finding["critical_pair"]


@pytest.mark.parametrize(("variant", "most"), [("racy", 1), ("upstream", 2)])
def test_the_loaders_findings_shrink(rankle, variant, most):
    assert rankle.finds("failure", LOADER, variant).finding["preemptions"] <= most


@pytest.mark.slow
def test_the_benchmark_counts_as_the_command_does(rankle):
    command = [BUILD / "bin" / "search_benchmark", "--seeds", "1", "--first-seed", "4", "--reruns", "2", "peterson"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    row = dict(zip(table[0].replace(" ", "").split("|"), table[2].replace(" ", "").split("|"), strict=True))
    for strategy in ("pos", "portfolio"):
        found = rankle.run(CORPUS, "peterson", "bad", options=f"--seed 4 --no-shrink --strategy {strategy}")
        assert row[strategy] == str(found.finding["found_at"])
