"""The events of `nsys profile --trace=nccl`, in the shape that Nsight 2026.1 exports. tests/nsight has real ones."""

import json
import random
import sqlite3

import pytest
from test_imports import verdict
from tool import warned

US = 1000
HASH = 0xCF32E4A1D2F47DCB
STRINGS = ["", "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "cuLaunchKernelEx", "AllReduce", "ncclFloat32", "mesh_tp:5"]


def write_export(path, rank, parts, first_step=0):
    """One of four ranks, each on a host of its own. Rank 2 launches 1 ms late."""
    database = sqlite3.connect(path)
    database.executescript(f"""
        create table StringIds (id, value);
        create table CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, globalPid, shortName, correlationId, streamId);
        create table CUPTI_ACTIVITY_KIND_RUNTIME (start, globalTid, correlationId, nameId);
        create table NVTX_EVENTS (start, end, text, textId, globalTid, jsonText);
        create table TARGET_INFO_SYSTEM_ENV as select 'Hostname' as name, 'node{9 - rank}' as value;
    """)
    database.executemany("insert into StringIds values (?, ?)", enumerate(STRINGS))

    def add(table, *row):
        database.execute(f"insert into {table} values ({','.join('?' * len(row))})", row)

    thread, group = (100 << 24) + 1, {"Name": 5, "Hash": HASH, "NumNodes": 4, "NumRanks": 4, "Rank": rank}
    for step in range(first_step, 40):
        draw = random.Random(step)
        arrivals = [(step + 1) * 20_000 * US + draw.randrange(20 * US) + 1000 * US * (other == 2) for other in range(4)]
        start, end = arrivals[rank], max(arrivals) + 300 * US
        call = {"ApiId": HASH + step, "Count": 1024, "Datatype": 4, "Root": 0}
        enqueued = call | {"GroupId": step, "Rank": rank, "SeqNumber": step, "Function": 3}
        if "api" in parts:
            called = call | {"ApiGroupId": step, "Stream": "0x555e5594b510", "GraphCaptured": 0}
            add("NVTX_EVENTS", start - 30 * US, start - 25 * US, None, 3, thread, json.dumps([called, group]))
        if "coll" in parts:
            add("NVTX_EVENTS", start - 5 * US, start - 4 * US, None, 3, thread, json.dumps([enqueued, group]))
        for channel in range(2 if "gpu" in parts else 0):
            payload = enqueued | {"ChannelId": channel, "Comm": group}
            add("NVTX_EVENTS", start + channel, end - channel, None, 3, thread + 1, json.dumps(payload))
        if "cuda" in parts:
            add("CUPTI_ACTIVITY_KIND_KERNEL", start, end, 0, 100 << 24, 1, step, 7)
            add("CUPTI_ACTIVITY_KIND_RUNTIME", start - 10 * US, thread, step, 2)
    database.commit()
    database.close()


def report_on(tool, folder, parts, first_steps=(0, 0, 0, 0)):
    for rank, first in enumerate(first_steps):
        write_export(folder / f"{rank}.sqlite", rank, parts.split(), first)
    return tool.report(folder)


@pytest.mark.parametrize("parts", ["cuda api", "cuda api coll gpu", "api gpu", "api coll", "coll"])
def test_events_name_the_group_and_number_the_ranks(tool, tmp_path, parts):
    report = report_on(tool, tmp_path, parts)
    assert (verdict(report), report["job"]["collectives"]) == ([("arrival_jitter", [2])], 40)
    assert report["findings"][0]["confidence"] == ("proven" if "cuda" in parts else "likely")
    assert report["findings"][0]["group"] == "mesh_tp" and report["ranks"][2]["host"] == "node7"
    assert int(report["communicators"][0]["id"], 16) == HASH


def test_sequence_numbers_match_captures_that_began_apart(tool, tmp_path):
    report = report_on(tool, tmp_path, "cuda api coll", (0, 3, 1, 0))
    assert (verdict(report), report["job"]["measured"]) == ([("arrival_jitter", [2])], 37)


def test_launches_alone_are_not_priced_and_say_so(tool, tmp_path):
    report = report_on(tool, tmp_path, "api coll")
    assert report["findings"][0]["lost_share"] is None and warned(report, "launch stands for")


def test_calls_alone_and_a_report_without_nsys_say_what_to_do(tool, tmp_path):
    write_export(tmp_path / "a.sqlite", 0, ["api"])
    assert "--trace=cuda,nccl" in tool("report", tmp_path / "a.sqlite", status=1).stderr
    (tmp_path / "b.nsys-rep").write_text("NVIDIA Tegra Profiler Report 2026")
    assert "nsys" in tool("report", tmp_path / "b.nsys-rep", status=1, env={"PATH": ""}).stderr
