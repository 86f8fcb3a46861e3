"""Which values the loads of a ThreadSanitizer build can read, against C++20 and against Relacy."""

import itertools
import subprocess

import pytest


def bits(count, *forbidden):
    return {"".join(digits) for digits in itertools.product("01", repeat=count)} - set(forbidden)


def store_buffering(store, load, fence=""):
    return f"W1:x:{store} {fence} R:y:{load} | W1:y:{store} {fence} R:x:{load}"


def message_passing(store, load, before="", after=""):
    return f"W1:x:rlx {before} W1:y:{store} | R:y:{load} {after} R:x:rlx"


def independent_reads(store, load, fence=""):
    return f"R:x:{load} {fence} R:y:{load} | R:y:{load} {fence} R:x:{load} | W1:x:{store} | W1:y:{store}"


# See litmus.h. Beside each is what the standard allows.
LITMUS = {
    "sb-relaxed": (store_buffering("rlx", "rlx"), bits(2)),
    "sb-release-acquire": (store_buffering("rel", "acq"), bits(2)),
    "sb-seq-cst": (store_buffering("sc", "sc"), bits(2, "00")),
    "sb-fences": (store_buffering("rlx", "rlx", "F:-:sc"), bits(2, "00")),
    "sb-weak-fences": (store_buffering("rlx", "rlx", "F:-:rel F:-:acq"), bits(2)),
    "sb-one-fence": ("W1:x:rlx F:-:sc R:y:rlx | W1:y:rlx R:x:rlx", bits(2)),
    "sb-fence-and-seq-cst": ("W1:x:rlx F:-:sc R:y:rlx | W1:y:sc R:x:sc", bits(2, "00")),
    "mp-relaxed": (message_passing("rlx", "rlx"), bits(2)),
    "mp-release-only": (message_passing("rel", "rlx"), bits(2)),
    "mp-acquire-only": (message_passing("rlx", "acq"), bits(2)),
    "mp-release-acquire": (message_passing("rel", "acq"), bits(2, "10")),
    "mp-fences": (message_passing("rlx", "rlx", "F:-:rel", "F:-:acq"), bits(2, "10")),
    "mp-release-fence-only": (message_passing("rlx", "rlx", "F:-:rel"), bits(2)),
    "iriw-acquire": (independent_reads("rel", "acq"), bits(4)),
    "iriw-seq-cst": (independent_reads("sc", "sc"), bits(4, "1010")),
    "iriw-fences": (independent_reads("rlx", "rlx", "F:-:sc"), bits(4, "1010")),
    "coherence-of-reads": ("W1:x:rlx W2:x:rlx | R:x:rlx R:x:rlx", {"00", "01", "02", "11", "12", "22"}),
    "coherence-of-own-writes": ("W1:x:rlx R:x:rlx | W2:x:rlx R:x:rlx", {"12", "11", "22"}),
    "write-to-read-causality": ("W1:x:rlx | R:x:rlx W1:y:rel | R:y:acq R:x:rlx", bits(3, "110")),
    "release-sequence": (
        "W1:x:rlx W1:y:rel | U:y:rlx | R:y:acq R:x:rlx",
        {"000", "001", "020", "021", "011", "100", "101", "111", "131"},
    ),
    # C++20 took a thread's own later stores out of the release sequence.
    "release-sequence-ends": ("W1:x:rlx W1:y:rel W2:y:rlx | R:y:acq R:x:rlx", {"00", "01", "11", "20", "21"}),
}


@pytest.fixture(scope="module", params=["g++", "clang++"])
def litmus(compiled, request):
    return compiled("litmus.cpp", "-O1", "-fsanitize=thread", "-w", compiler=request.param)


@pytest.mark.parametrize("name", LITMUS)
def test_the_outcomes_are_those_that_the_standard_allows(rankle, litmus, tmp_path, name):
    text, allowed = LITMUS[name]
    outcomes = tmp_path / "outcomes"
    schedules = 100 if text.count("|") > 1 else 20
    rankle.passes(litmus, text, outcomes, 30, options=f"--real-path {outcomes} --strategy pos --schedules {schedules}")
    assert set(outcomes.read_text().split()) == allowed


@pytest.mark.parametrize("name", ["sb-seq-cst", "mp-relaxed"])
def test_exhaustive_search_reaches_them_all(rankle, litmus, tmp_path, name):
    text, allowed = LITMUS[name]
    outcomes = tmp_path / "outcomes"
    options = f"--real-path {outcomes} --strategy exhaustive --max-delay 0 --schedules 10000"
    assert rankle.passes(litmus, text, outcomes, 1, options=options).result["exhaustive"]
    assert set(outcomes.read_text().split()) == allowed


@pytest.mark.parametrize("name", LITMUS)
def test_relacy_agrees(compiled, name):
    text, allowed = LITMUS[name]
    relacy = compiled("litmus_relacy.cpp", "-O1", "-U_FORTIFY_SOURCE", "-w")
    reached = set(subprocess.run([relacy, text], capture_output=True, text=True, check=True).stdout.split())
    # Relacy does not order a seq_cst fence against a seq_cst access, and has C++11's release sequences.
    assert reached ^ allowed == {"sb-fence-and-seq-cst": {"00"}, "release-sequence-ends": {"20"}}.get(name, set())


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("sb-release-acquire", "00", ["x86-64 can show too", "memory_order_seq_cst fence"]),
        ("mp-relaxed", "10", ["Arm can show and x86-64 cannot", "memory_order_release"]),
    ],
)
def test_a_stale_load_is_explained_and_can_be_turned_off(rankle, litmus, name, outcome, words):
    brief = rankle.finds("failure", litmus, LITMUS[name][0], outcome).brief
    assert all(phrase in brief for phrase in ["loads the stale value 0", "litmus.cpp:", *words]), brief
    rankle.passes(litmus, LITMUS[name][0], outcome, options="--sequential-atomics --schedules 200")
