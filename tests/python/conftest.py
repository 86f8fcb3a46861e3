"""RANKLE_PYTHONS lists interpreters to test besides pytest's own, and RANKLE_TORCH_PYTHON those with PyTorch.

Both are separated by colons.
"""

import os
import sys
from pathlib import Path

import pytest


def listed(variable):
    return [path for path in os.environ.get(variable, "").split(":") if path]


def short_name(interpreter):
    path = Path(str(interpreter))
    return f"{path.parent.parent.name}-{path.name}"


@pytest.fixture(params=[sys.executable, *listed("RANKLE_PYTHONS")], ids=short_name)
def python(request):
    return request.param


@pytest.fixture(params=listed("RANKLE_TORCH_PYTHON"), ids=short_name)
def torch_python(request):
    return request.param


@pytest.fixture
def with_package(request):
    """An environment in which `import rankle` works."""
    return os.environ | {"PYTHONPATH": str(request.path.parents[2] / "harness" / "python")}
