"""Measures how long headless Chromium takes to open the HTML report of a long trace, and to show all its steps."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/reports"))

from browser import Browser  # noqa: E402

SHOW_ALL_AND_PAINT = """new Promise((resolve) => {
  document.querySelectorAll('.toolbar button')[1].click();
  requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
})"""


def long_result(steps: int) -> object:
    frames = [{"function": f"caller{depth}", "file": "src/program.cpp", "line": depth + 1} for depth in range(20)]
    finding = {
        "summary": "a long trace",
        "actors": [{"name": f"thread {i}", "rank": i // 4} for i in range(16)],
        "stacks": [
            [{"function": "work", "file": "src/work.cpp", "line": i + 1, "source": "work();"}, *frames]
            for i in range(500)
        ],
        "steps": [
            {
                "index": i,
                "actor": i * i // 7 % 16,
                "call": "pthread_mutex_lock",
                "object": f"mutex {i % 5000}",
                "stack": i % 500,
            }
            for i in range(steps)
        ],
    }
    return {"format": 1, "verdict": "fail", "findings": [finding]}


def cpu_seconds(browser: Browser) -> float:
    """Of all the browser's processes."""
    session, browser.session = browser.session, {}
    processes = browser.send("SystemInfo.getProcessInfo")["processInfo"]
    browser.session = session
    return float(sum(process["cpuTime"] for process in processes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rankle", default=str(ROOT / "build/bin/rankle"))
    parser.add_argument("--steps", type=int, default=100_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "result.json").write_text(json.dumps(long_result(args.steps)))
        page = folder / "report.html"
        subprocess.run([args.rankle, "report", folder, "-o", page], check=True)
        browser = Browser("chromium", folder / "profile")
        for _ in range(3):
            before = cpu_seconds(browser)
            browser.open(page)
            seconds = browser.value(SHOW_ALL_AND_PAINT) / 1000
            cpu = cpu_seconds(browser) - before
            print(f"{args.steps:,} steps, {page.stat().st_size / 1e6:.1f} MB: {seconds:.2f} s, {cpu:.2f} s of CPU")
        browser.close()


if __name__ == "__main__":
    main()
