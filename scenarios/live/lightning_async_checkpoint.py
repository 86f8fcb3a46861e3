"""A trainer keeps its latest checkpoint only, and saves in the background."""

from typing import Any

import lightning
import torch
from driver import FIXED, FOLDER, hook, pause
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import AsyncCheckpointIO


class Model(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return self.layer(batch).sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


class InOrder(AsyncCheckpointIO):  # type: ignore[misc]
    def remove_checkpoint(self, *arguments: Any) -> None:
        self._executor.submit(super().remove_checkpoint, *arguments)


hook(torch, "save", after=pause)
lightning.Trainer(
    accelerator="cpu",
    max_steps=2,
    logger=False,
    enable_progress_bar=False,
    enable_model_summary=False,
    callbacks=[ModelCheckpoint(FOLDER / "checkpoints", every_n_train_steps=1, save_top_k=1)],
    plugins=[InOrder() if FIXED else AsyncCheckpointIO()],
).fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 2)))
kept = sorted(path.name for path in (FOLDER / "checkpoints").iterdir())
assert len(kept) == 1, f"save_top_k=1 has kept {kept}"
