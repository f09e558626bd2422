"""The command line, on simulated traces."""

import json
import os
import shutil
import subprocess

import pytest
from tool import warned


@pytest.fixture(scope="module")
def original(build, tmp_path_factory):
    """8 ranks on 4 hosts. Rank 3's GPU is late, and node2's clock is ahead."""
    folder = tmp_path_factory.mktemp("job")
    subprocess.run([build / "bin/simulate-job", folder], check=True)
    return folder


@pytest.fixture
def job(original, tmp_path):
    return shutil.copytree(original, tmp_path / "job")


def trace_of(job, rank):
    return next(job.glob(f"rank{rank}-*"))


def test_the_json_has_the_promised_fields(tool, job):
    report = tool.report(job, "--gpu-hour-price", "3")
    assert report["schema_version"] == 1
    assert {"id", "ranks", "hosts", "collectives", "incomplete", "dropped_records"} <= report["job"].keys()
    waits = report["wait_ns"]
    assert waits["total"] == waits["arrival_jitter"] + waits["network_jitter"] + waits["unresolved"]
    assert report["false_skew_ns"] > 0
    for rank in report["ranks"]:
        assert rank["host"] == f"node{rank['rank'] // 2}"
        assert list(rank["arrival_skew_ns"]) == ["p50", "p99", "max"]
        for offset in (rank["gpu_timer_offset_ns"], rank["clock_offset_ns"]):
            assert offset["lower"] <= offset["estimate"] <= offset["upper"]
    promised = "id cause confidence ranks links origin clock_link begin_ns end_ns size_ns wait_ns summary advice"
    late, clock = report["findings"]
    assert set(promised.split()) <= late.keys()
    assert (late["origin"], late["clock_link"], clock["origin"], clock["clock_link"]) == ("gpu", None, None, "system")
    assert late["gpu_hours"] == pytest.approx(8 * late["lost_ns"] / 3600e9)
    assert late["cost"] == pytest.approx(3 * late["gpu_hours"])
    assert 0 < late["lost_share_lower"] <= late["lost_share"] <= late["lost_share_upper"] < 1
    assert late["lost_share"] <= report["job"]["lost_share"]
    assert clock["lost_ns"] == 0


def test_the_text_fits_a_screen_and_leads_with_the_verdict(tool, job):
    lines = tool("report", job).stdout.splitlines()
    assert lines[0].startswith("1. rank 3 on node1 kept 7 ranks waiting")
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 100


def test_one_collective_is_explained_rank_by_rank(tool, job):
    ranks = tool.report(job, "--explain", "AllReduce:10", "--ranks", "0")["ranks"]
    assert [rank["rank"] for rank in ranks] == list(range(8))
    worst = tool.report(job, "--explain", "worst")["ranks"]
    assert {rank["root"] for rank in worst if rank["rank"] != 3} == {3}
    assert "waited on" in tool("report", job, "--explain", "worst").stdout
    assert "no AllReduce number 9999" in tool("report", job, "--explain", "AllReduce:9999", status=1).stderr


def test_filters_narrow_the_report(tool, job):
    whole = tool.report(job)
    group = whole["communicators"][1]
    assert tool.report(job, "--comm", group["id"][:8])["job"]["collectives"] == group["collectives"]
    assert [rank["rank"] for rank in tool.report(job, "--ranks", "1-2,5")["ranks"]] == [1, 2, 5]
    halves = [tool.report(job, option, "400ms")["job"]["collectives"] for option in ("--to", "--from")]
    assert min(halves) > 0 and sum(halves) == whole["job"]["collectives"]


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ("any", 3),
        ("network_jitter,incomplete", 0),
        ("clock_error=1ms", 3),
        ("clock_error=1s", 0),
        ("wait=1%", 3),
        ("wait=1h", 0),
        ("skew=100us", 3),
        ("wait", 2),
        ("skew=5", 2),
    ],
)
def test_limits_set_the_exit_status(tool, job, limit, status):
    tool("report", job, "--fail-on", limit, status=status)


