"""A tiny extension module for the loader scenarios. It leaves out PyTorch's headers, so it builds in a second."""

import argparse
import importlib
from pathlib import Path
from typing import Any

SOURCE = str(Path(__file__).resolve().with_name("extension.cpp"))
LOADERS = {"installed": "torch.utils.cpp_extension", "fixed": "rankle.torch_loader"}


def loader_from_arguments(description: str | None) -> Any:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("loader", choices=LOADERS)
    return importlib.import_module(LOADERS[parser.parse_args().loader])


def load(loader: Any, value: int = 2) -> Any:
    """The module, whose f() returns `value`."""
    return loader.load("jit_extension", [SOURCE], extra_cflags=[f"-DVALUE={value}"])
