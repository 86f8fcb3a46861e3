"""Two jobs of a sweep start together, and log below one folder."""

from driver import FIXED, FOLDER, hook, in_processes, pause
from lightning.fabric.loggers import CSVLogger


def work(index: int) -> None:
    logger = CSVLogger(FOLDER, version=index if FIXED else None)
    logger.log_metrics({f"loss_of_job_{index}": 1.0}, step=0)
    logger.finalize("success")


hook(CSVLogger, "_get_next_version", after=pause)
in_processes(work)
logs = "".join(path.read_text() for path in FOLDER.glob("lightning_logs/*/metrics.csv"))
assert "loss_of_job_0" in logs and "loss_of_job_1" in logs, "the metrics of one job are lost"
