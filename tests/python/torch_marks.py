"""Trains a little with nccl_skew.torch attached, and prints its marks and losses: torch_marks.py HOW."""

import copy
import io
import json
import sys
import warnings

import nccl_skew.torch
import torch
from nccl_skew._marks import BEGIN, STEP, marks
from torch.utils.checkpoint import checkpoint


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)

    def forward(self, batch):
        hidden = checkpoint(self.first, batch, use_reentrant=False) if how == "recomputed" else self.first(batch)
        return {"out": self.second(hidden)}


def note(kind, name, number):
    if kind in (STEP, BEGIN) and name != b"gc":
        seen.append(number if kind == STEP else name.decode())


def count_graphs(graph, _inputs):
    graphs.append(graph)
    return graph.forward


how, seen, graphs, losses = sys.argv[1], [], [], []
marks.plugin = note
torch.manual_seed(0)
model = plain = Model()
optimizers = [torch.optim.SGD(layer.parameters(), lr=0.1) for layer in (model.first, model.second)]
if how == "compiled":
    model = torch.compile(model, backend=count_graphs, fullgraph=True)
if how == "ddp":
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = torch.nn.parallel.DistributedDataParallel(model)
warnings.simplefilter("error", UserWarning)
if how != "detached":
    nccl_skew.torch.attach(model if how == "given" else None, step=7)
for batch in torch.utils.data.DataLoader(torch.ones(4, 4)):
    if how == "counted":
        nccl_skew.step(100 + len(losses))
    loss = torch.nn.MSELoss()(model(batch)["out"], torch.zeros(1, 1))
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
    losses.append(loss.item())
torch.save(copy.deepcopy(plain), io.BytesIO())
nccl_skew.torch.detach()
left = len(plain._forward_hooks) + len(torch.nn.modules.module._global_forward_hooks)
print(json.dumps({"marks": seen, "losses": losses, "graphs": len(graphs), "hooks_left": left}))
