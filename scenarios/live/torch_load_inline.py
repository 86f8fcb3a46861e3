"""Two processes call load_inline in one folder. The forced form confirms what ../pytorch/inline_source.py finds."""

import builtins
import time
from pathlib import Path

from driver import FOLDER, hook, in_processes
from torch.utils import cpp_extension

source = (Path(__file__).parent.parent / "pytorch/extension.cpp").read_text()


def work(index: int) -> None:
    def writes_source(path: object, mode: str = "r", *_: object) -> bool:
        return str(path).endswith("main.cpp") and mode == "w"

    # Neither finds the source. The second empties it when the first has written it, and is slow to write it again.
    hook(builtins, "open", before=lambda *how: time.sleep(1 + index) if writes_source(*how) else None)
    hook(builtins, "open", after=lambda *how: time.sleep(10 * index) if writes_source(*how) else None)
    hook(cpp_extension, "_write_ninja_file_and_build_library", before=lambda: time.sleep(3))
    cpp_extension.load_inline("jit_extension", source, no_implicit_headers=True, build_directory=str(FOLDER))


in_processes(work)
