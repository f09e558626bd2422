"""One rank of a small PyTorch training job. It knows nothing of the plugin, and prints its timings as JSON."""

import argparse
import json
import os
import time

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.nn.functional import all_to_all_single
from torch.nn.parallel import DistributedDataParallel

LAYERS = 6
WARM_UP = 12  # DDP may be captured after 11 steps


class Dispatch(torch.nn.Module):
    """An all-to-all, which has a send to self, and a buffer, which DDP broadcasts: both upset NCCL's stamp rings."""

    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(()))

    def forward(self, tokens):
        return all_to_all_single(torch.empty_like(tokens), tokens * self.scale)


def build(parallel, device, width):
    torch.manual_seed(0)
    layers = [torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.Tanh()) for _ in range(LAYERS)]
    if parallel == "experts":
        layers.insert(LAYERS // 2, Dispatch())
    model = torch.nn.Sequential(*layers).to(device)
    if parallel != "fsdp":
        return DistributedDataParallel(model, bucket_cap_mb=4 * width * width / 2**20)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for module in (*layers, model):
        fully_shard(module, mesh=mesh)
    return model


def train(arguments, device):
    model = build(arguments.parallel, device, arguments.width)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(1 + dist.get_rank())
    batch = torch.randn(4 * arguments.width, arguments.width, device=device)

    def step():
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    for _ in range(WARM_UP):
        loss = step()
    if arguments.graphed:
        optimizer.zero_grad()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream(), capture_error_mode="thread_local"):
            loss = step()
    loss.item()
    times = [time.perf_counter()]
    for _ in range(arguments.steps):
        time.sleep(arguments.delay_ms / 1000)
        if arguments.graphed:
            graph.replay()
        else:
            loss = step()
        value = loss.item()
        times.append(time.perf_counter())
    return {"loss": value, "times": times}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parallel", choices=["ddp", "fsdp", "experts"])
    parser.add_argument("store", help="a new file, at which the ranks meet")
    parser.add_argument("--graphed", action="store_true")
    parser.add_argument("--cpu", action="store_true", help="on Gloo, to try this script where there is no GPU")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--delay-ms", type=float, default=0, help="before each step, as of a slow data loader")
    arguments = parser.parse_args()
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = torch.device("cpu") if arguments.cpu else torch.device("cuda", rank % torch.cuda.device_count())
    if not arguments.cpu:
        torch.cuda.set_device(device)
        torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
    backend = "gloo" if arguments.cpu else "nccl"
    dist.init_process_group(backend, init_method=f"file://{arguments.store}", rank=rank, world_size=size)
    print(json.dumps(train(arguments, device)), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
