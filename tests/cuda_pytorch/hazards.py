"""Programs that rankle must stop, each with a near twin that is right. Arguments: a name, and `bad` or `ok`."""

import sys

import torch

side = torch.cuda.Stream()


def fresh(*shape):
    tensor = torch.zeros(shape, device="cuda")
    torch.cuda.synchronize()
    return tensor


def missing_wait(bad):
    x = fresh(8)
    with torch.cuda.stream(side):
        x.add_(1)
    if not bad:
        torch.cuda.current_stream().wait_stream(side)
    assert x.mul(2).sum() == 16


def reused_block(bad):
    with torch.cuda.stream(side):
        batch = fresh(8)
    if not bad:
        batch.record_stream(torch.cuda.current_stream())
    total = batch.sum()
    del batch
    with torch.cuda.stream(side):
        torch.ones(8, device="cuda")
    assert total == 0


def early_read(bad):
    loss = fresh(8).add(1).to("cpu", non_blocking=True)
    if not bad:
        torch.cuda.current_stream().synchronize()
    loss.sum()


def refilled_batch(bad):
    batches = torch.ones(2, 8).pin_memory()
    batches[0].cuda(non_blocking=True)
    batches[0 if bad else 1].fill_(2)


def columns(bad):
    x = fresh(4, 4)
    with torch.cuda.stream(side):
        x[:, 0::2].fill_(1)
    x[:, 2 if bad else 1 :: 2].fill_(2)


def rows(bad):
    cache, first, second = fresh(4, 4), torch.tensor([0, 2]).cuda(), torch.tensor([2 if bad else 1, 3]).cuda()
    values = fresh(2, 4)
    with torch.cuda.stream(side):
        cache.index_copy_(0, first, values)
    torch.nn.functional.embedding(second, cache)


def running_statistics(bad):
    norm, x = torch.nn.BatchNorm1d(4).cuda().train(bad), fresh(2, 4)
    with torch.cuda.stream(side):
        norm(x)
    norm.running_mean.sum()


def index_out_of_range(bad):
    picked = fresh(4)[torch.tensor([4 if bad else 3]).cuda()]
    print("the call itself returns")
    picked.item()


def no_cpu_form(bad):
    if bad:
        torch._fill_mem_eff_dropout_mask_(fresh(1, 1, 8, 8), 0.5, 1, 0)


def division_by_zero(bad):
    fresh(2).long().floor_divide(fresh(2).long() + (not bad))


for name in list(globals()) if sys.argv[1] == "all" else sys.argv[1:2]:
    if getattr(globals()[name], "__module__", "") == __name__ and name != "fresh":
        globals()[name](sys.argv[2] == "bad")
        torch.cuda.synchronize()
