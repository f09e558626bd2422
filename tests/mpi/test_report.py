"""`mpirun nccl-skew report` gives what one process gives, however the traces are spread."""

import json
import os
import re
import signal
import subprocess
import time

import pytest
from launchers import MY_NUMBER, ended, launch, needs_launcher, started, statistics, thorough

pytestmark = needs_launcher
JSON = ["--format", "json"]
GPUS_PER_HOST = {"": 2, "mixed": 4, "hang": 2, "shared-path": 2, "rotated": 1, "healthy": 2, "wide": 8}
# Which of `count` processes has a rank's files.
DEALS = {
    "whole hosts": lambda rank, host, count: host % count,
    "split hosts": lambda rank, host, count: rank % count,
    "none for the first": lambda rank, host, count: 1 + host % (count - 1),
    "none for the last": lambda rank, host, count: host % (count - 1),
}


@pytest.fixture
def place(job, tmp_path):
    """Gives the shell command that takes each process to where it sees its traces/, and no other's."""

    def spread(name, deal, count):
        if deal == "shared":
            return f"cd {job(name)}"
        for process in range(count):
            (tmp_path / f"{process}/traces").mkdir(parents=True)
        for path in (job(name) / "traces").iterdir():
            rank = int(re.match(r"rank(\d+)", path.name)[1])
            os.link(path, tmp_path / f"{DEALS[deal](rank, rank // GPUS_PER_HOST[name], count)}/traces/{path.name}")
        return f"cd {tmp_path}/{MY_NUMBER}"

    return spread


def cases(quick, every):
    return [pytest.param(*case, marks=() if case in quick else thorough) for case in every]


@pytest.mark.parametrize(
    ("name", "deal", "count"),
    cases(
        [("", deal, count) for deal in ("shared", "whole hosts") for count in (1, 2, 4)]
        + [("mixed", "split hosts", 4), ("mixed", "none for the first", 2), ("hang", "split hosts", 2)]
        + [("shared-path", "whole hosts", 4), ("rotated", "none for the last", 4)],
        [("", deal, 1) for deal in ("shared", "whole hosts")]
        + [
            (name, deal, count)
            for name in ("", "mixed", "hang", "shared-path", "rotated")
            for deal in ("shared", *DEALS)
            for count in (2, 4)
        ],
    ),
)
def test_the_json_is_that_of_one_process(tool, job, place, name, deal, count):
    alone = tool("report", "traces", *JSON, cwd=job(name)).stdout
    assert json.loads(alone)["findings"]
    assert launch(count, tool.path, "report", "traces", *JSON, before=place(name, deal, count)).stdout == alone


OPTIONS = [
    ("", "--all"),
    ("", "--format html"),
    ("", "--explain worst"),
    ("rotated", "--last 20s --format json"),
    ("mixed", "--explain AllReduce:17 --format json"),
    ("mixed", "--format html"),
    ("hang", "--format html"),
    ("healthy", "--fail-on any --format json"),
    ("", "--from 0.5s --to 1s --format json"),
    ("", "--threads 3 --format json"),
    ("", "--baseline traces --format json"),
]


@pytest.mark.parametrize(("name", "options"), cases(OPTIONS[:4], OPTIONS))
def test_options_mean_the_same(tool, job, place, name, options):
    words = ["report", "traces", *options.split()]
    alone = tool(*words, cwd=job(name)).stdout
    assert len(alone) > 200
    assert launch(4, tool.path, *words, before=place(name, "split hosts", 4)).stdout == alone


def test_only_the_first_process_writes_the_file_and_judges_the_limit(tool, job, place, tmp_path):
    words = ["report", "traces", *JSON, "--fail-on", "any"]
    alone = tool(*words, cwd=job(""), status=3)
    done = launch(2, tool.path, *words, "-o", "out", before=place("", "whole hosts", 2), status=3)
    assert list(tmp_path.glob("*/out*")) == [tmp_path / "0/out"]
    assert (tmp_path / "0/out").read_text() == alone.stdout
    assert (done.stdout, done.stderr.count(alone.stderr)) == ("", 1)


def test_memory_falls_with_the_number_of_processes(tool, job, tmp_path):
    words = [tool.path, "report", job("wide") / "traces", *JSON, "--threads", "1"]
    # A child's peak starts from its parent's, so it is taken by a small one.
    timed = ["time", "--format=%M", "--output", tmp_path / "peak", *words]
    alone = subprocess.check_output(timed, text=True)
    assert json.loads(alone)["job"]["ranks"] == 512  # of 2,000 collectives each
    peaks = [int((tmp_path / "peak").read_text()) * 1024]
    for count in (2, 4):
        done = launch(count, *words, NCCL_SKEW_MPI_STATS="1")
        assert done.stdout == alone
        assert len(statistics(done)) == count
        peaks.append(max(share.peak for share in statistics(done)))
    assert peaks[0] > peaks[1] > peaks[2], peaks


def test_a_path_that_one_process_lacks_is_named(tool, place, tmp_path):
    before = place("", "none for the last", 4)
    (tmp_path / "3/traces").rmdir()
    (tmp_path / "0/out").write_text("the last run's")
    done = launch(4, tool.path, "report", "traces", "-o", "out", before=before, status=1)
    assert re.search(r"nccl-skew: process 3 of 4 on \S+: traces: No such file or directory", done.stderr)
    assert {path.name: path.read_text() for path in tmp_path.glob("*/out*")} == {"out": "the last run's"}


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    cases(
        [],
        [
            ("traces -o /no/such/folder/out", 1, "cannot write /no/such/folder/out"),
            ("traces --last 0s", 2, "--last must be more than 0"),
            ("traces --job absent", 1, "absent"),
        ],
    ),
)
def test_mistakes_have_their_usual_status(tool, place, words, status, complaint):
    done = launch(2, tool.path, "report", *words.split(), before=place("", "shared", 2), status=status)
    assert complaint in done.stderr and done.stdout == ""


@pytest.mark.parametrize(
    ("number", "complaint"),
    [(signal.SIGKILL, "Killed"), (signal.SIGSTOP, r"process 1 on \S+ has not been heard from for 3 s")],
    ids=["killed", "stopped"],
)
def test_a_lost_process_ends_the_run_and_leaves_the_old_output(tool, job, tmp_path, number, complaint):
    (tmp_path / "out").write_text("the last run's")
    words = [tool.path, "report", job("wide") / "traces", *JSON, "-o", tmp_path / "out"]
    with started(2, *words, before=f"echo $$ > {tmp_path}/pid{MY_NUMBER}", NCCL_SKEW_MPI_TIMEOUT="3") as process:
        while not any(tmp_path.glob("out.*")):
            assert process.poll() is None, process.communicate()
            time.sleep(0.001)
        os.kill(int((tmp_path / "pid1").read_text()), number)
        done = ended(process)
    assert done.returncode != 0
    assert re.search(complaint, done.stdout + done.stderr), done.stderr
    assert (tmp_path / "out").read_text() == "the last run's"
    # A launcher may answer a death with SIGKILL for the rest, who then cannot remove what they had opened.
    left = [path.stat().st_size for path in tmp_path.glob("out.*")]
    assert left == [] or (left == [0] and number == signal.SIGKILL)
