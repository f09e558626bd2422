"""PyTorch profiler traces of a simulated data-parallel job, in which one rank's GPU is slow.

The layout is the profiler's own. The mix is that of a real trace of a convolutional network under DDP: a step has about
13,600 events of 240 bytes, of which 35% are operators, 22% runtime calls, 34% flow arrows, 7% kernels and 3% copies.
Seven of its kernels are NCCL's.
"""

import gzip
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

RANKS = 8  # with more, HTA first parses one file under tracemalloc, which would be to its cost
STRAGGLER = 5
SLOWDOWN = 1.15
LAYERS = 900  # compute kernels in a step
BUCKETS = range(419, LAYERS, 80)  # the layers that an all-reduce follows
# Microseconds.
START = 4_458_676_400_000.0
HOST_PACE = 120.0
GPU_PACE = 160.0
TRANSFER = 2500.0

OPERATORS = [
    f"{prefix}{name}"
    for name in ("conv2d", "batch_norm", "relu_", "add_", "empty", "view", "as_strided", "mul", "copy_", "linear")
    for prefix in ("aten::", "aten::_", "aten::cudnn_", "aten::native_", "autograd::engine::evaluate_function: ")
]
CALLS = ["cudaEventRecord", "cudaStreamIsCapturing", "cudaStreamGetPriority", "cudaDeviceGetStreamPriorityRange"]
KERNELS = [
    f"void at::native::vectorized_elementwise_kernel<{width}, at::native::{functor}, at::detail::Array<char*, {count}> "
    f">(int, at::native::{functor}, at::detail::Array<char*, {count}>)"
    for name in ("Add", "Mul", "Div", "Clamp", "Threshold", "Fill", "Copy", "Sqrt")
    for functor in [f"UnaryFunctor<float, at::native::{name}Functor<float> >"]
    for width in (1, 2, 4)
    for count in (1, 2, 3)
]
# HTA knows NCCL's kernels only by the names that they had before NCCL 2.19.
ALL_REDUCE = "ncclKernel_AllReduce_RING_LL_Sum_float(ncclDevComm*, unsigned long, ncclWork*)"
GEOMETRY = (
    '      "registers per thread": 40,      "shared memory": 400,      "blocks per SM": 4.740741,'
    '      "warps per SM": 75.851852,      "grid": [512, 1, 1],      "block": [512, 1, 1],'
    '      "est. achieved occupancy %": 75'
)
COLLECTIVE = (
    ', "Collective name": "allreduce", "In msg nelems": 6563840, "Out msg nelems": 6563840, '
    f'"Group size": {RANKS}, "dtype": "Float", "In split size": "[]", "Out split size": "[]", '
    f'"Process Group Name": "0", "Process Group Description": "default_pg", '
    f'"Process Group Ranks": "{list(range(RANKS))}"'
)


@dataclass
class Step:
    start: float
    end: float
    paces: list[float]  # of each rank's GPU
    arrivals: list[list[float]]  # by bucket and rank
    finishes: list[float]  # by bucket


def plan_step(start: float, draw: random.Random) -> Step:
    paces = [GPU_PACE * draw.uniform(1, 1.002) * (SLOWDOWN if rank == STRAGGLER else 1) for rank in range(RANKS)]
    arrivals, finishes, free = [], [], start
    for layer in BUCKETS:
        arrivals.append([max(free, start + 200 + (layer + 1) * pace) for pace in paces])
        finishes.append(max(arrivals[-1]) + TRANSFER * draw.uniform(1, 1.01))
        free = finishes[-1] + 10
    return Step(start, free + 3000, paces, arrivals, finishes)


