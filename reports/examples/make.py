"""Makes the example reports in this folder, and the picture in the README. It needs a build with CUDA, and Chromium."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
RANKLE = ROOT / "build/bin/rankle"
sys.path.insert(0, str(ROOT / "tests/reports"))

from browser import Browser  # noqa: E402

RUNS = {
    "loader-race": "-- build/scenarios/loader_threads racy",
    "autotuner-stall": "--gpus 2 --fault stuck-collective:nth=1 -- build/scenarios/autotuner_ranks stalling",
}


def make_paths_relative(out: Path) -> None:
    for file in out.glob("*.json"):
        text = file.read_text().replace(f"{out}/", "rankle-out/").replace(f"{ROOT}/", "")
        # A compiler cache may hand over objects that were built in another checkout.
        file.write_text(re.sub(r'"file": ?"[^"]*/(fixtures|scenarios)/', r'"file":"\1/', text))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in RUNS.items():
            out = Path(folder) / name
            search = subprocess.run(
                [RANKLE, "run", "--out", out, *arguments.split()], cwd=ROOT, capture_output=True, check=False
            )
            if search.returncode != 1:
                sys.exit(f"{name} gave no finding:\n{(search.stdout + search.stderr).decode()}")
            make_paths_relative(out)
            for suffix in (".txt", ".html"):
                subprocess.run([RANKLE, "report", out, "-o", HERE / f"{name}{suffix}"], check=True)
        browser = Browser("chromium", Path(folder) / "profile")
        browser.open(HERE / "loader-race.html")
        browser.screenshot(HERE / "loader-race.png", most_height=1150)
        browser.close()


if __name__ == "__main__":
    main()
