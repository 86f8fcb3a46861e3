"""Results for the report tests, written by hand so that they need no search."""

import json

import pytest

MARKUP = "<img src=x onerror=\"document.title='run'\"></script>]]>&amp;'``` [a](b) |*{0}\x1b[2J"


def deadlock(text="", steps=6):
    """Two ranks' threads wait for each other. `text` is added to every string that a program can choose."""
    stacks = [
        [{"function": f"transfer{text}", "file": f"src/bank{text}.cpp", "line": line, "source": f"lock({line});{text}"}]
        for line in (12, 31)
    ]
    trace = [
        {"index": i, "actor": i % 3, "kind": "lock", "call": "pthread_mutex_lock", "object": f"mutex {i % 50}{text}"}
        | {"stack": i % 2, "preempts": i % 3 == 2, "time": i * 1000}
        for i in range(steps)
    ]
    finding = {
        "kind": "deadlock",
        "summary": f"two threads wait for each other{text}",
        "replay_command": f"rankle replay out/1.schedule{text}",
        "actors": [
            {"name": f"main{text}"},
            {"name": f"worker{text}"},
            {"name": f"copies{text}", "stream": True, "rank": 1},
        ],
        "stacks": stacks,
        "steps": trace,
        "waits": [
            {"actor": a, "call": "pthread_mutex_lock", "object": f"mutex{text}", "blockers": [1 - a], "stack": a}
            | {"in_cycle": True}
            for a in (0, 1)
        ],
        "critical_pair": {"first": trace[1], "second": trace[2]},
        "rank_operations": [{"rank": r, "sequence": 1, "text": f"op {r}{text}", "differs": r == 1} for r in (0, 1)],
        "notes": [f"a note{text}"],
        "output": f"first line\n{text}\n",
    }
    return {"format": 1, "verdict": "fail", "command": [f"./bank{text}"], "schedules": 3, "findings": [finding]}


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def results(tmp_path):
    """results(name, text, steps, **fields) writes a folder with a deadlock, and returns it."""

    def write(folder="results", text="", steps=6, **fields):
        path = tmp_path / folder
        path.mkdir(parents=True)
        (path / "result.json").write_text(json.dumps(deadlock(text, steps) | fields))
        return path

    return write
