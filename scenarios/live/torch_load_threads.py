"""Two threads load one extension. The forced form confirms what ../pytorch/cuda_data_parallel.py finds."""

import time
from pathlib import Path

from driver import FOLDER, hook, in_threads
from torch.utils import cpp_extension

source = str(Path(__file__).parent.parent / "pytorch/extension.cpp")
delays = [3, 0]

hook(cpp_extension.JIT_EXTENSION_VERSIONER, "bump_version_if_changed", after=lambda *_: time.sleep(delays.pop(0)))
in_threads(lambda _: cpp_extension.load("jit_extension", [source], build_directory=str(FOLDER)))
