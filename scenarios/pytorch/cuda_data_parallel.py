"""The reported loader race: DataParallel around a module that builds an extension in its forward pass.

rankle run --gpus 3 -- python cuda_data_parallel.py installed
"""

import extension
import torch

loader = extension.loader_from_arguments(__doc__)


class Doubler(torch.nn.Module):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        module = loader.load_inline(name="jit_extension", cpp_sources="int f() {return 2;}", functions=["f"])
        factor: int = module.f()
        return x * factor


output = torch.nn.DataParallel(Doubler().cuda())(torch.ones([10, 1, 1, 1], device="cuda"))
print(output.flatten().tolist())
assert output.flatten().tolist() == [2] * 10
