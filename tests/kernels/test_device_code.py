"""What kernels can do: wait, meet other kernels, allocate, launch, link, and use textures and tensor cores."""

import json
from pathlib import Path

import pytest

OPTIONS = "--gpus 1 --jobs 1 --schedules"
PASS = ["polling_kernels_let_the_host_run", "barriers_in_shared_memory", "warp_matrices"]
FIND = {
    "a_kernels_timeout_keeps_the_hosts_time": ("failure", "SIGABRT"),
    "flag_between_kernels": ("stream-race", "produce"),
    "lock_between_kernels": ("failure", "SIGABRT"),
    "malloc_on_the_device": ("failure", "heap of the device's malloc"),
    "textures_and_surfaces": ("stream-race", "fill_surface"),
    "repeated_launches": ("failure", "freed memory"),
}


@pytest.fixture(scope="module")
def program(compiled, toolkit):
    return compiled("device_code.cu", "-arch=compute_80", compiler=toolkit / "bin/nvcc")


@pytest.fixture(scope="module")
def separate(compiled, toolkit):
    flags = ["-rdc=true", "-arch=sm_80", f"-L{toolkit}/lib64/stubs", "-lcuda"]
    return compiled("separate.cu", Path(__file__).with_name("separate_other.cu"), *flags, compiler=toolkit / "bin/nvcc")


@pytest.mark.parametrize("behaviour", [*PASS, *FIND])
def test_the_right_form_passes(rankle, program, behaviour):
    rankle.passes(program, behaviour, options=f"{OPTIONS} {100 if 'between' in behaviour else 4}")


@pytest.mark.parametrize("behaviour", FIND)
def test_the_wrong_form_is_found(rankle, program, behaviour):
    kind, words = FIND[behaviour]
    assert words in rankle.finds(kind, program, behaviour, "bad", options=f"{OPTIONS} 200").finding["summary"]


@pytest.mark.parametrize("behaviour", ["flag_between_kernels", "lock_between_kernels"])
def test_exhaustive_search_interleaves_kernels(rankle, program, behaviour):
    assert rankle.run(program, behaviour, "bad", options=f"--strategy exhaustive {OPTIONS} 20000").status == 1


def test_a_pass_names_a_kernel_that_stopped_giving_way(rankle, program):
    result = rankle.passes(program, "many_atomics", options=f"{OPTIONS} 2").result
    assert "count_often" in json.dumps(result["unsearched"])


@pytest.mark.parametrize("behaviour", ["links_across_files", "launches_from_the_device", "links_through_the_driver"])
def test_separate_compilation(rankle, separate, behaviour):
    rankle.passes(separate, behaviour, options=f"{OPTIONS} 3")
