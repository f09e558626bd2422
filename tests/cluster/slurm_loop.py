"""From a slow job to a mended node, with the shipped scripts. test_slurm.py runs this beside a real Slurm."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from collector import Collector, until

SITE = Path(os.environ["SITE"])
TRACES, HISTORY = SITE / "traces", SITE / "history.sqlite"


def slurm(*words):
    return subprocess.check_output(words, text=True).strip()


def state(node):
    return slurm("sinfo", "--noheader", "--nodes", node, "--format", "%T %E")


def configure(build, source):
    settings = f"export SLURM_CONF={os.environ['SLURM_CONF']}\n"
    settings += f"PATH={build}/bin:$PATH\nSOURCE=({source})\nSTATE={SITE}\nMETRICS={SITE}\n"
    with (SITE / "site.conf").open("a") as conf:
        conf.write(settings)


@pytest.fixture
def submit(tool, build):
    def run(*words):
        body = f"{sys.executable} -B {Path(__file__).with_name('slurm_job.py')} {build} {TRACES} {SITE}/faulty"
        job = slurm(
            "sbatch", "--parsable", "--wait", f"--output={SITE}/out", "--account=vision", *words, "--wrap", body
        )
        until(lambda: f"after job {job}\n" in (SITE / "epilog.log").read_text())
        slurm("flock", SITE / "running.lock", "true")
        return next(
            j
            for j in json.loads(tool("jobs", "--history", HISTORY, "--format", "json").stdout)["jobs"]
            if j["id"] == job
        )

    return run


def test_the_loop(tool, build, submit):
    def node3():
        return json.loads(tool("health", "--history", HISTORY, "--hosts", "n3", "--format", "json").stdout)["hosts"][0]

    TRACES.mkdir()
    (SITE / "epilog.log").touch()
    configure(build, f"{TRACES} --history {HISTORY}")
    (SITE / "faulty").write_text("n3")
    for nodes in ("n[1-3]", "n[2-4]", "n[3-5]"):
        assert "drain" not in state("n3")
        job = submit("--nodelist", nodes)
        assert (job["user"], job["account"], job["partition"]) == ("root", "vision", "all")
        assert "on n3" in job["findings"][0]["summary"]
    until(
        lambda: state("n3").startswith("drained nccl-skew: it is at fault in 3 of 3 jobs"),
        (SITE / "epilog.log").read_text,
    )
    assert 'nccl_skew_host_drain{host="n3"} 1' in (SITE / "nccl-skew.prom").read_text()
    assert slurm("sinfo", "--noheader", "--states=drain", "--format=%N") == "n3"
    (SITE / "collected").mkdir()
    (SITE / "collected/.nccl-skew-history.sqlite").write_bytes(HISTORY.read_bytes())

    slurm("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=ticket 17")
    submit("--nodelist", tool("health", "--history", HISTORY, "--pick", "4", "--format", "slurm").stdout.strip())
    assert (node3()["jobs_seen"], state("n3")) == (3, "drained ticket 17")

    # Resumed with no repair, its own health check takes it out again, but only on a collector's word.
    slurm("scontrol", "update", "NodeName=n3", "State=RESUME")
    (SITE / "key").write_text("0123456789abcdef")
    with Collector(tool, SITE / "collected", "--key-file", SITE / "key") as collector:
        assert "drain" not in state("n3")
        configure(build, f"--collector {collector.address} --key-file {SITE}/key")
        (SITE / "check").symlink_to(SITE / "node-check.sh")
        until(
            lambda: state("n3").startswith("drained nccl-skew"), lambda: state("n3") + (SITE / "check.log").read_text()
        )
        (SITE / "check").unlink()
    configure(build, f"{TRACES} --history {HISTORY}")

    (SITE / "faulty").write_text("")
    slurm("sh", "-c", tool("repair", "--history", HISTORY, "--hosts", "n3", "--note", "new fan").stdout)
    for left in (3, 2, 1):
        assert node3()["probation_jobs"] == left
        submit("--nodelist", "n[2-3]")
    assert node3()["probation_jobs"] == 0 and not node3()["drain"] and "drain" not in state("n3")


def test_jobs_take_the_sites_traffic_classes_in_turn_unless_they_have_chosen():
    def variables(*words):
        shown = "echo $SLURM_JOB_ID $NCCL_IB_TC $NCCL_IB_SL $NCCL_SKEW_TRAFFIC_CLASS"
        slurm("sbatch", "--wait", f"--output={SITE}/class", *words, "--wrap", shown)
        return [int(word) for word in (SITE / "class").read_text().split()]

    assert len(variables()) == 1
    with (SITE / "site.conf").open("a") as conf:
        conf.write("TRAFFIC_CLASSES=(104 136)\n")
    for job, *given in (variables(), variables()):
        assert given == [[104, 3, 104], [136, 4, 136]][job % 2]
    assert variables("--export=ALL,NCCL_IB_TC=8")[1:] == [8]
