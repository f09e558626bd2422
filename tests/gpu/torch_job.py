"""Starts train.py's ranks. Each poses as a host of its own, so that they can share one GPU."""

import functools
import json
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

PYTHON = os.environ.get("NCCL_SKEW_TORCH_PYTHON", "python3")
LATE_RANK = 1  # rank 0's lateness would be taken for its logging
WAYS = ("profiler", "path", "preload", "net")
SETTINGS = {
    "NCCL_IB_DISABLE": "1",
    "NCCL_RAS_ENABLE": "0",
    "NCCL_SOCKET_IFNAME": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "TORCH_NCCL_ASYNC_ERROR_HANDLING": "0",  # which graph capture needs
}


def loading(way, build):
    """The variables for one of the ways in docs/reference/plugin.md."""
    library = str(build / "lib/libnccl-profiler-skew.so")
    path = {"LD_LIBRARY_PATH": ":".join(filter(None, [str(build / "lib"), os.environ.get("LD_LIBRARY_PATH")]))}
    return {
        "profiler": {"NCCL_PROFILER_PLUGIN": "skew", **path},
        "path": {"NCCL_PROFILER_PLUGIN": library},
        "preload": {"LD_PRELOAD": library},
        "net": {"NCCL_NET_PLUGIN": "skew", **path},
    }[way]


@functools.cache
def count_gpus():
    """None if there is no PyTorch."""
    command = [PYTHON, "-c", "import torch; print(torch.cuda.device_count())"]
    done = subprocess.run(command, capture_output=True, text=True)
    return int(done.stdout.split()[-1]) if done.returncode == 0 else None


@dataclass
class Timing:
    losses: list  # by rank
    seconds: float  # of all timed steps
    step_seconds: float  # their median


def train(words, env, ranks=2, delay_ms=0):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NCCL_")}
    with tempfile.TemporaryDirectory() as scratch:
        command = [PYTHON, Path(__file__).with_name("train.py"), words[0], f"{scratch}/store", *words[1:]]
        processes = []
        try:
            for rank in range(ranks):
                place = {"RANK": str(rank), "WORLD_SIZE": str(ranks), "NCCL_HOSTID": f"node{rank}"}
                own = [*command, f"--delay-ms={delay_ms if rank == LATE_RANK else 0}"]
                processes.append(subprocess.Popen(own, env=inherited | SETTINGS | env | place, stdout=subprocess.PIPE))
            outputs = [process.communicate(timeout=60)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
                process.wait()
    assert [process.returncode for process in processes] == [0] * ranks
    results = [json.loads(next(line for line in out.splitlines() if line.startswith(b"{"))) for out in outputs]
    times = results[0]["times"]
    steps = [later - earlier for earlier, later in pairwise(times)]
    return Timing([result["loss"] for result in results], times[-1] - times[0], statistics.median(steps))
