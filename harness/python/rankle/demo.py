"""`rankle-demo`: finds the two reported bugs in the PyTorch of this environment. Arguments go to `rankle gate`."""

import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from rankle import command


def main() -> None:
    rankle = command.find()
    if rankle is None:
        sys.exit("rankle-demo: the rankle command is not installed")
    if missing := [name for name in ("torch", "ninja", "setuptools") if not importlib.util.find_spec(name)]:
        sys.exit(f"rankle-demo: first `pip install {' '.join(missing)}`")
    if not shutil.which(os.environ.get("CXX", "c++")) or not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit("rankle-demo: PyTorch needs a C++ compiler and Python's headers; on Debian, g++ and python3-dev")
    suite = Path(rankle).resolve().parents[1] / "share/rankle/pytorch/two_bugs.toml"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}"  # For ninja.
    os.execv(rankle, [rankle, "gate", str(suite), "--set", f"python={sys.executable}", *sys.argv[1:]])
