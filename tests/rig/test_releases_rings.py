"""With one variable set, no job is harmed, and each operation has its own stamps, on every NCCL release."""

import json
import subprocess

import pytest
from rig import SECOND, Job
from tool import findings, warned

ALONE = {"NCCL_ALLGATHERV_ENABLE": None}
OPEN, TO_SELF = 1, 32


def ways(build):
    off = {"NCCL_PROFILER_PLUGIN": None}
    return {
        "profiler": {},
        "preload": off | {"LD_PRELOAD": str(build / "lib/libnccl-profiler-skew.so")},
        "net": off | {"NCCL_NET_PLUGIN": "skew"},
    }


def check_stamps(tool, run, folder):
    """These jobs wait for each kernel, so its stamps lie between its call and the next, by the timer's true offset."""
    checked = 0
    for path in folder.glob("*.skew"):
        records = [json.loads(line) for line in tool("dump", path).stdout.splitlines()]
        offset, ppm = run.timer(next(r["launcher_rank"] for r in records if r["kind"] == "process"))
        operations = [r for r in records if r["kind"] == "operation" and not r["flags"] & OPEN]
        kernels = {}
        for operation in sorted(operations, key=lambda o: o["serial"]):
            kernels.setdefault(operation["batch"], []).append(operation)
        kernels = list(kernels.values())
        # 2.27 tells of no call. There the previous kernel's announcement is the latest time known to be earlier.
        floors = [
            kernel[0]["called"] or (kernel[0]["enqueued"] if kernel[0]["flags"] & 2 else before[0]["enqueued"])
            for before, kernel in zip([[{"enqueued": 0}], *kernels], kernels, strict=False)
        ]
        ceilings = [kernel[0]["called"] or kernel[0]["enqueued"] for kernel in kernels[1:]] + [2**63]
        last_stop = 0
        for kernel, floor, ceiling in zip(kernels, floors, ceilings, strict=True):
            spans = [span for o in kernel if not o["flags"] & TO_SELF for span in o["channels"]]
            assert all(o["channels"] for o in kernel if not o["flags"] & TO_SELF), kernel
            first, last = min(s["start"] for s in spans), max(s["stop"] for s in spans)
            assert floor <= (first - offset) / (1 + ppm * 1e-6) + 2000, kernel
            assert (last - offset) / (1 + ppm * 1e-6) <= ceiling + 2000, kernel
            assert first >= last_stop, kernel
            last_stop = last
            checked += 1
    return checked


@pytest.mark.parametrize("way", ["profiler", "preload", "net"])
@pytest.mark.parametrize(("scenario", "kernels"), [("broadcasts", 2), ("serving", 3)])
def test_broadcasts_and_graphs_harm_nothing_and_spoil_no_stamp(
    record, rig, tool, build, tmp_path, way, scenario, kernels
):
    if way == "net" and "Event.collApi" not in rig.layout.read_text():
        assert not list(tmp_path.iterdir()) and record(Job(scenario, steps=2, env=ALONE | ways(build)[way]))
        assert not list(tmp_path.glob("*.skew")), "2.27 looks for no profiler in a net plugin"
        return
    run = record(Job(scenario, steps=24, late_host_us={1: 40_000}, env=ALONE | ways(build)[way]))
    assert check_stamps(tool, run, tmp_path) >= 2 * 24 * kernels
    report = tool.report(tmp_path)
    assert report["job"]["measured"] == report["job"]["collectives"]
    assert [finding["ranks"] for finding in report["findings"] if finding["size_ns"] > SECOND // 50] == [[1]]
    if warned(report, "NCCL did not report") and scenario == "broadcasts":
        assert findings(report, "arrival_jitter")[0]["confidence"] == "likely"


@pytest.mark.parametrize("ranks_per_host", [1, 4])
def test_an_expert_parallel_job_is_measured_whole(record, tool, tmp_path, ranks_per_host):
    # More sends to self than a ring has slots.
    job = Job("experts", steps=36, ranks=4, ranks_per_host=ranks_per_host, late_host_us={2: 60_000}, env=ALONE)
    assert check_stamps(tool, record(job), tmp_path) == 4 * 36 * 3
    report = tool.report(tmp_path)
    assert report["job"]["measured"] == report["job"]["collectives"] == 36 * 3
    assert findings(report, "arrival_jitter")[0]["ranks"] == [2]
    assert not findings(report, "clock_error")


def test_the_rings_are_where_the_plugin_looks(rig):
    script = """python
fields = lambda name: {f.name: f for f in gdb.lookup_type(name).strip_typedefs().fields()}
whole = fields("ncclComm")
start = whole["profilerContext"].bitpos
print([(f.name, (whole["profiler"].bitpos + f.bitpos - start) // 64) for f in whole["profiler"].type.fields()][:4])
print((whole["endMagic"].bitpos - start) // 64 < 2048, gdb.lookup_type("ncclDevProfiler").sizeof)
"""
    command = ["gdb", "-batch", "-nx", "-ex", "set language c++", "-ex", script.replace("python\n", "python ", 1)]
    places, sizes = subprocess.check_output([*command, rig.nccl], text=True).splitlines()[-2:]
    assert places in (
        "[('initialized', 6), ('workStarted', 7), ('workCompleted', 8), ('workCounter', 9)]",
        "[('workStarted', 6), ('workCompleted', 7), ('workPhases', 8), ('workCounter', 9)]",
        "[('workStarted', 6), ('workCompleted', 7), ('workCounter', 8), ('symWorkStarted', 72)]",
    )
    assert sizes == "True 1024"
