"""Two threads of a server each build a model without weights, as big-model loading does."""

import torch
from accelerate import init_empty_weights
from driver import FIXED, hook, in_threads, pause


def work(_: int) -> None:
    with init_empty_weights(include_buffers=FIXED):
        torch.nn.Linear(2, 2)


hook(torch.nn.Linear, "reset_parameters", after=pause)
in_threads(work)
assert not torch.nn.Linear(2, 2).weight.is_meta, "every later module of the process gets no weights"
