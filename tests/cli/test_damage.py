"""Only what is damaged is lost, and whatever is skipped is counted."""

import gzip
import json
import random
import struct
import subprocess

import pytest
from test_imports import LATE, verdict, write_job
from tool import warned


def skipped(report):
    return {what: count for what, count in report["job"]["skipped"].items() if count}


@pytest.mark.parametrize(
    "event",
    [
        b'{"cat": "python_function", "name": "<string>("a"): f", "ts": 1, "dur": 1}',
        b'{"cat": "python_function", "name": "one " quote {[", "ts": 1, "dur": 1, "args": {"id": 1}}',
        b'{"cat": "python_function", "name": "a\nb\x01\xff", "ts": 1, "dur": 1}',
        b'{"cat": "cpu_op", "name": "ends in \\", "ts": 1, "dur": 1}',
        b'{"cat": "cpu_op", "ts": , "dur": 1}',
        b'{"cat": "cpu_op", "name": "never closed"',
        b'{"cat": "kernel", "name": "ncclDevKernel_AllReduce", "ts": "soon", "dur": 1}',
        b'{"args": ' + b"[" * 100 + b"]" * 100 + b"}",
        bytes(5000),
    ],
    ids=range(9),
)
def test_an_invalid_event_costs_only_itself(tool, tmp_path, event):
    def encode(trace):
        text = json.dumps(trace).encode()
        at = text.index(b'{"cat"', len(text) // 2)
        return text[:at] + event + b", " + text[at:]

    clean = tool.report(write_job(tmp_path / "clean", late=5))
    report = tool.report(write_job(tmp_path / "damaged", encode, late=5))
    assert (verdict(report), report["ranks"], report["job"]["collectives"]) == (LATE, clean["ranks"], 40)
    assert skipped(report).keys() == {"bad_events"} and 8 <= skipped(report)["bad_events"] <= 16


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_stretch_of_every_file_costs_the_steps_in_it(tool, tmp_path, seed):
    draw = random.Random(seed)

    def encode(trace):
        text = json.dumps(trace).encode()
        at = draw.randrange(200, len(text) - 500)
        return text[:at] + draw.choice([b"", bytes(300), draw.randbytes(300)]) + text[at + 300 :]

    report = tool.report(write_job(tmp_path, encode, late=5))
    assert (verdict(report), report["job"]["ranks"]) == (LATE, 8)
    assert report["job"]["collectives"] >= 40 - 16 and skipped(report)["bad_events"] > 0


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_is_cut_short_keeps_its_start(tool, tmp_path, pack):
    path = write_job(tmp_path, lambda trace: pack(json.dumps(trace).encode()), late=5) / "trace 5 (final)"
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    report = tool.report(tmp_path)
    assert (verdict(report), report["job"]["ranks"]) == (LATE, 8)
    assert report["job"]["collectives"] > 20 and warned(report, "truncated")


@pytest.fixture
def job(build, tmp_path):
    subprocess.run([build / "bin/simulate-job", tmp_path], check=True)
    return tmp_path


def chunks_of(data):
    at = 0
    while at < len(data):
        size = 56 + struct.unpack_from("<I", data, at + 52)[0]
        yield at, struct.unpack_from("<H", data, at + 6)[0]
        at += size


# In the magic, the version, the section, the checksum, the stream, the number, a time, both sizes, and the payload.
@pytest.mark.parametrize("place", [0, 4, 6, 8, 16, 30, 38, 48, 52, 54, 60])
def test_a_bad_chunk_costs_only_itself(tool, job, place):
    path = min(job.glob("*.skew"))
    data = bytearray(path.read_bytes())
    whole = tool("dump", path).stdout.splitlines()
    starts = [at for at, _ in chunks_of(data)]
    (job / "one").write_bytes(data[starts[2] : starts[3]])
    lost = tool("dump", job / "one").stdout.splitlines()
    (job / "one").unlink()
    data[starts[2] + place] ^= 0x13
    path.write_bytes(data)
    done = tool("dump", path)
    assert len(done.stdout.splitlines()) == len(whole) - len(lost) and done.stdout.splitlines()[-1] == whole[-1]
    report = tool.report(job)
    assert (report["job"]["ranks"], skipped(report)) == (8, {"damaged_chunks": 1})
    assert report["findings"][0]["ranks"] == [3]
    assert warned(report, "the rest is used") and "upgrade" not in done.stderr + str(report["warnings"])


def test_files_that_are_passed_over_are_counted_wherever_the_job_is_shown(tool, job):
    (job / "empty.skew").touch()
    (job / "torch.json").write_text('{"traceEvents": []}')
    deep = job.joinpath(*"abcdefghij")
    deep.mkdir(parents=True)
    assert skipped(tool.report(job)) == {"files": 3}
    for form in ("text", "html"):
        assert "3 files that could not be used" in tool("report", job, "--format", form).stdout
    for words in (["health"], ["dump"], ["export", "--format", "csv"]):
        assert "skipped 3 files" in tool(*words, job).stderr
