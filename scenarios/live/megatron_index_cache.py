"""A job is killed while it writes a dataset's index cache, and starts again."""

import importlib
import shutil

import numpy
import torch
from driver import FIXED, FOLDER, crash_and_restart, die, hook

torch.jit.script = torch.jit._script.script  # Megatron Core 0.16 expects it under this name.
builders = importlib.import_module("megatron.core.datasets.blended_megatron_dataset_builder")
gpt = importlib.import_module("megatron.core.datasets.gpt_dataset")


class Tokenizer:
    vocab_size, eod, pad, unique_identifiers = 16, 0, 1, "sixteen tokens"


def build() -> None:
    if FIXED and not (FOLDER / "whole").exists():
        shutil.rmtree(FOLDER / "cache", ignore_errors=True)
    config = gpt.GPTDatasetConfig(
        random_seed=0,
        sequence_length=8,
        path_to_cache=str(FOLDER / "cache"),
        split="1,0,0",
        tokenizer=Tokenizer(),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
    )
    train, *_ = builders.BlendedMegatronDatasetBuilder(gpt.MockGPTDataset, [4, 0, 0], lambda: True, config).build()
    assert len(train[0]["tokens"]) == 8
    (FOLDER / "whole").touch()


def work() -> None:
    hook(numpy.lib._npyio_impl.format, "write_array", before=lambda file, _: die() if "shuffle" in file.name else None)
    build()


gpt.MockGPTLowLevelDataset.size = 30
crash_and_restart(lambda: None, work, build)
