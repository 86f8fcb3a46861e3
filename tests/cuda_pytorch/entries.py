"""Runs a function on the entries of PyTorch's operator database, under rankle.

An entry that ends rankle's run is recorded with rankle's reason, and the next run starts after it.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

LOG = os.environ.get("ENTRIES_LOG")  # Set under rankle.
if LOG and os.path.exists(f"{LOG}.errors"):
    os._exit(0)  # rankle runs a schedule that ends badly again, to explain it.
if LOG:
    sys.stderr = Path(f"{LOG}.errors").open("w", buffering=1)  # noqa: SIM115


def visit(select, examine):
    """Under rankle. `select` makes (entry, type's name) pairs from the database, and `examine` a record from each."""
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.testing._utils.freeze_rng_state = contextlib.nullcontext  # It would hide which entries draw random numbers.
    with open(LOG, "w", buffering=1) as log:
        for index, (entry, dtype) in list(enumerate(select(op_db)))[int(os.environ["ENTRIES_FIRST"]) :]:
            record = {"index": index, "name": entry.full_name, "dtype": dtype}
            print(json.dumps(record | {"ended": ""}), file=log)
            torch.manual_seed(0)
            record |= examine(entry, getattr(torch, dtype))
            torch.cuda.synchronize()
            print(json.dumps(record), file=log)


def collect(rankle, *options):
    """Runs this script again under rankle, and yields its records."""
    count, verdict = 0, None
    with tempfile.TemporaryDirectory() as folder:
        while verdict != "pass":
            log = Path(folder, f"{count}.log")
            limits = ["--gpus", "1", "--schedules", "1", "--no-shrink", "--max-steps", "4000000000", "--out", folder]
            environment = os.environ | {"ENTRIES_LOG": str(log), "ENTRIES_FIRST": str(count)}
            command = [rankle, "run", *limits, *options, "--", sys.executable, *sys.argv]
            subprocess.run(command, capture_output=True, env=environment)
            result = json.loads(Path(folder, "result.json").read_text())
            verdict = result["verdict"]
            records = {record["index"]: record for record in map(json.loads, log.read_text().splitlines())}
            if verdict != "pass" and not any("ended" in record for record in records.values()):
                sys.exit(Path(folder, "report.txt").read_text() + Path(f"{log}.errors").read_text())
            reason = result["findings"][0]["summary"] if result["findings"] else result["reason"]
            if "did not replay" in reason:
                reason = Path(f"{log}.errors").read_text()[-400:] or "a crash, or a finding"
            for record in records.values():
                yield record | {"ended": reason} if "ended" in record else record
            count += len(records)
