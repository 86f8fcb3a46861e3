"""Programs as nvcc builds them by default, with a static runtime. Each piece of advice is followed, and must work."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
OPTIONS = "--gpus 2 --jobs 1 --schedules 3"


@pytest.fixture(scope="module")
def build(toolkit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")

    def nvcc(name, *words):
        if not (folder / name).exists():
            command = [toolkit / "bin/nvcc", "-std=c++20", "-g", f"-I{HERE.parent}", *words, "-o", folder / name]
            subprocess.run(command, check=True)
        return folder / name

    return nvcc


@pytest.fixture(scope="module")
def parts(build):
    return build("main.o", "-c", HERE / "loads_library.c"), build(
        "small.o", "-c", "-Xcompiler=-fPIC", HERE / "small.cu"
    )


@pytest.mark.parametrize("flags", ["", "-Xcompiler=-no-pie", "-Xlinker=--gc-sections", "-Xcompiler=-fsanitize=thread"])
def test_a_static_runtime_in_the_program(rankle, build, parts, flags):
    rankle.passes(build(f"program{flags}", *parts, *flags.split()), options=OPTIONS)


def test_a_static_runtime_in_a_library(rankle, build, parts, tmp_path):
    library = build("libsmall.so", "-shared", parts[1])
    rankle.passes(build("linked", parts[0], "-Xlinker", f"--no-as-needed,{library}"), options=OPTIONS)
    loader = build("loader", "-cudart=none", parts[0])
    rankle.passes(loader, library, options=OPTIONS)
    # As an extension that the program has just built, it exists only among the schedule's private files.
    script = 'cp "$1" ./made.so && exec "$0" ./made.so'
    rankle.passes("sh", "-c", script, loader, library, options=OPTIONS, cwd=tmp_path)


def test_a_stripped_program_is_refused_by_name(rankle, build, parts):
    outcome = rankle.run(build("stripped", *parts, "-Xlinker=-s"), options=OPTIONS)
    assert outcome.status == 2
    assert "stripped has the CUDA runtime linked in statically and is stripped" in outcome.stderr
    advice = re.search(r"link it with nvcc (.*)", outcome.stderr)[1].split()
    rankle.passes(build("stripped_shared", *parts, "-Xlinker=-s", *advice), options=OPTIONS)


def test_the_advice_for_a_kernel_without_ptx(rankle, build, parts):
    words = [parts[0], HERE / "small.cu", "-rdc=true", "-gencode=arch=compute_90,code=sm_90"]
    outcome = rankle.run(build("without_ptx", *words), options=OPTIONS)
    assert outcome.status == 3
    advice = re.search(r"nvcc command: (-gencode [\w=,]+)", outcome.result["reason"])[1].split()
    rankle.passes(build("with_ptx", *words, *advice), options=OPTIONS)


def stalls(build, version):
    nccl = build(f"nccl{version}.o", "-c", f"-DVERSION={version}", HERE / "static_nccl.c")
    return build(f"stalls{version}", build("stalls.o", "-c", HERE.parent / "watch/stalls.cpp"), nccl)


@pytest.fixture(scope="module")
def nccl_version():
    source = (HERE.parent.parent / "harness/runtime/entry/cuda/nccl.cpp").read_text()
    return re.search(r"kNcclVersion = (\d+)", source)[1]


def watch(rankle, out, *program):
    script = f'[ -d {shlex.quote(str(out))} ] || exec "$0" watch --stall-limit 2s --out {shlex.quote(str(out))} -- "$@"'
    options = f"--gpus 2 --schedules 1 --no-shrink --stall-limit 30s --real-path {out}"
    rankle.run("sh", "-c", script, rankle.path, *program, options=options)
    return json.loads(rankle("report", out, "--format", "json").stdout)


def test_a_static_nccl(rankle, build, nccl_version, tmp_path):
    program = stalls(build, nccl_version)
    rankle.passes(program, "none", options=f"{OPTIONS} --stall-limit 1m")
    rankle.finds("sync-stall", program, "device", options=OPTIONS)
    stall = watch(rankle, tmp_path / "rings", program, "device")["findings"][0]["stalls"][0]
    assert (stall["call"], stall["collective"].split("(")[0]) == ("cudaDeviceSynchronize", "ncclAllReduce")


def test_watch_leaves_a_static_nccl_alone_without_a_shared_one_of_its_release(rankle, build):
    outcome = rankle("watch", "--", stalls(build, 1), "none")
    assert "the static NCCL in stalls1 is not watched" in outcome.stderr
