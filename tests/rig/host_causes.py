"""Plants each cause of a late host on the rig. As a program, it measures how often they are told apart."""

import argparse
import collections
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import HERE, Job, Rig

CAUSES = ["cpu_contention", "cpu_throttled", "io", "gc", "data_loader", "own_code"]


def cpu_controller():
    """The folder under which a cgroup with a CPU quota can be made, if there is one."""
    unified = Path("/sys/fs/cgroup/cgroup.subtree_control")
    root = unified.parent if unified.exists() and "cpu" in unified.read_text().split() else unified.parent / "cpu"
    return root if os.access(root / "cgroup.procs", os.W_OK) else None


@contextlib.contextmanager
def quota(period_ms):
    """A new cgroup that may use a third of a CPU."""
    folder = Path(tempfile.mkdtemp(prefix="nccl-skew-test-", dir=cpu_controller()))
    try:
        period = period_ms * 1000
        if (folder / "cpu.max").exists():
            (folder / "cpu.max").write_text(f"{period // 3} {period}")
        else:
            (folder / "cpu.cfs_period_us").write_text(str(period))
            (folder / "cpu.cfs_quota_us").write_text(str(period // 3))
        yield folder
    finally:
        subprocess.run(["timeout", "10", "sh", "-c", 'until rmdir "$0" 2> /dev/null; do sleep 0.1; done', folder])


def python_job(build, folder, cause, culprit, python=sys.executable, ranks=3, steps=30, **settings):
    env = {
        "NCCL_PROFILER_PLUGIN": "skew",
        "LD_LIBRARY_PATH": str(build / "lib"),
        "NCCL_SKEW_DIR": str(folder / "traces"),
        "NCCL_ALGO": "Ring",
        "PYTHONPATH": str(HERE.parents[1] / "python"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "RIG_CULPRIT": str(culprit),
    }
    env |= {f"RIG_{name.upper()}": str(value) for name, value in settings.items()}
    return Job(cause, steps, ranks, env=env, launcher=[python], program=HERE / "python_job.py")


def plant(rig, folder, cause, culprit, stall_ms=40, **more):
    """Returns the finding against the culprit, if there is one."""
    with quota(stall_ms * 3 // 2) if cause == "cpu_throttled" else contextlib.nullcontext() as cgroup:
        more |= {"cgroup": cgroup} if cgroup else {}
        rig.run(python_job(rig.build, folder, cause, culprit, stall_ms=stall_ms, **more), folder)
    report = subprocess.check_output([rig.build / "bin/nccl-skew", "report", folder / "traces", "--format", "json"])
    found = [f for f in json.loads(report)["findings"] if f["cause"] == "arrival_jitter" and f["ranks"] == [culprit]]
    return found[0] if found else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=10, help="cases of each cause")
    arguments = parser.parse_args()
    rig, draw = Rig(arguments.build), random.Random(arguments.seed)
    right = 0
    for cause in CAUSES:
        named = collections.Counter()
        for _ in range(arguments.each):
            case = {
                "culprit": draw.choice([1, 2]),
                "stall_ms": draw.randint(15, 80),
                "every": draw.choice([1, 1, 3, 5]),
            }
            with tempfile.TemporaryDirectory(dir=rig.build) as folder:
                finding = plant(rig, Path(folder), cause, **case)
            verdict = finding["host_cause"] if finding else "no finding"
            named[verdict] += 1
            if verdict != cause:
                print(f"  {case}: {verdict}")
        right += named[cause]
        print(cause, dict(named), flush=True)
    print(f"{right} of {len(CAUSES) * arguments.each} told apart")


if __name__ == "__main__":
    main()
