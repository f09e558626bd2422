#!/usr/bin/env python3
"""Measures what the plugin adds to an all-reduce on real GPUs: with no plugin, an empty one, and ours."""

from __future__ import annotations

import argparse
import json
import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

PLUGINS = ("none", "empty", "skew")
MODES = ("eager", "graph")
SIZES = [8 * 4**i for i in range(13)]  # 8 B to 128 MiB

Samples = dict[str, list[float]]  # nanoseconds, by "MODE BYTES"


class BenchError(Exception):
    pass


@dataclass
class Row:
    mode: str
    bytes: int
    median_ns: dict[str, float]  # by plugin
    p99_ns: dict[str, float]
    noise_ns: float | None  # the range of the medians of the rounds with no plugin


def percentile(values: list[float], share: float) -> float:
    """The least value that this share of them does not exceed."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def slowest(ranks: list[Samples]) -> Samples:
    """A collective takes as long as its slowest rank."""
    return {key: [max(times) for times in zip(*(rank[key] for rank in ranks), strict=True)] for key in ranks[0]}


def summarise(rounds: dict[str, list[Samples]]) -> list[Row]:
    rows = []
    for key in rounds["none"][0]:
        mode, size = key.split()
        pooled = {plugin: [ns for samples in rounds[plugin] for ns in samples[key]] for plugin in PLUGINS}
        medians = [statistics.median(samples[key]) for samples in rounds["none"]]
        rows.append(
            Row(
                mode,
                int(size),
                {plugin: statistics.median(values) for plugin, values in pooled.items()},
                {plugin: percentile(values, 0.99) for plugin, values in pooled.items()},
                max(medians) - min(medians) if len(medians) > 1 else None,
            )
        )
    return rows


def table(rows: list[Row]) -> str:
    def size(count: int) -> str:
        unit = max(i for i in range(3) if count % 1024**i == 0)
        return f"{count // 1024**unit} {('B', 'KiB', 'MiB')[unit]}"

    def cells(by_plugin: dict[str, float]) -> list[str]:
        base = by_plugin["none"]
        added = [by_plugin[plugin] - base for plugin in PLUGINS[1:]]
        return [f"{base / 1e3:.2f}", *(f"{ns / 1e3:+.2f} ({ns / base:+.1%})" for ns in added)]

    lines = [["Launch", "Size", "Median, µs", "Empty", "Ours", "p99, µs", "Empty", "Ours", "Noise, µs"], ["---"] * 9]
    for row in rows:
        noise = "-" if row.noise_ns is None else f"{row.noise_ns / 1e3:.2f}"
        lines.append([row.mode, size(row.bytes), *cells(row.median_ns), *cells(row.p99_ns), noise])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("| " + " | ".join(map(str.rjust, line, widths)) + " |" for line in lines)


def run_together(commands: list[list[str]], log: Path, timeout: float) -> None:
    """One rank's failure would leave the others waiting for ever, so it ends them."""
    deadline = time.monotonic() + timeout
    processes: list[subprocess.Popen[bytes]] = []
    try:
        with log.open("w") as output:
            for command in commands:
                processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output))
        while None in (statuses := [process.poll() for process in processes]) and not any(statuses):
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()
    if any(status != 0 for status in statuses):
        why = "failed" if any(statuses) else f"took more than {timeout:g} s"
        raise BenchError(f"the workload {why}:\n{log.read_text(errors='replace')[-3000:]}")


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.build: Path = options.build.resolve()
        self.facts: dict[str, int] = {}
        for name in (
            "bin/bench-overhead",
            "bin/nccl-skew",
            "lib/libnccl-profiler-skew.so",
            "bench/libnccl-profiler-empty.so",
        ):
            if not (self.build / name).exists():
                raise BenchError(
                    f"{self.build / name} is missing; build the target bench-overhead, with NCCL and CUDA at hand"
                )

    def commands(self, plugin: str, folder: Path) -> list[list[str]]:
        options = self.options
        paths = [self.build / "lib", self.build / "bench", os.environ.get("LD_LIBRARY_PATH")]
        # The variables are on the command line, so that no launcher has to forward them.
        variables = [
            f"LD_LIBRARY_PATH={':'.join(str(path) for path in paths if path)}",
            f"NCCL_PROFILER_PLUGIN={plugin}",
            f"NCCL_SKEW_DIR={folder / 'traces'}",
            "NCCL_ALLGATHERV_ENABLE=0",
        ]
        counts = [options.warmup, options.samples, options.batch, *options.sizes]
        workload = [str(self.build / "bin/bench-overhead"), str(folder), *map(str, counts)]
        if options.launcher:
            return [[*shlex.split(options.launcher), "env", *variables, *workload]]
        return [
            ["env", f"RANK={rank}", f"LOCAL_RANK={rank}", f"WORLD_SIZE={options.gpus}", *variables, *workload]
            for rank in range(options.gpus)
        ]

    def check_trace(self, folder: Path) -> None:
        """A plugin that drops its records would look cheap."""
        options = self.options
        command = [str(self.build / "bin/nccl-skew"), "report", str(folder / "traces"), "--format", "json"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise BenchError(f"our plugin left no usable trace: {done.stderr}")
        job = json.loads(done.stdout)["job"]
        made = len(MODES) * len(options.sizes) * (options.warmup + options.samples) * options.batch
        for name, count in (
            ("collectives_made", made),
            ("collectives_recorded", job["collectives"]),
            ("dropped_records", job["dropped_records"]),
        ):
            self.facts[name] = self.facts.get(name, 0) + count

    def run(self, plugin: str) -> Samples:
        with tempfile.TemporaryDirectory(prefix="nccl-skew-overhead-", dir=self.options.dir) as name:
            folder = Path(name).resolve()
            run_together(self.commands(plugin, folder), folder / "log", self.options.timeout)
            ranks = [json.loads(path.read_text()) for path in folder.glob("*.json")]
            if not ranks or len(ranks) != ranks[0]["ranks"]:
                raise BenchError(f"only {len(ranks)} ranks left results; --dir must be shared by every host")
            for rank in ranks:
                if rank["profiler"] != plugin:
                    raise BenchError(f"the profiler should be {plugin}, but NCCL {rank['nccl']} has {rank['profiler']}")
            if plugin == "skew":
                self.check_trace(folder)
        self.facts |= {"ranks": len(ranks), "nccl": ranks[0]["nccl"]}
        return slowest([rank["ns"] for rank in ranks])


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--gpus", type=positive, help="start this many ranks on this host, one for each GPU")
    where.add_argument("--launcher", help='start the ranks with this, such as "srun -N2 --ntasks-per-node 8"')
    parser.add_argument("--build", type=Path, default=Path("build/release"), help="the build folder")
    parser.add_argument(
        "--dir", type=Path, default=Path(), help="where traces and results pass through (default: here)"
    )
    parser.add_argument("--sizes", type=positive, nargs="+", default=SIZES, metavar="BYTES")
    parser.add_argument("--rounds", type=positive, default=6, help="runs with each plugin (default: 6)")
    parser.add_argument("--samples", type=positive, default=500, help="of each size and launch in a run (default: 500)")
    parser.add_argument("--warmup", type=positive, default=50, help="samples that are thrown away first (default: 50)")
    parser.add_argument("--batch", type=positive, default=1, help="all-reduces back to back in a sample (default: 1)")
    parser.add_argument("--timeout", type=positive, default=900, help="seconds for one run (default: 900)")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    options.sizes = sorted(set(options.sizes))
    if options.gpus == 1:
        parser.error("--gpus: a lone rank makes no collective; give 2 or more")
    if any(size % 4 for size in options.sizes):
        parser.error("--sizes: each must be a multiple of 4, the size of a float")
    return options


def main() -> None:
    options = parse_options()
    bench = Bench(options)
    rounds: dict[str, list[Samples]] = {plugin: [] for plugin in PLUGINS}
    for number in range(options.rounds):
        # Each plugin goes first in turn, so that a machine that warms up favours none.
        for plugin in PLUGINS[number % 3 :] + PLUGINS[: number % 3]:
            print(f"round {number + 1} of {options.rounds}: {plugin}", file=sys.stderr)
            rounds[plugin].append(bench.run(plugin))
    rows = summarise(rounds)
    facts = bench.facts | {"samples": options.rounds * options.samples, "batch": options.batch}
    print("NCCL {nccl}, {ranks} ranks, {samples} samples of each, in batches of {batch}.".format(**facts))
    print(f"\n{table(rows)}\n")
    print("Ours recorded {collectives_recorded} of {collectives_made} collectives.".format(**facts))
    print(f"It dropped {facts['dropped_records']} records.")
    if options.json:
        options.json.write_text(json.dumps(facts | {"rows": [asdict(row) for row in rows]}, indent=2) + "\n")
    if facts["collectives_recorded"] != facts["collectives_made"] or facts["dropped_records"]:
        raise BenchError("the trace is not whole, so these figures understate what recording costs")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"run.py: {error}")
