"""Gets the libraries that a build needs from Debian or Ubuntu, without root and without installing them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

PACKAGES = [
    "libcli11-dev",
    "libdw-dev",
    "libelf-dev",
    "libfmt-dev",
    "liblz4-dev",
    "libtomlplusplus-dev",
    "libzstd-dev",
    "libzydis-dev",
    "nlohmann-json3-dev",
]


def are_missing() -> bool:
    """False on other distributions, where CMake names what it does not find."""
    if not shutil.which("apt-get"):
        return False
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *PACKAGES]
    return subprocess.run(query, capture_output=True, text=True).stdout.split() != ["installed"] * len(PACKAGES)


def unpack(root: Path) -> dict[str, str]:
    """Unpacks them below `root`. Returns the variables with which CMake, the compiler and the loader find them."""
    downloads = root / "downloads"
    (downloads / "lists/partial").mkdir(parents=True)
    private = ["-o", f"Dir::State::Lists={downloads / 'lists'}", "-o", f"Dir::Cache={downloads}"]
    subprocess.run(["apt-get", *private, "update"], check=True)
    needs = subprocess.check_output(
        ["apt-cache", *private, "depends", "--important", *PACKAGES], text=True, env=os.environ | {"LC_ALL": "C"}
    )
    shared_libraries = re.findall(r"Depends: (lib\S+)", needs)
    subprocess.run(["apt-get", *private, "download", *{*PACKAGES, *shared_libraries}], cwd=downloads, check=True)
    for package in downloads.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    folders = {
        "CMAKE_PREFIX_PATH": root / "usr",
        "CPLUS_INCLUDE_PATH": root / "usr/include",
        "LD_LIBRARY_PATH": root / "usr/lib/x86_64-linux-gnu",
    }
    return {name: str(folder) for name, folder in folders.items()}
