"""`rankle doctor` on this machine and on programs that it can and cannot control."""

import os

import pytest

PROGRAM = "../gate/counter.cpp"


def test_the_machine_is_tried_with_a_real_search(rankle):
    outcome = rankle("doctor")
    assert outcome.status == 0, str(outcome)
    assert "ok       A shell pipeline: under control" in outcome.stdout


def test_an_unusable_temporary_folder_is_a_problem(rankle, tmp_path):
    outcome = rankle("doctor", env={**os.environ, "TMPDIR": str(tmp_path / "missing")})
    assert outcome.status == 2
    assert "set TMPDIR" in outcome.stdout


def test_a_program_is_under_control(rankle, compiled):
    outcome = rankle("doctor", "--", compiled(PROGRAM), "fixed")
    assert outcome.status == 0, str(outcome)
    assert "counter: under control for 3 schedules" in outcome.stdout
    assert "Debug information" not in outcome.stdout


def test_a_static_program_without_debug_information(rankle, compiled):
    outcome = rankle("doctor", "--", compiled(PROGRAM, "-static", "-s"), "fixed")
    assert outcome.status == 2, str(outcome)
    assert "static" in outcome.stdout.splitlines()[-1]
    assert "build with -g" in outcome.stdout


def test_a_missing_program(rankle):
    outcome = rankle("doctor", "--", "no-such-program")
    assert outcome.status == 2
    assert outcome.stdout.splitlines()[-1].startswith("problem  no-such-program")


def test_a_cuda_program_gets_gpus(rankle, build_folder):
    program = build_folder / "scenarios" / "loader_replicas"
    if not program.exists():
        pytest.skip("built without CUDA")
    outcome = rankle("doctor", "--", program, "fixed")
    assert "ok       Virtual GPUs" in outcome.stdout
    assert "loader_replicas: under control for 3 schedules" in outcome.stdout
