"""Two steps of DistributedDataParallel on distilgpt2. It needs `transformers`, and the model in its cache.

hf download distilbert/distilgpt2 config.json model.safetensors
HF_HOME=~/.cache/huggingface rankle run --gpus 2 --ranks 2 --schedules 1 -- python cuda_distilgpt2.py
"""

import os

os.environ["USE_HUB_KERNELS"] = "NO"  # On a GPU, transformers would download kernels, and there is no network.

import torch
import torch.distributed as dist
from transformers import GPT2LMHeadModel

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", local_files_only=True)
tokens = torch.randint(50_000, (1, 16), generator=torch.Generator().manual_seed(rank))
with torch.no_grad():
    expected = model(tokens, labels=tokens).loss
    torch.testing.assert_close(model.cuda()(tokens.cuda(), labels=tokens.cuda()).loss.cpu(), expected)

dist.init_process_group("nccl")
replica = torch.nn.parallel.DistributedDataParallel(model.train(), device_ids=[rank])
optimizer = torch.optim.AdamW(replica.parameters(), lr=1e-4)
for _ in range(2):
    optimizer.zero_grad()
    replica(tokens.cuda(), labels=tokens.cuda()).loss.backward()
    optimizer.step()

with torch.no_grad():
    assert model.eval()(tokens.cuda(), labels=tokens.cuda()).loss.item() < expected.item()
sums = [torch.empty(1, device="cuda") for _ in range(dist.get_world_size())]
dist.all_gather(sums, model.lm_head.weight.detach().sum().view(1))
assert all(torch.equal(total, sums[0]) for total in sums), "the ranks' weights differ"
dist.destroy_process_group()
