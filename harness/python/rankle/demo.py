"""`rankle-demo`: finds the two reported bugs in the PyTorch of this environment. Arguments go to `rankle gate`."""

import importlib.util
import os
import sys
from pathlib import Path

from rankle import command


def main() -> None:
    rankle = command.find()
    if rankle is None:
        sys.exit("rankle-demo: the rankle command is not installed")
    if not all(map(importlib.util.find_spec, ["torch", "ninja", "setuptools"])):
        sys.exit("rankle-demo: first `pip install torch ninja setuptools`")
    suite = Path(rankle).resolve().parents[1] / "share/rankle/pytorch/two_bugs.toml"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}"  # For ninja.
    os.execv(rankle, [rankle, "gate", str(suite), "--set", f"python={sys.executable}", *sys.argv[1:]])
