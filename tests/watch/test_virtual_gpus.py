"""The watcher over the virtual GPUs, which play the real libraries: it must name what `rankle run` names."""

import json
import os
import shlex

import pytest


@pytest.fixture(scope="module")
def stalls(compiled, toolkit):
    return compiled("stalls.cpp", f"-I{toolkit}/include", f"-L{toolkit}/lib64", "-lcudart", "-lnccl")


def watched(rankle, out, *program, options="", limit="2s"):
    """The watcher's result. `run` ends a hang, and then runs the program again, which must not replace the rings."""
    folder = shlex.quote(str(out))
    script = f'[ -d {folder} ] || exec "$0" watch --stall-limit {limit} --out {folder} -- "$@"'
    options += f" --gpus 2 --schedules 1 --no-shrink --stall-limit 30s --real-path {out}"
    rankle.run("sh", "-c", script, rankle.path, *program, options=options)
    return json.loads(rankle("report", out, "--format", "json").stdout)


def named(finding):
    """The kind, and each call that the finding is about with its line."""

    def line(stack):
        return next((frame["file"], frame["line"]) for frame in finding["stacks"][stack] if not frame["library"])

    calls = {(stall["call"], line(stall["stack"])) for stall in finding["stalls"]}
    calls |= {(stall["collective"].split("(")[0], line(stall["collective_stack"])) for stall in finding["stalls"]}
    calls |= {
        (wait["call"], line(wait["stack"])) for wait in finding["waits"] if wait["in_cycle"] and not finding["stalls"]
    }
    if finding["kind"] == "collective-mismatch":
        last = max(operation["sequence"] for operation in finding["rank_operations"] if operation["differs"])
        calls = {operation["text"] for operation in finding["rank_operations"] if operation["sequence"] == last}
    return finding["kind"], calls


def found_by_run(rankle, *program, options=""):
    out = rankle.run(*program, options=f"--gpus 2 {options}").out
    return json.loads(rankle("report", out, "--format", "json").stdout)["findings"][0]


@pytest.mark.parametrize("bug", ["device", "legacy-copy", "free-under-lock", "counts", "opposite-orders"])
def test_it_names_the_calls_that_run_names(rankle, stalls, tmp_path, bug):
    kind, calls = named(found_by_run(rankle, stalls, bug))
    assert calls
    assert named(watched(rankle, tmp_path / "rings", stalls, bug)["findings"][0]) == (kind, calls)


def test_a_healthy_job_passes(rankle, stalls, tmp_path):
    assert watched(rankle, tmp_path / "rings", stalls, "none", limit="1m")["verdict"] == "pass"


@pytest.mark.usefixtures("stalls")
def test_the_autotuner(rankle, build_folder, tmp_path):
    program = (build_folder / "scenarios/autotuner_ranks", "stalling")
    fault = "--fault stuck-collective:nth=1"
    finding = watched(rankle, tmp_path / "rings", *program, options=fault)["findings"][0]
    assert named(finding) == named(found_by_run(rankle, *program, options=fault))
    assert "precompile_config" in finding["stacks"][finding["stalls"][0]["stack"]][0]["function"]


@pytest.mark.slow
def test_pytorchs_autotuner_and_the_command_that_reproduces_it(rankle, tmp_path, request, monkeypatch):
    python = os.environ.get("RANKLE_CUDA_TORCH_PYTHON") or pytest.skip("RANKLE_CUDA_TORCH_PYTHON is not set")
    monkeypatch.setenv("PYTHONPATH", str(request.path.parents[2] / "harness/python"))
    program = (python, request.path.parents[2] / "scenarios/pytorch/cuda_autotuner.py", "installed")
    rings = tmp_path / "rings"
    script = f'[ -e {rings}/$RANK ] || {{ mkdir -p {rings}/$RANK; exec "$0" watch --out {rings} "$@"; }}'
    options = f"--gpus 2 --ranks 2 --fault stuck-collective:nth=2 --stall-limit 30s --real-path {rings}"
    watch = ("sh", "-c", script, rankle.path, "--stall-limit", "2s", "--")
    rankle.run(*watch, *program, options=f"{options} --schedules 1 --no-shrink", timeout=600)
    finding = json.loads(rankle("report", rings, "--format", "json").stdout)["findings"][0]
    assert (finding["kind"], finding["stalls"][0]["call"]) == ("sync-stall", "cudaDeviceSynchronize")

    _, subcommand, *arguments = shlex.split(finding["replay_command"])
    again = rankle(subcommand, "--no-shrink", *arguments, timeout=600)
    assert (again.finding["kind"], again.finding["stalls"][0]["call"]) == ("sync-stall", "cudaDeviceSynchronize")
