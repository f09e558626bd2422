"""Logs of NVIDIA's Inspector. Those in inspector/ are real, from the rig: Tree all-reduces, rank 3 40 ms late."""

import codecs
import gzip
import json
import random
from pathlib import Path

import pytest
from test_imports import verdict
from tool import warned

REAL = Path(__file__).with_name("inspector")
START_US = 1_790_000_000_000_000


def record(rank, sequence, length, written, group="0xabc", size=8, name="unknown"):
    return {
        "header": {"id": group, "comm_name": name, "rank": rank % size, "n_ranks": size, "nnodes": 2},
        "metadata": {"dump_timestamp_us": START_US + written, "hostname": f"node{rank // 4}", "pid": 900 - rank},
        "coll_perf": {
            "coll": "AllReduce",
            "coll_sn": sequence,
            "coll_msg_size_bytes": 1 << 20,
            "coll_exec_time_us": length,
        },
    }


def records_of(rank, late=5, interval=500, offset=0, name="unknown"):
    """Steps of 50 ms. Each record is written at the next tick of the dump thread."""
    records = []
    for step in range(60):
        draw = random.Random(step)
        arrivals = [step * 50_000 + draw.randrange(30) + 3000 * (other == late) for other in range(8)]
        end, phase = max(arrivals) + 400, random.Random(rank).randrange(interval)
        written = end + (phase - end) % interval + offset * (rank // 4)
        records.append(record(rank, step, end - arrivals[rank], written, name=name))
    return records


def lines(records):
    return "".join(json.dumps(one) + "\n" for one in records).encode()


def write(folder, encode=lines, **how):
    for rank in range(8):
        (folder / f"node{rank // 4}-pid{900 - rank}.log").write_bytes(encode(records_of(rank, **how)))
    return folder


@pytest.mark.parametrize("name", ["2.28", "2.28-verbose", "2.30", "2.30-verbose"])
def test_real_logs_name_the_late_rank_and_no_leaf_of_the_tree(tool, name):
    report = tool.report(REAL / name)
    assert verdict(report) == [("arrival_jitter", [3])]
    assert report["findings"][0]["confidence"] == "likely"
    assert report["findings"][0]["size_ns"] == pytest.approx(40e6, rel=0.03)


@pytest.mark.parametrize("how", [{}, {"interval": 1000, "offset": 2_000_000}, {"interval": 10_000_000}])
def test_lengths_give_the_skew_whatever_the_clocks_and_the_dump_interval(tool, tmp_path, how):
    report = tool.report(write(tmp_path, **how))
    assert verdict(report) == [("arrival_jitter", [5])]
    assert report["findings"][0]["size_ns"] == pytest.approx(3e6, rel=0.03)
    assert [host["clock_offset_ns"]["estimate"] for host in report["hosts"]] == [None, None]


@pytest.mark.parametrize("how", [{}, {"interval": 5000}, {"offset": 7000}, {"offset": -7000}])
def test_a_healthy_job_has_no_finding(tool, tmp_path, how):
    assert verdict(tool.report(write(tmp_path, late=None, **how))) == []


def test_what_was_written_in_one_batch_is_not_priced(tool, tmp_path):
    assert tool.report(write(tmp_path))["findings"][0]["lost_share"] == pytest.approx(0.06, abs=0.005)
    report = tool.report(write(tmp_path, interval=10_000_000))
    assert report["findings"][0]["lost_share"] is None and report["job"]["gpu_hours"] is None
    assert "Without this" not in tool("report", tmp_path).stdout
    assert "do not tell" in tool("report", tmp_path, "--fail-on", "lost=1%", status=1).stderr


def test_and_is_refused_with_several_communicators(tool, tmp_path):
    def with_pairs(records):
        rank = 900 - records[0]["metadata"]["pid"]
        return lines(records + [record(rank, n, 500, 20_000_000, hex(1 + rank // 2), 2) for n in range(60)])

    said = tool("report", write(tmp_path, with_pairs, interval=10_000_000), status=1).stderr
    assert "order of its communicators is lost" in said and "VERBOSE=1" in said


def test_no_host_is_excluded_on_their_word(tool, tmp_path):
    hosts = json.loads(tool("health", write(tmp_path), "--format", "json").stdout)["hosts"]
    assert len(hosts) == 2 and all(host["status"] != "excluded" for host in hosts)


FORMS = {
    "gzip": lambda records: gzip.compress(lines(records)),
    "utf-16": lambda records: lines(records).decode().replace("\n", "\r\n").encode("utf-16"),
    "title": lambda records: codecs.BOM_UTF8 + b"Run of Friday\n\n" + lines(records).replace(b"\n", b"\n\n"),
    "jq": lambda records: "\n".join(json.dumps(one, indent=2) for one in records).encode(),
    "case": lambda records: lines(records).replace(b"AllReduce", b"allreduce").replace(b"0xabc", b"0XABC"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_as_people_save_it(tool, tmp_path, form):
    clean = tool.report(write(tmp_path))
    assert tool.report(write(tmp_path, FORMS[form])) == clean


def test_damage_costs_only_its_records(tool, tmp_path):
    draw = random.Random(1)

    def damage(records):
        rows = lines(records).splitlines()
        for at in draw.sample(range(1, 60), 2):
            rows[at] = rows[at][: draw.randrange(1, len(rows[at]))]
        return b"\n".join(rows)

    report = tool.report(write(tmp_path, damage))
    assert verdict(report) == [("arrival_jitter", [5])]
    assert report["job"]["skipped"]["bad_events"] == 16 and warned(report, "cut short")


def test_a_missing_log_is_a_missing_rank_and_names_are_kept(tool, tmp_path):
    (write(tmp_path, name="mesh_dp:3") / "node0-pid898.log").unlink()
    report = tool.report(tmp_path)
    assert report["job"]["missing_ranks"] == [2]
    assert [(group["label"], group["role"]) for group in report["communicators"]] == [("mesh_dp", "data")]


def test_what_cannot_be_read_says_why(tool, tmp_path):
    (tmp_path / "a.prom").write_text('nccl_bus_bandwidth_gbs{collective="AllReduce"} 1\n')
    assert "PROM_DUMP=0" in tool("report", tmp_path, status=1).stderr
    (tmp_path / "long.log").write_text('{"coll_perf": "' + "x" * (2 << 20))
    assert "limit of 1 MiB" in tool("report", tmp_path / "long.log", status=1).stderr
