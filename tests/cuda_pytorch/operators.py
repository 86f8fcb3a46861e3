"""Runs PyTorch's own CUDA kernels on a virtual GPU, and compares each result with the CPU's."""

import sys

import torch
from torch.nn import functional

OPERATORS = {
    "arithmetic": lambda x: (x * x + 1).sqrt() / (x.abs() + 2) - x,
    "transcendental": lambda x: x.exp() + x.sin() + x.erf() + x.sigmoid() + functional.gelu(x),
    "integers": lambda x: ((x * 100).long() // 7 % 5) << 2,
    "broadcast": lambda x: x[:, :1] * x.t()[:1, :].t()[:1] + x.flip(1),
    "sum": lambda x: x.sum(0)[:5] + x.sum(1)[:5] + x.mean(),
    "variance": lambda x: x.var(1),
    "argmax": lambda x: x.argmax(1),
    "cumsum": lambda x: x.flatten().cumsum(0)[::50] / 50 + x.cumsum(1).flatten()[::50],
    "sort": lambda x: x.sort(1).values,
    "long sort": lambda x: x.flatten().repeat(4).sort().values,
    "topk": lambda x: x.topk(3).values,
    "mask": lambda x: x[x > 0],
    "index_add": lambda x: x[:3].index_add(0, torch.arange(len(x), device=x.device) % 3, x),
    "cat": lambda x: torch.cat([x, x[:2]]).tril(),
    "softmax": lambda x: x.softmax(1) + x.log_softmax(0),
    "layer_norm": lambda x: functional.layer_norm(x, x.shape[1:]),
    "matmul": lambda x: x @ x.t(),
    "bmm": lambda x: x.view(4, 8, -1) @ x.view(4, -1, 8),
    "mv and dot": lambda x: x @ x[0] + x[1] @ x[2],
    "linear": lambda x: functional.linear(x, x[:8], x[0, :8]),
    "convolution": lambda x: functional.conv2d(x.view(1, 2, 32, 32), x[0, :36].view(2, 2, 3, 3)),
    "attention": lambda x: functional.scaled_dot_product_attention(*[x.view(1, 1, 32, 64) / 2] * 3),
}
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-2, torch.bfloat16: 0.3}

torch.set_num_threads(1)
torch.backends.cudnn.enabled = False
torch.manual_seed(0)
values = torch.randn(32, 64)
for name in sys.argv[1:] or OPERATORS:
    for dtype, tolerance in TOLERANCES.items():
        x = values.to(dtype)
        actual, expected = OPERATORS[name](x.cuda()).cpu(), OPERATORS[name](x)
        torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance, msg=f"{name} in {dtype}")
    print(name, flush=True)
assert abs(torch.rand(4096, device="cuda").mean().item() - 0.5) < 0.02
