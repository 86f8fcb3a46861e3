"""Each schedule starts from the user's files as they were, and changes them only in private."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
WAYS = pytest.mark.parametrize("environment", [{}, {"RANKLE_NO_NAMESPACES": "1"}], ids=["namespaces", "plain"])
TWO_THREADS = "import threading; t = threading.Thread(target=int); t.start(); t.join()"


def make_files(folder):
    (folder / "a/b").mkdir(parents=True)
    (folder / "d").mkdir()
    for name in ("a/a", "a/b/c", "b", "settings.ini"):
        (folder / name).write_text(f"{name} as it was")
    (folder / "link").symlink_to("a/b")
    os.link(folder / "b", folder / "twin")
    return folder


def state(folder):
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            path.lstat().st_nlink,
            path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


@pytest.fixture
def home(tmp_path):
    return make_files(tmp_path / "home")


def python(code):
    prelude = "import mmap, os, shutil, subprocess; from pathlib import Path"
    return sys.executable, "-c", f"{prelude}\n{code}"


# Each part first checks that it finds the files as they were.
VANDAL = f"""
assert Path("settings.ini").read_text() == "settings.ini as it was" and Path("link/c").exists()
os.rename("settings.ini", "settings.bak")
try:
    Path("settings.ini").write_text("for the test")
    {TWO_THREADS}
    with open("twin", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        assert mapped[:1] == b"b"
        mapped[:1] = b"X"
    assert Path("b").read_text().startswith("X")
    os.truncate("a/a", 2)
    os.link("a/a", "d/new")
    os.chmod("b", 0o600)
    shutil.rmtree("a")
    assert sorted(os.listdir()) == ["b", "d", "link", "settings.bak", "settings.ini", "twin"]
    ENDING
finally:
    os.replace("settings.bak", "settings.ini")
"""


@WAYS
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_pass_leaves_all_files_and_lists_the_changes(rankle, home, environment, jobs):
    before = state(home)
    program = python(VANDAL.replace("ENDING", "pass"))
    outcome = rankle.passes(*program, options=f"--schedules 12 --jobs {jobs}", cwd=home, env=os.environ | environment)
    assert state(home) == before
    (note,) = [note for note in outcome.result["notes"] if "stayed private" in note]
    assert f"{home}/a," in note and f"{home}/d/new" in note and "settings" not in note


@pytest.mark.parametrize("ending", ["os._exit(1)", "os.abort()"])
def test_a_finding_leaves_all_files_and_replays(rankle, home, ending):
    before = state(home)
    rankle.finds("failure", *python(VANDAL.replace("ENDING", ending)), cwd=home)
    assert state(home) == before


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_rankle_at_any_moment_leaves_all_files(rankle, home, tmp_path, how):
    before = state(home)
    command = [rankle.path, "run", "--out", tmp_path / "out", "--schedules", "1000000", "--"]
    for delay in (0.02, 0.06, 0.12, 0.25, 0.6):
        with subprocess.Popen([*command, *python(VANDAL.replace("ENDING", "pass"))], cwd=home) as search:
            time.sleep(delay)
            search.send_signal(how)
        assert state(home) == before


@WAYS
def test_outputs_arrive_once(rankle, home, environment):
    code = f"""
Path("b.log").write_text("new"); open("a/a", "a").write("+"); Path("settings.ini").write_text("replaced")
{TWO_THREADS}
os.makedirs("x/y"); Path("x/y/draft").write_text("deep"); os.rename("x/y/draft", "x/y/final")
"""
    outcome = rankle.passes(*python(code), options="--schedules 8", cwd=home, env=os.environ | environment)
    texts = [(home / name).read_text() for name in ("b.log", "a/a", "settings.ini", "x/y/final")]
    assert texts == ["new", "a/a as it was+", "replaced", "deep"]
    assert "stayed private" not in outcome.report


def test_a_crash_does_not_leave_half_a_file(rankle, home):
    code = "f = open('settings.ini', 'w'); f.write('ha'); f.flush(); Path('log').write_text('so far'); os.abort()"
    rankle.finds("failure", *python(code), cwd=home)
    assert [(home / name).read_text() for name in ("settings.ini", "log")] == ["settings.ini as it was", "so far"]


def test_a_file_that_is_looked_for_first_is_no_output(rankle, home):
    code = "assert not os.path.exists('done'); Path('done').write_text('yes')"
    assert f"{home}/done" in rankle.passes(*python(code), options="--schedules 3", cwd=home).report
    assert not (home / "done").exists()


def test_a_replay_does_not_find_what_the_schedule_made(rankle, home):
    outcome = rankle.finds("failure", *python("os.mkdir('made'); Path('made/log').write_text('x'); exit(1)"), cwd=home)
    assert "FileExistsError" not in outcome.report and (home / "made/log").exists()


def test_a_real_path_is_changed_in_place(rankle, home):
    code = "os.rename('a/a', 'a/moved'); os.unlink('b')"
    rankle.passes(*python(code), options="--schedules 1 --real-path a", cwd=home)
    assert (home / "a/moved").exists() and (home / "b").exists()


def test_a_warm_cache_is_named_and_can_look_empty(rankle, home):
    (home / ".cache/tuner").mkdir(parents=True)
    (home / ".cache/tuner/best").write_text("64")
    program = python("exit(sum(p.read_text() == '64' for p in Path('.cache/tuner').iterdir()) != 1)")
    assert f"cache {home}/.cache/tuner warm" in rankle.passes(*program, options="--schedules 1", cwd=home).report
    rankle.finds("failure", *program, options="--empty-folder .cache/tuner", cwd=home)
    assert rankle.run(*program, options="--empty-folder b", cwd=home).status == 2


@WAYS
def test_build_tools_see_and_change_the_private_files(rankle, home, environment):
    (home / "a/Makefile").write_text(
        "all:\n\tmkdir out && cd out && cc $(addprefix ../,$(wildcard *.c)) -o p && ./p\n\trm a\n"
    )
    before = state(home)
    code = f"""
Path("a/main.c").write_text("int main() {{ return 0; }}")
{TWO_THREADS}
subprocess.run(["make", "-C", "a"], check=True)
subprocess.run("a/out/p", check=True)
assert not os.path.exists("a/a") and os.path.exists("a/main.c")
os.unlink("a/main.c")
"""
    rankle.passes(*python(code), options="--schedules 6", cwd=home, env=os.environ | environment)
    assert state(home) == before


def test_a_private_library_that_the_loader_misses_is_named(rankle, home):
    (home / "main.c").write_text("int f(void); int main() { return f(); }")
    (home / "f.c").write_text("int f(void) { return 0; }")
    script = "cc -shared -fPIC f.c -o libf.so && cc main.c -L. -lf -Wl,-rpath,%s -o p && ./p && true"
    rankle.passes("sh", "-c", script % "'$ORIGIN'", options="--schedules 2", cwd=home)
    outcome = rankle.run("sh", "-c", script % home, options="--schedules 2", cwd=home)
    assert outcome.status == 3 and f"needs {home}/libf.so" in outcome.report, str(outcome)


def test_a_private_folder_has_its_usual_path(rankle, home):
    code = """
import socket
here = os.getcwd(); os.makedirs("n" * 60); os.chdir("n" * 60)
assert os.getcwd() == here + "/" + "n" * 60 == os.path.realpath("/proc/self/cwd")
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("../socket"); server.listen(); client.connect("../socket")
"""
    rankle.passes(*python(code), options="--schedules 3", cwd=home)
    assert not (home / "socket").exists()


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANKLE_FILE_PROGRAMS", "12"))))
def test_random_calls_give_what_they_give_plainly(rankle, tmp_path, seed):
    """RANKLE_FILE_PROGRAMS=1000 makes a million calls."""
    command = [sys.executable, HERE / "random_calls.py", str(seed), "1000"]
    plain = subprocess.check_output(command, cwd=make_files(tmp_path / "real"), text=True)
    home = make_files(tmp_path / "home")
    log = tmp_path / "log"
    rankle.passes("sh", "-c", f'exec "$@" >{log}', "sh", *command, options="--schedules 1", cwd=home)
    assert log.read_text().splitlines() == plain.splitlines()
    # Outputs may have arrived, but each old name still has a file of its kind.
    assert all((home / name).exists() for name in state(make_files(tmp_path / "fresh")))
