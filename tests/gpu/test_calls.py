"""The list of calls is complete, and its page is current."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def functions(*libraries):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
    return set(re.findall(r"^\w+ [TW] ((?:__cuda|cu|nccl)\w+)", listing, re.M))


@pytest.mark.parametrize(
    ("real", "stand_in"),
    [("libcudart.so", "libcudart.so.13"), ("stubs/libcuda.so", "libcuda.so.1"), ("libnccl.so", "libnccl.so.2")],
)
def test_every_function_of_the_installed_libraries_is_known(toolkit, build_folder, real, stand_in):
    folder = build_folder / "lib/rankle/gpu"
    theirs = functions(toolkit / "lib64" / real)
    assert len(theirs) > 30
    assert theirs - functions(folder / stand_in, folder / "librankle_cuda.so") == set()


def test_the_page_of_calls_is_current(toolkit, build_folder):
    command = [sys.executable, ROOT / "harness/runtime/entry/cuda/api_page.py", build_folder / "lib/rankle/gpu"]
    assert subprocess.check_output(command, text=True) == (ROOT / "docs/gpu-api.md").read_text()


def test_the_stand_ins_leave_the_programs_heap_alone(toolkit, build_folder):
    """They allocate more in a finding's rerun, which would move the program's objects."""
    library = build_folder / "lib/rankle/gpu/librankle_cuda.so"
    imports = set(re.findall(r"U (\w+)", subprocess.check_output(["nm", "-Du", library], text=True)))
    assert "mmap" in imports
    assert not imports & {"malloc", "calloc", "realloc", "aligned_alloc", "free", "strdup", "_Znwm"}
