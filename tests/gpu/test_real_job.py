"""Real NCCL with the plugin, on real GPUs. The two ranks pose as two hosts, so that they can share one GPU."""

import ctypes
import os
import subprocess

import pytest
from tool import findings


@pytest.fixture
def workload(build):
    count = ctypes.c_int(0)
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("there is no CUDA driver (libcuda.so.1)")
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0 or count.value == 0:
        pytest.skip("CUDA finds no GPU")
    if not (build / "bin/bench-overhead").exists():
        pytest.skip("the workload was not built: it needs NCCL and the CUDA runtime")
    return build / "bin/bench-overhead"


@pytest.mark.parametrize("probe", ["off", "init", "periodic"])
def test_a_job_is_unharmed_and_its_clocks_agree(workload, build, tool, tmp_path, probe):
    traces = tmp_path / "traces"
    env = os.environ | {
        "LD_LIBRARY_PATH": ":".join(filter(None, [str(build / "lib"), os.environ.get("LD_LIBRARY_PATH")])),
        "NCCL_PROFILER_PLUGIN": "skew",
        "NCCL_ALLGATHERV_ENABLE": "0",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "NCCL_SKEW_DIR": str(traces),
        "NCCL_SKEW_PROBE": probe,
        "WORLD_SIZE": "2",
    }
    command = [workload, tmp_path, "2", "50", "4", "8", "1048576"]  # eager and graph; it checks its sums
    places = [{"RANK": rank, "LOCAL_RANK": rank, "NCCL_HOSTID": f"node{rank}"} for rank in "01"]
    ranks = [subprocess.Popen(command, env=env | place) for place in places]
    try:
        assert [rank.wait(timeout=240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()

    report = tool.report(traces)
    assert report["job"]["collectives"] >= 800
    assert report["job"]["incomplete"] == report["job"]["dropped_records"] == 0
    assert any(sample["tick_ns"] for sample in tool.dump(traces, "timer_sample")) == (probe != "off")
    assert not [warning for warning in report["warnings"] if "contradicts" in warning or "set aside" in warning]
    # Both "hosts" have the one clock of this machine.
    assert not findings(report, "clock_error")
    for rank in report["ranks"]:
        assert rank["clock_offset_ns"]["lower"] <= 0 <= rank["clock_offset_ns"]["upper"]
