"""`rankle report` on the dumps that PyTorch's NCCL back end writes for the jobs of planted_jobs.py.

dumps/planted.tar.xz has those of PyTorch 2.10 and of 2.16, which has another back end and recorder.
"""

import os
import tarfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HEALTHY = "ddp fsdp2 tensor_parallel pipeline uneven_all_to_all other_collectives sibling_groups full_buffer"
# What the first line must say.
TRUTH = {f"healthy_{name}": ["pass:"] for name in [*HEALTHY.split(), "transfers_of_some_ranks"]} | {
    "skipped_all_reduce": ["all_reduce(64 x Float), operation 4", "rank 2 has not issued it"],
    "ddp_out_of_batches": ["all_reduce", "rank 3 has not issued it"],
    "fsdp2_skipped_step": ["all_gather", "rank 1 has not issued it"],
    "tensor_parallel_skipped_step": ["all_reduce", "mesh_tp", "rank 3 has not issued it"],
    "pipeline_stage_stops": ["rank 2 has not issued", "recv 1<-2"],
    "chain_of_groups": ["rank 1 waits for rank 3", "process group 2"],
    "opposite_orders": ["process group 1", "rank 1 waits for rank 0", "process group 2"],
    "all_gather_of_two_sizes": ["mismatch: rank 1 issued", "all_gather(16 x Float"],
    "coalesced_of_two_sizes": ["mismatch: rank 2 issued", "coalesced(8 x Float, 16 x Float)"],
    "two_types": ["mismatch: rank 3 issued", "64 x Half"],
    "broadcast_against_all_reduce": ["mismatch: rank 0 issued", "broadcast"],
    "all_to_all_splits_disagree": ["all_to_all", "disagree by 3 elements", "on rank 2"],
    "both_receive": ["recv 2<-3", "rank 3 waits for rank 2"],
    "both_receive_with_a_full_buffer": ["recv 0<-1", "rank 1 waits for rank 0"],
    "both_send_first": ["send 0->1", "ranks 0-1 queued their sends and receives in opposite orders"],
    "batch_lacks_a_receive": ["send 0->1", "rank 1 has not issued it"],
    "stuck_in_the_network": [":reduce(64 x Float)", "every rank has issued it"],
    "dead_rank": ["all_reduce", "none from rank 1"],
}
STUCK = "--fault stuck-collective:kind=reduce,nth=9"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    with tarfile.open(HERE / "dumps/planted.tar.xz") as archive:
        archive.extractall(folder)
    return folder


def check(rankle, folder):
    outcome = rankle("report", folder, "--check")
    assert outcome.status == (0 if folder.name.startswith("healthy") else 1), str(outcome)
    assert all(words in outcome.stdout.splitlines()[0] for words in TRUTH[folder.name]), outcome.stdout


@pytest.mark.parametrize("job", TRUTH)
@pytest.mark.parametrize("version", ["2.10", "2.16"])
def test_the_report_names_the_planted_bug(rankle, stored, version, job):
    check(rankle, stored / version / job)


@pytest.mark.parametrize(
    ("job", "fault"),
    [
        ("stuck_in_the_network", f" {STUCK}"),
        ("dead_rank", " --fault kill:rank=1,in=collective,kind=allreduce,nth=2"),
        ("two_types", ""),
    ],
)
def test_the_command_for_virtual_gpus(rankle, stored, job, fault):
    command = f"rankle run --gpus 4 --ranks 4{fault} -- python planted_jobs.py"
    assert command in rankle("report", stored / "2.16" / job).stdout


@pytest.mark.slow
@pytest.mark.parametrize("python", list(filter(None, os.environ.get("RANKLE_CUDA_TORCH_PYTHON", "").split(":"))))
def test_fresh_dumps(rankle, tmp_path, python):
    folder = tmp_path / "dumps"
    options = f"--gpus 4 --schedules 1 --no-shrink --stall-limit 1h {STUCK} --real-path {folder}"
    rankle.passes(python, HERE / "planted_jobs.py", folder, options=options, timeout=900)
    for job in TRUTH:
        check(rankle, folder / job)
