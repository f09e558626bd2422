#!/usr/bin/env python3
"""What stamps cost NCCL's host code on the rig: with no plugin, an empty one, and ours with and without bursts."""

from __future__ import annotations

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/rig"))
from rig import Job, Rig  # noqa: E402

OPERATIONS_IN_A_STEP = 16
WARM_UP = 300  # steps, past the calls that are always stamped
FIGURES = (
    r"took (\S+) s and (\S+) s of CPU: (\S+) in the calling thread, (\S+) in NCCL's threads, (\S+) in the plugin's"
)


def measure(rig: Rig, settings: dict[str, str], steps: int) -> list[float]:
    """Microseconds for each all-reduce, as the mean of two ranks of one host."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"NCCL_SKEW_DIR": folder, "RIG_COMPUTE_US": "0", "RIG_WARM_UP": str(WARM_UP), **settings}
        run = rig.run(Job("tokens", steps=steps, ranks=2, ranks_per_host=2, env=env), Path(folder))
    ranks = re.findall(FIGURES, run.log)
    return [statistics.mean(map(float, both)) * 1e6 / steps / OPERATIONS_IN_A_STEP for both in zip(*ranks, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--nccl", type=Path, help="a libnccl.so.2, in place of the one that the rig was built with")
    parser.add_argument("--steps", type=int, default=1500, help="of 16 all-reduces of 4 bytes")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rig = Rig(options.build, options.nccl)
    ours = {"NCCL_PROFILER_PLUGIN": str(rig.build / "lib/libnccl-profiler-skew.so")}
    plugins = {
        "None": {"NCCL_PROFILER_PLUGIN": "none"},
        "Empty": {"NCCL_PROFILER_PLUGIN": str(next(rig.build.rglob("libnccl-profiler-empty.so")))},
        "Ours, stamping all": ours | {"NCCL_SKEW_BUDGET": "off"},
        "Ours": ours,
    }
    rounds = [[measure(rig, settings, options.steps) for settings in plugins.values()] for _ in range(options.rounds)]
    print("| Plugin | Time, µs | All CPU, µs | Calling thread | NCCL's threads | The plugin's threads |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, runs in zip(plugins, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | " + " | ".join(f"{statistics.median(all_):.1f}" for all_ in zip(*runs, strict=True)) + " |")


if __name__ == "__main__":
    main()
