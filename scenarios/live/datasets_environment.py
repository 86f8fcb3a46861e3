"""Two threads each load a dataset from local files, and the process still needs its environment afterwards."""

import contextlib
import os
import threading

import datasets
from driver import FIXED, FOLDER, hook, in_threads, pause

for number in range(2):
    (FOLDER / f"{number}.txt").write_text(f"line {number}\n")
datasets.utils.tqdm.get_lock()  # See datasets_load_threads.py.
lock = threading.Lock() if FIXED else contextlib.nullcontext()


def work(index: int) -> None:
    with lock:
        datasets.load_dataset("text", data_files=str(FOLDER / f"{index}.txt"), cache_dir=FOLDER)


hook(type(os.environ), "clear", before=lambda variables: None if "PATH" in variables else pause(), after=pause)
in_threads(work)
assert "PATH" in os.environ, "the process has lost its environment"
