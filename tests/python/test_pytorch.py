import re
import subprocess
from pathlib import Path

import pytest

SCENARIOS = Path(__file__).parents[2] / "scenarios" / "pytorch"


@pytest.fixture
def env(with_package, torch_python):
    """PyTorch looks for ninja on PATH."""
    return with_package | {"PATH": f"{Path(torch_python).parent}:{with_package['PATH']}"}


def uses_baton(torch_python):
    """PyTorch 2.3 locks with a file that must not exist; 2.14 uses flock."""
    query = "from torch.utils import cpp_extension as loader; print(hasattr(loader, 'FileLock'))"
    return subprocess.check_output([torch_python, "-c", query], text=True).strip() == "False"


def test_loader_race(rankle, torch_python, env):
    program = (torch_python, SCENARIOS / "loader_race.py")
    names = ["jit_extension.so", "_jit_compile", "replica_"]
    rankle.finds("failure", *program, "installed", options="--schedules 100", names=names, env=env)
    rankle.passes(*program, "fixed", options="--schedules 20", env=env)


@pytest.mark.slow
def test_data_loader_workers(rankle, torch_python, env):
    program = "import torch; assert sum(torch.utils.data.DataLoader(range(4), num_workers=2)) == 6"
    rankle.passes(torch_python, "-c", program, options="--schedules 10", env=env)


@pytest.mark.slow
def test_killed_builder(rankle, torch_python, env):
    program = (torch_python, SCENARIOS / "killed_builder.py")
    options = "--ranks 2 --fault kill:rank=0 --schedules 60"
    if uses_baton(torch_python):
        rankle.finds("livelock", *program, "installed", options=options, names=["file_baton.py"], env=env)
    else:
        rankle.passes(*program, "installed", options=options, env=env)
    rankle.passes(*program, "fixed", options=options, env=env)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "schedules", "name"),
    [("shared_build_directory.py", 60, "loaded the library of rank"), ("inline_source.py", 100, "jit_extension")],
)
def test_ranks_that_build_in_one_folder(rankle, torch_python, env, script, schedules, name):
    program = (torch_python, SCENARIOS / script)
    options = f"--ranks 2 --schedules {schedules}"
    rankle.finds("failure", *program, "installed", options=options, names=[name], env=env)
    rankle.passes(*program, "fixed", options=options, env=env)


@pytest.mark.slow
def test_fixed_loader_builds_again_after_a_failure(torch_python, env, tmp_path):
    program = """
import extension, os
from rankle import torch_loader
os.environ["CXX"] = "false"
try:
    extension.load(torch_loader)
except Exception:
    del os.environ["CXX"]
assert "CXX" not in os.environ and extension.load(torch_loader).f() == 2 and extension.load(torch_loader, 3).f() == 3
"""
    env |= {"TORCH_EXTENSIONS_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([torch_python, "-c", program], cwd=SCENARIOS, env=env, check=True)


@pytest.mark.slow
def test_ddp(rankle, torch_python, env):
    program = (torch_python, SCENARIOS / "ddp_step.py")
    rankle.passes(*program, "complete", options="--ranks 2 --schedules 100", env=env, timeout=900)
    report = rankle.finds("failure", *program, "skip", options="--ranks 2", env=env, timeout=900).report
    assert re.search(r"train .*ddp_step.py", report) and re.search(r"check_replicas_agree .*ddp_step.py", report)


@pytest.mark.slow
def test_torchrun(rankle, torch_python, env):
    torchrun = (torch_python, "-m", "torch.distributed.run", "--nproc-per-node=2")
    rankle.passes(*torchrun, SCENARIOS / "ddp_step.py", "complete", options="--schedules 2", env=env, timeout=900)
