"""`-o` destroys nothing and leaks nothing, and a gate does not pass on no data."""

import gzip
import json
import sqlite3
import stat

import pytest
from test_imports import write_job

COMMANDS = [["report"], ["export", "--format", "csv"], ["health"], ["clock"]]


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_no_input_is_replaced(tool, tmp_path, words):
    job = write_job(tmp_path / "job", lambda trace: gzip.compress(json.dumps(trace).encode()))
    (tmp_path / "link").symlink_to(job / "trace 1 (final)")
    with sqlite3.connect(job / "run.sqlite") as database:
        database.execute("create table StringIds (id, value)")
    (job / "damaged.skew").write_bytes(bytes(500))
    for target in (job / "trace 0 (final)", tmp_path / "link", job / "run.sqlite", job / "damaged.skew"):
        before = target.read_bytes()
        assert "would be overwritten" in tool(*words, job, "-o", target, status=1).stderr
        assert target.read_bytes() == before


@pytest.mark.parametrize("name", ["out.txt", "out.json", "out.html"])
@pytest.mark.parametrize("command", ["report", "clock"])
def test_our_own_output_is_replaced_beside_the_inputs(tool, tmp_path, command, name):
    write_job(tmp_path)
    for _ in range(2):
        tool(command, tmp_path, "-o", tmp_path / name)
    assert (tmp_path / name).read_text()[0] in {"out.txt": "NT", "out.json": "{", "out.html": "<"}[name]


def test_a_log_and_a_key_are_not_replaced(tool, tmp_path):
    line = "ptp4l[100.000]: master offset 1 s2 freq -3120 path delay 612\n"
    (tmp_path / "ptp.log").write_text(line)
    (tmp_path / "key").write_text("a key of some length")
    tool("clock", tmp_path, "-o", tmp_path / "ptp.log", status=1)
    asking = ["--collector", ":1", "--key-file", tmp_path / "key"]
    assert "overwritten" in tool("health", *asking, "-o", tmp_path / "key", status=1).stderr
    assert (tmp_path / "ptp.log").read_text() == line


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions(tool, tmp_path, words, mode):
    out = tmp_path / "out"
    out.touch()
    out.chmod(mode)
    tool(*words, write_job(tmp_path / "job"), "-o", out)
    assert (stat.S_IMODE(out.stat().st_mode), out.stat().st_size > 0) == (mode, True)


def test_a_format_that_is_given_wins_over_the_name(tool, tmp_path):
    job = write_job(tmp_path / "job")
    tool("report", job, "--format", "json", "-o", tmp_path / "a.html")
    assert json.loads((tmp_path / "a.html").read_text())["job"]["ranks"] == 8
    assert "no HTML" in tool("health", job, "-o", tmp_path / "b.html", status=2).stderr


@pytest.mark.parametrize("limit", ["any", "hang", "lost=5%", "skew=1ms"])
def test_a_gate_does_not_pass_on_no_data(tool, tmp_path, limit):
    tool("report", write_job(tmp_path), "--fail-on", limit)
    assert "nothing was measured" in tool("report", tmp_path, "--from", "10m", "--fail-on", limit, status=1).stderr
