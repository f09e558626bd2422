"""The net plugin's wrapper, on every NCCL release."""

import json
import re
import subprocess

import pytest
from rig import Job
from test_loading import behaviour


def with_wrapper(tool, env):
    """The environment after a batch script's `eval "$(nccl-skew env --net)"`."""
    script = 'eval "$("$0" env --net)"; /usr/bin/env -0'
    lines = subprocess.check_output(["/bin/sh", "-c", script, tool.path], env=env, text=True).split("\0")
    return dict(line.split("=", 1) for line in lines if line.startswith(("NCCL_", "LD_")))


@pytest.mark.parametrize(
    "library, plugin, network",
    [
        (None, None, "Socket"),
        ("libnccl-net.so", None, "Loopback"),
        ("libnccl-net-ofi.so", "ofi", "Loopback"),
        ("libnccl-net-ofi.so", "broken,ofi", "Loopback"),
        (None, "broken", "Socket"),
    ],
)
def test_a_wrapped_job_has_the_same_results_and_transport(record, tool, build, tmp_path, library, plugin, network):
    site = tmp_path / "site"
    site.mkdir()
    if library:
        (site / library).symlink_to(build / "rig/libnccl-net-loopback.so")
    env = {"NCCL_DEBUG": "INFO", "LD_LIBRARY_PATH": f"{site}:{build / 'sites'}"}
    env |= {"NCCL_NET_PLUGIN": plugin} if plugin else {}
    plain = record(Job("every-operation", steps=2, env=env | {"NCCL_PROFILER_PLUGIN": None}))
    wrapped = record(Job("every-operation", steps=2, env=with_wrapper(tool, env)))
    assert f"Using network {network}" in behaviour(plain)
    assert behaviour(wrapped) == behaviour(plain)
    assert ("Using SiteTuner" in wrapped.log) == ("Using SiteTuner" in plain.log)
    if plugin == "broken":
        assert "SiteTuner" in wrapped.log

    report = tool.report(tmp_path)
    assert (report["job"]["collectives"], report["job"]["incomplete"]) == (22, 0)
    first, second = (host["nics"] for host in report["hosts"])
    assert [nic["name"] for nic in first] == (["loop0"] if library else [])
    for sender, receiver in zip(first + second, second + first, strict=True):
        assert sender["sent"]["messages"] == receiver["received"]["messages"] > 0
        assert sender["sent"]["bytes"] == receiver["received"]["bytes"]


def test_the_report_names_the_nic_of_a_delayed_link(record, tool, tmp_path):
    env = {"NCCL_NET_PLUGIN": "skew", "NCCL_SKEW_NET": "loopback", "NCCL_PROTO": "Simple", "NCCL_ALGO": "Ring"}
    names = {rank: {"RIG_NET_NIC": f"mlx5_{rank}"} for rank in range(4)}
    record(Job(ranks=4, steps=14, link_delay_us={(1, 2): 40_000}, env=env, rank_env=names))
    report = tool.report(tmp_path)
    links = {(link["from"], link["to"], link["from_nic"], link["to_nic"]) for link in report["findings"][0]["links"]}
    assert (1, 2, "mlx5_1", "mlx5_2") in links
    assert re.search(r"NIC mlx5_1 on node1", " ".join(tool("report", tmp_path).stdout.split()))
    assert report["hosts"][1]["nics"][0]["sent"]["mean_ns"] >= 40_000_000
    health = json.loads(tool("health", tmp_path, "--format", "json").stdout)
    assert ["node1", "node2"] in [link["hosts"] for link in health["bad_links"]]


def test_a_site_plugin_that_is_left_out_is_pointed_out(record, build, tmp_path):
    (tmp_path / "libnccl-net-ofi.so").symlink_to(build / "rig/libnccl-net-loopback.so")
    env = {"NCCL_NET_PLUGIN": "skew", "LD_LIBRARY_PATH": f"{build / 'lib'}:{tmp_path}"}
    assert "set NCCL_SKEW_NET=ofi" in record(Job(steps=1, env=env)).log
