import pytest


@pytest.fixture(scope="module")
def gpu_program(compiled, toolkit):
    def build(name, *flags):
        folders = [f"-I{toolkit}/include", f"-L{toolkit}/lib64", f"-L{toolkit}/lib64/stubs"]
        if name.endswith(".cu"):
            return compiled(name, *folders, "-lcuda", "-lnccl", *flags, compiler=toolkit / "bin/nvcc")
        return compiled(name, *folders, *(flags or ["-lcudart", "-lcuda"]), "-lnccl")

    return build
