"""Machines that deny things: Docker's default seccomp profile, low limits, closed and full descriptors."""

import os
import re
import subprocess
import sys

import pytest

LOST_FILE = """
import os, threading
def make():
    if not os.path.exists("made"):
        os.mkdir("made")
failed = []
threading.excepthook = failed.append
threads = [threading.Thread(target=make) for _ in range(2)]
for thread in threads: thread.start()
for thread in threads: thread.join()
assert not failed
"""


@pytest.fixture
def in_docker(rankle, compiled, tmp_path):
    wrapper = tmp_path / "rankle"
    wrapper.write_text(f'#!/bin/sh\nexec {compiled("../locked_down.c")} docker {rankle.path} "$@"\n')
    wrapper.chmod(0o755)
    rankle.path = wrapper
    return rankle


def test_threads_under_dockers_filter(in_docker, build_folder):
    loader = build_folder / "scenarios/loader_threads"
    in_docker.finds("failure", loader, "upstream", names=["cannot open shared object file"])
    assert "randomisation cannot be turned off" in in_docker.passes(loader, "fixed").report


def test_gpus_under_dockers_filter(in_docker, build_folder, toolkit):
    program = build_folder / "scenarios/autotuner_ranks"
    in_docker.finds("sync-stall", program, "stalling", options="--gpus 2 --fault stuck-collective:nth=1")


def test_python_and_files_under_dockers_filter(in_docker, tmp_path):
    in_docker.finds("failure", sys.executable, "-c", LOST_FILE, cwd=tmp_path)
    assert not (tmp_path / "made").exists()


def shell(rankle, before, after=""):
    script = f'{before}; exec "$0" run --schedules 5 --out "$1" -- sh -c "true | true" {after}'
    return subprocess.run(["sh", "-c", script, rankle.path, rankle.folder / "out"], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("limit", "words"), [("ulimit -n 512", "open files is 512"), ("ulimit -v 400000", "ulimit -v")]
)
def test_a_limit_that_is_too_low_is_named(rankle, limit, words):
    done = shell(rankle, limit)
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize("before", ["ulimit -Sn 512", "ulimit -n 1024", "exec 2>&-", "exec <&- >&-"])
def test_other_limits_and_closed_descriptors_do_no_harm(rankle, before):
    assert shell(rankle, before).returncode == 0
    assert (rankle.folder / "out/report.txt").read_text().startswith("pass")


def test_a_full_standard_output_is_named(rankle):
    assert "standard output" in shell(rankle, ":", ">/dev/full").stderr


def test_the_stack_and_the_kernels_random_bytes_do_not_depend_on_the_environment(rankle, compiled):
    outputs = {
        rankle.passes(compiled("addresses.c"), options="--schedules 1 --show-output", env=os.environ | extra).result[
            "output"
        ]
        for extra in ({}, {"A": "x" * 777}, {"A": "", "B": "12"}, {"A": "1", "B": "", "C": ""})
    }
    assert len(outputs) == 1 and "0x" in outputs.pop()


def test_the_processors_random_numbers_come_from_the_seed(rankle, compiled):
    program = compiled("processor_random.c"), compiled("processor_random.c", "-shared", "-fPIC")
    first, again, other = (
        rankle.passes(*program, options=f"--schedules 1 --show-output --seed {seed}").result["output"]
        for seed in (1, 1, 2)
    )
    assert first == again and len(set((first + other).splitlines())) == 4
    assert re.fullmatch(r"(1 \w{16} 0{8}\w{8} f{12}\w{4}\n){2}", first)
