"""Programs and machines that make control hard: each works, or is refused by name."""

import ctypes.util
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from waiting import wait_until

FEW = "--schedules 20"
NOBODY = 65534


@pytest.fixture(scope="module")
def awkward(compiled):
    return compiled("awkward.cpp")


@pytest.mark.parametrize(
    "behaviour",
    [
        "closes_descriptors",
        "clears_environment",
        "daemonises",
        "blocks_signals",
        "handles_signals",
        "recovers_from_faults",
        "cancels_threads",
    ],
)
def test_control_holds(rankle, awkward, behaviour):
    rankle.passes(awkward, behaviour, options=FEW)
    rankle.finds("failure", awkward, behaviour, "bad", names=["total"])


def test_another_preload_with_an_allocator(rankle, awkward, compiled):
    preload = f"LD_PRELOAD={compiled('allocator.c', '-shared', '-fPIC', '-fno-builtin')}"
    rankle.passes("env", preload, awkward, "race", options=FEW)
    rankle.finds("failure", "env", preload, awkward, "race", "bad", names=["total == 2", "the other preload is here"])


@pytest.mark.parametrize("name", ["jemalloc", "tcmalloc_minimal"])
def test_a_real_allocator(rankle, awkward, name):
    library = ctypes.util.find_library(name)
    if library is None:
        pytest.skip(f"{name} is not installed")
    environment = {**os.environ, "LD_PRELOAD": library}
    rankle.passes(awkward, "race", options=FEW, env=environment)
    rankle.finds("failure", awkward, "race", "bad", names=["total == 2"], env=environment)


def test_gigabytes_of_output_leave_their_end(rankle, awkward):
    outcome = rankle.finds("failure", awkward, "floods_output", "bad", names=["the last line"])
    assert sum(file.stat().st_size for file in outcome.out.iterdir()) < 4 << 20


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (["unmodelled_call"], "", "kcmp"),
        (["many_threads"], "--max-steps 1000", "raise --max-steps"),
        pytest.param(["many_threads", "bad"], "", "more than 131072 threads", marks=pytest.mark.slow),
    ],
)
def test_limits_are_named(rankle, awkward, arguments, options, words):
    outcome = rankle.run(awkward, *arguments, options=options)
    assert outcome.status == 3, str(outcome)
    assert words in outcome.report


def test_sigkill_of_rankle_leaves_no_process(rankle, awkward, tmp_path):
    pids = tmp_path / "pids"
    pids.touch()
    command = [rankle.path, "run", "--out", tmp_path / "out", "--real-path", pids, "--", awkward, "lingers"]
    with subprocess.Popen(command, env={**os.environ, "PID_FILE": pids}) as search:
        try:
            wait_until(lambda: len(pids.read_text().split()) == 2)
            processes = [Path("/proc", pid) for pid in pids.read_text().split()]
            assert all(process.exists() for process in processes)
        finally:
            search.kill()
    wait_until(lambda: not any(process.exists() for process in processes))


def test_without_namespaces(rankle, awkward):
    environment = {**os.environ, "RANKLE_NO_NAMESPACES": "1"}
    rankle.finds("failure", awkward, "race", "bad", names=["no mount namespaces"], env=environment)


@pytest.mark.skipif(os.geteuid() != 0, reason="all the other tests have shown it")
def test_as_a_user_who_is_not_root(rankle, awkward, build_folder):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        home = Path(name)
        home.chmod(0o777)
        (home / "bin").mkdir()
        shutil.copytree(build_folder / "lib" / "rankle", home / "lib" / "rankle")
        rankle.path = shutil.copy(rankle.path, home / "bin")
        rankle.folder = home
        as_nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": home}
        found = rankle.finds("failure", shutil.copy(awkward, home), "race", "bad", names=["total == 2"], **as_nobody)
        if shutil.which("gdb") is not None:
            commands = [f"--gdb-arg={word}" for word in ("-batch", "-ex", "backtrace")]
            assert "add_one" in rankle("replay", found.schedule, "--gdb", *commands, **as_nobody).stdout
