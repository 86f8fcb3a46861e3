"""CUDA PyTorch on the virtual GPUs. RANKLE_CUDA_TORCH_PYTHON names its interpreter; see docs/kernels.md."""

import os
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
SCENARIOS = ROOT / "scenarios" / "pytorch"
PYTHON = os.environ.get("RANKLE_CUDA_TORCH_PYTHON", "")
RUN = {
    "env": os.environ
    | {"PATH": f"{Path(PYTHON).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT / "harness" / "python")},
    "timeout": 1800,
}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PYTHON, reason="RANKLE_CUDA_TORCH_PYTHON is not set")]


def test_operators_match_the_cpu(rankle):
    rankle.passes(PYTHON, HERE / "torch_operators.py", options="--gpus 1 --schedules 1", **RUN)


def test_data_parallel(rankle):
    program = (PYTHON, SCENARIOS / "cuda_data_parallel.py")
    names = ["Caught ImportError in replica", "jit_extension.so"]
    rankle.finds("failure", *program, "installed", options="--gpus 3 --no-shrink", names=names, **RUN)
    rankle.passes(*program, "fixed", options="--gpus 3 --schedules 20", **RUN)


def test_autotuner(rankle):
    program = (PYTHON, SCENARIOS / "cuda_autotuner.py")
    options = "--gpus 2 --ranks 2 --fault stuck-collective:nth=2 --schedules 1 --no-shrink"
    names = ["torch/_inductor/runtime/triton_heuristics.py", "synchronize at", "cudaDeviceSynchronize"]
    rankle.finds("sync-stall", *program, "installed", options=options, names=names, **RUN)
    rankle.passes(*program, "fixed", options=options, **RUN)


def test_ddp(rankle):
    rankle.passes(PYTHON, SCENARIOS / "cuda_ddp.py", options="--gpus 2 --ranks 2 --schedules 3", **RUN)
