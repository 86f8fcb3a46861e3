"""Writes to a file the CPU seconds of three training steps of a small transformer: transformer.py DEVICE FILE

They include moving the model, and each operator's first use. They leave out the imports and starting CUDA.
"""

import sys
from pathlib import Path

import torch
import torch._dynamo  # The optimiser would import it at its first use.


def cpu_seconds() -> float:
    """The kernel's own count. Under rankle the clocks are virtual, and all threads are one kernel thread."""
    return int(Path("/proc/self/schedstat").read_text().split()[0]) / 1e9


device = sys.argv[1]
torch.manual_seed(0)
layers = [torch.nn.TransformerEncoderLayer(128, 4, 512, 0.0, batch_first=True) for _ in range(2)]
model = torch.nn.Sequential(torch.nn.Embedding(512, 128), *layers, torch.nn.Linear(128, 512))
batch = torch.randint(512, (8, 64)).to(device)

start = cpu_seconds()
optimizer = torch.optim.AdamW(model.to(device).parameters(), 1e-3)
for _ in range(3):
    loss = torch.nn.functional.cross_entropy(model(batch).flatten(0, 1), batch.flatten())
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
    assert loss.item() > 0
Path(sys.argv[2]).write_text(str(cpu_seconds() - start))
