"""Kernels name no communicator, so an Nsight export's groups come from NCCL's NVTX payloads or are unknown."""

import json
import random
import sqlite3

import pytest
from test_imports import verdict, write_job
from tool import warned

US = 1000
PAIRS = [0xF00D << 48, 0xBEEF]


def write_export(path, payloads=True, made=True, grouped=False):
    """Two pairs of GPUs that never meet. GPU 3 is 1 ms late, so its pair falls behind the other."""
    database = sqlite3.connect(path)
    database.executescript("""
        create table StringIds (id, value);
        create table CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, globalPid, shortName, correlationId, streamId);
        create table CUPTI_ACTIVITY_KIND_RUNTIME (start, globalTid, correlationId, nameId);
        create table NVTX_EVENTS (start, end, text, textId, globalTid, jsonText);
        insert into StringIds values (1, 'ncclDevKernel_AllReduce_Sum_f32_RING_LL'), (2, 'cuLaunchKernelEx'),
            (3, 'ncclAllReduce'), (4, 'ncclCommInitRankConfig');
    """)

    def add(table, *row):
        database.execute(f"insert into {table} values ({','.join('?' * len(row))})", row)

    for gpu in range(4):
        process = (100 + gpu) << 24
        own = {"NCCL communicator ID": PAIRS[gpu // 2]}
        if made and payloads:
            seat = own | {"No. of ranks": 2, "Rank": 1 - gpu % 2, "CUDA device": gpu}
            add("NVTX_EVENTS", 0, US, None, 4, process + 1, json.dumps(seat))
        end = 0
        for step in range(40):
            draw = random.Random(step)
            begin = end + 20_000 * US
            arrivals = [begin + draw.randrange(20 * US) + 1000 * US * (other == 3) for other in range(4)]
            end = max(arrivals[gpu], arrivals[gpu ^ 1]) + 300 * US
            launch = begin - 500 * US
            add("CUPTI_ACTIVITY_KIND_KERNEL", arrivals[gpu], end, gpu, process, 1, step, 7)
            add("CUPTI_ACTIVITY_KIND_RUNTIME", launch, process + 1, step, 2)
            payload = json.dumps(own | {"Message size [bytes]": 4096}) if payloads else None
            add("NVTX_EVENTS", launch - 9 * US, launch + (-5 if grouped else 5) * US, None, 3, process + 1, payload)
    database.commit()
    database.close()
    return path


@pytest.mark.parametrize("how", [{}, {"made": False}, {"grouped": True}])
def test_payloads_name_the_groups(tool, tmp_path, how):
    report = tool.report(write_export(tmp_path / "run.sqlite", **how))
    groups = {int(group["id"], 16): group["ranks"] for group in report["communicators"]}
    assert groups == dict(zip(PAIRS, [[1, 0], [3, 2]] if how.get("made", True) else [[0, 1], [2, 3]], strict=True))
    assert (verdict(report), report["job"]["collectives"]) == ([("arrival_jitter", [3])], 80)


def test_without_them_no_verdict_rests_on_the_groups(tool, tmp_path):
    path = write_export(tmp_path / "run.sqlite", payloads=False)
    report = tool.report(path)
    assert (verdict(report), report["job"]["skipped"]["kernels"]) == ([], 160)
    assert warned(report, "groups of 160 NCCL kernels are unknown")
    for form in ("text", "html"):
        assert "No verdict" in tool("report", path, "--format", form).stdout


def test_nor_does_it_where_pytorch_has_several_groups_and_a_kernel_names_none(tool, tmp_path):
    def encode(trace):
        trace["distributedInfo"]["pg_config"] = [{"pg_name": "1", "ranks": [0, 1, 2, 3]}]
        for event in trace["traceEvents"]:
            event["args"] = {"correlation": event.get("args", {}).get("correlation")}
        return json.dumps(trace).encode()

    report = tool.report(write_job(tmp_path, encode, late=5))
    assert verdict(report) == [] and warned(report, "are unknown")
