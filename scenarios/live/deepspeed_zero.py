"""ZeRO stage 2 trains for two steps, with its reductions overlapped, and saves a checkpoint."""

import deepspeed
import torch
from driver import FOLDER

model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.AdamW(model.parameters()),
    config={"train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": 2, "overlap_comm": True}},
)
for _ in range(2):
    engine.backward(engine(torch.ones(2, 4, device=engine.device)).sum())
    engine.step()
engine.save_checkpoint(FOLDER / "checkpoint")
torch.distributed.destroy_process_group()
