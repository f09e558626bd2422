"""A real collision on the fabric, with its switches' counters as other sites would have written them."""

import gzip
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest
import yaml
from collector import Collector, until
from counters import lldp_path, notification, port_path, queue_path
from plant import named_ports, variables
from tool import findings, warned

JOB = Path(__file__).parents[1] / "fixtures/v2/collision"
COLLISION = [("leaf0", "to-spine0", "0", "ecmp_collision")]
SECOND = 1_000_000_000


@pytest.fixture
def rows():
    """Each value, as a dict."""
    lines = gzip.decompress((JOB / "gnmic.log.gz").read_bytes()).splitlines()
    return [
        {
            "switch": event["tags"]["source"].split(":")[0],
            "port": event["tags"].get("interface_name") or event["tags"]["interface_interface-id"],
            "queue": event["tags"].get("queue_name"),
            "leaf": path.split("/")[-1],
            "time": event["timestamp"],
            "value": value,
        }
        for line in lines
        for event in json.loads(line)
        for path, value in event["values"].items()
    ]


def is_lldp(row):
    return row["leaf"] in ("system-name", "port-id")


def path_of(row):
    if is_lldp(row):
        return lldp_path(row["port"])
    return queue_path(row["port"], row["queue"]) if row["queue"] else port_path(row["port"])


def text_of(rows, form="event"):
    return "".join(notification(form, r["switch"], r["time"], path_of(r), {r["leaf"]: r["value"]}) for r in rows)


@pytest.fixture
def report(tool, tmp_path):
    def run(content, *words):
        text = text_of(content) if isinstance(content, list) else content
        (tmp_path / "gnmic.json").write_bytes(text.encode() if isinstance(text, str) else text)
        return tool.report(JOB, "--telemetry", tmp_path / "gnmic.json", *words)

    return run


def of(rows, leaf, switch="leaf0", port="to-spine0", queue=None):
    return [r for r in rows if (r["leaf"], r["switch"], r["port"], r["queue"]) == (leaf, switch, port, queue)]


def test_the_port_comes_with_its_evidence_and_no_host_is_blamed(report, rows):
    answer = report(rows)
    (finding,) = findings(answer, "network_jitter")
    (port,) = finding["ports"]
    assert (named_ports(answer), answer["warnings"]) == (COLLISION, [])
    assert (port["peer"], port["peer_interface"], port["confidence"]) == ("spine0", "to-leaf0", "proven")
    assert [(link["from"], link["to"], len(link["connections"])) for link in port["links"]] == [(0, 1, 1), (2, 3, 1)]
    evidence = port["evidence"]
    assert evidence["peak_queue_bytes"] == max(row["value"] for row in of(rows, "max-queue-len", queue="0"))
    assert evidence["job_octets"] > 0.95 * evidence["octets"] > 10 * evidence["spare_octets"]
    assert (finding["kind"], finding["gpus"]) == ("shared_path", [])


def test_every_way_of_saving_it_gives_the_same_report(report, rows, tool, tmp_path):
    expected, indented = report(rows), text_of(rows, "json")
    split = "".join(json.dumps(event) + "\n" for line in text_of(rows).splitlines() for event in json.loads(line))
    one_list = json.dumps([json.loads(line)[0] for line in text_of(rows).splitlines()], indent=1)
    logged = "2026/12/31 [gnmic] version=0.39\n\n" + indented + '{\n  "sync-response": true\n}\n'
    windows = indented.replace("\n", "\r\n").encode("utf-16")
    padded = [row | {"value": row["value"] + "\0"} if is_lldp(row) else row for row in rows]
    assert named_ports(report([row | {"time": float(row["time"])} for row in rows])) == COLLISION
    for content in (indented, split, one_list, logged, windows, padded, rows + rows):
        assert report(content) == expected
    (tmp_path / "rotated").mkdir()
    (tmp_path / "rotated/b.json.gz").write_bytes(gzip.compress(text_of(rows[:3000]).encode()))
    (tmp_path / "rotated/a.json").write_text(text_of(rows[3000:]))
    assert tool.report(JOB, "--telemetry", tmp_path / "rotated") == expected


