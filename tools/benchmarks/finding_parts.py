"""The parts of tools/bench that time how soon bugs are found, beside an older build.

They go by the wall clock, since the CPU time of an older build may leave out its workers.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from measuring import ROOT, Bench, Row, Words


def beside_older(bench: Bench, name: str, searches: Sequence[tuple[str, Words]], **environment: str) -> Iterator[Row]:
    if bench.older_build is None:
        yield name, "not run", "give --older-build"
        return
    older = replace(bench, build=bench.older_build)
    for what, option in (("found", "--no-shrink"), ("found, shrunk and explained", "")):
        before, now = 0.0, 0.0
        for seed in range(bench.repeats):
            for options, program in searches:
                flags = f"--seed {seed} {option} {options}"
                before += older.search(flags, *program, exit_status=1, **environment).wall / bench.repeats
                now += bench.search(flags, *program, exit_status=1, **environment).wall / bench.repeats
        yield f"{name}, {what}", f"{now:.1f} s", f"{now / before:.2f} x the older build ({before:.1f} s)"


def corpus(bench: Bench) -> Iterator[Row]:
    program = bench.build / "scenarios/corpus/corpus"
    bench.measure([program, "--list"])
    bugs = [line.split()[0] for line in bench.log().splitlines()]
    yield from beside_older(bench, "The corpus's bugs", [("", [program, bug, "bad"]) for bug in bugs])


def torch_scenarios(bench: Bench) -> Iterator[Row]:
    name = "The loader race and the skipped all-reduce"
    if bench.torch_python is None:
        yield name, "not run", "give --torch-python"
        return
    folder = ROOT / "scenarios/pytorch"
    searches = [
        ("", [bench.torch_python, folder / "loader_race.py", "installed"]),
        ("--ranks 2", [bench.torch_python, folder / "ddp_step.py", "skip"]),
    ]
    yield from beside_older(bench, name, searches, PATH=f"{Path(bench.torch_python).parent}:{os.environ['PATH']}")