@pytest.mark.parametrize(
    "words", [[], ["report"], ["frob"], ["run"], ["report", ".", "--format", "xml"], ["report", ".", "--ranks", "5-1"]]
)
def test_wrong_usage_is_status_2(tool, words):
    assert tool(*words, status=2).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"hello", "not an nccl-skew trace"),
        (b"\x89SKW\x63\x00" + bytes(60), "version 99 is newer"),
        (b"\x89SKW\x01", "truncated"),
    ],
)
@pytest.mark.parametrize("command", ["report", "dump"])
def test_a_bad_file_is_named_with_its_cause(tool, tmp_path, command, content, cause):
    path = tmp_path / "bad.skew"
    if content is not None:
        path.write_bytes(content)
    message = tool(command, path, status=1).stderr
    assert str(path) in message and cause in message


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_trace_gives_everything_before_the_damage(tool, job, damage):
    whole = tool.report(job)["job"]["collectives"]
    path = trace_of(job, 5)
    data = bytearray(path.read_bytes())
    at = len(data) * 2 // 3
    data[at] ^= 0xFF
    path.write_bytes(data[:at] if damage == "cut" else data)
    report = tool.report(job)
    assert 0 < report["job"]["collectives"] < whole
    assert report["job"]["collectives"] + report["job"]["incomplete"] == whole
    assert warned(report, str(path))
    assert report["findings"][0]["ranks"] == [3]


def test_a_missing_rank_is_named(tool, job):
    trace_of(job, 6).unlink()
    report = tool.report(job)
    assert warned(report, "rank 6 is missing")
    assert report["findings"][0]["ranks"] == [3]


def test_copies_and_other_files_change_nothing(tool, job):
    before = tool.report(job)
    shutil.copy(trace_of(job, 1), job / "copy of it")
    (job / "slurm.out").write_text("step 1\n")
    assert tool.report(job) == before


def test_output_never_replaces_a_trace(tool, job, tmp_path):
    before = trace_of(job, 0).read_bytes()
    assert "would be overwritten" in tool("report", job, "-o", trace_of(job, 0), status=1).stderr
    assert trace_of(job, 0).read_bytes() == before
    assert "No space" in tool("report", job, "-o", "/dev/full", status=1).stderr
    tool("report", job, "--format", "json", "-o", tmp_path / "out")
    assert json.loads((tmp_path / "out").read_text())["job"]["ranks"] == 8


def test_dump_prints_every_operation(tool, job):
    operations = tool.dump(trace_of(job, 0), "operation")
    assert len(operations) == tool.report(job)["job"]["collectives"]
    assert all(span["start"] < span["stop"] for operation in operations for span in operation["channels"])


def test_env_is_safe_to_eval_and_leaves_the_net_plugin_alone(tool, build, tmp_path):
    folder = tmp_path / "it's $(a) folder"
    script = (
        tool("env", "--dir", folder).stdout + 'printf "%s\\n" "$NCCL_SKEW_DIR" "$LD_LIBRARY_PATH" "$NCCL_NET_PLUGIN"'
    )
    env = {"LD_LIBRARY_PATH": "/site", "NCCL_NET_PLUGIN": "ofi"}
    lines = subprocess.check_output(["/bin/sh", "-c", script], env=env, text=True).splitlines()
    assert lines == [str(folder), f"{build / 'lib'}:/site", "ofi"]


def test_run_reports_on_its_own_job_and_exits_as_the_command_did(tool, original, tmp_path):
    script = f'echo "$NCCL_PROFILER_PLUGIN,$NCCL_ALLGATHERV_ENABLE,$1"; cp {original}/* "$NCCL_SKEW_DIR"; exit 7'
    output = tool("run", "--dir", tmp_path, "--", "sh", "-c", script, "sh", "[a,b]", status=7).stdout
    assert output.startswith("skew,,[a,b]\n1. rank 3")
    assert "left no trace" in tool("run", "--dir", tmp_path, "--", "true").stderr
    tool("run", "--", "no-such-program", status=127, cwd=tmp_path)


@pytest.mark.parametrize(("given", "seen"), [({}, "0"), ({"NCCL_ALLGATHERV_ENABLE": "1"}, "1")])
def test_run_sets_the_broadcast_variable_only_when_told_and_never_over_the_users(tool, tmp_path, given, seen):
    done = tool("run", "--all-ranks", "--", "printenv", "NCCL_ALLGATHERV_ENABLE", env=os.environ | given, cwd=tmp_path)
    assert done.stdout.strip() == seen
