import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

BEHAVIOURS = Path(__file__).with_name("behaviours.py")


@pytest.mark.parametrize(
    ("behaviour", "kind", "names"),
    [
        ("lost_update", "failure", ["worker-0", "worker-1", "behaviours.py"]),
        ("traced_lost_update", "failure", ["behaviours.py"]),
        ("switch_at_a_back_edge", "failure", ["extend"]),
        ("lock_order", "deadlock", ["transfer", "worker-1"]),
        ("queue_checked_then_read", "deadlock", ["take", "queue.py"]),
        ("spins_on_a_flag", "livelock", ["spin"]),
        ("shared_counter", "failure", ["add_to"]),
    ],
)
def test_finds_the_bug_and_passes_the_fix(rankle, python, behaviour, kind, names):
    rankle.finds(kind, python, BEHAVIOURS, behaviour, "bad", names=names)
    rankle.passes(python, BEHAVIOURS, behaviour, options="--schedules 30")


@pytest.mark.parametrize(
    ("behaviour", "schedules"),
    [
        ("many_wait_for_the_gil", 30),
        ("daemon_outlives_the_interpreter", 10),
        ("signals", 10),
        ("subprocesses", 10),
        ("asyncio_streams", 10),
        ("process_pools", 5),
        ("spawned_counter", 3),
    ],
)
def test_passes(rankle, python, behaviour, schedules):
    rankle.passes(python, BEHAVIOURS, behaviour, options=f"--schedules {schedules}")


def test_an_update_is_atomic_only_under_the_gil(rankle, python):
    program = (python, BEHAVIOURS, "no_switch_without_a_call")
    if "free-threading" in subprocess.check_output([python, "-VV"], text=True):
        rankle.finds("failure", *program)
    else:
        rankle.passes(*program, options="--schedules 100")


def test_a_hang_of_an_event_loop_shows_its_tasks(rankle, python):
    if "free-threading" in subprocess.check_output([python, "-VV"], text=True):
        pytest.skip("tasks are listed only under a GIL")
    screen = "\n".join(
        rankle.finds("deadlock", python, BEHAVIOURS, "tasks_wait_for_each_other", "bad").brief.splitlines()[:25]
    )
    assert "task forth awaits" in screen and "task back awaits" in screen and "async with second" in screen


def test_filelock(rankle):
    pytest.importorskip("filelock")
    rankle.finds("failure", sys.executable, BEHAVIOURS, "file_lock", "bad")
    rankle.passes(sys.executable, BEHAVIOURS, "file_lock", options="--schedules 30")


def test_switches_deep_in_a_package(rankle, python, tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "installed.py").write_text(
        "total = 0\ndef add():\n global total\n total = abs(total) + 1\ndef count():\n add()\n"
    )
    program = (python, BEHAVIOURS, "race_in_a_package")
    env = os.environ | {"PYTHONPATH": str(packages)}
    for options in ("", "--python-package installed"):
        rankle.finds("failure", *program, options=options, names=["installed.py"], env=env)


def test_python_and_native_frames_are_in_call_order(rankle, python):
    report = rankle.finds("deadlock", python, BEHAVIOURS, "native_callback").report
    assert re.search(r"\bcompare\b.*(qsort|libffi).*\bnative_callback\b.*<module>", report, re.S)
    assert "_PyEval_EvalFrameDefault" not in report


def test_a_program_given_with_dash_c_is_the_users(rankle, python):
    rankle.finds("failure", python, "-c", BEHAVIOURS.read_text(), "lost_update", "bad")


def test_file_names_need_not_be_ascii(rankle, tmp_path):
    program = tmp_path / "größe-測試.py"
    program.write_text(BEHAVIOURS.read_text())
    rankle.finds("deadlock", sys.executable, program, "lock_order", "bad", names=[f"{program.name}:"])


def test_layouts_are_those_of_the_headers(python, tmp_path):
    query = "import sysconfig; print(sysconfig.get_path('include'))"
    include = Path(subprocess.check_output([python, "-c", query], text=True).strip())
    if not (include / "internal").is_dir():
        pytest.skip("this Python has no headers")
    source = BEHAVIOURS.with_name("layout.c")
    folders = [f"-I{include}/{name}" for name in ("", "internal", "internal/mimalloc")]
    subprocess.run(["cc", "-w", *folders, source, "-o", tmp_path / "layout"], check=True)
    row = subprocess.check_output([tmp_path / "layout"], text=True)
    table = (BEHAVIOURS.parents[2] / "harness/runtime/base/python_layouts.h").read_text()
    assert row in table.replace(" ", "")


@pytest.mark.parametrize(
    ("ending", "found_at"),
    [("", None), ("sys.exit(3 * late)", "any"), ("assert not late", "any"), ("import os; keep = Crash(os._exit)", 1)],
)
def test_a_large_interpreter_keeps_its_exit_status(rankle, python, tmp_path, ending, found_at):
    """Most schedules leave out its teardown."""
    program = tmp_path / "large.py"
    program.write_text(
        "import sys, threading\n"
        "sys.modules.update({f'module{n}': sys for n in range(700)})\n"
        "class Crash:\n def __init__(self, leave): self.leave = leave\n def __del__(self): self.leave(3)\n"
        "done = []\n"
        "threading.Thread(target=lambda: done.append(1)).start()\n"
        f"late = not done\n{ending}\n"
    )
    if found_at is None:
        rankle.passes(python, program, options="--schedules 40")
    else:
        assert found_at in ("any", rankle.finds("failure", python, program).finding["found_at"])


def test_a_proof_tears_a_large_interpreter_down(rankle, tmp_path):
    program = tmp_path / "large.py"
    program.write_text(
        "import os, sys, threading\n"
        "sys.modules.update({f'module{n}': sys for n in range(700)})\n"
        "class Crash:\n def __del__(self, leave=os._exit): leave(3)\n"
        "keep = Crash()\n"
        "threading.Thread(target=int).start()\n"
    )
    rankle.finds("failure", sys.executable, program, options="--strategy exhaustive")
