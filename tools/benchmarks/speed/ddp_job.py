"""Three steps of DDP with autocast, a loader with workers and a checkpoint: ddp_job.py cuda|cpu [FILE].

Each rank writes its CPU seconds after the imports, with its workers', to FILE with its number appended.
"""

import os
import sys
import tempfile
from pathlib import Path

import torch
import torch._dynamo
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def train(device: torch.device) -> None:
    data = TensorDataset(torch.randint(64, (12, 9)))
    pins = device.type == "cuda"
    loader = DataLoader(data, batch_size=2, sampler=DistributedSampler(data), num_workers=2, pin_memory=pins)
    layers = [nn.TransformerEncoderLayer(32, 2, 64, 0.1, batch_first=True) for _ in range(2)]
    network = nn.Sequential(nn.Embedding(64, 32), *layers, nn.Linear(32, 64)).to(device)
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.AdamW(model.parameters())
    for (batch,) in loader:
        tokens = batch.to(device, non_blocking=True)
        with torch.autocast(device.type, dtype=torch.bfloat16):
            loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        assert loss.isfinite()
    if dist.get_rank() == 0:
        with tempfile.TemporaryDirectory() as folder:
            torch.save(model.state_dict(), Path(folder) / "last.pt")


def main() -> None:
    began = sum(os.times()[:4])
    rank = int(os.environ["RANK"])
    on_gpu = sys.argv[1] == "cuda"
    if on_gpu:
        torch.cuda.set_device(rank)
    dist.init_process_group("nccl" if on_gpu else "gloo")
    torch.manual_seed(0)
    train(torch.device("cuda", rank) if on_gpu else torch.device("cpu"))
    dist.barrier()
    dist.destroy_process_group()
    if len(sys.argv) > 2:
        Path(f"{sys.argv[2]}{rank}").write_text(str(sum(os.times()[:4]) - began))


if __name__ == "__main__":
    main()