def test_the_report_is_the_same_on_one_thread(tool):
    words = ("report", JOB, "--telemetry", JOB / "gnmic.log.gz", "--format", "json")
    one = tool(*words, preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
    assert one.stdout == tool(*words).stdout


@pytest.mark.parametrize("bits", [32, 64])
def test_counters_that_wrap_give_the_same_report(report, rows, bits):
    expected = report(rows)
    for row in rows:
        if row["leaf"].endswith(("octets", "discards", "pkts")):
            row["value"] = (int(row["value"]) - (90_000_000 if "octets" in row["leaf"] else 100)) % 2**bits
    assert report(rows) == expected


def test_a_reset_a_gap_and_a_cut_message_accuse_no_other_port(report, rows):
    errors = of(rows, "in-errors", "spine1", "to-leaf0")
    for row in errors[: len(errors) * 2 // 3]:
        row["value"] = 3_000_000_000
    middle = errors[len(errors) * 3 // 4]["time"]
    kept = [row for row in rows if not 0 < row["time"] - middle < 1.3 * SECOND]
    answer = report(text_of(kept[:2000], "json")[:-40] + "\n" + text_of(kept[2000:], "json"))
    assert named_ports(answer) == COLLISION
    assert answer["warnings"] == ["the telemetry has 1 damaged message, cut off or not JSON"]


@pytest.mark.parametrize("error_s", [-3600, -2.5, 37])
@pytest.mark.parametrize("wrong", [{"leaf0"}, {"spine0"}, {"leaf0", "leaf1", "spine0", "spine1"}])
@pytest.mark.parametrize("interleaved", [True, False])
def test_a_wrong_clock_is_corrected(report, rows, error_s, wrong, interleaved):
    for row in rows:
        row["time"] += int(error_s * SECOND) if row["switch"] in wrong else 0
    answer = report(rows if interleaved else sorted(rows, key=lambda row: row["switch"]))
    assert named_ports(answer) == COLLISION
    assert findings(answer, "network_jitter")[0]["ports"][0]["evidence"]["timed"]
    assert {re.search(r"clock of switch (\S+)", warning)[1] for warning in answer["warnings"]} == wrong


def test_a_port_in_trouble_at_other_times_or_off_the_way_is_not_named(report, rows):
    real = of(rows, "max-queue-len", queue="0")
    for row, busy in zip(of(rows, "max-queue-len", port="to-other0", queue="0"), real, strict=True):
        row["value"] = 2 * busy["value"]
    for row in of(rows, "max-queue-len", "spine1", "to-leaf1", "0"):
        row["value"] = 900_000
    for number, row in enumerate(of(rows, "in-errors", "spine1", "to-leaf0")):
        row["value"] = 3 * number
    assert named_ports(report(rows)) == COLLISION


def test_two_ports_that_explain_it_equally_are_both_only_likely(report, rows):
    twins = zip(
        of(rows, "max-queue-len", port="to-spine1", queue="0"), of(rows, "max-queue-len", queue="0"), strict=True
    )
    for row, busy in twins:
        row["value"] = busy["value"]
    (finding,) = findings(report(rows), "network_jitter")
    assert {(port["interface"], port["confidence"]) for port in finding["ports"]} == {
        ("to-spine0", "likely"),
        ("to-spine1", "likely"),
    }


@pytest.mark.parametrize(
    ("leaf", "queue", "cause"),
    [
        ("in-fcs-errors", None, "bad_cable"),
        ("in-pfc-frames", "0", "paused"),
        ("ecn-marked-pkts", "0", "ecmp_collision"),
        ("dropped-pkts", "0", "lossy_port"),
    ],
)
def test_each_kind_of_counter_gives_its_cause(report, rows, leaf, queue, cause):
    rising, count = [], 0
    for row in of(rows, "max-queue-len", queue="0"):
        count += 50 if row["value"] > 100_000 else 0
        rising.append(row | {"leaf": leaf, "queue": queue, "value": count})
    calm = [r | {"value": 0} if r["leaf"].endswith("len") else r for r in rows if r["leaf"].endswith(("len", "octets"))]
    assert named_ports(report([*filter(is_lldp, rows), *calm, *rising])) == [("leaf0", "to-spine0", queue, cause)]


def test_without_lldp_the_port_is_named_and_its_cause_is_not_guessed(report, rows, tmp_path):
    lines = [
        "SwitchName=LEAF0 Nodes=node[0,2]",
        "SwitchName=leaf1 Nodes=node[1,3]",
        "SwitchName=spine0 Switches=LEAF0,leaf1",
    ]
    (tmp_path / "topology.conf").write_text("\n".join(lines))
    bare = [row for row in rows if not is_lldp(row)]
    for words in ([], ["--topology", tmp_path / "topology.conf"]):
        assert named_ports(report(bare, *words)) == [("leaf0", "to-spine0", "0", "congestion")]


def test_a_switch_that_is_polled_by_its_address_goes_by_its_own_name(report, rows):
    named = notification("event", "10.9.0.1", rows[0]["time"], [("lldp", {}), ("state", {})], {"system-name": "leaf0"})
    moved = [row | {"switch": "10.9.0.1"} if row["switch"] == "leaf0" else row for row in rows]
    assert named_ports(report(named + text_of(moved))) == COLLISION


def test_telemetry_that_says_nothing_is_told_of(report, rows, tool, tmp_path):
    assert warned(report(rows[:1000]), "has the job's switches for only")
    assert warned(report([row | {"time": row["time"] - 999 * SECOND} for row in rows[:1000]]), "for none of its time")
    for content in ("", "switch,port,octets\n", '{"a": [', "[" * 5000):
        (tmp_path / "other").write_text(content)
        assert (
            "other: it has no OpenConfig counter"
            in tool("report", JOB, "--telemetry", tmp_path / "other", status=1).stderr
        )
    assert "none: No such file" in tool("report", JOB, "--telemetry", tmp_path / "none", status=1).stderr
    with Collector(tool, tmp_path / "traces", "--telemetry", tmp_path / "later.json") as collector:
        collector.says("no switch port can be named: .*later.json")
        (tmp_path / "later.json").write_text(text_of(rows[:100]))
        collector.says("telemetry is read again")


def open_metrics(rows):
    """As gnmic's Prometheus output names them."""
    lines = []
    for row in sorted(rows, key=lambda r: (r["leaf"], r["switch"], r["port"], r["queue"] or "", r["time"])):
        labels = {f"{name}_{key}": value for name, keys in path_of(row) for key, value in keys.items()}
        labels |= {"source": row["switch"] + ":57400"} | ({row["leaf"]: row["value"]} if is_lldp(row) else {})
        name = "_".join(["gnmic", *(name for name, _ in path_of(row)), row["leaf"]]).replace("-", "_")
        pairs = ",".join(f'{key.replace("-", "_")}="{value}"' for key, value in labels.items())
        lines.append(f"{name}{{{pairs}}} {1 if is_lldp(row) else row['value']} {row['time'] / SECOND:.3f}\n")
    return "".join(lines) + "# EOF\n"


def test_a_real_prometheus_gives_the_same_port(rows, tool, unpacked, tmp_path):
    programs = unpacked("prometheus") / "usr/bin"
    (tmp_path / "metrics").write_text(open_metrics(rows))
    (tmp_path / "prometheus.yml").write_text("{}")
    fill = [programs / "promtool", "tsdb", "create-blocks-from", "openmetrics", "metrics", "data"]
    subprocess.run(fill, cwd=tmp_path, check=True)
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        web = f"127.0.0.1:{spare.getsockname()[1]}"
    plain = {"PATH": os.environ["PATH"]}  # with no proxy
    refused = tool("report", JOB, "--telemetry", f"http://me:hunter2@{web}", status=1, env=plain).stderr
    assert f"http://{web}: no answer of Prometheus's: curl" in refused and "hunter2" not in refused
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            [
                programs / "prometheus",
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                f"--web.listen-address={web}",
            ],
            cwd=tmp_path,
            stderr=log,
        )
    try:
        until(lambda: "ready to receive" in (tmp_path / "log").read_text())
        for url in (f"http://{web}", f"http://{web}/graph?g0.expr=up"):
            answer = json.loads(tool("report", JOB, "--telemetry", url, "--format", "json", env=plain).stdout)
            assert (named_ports(answer), answer["warnings"]) == (COLLISION, [])
    finally:
        server.kill()
        server.wait()


def test_the_shipped_subscriptions_cover_what_names_the_port(report, rows):
    settings = yaml.safe_load((Path(__file__).parents[2] / "packaging/recipes/gnmic.yaml").read_text())
    paths = tuple(path for subscription in settings["subscriptions"].values() for path in subscription["paths"])
    whole = [row for row in rows if "/".join(["", *(name for name, _ in path_of(row)), row["leaf"]]).startswith(paths)]
    assert named_ports(report(whole)) == COLLISION


def test_a_traffic_class_is_set_for_roce_infiniband_and_sockets(tool):
    marks = {"NCCL_IB_TC": "104", "NCCL_IB_SL": "3", "NCCL_SKEW_TRAFFIC_CLASS": "104"}
    assert variables(tool, "--traffic-class", "104") == variables(tool) | marks
    assert not variables(tool).keys() & {*marks, "NCCL_SKEW_REBIND", "NCCL_NET_PLUGIN"}
    for wrong in ("256", "-1", "AF31", "1;id"):
        assert "from 0 to 255" in tool("env", f"--traffic-class={wrong}", status=2).stderr
