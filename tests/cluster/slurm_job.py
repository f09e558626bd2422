"""A batch job's body: real NCCL on the rig, with a rank for each node that Slurm gave it.

slurm_job.py BUILD TRACES FAULTY. While the file FAULTY names a node, that node launches late."""

import os
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "rig"))
from rig import Job, Rig

build, traces, faulty = map(Path, sys.argv[1:])
nodes = subprocess.check_output(["scontrol", "show", "hostnames"], text=True).split()
env = {name: value for name, value in os.environ.items() if name.startswith("SLURM_JOB_")}
env |= {"NCCL_PROFILER_PLUGIN": "skew", "LD_LIBRARY_PATH": str(build / "lib"), "NCCL_SKEW_DIR": str(traces)}
job = Job(
    ranks=len(nodes),
    steps=16,
    env=env,
    host_env={rank: {"NCCL_HOSTID": node} for rank, node in enumerate(nodes)},
    # Beside a step's work, this machine's noise is no finding.
    late_host_us={rank: 250_000 if node == faulty.read_text() else 100_000 for rank, node in enumerate(nodes)},
)
Rig(build).run(job, traces)
