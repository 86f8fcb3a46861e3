"""Two threads each load a dataset from local files."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import datasets
from driver import FIXED, FOLDER, hook, in_threads

for number in range(2):
    (FOLDER / f"{number}.txt").write_text(f"line {number}\n")
# Keeps out the bug of datasets_environment.py.
datasets.download.download_manager.stack_multiprocessing_download_progress_bars = contextlib.nullcontext
lock = threading.Lock() if FIXED else contextlib.nullcontext()


def work(index: int) -> None:
    with lock:
        datasets.load_dataset("text", data_files=str(FOLDER / f"{index}.txt"), cache_dir=FOLDER)


bars = datasets.utils.tqdm
hook(bars, "get_lock", before=lambda: None if hasattr(bars, "_lock") else time.sleep(2))
hook(ThreadPoolExecutor, "shutdown", after=lambda _: time.sleep(1))
in_threads(work)
