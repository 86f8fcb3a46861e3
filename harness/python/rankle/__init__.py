"""What a Python test may ask of rankle. Outside `rankle run` these functions do nothing."""

import ctypes
import functools
from typing import Any

__all__ = ["controlled", "name_actor", "order", "point"]


@functools.cache
def _runtime() -> Any:
    # PyDLL keeps the GIL during a call and CDLL drops it. A point must let other threads run.
    return ctypes.CDLL(None)


def _call(function: str, *names: str) -> None:
    if controlled():
        getattr(_runtime(), function)(*(name.encode() for name in names))


def controlled() -> bool:
    """Whether this process runs under rankle."""
    return hasattr(_runtime(), "rankle_point")


def name_actor(name: str) -> None:
    """Names the calling thread in reports."""
    _call("rankle_name_actor", name)


def point(name: str) -> None:
    """A scheduling point with a name."""
    _call("rankle_point", name)


def order(first: str, then: str) -> None:
    """From now on, a thread that reaches the point `then` waits until one has passed the point `first`."""
    _call("rankle_order", first, then)
