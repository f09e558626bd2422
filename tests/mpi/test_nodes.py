"""`report` across nodes that have no memory in common, and that may die or be cut off."""

import os
import re
import signal
import subprocess
import time

import pytest
from launchers import LAUNCHER, MY_NUMBER, ended, launch, needs_launcher, started, statistics
from nodes import Nodes
from tool import lacking

pytestmark = [needs_launcher, pytest.mark.skipif(LAUNCHER.startswith("srun"), reason="it needs a launcher of its own")]
SETTINGS = {"NCCL_SKEW_MPI_STATS": "1", "NCCL_SKEW_MPI_TIMEOUT": "20"}


@pytest.fixture
def nodes(tmp_path):
    if subprocess.run(["unshare", "--net", "--mount", "--uts", "--ipc", "true"], capture_output=True).returncode != 0:
        lacking("no namespace can be made")
    with Nodes(3, tmp_path) as made:
        yield made


def test_nodes_with_their_own_traces_give_the_report_of_one_process(tool, job, nodes, tmp_path):
    traces = job("mixed") / "traces"
    # Each node's disk is a file system that only it can see, and one host's files lie on several.
    (tmp_path / "traces").mkdir()
    for number in range(3):
        own = [path for path in traces.iterdir() if int(re.match(r"rank(\d+)", path.name)[1]) % 3 == number]
        nodes.run(
            f"node{number}", f"mount -t tmpfs none {tmp_path}/traces && cp {' '.join(map(str, own))} {tmp_path}/traces"
        )
    done = launch(
        3, tool.path, "report", tmp_path / "traces", "--format", "json", launcher=nodes.launcher(), **SETTINGS
    )
    assert done.stdout == tool("report", traces, "--format", "json").stdout
    for number, share in enumerate(statistics(done)):
        assert f"process {number} of 3 on node{number}" in done.stderr
        assert nodes.sent_by(f"node{number}") >= share.sent > 0
    assert len(statistics(done)) == 3


@pytest.mark.parametrize("mishap", ["killed", "cut off"])
def test_a_lost_node_ends_the_run_with_its_name(tool, job, nodes, tmp_path, mishap):
    (tmp_path / "out").write_text("the last run's")
    words = [tool.path, "report", job("wide") / "traces", "-o", tmp_path / "out"]
    before = f"echo $$ > {tmp_path}/pid{MY_NUMBER}"
    with started(
        3, *words, before=before, launcher=nodes.launcher(), **SETTINGS | {"NCCL_SKEW_MPI_TIMEOUT": "5"}
    ) as process:
        while not any(tmp_path.glob("out.*")):
            assert process.poll() is None, process.communicate()
            time.sleep(0.001)
        if mishap == "killed":
            os.kill(int((tmp_path / "pid1").read_text()), signal.SIGKILL)
        else:
            nodes.run("switch", "ip link set node1 nomaster")
            time.sleep(7)
            nodes.run("switch", "ip link set node1 master switch")  # so that the launcher can end its own helper there
        done = ended(process)
    assert done.returncode != 0
    said = done.stdout + done.stderr
    silent = re.search(r"process 1 on node1 has not been heard from for 5 s", said)
    assert silent or (
        mishap == "killed" and re.search("Killed|EXIT CODE: 9", said) and re.search(r"node1|10\.77\.0\.2", said)
    ), said
    assert (tmp_path / "out").read_text() == "the last run's"
