"""The PEP 517 backend behind `pip install`.

The wheel holds the Python package, and the tree of `cmake --install` as its data, which pip unpacks into the
environment's prefix. The libraries that the command needs go with it, apart from glibc's.

The setting `build-dir` names a finished build to package instead of making one. `cuda` is `pypi` for NVIDIA's headers
from PyPI, which is the default where there is no toolkit, `toolkit`, or `off`.
"""

import base64
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import debian_libraries

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parent.parent
PYTHON_SOURCES = ROOT / "harness" / "python"
# Nothing links libpython, so one wheel serves every Python 3.
TAG = "py3-none-linux_x86_64"

NVIDIA_HEADERS = [
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-cccl==13.0.85",
    "nvidia-cublas==13.1.0.3",
    "nvidia-nccl-cu13==2.28.9",
]
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so")
# Debian's packages whose code is compiled in. Their notices go with those of the bundled libraries.
COMPILED_IN = ["libcli11-dev", "nlohmann-json3-dev", "liblz4-dev", "libzstd-dev"]

Settings = dict[str, str] | None


def _project() -> dict[str, Any]:
    project: dict[str, Any] = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (project["version"],) = re.findall(r"project\(rankle VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    return project


def _metadata(project: dict[str, Any]) -> str:
    fields = {
        "Metadata-Version": "2.1",
        "Name": project["name"],
        "Version": project["version"],
        "Summary": project["description"],
        "License": project["license"]["text"],
        "Requires-Python": project["requires-python"],
    }
    needs = [("Requires-Dist", name) for name in project["dependencies"]]
    return "".join(f"{key}: {value}\n" for key, value in [*fields.items(), *needs])


def _entry_points(project: dict[str, Any]) -> str:
    return "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in (project["entry-points"] | {"console_scripts": project["scripts"]}).items()
    )


def _cuda_source(settings: Settings) -> str:
    has_toolkit = shutil.which("nvcc") or Path("/usr/local/cuda/include/cuda.h").exists()
    source = (settings or {}).get("cuda", "toolkit" if has_toolkit else "pypi")
    if source not in ("pypi", "toolkit", "off"):
        raise ValueError(f"the setting `cuda` must be pypi, toolkit or off, not {source!r}")
    return source


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    if "build-dir" in (config_settings or {}):
        return []
    tools = [wanted for tool, wanted in {"cmake": "cmake>=3.22", "ninja": "ninja"}.items() if not shutil.which(tool)]
    return tools + (NVIDIA_HEADERS if _cuda_source(config_settings) == "pypi" else [])


def _bundle_libraries(tree: Path, unpacked: Path) -> None:
    bundled = tree / "lib/rankle/bundled"
    needed = subprocess.check_output(["ldd", tree / "bin/rankle"], text=True)
    bundled.mkdir()
    packages = set(COMPILED_IN)
    for name, path in re.findall(r"(\S+) => (/.*) \(", needed):
        if GLIBC.match(name):
            continue
        shutil.copy(path, bundled / name)
        if shutil.which("dpkg-query"):
            owner = subprocess.run(["dpkg-query", "--search", f"*/{name}"], capture_output=True, text=True).stdout
            packages.add(owner.partition(":")[0])
    notices = tree / "share/doc/rankle/licences"
    notices.mkdir()
    installed = [Path("/usr/share/doc", package, "copyright") for package in packages]
    for notice in [*installed, *unpacked.glob("usr/share/doc/*/copyright")]:
        if notice.exists():
            shutil.copy(notice, notices / notice.parent.name)
    # Debian's notices refer to these for the licences' texts.
    for text in Path("/usr/share/common-licenses").glob("*GPL-[23]*"):
        shutil.copy(text, notices)


def _compile(build: Path, cuda: str, unpacked: Path) -> Path:
    if debian_libraries.are_missing():
        os.environ.update(debian_libraries.unpack(unpacked))
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    options = ["-GNinja", "-DRANKLE_TESTS=OFF", "-DRANKLE_WERROR=OFF", f"-DRANKLE_CUDA={cuda != 'off'}"]
    if cuda == "pypi":
        folders = [str(folder) for root in sys.path for folder in Path(root).glob("nvidia/*/include")]
        if not folders:
            raise RuntimeError(f"NVIDIA's headers are missing: pip install {' '.join(NVIDIA_HEADERS)}")
        options.append(f"-DRANKLE_CUDA_HEADERS={';'.join(folders)}")
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *options], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "rankle_all", "--parallel", jobs], check=True)
    return build


class _Wheel:
    """Writes the archive and its RECORD, as the binary distribution format specifies them."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._record = ""

    def add(self, name: str, content: bytes, executable: bool = False) -> None:
        entry = zipfile.ZipInfo(name)
        entry.external_attr = (0o100755 if executable else 0o100644) << 16
        self._archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        self._record += f"{name},sha256={digest},{len(content)}\n"

    def add_tree(self, folder: Path, pattern: str, prefix: str) -> None:
        for path in sorted(folder.rglob(pattern)):
            if path.is_file():
                self.add(prefix + str(path.relative_to(folder)), path.read_bytes(), os.access(path, os.X_OK))

    def finish(self, record_name: str) -> None:
        self.add(record_name, f"{self._record}{record_name},,\n".encode())


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    project = _project()
    stem = f"{project['name']}-{project['version']}"
    name = f"{stem}-{TAG}.whl"
    with tempfile.TemporaryDirectory() as scratch:
        tree, unpacked = Path(scratch, "tree"), Path(scratch, "debian")
        build = (config_settings or {}).get("build-dir") or _compile(
            Path(scratch, "build"), _cuda_source(config_settings), unpacked
        )
        subprocess.run(["cmake", "--install", build, "--prefix", tree], check=True)
        _bundle_libraries(tree, unpacked)
        with zipfile.ZipFile(Path(wheel_directory, name), "w") as archive:
            wheel = _Wheel(archive)
            wheel.add_tree(PYTHON_SOURCES / "rankle", "*.py", "rankle/")
            wheel.add_tree(PYTHON_SOURCES / "rankle", "py.typed", "rankle/")
            wheel.add_tree(tree, "*", f"{stem}.data/data/")
            for file, text in {
                "METADATA": _metadata(project),
                "WHEEL": f"Wheel-Version: 1.0\nGenerator: rankle\nRoot-Is-Purelib: false\nTag: {TAG}\n",
                "entry_points.txt": _entry_points(project),
                "LICENSE": (ROOT / "LICENSE").read_text(),
            }.items():
                wheel.add(f"{stem}.dist-info/{file}", text.encode())
            wheel.finish(f"{stem}.dist-info/RECORD")
    return name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    project = _project()
    stem = f"{project['name']}-{project['version']}"
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(f"{sdist_directory}/{stem}.tar.gz", "w:gz") as archive:
        for path in tracked.split("\0")[:-1]:
            archive.add(ROOT / path, f"{stem}/{path}")
        Path(scratch, "PKG-INFO").write_text(_metadata(project))
        archive.add(Path(scratch, "PKG-INFO"), f"{stem}/PKG-INFO")
    return f"{stem}.tar.gz"
