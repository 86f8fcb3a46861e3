"""A job that keeps numbered checkpoints is killed while it saves one, and resumes from the latest."""

import os
import shutil

import accelerate
import torch
from driver import FIXED, FOLDER, crash_and_restart, die, hook

for name in ("WORLD_SIZE", "LOCAL_RANK", "RANK", "LOCAL_WORLD_SIZE"):  # Each rank is a job of its own.
    os.environ.pop(name, None)
project = accelerate.utils.ProjectConfiguration(project_dir=str(FOLDER), automatic_checkpoint_naming=True)
accelerator = accelerate.Accelerator(cpu=True, project_config=project)
model = torch.nn.Linear(2, 1)
accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))


def save() -> None:
    folder = accelerator.save_state()
    (FOLDER / f"{folder.name}.whole").touch()


def work() -> None:
    hook(accelerate.checkpointing, "save", after=die)
    save()


def restart() -> None:
    for folder in (FOLDER / "checkpoints").iterdir():
        if FIXED and not (FOLDER / f"{folder.name}.whole").exists():
            shutil.rmtree(folder)
    accelerator.load_state()


crash_and_restart(save, work, restart)
