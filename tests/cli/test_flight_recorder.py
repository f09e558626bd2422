"""PyTorch's Flight Recorder dumps: real ones from Gloo, and made-up ones for what only NCCL's backend writes."""

import gzip
import json
import os
import pickle
import random
import subprocess
from pathlib import Path

import pytest
from tool import warned
from torch_job import PYTHON, count_gpus

WORLD = [0, 1, 2, 3]


def call(name, sequence, state="scheduled", group="0", size=8, dtype="Float", p2p=0, line=10):
    frames = [("/lib/torch/distributed/c10d.py", 1), ("/work/train.py", line)]
    return {
        "frames": [{"name": "step", "filename": file, "line": number} for file, number in frames],
        "process_group": (group, "undefined"),
        "collective_seq_id": sequence,
        "p2p_seq_id": p2p,
        "profiling_name": f"nccl:{name}",
        "time_created_ns": 1_790_000_000_000_000_000 + sequence,
        "input_sizes": [[size]],
        "input_dtypes": [dtype],
        "output_sizes": [[size]],
        "output_dtypes": [dtype],
        "state": state,
        "retired": state == "completed",
        "duration_ms": 0.5,
    }


def done(count, group="0"):
    return [call("all_reduce", sequence + 1, "completed", group) for sequence in range(count)]


def write(folder, calls, groups=None, form=lambda dump: pickle.dumps(dump, 2)):
    for rank, entries in calls.items():
        own = {name: ranks for name, ranks in {"0": WORLD, **(groups or {})}.items() if rank in ranks}
        config = {name: {"name": name, "ranks": str(ranks)} for name, ranks in own.items()}
        (folder / f"nccl_trace_rank_{rank}").write_bytes(form({"pg_config": config, "entries": entries}))
    return folder


def verdict(report):
    return [(finding["kind"], finding["ranks"], finding["confidence"]) for finding in report["findings"]]


def absent(culprit):
    return {rank: done(3) + [call("all_reduce", 4)] * (rank != culprit) for rank in WORLD}


FORMS = {
    **{f"protocol {n}": lambda dump, n=n: pickle.dumps(dump, n) for n in (2, 3, 4, 5)},
    "gzip": lambda dump: gzip.compress(pickle.dumps(dump)),
    "json": lambda dump: json.dumps(dump).encode(),
    "powershell": lambda dump: json.dumps(dump, indent=2).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_rank_that_never_called_is_named_with_the_line_at_which_the_others_wait(tool, tmp_path, form):
    report = tool.report(write(tmp_path, absent(2), form=FORMS[form]))
    assert verdict(report) == [("never_called", [2], "likely")]
    assert "Called by ranks 0-1,3 at /work/train.py:10 (step)." in report["findings"][0]["context"]
    assert "stood still" not in tool("report", tmp_path, "--fail-on", "hang", status=3).stdout


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (call("all_reduce", 4, size=4), "size of AllReduce:4"),
        (call("all_reduce", 4, dtype="Int"), "type of AllReduce:4"),
        (call("broadcast", 4), "function to call"),
        (call("broadcast", 4, "completed"), "function to call"),
    ],
)
def test_a_mismatch_is_proven_also_where_the_culprit_went_on(tool, tmp_path, odd, words):
    calls = absent(1)
    calls[1] += [odd, call("all_reduce", 5)]
    report = tool.report(write(tmp_path, calls))
    assert verdict(report) == [("mismatch", [1], "proven")]
    assert words in report["findings"][0]["summary"]


def test_a_mismatch_is_not_hidden_by_a_rank_that_has_not_come(tool, tmp_path):
    calls = absent(0) | {1: [*done(3), call("broadcast", 4)]}
    assert verdict(tool.report(write(tmp_path, calls))) == [("mismatch", [1], "proven")]


@pytest.mark.parametrize("unknown", [{"input_sizes": [[None]]}, {"input_dtypes": []}, {"profiling_name": None}])
def test_what_is_unknown_proves_no_mismatch(tool, tmp_path, unknown):
    calls = absent(2)
    calls[0][0] |= unknown
    assert verdict(tool.report(write(tmp_path, calls))) == [("never_called", [2], "likely")]


def test_uneven_all_to_alls_and_calls_that_left_the_buffer_are_no_mismatch(tool, tmp_path):
    calls = {rank: [*done(300), call("all_to_all", 301, "completed", size=rank)][-20 * (rank + 1) :] for rank in WORLD}
    for rank in (0, 1, 2):
        calls[rank] += [call("_all_gather_base", 302), call("all_reduce", 303)]
    assert verdict(tool.report(write(tmp_path, calls))) == [("never_called", [3], "likely")]


