"""PyTorch's operators on the virtual GPUs, through their CPU implementations."""

import json
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HAZARDS = HERE / "hazards.py"
slow = pytest.mark.slow


def totals(torch, script, *arguments):
    output = subprocess.check_output([torch.python, HERE / script, torch.rankle.path, *arguments], text=True)
    print(output)
    return output, json.loads(output.splitlines()[-1])


def test_what_scripts_use(torch):
    outcome = torch.passes(HERE / "features.py", options="--gpus 2 --schedules 1")
    assert "the profiler recorded nothing" in outcome.report


def test_right_programs_pass_with_expandable_segments(torch):
    torch.popen["env"]["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    torch.passes(HAZARDS, "all", "ok", options="--gpus 1 --schedules 6")


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("missing_wait", ["aten::add_", "aten::mul"]),
        pytest.param("reused_block", ["aten::sum", "aten::fill_"], marks=slow),
        pytest.param("early_read", ["the host reads", "pinned memory"], marks=slow),
        pytest.param("refilled_batch", ["the host writes", "pinned memory"], marks=slow),
        pytest.param("columns", ["aten::fill_", "4 bytes at offset 8 "], marks=slow),
        pytest.param("rows", ["aten::index_copy_", "16 bytes"], marks=slow),
        pytest.param("running_statistics", ["aten::native_batch_norm", "aten::sum"], marks=slow),
    ],
)
def test_a_race_names_operators_and_lines(torch, name, operators):
    outcome = torch.finds("stream-race", HAZARDS, name, "bad", options="--gpus 1 --schedules 1 --no-shrink")
    assert all(words in outcome.finding["summary"] for words in operators), outcome.finding["summary"]
    assert len(set(re.findall(rf"{name} at \S+hazards.py:(\d+)", outcome.report))) >= 2
    assert "at::native" not in outcome.report


@slow
def test_tensors_between_processes(torch):
    torch.passes(HERE / "processes.py", "ok", options="--gpus 1 --schedules 1")
    outcome = torch.run(HERE / "processes.py", "bad")
    assert outcome.finding["kind"] == "stream-race", str(outcome)
    assert "aten::mul_" in outcome.finding["summary"]


@slow
def test_a_bad_index_is_an_assertion_on_the_device(torch):
    outcome = torch.run(HAZARDS, "index_out_of_range", "bad")
    assert outcome.status == 1, str(outcome)
    for words in ("the call itself returns", "aten::index: Assertion failed", "device-side assert"):
        assert words in outcome.finding["output"]


@pytest.mark.parametrize(
    ("name", "operator"),
    [("division_by_zero", "aten::floor_divide"), pytest.param("no_cpu_form", "aten::_fill_mem_eff", marks=slow)],
)
def test_an_operator_that_cannot_run_is_named(torch, name, operator):
    outcome = torch.run(HAZARDS, name, "bad")
    assert outcome.status == 3, str(outcome)
    assert re.match(f"{operator}.* cannot run: .* Try it on CPU tensors", outcome.result["reason"])
    opaque = torch.passes(HAZARDS, name, "bad", options="--gpus 1 --schedules 1 --opaque-kernels")
    assert re.search(f"{operator}.* was opaque", opaque.report)


@slow
def test_a_missing_compiler_is_named(torch, tmp_path):
    torch.popen["env"] |= {"PATH": str(tmp_path), "RANKLE_CACHE": str(tmp_path / "cache")}
    outcome = torch.run(HAZARDS, "missing_wait", "ok")
    assert outcome.status == 3, str(outcome)
    assert "install g++" in outcome.result["reason"]


@slow
def test_parallelism(torch):
    torch.passes(HERE / "distributed.py", options="--gpus 2 --ranks 2 --schedules 3")


@slow
def test_compiled_kernels(torch):
    torch.passes(HERE / "compiled.py", options="--gpus 1 --schedules 1")


@slow
def test_the_operator_database(torch):
    output, counts = totals(torch, "database.py")
    for verdicts in counts.values():
        assert verdicts["agrees"] + verdicts["agrees, random"] >= 0.95 * sum(verdicts.values())
        assert "fails" not in verdicts
    # In evaluation, CUDA's batch norm returns its statistics and the CPU's does not.
    assert set(re.findall(r"^(\S+) in \w+ differs", output, re.M)) <= {"native_batch_norm", "_native_batch_norm_legit"}


@slow
def test_from_ptx(ptx_torch):
    ptx_torch.passes(HERE / "operators.py", options="--gpus 1 --schedules 1 --torch-ptx")


@slow
def test_the_two_ways_agree(ptx_torch):
    _, counts = totals(ptx_torch, "parity.py")
    assert counts["agree"] >= 80
    assert counts.keys() <= {"agree", "touches more", "no PTX run"}
