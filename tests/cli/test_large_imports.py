"""PyTorch traces that are many times the reader's window, and many files at once."""

import gzip
import json
import os
import random

import pytest
from test_imports import BASE_NS, LATE, WHOLE, make_trace, verdict, write_job
from tool import warned

MIB = 1 << 20


def among_operators(trace):
    """Adds 500 kB of events whose names look like JSON. One of them is larger than the window."""
    draw = random.Random(trace["distributedInfo"]["rank"])
    parts = ['"}, {"', "\\", "]", "[{", "µ", "🚀", "\n", "aten::mul"]
    events = []
    for event in trace["traceEvents"]:
        name = "".join(draw.choices(parts, k=draw.randrange(100)))
        events += [event, *[{"cat": "cpu_op", "name": name, "args": {"Input Dims": [[1, 2], [], [{}]]}}] * 10, 7, name]
    events.insert(draw.randrange(len(events)), {"name": "large", "args": {"dims": [[1024]] * 25_000}})
    return json.dumps({"stackFrames": {"all": events[:500]}} | trace | {"traceEvents": events}, ensure_ascii=False)


def figures(report):
    return [report[key] for key in ("wait_ns", "ranks", "findings", "warnings")]


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: gzip.compress(text[:99_999].encode()) + gzip.compress(text[99_999:].encode()),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode().replace("µ".encode(), b"\xb5"),
    ],
    ids=["plain", "gzip in two members", "UTF-16", "stray bytes"],
)
def test_other_events_change_nothing(tool, tmp_path, encode):
    bare = tool.report(write_job(tmp_path / "bare", late=5))
    report = tool.report(write_job(tmp_path / "full", lambda trace: encode(among_operators(trace)), late=5))
    assert verdict(report) == LATE
    assert figures(report) == figures(bare)


@pytest.mark.parametrize("spell", ["{}.{:03}", '"{}.{:03}"', "{}.{:03}0004", "{}{:03}e-3"])
def test_unix_times_keep_their_nanoseconds(tool, tmp_path, spell):
    def encode(trace):
        for event in trace["traceEvents"]:
            event["ts"] = f"<{spell.format(*divmod(BASE_NS + round(event['ts'] * 1000), 1000))}>".replace('"', "'")
        text = json.dumps(trace | {"baseTimeNanoseconds": 0})
        return text.replace('"<', "").replace('>"', "").replace("'", '"').encode()

    bare = tool.report(write_job(tmp_path / "bare", late=5))
    assert figures(tool.report(write_job(tmp_path / "unix", encode, late=5))) == figures(bare)


LARGE = among_operators(make_trace(0)).encode()


def with_a_wrong_byte(packed):
    return packed[:-20_000] + b"{" + packed[-19_999:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: with_a_wrong_byte(gzip.compress(LARGE, compresslevel=0)), "gzip data is damaged"),
        (lambda: gzip.compress(b'{"a" 1' + LARGE)[:-8] + bytes(8), "gzip data is damaged"),
        (lambda: b"[{}" + b" " * MIB + b"{}]", "a comma or `]` is missing"),
        (lambda: b"[{}," + b" " * MIB + b"]", "a value is missing"),
        (lambda: b'{"other": ' + b"[" * 64 + b"]" * 64 + b"}", "limit of 64 levels"),
        (lambda: b'{"traceEvents": [{"name": "' + b"x" * (64 * MIB) + b'"}]}', "limit of 64 MiB"),
    ],
)
def test_damage_anywhere_is_named(tool, tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content())
    message = tool("report", tmp_path / "bad", status=1).stderr
    (tmp_path / "bad").unlink()
    assert str(tmp_path / "bad") in message and cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: WHOLE + WHOLE, "more follows the end"),
        (lambda: LARGE[:-1], "truncated"),
        (lambda: LARGE[:400_000], "truncated"),
        (lambda: gzip.compress(LARGE)[:-4], "gzip data is truncated"),
        (lambda: LARGE.decode().encode("utf-16")[:-1], "truncated"),
        (lambda: WHOLE.replace(str(BASE_NS).encode(), b"17x"), '"baseTimeNanoseconds" is not a time'),
    ],
)
def test_damage_that_leaves_kernels_is_a_warning(tool, tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content())
    (warning,) = (text for text in tool.report(tmp_path / "bad")["warnings"] if str(tmp_path / "bad") in text)
    assert cause in warning and "the rest is used" in warning


def test_other_json_of_any_size_is_passed_over(tool, tmp_path):
    write_job(tmp_path, late=5)
    (tmp_path / "metrics.jsonl").write_text('{"loss": 2.5}\n{"loss": NaN}\n')
    (tmp_path / "execution.json").write_bytes(b'{"nodes": ["' + b"x" * (65 * MIB) + b'"]}')
    report = tool.report(tmp_path)
    (tmp_path / "execution.json").unlink()
    assert (verdict(report), report["warnings"]) == (LATE, [])


def test_the_number_of_cores_changes_nothing(tool, tmp_path):
    write_job(tmp_path, late=5)
    for number in range(20):  # the earlier ones take longer to fail
        (tmp_path / f"cut{number:02}.json").write_bytes(LARGE[: 20_000 * (20 - number)])
    report = tool.report(tmp_path)
    one_core = {min(os.sched_getaffinity(0))}
    alone = tool("report", tmp_path, "--format", "json", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert json.loads(alone.stdout) == report
    assert warned(report, "cut00.json")
