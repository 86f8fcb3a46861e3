"""The parts of tools/bench that run PyTorch."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import ROOT, Bench, Row


def import_torch(bench: Bench) -> Iterator[Row]:
    if bench.torch_python is None:
        yield "`import torch`", "not run", "give --torch-python"
        return
    command = [bench.torch_python, "-c", "import torch"]
    plain, under = bench.medians(
        lambda: bench.measure(command).cpu, lambda: bench.search("--schedules 1", *command).cpu
    )
    yield "`import torch`", f"{under:.2f} s", f"{under / plain:.2f} x without rankle ({plain:.2f} s)"


def cuda_torch(bench: Bench) -> Iterator[Row]:
    name = "Three steps of a transformer, on a virtual GPU"
    if bench.cuda_torch_python is None:
        yield name, "not run", "give --cuda-torch-python"
        return
    script = [bench.cuda_torch_python, ROOT / "tools/benchmarks/speed/transformer.py"]

    def cost(device: str, *prefix: object) -> Callable[[], float]:
        def trial() -> float:
            bench.measure([*prefix, *script, device, bench.work / "seconds"], OMP_NUM_THREADS="1")
            return float((bench.work / "seconds").read_text())

        return trial

    rankle = [bench.build / "bin/rankle", "run", "--gpus", "1", "--schedules", "1", "--"]
    plain, under = bench.medians(cost("cpu"), cost("cuda", *rankle))
    yield name, f"{under:.2f} CPU s", f"{under / plain:.2f} x the CPU without rankle ({plain:.2f} s)"


def training_job(bench: Bench) -> Iterator[Row]:
    if bench.cuda_torch_python is None:
        yield "A further schedule of a DDP job", "not run", "give --cuda-torch-python"
        return
    script = [bench.cuda_torch_python, ROOT / "tools/benchmarks/speed/ddp_job.py"]
    launcher = [bench.cuda_torch_python, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]

    def plain() -> float:
        bench.measure([*launcher, script[1], "cpu", bench.work / "seconds"], OMP_NUM_THREADS="1")
        return sum(float((bench.work / f"seconds{rank}").read_text()) for rank in range(2))

    (alone,) = bench.medians(plain)
    counts = (2, 16, 64, 128)
    costs = [bench.search(f"--gpus 2 --ranks 2 --jobs 1 --schedules {n}", *script, "cuda").cpu for n in counts]
    for low in (0, 2):
        each = (costs[low + 1] - costs[low]) / (counts[low + 1] - counts[low])
        name = f"A schedule of a DDP job, of those from {counts[low] + 1} to {counts[low + 1]}"
        yield name, f"{each:.2f} s", f"{each / alone:.1f} x on gloo without rankle ({alone:.2f} s)"


def reported_bugs(bench: Bench) -> Iterator[Row]:
    if bench.cuda_torch_python is None:
        yield "The two reported bugs", "not run", "give --cuda-torch-python"
        return
    environment = {
        "PATH": f"{Path(bench.cuda_torch_python).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "harness/python"),
    }
    bugs = {
        "The loader race": ("--gpus 3", "cuda_data_parallel.py"),
        "The autotuner stall": ("--gpus 2 --ranks 2 --fault stuck-collective:nth=2", "cuda_autotuner.py"),
    }
    for name, (options, script) in bugs.items():
        command = [bench.cuda_torch_python, ROOT / "scenarios/pytorch" / script]
        once = bench.search(f"{options} --schedules 1", *command, "fixed", exit_status=0, **environment).cpu
        found = bench.search(options, *command, "installed", exit_status=1, **environment).cpu
        yield (
            f"{name}, found and explained",
            f"{found:.0f} s",
            f"{found / once:.1f} x a schedule of its fix ({once:.0f} s)",
        )
