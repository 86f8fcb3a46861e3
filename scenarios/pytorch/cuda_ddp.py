"""Three steps of DistributedDataParallel on NCCL, checked against the same training on the CPU.

rankle run --gpus 2 --ranks 2 --schedules 3 -- python cuda_ddp.py
"""

import copy
import os

import torch
import torch._dynamo  # DDP and the optimiser import it at first use, which would be once in each schedule.
import torch.distributed as dist
from torch import nn

STEPS = 3
SAMPLES_PER_RANK = 8


def train(model: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Returns the loss of each step."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def main() -> None:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    inputs, labels = torch.randn(ranks * SAMPLES_PER_RANK, 16), torch.randint(4, [ranks * SAMPLES_PER_RANK])

    torch.cuda.set_device(rank)
    dist.init_process_group("nccl")
    replica = nn.parallel.DistributedDataParallel(copy.deepcopy(model).cuda(), device_ids=[rank])
    losses = train(replica, inputs.chunk(ranks)[rank].cuda(), labels.chunk(ranks)[rank].cuda())
    dist.all_reduce(losses, dist.ReduceOp.AVG)

    expected = train(model, inputs, labels)
    print(f"rank {rank}: losses {losses.tolist()}, on the CPU {expected.tolist()}")
    torch.testing.assert_close(losses.cpu(), expected)
    torch.testing.assert_close(replica.module.state_dict(), model.state_dict(), check_device=False)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
