"""A job is killed while torch.distributed.checkpoint replaces its checkpoint, which it does by default."""

import torch
import torch.distributed.checkpoint as dcp
from driver import FIXED, FOLDER, crash_and_restart, die, hook

latest = FOLDER / "latest"


def save(step: int) -> None:
    folder = FOLDER / f"step{step}" if FIXED else latest
    dcp.save({"weights": torch.full([4], step)}, checkpoint_id=folder, no_dist=True)
    if FIXED:
        (FOLDER / "link").symlink_to(folder)
        (FOLDER / "link").replace(latest)


def work() -> None:
    hook(dcp.filesystem.FileSystem, "rm_file", after=die)
    save(2)


def restart() -> None:
    state = {"weights": torch.full([4], 0)}
    dcp.load(state, checkpoint_id=latest, no_dist=True)
    assert state["weights"].tolist() in ([1] * 4, [2] * 4)


crash_and_restart(lambda: save(1), work, restart)
