"""The reported autotuner stall: Inductor compiles and tunes a kernel while an all-to-all is in flight.

rankle run --gpus 2 --ranks 2 --fault stuck-collective:nth=2 --schedules 1 -- python cuda_autotuner.py installed
"""

import argparse
import contextlib
import os
import time

# The fix needs this before CUDA starts, which importing Inductor may cause. It does not help the installed autotuner.
os.environ["CUDA_MODULE_LOADING"] = "EAGER"

import torch
import torch._inductor.compile_fx  # torch.compile imports it at first use, which would be once in each schedule.
import torch.distributed as dist
from rankle import torch_autotuner
from torch._dynamo.utils import counters

PATIENCE_SECONDS = 2


def scale_and_shift(x: torch.Tensor) -> torch.Tensor:
    return 2 * x + 1


def completes_soon(work: dist.Work) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not work.is_completed() and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(work.is_completed())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("autotuner", choices=["installed", "fixed"])
    fixed = parser.parse_args().autotuner == "fixed"
    torch._inductor.config.compile_threads = 1
    torch._inductor.config.max_autotune_pointwise = True

    rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl")
    sent, received = torch.full([2], float(rank), device="cuda"), torch.empty(2, device="cuda")
    dist.all_to_all_single(received, sent)  # The first operation connects the ranks.
    x = torch.arange(4096.0, device="cuda")
    inputs_ready = torch.cuda.current_stream().record_event()

    work = dist.all_to_all_single(received, sent, async_op=True)
    with torch_autotuner.isolated(inputs_ready) if fixed else contextlib.nullcontext():
        y = torch.compile(scale_and_shift)(x)
    assert torch.equal(y.cpu(), scale_and_shift(x.cpu()))
    timed = counters["inductor"]["benchmarking.InductorBenchmarker.benchmark"]
    assert timed > 1, "Inductor had no candidates to choose from"

    if completes_soon(work):
        assert received.tolist() == [0, 1]
        dist.destroy_process_group()
    else:
        print(f"rank {rank} timed {timed} candidates while the all-to-all was stuck")
        dist.distributed_c10d._abort_process_group()


if __name__ == "__main__":
    main()
