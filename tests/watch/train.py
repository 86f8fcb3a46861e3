"""A rank whose GPU calls come from a library that is loaded privately, as Python's extensions are."""

import ctypes
import os
import sys
import time

library = ctypes.CDLL(sys.argv[1])


def precompile_config() -> None:
    library.step(b"device", ctypes.c_long(1))


def load_batch() -> None:
    time.sleep(60)


if os.environ["RANK"] == "1":
    library.step(b"stream", ctypes.c_long(1))
    load_batch()
library.step(b"reduce", ctypes.c_long(1))
library.step(b"hold", ctypes.c_long(1))
precompile_config()
