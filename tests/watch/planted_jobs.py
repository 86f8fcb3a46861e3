"""Jobs of four ranks on PyTorch's NCCL back end, healthy or with a planted hang. Each leaves its Flight Recorder dumps.

    rankle run --gpus 4 --schedules 1 --no-shrink --stall-limit 1h --fault stuck-collective:kind=reduce,nth=9 \
        --real-path FOLDER -- python planted_jobs.py FOLDER [JOB...]

rankle would end the run at the second of two calls that disagree, before any dump. So such a job runs once for each
side, in which only that side makes the call and dumps. Its ranks hang there, as they do when both sides make it.
"""

import contextlib
import os
import pickle
import re
import sys
import threading
import time
import traceback
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

RANKS = 4
PATIENCE_SECONDS = 30
JOBS = {}

with contextlib.suppress(ImportError):  # Old versions have neither FSDP2 nor pipelines.
    import torch._dynamo
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def job(odd=None, entries=2000, dead=None):
    """`odd` is the rank whose call differs from the others'. `dead` leaves no dump."""

    def register(function):
        JOBS[function.__name__] = (function, odd, entries, dead)
        return function

    return register


def ones(count, dtype=torch.float32):
    return torch.ones(count, dtype=dtype).cuda()


def model():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4)).cuda()


def train(module, steps):
    for _ in range(steps):
        loss = module(ones((2, 4))).sum()
        loss.backward()
        loss.item()


def ddp(steps):
    train(nn.parallel.DistributedDataParallel(model()), steps)


def fsdp2(steps):
    module = model()
    for part in (module[0], module[2], module):
        fully_shard(part)
    train(module, steps)


