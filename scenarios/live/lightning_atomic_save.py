"""A job is killed while it replaces its last checkpoint. TMPDIR is on another file system than the checkpoint."""

import shutil
import tempfile
from pathlib import Path

import torch
from driver import FIXED, FOLDER, FORCED, crash_and_restart, die, hook
from lightning.fabric.plugins import TorchCheckpointIO

path = Path("/dev/shm") / FOLDER.name / "last.ckpt"
path.parent.mkdir(exist_ok=True)
if FIXED:
    tempfile.tempdir = str(path.parent)


def save(step: int) -> None:
    TorchCheckpointIO().save_checkpoint({"step": step, "weights": torch.zeros(4)}, path)


def work() -> None:
    hook(shutil, "_fastcopy_sendfile", before=die)
    save(2)


def restart() -> None:
    assert torch.load(path)["step"] in (1, 2)


try:
    crash_and_restart(lambda: save(1), work, restart)
finally:
    if FORCED:
        shutil.rmtree(path.parent)
