"""Three replicas load one extension in their forward pass, each on its own thread, as DataParallel runs them.

rankle run --schedules 100 -- python loader_race.py installed
"""

from concurrent.futures import ThreadPoolExecutor

import extension
import torch

loader = extension.loader_from_arguments(__doc__)


def forward(batch: torch.Tensor) -> torch.Tensor:
    return batch * extension.load(loader).f()


with ThreadPoolExecutor(3, thread_name_prefix="replica") as replicas:
    output = torch.cat(list(replicas.map(forward, torch.ones(10, 1, 1, 1).chunk(3))))
assert output.flatten().tolist() == [2] * 10
