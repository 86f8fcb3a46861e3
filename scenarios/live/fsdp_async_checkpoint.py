"""FSDP2 trains for two steps, and the first one's weights are saved in the background."""

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from driver import FOLDER, RANK
from torch.distributed.fsdp import fully_shard

torch.cuda.set_device(RANK)
dist.init_process_group("cpu:gloo,cuda:nccl")
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)).cuda()
for module in (*model, model):
    fully_shard(module)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def step() -> None:
    model(torch.ones(2, 4, device="cuda")).sum().backward()
    optimizer.step()
    optimizer.zero_grad()


step()
expected = {name: value.to_local().clone() for name, value in model.state_dict().items()}
saving = dcp.async_save(model.state_dict(), checkpoint_id=FOLDER / "first")
step()
saving.result()
dcp.load(state := model.state_dict(), checkpoint_id=FOLDER / "first")
assert all(torch.equal(value.to_local(), expected[name]) for name, value in state.items())
dist.destroy_process_group()
