"""Three processes take each kind of filelock's locks in turn. One of them dies holding the last."""

import os

import filelock
from driver import FOLDER, in_processes


def work(index: int) -> None:
    for kind in (filelock.FileLock, filelock.SoftFileLock):
        with kind(FOLDER / f"{kind.__name__}.lock"):
            inside = FOLDER / f"{kind.__name__}.inside"
            inside.touch(exist_ok=False)
            inside.unlink()
            if index == 0 and kind is filelock.SoftFileLock:
                os._exit(0)


in_processes(work, 3)
