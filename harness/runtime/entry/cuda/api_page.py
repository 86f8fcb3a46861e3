#!/usr/bin/env python3
"""Prints docs/gpu-api.md from the built stand-in libraries: api_page.py build/lib/rankle/gpu"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

HEADER = """# CUDA and NCCL calls

Every function that the CUDA 11.8, 12.9 and 13.0 runtimes, the 13.0 driver, and NCCL 2.28 and 2.32 export. A call that
is not modelled ends the run as inconclusive and is named in the report. The `_ptsz` and `_ptds` forms, for per-thread
default streams, follow their plain names. [Virtual GPUs](gpu.md) says what the modelled calls leave out.

This page is generated: `harness/runtime/entry/cuda/api_page.py build/lib/rankle/gpu > docs/gpu-api.md`.
"""
FAMILIES = {"CUDA runtime": r"(__)?cuda[A-Z]", "CUDA driver": r"cu[A-Z]", "NCCL": r"nccl"}
# It is defined, but only to say that NVIDIA's own runtime is not supported.
REFUSED = {"cuGetExportTable"}


def exported(library: Path) -> dict[str, bool]:
    """The library's functions, and whether each has a strong definition: the fallbacks of calls.S are weak."""
    listing = subprocess.run(["nm", "-D", "--defined-only", library], check=True, capture_output=True, text=True)
    symbols = re.findall(r"^\w+ ([TW]) (\w+)", listing.stdout, re.M)
    return {
        name: kind == "T" and name not in REFUSED for kind, name in symbols if not name.endswith(("_ptsz", "_ptds"))
    }


def page(folder: Path) -> str:
    calls = exported(folder / "librankle_cuda.so") | exported(folder / "libcudart.so.13")
    parts = [HEADER]
    for family, pattern in FAMILIES.items():
        parts.append(f"## {family}\n")
        for title, modelled in (("Modelled", True), ("Not modelled", False)):
            names = sorted(name for name in calls if re.match(pattern, name) and calls[name] == modelled)
            parts.append(f"### {title} ({len(names)})\n")
            parts.append(textwrap.fill(", ".join(f"`{name}`" for name in names), 120) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(page(Path(sys.argv[1])), end="")
