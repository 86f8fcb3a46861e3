"""Two threads each load a checkpoint, and allow one class in it."""

import argparse

import torch
from driver import FIXED, FOLDER, hook, in_threads, pause

torch.save({"options": argparse.Namespace(rate=1)}, FOLDER / "checkpoint.pt")
if FIXED:
    torch.serialization.add_safe_globals([argparse.Namespace])


def work(_: int) -> None:
    with torch.serialization.safe_globals([] if FIXED else [argparse.Namespace]):
        assert torch.load(FOLDER / "checkpoint.pt")["options"].rate == 1


hook(torch._weights_only_unpickler, "_add_safe_globals", after=pause)
in_threads(work)