def test_a_wait_is_followed_through_groups_and_batched_messages(tool, tmp_path):
    def batch(number, state):
        return [call("recv 0<-1", 0, group="2", p2p=number), call("coalesced", 0, state, "2", p2p=number)]

    waiting = call("all_reduce", 1, group="1")
    calls = {0: [waiting], 1: [waiting], 2: [*batch(1, "completed"), *batch(2, "scheduled"), waiting], 3: []}
    report = tool.report(write(tmp_path, calls, {"1": [0, 1, 2], "2": [2, 3]}))
    assert verdict(report) == [("never_called", [3], "likely")]
    assert report["findings"][0]["chain"][-2:] == [2, 3]


def test_groups_that_are_called_in_another_order_are_a_cycle(tool, tmp_path):
    both = [call("all_reduce", 1, group=group) for group in "01"]
    calls = {rank: both[::-1] if rank == 3 else both for rank in WORLD}
    assert verdict(tool.report(write(tmp_path, calls, {"1": WORLD}))) == [("cycle", [3], "likely")]


def test_with_timing_a_kernel_that_never_started_is_the_root(tool, tmp_path):
    calls = {rank: [call("all_reduce", 1, "scheduled" if rank == 2 else "started")] for rank in WORLD}
    assert verdict(tool.report(write(tmp_path, calls))) == [("not_started", [2], "likely")]


def test_a_rank_with_no_dump_is_missing_and_a_finished_job_has_no_verdict(tool, tmp_path):
    (write(tmp_path, absent(3)) / "nccl_trace_rank_3").unlink()
    report = tool.report(tmp_path)
    assert (report["job"]["missing_ranks"], report["findings"][0]["kind"]) == ([3], "untraced")
    report = tool.report(write(tmp_path, dict.fromkeys(WORLD, done(3))))
    assert report["findings"] == [] and warned(report, "every operation had finished")


def test_a_pickle_is_never_run(tool, tmp_path):
    class Program:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "trace_0").write_bytes(pickle.dumps({"pg_config": {}, "entries": Program()}))
    assert "not plain data" in tool("report", tmp_path, status=1).stderr
    assert not (tmp_path / "ran").exists()


def test_names_that_are_not_ranks_are_refused_and_a_dump_is_not_overwritten(tool, tmp_path):
    first = write(tmp_path, absent(2), {"1": [0, 1]}) / "nccl_trace_rank_0"
    assert "is a trace" in tool("report", tmp_path, "-o", first, status=1).stderr
    (tmp_path / "copy_0").write_bytes(first.read_bytes())
    assert "both dumps of rank 0" in tool("report", tmp_path, status=1).stderr
    (tmp_path / "copy_0").rename(tmp_path / "nccl_trace_rank_3")
    assert "which that rank is not in" in tool("report", tmp_path, status=1).stderr
    assert "must end in its rank" in tool("report", first.rename(tmp_path / "dump"), status=1).stderr


def test_a_damaged_dump_gives_a_report_or_a_message(tool, tmp_path):
    path = write(tmp_path, absent(2)) / "nccl_trace_rank_1"
    whole, draw = path.read_bytes(), random.Random(1)
    path.write_bytes(whole[:-9])
    assert warned(tool.report(tmp_path), "truncated")
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[draw.randrange(len(whole))] = draw.randrange(256)
        path.write_bytes(damaged)
        ended = subprocess.run([tool.path, "report", tmp_path], capture_output=True, timeout=60)
        assert ended.returncode == 0 or (ended.returncode == 1 and ended.stderr.startswith(b"nccl-skew: "))


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("absent", "never_called", "rank 1 is alive"),
        ("size", "mismatch", "rank 1 gave 16 bytes"),
        ("type", "mismatch", "rank 1 gave Int"),
        ("order", "mismatch", "rank 1 called Broadcast:4"),
    ],
)
def test_real_pytorch(tool, tmp_path, fault, kind, words):
    if count_gpus() is None:
        pytest.skip("there is no PyTorch")
    for form in ("pickle", "json"):
        (tmp_path / form).mkdir()
    env = os.environ | {"TORCH_FR_BUFFER_SIZE": "100", "GLOO_SOCKET_IFNAME": "lo"}
    program = Path(__file__).with_name("hanging_job.py")
    ranks = [subprocess.Popen([PYTHON, program, fault, str(rank), tmp_path], env=env) for rank in range(3)]
    try:
        assert [rank.wait(60) for rank in ranks] == [0] * 3
    finally:
        for rank in ranks:
            rank.kill()
    for form in ("json", "pickle"):
        [finding] = [found for found in tool.report(tmp_path / form)["findings"] if found["kind"] == kind]
        assert words in finding["summary"]
    assert any("hanging_job.py" in sentence for sentence in finding["context"])
