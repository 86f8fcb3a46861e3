"""Two processes load and map one dataset, with one cache."""

import datasets
from driver import FOLDER, in_processes

datasets.disable_progress_bars()
(FOLDER / "lines.txt").write_text("a\nb\n")


def work(_: int) -> None:
    data = datasets.load_dataset("text", data_files=str(FOLDER / "lines.txt"), cache_dir=FOLDER)["train"]
    assert list(data.map(lambda row: {"text": row["text"].upper()})["text"]) == ["A", "B"]


in_processes(work)
