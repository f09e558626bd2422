"""One rank of a PyTorch job on Gloo that hangs, and then writes its Flight Recorder dump in both forms."""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

RANKS = 3


def step(fault, odd):
    if fault == "absent":
        return None if odd else dist.all_reduce(torch.ones(8), async_op=True)
    if fault == "order" and not odd:
        return dist.all_reduce(torch.ones(8), async_op=True)
    size = 4 if fault == "size" and odd else 8
    return dist.broadcast(torch.ones(size, dtype=torch.int32 if fault == "type" and odd else None), 0, async_op=True)


def main(fault, rank, folder):
    store = dist.FileStore(str(folder / "store"), RANKS)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    for _ in range(3):
        dist.all_reduce(torch.ones(8))
    # Gloo ends the process on a message of the wrong size, so there the sender never joins in.
    if rank > 0 or fault == "absent":
        step(fault, odd=rank == 1)
    time.sleep(0.5)
    (folder / f"pickle/trace_{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())
    (folder / f"json/trace_{rank}.json").write_bytes(torch._C._distributed_c10d._dump_fr_trace_json())
    store.set(f"dumped{rank}", "")
    store.wait([f"dumped{other}" for other in range(RANKS)])
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
