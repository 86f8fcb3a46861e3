"""Ranks build one extension in one directory, each with its own flags, as they do for GPUs of different kinds.

rankle run --ranks 2 --schedules 100 -- python shared_build_directory.py installed
"""

import os

import extension

loader = extension.loader_from_arguments(__doc__)
rank = int(os.environ["RANK"])
built_for = extension.load(loader, value=rank).f()
assert built_for == rank, f"rank {rank} loaded the library of rank {built_for}"
