import os
import re
import signal
import subprocess

import pytest
from launchers import LAUNCHER, MY_NUMBER, launch, needs_launcher, statistics, thorough

pytestmark = needs_launcher
under_slurm = pytest.mark.skipif(not LAUNCHER.startswith("srun"), reason="it runs in `scripts/test mpi`")
# srun reports the highest status, which is that of a task it had to kill.
BROKEN = None if LAUNCHER.startswith("srun") else 1


@pytest.fixture
def program(build):
    return build / "bin/exchange-parcels"


def finished(done):
    return sorted(done.stdout.splitlines())


@pytest.mark.parametrize("count", [2, 5])
def test_parcels_of_every_size_arrive(program, count):
    done = launch(count, program, "mixed", 25, NCCL_SKEW_MPI_STATS="1")
    assert finished(done) == [f"{me} of {count} done" for me in range(count)]
    shares = statistics(done)
    assert [share.exchanges for share in shares] == [25] * count
    assert all(share.sent > 1_000_000 for share in shares)
    assert sum(share.threads for share in shares) <= max(count, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize("size", [70_000_001, pytest.param(2**31 + 12_345, marks=thorough)])
def test_a_large_parcel_arrives_and_is_not_copied(program, size):
    shares = statistics(launch(2, program, "large", size, NCCL_SKEW_MPI_STATS="1"))
    assert shares[1].sent >= size
    assert all(size < share.peak < size + 60e6 for share in shares)


@pytest.mark.parametrize("scenario", ["slow", pytest.param("slow-to-end", marks=thorough)])
def test_a_slow_process_is_waited_for_without_spinning(program, scenario):
    done = launch(2, program, scenario, 4, NCCL_SKEW_MPI_TIMEOUT="3", NCCL_SKEW_MPI_STATS="1")
    assert finished(done) == ["0 of 2 done", "1 of 2 done"]
    assert statistics(done)[0].cpu < 1


def test_a_failure_ends_every_process_with_its_status(program):
    done = launch(4, program, "fail", 2, status=2)
    assert re.findall("nccl-skew: process (.*) on .*: (.*)", done.stderr) == [("1 of 4", "it went wrong")]
    assert set(finished(done)) == {"cleaned up"} and len(finished(done)) >= 4


def test_a_process_that_leaves_early_is_named(program):
    assert re.search("process 1 of 3 on .*: it ended while", launch(3, program, "leave", status=1).stderr)


@thorough
def test_a_stopped_process_is_named(program):
    done = launch(4, program, "signal", int(signal.SIGSTOP), status=BROKEN, NCCL_SKEW_MPI_TIMEOUT="3")
    assert re.search(r"process 2 of 4 on \S+: process 1 on \S+ has not been heard from for 3 s", done.stderr)
    assert "done" not in done.stdout


@thorough
def test_a_killed_process_ends_the_run(program):
    done = launch(4, program, "signal", int(signal.SIGKILL), status=None, NCCL_SKEW_MPI_TIMEOUT="3")
    assert "Killed" in done.stdout + done.stderr
    assert "done" not in done.stdout


@thorough
def test_a_process_that_never_joins_ends_the_run(program):
    absent = f"if [ {MY_NUMBER} = 1 ]; then exec sleep 5; fi"
    done = launch(2, program, "mixed", status=None, before=absent, NCCL_SKEW_MPI_TIMEOUT="2")
    assert re.search("process 0 of 2 on .*: MPI did not start within 2 s", done.stderr)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"NCCL_SKEW_MPI": "/no/libmpi.so"}, r"no MPI library could be loaded \(tried /no/libmpi.so;.*MPI module"),
        ({"NCCL_SKEW_MPI": "libm.so.6"}, "libm.so.6 has no MPI_Get_library_version"),
        ({"NCCL_SKEW_MPI_TIMEOUT": "1m"}, 'NCCL_SKEW_MPI_TIMEOUT: "1m" is not a number of seconds'),
        ({}, "add --mpi=pmix"),
        ({"NCCL_SKEW_MPI": "libmpi.so.40", "OMPI_MCA_ess_singleton_isolated": "1"}, "MPI sees 1 of the 4 processes"),
    ],
)
def test_a_launch_that_cannot_be_joined_says_why(program, variables, words):
    task = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "2", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
    if variables:
        task |= {"PMI_SIZE": "4", "PMI_RANK": "2"}
    env = {"PATH": os.environ["PATH"], **task, **variables}
    done = subprocess.run([program, "mixed"], env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search(f"process 2 of 4 on .*{words}", done.stderr), done.stderr


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"},
        {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "40000"},
        {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "0", "OMPI_COMM_WORLD_SIZE": "1", "OMPI_COMM_WORLD_RANK": "0"},
        {"PMI_SIZE": "8", "PMI_RANK": "0", "NCCL_SKEW_MPI": "off"},
    ],
    ids=["plain", "batch script", "srun --pty", "mpirun -n 1 in a step", "off"],
)
def test_a_process_that_is_alone_loads_no_mpi(program, variables):
    assert subprocess.check_output([program], env={"NCCL_SKEW_MPI": "/no/libmpi.so", **variables}) == b"alone\n"


@under_slurm
def test_srun_without_mpi_says_what_to_add(program):
    done = launch(2, program, "mixed", status=1, launcher=["srun", "--overcommit", "--mpi=none"])
    assert "add --mpi=pmix" in done.stderr and done.stdout == ""


@under_slurm
def test_a_command_in_an_allocation_is_alone(program, tmp_path):
    assert launch(2, program, launcher=["salloc", "--overcommit"]).stdout == "alone\n"
    launch(2, "--wrap", program, launcher=["sbatch", "--overcommit", "--wait", "-o", tmp_path / "out"])
    assert (tmp_path / "out").read_text() == "alone\n"
