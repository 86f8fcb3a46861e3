import os
import shutil

import pytest

# Open MPI asks for these with or without rankle: as root, and with fewer cores than ranks.
ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


@pytest.fixture(params=["mpich", pytest.param("openmpi", marks=pytest.mark.slow)])
def job(request, compiled):
    """job(RANKS, NAME) is the command."""
    if not shutil.which(f"mpicc.{request.param}"):
        pytest.skip(f"{request.param} is not installed")
    program = compiled("jobs.c", compiler=f"mpicc.{request.param}")
    return lambda ranks, name: (f"mpirun.{request.param}", "-np", ranks, program, name)


def test_a_correct_job_passes_and_says_what_was_not_searched(rankle, job):
    outcome = rankle.passes(*job(2, "sums"), options="--schedules 4", env=ENVIRONMENT)
    assert "not inside its own queues" in outcome.report


def test_the_stack_can_grow_beside_virtual_gpus(rankle, job, toolkit):
    rankle.passes(*job(2, "split"), options="--gpus 2 --schedules 1", env=ENVIRONMENT)


def test_finds_a_barrier_against_an_all_reduce(rankle, job):
    outcome = rankle.finds("livelock", *job(2, "hang"), env=ENVIRONMENT)
    assert "MPI_Barrier" in outcome.finding["summary"] and "MPI_Allreduce" in outcome.finding["summary"]


@pytest.mark.slow
def test_finds_the_order_of_any_source_that_fails(rankle, job):
    rankle.finds("failure", *job(3, "any_source"), names=["rank 2 answered first"], env=ENVIRONMENT, timeout=600)
    rankle.passes(*job(3, "one_source"), options="--schedules 20", env=ENVIRONMENT)
