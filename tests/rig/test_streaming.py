"""Jobs on real NCCL that stream to a collector."""

import contextlib
import os
import signal
import subprocess
import time

import pytest
from collector import Collector, contents, until
from rig import Job
from tool import lacking, warned

# `scripts/test live` holds these to their promised times. Otherwise the machine may be too busy for that.
SLACK_S = 0 if os.environ.get("NCCL_SKEW_TEST_TIMED") else 100
FOR_EVER = 1_000_000


def streaming(collector, tmp_path, **more):
    env = {"NCCL_SKEW_COLLECTOR": collector.address, "NCCL_SKEW_DIR": str(tmp_path / "local")}
    return env | {"RIG_STOP_FILE": str(tmp_path / "stop"), "RIG_COMPUTE_US": "10000"} | more


def needs_namespaces():
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode != 0:
        lacking("namespaces cannot be made here")


def size(folder):
    return sum(map(len, contents(folder).values()))


def await_growth(job, folder, by=15_000):
    goal = size(folder) + by
    job.until(lambda: size(folder) > goal)


def finish_and_compare(job, tool, tmp_path):
    """Ends the job once the collector has caught up with it."""
    behind = contents(tmp_path / "local")
    job.until(lambda: all(len(contents(tmp_path / "collected").get(n, "")) >= len(behind[n]) for n in behind))
    (tmp_path / "stop").touch()
    job.wait()
    until(lambda: contents(tmp_path / "collected") == contents(tmp_path / "local"), timeout_s=20)
    report = tool.report(tmp_path / "collected")
    assert report == tool.report(tmp_path / "local")
    assert report["job"]["collectives"] > 0 and (report["job"]["incomplete"], report["warnings"]) == (0, [])


def test_a_fault_is_named_within_three_seconds_and_then_ends(start, tool, tmp_path):
    with Collector(tool, tmp_path / "collected") as collector:
        env = streaming(collector, tmp_path, RIG_FAULT_FILE=str(tmp_path / "fault"), NCCL_SKEW_DIR=None)
        job = start(Job(ranks=4, steps=FOR_EVER, late_host_us={2: 80_000}, env=env))
        job.until(lambda: collector.metric("collectives_total") > 150)
        before = len(collector.log)
        (tmp_path / "fault").touch()
        began = time.monotonic()
        collector.says(rf"(?s)^.{{{before}}}.*BEGIN arrival_jitter:device:2 [^\n]*rank 2 on node2")
        took = time.monotonic() - began
        print(f"the fault was named after {took:.2f} s")
        assert took < 3 + SLACK_S
        until(lambda: "node2" in tool("health", "--collector", collector.address, "--format", "slurm").stdout)
        (tmp_path / "stop").touch()
        job.wait()
        collector.says(r"(?s)END arrival_jitter:device:2.*: ended")
    assert [path.parent.parent.name for path in tmp_path.rglob("*.skew")] == ["collected"] * 4


def test_a_hang_is_named_within_five_seconds_of_its_timeout(start, tool, tmp_path):
    with Collector(tool, tmp_path / "collected", "--hang-timeout", "3s") as collector:
        job = start(Job("dies", ranks=3, steps=5, env=streaming(collector, tmp_path, RIG_STOP_FILE=None)))
        job.until_all_say("hanging")
        began = time.monotonic()
        collector.says(r"BEGIN hang:[^\n]*rank 2")
        took = time.monotonic() - began
        print(f"the hang was named {took - 3:.2f} s after its timeout")
        assert took < 3 + 5 + SLACK_S


def test_a_killed_and_a_frozen_collector_lose_nothing(start, tool, tmp_path):
    with Collector(tool, tmp_path / "collected") as first:
        job = start(Job(ranks=3, steps=FOR_EVER, env=streaming(first, tmp_path)))
        await_growth(job, tmp_path / "collected")
        first.process.send_signal(signal.SIGSTOP)
        await_growth(job, tmp_path / "local")
    await_growth(job, tmp_path / "local")
    with Collector(tool, tmp_path / "collected", listen=first.address) as second:
        job.until(lambda: second.metric("collectives_total") > 0)
        finish_and_compare(job, tool, tmp_path)


@contextlib.contextmanager
def namespace():
    """Gives the id of a process in a new network namespace, and the words that run a command there."""
    words = ["unshare", "--net", "sh", "-c", "ip link set lo up; echo; exec cat"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield holder.pid, ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


def test_a_cut_link_loses_nothing(start, tool, tmp_path):
    needs_namespaces()
    (tmp_path / "key").write_text("a key of some length\n")
    with namespace() as (_, cluster), namespace() as (pid, head):

        def ip(where, words):
            subprocess.run([*where, "ip", *words.split()], check=True)

        ip(cluster, f"link add wire type veth peer name wire netns {pid}")
        for where, address in ((cluster, "10.9.0.1/24"), (head, "10.9.0.2/24")):
            ip(where, f"address add {address} dev wire")
            ip(where, "link set wire up")
        key = tmp_path / "key"
        with Collector(
            tool, tmp_path / "collected", "--key-file", key, listen="10.9.0.2:0", launcher=head
        ) as collector:
            env = streaming(collector, tmp_path, NCCL_SKEW_KEY_FILE=str(key))
            job = start(Job(ranks=3, steps=FOR_EVER, env=env, launcher=cluster))
            await_growth(job, tmp_path / "collected")
            ip(head, "link set wire down")
            job.until_all_say("cannot stream to the collector")
            assert size(tmp_path / "local") > size(tmp_path / "collected")
            ip(head, "link set wire up")
            finish_and_compare(job, tool, tmp_path)


def test_what_a_collector_never_got_is_left_in_a_file(start, tool, tmp_path):
    with Collector(tool, tmp_path / "collected") as collector:
        job = start(Job(steps=FOR_EVER, env=streaming(collector, tmp_path, NCCL_SKEW_DIR=None)))
        await_growth(job, tmp_path / "collected")
    (tmp_path / "stop").touch()
    assert "report on its folder and this process's file together" in job.wait().log
    assert warned(tool.report(tmp_path / "collected"), "cut short")
    whole = tool.report(tmp_path / "collected", tmp_path / "nccl-skew-traces")
    assert (whole["job"]["incomplete"], whole["warnings"]) == (0, [])


def test_a_bad_setting_sends_the_trace_to_a_file(record, tool, tmp_path):
    run = record(Job(steps=2, env={"NCCL_SKEW_COLLECTOR": "head", "NCCL_SKEW_DIR": None}))
    assert "is not HOST:PORT" in run.log
    assert tool.report(tmp_path)["job"]["collectives"] == 4


@pytest.mark.parametrize("state, ranks_per_host", [("4: ACTIVE", 1), ("4: ACTIVE", 2), ("1: DOWN", 1)])
def test_sockets_beside_an_rdma_device_get_a_warning(record, tool, tmp_path, state, ranks_per_host):
    needs_namespaces()
    port = tmp_path / "class/infiniband/mlx5_0/ports/1"
    port.mkdir(parents=True)
    (port / "state").write_text(state + "\n")
    script = f'mount --bind {tmp_path}/class /sys/class && exec "$@"'
    run = record(Job(steps=1, ranks_per_host=ranks_per_host, launcher=["unshare", "--mount", "sh", "-c", script, "-"]))
    expected = state.endswith("ACTIVE") and ranks_per_host == 1
    assert ("NOT USING RDMA. mlx5_0" in run.log) == warned(tool.report(tmp_path), "NOT USING RDMA") == expected
