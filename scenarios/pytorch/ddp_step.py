"""Two steps of DistributedDataParallel on gloo. With `skip`, rank 1 drops its second batch, and so an all-reduce.

rankle run --ranks 2 --schedules 100 -- python ddp_step.py complete
"""

import argparse
import time

import torch
import torch._dynamo  # DDP and the optimiser import it at first use, which would be once in each schedule.
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def train(model: DistributedDataParallel, skips: bool) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(2):
        optimizer.zero_grad()
        loss = model(torch.full((4, 8), float(dist.get_rank() + step))).square().mean()
        if skips and step == 1:
            continue
        loss.backward()
        optimizer.step()


def check_replicas_agree(weight: torch.Tensor) -> None:
    weights = [torch.empty_like(weight) for _ in range(dist.get_world_size())]
    dist.all_gather(weights, weight)
    assert all(torch.equal(other, weight) for other in weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("form", choices=["complete", "skip"])
    form = parser.parse_args().form
    dist.init_process_group("gloo")
    layer = torch.nn.Linear(8, 2)
    model = DistributedDataParallel(layer)
    train(model, skips=form == "skip" and dist.get_rank() == 1)
    check_replicas_agree(layer.weight.detach())
    # gloo's worker takes the GIL to free the last collective's tensors, and the group's destructor joins that worker
    # while it holds the GIL. Without this pause, rankle finds that hang in PyTorch.
    time.sleep(0.1)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
