"""`collect --on-finding`."""

import json
import sys

import pytest
from collector import Collector, until

HOOK = """
import os, sys
with open(sys.argv[1], "a") as out:
    out.write(sys.stdin.read().replace("{", '{"open": %d, ' % len(os.listdir("/proc/self/fd")), 1))
sys.exit(4)
"""


def test_each_finding_reaches_the_command_once_and_its_failure_stops_nothing(tool, send, tmp_path):
    (tmp_path / "a hook.py").write_text(HOOK)
    seen = tmp_path / "seen"
    seen.touch()
    command = f"{sys.executable} '{tmp_path}/a hook.py' {seen}"
    with Collector(tool, tmp_path / "traces", "--on-finding", command) as collector:
        send(collector.address, "running")
        until(lambda: collector.log.count("--on-finding: it exited with 4") == 2, lambda: collector.log)
    late, clock = sorted(map(json.loads, seen.read_text().splitlines()), key=lambda finding: finding["cause"])
    assert (late["job"], late["ranks"], late["hosts"], clock["cause"]) == ("sim1", [3], ["node1"], "clock_error")
    assert late["open"] == 5  # the three standard ones, its output and the listing


@pytest.mark.parametrize(
    ("command", "complaint"), [("cat | mail", "no shell"), ("cat $(id)", "no shell"), ("./absent", "no program")]
)
def test_a_command_that_cannot_run_is_refused_at_the_start(tool, tmp_path, command, complaint):
    assert complaint in tool("collect", "--dir", tmp_path, "--on-finding", command, status=1).stderr
