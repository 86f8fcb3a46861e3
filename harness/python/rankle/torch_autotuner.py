"""Keeps Inductor's autotuner from waiting for collectives that it does not need.

The installed autotuner synchronises the whole device, both before it loads its candidates and around each timing.
Inside `isolated`, it times them with events on a stream of its own. CUDA_MODULE_LOADING=EAGER must be set before CUDA
starts, because loading a kernel lazily may also wait for the whole device.

It needs nothing else from rankle, so this file can be copied into a project.
"""

import contextlib
import ctypes
import itertools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch._dynamo.device_interface import CudaInterface
from torch._inductor.runtime.benchmarking import benchmarker
from torch._inductor.runtime.triton_heuristics import CachingAutotuner

REPETITIONS = 10
CU_MODULE_EAGER_LOADING = 1


@contextlib.contextmanager
def isolated(inputs_ready: torch.cuda.Event | None = None) -> Iterator[None]:
    """Applies the fix to the whole process until the block ends.

    Tuning waits for what is queued on the current stream, since that may produce a kernel's inputs. Pass
    `inputs_ready` only if every kernel's inputs are complete at that event: tuning then waits for it alone.
    """
    if not _loads_eagerly():
        raise RuntimeError("Lazy loading waits for the whole device. Set CUDA_MODULE_LOADING=EAGER before CUDA starts.")
    time_candidates = CachingAutotuner.benchmark_all_configs

    def time_candidates_on_own_stream(autotuner: CachingAutotuner, *args: Any, **kwargs: Any) -> Any:
        stream = torch.cuda.Stream()  # PyTorch's pooled streams are non-blocking.
        stream.wait_event(inputs_ready or torch.cuda.current_stream().record_event())
        try:
            with torch.cuda.stream(stream):
                return time_candidates(autotuner, *_with_own_outputs(autotuner, args), **kwargs)
        finally:
            stream.synchronize()  # The candidates read the caller's inputs.

    with (
        mock.patch.object(CachingAutotuner, "get_device_interface", lambda _: _InterfaceThatDoesNotDrain),
        mock.patch.object(CachingAutotuner, "benchmark_all_configs", time_candidates_on_own_stream),
        mock.patch.object(benchmarker, "benchmark_gpu", _time_with_events),
    ):
        yield


def _with_own_outputs(autotuner: CachingAutotuner, args: tuple[Any, ...]) -> list[Any]:
    """The caller's outputs may lie in memory that was freed after `inputs_ready`, and that its stream still uses."""
    outputs = {name for name in autotuner.fn.arg_names if name.startswith("out_ptr")} - set(autotuner.mutated_arg_names)
    return [
        arg.new_empty_strided(arg.shape, arg.stride()) if name in outputs else arg
        for name, arg in itertools.zip_longest(autotuner.fn.arg_names[: len(args)], args)
    ]


def _loads_eagerly() -> bool:
    """Asks the driver, since the variable has no effect if it was set too late."""
    torch.cuda.init()
    mode = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuModuleGetLoadingMode(ctypes.byref(mode))
    return mode.value == CU_MODULE_EAGER_LOADING


class _InterfaceThatDoesNotDrain(CudaInterface):  # type: ignore[misc]
    @staticmethod
    def synchronize(device: Any = None) -> None:
        """The autotuner calls this only to make the context current, and a query does that too."""
        torch.cuda.current_stream(device).query()


def _time_with_events(launch: Callable[[], Any], **_: Any) -> float:
    """The shortest of several runs on the current stream, in milliseconds, each with a cold cache."""
    cache = torch.empty(torch.cuda.get_device_properties().L2_cache_size // 4, dtype=torch.int, device="cuda")
    pairs = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in range(REPETITIONS)]
    launch()
    for start, end in pairs:
        cache.zero_()
        start.record()
        launch()
        end.record()
    pairs[-1][1].synchronize()
    return min(float(start.elapsed_time(end)) for start, end in pairs)
