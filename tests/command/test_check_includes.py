import subprocess
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[2] / "tools/check-includes"


@pytest.mark.parametrize(
    ("includes", "complaint"),
    [
        ({"world/a.h": "trace/b.h", "runtime/core/c.h": "runtime/base/d.h"}, ""),
        ({"world/a.h": "gpu/b.h"}, "harness/world/a.h may not include harness/gpu/b.h"),
        ({"runtime/base/a.h": "runtime/core/b.h"}, "may not include harness/runtime/core/b.h"),
        ({"gpu/x/a.h": "gpu/y/b.h", "gpu/y/c.h": "gpu/x/d.h"}, "these folders include each other"),
    ],
)
def test_includes_must_point_down(tmp_path, includes, complaint):
    for source, target in includes.items():
        for name, text in ((source, f'#include "{target}"\n'), (target, "")):
            path = tmp_path / "harness" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    done = subprocess.run([TOOL, tmp_path], capture_output=True, text=True)
    assert done.returncode == bool(complaint)
    assert complaint in done.stdout
