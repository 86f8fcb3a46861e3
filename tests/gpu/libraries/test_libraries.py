import pytest

OPTIONS = "--gpus 2 --schedules 10"


@pytest.fixture(scope="module")
def program(gpu_program, build_folder):
    if not (build_folder / "lib/rankle/gpu/librankle_cublas.so").exists():
        pytest.skip("built without cuBLAS")
    return gpu_program("libraries.cpp", "-lcudart", "-lcublas", "-lcublasLt", "-lcurand")


@pytest.mark.parametrize("behaviour", ["products", "epilogue", "nvml_agrees_with_cuda"])
def test_results(rankle, program, behaviour):
    rankle.passes(program, behaviour, options=OPTIONS)


@pytest.mark.parametrize(
    ("behaviour", "kind", "call"),
    [
        ("interleaved_results", "stream-race", "cublasSgemm"),
        ("result_fits", "failure", "cublasSgemv"),
        ("random_numbers", "stream-race", "curandGenerateUniform"),
    ],
)
def test_accesses_are_checked(rankle, program, behaviour, kind, call):
    rankle.passes(program, behaviour, options=OPTIONS)
    rankle.finds(kind, program, behaviour, "bad", options=OPTIONS, names=[call])


def test_other_calls_are_named(rankle, program):
    outcome = rankle.run(program, "unmodelled", options=OPTIONS)
    assert outcome.status == 3 and "cublasSscal_v2 is not modelled" in outcome.report, str(outcome)
