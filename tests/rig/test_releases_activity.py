"""NVTX marks and CUPTI's kernels, through real NCCL, with stand-ins for the tools."""

import csv
import io
import re

import pytest
from fake_host import FakeHost
from rig import Job
from tool import findings, warned

MS = 1_000_000


@pytest.fixture
def cupti(build):
    if not (build / "rig/libcupti.so.13").exists():
        pytest.skip("built without CUPTI's headers")
    return {"NCCL_SKEW_CUPTI": "1"}


def needs_launch_times(tool, traces):
    if tool.dump(traces, "process")[0]["profiler_version"] < 5:
        pytest.skip("before 2.28, NCCL does not announce launches")


def test_under_an_nvtx_tool_each_operation_leaves_a_mark(record, tool, build, tmp_path):
    listener = build / "rig/librig-nvtx.so"
    if not listener.exists():
        pytest.skip("built without NVTX's headers")
    run = record(Job("pipeline", steps=5, env={"NVTX_INJECTION64_PATH": str(listener)}))
    marks = {text: int(time) for time, text in re.findall(r"^mark nccl-skew (\d+) (.*)$", run.log, re.MULTILINE)}
    members = {(c["stream"], c["index"]): c for c in tool.dump(tmp_path, "communicator")}
    enqueued = {}
    for operation in tool.dump(tmp_path, "operation"):
        member = members[operation["stream"], operation["communicator"]]
        peer = -1 if operation["function"] == "AllReduce" else operation["peer"]
        text = f"{operation['function']}:{operation['sequence']} comm={member['id']} rank={member['rank']} peer={peer}"
        enqueued[text] = operation["enqueued"]
    assert len(marks) == 20 and marks.keys() == enqueued.keys()
    assert -2000 < min(marks[text] - enqueued[text] for text in marks) < 100_000


@pytest.mark.parametrize("scenario", ["train", "graph"])
def test_the_kernel_before_a_late_arrival_is_named(record, tool, cupti, tmp_path, scenario):
    record(Job(scenario, ranks=3, steps=30, late_gpu_us={1: 60_000}, env=cupti))
    needs_launch_times(tool, tmp_path)
    late = tool.report(tmp_path)["findings"][0]
    assert late["ranks"] == [1]
    (length,) = re.findall(r"ran rig_compute for ([\d.]+) ms \(.* on other ranks\)", " ".join(late["context"]))
    assert 60 <= float(length) < 120


def test_cupti_times_what_nccl_does_not_stamp(record, rig, build, tool, cupti, tmp_path):
    """Before 2.31, the plugin leaves stamps off where NCCL would crash for lack of shared memory."""
    if "Event.kernelPhase" in rig.layout.read_text():
        pytest.skip("this NCCL stamps everything that the rig can run")
    host = FakeHost(tmp_path / "host", build)
    host.write("full")
    env = cupti | host.env | {"RIG_CUPTI_ERROR_NS": "15000"}
    record(Job(ranks=3, ranks_per_host=3, steps=30, late_gpu_us={1: 40_000}, env=env))
    needs_launch_times(tool, tmp_path)
    report = tool.report(tmp_path)
    assert warned(report, "that NCCL did not stamp")
    assert report["job"]["set_aside"]["unstamped"] == 0
    assert report["findings"][0]["ranks"] == [1]
    assert not findings(report, "clock_error")
    rows = csv.DictReader(io.StringIO(tool("export", tmp_path, "--format", "csv").stdout))
    last = [row for row in rows if row["function"] == "AllReduce"][-1]
    assert int(last["arrival_lower_ns"]) + 16_000 <= int(last["arrival_ns"]) <= int(last["arrival_upper_ns"]) - 16_000


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"RIG_CUPTI_HELD": "1"}, "another tool holds CUPTI"),
        ({"CUDA_INJECTION64_PATH": "libToolsInjection64.so"}, "another tool holds CUPTI"),
        ({"NCCL_SKEW_CUPTI": "yes"}, "must be 0 or 1"),
    ],
)
def test_it_steps_aside_with_one_warning(record, tool, cupti, tmp_path, env, reason):
    run = record(Job("reload", steps=3, env=cupti | env))
    assert [output.count(reason) for output in run.outputs] == [1, 1]
    assert not tool.dump(tmp_path, "kernel_activity")
    assert tool.dump(tmp_path, "operation")


def test_cupti_is_not_loaded_unless_asked_for(record, cupti):
    run = record(Job(steps=1, env=cupti | {"NCCL_SKEW_CUPTI": None, "LD_DEBUG": "files"}))
    assert "libnccl-profiler-skew.so" in run.log and "libcupti" not in run.log
