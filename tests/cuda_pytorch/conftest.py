"""RANKLE_CUDA_TORCH_PYTHON lists interpreters with a CUDA build of PyTorch, separated by colons.

RANKLE_PTX_TORCH_PYTHON names one whose PyTorch has PTX, as conda-forge's does.
"""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


class Torch:
    """Runs scripts with one interpreter, through the `rankle` fixture."""

    def __init__(self, rankle, python):
        self.rankle, self.python = rankle, python
        path = f"{Path(python).parent}:{os.environ['PATH']}"
        self.popen = {"env": os.environ | {"PATH": path, "PYTHONPATH": str(ROOT / "harness/python")}, "timeout": 1800}

    def run(self, *script, options="--gpus 1 --schedules 1 --no-shrink"):
        return self.rankle.run(self.python, *script, options=options, **self.popen)

    def passes(self, *script, options):
        return self.rankle.passes(self.python, *script, options=options, **self.popen)

    def finds(self, kind, *script, options, names=()):
        return self.rankle.finds(kind, self.python, *script, options=options, names=names, **self.popen)


def interpreters(variable):
    paths = [path for path in os.environ.get(variable, "").split(":") if path]
    return {"params": paths, "ids": [Path(path).parents[1].name for path in paths]}


@pytest.fixture(**interpreters("RANKLE_CUDA_TORCH_PYTHON"))
def torch(request, rankle, toolkit):
    return Torch(rankle, request.param)


@pytest.fixture(**interpreters("RANKLE_PTX_TORCH_PYTHON"))
def ptx_torch(request, rankle, toolkit):
    return Torch(rankle, request.param)
