"""The CUDA scenarios of scenarios/pytorch."""

from pathlib import Path

import pytest

SCENARIOS = Path(__file__).resolve().parents[2] / "scenarios" / "pytorch"


def data_parallel(torch, way=""):
    script = SCENARIOS / "cuda_data_parallel.py"
    names = ["Caught ImportError in replica", "jit_extension.so"]
    torch.finds("failure", script, "installed", options=f"--gpus 3 --no-shrink {way}", names=names)
    torch.passes(script, "fixed", options=f"--gpus 3 --schedules 4 {way}")


def autotuner(torch, way=""):
    script = SCENARIOS / "cuda_autotuner.py"
    options = f"--gpus 2 --ranks 2 --fault stuck-collective:nth=2 --schedules 1 --no-shrink {way}"
    names = ["torch/_inductor/runtime/triton_heuristics.py", "synchronize at", "cudaDeviceSynchronize"]
    torch.finds("sync-stall", script, "installed", options=options, names=names)
    torch.passes(script, "fixed", options=options)


def ddp(torch, way=""):
    torch.passes(SCENARIOS / "cuda_ddp.py", options=f"--gpus 2 --ranks 2 --schedules 2 {way}")


@pytest.mark.parametrize(
    "scenario", [data_parallel, *(pytest.param(s, marks=pytest.mark.slow) for s in (ddp, autotuner))]
)
def test_scenario(torch, scenario):
    scenario(torch)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["", "--torch-ptx"])
@pytest.mark.parametrize("scenario", [data_parallel, ddp, autotuner])
def test_scenario_both_ways(ptx_torch, scenario, way):
    scenario(ptx_torch, way)
