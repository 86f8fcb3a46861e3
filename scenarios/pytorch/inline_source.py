"""Ranks call load_inline in one directory. Each writes main.cpp before it takes the lock.

rankle run --ranks 2 --schedules 200 -- python inline_source.py installed
"""

from pathlib import Path

import extension

loader = extension.loader_from_arguments(__doc__)
source = Path(extension.SOURCE).read_text()
assert loader.load_inline("jit_extension", source, no_implicit_headers=True).f() == 2
