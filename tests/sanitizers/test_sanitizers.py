"""Programs built with ThreadSanitizer, AddressSanitizer and UBSan, by both compilers."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

FEW = "--schedules 25"
SOURCE = Path(__file__).with_name("races.cpp")
RACING_LINE = next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if "the racing line" in line)


@pytest.fixture(scope="module", params=["g++", "clang++"])
def compiler(request):
    if shutil.which(request.param) is None:
        pytest.skip(f"{request.param} is not installed")
    return request.param


@pytest.fixture(scope="module")
def races(compiled, compiler):
    return compiled("races.cpp", "-O1", "-fsanitize=thread", compiler=compiler)


def test_a_race_names_the_variable_and_both_places(rankle, races):
    found = rankle.finds("data-race", races, "global", "bad", names=["thread 1", "thread 2"])
    assert found.finding["summary"].count(f"shared_total at races.cpp:{RACING_LINE}") == 2
    rankle.passes(races, "global", options=FEW)


def test_a_weak_memory_order_is_a_race_on_the_heap(rankle, races):
    rankle.finds("data-race", races, "heap", "bad", names=["heap block of 8 bytes", "created it"])
    rankle.passes(races, "heap", options=FEW)


def test_atomics_are_scheduling_points(rankle, races):
    found = rankle.finds("failure", races, "lost_update", "bad", names=["atomic load", "atomic store"])
    assert found.finding["preemptions"] == 1
    again = rankle("replay", found.schedule, "--kernel-threads")
    assert again.finding["trace_hash"] == found.finding["trace_hash"]
    assert rankle.passes(races, "lost_update", options="--strategy exhaustive").result["exhaustive"]


def test_so_are_those_of_a_library_that_is_loaded_later(rankle, races, compiled, compiler):
    plugin = compiled("plugin.cpp", "-O1", "-fsanitize=thread", "-shared", "-fPIC", compiler=compiler)
    rankle.finds("failure", races, "loaded_later", names=["plugin.cpp"], env={**os.environ, "PLUGIN": plugin})


def test_ignored_races_lead_to_the_failure(rankle, races):
    rankle.finds("failure", races, "global", "bad", options="--ignore-races", names=["shared_total == 2"])


@pytest.mark.parametrize("pattern", ["shared_total", "races.cpp"])
def test_so_do_suppressed_ones(rankle, races, tmp_path, pattern):
    (tmp_path / "suppressions").write_text(f"race:{pattern}\n")
    environment = {**os.environ, "TSAN_OPTIONS": f"suppressions={tmp_path / 'suppressions'}"}
    rankle.finds("failure", races, "global", "bad", names=["shared_total == 2"], env=environment)


@pytest.mark.parametrize("behaviour", ["primitives", "futexes_and_children", "harmless_reports"])
def test_no_false_finding(rankle, races, behaviour):
    rankle.passes(races, behaviour, options=FEW)


def test_a_program_that_another_one_starts(rankle, races):
    rankle.passes("sh", "-c", '"$0" primitives && exec true', races, options="--schedules 5")
    rankle.finds("data-race", "env", races, "global", "bad")


@pytest.mark.parametrize("behaviour", ["spin_lock", "polls_under_lock"])
def test_spinning_ends_or_is_a_livelock(rankle, races, behaviour):
    rankle.finds("livelock", races, behaviour, "bad", options="--no-shrink", names=["races.cpp"])
    rankle.passes(races, behaviour, options=FEW)


def test_a_loop_that_counts_is_no_livelock(rankle, races):
    rankle.passes(races, "checks_a_flag", options="--schedules 1")


@pytest.fixture(scope="module")
def openmp(compiled, compiler):
    return compiled("openmp.cpp", "-O1", "-fsanitize=thread", "-fopenmp", compiler=compiler)


@pytest.mark.parametrize("behaviour", ["loops", "from_a_thread", "locks", "tasks", "taskwait"])
def test_correct_openmp_has_no_race(rankle, openmp, behaviour):
    rankle.passes(openmp, behaviour, options="--schedules 15")


@pytest.mark.parametrize("behaviour", ["no_reduction", "no_barrier", "two_names"])
def test_races_in_openmp_are_still_found(rankle, openmp, behaviour):
    rankle.finds("data-race", openmp, behaviour, options="--no-shrink", names=["openmp.cpp"])


def test_a_race_in_main_without_symbols(rankle, compiled):
    rankle.finds("data-race", compiled("in_main.c", "-fsanitize=thread", "-s", compiler="gcc"))


def test_a_stripped_runtime_is_refused(rankle, races, compiler, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "stripped", races], check=True)
    outcome = rankle.run(tmp_path / "stripped", "global", "bad")
    # GCC's runtime is a library of its own.
    assert (outcome.status, "stripped from" in outcome.stderr) == ((1, False) if compiler == "g++" else (2, True))


@pytest.mark.parametrize(("behaviour", "words"), [("use_after_free", "heap-use-after-free"), ("overflow", "overflow")])
def test_other_sanitizers_give_failures(rankle, compiled, compiler, behaviour, words):
    program = compiled("memory.cpp", "-fsanitize=address,undefined", compiler=compiler)
    rankle.finds("failure", program, behaviour, "bad", names=[words, "memory.cpp"])
    rankle.passes(program, behaviour, options="--schedules 10")
