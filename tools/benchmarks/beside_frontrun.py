"""The pure Python bugs as frontrun takes them: beside_frontrun.py NAME. Run it with `frontrun python`.

It prints whether frontrun found the bug, after how many executions, and the seconds without the imports.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import frontrun

State = SimpleNamespace
Subject = tuple[Callable[[], State], Callable[[State, int], object], Callable[[State], bool], list[str]]


def in_folder(**more: object) -> State:
    return State(folder=Path(tempfile.mkdtemp()), **more)


def lazy_singleton() -> Subject:
    def work(state: State, _: int) -> None:
        if "kernel" not in state.cache:
            state.cache["kernel"] = object()
        state.seen.append(state.cache["kernel"])

    return lambda: State(cache={}, seen=[]), work, lambda state: state.seen[0] is state.seen[1], []


def pool_waits_on_itself() -> Subject:
    def work(state: State, index: int) -> None:
        state.pool.submit(lambda: state.pool.submit(pow, index, 2).result()).result()

    return lambda: State(pool=ThreadPoolExecutor(2)), work, lambda _: True, []


def shared_cache_file() -> Subject:
    def set_up() -> State:
        state = in_folder()
        (state.folder / "cache").write_text("{}")
        return state

    def work(state: State, index: int) -> None:
        cache, draft = state.folder / "cache", state.folder / f"draft{index}"
        draft.write_text(json.dumps({**json.loads(cache.read_text()), index: 128}))
        draft.replace(cache)

    return set_up, work, lambda state: len(json.loads((state.folder / "cache").read_text())) == 2, []


def datasets_umask() -> Subject:
    datasets: Any = __import__("datasets")
    datasets.disable_progress_bars()

    def set_up() -> State:
        os.umask(0o022)
        folder = tempfile.mkdtemp()
        datasets.Dataset.from_dict({"x": [1, 2]}).save_to_disk(folder)
        return State(data=datasets.load_from_disk(folder))

    def work(state: State, index: int) -> None:
        state.data.map(lambda row: {"y": row["x"] + index}, new_fingerprint=f"plus{index}")

    return set_up, work, lambda _: os.umask(0o022) == 0o022, ["datasets.arrow_dataset"]


def datasets_load_threads() -> Subject:
    datasets: Any = __import__("datasets")

    def set_up() -> State:
        if "_lock" in vars(datasets.utils.tqdm):
            del datasets.utils.tqdm._lock
        return in_folder()

    def work(state: State, index: int) -> None:
        (path := state.folder / f"{index}.txt").write_text("line\n")
        datasets.load_dataset("text", data_files=str(path), cache_dir=state.folder)

    return set_up, work, lambda _: True, ["tqdm.contrib.concurrent"]


def accelerate_empty_weights() -> Subject:
    torch: Any = __import__("torch")
    accelerate: Any = __import__("accelerate")
    original = torch.nn.Module.register_parameter

    def set_up() -> State:
        torch.nn.Module.register_parameter = original
        return State()

    def work(_: State, __: int) -> None:
        with accelerate.init_empty_weights():
            torch.nn.Linear(2, 2)

    return set_up, work, lambda _: not torch.nn.Linear(2, 2).weight.is_meta, ["accelerate.big_modeling"]


def torch_safe_globals() -> Subject:
    torch: Any = __import__("torch")
    path = Path(tempfile.mkdtemp()) / "checkpoint.pt"
    torch.save(argparse.Namespace(rate=1), path)

    def work(_: State, __: int) -> None:
        with torch.serialization.safe_globals([argparse.Namespace]):
            torch.load(path)

    return State, work, lambda _: True, ["torch._weights_only_unpickler"]


def main() -> None:
    set_up, work, holds, packages = globals()[sys.argv[1]]()
    began = time.perf_counter()
    workers = [lambda state: work(state, 0), lambda state: work(state, 1)]
    try:
        result = frontrun.explore(
            set_up, workers, holds, trace_packages=packages, reproduce_on_failure=0, total_timeout=30
        )
        outcome = f"{result.property_holds=}, {result.num_explored} executions: {(result.explanation or '')[:200]!r}"
    except Exception as error:
        outcome = f"raised {error!r:.200}"
    print(f"{sys.argv[1]}: {time.perf_counter() - began:.2f} s, {outcome}", flush=True)
    os._exit(0)  # A deadlocked pool would never be joined.


if __name__ == "__main__":
    main()
