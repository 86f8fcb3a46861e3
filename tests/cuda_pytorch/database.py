"""Runs PyTorch's own operator database on a virtual GPU, and compares results and gradients with the CPU's.

    python database.py RANKLE [--samples N] [--only REGEX]

It prints each entry that does not agree, and the totals. An entry that ends rankle's run is recorded with rankle's
reason, and the next run starts after it.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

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
        whole = copy.as_strided([copy.untyped_storage().nbytes() // copy.element_size()], [1], 0).to("cpu", dtype, copy=True)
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
    return tree_map(lambda leaf: leaf.detach().cpu() if isinstance(leaf, torch.Tensor) else leaf, [tree_leaves(results), list(gradients)])


def attempt(entry, arguments):
    try:
        return evaluate(entry, arguments)
    except Exception as error:
        return error


def difference(actual, expected, tolerance, values=True):
    if isinstance(actual, Exception) or isinstance(expected, Exception):
        both = isinstance(actual, Exception) and isinstance(expected, Exception)
        return None if both else f"raises {actual!r}" if isinstance(actual, Exception) else f"only the CPU raises {expected!r}"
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


def compare(entry, name, most):
    dtype, tolerance = getattr(torch, name), TOLERANCES[name]
    differentiable = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cuda")
    torch.manual_seed(0)
    for index, sample in enumerate(itertools.islice(entry.sample_inputs("cuda", dtype, differentiable), most)):
        arguments = (sample.input, sample.args, sample.kwargs)
        same, wide = tree_map(on_cpu, arguments), tree_map(lambda leaf: on_cpu(leaf, torch.float32), arguments)
        torch.manual_seed(1)
        actual = attempt(entry, arguments)
        draws = torch.cuda.default_generators[0].get_offset() > 0
        expected = attempt(entry, same)
        # A random operator must repeat from its seed. Memory that `empty` gives has no right value.
        values = not entry.has_nondeterministic_output and "empty" not in entry.name
        if draws and values and difference(actual, expected, tolerance):
            torch.manual_seed(1)
            again = attempt(entry, tree_map(lambda leaf: leaf.detach().cuda().requires_grad_(leaf.requires_grad) if isinstance(leaf, torch.Tensor) else leaf, arguments))
            problem = difference(actual, expected, tolerance, False) or difference(actual, again, 0)
        else:
            problem = difference(actual, expected, tolerance, values)
        # The GPU keeps more precision inside an operator than the CPU's bfloat16 kernels do.
        if problem and (dtype != torch.bfloat16 or difference(actual, attempt(entry, wide), tolerance, values)):
            return "raises" if problem.startswith("raises") else "differs", f"sample {index}: {problem[:200]}"
    return "agrees", ""


def work(log, first, options):
    global torch, tree_leaves, tree_map
    import torch
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.utils._pytree import tree_leaves, tree_map

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.autograd.set_multithreading_enabled(False)
    entries = [
        (entry, name)
        for entry in op_db
        for name in TOLERANCES
        if getattr(torch, name) in entry.supported_dtypes("cuda") and re.search(options.only, entry.full_name)
    ]
    for index, (entry, name) in list(enumerate(entries))[first:]:
        record = {"index": index, "name": entry.full_name, "dtype": name}
        print(json.dumps(record), file=log, flush=True)
        record["verdict"], record["detail"] = compare(entry, name, options.samples)
        print(json.dumps(record), file=log, flush=True)
        torch.cuda.synchronize()


def supervise(options):
    records = {}
    with tempfile.TemporaryDirectory() as folder:
        while True:
            log = Path(folder, f"{len(records)}.log")
            limits = ["--gpus", "1", "--schedules", "1", "--no-shrink", "--max-steps", "4000000000", "--out", folder]
            inside = [sys.executable, __file__, *sys.argv[1:], "--log", log, "--first", str(len(records))]
            subprocess.run([options.rankle, "run", *limits, "--", *inside], capture_output=True)
            result = json.loads(Path(folder, "result.json").read_text())
            fresh = {record["index"]: record for record in map(json.loads, log.read_text().splitlines())}
            if not fresh and result["verdict"] != "pass":
                sys.exit(Path(folder, "report.txt").read_text())
            for record in fresh.values():
                if "verdict" not in record:
                    reason = result.get("reason") or result["findings"][0]["summary"]
                    record |= {"verdict": "is named" if "cannot run" in reason else "fails", "detail": reason}
                if record["verdict"] != "agrees":
                    print("{name} in {dtype} {verdict}: {detail}".format(**record), flush=True)
            records |= fresh
            if result["verdict"] == "pass":
                break
    for name in TOLERANCES:
        print(json.dumps({name: Counter(record["verdict"] for record in records.values() if record["dtype"] == name)}))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rankle")
parser.add_argument("--samples", type=int, help="of each entry; the default is all")
parser.add_argument("--only", default="")
parser.add_argument("--log", type=Path, help=argparse.SUPPRESS)
parser.add_argument("--first", type=int, help=argparse.SUPPRESS)
options = parser.parse_args()
if options.log is None:
    supervise(options)
elif not options.log.exists():  # rankle runs a schedule that ends badly again, to explain it.
    with options.log.open("w") as file:
        work(file, options.first, options)
