"""Runs PyTorch's own operator database on a virtual GPU, and compares results and gradients with the CPU's.

It prints each entry that does not agree, and the totals. A random operator agrees if its results have the CPU's shapes
and repeat from their seed.
"""

import argparse
import itertools
import json
import re
from collections import Counter

import entries

if entries.LOG:
    import torch
    from torch.utils._pytree import tree_leaves, tree_map

TOLERANCES = {"float32": 1e-4, "bfloat16": 3e-2}


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def on_cpu(value, dtype=None):
    """A copy with the same layout in its storage, since some operators show that."""
    if isinstance(value, (str, torch.device)) and str(value).startswith("cuda"):
        return "cpu"
    if isinstance(value, torch.dtype) and dtype and value == torch.bfloat16:
        return dtype
    if not isinstance(value, torch.Tensor):
        return value
    copy = value.detach()
    dtype = dtype if dtype and copy.dtype == torch.bfloat16 else copy.dtype
    if copy.layout == torch.strided:
        whole = copy.as_strided([copy.untyped_storage().nbytes() // copy.element_size()], [1], 0).to(
            "cpu", dtype, copy=True
        )
        copy = whole.as_strided(copy.shape, copy.stride(), copy.storage_offset())
    return copy.to("cpu", dtype).detach().requires_grad_(value.requires_grad)


def evaluate(entry, arguments):
    """The results, and then the gradients of a weighted sum of them."""
    first, rest, keywords = arguments
    results = entry(first, *rest, **keywords)
    leaves = [tensor for tensor in tensors_in(arguments) if tensor.requires_grad]
    outputs = [t for t in tensors_in(results) if t.requires_grad and t.layout == torch.strided]
    gradients = []
    if leaves and outputs:
        weights = [(torch.arange(t.numel()) % 5 / 4).view(t.shape).to(t.device, t.dtype) for t in outputs]
        try:
            gradients = torch.autograd.grad(outputs, leaves, weights, allow_unused=True)
        except RuntimeError as error:
            if "CUDA error" in str(error):
                raise
            gradients = ["no gradient"]
    return tree_map(
        lambda leaf: leaf.detach().cpu() if isinstance(leaf, torch.Tensor) else leaf,
        [tree_leaves(results), list(gradients)],
    )


def attempt(entry, arguments):
    try:
        return evaluate(entry, arguments)
    except Exception as error:
        return error


def difference(actual, expected, tolerance, values=True):
    if isinstance(actual, Exception) or isinstance(expected, Exception):
        both = isinstance(actual, Exception) and isinstance(expected, Exception)
        return (
            None
            if both
            else f"raises {actual!r}"
            if isinstance(actual, Exception)
            else f"only the CPU raises {expected!r}"
        )
    for part, ours, theirs in zip(["result", "gradient"], actual, expected, strict=True):
        if any(isinstance(leaf, str) and leaf == "no gradient" for leaf in theirs):
            continue
        if len(ours) != len(theirs):
            return f"{len(ours)} {part}s, not {len(theirs)}"
        for a, b in zip(ours, theirs, strict=True):
            try:
                if not isinstance(a, torch.Tensor):
                    assert not values or a == b or abs(a - b) <= tolerance * (1 + abs(b)), f"{a} is not {b}"
                elif values:
                    inexact = a.is_floating_point() or a.is_complex()
                    scale = b.to_dense().abs().nan_to_num(0, 0).max().item() if inexact and b.numel() else 0
                    limits = {"rtol": tolerance, "atol": tolerance * max(scale, 1)} if inexact else {}
                    torch.testing.assert_close(a, b, equal_nan=True, check_dtype=False, **limits)
                else:
                    assert a.shape == b.shape, f"shape {a.shape} is not {b.shape}"
            except (AssertionError, TypeError) as error:
                return f"{part}: {' '.join(str(error).split())}"
    return None


def compare(entry, dtype):
    tolerance = TOLERANCES[str(dtype).removeprefix("torch.")]
    differentiable = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cuda")
    values = not getattr(entry, "has_nondeterministic_output", False) and "empty" not in entry.name
    verdict = "agrees"
    for index, sample in enumerate(
        itertools.islice(entry.sample_inputs("cuda", dtype, differentiable), options.samples)
    ):
        arguments = (sample.input, sample.args, sample.kwargs)
        same, wide = tree_map(on_cpu, arguments), tree_map(lambda leaf: on_cpu(leaf, torch.float32), arguments)
        torch.manual_seed(1)
        actual = attempt(entry, arguments)
        draws = torch.cuda.default_generators[0].get_offset() > 0
        expected = attempt(entry, same)
        problem = difference(actual, expected, tolerance, values and not draws)
        # The GPU keeps more precision inside an operator than the CPU's bfloat16 kernels do.
        if (
            problem
            and dtype == torch.bfloat16
            and not difference(actual, attempt(entry, wide), tolerance, values and not draws)
        ):
            problem = None
        if draws and not problem:
            verdict = "agrees, random"
            torch.manual_seed(1)
            problem = difference(actual, attempt(entry, arguments), 0, values)
        if problem:
            kind = (
                "raises"
                if isinstance(actual, Exception)
                else "has no CPU form"
                if isinstance(expected, Exception)
                else "differs"
            )
            return {"verdict": kind, "detail": f"sample {index}: {problem[:200]}"}
    return {"verdict": verdict}


def select(database):
    return [
        (entry, dtype)
        for entry in database
        for dtype in TOLERANCES
        if getattr(torch, dtype) in entry.supported_dtypes("cuda") and re.search(options.only, entry.full_name)
    ]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rankle")
parser.add_argument("--samples", type=int, help="of each entry; the default is all")
parser.add_argument("--only", default="", metavar="REGEX")
options = parser.parse_args()
if entries.LOG:
    entries.visit(select, compare)
else:
    totals = {dtype: Counter() for dtype in TOLERANCES}
    for record in entries.collect(options.rankle):
        if "ended" in record:
            record |= {"verdict": "is named" if "cannot run" in record["ended"] else "fails", "detail": record["ended"]}
        totals[record["dtype"]][record["verdict"]] += 1
        if "detail" in record:
            print("{name} in {dtype} {verdict}: {detail}".format(**record), flush=True)
    print(json.dumps(totals))
