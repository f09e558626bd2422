"""Traces that other people recorded on real GPUs. docs/accuracy.md credits them."""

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
    assert first["chain"][-3:] == [8, 4, 0]
    assert not {rank for finding in report["findings"] for rank in finding["ranks"]} & {4, 8, 12}
    assert not findings(report, "clock_error")


def test_nsight_exports(tool):
    report = tool.report(DATA / "nsight-2gpu/mfu_2gpu_before.sqlite")
    assert report["job"]["collectives"] == 33
    assert largest_skew_us(report) == pytest.approx(3340, abs=1)
    assert "no NCCL kernels" in tool("report", DATA / "nsight-2gpu/h100_2gpu_1s.sqlite", status=1).stderr


def test_one_rank_of_two(tool):
    assert warned(tool.report(DATA / "kineto-modern"), "rank 1 is missing")
