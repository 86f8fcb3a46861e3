"""A graph that draws random numbers is captured and replayed, as PyTorch's manual shows."""

import torch

x = torch.ones(8, device="cuda")
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    torch.nn.functional.dropout(x)
torch.cuda.current_stream().wait_stream(side)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = torch.nn.functional.dropout(x)
for _ in range(2):
    graph.replay()
assert set(y.tolist()) <= {0, 2}
