"""Kernels that run from their PTX beside PyTorch's operators: Inductor's, and a user's own."""

import copy

import torch
import torch._inductor.compile_fx
import triton
import triton.language as tl
from torch import nn

torch._inductor.config.compile_threads = 1


@triton.jit
def add_one(pointer, count: tl.constexpr):
    at = pointer + tl.arange(0, count)
    tl.store(at, tl.load(at) + 1)


x = torch.arange(8.0, device="cuda") * 2
add_one[(1,)](x, 8)
assert (x - 1).tolist() == list(range(0, 16, 2))

torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 8), nn.LayerNorm(8))
images, on_gpu = torch.randn(2, 4, 4, 4), copy.deepcopy(model).cuda()
model(images).sin().sum().backward()
torch.compile(on_gpu)(images.cuda()).sin().sum().backward()
for ours, theirs in zip(on_gpu.parameters(), model.parameters(), strict=True):
    torch.testing.assert_close(ours.grad.cpu(), theirs.grad, rtol=1e-3, atol=1e-3)
