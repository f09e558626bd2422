"""What faults cost, and what is said when part of a job was not seen."""

import json
import re
import shutil
import subprocess

import pytest
from test_imports import BASE_NS, make_trace, verdict, write_job
from tool import warned


def ddp_trace(rank, slow=None, transfer_us=3000):
    """4 ranks and 30 steps of four equal buckets, each after 5 ms of compute. `slow` takes 6 ms. Times are in µs."""
    events, now = [], 0

    def kernel(name, start, length, stream, **arguments):
        arguments |= {"correlation": len(events), "stream": stream}
        events.append({"cat": "kernel", "name": name, "ts": start, "dur": length, "args": arguments})

    own, longest = (6000 if rank == slow else 5000), (5000 if slow is None else 6000)
    for _ in range(30):
        free = now
        kernel("forward", now + 20, own - 20, 7)
        for layer in range(2, 6):
            kernel("backward", now + (layer - 1) * own, own, 7)
            arrival, free = max(now + layer * own, free) + 3, max(now + layer * longest, free) + transfer_us
            group = {"Process Group Name": "0", "Process Group Ranks": "[0, 1, 2, 3]"}
            sizes = {"Collective name": "allreduce", "In msg nelems": 1 << 20, "dtype": "Float"}
            kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", arrival, free - arrival, 20, **group, **sizes)
        now = free
    info = {"rank": rank, "world_size": 4}
    return {"distributedInfo": info, "host_name": f"node{rank}", "traceEvents": events, "baseTimeNanoseconds": BASE_NS}


# With the longer transfer the buckets queue, and hide all of the slow rank's compute but that before the first.
@pytest.mark.parametrize(("transfer_us", "lost"), [(3000, 5 / 33), (9000, 2 / 48)])
def test_an_import_is_priced_from_its_kernels_and_streams(tool, tmp_path, transfer_us, lost):
    for rank in range(4):
        (tmp_path / f"{rank}.json").write_text(json.dumps(ddp_trace(rank, 2, transfer_us)))
    report = tool.report(tmp_path)
    assert verdict(report) == [("arrival_jitter", [2])]
    assert report["findings"][0]["lost_share"] == pytest.approx(lost, abs=0.01)
    assert report["steps"]["operations"] == 4


def test_the_text_and_the_exit_code_go_by_what_was_lost(tool, build, tmp_path):
    subprocess.run([build / "bin/simulate-job", tmp_path], check=True)
    job = tool.report(tmp_path)["job"]
    without, measured = re.search(r"steps would take (\S+) ms, not (\S+) ms", tool("report", tmp_path).stdout).groups()
    assert 1 - float(without) / float(measured) == pytest.approx(job["lost_share"], abs=0.03)  # start-up is no step
    percent, milliseconds = 100 * job["lost_share"], job["lost_ns"] / 1e6
    for below, above in ((f"{percent - 1:.1f}%", f"{percent + 1:.1f}%"), (f"{milliseconds / 2:.0f}ms", "1h")):
        tool("report", tmp_path, "--fail-on", f"lost={below}", status=3)
        tool("report", tmp_path, "--fail-on", f"lost={above}")


def test_the_culprits_missing_host_is_named_first(tool, tmp_path):
    write_job(tmp_path, late=5)
    for rank in (4, 5):
        (tmp_path / f"trace {rank} (final)").unlink()
    text = tool("report", tmp_path).stdout
    assert "ranks 4-5" in text.splitlines()[0]
    assert all(finding["ranks"] == [4, 5] for finding in tool.report(tmp_path)["findings"])


def test_an_imported_file_from_an_hour_later_is_set_aside(tool, tmp_path):
    write_job(tmp_path, late=5)
    later = make_trace(2, late=5) | {"baseTimeNanoseconds": BASE_NS + 3600 * 10**9}
    (tmp_path / "trace 2 (final)").write_text(json.dumps(later))
    report = tool.report(tmp_path)
    assert warned(report, "trace 2 (final)") and warned(report, "another run")
    assert (verdict(report), report["job"]["missing_ranks"]) == ([("arrival_jitter", [5])], [2])


def test_a_trace_of_another_job_does_not_fill_a_gap(tool, build, tmp_path):
    for name, words in (("job", []), ("other", ["healthy"])):
        subprocess.run([build / "bin/simulate-job", tmp_path / name, *words], check=True)
    next((tmp_path / "job").glob("rank6-*")).unlink()
    alone = tool.report(tmp_path / "job")
    shutil.copy(next((tmp_path / "other").glob("rank6-*")), tmp_path / "job")
    report = tool.report(tmp_path / "job", "--job", alone["job"]["id"])
    assert (verdict(report), report["job"]["missing_ranks"]) == (verdict(alone), [6])
