"""With no option given, a collector is private, keeps what it knows, and cannot be held up."""

import contextlib
import json
import os
import re
import socket
import stat
import subprocess
import sys
import urllib.error

import pytest
from collector import Collector, contents, fetch, until
from tool import lacking


def test_only_its_own_user_can_feed_or_ask_it(tool, send, home, tmp_path):
    stranger = os.environ | {"HOME": str(tmp_path)}
    with Collector(tool, tmp_path / "traces") as collector:
        key = home / ".config/nccl-skew/key"
        assert (stat.S_IMODE(key.stat().st_mode), str(key) in collector.log) == (0o600, True)
        assert key.read_text().strip() not in collector.log
        assert "cannot read the key" in tool("health", "--collector", collector.address, env=stranger, status=1).stderr
        # As a plugin with no key greets.
        host, port = collector.address.split(":")
        with socket.create_connection((host, int(port))) as client:
            client.sendall(b"\x89SKC\1\0\0\0" + bytes(32))
            collector.says("it has no key")
        assert not contents(tmp_path)
        send(collector.address)
    assert len(contents(tmp_path)) == 8


def test_a_key_that_others_can_read_is_not_used(tool, tmp_path):
    key = tmp_path / ".config/nccl-skew/key"
    key.parent.mkdir(parents=True)
    key.write_text("a key of some length")
    key.chmod(0o644)
    said = tool("collect", "--listen", ":0", env={"HOME": str(tmp_path)}, cwd=tmp_path, status=1).stderr
    assert "other users can read" in said


def test_what_it_knows_of_hosts_survives_a_kill(tool, send, tmp_path):
    def ask(collector):
        return json.loads(tool("health", "--collector", collector.address, "--format", "json").stdout)

    history = tmp_path / ".nccl-skew-history.sqlite"
    with Collector(tool, tmp_path) as first:
        send(first.address)
        first.says("ended")
        until(lambda: [host["jobs_seen"] for host in ask(first)["hosts"]] == [1] * 4)
    for trace in tmp_path.rglob("*.skew"):
        trace.unlink()
    with Collector(tool, tmp_path) as second:
        assert ask(second)["excluded"] == ["node1", "node2"]
        assert second.metric('host_status{host="node1",status="excluded"}') == 1
        tool("repair", tmp_path, "--hosts", "node1")
        until(lambda: ask(second)["hosts"][1]["status"] == "probation")
    history.write_bytes(history.read_bytes()[:100])
    with Collector(tool, tmp_path) as third:
        third.says("hosts are judged without the history")
        assert fetch(f"http://{third.metrics_address}/healthz") == "ok\n"


@pytest.mark.parametrize("said", [b"", b"GET /metrics HTTP/1.1\r\nHost: ", b"GET /metrics HTTP/1.1\r\n\r\n"])
def test_idle_and_slow_clients_block_no_scrape(tool, tmp_path, said):
    with Collector(tool, tmp_path) as collector, contextlib.ExitStack() as idle:
        host, port = collector.metrics_address.split(":")
        for _ in range(300):
            idle.enter_context(socket.create_connection((host, int(port)), timeout=5)).sendall(said)
        with socket.create_connection((host, int(port)), timeout=5) as scraper:
            scraper.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
            assert b"nccl_skew_streams 0" in scraper.makefile("rb").read()


def test_a_token_is_checked(tool, tmp_path):
    (tmp_path / "token").write_text("0123456789abcdef\r\n")
    with Collector(tool, tmp_path / "traces", "--metrics-token-file", tmp_path / "token") as collector:
        url = f"http://{collector.metrics_address}/metrics"
        assert "nccl_skew_streams" in fetch(url, "0123456789abcdef")
        for wrong in (None, "0123456789abcde", "0123456789abcdef0"):
            with pytest.raises(urllib.error.HTTPError, match="401"):
                fetch(url, wrong)


def test_metrics_beyond_loopback_need_the_private_token(tool, tmp_path):
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode != 0:
        lacking("namespaces cannot be made here")
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    with Collector(tool, tmp_path, metrics="0.0.0.0:7421", launcher=alone) as collector:
        path = re.search(r"with the token in (\S+),", collector.log)[1]
        assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
        script = f"""
import http.client, pathlib
for token in ("", pathlib.Path({path!r}).read_text().strip()):
    link = http.client.HTTPConnection("127.0.0.1", 7421)
    link.request("GET", "/metrics", headers={{"Authorization": "Bearer " + token}})
    print(link.getresponse().status)
"""
        inside = ["nsenter", "--net", "-t", str(collector.process.pid), sys.executable, "-c", script]
        assert subprocess.check_output(inside, text=True).split() == ["401", "200"]
