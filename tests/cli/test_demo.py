"""`nccl-skew demo`."""

import json


def test_it_names_what_was_planted_and_leaves_nothing(tool, tmp_path):
    report = json.loads(tool("demo", "--format", "json", cwd=tmp_path, env={"TMPDIR": tmp_path}).stdout)
    found = [(finding["cause"], finding["ranks"], finding["host_cause"]) for finding in report["findings"]]
    assert found == [("arrival_jitter", [3], "gc"), ("clock_error", [4, 5], None)]
    assert list(tmp_path.iterdir()) == []


def test_its_traces_can_be_kept(tool, tmp_path):
    shown = tool("demo", "--dir", tmp_path / "traces").stdout
    assert shown == tool("report", tmp_path / "traces").stdout
    tool("demo", "-o", tmp_path / "demo.html")
    assert (tmp_path / "demo.html").read_text().lower().startswith("<!doctype html>")
