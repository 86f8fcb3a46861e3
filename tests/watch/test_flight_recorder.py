"""`rankle report` on Flight Recorder dumps.

PyTorch 2.14 wrote those in dumps/, with `python skips_a_collective.py dumps --no-stacks`.
"""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TORCH_PYTHONS = list(filter(None, os.environ.get("RANKLE_TORCH_PYTHON", "").split(":")))


def names_the_rank_that_skipped(rankle, folder):
    outcome = rankle("report", folder, "--check")
    assert outcome.status == 1, str(outcome)
    for words in (
        "rank 1 has not issued it",
        "gloo:all_reduce(1024 x Float), operation 3",
        "ranks 0, 2",
        "not issued <<",
    ):
        assert words in outcome.stdout
    return outcome.stdout


def edited(tmp_path, edit, protocol=2):
    for rank in range(3):
        dump = json.loads((HERE / f"dumps/json/trace_rank_{rank}").read_text())
        edit(rank, dump["entries"])
        (tmp_path / f"rank_{rank}.pkl").write_bytes(pickle.dumps(dump, protocol))
    return tmp_path


@pytest.mark.parametrize("form", ["pickle", "json"])
def test_stored_dumps(rankle, form):
    names_the_rank_that_skipped(rankle, HERE / "dumps" / form)


@pytest.mark.parametrize("python", TORCH_PYTHONS)
def test_fresh_dumps_with_stacks(rankle, tmp_path, python):
    version = subprocess.check_output(
        [python, "-c", "import importlib.metadata as m; print(m.version('torch'))"], text=True
    )
    if tuple(map(int, version.split(".")[:2])) < (2, 9):
        pytest.skip("gloo has no Flight Recorder in this PyTorch")
    subprocess.run([python, HERE / "skips_a_collective.py", tmp_path], check=True, timeout=300)
    report = names_the_rank_that_skipped(rankle, tmp_path / "pickle")
    assert "reduce_gradients at" in report
    assert "dist.all_reduce(torch.ones(1024))" in report


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_mismatch_with_stacks_in_any_pickle_protocol(rankle, tmp_path, protocol):
    def edit(rank, entries):
        entries[1]["frames"] = [{"name": "step", "filename": "train.py", "line": 70_000 + rank}]
        entries[1]["input_sizes"] = [[256 if rank == 2 else 1024]]

    report = rankle("report", edited(tmp_path, edit, protocol)).stdout
    assert report.startswith("collective-mismatch: rank 2 issued gloo:all_reduce(256 x Float) as operation 2")
    assert "step at train.py:70002" in report


def test_ranks_that_agree_pass(rankle, tmp_path):
    def edit(_, entries):
        del entries[2:]

    assert rankle("report", edited(tmp_path, edit), "--check").status == 0


def test_a_cut_off_dump_is_named_and_the_rest_is_used(rankle, tmp_path):
    folder = shutil.copytree(HERE / "dumps/pickle", tmp_path / "dumps")
    os.truncate(folder / "trace_rank_2", 300)
    report = rankle("report", folder).stdout
    for words in ("trace_rank_2 is cut off", "no usable file from rank 2", "rank 1 has not issued"):
        assert words in report


def test_a_pickle_that_calls_code_is_refused(rankle, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "trace_rank_0").write_bytes(pickle.dumps({"version": "2.10", "entries": [MakesFolder()]}))
    outcome = rankle("report", tmp_path, "--check")
    assert outcome.status == 3
    assert "holds more than plain data" in outcome.stdout
    assert not (tmp_path / "made").exists()
