"""A CUDA tensor that torch.multiprocessing sends to another process. Argument: `bad` or `ok`."""

import sys

import torch


def double(inbox, outbox, bad):
    tensor = inbox.get()
    assert tensor.tolist() == [3.0] * 4
    tensor.mul_(2)
    if not bad:
        torch.cuda.synchronize()
    outbox.put("doubled")
    inbox.get()


if __name__ == "__main__":
    context = torch.multiprocessing.get_context("spawn")
    inbox, outbox = context.SimpleQueue(), context.SimpleQueue()
    worker = context.Process(target=double, args=(inbox, outbox, sys.argv[1] == "bad"))
    worker.start()
    shared = torch.full((4,), 3.0, device="cuda")
    inbox.put(shared)
    outbox.get()
    values = shared.tolist()
    inbox.put("seen")
    worker.join()
    assert worker.exitcode == 0
    assert values == [6.0] * 4
