"""Finds the rankle command and spells its options."""

import os
import shutil
import sysconfig
from collections.abc import Mapping


def find() -> str | None:
    """$RANKLE if it is set; otherwise the one beside this Python, or on PATH."""
    if named := os.environ.get("RANKLE"):
        return shutil.which(named)
    return shutil.which("rankle", path=sysconfig.get_path("scripts")) or shutil.which("rankle")


def spell(options: Mapping[str, object]) -> list[str]:
    """`time_limit="5s"` is `--time-limit=5s`, True is a flag, and a list repeats its option."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is True:
                words.append(flag)
            elif item is not False and item is not None:
                words.append(f"{flag}={item}")
    return words
