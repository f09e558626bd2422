"""--baseline, --last, --topology and hangs, on simulated traces."""

import datetime
import subprocess

import pytest
from tool import warned

TOPOLOGY = """\
# Two leaves
SwitchName=leaf0 Nodes=node[0-1]
switchname=leaf1 nodes=node2,node3,other[01-16] LinkSpeed=400
SwitchName=idle Nodes=rack[1-2]n[1-4]
SwitchName=spine \\
    Switches=leaf[0-1],idle
"""


@pytest.fixture(scope="module")
def jobs(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    for name in ("healthy", "half-speed", "hang", "shared-path"):
        subprocess.run([build / "bin/simulate-job", folder / name, name], check=True)
    return folder


def prose(done):
    return " ".join(done.stdout.split())


def test_a_baseline_explains_slow_links_as_transfer(tool, jobs):
    report = tool.report(jobs / "half-speed", "--baseline", jobs / "healthy")
    baseline = report["baseline"]
    assert (baseline["explained_by"], baseline["job"], report["findings"]) == ("transfer", "sim2", [])
    change = baseline["change_ns"]
    assert change["total"] == change["compute"] + change["wait"] + change["transfer"]
    assert change["transfer"] == pytest.approx(change["total"], rel=0.5)
    assert report["communicators"][1]["bus_bandwidth"]["bytes_per_s"] > 0
    assert "mostly in transfer" in prose(tool("report", jobs, "--job", "sim3", "--baseline-job", "sim2"))
    assert warned(tool.report(jobs / "healthy", "--baseline", jobs / "healthy"), "this same job")
    assert "nowhere" in tool("report", jobs, "--baseline", jobs / "nowhere", status=1).stderr


def test_a_hang_is_a_finding_with_utc_times_and_counts_for_fail_on(tool, jobs):
    report = tool.report(jobs / "hang")
    (hang,) = report["findings"]
    assert (hang["id"], hang["ranks"]) == ("hang:never_called:5", [5])
    assert [state["state"] for state in hang["states"]] == ["started"] * 5 + ["never_called"] + ["started"] * 2
    assert hang["begin_utc_ns"] - report["job"]["started_utc_ns"] == pytest.approx(hang["begin_ns"], abs=1e6)
    began = datetime.datetime.fromtimestamp(hang["begin_utc_ns"] // 10**9, datetime.timezone.utc)
    assert f"{began:%Y-%m-%d %H:%M:%S}" in prose(tool("report", jobs / "hang"))
    for limit in ("hang", "any", "hang=5s"):
        assert "never called" in tool("report", jobs / "hang", "--fail-on", limit, status=3).stderr
    tool("report", jobs / "hang", "--fail-on", "hang", "--hang-timeout", "1m")
    tool("report", jobs / "healthy", "--fail-on", "hang")
    assert tool.report(jobs / "hang", "--last", "1s")["findings"][0]["id"] == hang["id"]


def test_last_takes_the_end_or_everything(tool, jobs):
    everything = tool.report(jobs / "healthy")["job"]["collectives"]
    assert tool.report(jobs / "healthy", "--last", "1h")["job"]["collectives"] == everything
    assert 0 < tool.report(jobs / "healthy", "--last", "300ms")["job"]["collectives"] < everything
    for words in (["soon"], ["0"], ["1m", "--from", "1s"]):
        assert "--last" in tool("report", jobs, "--last", *words, status=2).stderr


def test_slow_links_are_grouped_by_switch(tool, jobs, tmp_path):
    (tmp_path / "topology.conf").write_text(TOPOLOGY)
    report = tool.report(jobs / "shared-path", "--topology", tmp_path / "topology.conf")
    (finding,) = report["findings"]
    assert finding["kind"] == "shared_path"
    assert "NCCL_IB_QPS_PER_CONNECTION=4" in finding["advice"]
    assert "NCCL_IB_TC" in finding["advice"]
    assert "all these links: spine (2 of 4 links at fault), leaf0 (2 of 6" in finding["context"][-1]
    assert [(row["name"], len(row["slow_links"])) for row in report["switches"]] == [
        ("spine", 2),
        ("leaf0", 2),
        ("leaf1", 2),
    ]
    (tmp_path / "topology.conf").write_text("BlockName=b1\u00a0Nodes=node[0-2]\r\nBlockSizes=3\r\n")
    assert warned(tool.report(jobs / "shared-path", "--topology", tmp_path / "topology.conf"), "such as node3")


@pytest.mark.parametrize(
    "text",
    [
        'include leaves/*.conf\nSwitchName = spine Switches = "leaf[0-1]"',
        """# Ours
---
- topology: other
  block: {blocks: [{block: b, nodes: "node[0-3]"}]}
- topology: fabric
  cluster_default: true
  tree:
    switches:
      - switch: spine
        children: leaf[0-1]
      - {switch: leaf0, nodes: [node0, node1]}
      - switch: leaf1
        nodes: node[2-3]
""".replace("\n", "\r\n"),
    ],
)
def test_every_form_of_a_topology_gives_the_same_switches(tool, jobs, tmp_path, text):
    (tmp_path / "leaves").mkdir()
    for leaf, nodes in enumerate(["node[0-1]", "node[2-3]"]):
        (tmp_path / f"leaves/{leaf}.conf").write_text(f"SwitchName=leaf{leaf} Nodes={nodes}")
    (tmp_path / "plain").write_text(TOPOLOGY)
    (tmp_path / "other").write_text(text)
    plain, other = (tool.report(jobs / "shared-path", "--topology", tmp_path / name) for name in ("plain", "other"))
    assert other["switches"] == plain["switches"] != []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no switch has Nodes"),
        ("\nSwitchName=a Nodes=n[1-", "line 2: a host list has an unmatched bracket"),
        ("SwitchName=a Nodes=n[5-1]", "runs backwards"),
        ("SwitchName=a Nodes=n[1,x]", '"x" is not a number'),
        ("SwitchName=a Nodes=n[0-9999]m[0-9999]", "limit of 1,048,576 names"),
        ("SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2", "defined twice"),
        ("NodeName=n1 Nodes=n1", "no SwitchName"),
        ("SwitchName a", "not NAME=VALUE"),
        ("Include topology.conf", "more than 8 deep"),
        ("Include /dev/zero", "no such file"),
        ("- topology: flat\n  flat: true", "no switch has Nodes"),
        ("- tree:\n    switches:\n      - nodes: n1", "line 3: this has no `switch`"),
        ("- a: [", "this is not YAML"),
        pytest.param("[" * 1_000_000, "nested more than 32", id="deep"),
    ],
)
def test_a_bad_topology_is_refused_with_its_cause(tool, jobs, tmp_path, text, cause):
    (tmp_path / "topology.conf").write_text(text)
    assert cause in tool("report", jobs, "--topology", tmp_path / "topology.conf", status=1).stderr
