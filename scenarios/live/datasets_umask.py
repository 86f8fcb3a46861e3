"""Two threads each map a dataset that lies on disk."""

import contextlib
import os
import threading

import datasets
from driver import FIXED, FOLDER, hook, in_threads, pause

datasets.disable_progress_bars()
datasets.Dataset.from_dict({"x": [1, 2]}).save_to_disk(FOLDER / "data")
data = datasets.load_from_disk(FOLDER / "data")
lock = threading.Lock() if FIXED else contextlib.nullcontext()


def work(index: int) -> None:
    with lock:
        data.map(lambda row: {"y": row["x"] + index}, new_fingerprint=f"plus{index}")


os.umask(0o022)
hook(os, "umask", after=lambda mask: pause() if mask == 0o666 else None)
in_threads(work)
assert (left := os.umask(0o022)) == 0o022, f"the process is left with umask {left:o}, so it cannot read its new files"
