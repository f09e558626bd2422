"""Real collectors that share a job."""

import shutil
import socket
import subprocess

from collector import Collector, contents, until


def free_addresses(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    for listener in listeners:
        listener.close()
    return addresses


def test_a_culprit_behind_another_collector_is_named_and_each_stores_its_own(tool, build, traces, tmp_path):
    addresses = free_addresses(2)
    files = sorted(traces.glob("*.skew"))
    parts = [[*files[:2], *files[6:]], files[2:6]]  # rank 3 is late
    peers = ("--peers", ",".join(addresses))
    with (
        Collector(tool, tmp_path / "a", *peers, listen=addresses[0]) as first,
        Collector(tool, tmp_path / "b", *peers, listen=addresses[1]) as second,
    ):
        until(lambda: first.log.count("cannot share") == first.log.count("shares jobs again"), lambda: first.log)
        for address, part in zip(addresses, parts, strict=True):
            (tmp_path / address).mkdir()
            for file in part:
                shutil.copy(file, tmp_path / address)
        senders = [subprocess.Popen([build / "bin/send-traces", at, tmp_path / at, "running"]) for at in addresses]
        assert [sender.wait() for sender in senders] == [0, 0]
        first.says(r"BEGIN arrival_jitter:device:3 .*rank 3 on node1")
        second.says(rf"job sim1: the collector on \S+:{addresses[0].split(':')[1]} analyses \d streams? stored here")
        assert "BEGIN" not in second.log
        assert (first.metric("job_ranks"), second.metric("job_ranks")) == (8, 0)

        second.kill()
        first.says(f"cannot share jobs with the collector at {addresses[1]}")
    assert (len(contents(tmp_path / "a")), len(contents(tmp_path / "b"))) == (4, 4)


def test_a_collector_without_peers_lends_nothing_and_says_why(tool, tmp_path):
    with (
        Collector(tool, tmp_path / "a") as lone,
        Collector(tool, tmp_path / "b", "--peers", lone.address) as asking,
    ):
        lone.says("this collector has no --peers")
        asking.says("cannot share jobs")


def test_a_bad_peer_is_named(tool, tmp_path):
    assert '"head" is not HOST:PORT' in tool("collect", "--peers", "a:1,head", status=2, cwd=tmp_path).stderr
