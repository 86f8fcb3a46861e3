import re
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def toolkit(build_folder):
    """The CUDA toolkit that the build found."""
    if not (build_folder / "lib/rankle/gpu/preload.txt").exists():
        pytest.skip("built without CUDA")
    cache = (build_folder / "CMakeCache.txt").read_text()
    return Path(re.search(r"^CUDAToolkit_BIN_DIR:\w+=(.*)$", cache, re.M)[1]).parent


@pytest.fixture(scope="module")
def gpu_program(compiled, toolkit):
    def build(name, *flags):
        folders = [f"-I{toolkit}/include", f"-L{toolkit}/lib64", f"-L{toolkit}/lib64/stubs"]
        if name.endswith(".cu"):
            return compiled(name, *folders, "-lcuda", "-lnccl", *flags, compiler=toolkit / "bin/nvcc")
        return compiled(name, *folders, *(flags or ["-lcudart"]), "-lnccl")

    return build
