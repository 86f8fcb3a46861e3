"""`load` and `load_inline` of torch.utils.cpp_extension, made safe for threads, processes and killed builders.

It wraps the installed loader and needs nothing else from rankle, so this file can be copied into a project.
"""

import contextlib
import fcntl
import itertools
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch.utils import cpp_extension

# PyTorch keeps one version per name, whatever the build directory is.
_name_locks: dict[str, threading.Lock] = {}


def load(name: str, *args: Any, build_directory: str | None = None, **kwargs: Any) -> Any:
    with _sole_use(name, build_directory) as directory:
        return cpp_extension.load(name, *args, build_directory=directory, **kwargs)


def load_inline(name: str, *args: Any, build_directory: str | None = None, **kwargs: Any) -> Any:
    with _sole_use(name, build_directory) as directory:
        return cpp_extension.load_inline(name, *args, build_directory=directory, **kwargs)


@contextlib.contextmanager
def _sole_use(name: str, build_directory: str | None) -> Iterator[str]:
    """Keeps everybody else out from before the sources are written until the library is loaded."""
    root = Path(build_directory or cpp_extension._get_build_directory(name, verbose=False))
    root.mkdir(parents=True, exist_ok=True)
    with _name_locks.setdefault(name, threading.Lock()), _file_lock(root / "load.lock"):
        directory = _first_sound_directory(root)
        unfinished = directory / "unfinished"
        unfinished.touch()
        try:
            yield str(directory)
        except BaseException as error:
            _forget_sources(name)
            if isinstance(error, Exception):  # After Ctrl-C the compiler may still be running.
                unfinished.unlink()
            raise
        unfinished.unlink()


@contextlib.contextmanager
def _file_lock(path: Path) -> Iterator[None]:
    """The kernel frees it when its holder dies."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A child that was forked meanwhile shares the open file.


def _first_sound_directory(root: Path) -> Path:
    """A killed builder's directory is never used again: its compiler may live on, and its lock file is still there."""
    directories = (root / f"attempt{number}" for number in itertools.count())
    directory = next(candidate for candidate in directories if not (candidate / "unfinished").exists())
    directory.mkdir(exist_ok=True)
    return directory


def _forget_sources(name: str) -> None:
    """PyTorch stores the hash of the sources before it builds, so after a failure the next load would not build."""
    entries = cpp_extension.JIT_EXTENSION_VERSIONER.entries
    if name in entries:
        entries[name] = entries[name]._replace(hash=None)
