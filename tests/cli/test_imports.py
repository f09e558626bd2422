"""Other tools' traces, as people really have them."""

import codecs
import gzip
import json
import math
import random
import sqlite3

import pytest
from tool import findings, warned

BASE_NS = 1_700_000_000_000_000_000


def make_trace(rank, steps=range(40), late=None, offsets=(0, 0, 0, 0), marks=True, sequence=False):
    """8 ranks on 4 hosts. Each step has one all-reduce of 100 µs, and `late` arrives 3 ms late. Times are in µs."""
    events = []
    for step in steps:
        draw = random.Random(step)
        start = step * 20_000 + draw.uniform(0, 5000)
        arrivals = [start + draw.uniform(0, 20) + (3000 if other == late else 0) for other in range(8)]
        offset = offsets[rank // 2](step) if callable(offsets[rank // 2]) else offsets[rank // 2]
        arguments = {"correlation": step, "Collective name": "allreduce", "In msg nelems": 1024, "dtype": "Float"}
        arguments |= {"Process Group Name": "0", "Process Group Ranks": str(list(range(8)))}
        arguments |= {"Seq": step} if sequence else {}
        length = max(arrivals) + 100 + rank / 4 - arrivals[rank]
        name = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
        events.append({"cat": "kernel", "name": name, "ts": arrivals[rank] + offset, "dur": length, "args": arguments})
        launch = {"ts": start - 500 + offset, "dur": 5, "args": {"correlation": step}}
        events.append({"cat": "cuda_driver", "name": "cuLaunchKernelEx", **launch})
        if marks:
            events.append(
                {"cat": "user_annotation", "name": f"ProfilerStep#{step}", "ts": start - 900 + offset, "dur": 9000}
            )
    info = {"rank": rank, "world_size": 8}
    return {
        "distributedInfo": info,
        "host_name": f"node{rank // 2}",
        "traceEvents": events,
        "baseTimeNanoseconds": BASE_NS,
    }


def write_job(folder, encode=lambda trace: json.dumps(trace).encode(), steps=lambda rank: range(40), **options):
    folder.mkdir(exist_ok=True)
    for rank in range(8):
        (folder / f"trace {rank} (final)").write_bytes(encode(make_trace(rank, steps(rank), **options)))
    return folder


def verdict(report):
    return [(finding["cause"], finding["ranks"]) for finding in report["findings"]]


LATE = [("arrival_jitter", [5])]


def test_a_late_rank_and_a_wrong_clock_are_told_apart(tool, tmp_path):
    report = tool.report(write_job(tmp_path, late=5, offsets=(0, 700, 0, 0)))
    assert verdict(report) == [*LATE, ("clock_error", [2, 3])]
    assert report["findings"][0]["origin"] == "gpu"
    offset = report["ranks"][2]["clock_offset_ns"]
    assert offset["lower"] <= 700_000 <= offset["upper"]
    assert offset["estimate"] == pytest.approx(700_000, abs=3000)


@pytest.mark.parametrize(
    ("offset", "kind"),
    [
        (lambda step: 900 * (step >= 20), "step"),
        (lambda step: 37e6 * (step >= 20), "timescale"),
        (-37e6, "timescale"),
        (lambda step: 6 * step, "drift"),
        (lambda step: 60 * step, "drift"),
        (lambda step: -60 * step, "drift"),
    ],
)
def test_clock_faults_blame_no_rank(tool, tmp_path, offset, kind):
    report = tool.report(write_job(tmp_path, offsets=(0, 0, offset, 0)))
    assert verdict(report) == [("clock_error", [4, 5])]
    assert report["findings"][0]["kind"] == kind
    assert max(rank["arrival_skew_ns"]["max"] for rank in report["ranks"]) < 50_000


@pytest.mark.parametrize("offset", [lambda s: 200 * s, lambda s: 3 * s * s, lambda s: 400 * math.sin(s / 6)])
def test_a_fast_drift_is_still_bounded(tool, tmp_path, offset):
    bounds = tool.report(write_job(tmp_path, offsets=(0, 0, offset, 0)))["hosts"][2]["clock_offset_ns"]
    assert bounds["lower"] <= 1000 * offset(39) <= bounds["upper"]


@pytest.mark.parametrize(("stray", "error"), [(3, 140), (4, -140)])
@pytest.mark.parametrize("hosts", [1, 4])
def test_one_process_whose_gpu_times_are_off_is_a_clock_error(tool, tmp_path, stray, error, hosts):
    def encode(trace):
        for event in trace["traceEvents"]:
            event["ts"] += error * (event["cat"] == "kernel" and trace["distributedInfo"]["rank"] == stray)
        return json.dumps(trace | ({"host_name": "node0"} if hosts == 1 else {})).encode()

    report = tool.report(write_job(tmp_path, encode))
    assert verdict(report) == [("clock_error", [stray])]
    assert report["findings"][0]["size_ns"] == pytest.approx(140_000, abs=5000)
    assert tool("health", tmp_path, "--format", "slurm").stdout == "\n"


def test_made_up_names_reach_no_scheduler(tool, tmp_path):
    write_job(tmp_path, lambda trace: json.dumps(trace | {"host_name": ""}).encode(), late=5)
    for form in ("slurm", "kubernetes"):
        done = tool("health", tmp_path, "--format", form)
        assert (done.stdout.strip(), "made up" in done.stderr) == ("", True)


def shifted_base(trace):
    shift = trace["distributedInfo"]["rank"] * 1000
    for event in trace["traceEvents"]:
        event["ts"] += shift * 1_000_000
    return json.dumps(trace | {"baseTimeNanoseconds": BASE_NS - shift * 1_000_000_000}).encode()


@pytest.mark.parametrize(
    "encode",
    [
        lambda trace: gzip.compress(json.dumps(trace).encode()),
        lambda trace: codecs.BOM_UTF8 + json.dumps(trace, indent=2, sort_keys=True).replace("\n", "\r\n").encode(),
        lambda trace: json.dumps(trace).encode("utf-16"),
        lambda trace: json.dumps(trace | {"traceEvents": trace["traceEvents"][::-1]}).encode(),
        lambda trace: json.dumps(trace).replace("ncclDevKernel_AllReduce", "nccldevkernel_allreduce").encode(),
        lambda trace: json.dumps(trace).replace("nccl", "NCCL").replace('"kernel"', '"KERNEL"').encode(),
        shifted_base,
    ],
)
def test_any_spelling_gives_the_same_result(tool, tmp_path, encode):
    plain = tool.report(write_job(tmp_path / "plain", late=5))
    folder = write_job(tmp_path / "other", encode, late=5)
    (folder / "notes.txt").write_text("[rank0] started")
    (folder / "config.json").write_text('{"lr": 3}')
    report = tool.report(folder)
    assert (verdict(report), report["job"]["collectives"], report["warnings"]) == (LATE, 40, [])
    assert report["wait_ns"]["total"] == pytest.approx(plain["wait_ns"]["total"], abs=1000)


@pytest.mark.parametrize("known_by", [{}, {"marks": False, "sequence": True}])
def test_ranks_that_cover_different_steps_are_matched_where_they_overlap(tool, tmp_path, known_by):
    report = tool.report(write_job(tmp_path, steps=lambda rank: range(rank % 3, 40 + rank % 3), late=5, **known_by))
    assert (verdict(report), report["job"]["collectives"]) == (LATE, 38)


@pytest.mark.parametrize("steps", [lambda rank: range(rank % 3, 40), lambda rank: range(rank % 3, 40 + rank % 3)])
def test_with_nothing_to_match_by_it_does_not_guess(tool, tmp_path, steps):
    report = tool.report(write_job(tmp_path, steps=steps, late=5, marks=False))
    assert (verdict(report), report["job"]["collectives"]) == ([], 0)
    assert warned(report, "would be a guess")


def test_several_profiling_windows_are_one_job(tool, tmp_path):
    write_job(tmp_path / "first", steps=lambda rank: range(20), late=5, marks=False)
    write_job(tmp_path / "second", steps=lambda rank: range(500, 520), late=5, marks=False)
    report = tool.report(tmp_path)
    assert (verdict(report), report["job"]["ranks"], report["job"]["collectives"]) == (LATE, 8, 40)


def test_a_hosts_name_stays_text(tool, tmp_path):
    name = '</script>\x1b[2J"\n=1+1'
    write_job(tmp_path, lambda trace: json.dumps(trace | {"host_name": name}).encode(), late=5)
    assert tool.report(tmp_path)["ranks"][0]["host"] == name
    assert "\x1b" not in tool("report", tmp_path).stdout


WHOLE = json.dumps(make_trace(0)).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: WHOLE[:200], "truncated"),
        (lambda: gzip.compress(WHOLE)[:140], "truncated"),
        (lambda: gzip.compress(WHOLE)[:-8] + bytes(8), "gzip data is damaged"),
        (lambda: b'{"traceEvents": ' + b"[" * 100_000, "limit of 64 levels"),
        (lambda: gzip.compress(b"[" + b" " * (80 << 20)), "200 times"),
        (lambda: WHOLE.replace(b'"dur":', b'"dur": 1e999, "was":'), '"ts" and "dur"'),
        (lambda: b'{"traceEvents": [{"a" 1}]}', "not valid JSON"),
        (lambda: b'{"traceEvents": []}', "no NCCL kernels"),
        (lambda: b"{}", "not a PyTorch profiler trace"),
        (lambda: b"SQLite format 3\0" + bytes(500), "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error(tool, tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content())
    message = tool("report", tmp_path / "bad", status=1).stderr
    assert str(tmp_path / "bad") in message and cause in message


def test_one_bad_file_costs_only_its_rank(tool, tmp_path):
    write_job(tmp_path, late=5)
    (tmp_path / "trace 0 (final)").unlink()
    (tmp_path / "rank0.json").write_bytes(WHOLE[:200])
    report = tool.report(tmp_path)
    assert verdict(report) == LATE
    assert warned(report, "rank 0 is missing") and warned(report, "rank0.json: the JSON is truncated")


def test_a_view_cannot_make_a_database_run_for_ever(tool, tmp_path):
    database = sqlite3.connect(tmp_path / "a?b.sqlite")
    endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id, 'x' AS value FROM n"
    database.execute(f"CREATE VIEW StringIds AS {endless}")
    database.close()
    assert "not an Nsight Systems export" in tool("report", tmp_path / "a?b.sqlite", status=1).stderr


def test_unnamed_peers_in_a_pipeline_are_not_guessed(tool, tmp_path):
    def anonymous(trace):
        for event in trace["traceEvents"]:
            if event["cat"] == "kernel":
                event |= {"name": "ncclDevKernel_SendRecv", "args": {}}
        return json.dumps(trace).encode()

    report = tool.report(write_job(tmp_path, anonymous, late=5))
    assert not findings(report, "arrival_jitter")
    assert warned(report, "does not name their peers")


@pytest.mark.parametrize(
    ("description", "label", "role"),
    [
        ("mesh_tp", "mesh_tp", "tensor"),
        ("EXPERT_DATA_PARALLEL_GROUP", "EXPERT_DATA_PARALLEL_GROUP", "data"),
        ("mesh_dp_shard_cp", "mesh_dp_shard_cp", "data"),
        ("default_pg", None, None),
    ],
)
def test_pytorchs_description_names_the_group(tool, tmp_path, description, label, role):
    def encode(trace):
        for event in trace["traceEvents"][::3]:
            event["args"]["Process Group Description"] = description
        return json.dumps(trace).encode()

    report = tool.report(write_job(tmp_path, encode, late=5), "--comm", description)
    assert [(group["label"], group["role"]) for group in report["communicators"]] == [(label, role)]
    assert report["findings"][0]["group"] == (label or "pg 0")
