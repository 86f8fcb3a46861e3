"""Exhaustive search against plain runs, random search and an independent model, on seeded random programs.

RANKLE_POSIX_SEEDS and RANKLE_PYTHON_SEEDS, each FIRST:END, name other programs than the few that CI runs.
"""

import os
import random
import subprocess
import sys

import posix_programs
import pytest
import python_programs


def programs(language, variable, default):
    """Many seeds give the same program, which is run once."""
    seeds = range(*map(int, os.environ.get(variable, default).split(":")))
    by_text = {str(program): program for program in (language.generate(random.Random(seed)) for seed in seeds)}
    return pytest.mark.parametrize("program", by_text.values(), ids=by_text)


def compare(rankle, tmp_path, command, model, plain_runs, schedules):
    """`command(outcomes)` runs the program. Returns what exhaustive search reached, and whether that is a proof."""
    allowed, times_out = model
    outcomes = tmp_path / "outcomes"
    env = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(tmp_path / "site-packages")}

    def collect():
        lines = set(outcomes.read_text().splitlines())
        outcomes.unlink()
        return lines

    options = f"--jobs 1 --real-path {outcomes}"
    proof = rankle.passes(*command(outcomes), options=f"{options} --strategy exhaustive --schedules 1000000", env=env)
    assert proof.result["exhaustive"] or "Every order of the scheduling points was run" in proof.report, proof.report
    reached = collect()
    assert reached <= allowed

    rankle.passes(*command(outcomes), options=f"{options} --schedules {schedules}", env=env)
    for _ in range(0 if times_out else plain_runs):  # Only in virtual time is a long timeout quick.
        subprocess.run(command(outcomes), env=env, check=True)
    assert collect() <= reached
    return reached, proof.result["exhaustive"]


@pytest.fixture
def compare_posix(rankle, compiled, tmp_path):
    interpreter = compiled("interpreter.cpp", "-O1", "-Wl,--as-needed")

    def run(program):
        model = posix_programs.allowed(program)
        return model, *compare(rankle, tmp_path, lambda outcomes: [interpreter, outcomes, *program], model, 5, 20)

    return run


@programs(posix_programs, "RANKLE_POSIX_SEEDS", "0:18")
def test_posix(compare_posix, program):
    model, reached, proved = compare_posix(program)
    # A signal can come between any two instructions, sleepers can be held up more often than a search tries, and
    # threads that fork meet at glibc's locks.
    assert proved or set("".join(program)) & set("KZF")
    # The model is exact, apart from the order of timeouts.
    assert model[1] or not proved or reached == model[0]


def test_signal_that_comes_as_it_is_let_in(compare_posix):
    _, reached, proved = compare_posix(["tKg", "tg"])
    assert "000 11 0" in reached and not proved


def test_threads_fork_in_either_order(compare_posix):
    model, reached, _ = compare_posix(["tF", "tFL"])
    assert reached == model[0]


@programs(python_programs, "RANKLE_PYTHON_SEEDS", "0:2")
def test_python(rankle, tmp_path, program):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "installed.py").write_text(python_programs.PACKAGE)
    script = tmp_path / "program.py"
    script.write_text(python_programs.source_of(program))
    _, proved = compare(
        rankle,
        tmp_path,
        lambda outcomes: [sys.executable, "-S", script, outcomes],
        python_programs.allowed(program),
        2,
        40,
    )
    assert proved
