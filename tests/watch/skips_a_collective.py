"""Three ranks on gloo write Flight Recorder dumps into a folder. Rank 1 skips the last all-reduce.

Usage: python skips_a_collective.py FOLDER [--no-stacks]
"""

import contextlib
import os
import sys
from datetime import timedelta
from pathlib import Path

os.environ |= {"TORCH_FR_BUFFER_SIZE": "100", "GLOO_SOCKET_IFNAME": "lo"}

import torch
import torch.distributed as dist

RANKS = 3


def reduce_gradients() -> None:
    dist.all_reduce(torch.ones(1024))


def run(rank: int, folder: Path) -> None:
    store = dist.FileStore(str(folder / "store"), RANKS)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS, timeout=timedelta(seconds=60))
    dist.broadcast(torch.ones(2, 3), 0)
    reduce_gradients()
    if rank != 1:
        # This fails when rank 1 exits.
        with contextlib.suppress(RuntimeError):
            reduce_gradients()
    recorder = torch._C._distributed_c10d
    pickled = recorder._dump_fr_trace(includeStackTraces="--no-stacks" not in sys.argv)
    for form, dump in (("pickle", pickled), ("json", recorder._dump_fr_trace_json())):
        (folder / form).mkdir(exist_ok=True)
        (folder / form / f"trace_rank_{rank}").write_bytes(dump)


for child in range(RANKS):
    if os.fork() == 0:
        run(child, Path(sys.argv[1]))
        os._exit(0)
sys.exit(max(os.wait()[1] != 0 for _ in range(RANKS)))
