"""`nccl-skew collect` as its users and its clients meet it."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
import threading
import urllib.parse
from pathlib import Path

import pytest
from collector import Collector, contents, fetch, until

MONITORING = Path(__file__).resolve().parents[2] / "monitoring"
KEY = "a key of some length"


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def say(address, data):
    """Sends it, and returns once the collector has hung up."""
    with connect(address) as client, contextlib.suppress(ConnectionError):
        client.sendall(data)
        while client.recv(65536):
            pass


def test_it_stores_ordinary_traces_once_and_prints_findings(tool, traces, send, tmp_path):
    with Collector(tool, tmp_path) as collector:
        send(collector.address)
        collector.says("job sim1: ended")
        send(collector.address)
        assert re.search(r"BEGIN arrival_jitter:device:3 .*rank 3 on node1.*\n(.*\n)*.*END arrival", collector.log)
        assert "\x1b" not in collector.log
        collector.process.send_signal(signal.SIGTERM)
        assert collector.process.wait(60) == 0
    assert sorted(contents(tmp_path / "job-sim1").values()) == sorted(contents(traces).values())
    assert tool.report(tmp_path) == tool.report(traces)


def test_bad_clients_are_dropped_and_the_others_go_on(tool, traces, send, tmp_path):
    with Collector(tool, tmp_path) as collector, connect(collector.address) as idle:
        greeting = idle.recv(40, socket.MSG_WAITALL)
        for data in (b"GET / HTTP/1.1\r\n\r\n", bytes(100_000), greeting + b"\xff" * 4, greeting + b" \0\0\0" * 9):
            say(collector.address, data)
        send(collector.address)
        until(lambda: collector.metric('dropped_clients_total{reason="protocol"}') == 4)
        collector.says("claims 4294967295 bytes")
    assert tool.report(tmp_path) == tool.report(traces)


def test_a_recorded_connection_cannot_be_replayed(tool, send, tmp_path):
    (tmp_path / "key").write_text(f"\ufeff{KEY}\r\n")
    recordings = []

    def relay(client, address):
        heard = b""
        with client, connect(address) as server, contextlib.suppress(ConnectionError):
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if ready is client else client).sendall(data)
                heard += data if ready is client else b""
        recordings.append(heard)

    with Collector(tool, tmp_path / "first", "--key-file", tmp_path / "key") as first, socket.socket() as tap:
        tap.bind(("127.0.0.1", 0))
        tap.listen()
        for _ in range(8):
            threading.Thread(target=lambda: relay(tap.accept()[0], first.address), daemon=True).start()
        send(f"127.0.0.1:{tap.getsockname()[1]}", env={"NCCL_SKEW_KEY": KEY})
        until(lambda: len(recordings) == 8)
    assert len(contents(tmp_path / "first")) == 8

    with Collector(tool, tmp_path / "second", "--key-file", tmp_path / "key") as second:
        say(second.address, recordings[0])
        second.says("fails authentication")
        for env, complaint in (
            ({"HOME": str(tmp_path)}, "cannot read the key"),
            ({"NCCL_SKEW_KEY": KEY[::-1]}, "the keys differ"),
        ):
            assert complaint in tool("health", "--collector", second.address, env=env, status=1).stderr
    assert not contents(tmp_path / "second")


@pytest.mark.parametrize(
    "words, status, complaint",
    [
        (["--metrics-token-file", "x"], 2, "needs --metrics"),
        (["--listen", "host"], 2, "is not HOST:PORT"),
        (["--listen", ":70000"], 2, "is not HOST:PORT"),
        (["--key-file", "/dev/null"], 1, "shorter than 16"),
        (["--key-file", "absent"], 1, "cannot read the key"),
        (["--dir", "/dev/null/x"], 1, "cannot create"),
        (["--window", "1s"], 2, "less than 4s"),
        (["--keep-gb", "0"], 2, "keep nothing"),
    ],
)
def test_mistakes_are_named(tool, tmp_path, words, status, complaint):
    assert complaint in tool("collect", *words, status=status, cwd=tmp_path).stderr


def test_a_port_or_folder_in_use_is_named(tool, tmp_path):
    with Collector(tool, tmp_path / "a") as first:
        for words, complaint in (
            (["--dir", "a", "--listen", ":0"], "another collector"),
            (["--dir", "b", "--listen", first.address], "in use"),
            (["--dir", "b", "--listen", ":0", "--metrics", first.metrics_address], "in use"),
        ):
            assert complaint in tool("collect", *words, status=1, cwd=tmp_path).stderr


def test_a_terminal_gets_a_refreshing_table(tool, send, tmp_path):
    ours, theirs = pty.openpty()
    words = [tool.path, "collect", "--listen", ":0", "--dir", tmp_path]
    shown = bytearray()

    def shows(pattern):
        def found():
            shown.extend(os.read(ours, 65536))
            return re.search(pattern, shown.decode(errors="replace"))

        return until(found, shown.decode)

    with subprocess.Popen(words, stdout=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        try:
            send(shows(r"listening on (\S+) with")[1], "running")
            shows(r"(?s)\x1b\[H.*sim1 +running +8 .*3 +node1.*! sim1: rank 3 on node1")
        finally:
            process.kill()
    os.close(ours)


def test_prometheus_scrapes_it_and_every_panel_and_alert_has_data(tool, send, unpacked, tmp_path):
    programs = unpacked("prometheus") / "usr/bin"
    token = tmp_path / "token"
    token.write_text(KEY + "\n")
    guarded = Collector(tool, tmp_path / "traces", "--metrics-token-file", token, token=KEY)
    with guarded as collector, (tmp_path / "log").open("w") as log:
        send(collector.address, "running")
        collector.says("BEGIN arrival_jitter")
        collector.says("BEGIN clock_error")
        until(lambda: collector.metric("finding_size_seconds") > 0.08)
        subprocess.run([programs / "promtool", "check", "metrics"], input=collector.metrics(), text=True, check=True)

        scrape = {"job_name": "skew", "static_configs": [{"targets": [collector.metrics_address]}]}
        scrape["authorization"] = {"credentials_file": str(token)}
        settings = {"global": {"scrape_interval": "250ms", "evaluation_interval": "500ms"}}
        settings |= {"scrape_configs": [scrape], "rule_files": [str(MONITORING / "alerts.yml")]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        with socket.socket() as spare:
            spare.bind(("127.0.0.1", 0))
            web = f"127.0.0.1:{spare.getsockname()[1]}"
        words = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
        prometheus = subprocess.Popen([programs / "prometheus", *words, f"--web.listen-address={web}"], stderr=log)

        def query(expression):
            with contextlib.suppress(OSError):
                answer = fetch(f"http://{web}/api/v1/query?query={urllib.parse.quote(expression)}")
                return json.loads(answer)["data"]["result"]

        try:
            (clock,) = until(lambda: query('nccl_skew_clock_offset_seconds{host="node2",nccl_job="sim1"}'))
            assert float(clock["value"][1]) == pytest.approx(0.08, rel=0.01)
            until(lambda: query('ALERTS{alertname="NcclSkewLateRank",host="node1"}'))
            dashboard = json.loads((MONITORING / "dashboard.json").read_text())
            for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
                expression = target["expr"].replace("$job", "sim1").replace("$__rate_interval", "1m")
                until(lambda expression=expression: query(expression), expression.__str__, timeout_s=30)
        finally:
            prometheus.kill()
            prometheus.wait()
        alerted = set(re.findall(r"nccl_skew_\w+", (MONITORING / "alerts.yml").read_text()))
        assert alerted - set(re.findall(r"nccl_skew_\w+", collector.metrics())) == {"nccl_skew_host_worsening"}


def test_promtool_accepts_the_rules_and_they_fire(unpacked):
    promtool = unpacked("prometheus") / "usr/bin/promtool"
    subprocess.run([promtool, "check", "rules", MONITORING / "alerts.yml"], check=True)
    subprocess.run([promtool, "test", "rules", Path(__file__).with_name("alerts_test.yml")], check=True)
