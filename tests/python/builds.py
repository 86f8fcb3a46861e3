"""Programs that run build tools: `builds.py NAME` runs one."""

import fcntl
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def race_for_a_value():
    """1 in some schedules and 2 in others."""
    values = []
    threads = [threading.Thread(target=lambda value=value: values.append(value)) for value in (1, 2)]
    for thread in threads:
        thread.start()
    threads[0].join()
    threads[1].join()
    return values[0]


def value_of(program):
    return subprocess.run([program]).returncode


def counted_tool():
    """The tool leaves a mark where the cache does not look."""
    race_for_a_value()
    Path("in").write_text("text")
    assert output_of(os.environ["TOOL"]) == "said\n"
    assert Path("made/out").read_text() == "text" and Path("link").read_text() == "text" and not Path("in").exists()


def header_differs():
    value = race_for_a_value()
    Path("value.h").write_text(f"#define VALUE {value}\n")
    Path("main.c").write_text('#include "value.h"\nint main() { return VALUE; }\n')
    output_of("cc", "main.c")
    assert value_of("./a.out") == value


def header_is_shadowed():
    value = race_for_a_value()
    for folder in ("1", "2"):
        os.mkdir(folder)
        if int(folder) >= value:
            Path(folder, "value.h").write_text(f"#define VALUE {folder}\n")
    output_of("cc", "-I1", "-I2", "-xc", "-", input="#include <value.h>\nint main() { return VALUE; }\n")
    assert value_of("./a.out") == value


def ninja_rebuilds_what_changed():
    race_for_a_value()
    Path("build.ninja").write_text("rule copy\n command = cp $in $out\nbuild out: copy in\n")
    for text in ("a", "b"):
        Path("in").write_text(text)
        assert "no work" not in output_of("ninja") and Path("out").read_text() == text
        assert "no work" in output_of("ninja")


def failure_is_repeated():
    race_for_a_value()
    done = subprocess.run(["cc", "-c", "missing.c"], capture_output=True, text=True)
    assert done.returncode == 1 and "missing.c" in done.stderr and not done.stdout


def output_is_read_too_early():
    Path("main.c").write_text("int main() {}\n")
    build = subprocess.Popen(["cc", "-c", "main.c"])
    assert Path("main.o").exists()
    build.wait()


def source_is_written_outside_the_lock():
    if not Path("main.c").exists():
        Path("main.c").write_text("int main() {}\n")
    with open("lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        output_of("cc", "main.c")


def output_is_used_outside_the_lock():
    rank = int(os.environ["RANK"])
    with open("lock", "w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.05)
        Path("main.c").write_text(f"rank{rank}\n")
        output_of("cc", "-E", "main.c", "-o", "main.i")
        fcntl.flock(lock, fcntl.LOCK_UN)
    assert f"rank{rank}" in Path("main.i").read_text(), "another rank's output"


os.chdir(tempfile.gettempdir())
globals()[sys.argv[1]]()
