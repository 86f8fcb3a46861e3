"""Runs a seeded sample of PyTorch's operators on the CPU and from their PTX, which needs conda-forge's build.

It compares their results, whether the host waits, and the bytes on which another stream would race with them. It prints
each operator for which the two ways differ, and the totals.
"""

import argparse
import ctypes
import itertools
import json
import math
import os
import random
import re
import time
from collections import Counter

import entries

os.environ["CUDA_MODULE_LOADING"] = "EAGER"  # A lazy load would be a wait.
if entries.LOG:
    import torch
    from torch.utils._pytree import tree_leaves

# These need one of NVIDIA's closed libraries, or have no one right result.
LEFT_OUT = (
    r"linalg|fft|stft|svd|^(lu|qr|cholesky|geqrf|ormqr|pinverse|logdet|triangular_solve|pca)|sparse|jiterator|empty"
)


def racy_bytes(tensor, writes):
    """The parts of the tensor's storage that a new stream may not write, or may not read."""
    find = ctypes.CDLL(None).rankleFindUnorderedUse
    find.restype = ctypes.c_bool
    storage, ranges = tensor.untyped_storage(), []
    begin, last = ctypes.c_uint64(storage.data_ptr()), storage.data_ptr() + storage.nbytes()
    while find(ctypes.byref(begin), ctypes.byref(end := ctypes.c_uint64(last)), writes):
        first = (
            ranges.pop()[0]
            if ranges and ranges[-1][1] == begin.value - storage.data_ptr()
            else begin.value - storage.data_ptr()
        )
        ranges.append([first, end.value - storage.data_ptr()])
        begin = end
    return ranges


def on_gpu(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor) and leaf.is_cuda]


def observe(entry, dtype):
    torch._C._set_cudnn_enabled(False)  # The database forbids the public setter.
    facts = {"results": [], "waits": [], "races": []}
    # The two ways draw different random numbers, so the inputs are drawn on the CPU.
    for sample in itertools.islice(entry.sample_inputs("cpu", dtype), options.samples):
        sample = sample.transform(lambda leaf: leaf.cuda() if isinstance(leaf, torch.Tensor) else leaf)
        if "device" in sample.kwargs:
            sample.kwargs["device"] = "cuda"
        torch.cuda.synchronize()
        torch.cuda.manual_seed(0)
        torch.cuda._sleep(10**8)
        before = torch.cuda.current_stream().record_event()
        try:
            results = entry(sample.input, *sample.args, **sample.kwargs)
        except (RuntimeError, TypeError):
            continue  # The sample is for the CPU alone.
        facts["waits"].append(before.query())
        time.sleep(1)  # The work runs, but nothing orders the host after it.
        tensors = on_gpu([sample.input, sample.args, sample.kwargs, results])
        facts["races"].append([[racy_bytes(tensor, writes) for writes in (True, False)] for tensor in tensors])
        if torch.cuda.default_generators[0].get_offset() == 0:
            facts["results"] += [
                x for t in on_gpu(results) for x in t.cpu().to(torch.complex128).flatten().abs().tolist()
            ]
    return facts


def select(database):
    usable = [e for e in database if torch.float32 in e.supported_dtypes("cuda") & e.supported_dtypes("cpu")]
    usable = [
        e
        for e in usable
        if not re.search(LEFT_OUT, e.full_name) and not getattr(e, "has_nondeterministic_output", False)
    ]
    return [(entry, "float32") for entry in random.Random(options.seed).sample(usable, options.operators)]


def each_byte(samples):
    return {
        (sample, tensor, use, byte)
        for sample, tensors in enumerate(samples)
        for tensor, uses in enumerate(tensors)
        for use, ranges in enumerate(uses)
        for begin, end in ranges
        for byte in range(begin, end)
    }


def differences(cpu, ptx):
    pairs = itertools.zip_longest(cpu["results"], ptx["results"], fillvalue=-1)
    if not all(math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-3) or (math.isnan(a) and math.isnan(b)) for a, b in pairs):
        yield "results", ""
    if cpu["waits"] != ptx["waits"]:
        yield "waits", f"{cpu['waits']} on the CPU, {ptx['waits']} from PTX"
    ours, theirs = each_byte(cpu["races"]), each_byte(ptx["races"])
    if ours != theirs:
        yield (
            "touches more" if ours > theirs else "misses races",
            f"{len(ours - theirs)} more, {len(theirs - ours)} fewer",
        )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rankle")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--operators", type=int, default=100)
parser.add_argument("--samples", type=int, default=4, help="of each operator")
options = parser.parse_args()
if entries.LOG:
    entries.visit(select, observe)
else:
    totals = Counter()
    for cpu, ptx in zip(entries.collect(options.rankle), entries.collect(options.rankle, "--torch-ptx"), strict=True):
        ended = [("no PTX run" if run is ptx else "no CPU run", run["ended"]) for run in (cpu, ptx) if "ended" in run]
        found = ended or list(differences(cpu, ptx))
        totals.update([fact for fact, _ in found] or ["agree"])
        for fact, detail in found:
            print(f"{cpu['name']}: {fact}: {detail}", flush=True)
    print(json.dumps(totals))
