"""One finding for a ticket, its bundle, and the gate on a step's time."""

import random
import re
import subprocess

import pytest
from tool import findings

HOSTILE = "<img src=x> @all [a](http://x.example) `b` #1\n# c"


def simulate(build, folder, name=""):
    folder.mkdir()
    subprocess.run([build / "bin/simulate-job", folder, name], check=True)
    return folder


def test_a_ticket_has_the_parts_and_names_stay_text(cluster, tool):
    job = cluster.run([0, 1, 2, 3], 3, HOSTILE)
    ticket = tool("report", job, "--finding", tool.report(job)["findings"][0]["id"]).stdout
    assert ticket.startswith("## ") and ticket == tool("report", job, "--finding", "1").stdout
    for fact in ("`node1`", "`GPU-3`", "`0000:01:00.0`", "2026-11-16 09:00", "### What to do", "<img src=x>"):
        assert fact in ticket
    assert not re.search(r"[<@\[`]|^# ", re.sub(r"(`+).*?\1", "", ticket), re.MULTILINE)
    assert "it has arrival_jitter:device:3" in tool("report", job, "--finding", "7", status=1).stderr


@pytest.mark.parametrize("name", ["", "hang", "shared-path", "mixed", "rotated"])
def test_a_bundle_gives_its_finding_again(tool, build, tmp_path, name):
    job = simulate(build, tmp_path / "job", name)
    found = tool.report(job)["findings"]
    assert found
    for finding in found:
        assert (
            "evidence.skb"
            in tool("report", job, "--finding", finding["id"], "--bundle", tmp_path / "evidence.skb").stdout
        )
        again = {one["id"]: one for one in tool.report(tmp_path / "evidence.skb")["findings"]}
        assert again[finding["id"]]["hosts"] == finding["hosts"]
        assert again[finding["id"]]["size_ns"] == pytest.approx(finding["size_ns"], rel=0.3)


def test_a_bundle_is_small_and_is_no_job_of_its_own(tool, build, tmp_path):
    job = simulate(build, tmp_path / "job", "long-late")
    size = sum(trace.stat().st_size for trace in job.iterdir())
    tool("report", job, "--finding", "1", "--bundle", job / "b.skb")
    assert (job / "b.skb").stat().st_size < size / 5
    assert findings(tool.report(job / "b.skb"), "arrival_jitter")[0]["ranks"] == [1]
    assert tool("jobs", job).stdout.startswith("1 job ")
    assert "give it to report" in tool("health", job / "b.skb", status=1).stderr


def test_a_damaged_bundle_is_an_error_or_a_report(cluster, tool, tmp_path):
    bundle, draw = tmp_path / "b.skb", random.Random(1)
    tool("report", cluster.run([0, 1], 3), "--finding", "1", "--bundle", bundle)
    whole = bundle.read_bytes()
    bundle.write_bytes(whole[:-9])
    assert "cut short" in tool("report", bundle, status=1).stderr
    for place in [*range(6, 16), *draw.sample(range(len(whole)), 20)]:
        bundle.write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        assert subprocess.run([tool.path, "report", bundle], capture_output=True).returncode in (0, 1)


def test_a_slower_step_fails_the_gate(cluster, tool):
    base, same, slower = cluster.run([0, 1]), cluster.run([0, 1]), cluster.run([0, 1], 1, by=0.1)
    tool("report", same, "--baseline", base, "--fail-on", "step=3%")
    tool("report", base, "--baseline", slower, "--fail-on", "step=3%")
    assert "step" in tool("report", slower, "--baseline", base, "--fail-on", "step=3%", status=3).stderr
    assert "--baseline" in tool("report", slower, "--fail-on", "step=3%", status=2).stderr
