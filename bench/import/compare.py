"""Sets `nccl-skew report` beside HolisticTraceAnalysis (HTA) on the same PyTorch traces. Exits with 1 on a miss."""

import argparse
import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

from make_traces import BUCKETS, RANKS, STRAGGLER, make_traces
from process_tree import Cost, measure

LEAST_MB = 500
LEAST_SPEEDUP = 20
LEAST_MEMORY_RATIO = 5
FORMS = ("json", "json.gz")


def megabytes(folder: Path) -> float:
    """Reads the files, so that both tools find them in the page cache."""
    return sum(len(file.read_bytes()) for file in folder.iterdir()) / 1e6


def ask_ours(tool: Path, folder: Path, steps: int) -> Cost:
    cost = measure([str(tool), "report", str(folder), "--format", "json"])
    report = json.loads(cost.output)
    found = [(finding["cause"], finding["ranks"]) for finding in report["findings"]]
    collectives = report["job"]["collectives"]
    if found != [("arrival_jitter", [STRAGGLER])] or collectives != steps * len(BUCKETS):
        raise SystemExit(f"nccl-skew found {found} in {collectives} collectives, but rank {STRAGGLER} is slow")
    return cost


def ask_hta(python: Path, folder: Path) -> Cost:
    cost = measure([str(python), str(Path(__file__).with_name("ask_hta.py")), str(folder)])
    answer = json.loads(cost.output.splitlines()[-1])
    if answer["stragglers"] != [STRAGGLER]:
        raise SystemExit(f"HTA found {answer['stragglers']}, but rank {STRAGGLER} is slow")
    return dataclasses.replace(cost, seconds=answer["seconds"], output=answer["versions"])


def median(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="a Python that has HTA")
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--traces", type=Path, default=Path("build/import-traces"), help="they are kept for next time")
    parser.add_argument("--steps", type=int, default=20, help="of 26 MB each")
    parser.add_argument("--runs", type=int, default=3, help="of each tool, in turns; the median counts")
    parser.add_argument("--form", choices=FORMS, help="only this one")
    arguments = parser.parse_args()

    job = arguments.traces / f"{arguments.steps}-steps"
    if not job.exists():
        unfinished = job.with_suffix(".tmp")
        shutil.rmtree(unfinished, ignore_errors=True)
        make_traces(unfinished / FORMS[0], unfinished / FORMS[1], arguments.steps)
        unfinished.rename(job)
    size = megabytes(job / FORMS[0])
    print(f"{RANKS} simulated ranks, {size:.0f} MB of JSON, {len(os.sched_getaffinity(0))} cores")
    met = size >= LEAST_MB
    for form in [arguments.form] if arguments.form else FORMS:
        print(f".{form}, {megabytes(job / form):.0f} MB", flush=True)
        runs = [
            (
                ask_ours(arguments.build / "bin/nccl-skew", job / form, arguments.steps),
                ask_hta(arguments.python, job / form),
            )
            for _ in range(arguments.runs)
        ]
        ours, theirs = (median(list(costs)) for costs in zip(*runs, strict=True))
        for name, cost in (("nccl-skew", ours), ("HTA", theirs)):
            print(f"  {name:10}{cost.seconds:7.2f} s{cost.cpu_seconds:8.2f} s of CPU{cost.peak_mib:8.1f} MiB")
        speedup, memory_ratio = theirs.seconds / ours.seconds, theirs.peak_mib / ours.peak_mib
        print(f"  {speedup:.1f} times as fast, in 1/{memory_ratio:.0f} of the memory; both named rank {STRAGGLER}")
        met = met and speedup >= LEAST_SPEEDUP and memory_ratio >= LEAST_MEMORY_RATIO
    print(f"HTA is {theirs.output}. Its time leaves out Python's start and imports; its CPU time has them.")
    target = f"{LEAST_SPEEDUP} times as fast in 1/{LEAST_MEMORY_RATIO} of the memory, on {LEAST_MB} MB or more"
    print(f"{'Met' if met else 'MISSED'}: {target}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
