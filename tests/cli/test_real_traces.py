"""Traces that other people recorded on real GPUs. docs/method/accuracy.md credits them."""

import json
import os
from pathlib import Path

import pytest
from tool import findings, warned

DATA = Path(os.environ.get("NCCL_SKEW_TEST_DATA", Path(__file__).resolve().parents[3] / "shared/data"))
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"{DATA} is absent; NCCL_SKEW_TEST_DATA names the folder")


def largest_skew_us(report):
    return max(rank["arrival_skew_ns"]["max"] for rank in report["ranks"]) / 1000


def test_dlrm(tool):
    report = tool.report(DATA / "dlrm-8gpu")
    assert (report["job"]["ranks"], report["job"]["collectives"]) == (8, 8)
    assert largest_skew_us(report) == pytest.approx(7624, abs=1)
    assert max(report["ranks"], key=lambda rank: rank["times_last"])["rank"] == 7
    assert not findings(report, "clock_error")
    for function, count in (("AllReduce", 3), ("AlltoAll", 5)):
        tool("report", DATA / "dlrm-8gpu", "--explain", f"{function}:{count - 1}")
        tool("report", DATA / "dlrm-8gpu", "--explain", f"{function}:{count}", status=1)


def test_a_slowed_pipeline_worker(tool):
    report = tool.report(DATA / "pipeline-slow-rank")
    first = report["findings"][0]
    assert (first["cause"], first["ranks"]) == ("arrival_jitter", [0])
    assert first["chain"][-3:] == [8, 4, 0] and first["group"] == "pipeline-parallel group 0"
    roles = {tuple(group["ranks"]): group["role"] for group in report["communicators"]}
    assert [roles[ranks] for ranks in ((0, 1, 2, 3), (0, 4, 8, 12), (0, 12))] == ["data", "pipeline", None]
    assert not {rank for finding in report["findings"] for rank in finding["ranks"]} & {4, 8, 12}
    assert not findings(report, "clock_error")


def test_nsight_exports(tool):
    report = tool.report(DATA / "nsight-2gpu/mfu_2gpu_before.sqlite")
    assert report["job"]["collectives"] == 33
    assert largest_skew_us(report) == pytest.approx(3340, abs=1)
    assert "no NCCL kernels" in tool("report", DATA / "nsight-2gpu/h100_2gpu_1s.sqlite", status=1).stderr


def test_one_rank_of_two(tool):
    assert warned(tool.report(DATA / "kineto-modern"), "rank 1 is missing")


def test_the_slowed_worker_costs_what_its_authors_found(tool):
    assert tool.report(DATA / "pipeline-slow-rank")["job"]["lost_share"] == pytest.approx(0.493, abs=0.08)


@pytest.mark.parametrize("left_out", range(16))
def test_a_missing_file_makes_no_innocent_rank_late(tool, left_out):
    files = sorted((DATA / "pipeline-slow-rank").glob("*.json*"))
    assert len(files) == 16
    report = tool.report(*files[:left_out], *files[left_out + 1 :])
    for finding in report["findings"]:
        assert finding["ranks"] == (report["job"]["missing_ranks"] if finding["kind"] == "untraced" else [0])
    assert report["findings"]


@pytest.mark.parametrize(
    ("name", "culprits", "lost"),
    [
        ("ddp-healthy", [], 0),
        ("fsdp-healthy", [], 0),
        ("ddp-gpu5", [([5], "gpu")], 0.041),
        ("fsdp-uneven-gpu30", [([3], "gpu")], 0.070),
        ("hsdp-loader", [([6], "host")], 0.126),
    ],
)
def test_overlapping_jobs_in_version_1_traces(tool, tmp_path, name, culprits, lost):
    """These are simulated, and were played through the plugin."""
    folder = DATA.parent / "failing/jobs" / name
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    report = tool.report(folder)
    assert [(finding["ranks"], finding["origin"]) for finding in report["findings"]] == culprits
    assert sum(finding["lost_share"] for finding in report["findings"]) == pytest.approx(lost, abs=0.015)
    excluded = json.loads(tool("health", folder, "--history", tmp_path / "history", "--format", "json").stdout)[
        "excluded"
    ]
    assert excluded == [f"node{ranks[0] // 4}" for ranks, _ in culprits]
    if name.startswith("ddp"):
        assert [report["steps"][key] for key in ("seen", "count", "operations")] == [40, 39, 7]