class RankWriter:
    """Gives one rank's events as text."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.pid = 2_910_249 + rank
        self.draw = random.Random(rank)
        self.external = 0
        self.correlation = 30_000

    def span(self, category: str, name: str, lane: tuple[int, int], ts: float, dur: float, arguments: str) -> str:
        return (
            f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {lane[0]}, "tid": {lane[1]},\n'
            f'    "ts": {ts:.3f}, "dur": {dur:.3f},\n'
            f'    "args": {{\n      "External id": {self.external},{arguments}\n    }}\n  }},\n'
        )

    def arrow(self, phase: str, category: str, lane: tuple[int, int], ts: float) -> str:
        binding = ', "bp": "e"' if phase == "f" else ""
        return (
            f'  {{\n    "ph": "{phase}", "id": {self.correlation}, "pid": {lane[0]}, "tid": {lane[1]}, '
            f'"ts": {ts:.3f},\n    "cat": "{category}", "name": "{category}"{binding}\n  }},\n'
        )

    def operator(self, category: str, name: str, ts: float, dur: float) -> str:
        self.external += 1
        arguments = f'"Record function id": {self.external}, "Ev Idx": {self.external - 1}'
        return self.span(category, name, (self.pid, self.pid), ts, dur, arguments)

    def call(self, name: str, ts: float, phase: str) -> str:
        self.correlation += 1
        lane = (self.pid, self.pid)
        arguments = f'      "cbid": 211, "correlation": {self.correlation}'
        event = self.span("cuda_runtime", name, lane, ts, self.draw.uniform(1, 6), arguments)
        return event + self.arrow(phase, "ac2g", lane, ts)

    def work(self, category: str, name: str, stream: int, called: float, ts: float, dur: float, more: str) -> str:
        call = self.call("cudaLaunchKernel" if category == "kernel" else "cudaMemcpyAsync", called, "s")
        arguments = (
            f'      "queued": 0, "device": {self.rank}, "context": 1,'
            f'      "stream": {stream}, "correlation": {self.correlation},{more}'
        )
        lane = (self.rank, stream)
        return self.span(category, name, lane, ts, dur, arguments) + self.arrow("f", "ac2g", lane, ts) + call

    def events(self, number: int, step: Step) -> Iterator[str]:
        noise, pace = self.draw.uniform, step.paces[self.rank]
        yield self.operator("user_annotation", f"ProfilerStep#{number}", step.start, step.end - step.start - 1)
        for layer in range(LAYERS):
            host = step.start + 10 + layer * HOST_PACE + noise(0, 5)
            gpu = step.start + 200 + layer * pace
            for depth in range(6 if layer % 3 == 0 else 5):
                name = OPERATORS[(layer * 7 + depth * 11) % len(OPERATORS)]
                yield self.operator("cpu_op", name, host + depth * 3 + noise(0, 2), 80 - depth * 6 - noise(0, 1))
            for call in range(1 if layer % 8 == 0 else 2):
                yield self.call(CALLS[(layer + call) % len(CALLS)], host + 20 + call * 8, "f")
            kernel = KERNELS[layer * 5 % len(KERNELS)]
            yield self.work("kernel", kernel, 7, host + 40, gpu, pace * noise(0.85, 0.9), GEOMETRY)
            if layer % 5 < 2:
                more = f'      "bytes": 37632, "memory bandwidth (GB/s)": {noise(10, 20)}'
                name = "Memcpy DtoD (Device -> Device)"
                yield self.work("gpu_memcpy", name, 7, host + 50, gpu + pace * 0.92, noise(2, 3), more)
            if layer % 5 == 0:
                yield "".join(self.arrow(phase, "fwdbwd", (self.pid, self.pid), host) for phase in "sf")
            if layer in BUCKETS:
                bucket = BUCKETS.index(layer)
                arrival = step.arrivals[bucket][self.rank]
                length = step.finishes[bucket] + noise(0, 3) - arrival
                yield self.operator("user_annotation", "nccl:all_reduce", host + 85, 25)
                yield self.work("kernel", ALL_REDUCE, 40, host + 95, arrival, length, GEOMETRY + COLLECTIVE)

    def text(self, steps: list[Step]) -> Iterator[str]:
        group = {"pg_name": "0", "pg_desc": "default_pg", "pg_size": RANKS, "ranks": list(range(RANKS))}
        placement = {"backend": "nccl", "rank": self.rank, "world_size": RANKS, "pg_count": 1, "pg_config": [group]}
        gpus = [{"id": gpu, "name": "Simulated GPU", "numSms": 108} for gpu in range(RANKS)]
        yield f'\n{{\n  "schemaVersion": 1,\n  "deviceProperties": {json.dumps(gpus)},\n'
        yield f'  "distributedInfo": {json.dumps(placement)},\n  "traceEvents": [\n'
        for number, step in enumerate(steps, 1):
            yield "".join(self.events(number, step))
        end = {"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": round(steps[-1].end, 3)}
        yield f'  {json.dumps(end)}\n  ],\n  "traceName": "rank{self.rank}.json",\n  "displayTimeUnit": "ms",\n'
        yield '  "baseTimeNanoseconds": 1711964646000000000\n}\n'


def make_traces(plain: Path, packed: Path, steps: int) -> None:
    """Writes the same traces into two new folders, the second with gzip."""
    draw = random.Random(1)
    plan = [plan_step(START, draw)]
    while len(plan) < steps:
        plan.append(plan_step(plan[-1].end, draw))
    plain.mkdir(parents=True)
    packed.mkdir(parents=True)
    for rank in range(RANKS):
        name = f"rank{rank}.pt.trace.json"
        with (plain / name).open("w") as first, gzip.open(packed / f"{name}.gz", "wt", compresslevel=6) as second:
            for piece in RankWriter(rank).text(plan):
                first.write(piece)
                second.write(piece)
