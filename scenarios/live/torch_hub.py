"""Two ranks load one model from torch.hub with a cold cache. A local archive stands in for GitHub's."""

import contextlib
import zipfile

import filelock
import torch
from driver import FIXED, FOLDER, hook, in_processes, pause

archive = FOLDER / "served.zip"
with zipfile.ZipFile(archive, "w") as files:
    files.writestr("models-0123abc/", "")
    files.writestr("models-0123abc/hubconf.py", "def answer():\n    return 42\n")
torch.hub._git_archive_link = lambda *_: archive.as_uri()
torch.hub.set_dir(FOLDER / "hub")


def work(_: int) -> None:
    with filelock.FileLock(FOLDER / "hub.lock") if FIXED else contextlib.nullcontext():
        assert torch.hub.load("owner/models:main", "answer", trust_repo=True, skip_validation=True) == 42


hook(torch.hub, "_safe_extract_zip", after=pause)
in_processes(work)
