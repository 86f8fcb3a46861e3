"""`rankle probe`, with virtual GPUs in the place of hardware."""

import ctypes.util
import os
import re
import subprocess

import pytest


@pytest.fixture
def probe(rankle, toolkit, tmp_path):
    def run(*arguments, **variables):
        environment = os.environ | {"PATH": f"{toolkit}/bin:{os.environ['PATH']}", "TMPDIR": str(tmp_path)} | variables
        done = subprocess.run([rankle.path, "probe", *arguments], capture_output=True, text=True, env=environment)
        assert list(tmp_path.iterdir()) == []
        return done

    return run


def test_it_prints_what_strict_changes(probe):
    done = probe("--no-hardware", "--strict", "--all")
    assert done.returncode == 1, done.stderr
    differences = set(re.findall(r"^differs +(.*)", done.stdout, re.M))
    assert differences > {"allocations: cudaMalloc", "loading: cuModuleLoadData", "virtual_memory: cuMemUnmap"}
    assert "differs  allocations: cudaMalloc\n           stand-in: returns\n           rankle:   waits" in done.stdout
    assert not re.search("set-up|not reached|program's end", done.stdout)
    for agreed in ["allocations: cudaFree: waits", "nccl_connections: the first send: waits"]:
        assert f"same     {agreed}" in done.stdout
    assert "No real GPU was used" in done.stdout


@pytest.mark.slow
def test_equal_rules_agree(probe):
    done = probe("--no-hardware", "--rule", "copies")
    assert (done.returncode, done.stdout.split(".")[0]) == (0, "14 answers agree, and 0 differ")


def test_it_says_what_it_lacks(probe):
    done = probe("--no-hardware", PATH="/nonexistent")
    assert (done.returncode, done.stderr) == (2, "rankle: the probe needs nvcc on PATH\n")
    if ctypes.util.find_library("cuda") is None:
        done = probe()
        assert done.returncode == 2
        assert "needs NVIDIA GPUs" in done.stderr