def tensor_parallel(steps):
    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("dp", "tp"))
    module = parallelize_module(model(), mesh["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    train(module, steps)
    return module


def pipeline(rank, steps):
    stage = PipelineStage(nn.Linear(4, 4).cuda(), rank, RANKS, torch.device("cuda", rank))
    schedule = ScheduleGPipe(stage, RANKS, loss_fn=nn.functional.mse_loss)
    for _ in range(steps):
        schedule.step(*[ones((4, 4))] * (rank == 0), target=ones((4, 4)) if rank == RANKS - 1 else None)
        torch.cuda.synchronize()


def ring(rank, receives=True):
    operations = [dist.P2POp(dist.isend, ones(1 << 20), (rank + 1) % RANKS)]
    operations += [dist.P2POp(dist.irecv, ones(1 << 20), (rank - 1) % RANKS)] * receives
    for work in dist.batch_isend_irecv(operations):
        work.wait()


def ping_pong(rank, rounds):
    for count in range(1, rounds + 1):
        for sender in (0, 1):
            (dist.send if rank % 2 == sender else dist.recv)(ones(count), rank ^ 1)


def groups(*lists):
    made = [dist.new_group(ranks) for ranks in lists]
    for ranks, group in zip(lists, made, strict=True):
        if dist.get_rank() in ranks:
            dist.all_reduce(ones(len(ranks) + ranks[0]), group=group)
    torch.cuda.synchronize()
    return made


@job()
def healthy_ddp(rank):
    ddp(2)


@job()
def healthy_fsdp2(rank):
    fsdp2(2)


@job()
def healthy_tensor_parallel(rank):
    tensor_parallel(2)


@job()
def healthy_pipeline(rank):
    pipeline(rank, 1)


@job()
def healthy_uneven_all_to_all(rank):
    sizes = list(range(1, RANKS + 1))
    dist.all_to_all_single(ones(RANKS * (rank + 1)), ones(sum(sizes)), [rank + 1] * RANKS, sizes)
    dist.all_to_all([ones(rank + 1) for _ in sizes], [ones(size) for size in sizes])


@job()
def healthy_other_collectives(rank):
    dist.all_gather([ones(peer + 1) for peer in range(RANKS)], ones(rank + 1))
    dist.reduce_scatter(ones(rank + 1), [ones(peer + 1) for peer in range(RANKS)])
    dist.gather(ones(3), [ones(3) for _ in range(RANKS)] if rank == 1 else None, 1)
    dist.scatter(ones(3), [ones(3) for _ in range(RANKS)] if rank == 2 else None, 2)
    dist.all_reduce_coalesced([ones(2), ones(5)])
    dist.all_gather_object([None] * RANKS, "x" * rank)
    dist.barrier()


@job()
def healthy_sibling_groups(rank):
    groups([0, 1], [2, 3])


@job()
def healthy_transfers_of_some_ranks(rank):
    ring(rank)
    if rank < 2:
        ping_pong(rank, 2)
        dist.batch_isend_irecv([dist.P2POp(dist.irecv if rank else dist.isend, ones(7), rank ^ 1)])[0].wait()
    dist.all_reduce(ones(5))
    dist.broadcast(ones(6), 0)


@job(entries=8)
def healthy_full_buffer(rank):
    for _ in range(3):
        ring(rank)
        ping_pong(rank, 1 + rank // 2)
        dist.all_reduce(ones(5))
    if rank == 0:
        dist.send(ones(9), 3)
    if rank == 3:
        dist.recv(ones(9), 0)


@job()
def skipped_all_reduce(rank):
    if rank != 2:
        dist.all_reduce(ones(64))


@job()
def ddp_out_of_batches(rank):
    ddp(2 if rank == 3 else 3)


@job()
def fsdp2_skipped_step(rank):
    fsdp2(1 if rank == 1 else 2)


@job()
def tensor_parallel_skipped_step(rank):
    module = tensor_parallel(1)
    if rank != 3:
        module(ones((2, 4)))


@job()
def pipeline_stage_stops(rank):
    pipeline(rank, 1 if rank == 2 else 2)


@job(odd=1)
def all_gather_of_two_sizes(rank):
    count = 16 if rank == 1 else 64
    dist.all_gather([ones(count) for _ in range(RANKS)], ones(count))


@job(odd=2)
def coalesced_of_two_sizes(rank):
    dist.all_reduce_coalesced([ones(8), ones(16 if rank == 2 else 64)])


@job(odd=3)
def two_types(rank):
    dist.all_reduce(ones(64, torch.float16 if rank == 3 else torch.float32))


@job(odd=0)
def broadcast_against_all_reduce(rank):
    dist.broadcast(ones(64), 1) if rank == 0 else dist.all_reduce(ones(64))


@job(odd=2)
def all_to_all_splits_disagree(rank):
    splits = [2, 2, 2, 5 if rank == 2 else 2]
    dist.all_to_all_single(ones(8), ones(sum(splits)), [2] * RANKS, splits)


@job()
def opposite_orders(rank):
    both = groups([0, 1], [0, 1])
    for group in {0: both, 1: both[::-1]}.get(rank, []):
        dist.all_reduce(ones(64), group=group)


@job()
def chain_of_groups(rank):
    first, second = groups([0, 1], [1, 3])
    if rank == 0:
        dist.all_reduce(ones(32), group=first)
    if rank == 1:
        dist.all_reduce(ones(64), group=second)


@job()
def both_receive(rank):
    ping_pong(rank, 1)
    if rank >= 2:
        dist.recv(ones(64), rank ^ 1)


@job(entries=8)
def both_receive_with_a_full_buffer(rank):
    ping_pong(rank, 6)
    if rank < 2:
        dist.recv(ones(64), rank ^ 1)


@job()
def both_send_first(rank):
    ping_pong(rank, 1)
    if rank < 2:
        data = ones(1 << 22)
        dist.send(data, rank ^ 1)
        dist.recv(data, rank ^ 1)


@job()
def batch_lacks_a_receive(rank):
    ring(rank)
    ring(rank, receives=rank != 1)


@job()
def stuck_in_the_network(rank):
    for _ in range(9):
        dist.reduce(ones(64), 0)


@job(dead=1)
def dead_rank(rank):
    if rank != 1:
        dist.all_reduce(ones(64))


def dump(path):
    c10d = torch._C._distributed_c10d
    has_hook = hasattr(c10d, "ProcessGroupNCCL2")
    trace = pickle.loads(c10d._dump_fr_trace(backend="nccl2") if has_hook else c10d._dump_nccl_trace())
    for entry in trace["entries"]:
        for frame in entry["frames"]:
            frame["filename"] = re.sub(r"^.*(?=/lib/python3)|^.*/(?=planted_jobs)", "", frame["filename"])
    path.write_bytes(pickle.dumps(trace, 2))


def run_rank(rank, name, side, folder):
    function, _, entries, dead = JOBS[name]
    os.environ["TORCH_FR_BUFFER_SIZE" if torch.__version__ >= "2.8" else "TORCH_NCCL_TRACE_BUFFER_SIZE"] = str(entries)
    os.environ["LOCAL_RANK"] = str(rank)
    torch.cuda.set_device(rank)
    store = dist.FileStore(f"{os.environ['TMPDIR']}/{name}-{len(side)}", RANKS)
    dist.init_process_group("nccl", store=store, rank=rank, world_size=RANKS)
    dist.all_reduce(ones(4))
    dist.all_to_all_single(ones(RANKS), ones(RANKS))  # NCCL connects the ranks at first use.
    dist.all_gather([ones(1) for _ in range(RANKS)], ones(1))
    torch.cuda.synchronize()

    def dump_and_exit():
        time.sleep(PATIENCE_SECONDS)
        if rank in side and rank != dead:
            dump(folder / f"trace_rank_{rank}")
        time.sleep(PATIENCE_SECONDS)
        os._exit(0)

    threading.Thread(target=dump_and_exit).start()
    if rank in side:
        function(rank)
    threading.Event().wait()


def run(name, side, folder):
    for rank in range(RANKS):
        if os.fork() == 0:
            try:
                run_rank(rank, name, side, folder)
            except Exception:
                traceback.print_exc()
            os._exit(1)
    return sum(os.wait()[1] != 0 for _ in range(RANKS))


def main():
    failed = []
    for name in sys.argv[2:] or JOBS:
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        odd, everyone = JOBS[name][1], set(range(RANKS))
        failed += [
            name for side in ([everyone] if odd is None else [{odd}, everyone - {odd}]) if run(name, side, folder)
        ]
    sys.exit(f"failed: {failed}" if failed else 0)


main()
