"""PyTorch's kinds of parallelism on two ranks, each checked against one model on the CPU. Arguments pick some."""

import copy
import os
import sys

import torch
import torch._dynamo
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

RANK = int(os.environ["RANK"])
DEVICE = torch.device("cuda", RANK)


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)), torch.randn(8, 4)


def train(model, inputs):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(2):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    return model


def assert_same(actual, expected):
    whole = [p.full_tensor() if hasattr(p, "full_tensor") else p for p in actual]
    torch.testing.assert_close(whole, list(expected), check_device=False, rtol=1e-4, atol=1e-4)


def ddp_with_sync_batch_norm():
    model, inputs = new_model()
    model.insert(2, nn.BatchNorm1d(8))
    replica = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model)).to(DEVICE)
    train(nn.parallel.DistributedDataParallel(replica), inputs.chunk(2)[RANK].to(DEVICE))
    assert_same(replica.state_dict().values(), train(model, inputs).state_dict().values())


def fsdp2():
    model, inputs = new_model()
    sharded = copy.deepcopy(model)
    for part in (sharded[0], sharded[2], sharded):
        fully_shard(part)
    assert_same(train(sharded, inputs.chunk(2)[RANK].to(DEVICE)).parameters(), train(model, inputs).parameters())


def dtensor():
    model, inputs = new_model()
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    split = parallelize_module(copy.deepcopy(model).to(DEVICE), init_device_mesh("cuda", (2,)), plan)
    assert_same(train(split, inputs.to(DEVICE)).parameters(), train(model, inputs).parameters())


def pipeline():
    model, inputs = new_model()
    part = [model[:2], model[2:]][RANK]
    stage = PipelineStage(copy.deepcopy(part).to(DEVICE), RANK, 2, DEVICE)
    schedule = ScheduleGPipe(stage, 2, loss_fn=nn.functional.mse_loss)
    if RANK == 0:
        schedule.step(inputs.to(DEVICE))
    else:
        schedule.step(target=torch.zeros(8, 2, device=DEVICE))
    model(inputs).square().mean().backward()
    assert_same([p.grad for p in stage.submod.parameters()], [p.grad for p in part.parameters()])


torch.cuda.set_device(DEVICE)
dist.init_process_group("nccl", device_id=DEVICE)
for name in sys.argv[1:] or ["ddp_with_sync_batch_norm", "fsdp2", "dtensor", "pipeline"]:
    print(name, flush=True)
    globals()[name]()
dist.destroy_process_group()
