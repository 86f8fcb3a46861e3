import re
import shlex
import subprocess
import sys

import pytest

SUITE = """
import threading
import pytest
import rankle

def add_twice(locks):
    total = [0]
    def add(lock):
        with lock:
            total[0] = abs(total[0]) + 1
    threads = [threading.Thread(target=add, args=[lock]) for lock in locks]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
    return total[0]

@pytest.fixture
def inside():
    assert rankle.controlled()

@pytest.mark.rankle(schedules=200)
def test_racy():
    assert add_twice([threading.Lock(), threading.Lock()]) == 2

@pytest.mark.rankle(schedules=10)
@pytest.mark.parametrize("name", ["a b::c"])
def test_sound(inside, tmp_path, name):
    assert add_twice([threading.Lock()] * 2) == 2

@pytest.mark.rankle
def test_skips_itself():
    pytest.skip("not today")

@pytest.mark.rankle
@pytest.mark.skipif("threading")
def test_skipped_outside():
    assert False

def test_unmarked():
    assert not rankle.controlled()
"""


@pytest.fixture
def run_pytest(rankle, tmp_path, with_package):
    (tmp_path / "test_suite.py").write_text(SUITE)
    env = with_package | {"RANKLE": str(rankle.path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def run(*arguments, **more_env):
        command = [sys.executable, "-m", "pytest", "-p", "rankle.pytest_plugin", "-rA", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env | more_env, capture_output=True, text=True).stdout

    run.env = env
    return run


def test_marked_tests_are_explored_and_a_failure_replays(run_pytest, rankle, tmp_path):
    output = run_pytest()
    assert "1 failed, 2 passed, 2 skipped" in output, output
    assert "FAILED test_suite.py::test_racy" in output and "assert 1 == 2" in output and "not today" in output
    schedule = shlex.split(re.search(r"rankle replay (.*)", output)[1])[0]
    again = rankle("replay", schedule, cwd=tmp_path, env=run_pytest.env)
    assert again.status == 1 and "assert 1 == 2" in again.report


def test_the_flag_explores_unmarked_tests(run_pytest):
    output = run_pytest("--rankle", "--rankle-options=--schedules 2", "test_suite.py::test_unmarked")
    assert "1 failed" in output and "rankle found a failing schedule" in output, output


def test_a_missing_command_fails_the_test(run_pytest):
    assert "The rankle command was not found" in run_pytest("-k", "sound", RANKLE="/no/such/rankle")


def test_ranks_share_tmp_path(run_pytest, tmp_path):
    (tmp_path / "test_ranks.py").write_text(
        "import os, time, pytest\n"
        "@pytest.mark.rankle(ranks=2, schedules=3)\n"
        "def test_meet(tmp_path):\n"
        "    (tmp_path / os.environ['RANK']).touch()\n"
        "    time.sleep(1)\n"
        "    assert sorted(os.listdir(tmp_path)) == ['0', '1']\n"
    )
    output = run_pytest("test_ranks.py")
    assert "1 passed" in output, output
