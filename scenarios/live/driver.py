"""What the drivers share. Each takes its form as its argument:

installed  uses the library as it is
fixed      adds the fix or workaround
forced     is run without rankle, and forces the reported order with a hook
"""

import argparse
import fcntl
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Hook = Callable[..., object]

parser = argparse.ArgumentParser()
parser.add_argument("form", choices=["installed", "fixed", "forced"], nargs="?", default="installed")
FORM = parser.parse_args().form
FIXED, FORCED = FORM == "fixed", FORM == "forced"
RANK = int(os.environ.get("RANK", "0"))
# Under rankle the ranks share TMPDIR, and it is empty in each schedule.
FOLDER = Path(tempfile.mkdtemp() if FORCED else tempfile.gettempdir())


_worker = threading.local()


def _begin(index: int, work: Callable[[int], object]) -> None:
    _worker.index = index
    if FORCED:
        time.sleep(0.3 * index)
    work(index)


def in_threads(work: Callable[[int], object], count: int = 2) -> None:
    ready = threading.Barrier(count)

    def start(index: int) -> None:
        ready.wait()
        _begin(index, work)

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(start, range(count)))


def in_processes(work: Callable[[int], object], count: int = 2) -> None:
    forks = multiprocessing.get_context("fork")
    children = [forks.Process(target=_begin, args=[index, work]) for index in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    if any(child.exitcode != 0 for child in children):
        sys.exit(1)


def hook(owner: object, name: str, before: Hook | None = None, after: Hook | None = None) -> None:
    """In the forced form, these are called around each call of that function, with its arguments."""
    original = getattr(owner, name)

    def hooked(*arguments: Any, **keywords: Any) -> Any:
        if before:
            before(*arguments)
        result = original(*arguments, **keywords)
        if after:
            after(*arguments)
        return result

    if FORCED:
        setattr(owner, name, hooked)


def pause(*_: object) -> None:
    """The workers leave it in the order of their numbers."""
    time.sleep(1 + getattr(_worker, "index", 0) / 2)


def die(*_: object) -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def crash_and_restart(prepare: Callable[[], object], work: Callable[[], object], restart: Callable[[], object]) -> None:
    """Rank 0 works, and `--fault kill:rank=0` may end it. Once it is gone, rank 1 plays the restarted job."""
    if FORCED:
        prepare()
        if os.fork() == 0:
            work()
            os._exit(0)
        os.wait()
        restart()
        return
    prepared = FOLDER / "prepared"
    with (FOLDER / "alive").open("w") as alive:
        if RANK == 0:
            fcntl.flock(alive, fcntl.LOCK_EX)
            prepare()
            prepared.touch()
            work()
            return
        time.sleep(1)
        fcntl.flock(alive, fcntl.LOCK_EX)
        if prepared.exists():
            restart()
