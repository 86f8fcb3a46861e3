"""A process that puts itself back gives each schedule what a fork would."""

import os
import resource
import shutil

import pytest

SCHEDULES = 600
UNDONE = ["new_memory", "old_memory", "heap", "descriptors", "files", "library", "child"]


def search(rankle, compiled, name, folder, schedules):
    """Returns what the schedules were given, and how many page faults the search took."""
    tally = folder / "tally"
    tally.unlink(missing_ok=True)
    shutil.rmtree(folder / "new", ignore_errors=True)
    program = compiled("in_place.cpp", "-O1", "-ldl")
    options = f"--schedules {schedules} --jobs 1 --real-path {tally}"
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
    rankle.passes(program, name, options=options, cwd=folder, env=os.environ | {"TALLY": str(tally)})
    return set(tally.read_text().splitlines()), resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt - before


@pytest.mark.parametrize("name", [*UNDONE, "lasting", "own_descriptors"])
def test_addresses_and_descriptors_depend_only_on_the_schedule(rankle, compiled, tmp_path, name):
    given, _ = search(rankle, compiled, name, tmp_path, 200)
    assert len(given) == len({line.split()[0] for line in given}) == (1 if name == "own_descriptors" else 2)


@pytest.mark.parametrize("name", ["new_memory", "old_memory", "descriptors", "files", "library"])
def test_no_fork_is_needed(rankle, compiled, tmp_path, name):
    def faults_of_a_schedule(behaviour):
        few, many = (search(rankle, compiled, behaviour, tmp_path, count)[1] for count in (SCHEDULES, 2 * SCHEDULES))
        return (many - few) / SCHEDULES

    assert faults_of_a_schedule(name) < faults_of_a_schedule("lasting") / 2
