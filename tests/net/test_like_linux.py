import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANKLE_CHANNEL_PROGRAMS", "12"))))
def test_random_calls_give_what_they_give_plainly(rankle, tmp_path, seed):
    """RANKLE_CHANNEL_PROGRAMS=200 makes a million calls."""
    command = [sys.executable, Path(__file__).with_name("random_channel_calls.py"), str(seed), "5000"]
    for folder in ("plain", "controlled"):
        (tmp_path / folder).mkdir()
    plain = subprocess.check_output(command, cwd=tmp_path / "plain", text=True)
    log = tmp_path / "log"
    rankle.passes("sh", "-c", f'exec "$@" >{log}', "sh", *command, options="--schedules 1", cwd=tmp_path / "controlled")
    assert log.read_text().splitlines() == plain.splitlines()
