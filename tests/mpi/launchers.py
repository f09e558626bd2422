"""Starts processes with a real launcher, on shared memory and loopback only."""

import contextlib
import os
import re
import shutil
import subprocess
from dataclasses import dataclass

import pytest

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
COMMANDS = {
    "openmpi": ["mpirun.openmpi" if shutil.which("mpirun.openmpi") else "mpirun"],
    "mpich": ["mpiexec.mpich", "-iface", "lo"],
    "srun-pmix": ["srun", "--overcommit", "--mpi=pmix"],
    "srun-pmi2": ["srun", "--overcommit", "--mpi=pmi2"],
}
LAUNCHER = os.environ.get("NCCL_SKEW_TEST_LAUNCHER", "openmpi")
# In a shell that a launcher started.
MY_NUMBER = "${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$SLURM_PROCID}}"

needs_launcher = pytest.mark.skipif(not shutil.which(COMMANDS[LAUNCHER][0]), reason=f"{LAUNCHER} is not installed")
# What only repeats a case with other input is left to `scripts/test mpi`.
thorough = pytest.mark.skipif("NCCL_SKEW_TEST_LAUNCHER" not in os.environ, reason="it runs in `scripts/test mpi`")


@dataclass
class Statistics:
    exchanges: int
    sent: int
    peak: int
    cpu: float
    threads: int


@contextlib.contextmanager
def started(count, *words, before=None, launcher=None, **variables):
    """`before` is a shell command that each process runs first."""
    shell = ["sh", "-c", f'{before} && exec "$@"', "sh"] if before else []
    with subprocess.Popen(
        [*(launcher or COMMANDS[LAUNCHER]), "-n", str(count), *shell, *map(str, words)],
        env={**os.environ, **OPEN_MPI, "UCX_TLS": "self,sm", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def ended(process):
    output, errors = process.communicate(timeout=120)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def launch(count, *words, status=0, **options):
    """A `status` of None is any failure."""
    with started(count, *words, **options) as process:
        done = ended(process)
    assert done.returncode != 0 if status is None else done.returncode == status, done.stderr
    return done


def statistics(done):
    """By process, from the lines that NCCL_SKEW_MPI_STATS=1 asks for."""
    lines = re.findall(
        r"process (\d+) of \d+ on \S+ (\d+) exchanges, (\d+) bytes sent, (\d+) bytes of peak memory, "
        r"([\d.]+) s of CPU, (\d+) threads?\n",
        done.stderr,
    )
    return [Statistics(int(a), int(b), int(c), float(d), int(e)) for _, a, b, c, d, e in sorted(lines)]
