"""Faults far above the rig's noise, through real NCCL."""

import pytest
from demo import LATE_MS, LATE_RANK, WRONG_MS, demo_job
from rig import Job
from tool import findings, warned

MS = 1_000_000


def test_the_demo_names_the_late_rank_and_the_wrong_clock(record, tool, build, tmp_path):
    run = record(demo_job(tmp_path, build / "lib"))
    report = tool.report(tmp_path)
    late = report["findings"][0]
    assert (late["cause"], late["ranks"], late["origin"]) == ("arrival_jitter", [LATE_RANK], "host")
    assert late["size_ns"] == pytest.approx(LATE_MS * MS, rel=0.2)
    (clock,) = findings(report, "clock_error")
    assert (clock["ranks"], clock["confidence"], clock["wait_ns"]) == ([4, 5], "proven", 0)
    for rank in report["ranks"]:
        offset = rank["clock_offset_ns"]
        assert offset["lower"] <= (WRONG_MS * MS if rank["host"] == "node2" else 0) <= offset["upper"]
        timer = rank["gpu_timer_offset_ns"]
        assert timer["lower"] <= run.timer_offset(rank["rank"], rank["gpu_timer_offset_at_ns"]) <= timer["upper"]
    assert tool("report", tmp_path).stdout.startswith("1. rank 3 on node1 kept 7 ranks waiting")


@pytest.mark.parametrize("tree", [False, True])
def test_a_late_rank_alone_is_no_clock_error(record, tool, build, tmp_path, tree):
    record(demo_job(tmp_path, build / "lib", wrong_clock=False, tree=tree))
    report = tool.report(tmp_path)
    assert report["findings"][0]["ranks"] == [LATE_RANK]
    assert not findings(report, "clock_error")
    assert {op["algorithm"] for op in tool.dump(tmp_path, "operation")} == {"TREE" if tree else "RING"}


def test_each_timer_offset_is_estimated_within_20_us(record, tool, tmp_path):
    run = record(Job(ranks=4, ranks_per_host=2, steps=400))
    for rank in tool.report(tmp_path)["ranks"]:
        truth = run.timer_offset(rank["rank"], rank["gpu_timer_offset_at_ns"])
        timer = rank["gpu_timer_offset_ns"]
        print(f"rank {rank['rank']}: estimate {timer['estimate'] - truth} ns from the truth")
        assert timer["lower"] <= truth <= timer["upper"]
        assert abs(timer["estimate"] - truth) < 20_000


def test_a_late_gpu_is_told_from_a_late_host(record, tool, tmp_path):
    record(Job(ranks=4, steps=25, late_gpu_us={1: 80_000}))
    late = tool.report(tmp_path)["findings"][0]
    assert (late["cause"], late["ranks"], late["origin"]) == ("arrival_jitter", [1], "gpu")


def test_a_delayed_link_is_network_jitter(record, tool, tmp_path):
    env = {"NCCL_NET_PLUGIN": "loopback", "NCCL_PROTO": "Simple", "NCCL_ALGO": "Ring"}
    record(Job(ranks=4, steps=20, link_delay_us={(1, 2): 40_000}, env=env))
    report = tool.report(tmp_path)
    slow = report["findings"][0]
    assert slow["cause"] == "network_jitter"
    assert (1, 2) in {(link["from"], link["to"]) for link in slow["links"]}
    assert slow["size_ns"] == pytest.approx(40 * MS, rel=0.2)
    assert not findings(report, "clock_error")


def test_lateness_is_followed_through_sends_and_receives(record, tool, tmp_path):
    record(Job("pipeline", ranks=3, steps=25, late_host_us={0: 60_000}))
    assert tool.report(tmp_path)["findings"][0]["ranks"] == [0]


def test_one_process_may_drive_several_gpus(record, tool, tmp_path):
    record(Job("one-process", ranks=1, steps=25, env={"RIG_GPUS": "4", "RIG_GPU_DELAY_US": "0,0,60000,0"}))
    report = tool.report(tmp_path)
    assert len({rank["gpu_uuid"] for rank in report["ranks"]}) == 4
    assert report["job"]["collectives"] == 25
    assert report["findings"][0]["ranks"] == [2]


def test_a_killed_job_keeps_its_trace(record, tool, tmp_path):
    record(Job("kill", ranks=3, steps=5), check=False)
    report = tool.report(tmp_path)
    assert (report["job"]["collectives"], report["job"]["incomplete"]) == (10, 1)
    assert warned(report, "cut short")
