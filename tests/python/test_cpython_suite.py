import subprocess
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("module", ["test.test_threading", "test.test_queue", "test.test_concurrent_futures"])
def test_passes_under_rankle(rankle, python, module):
    if subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode != 0:
        pytest.skip("this Python has no test suite (Debian: libpython3.11-testsuite)")
    rankle.passes(python, Path(__file__).with_name("cpython_suite.py"), module, options="--schedules 1", timeout=1800)
