"""Policies, holdover and SyncE from files, and `audit` on what `watch` wrote.

synce/ is from synce4l 1.1 on three nodes in a row, a to c. In `hold` b's oscillator loses its lock, and in `low`
a's input is lowered to SSU-B.
"""

import json
import os
import random
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

SYNCE = Path(__file__).parent / "synce"
GOOD, ROGUE = "020000.fffe.000001", "020000.fffe.000666"
STRICT = f'grandmasters = ["{GOOD}"]\nmax_offset = "1us"\nmax_path_delay = "5us"\n'


def ptp4l_log(path, seconds=200, delay=lambda second: 800, said=None):
    draw, crystal = random.Random(1), 12_000
    lines = ["ptp4l[10.000]: port 0: INITIALIZING to LISTENING on INIT_COMPLETE"]
    lines += [
        f"ptp4l[16.000]: selected local clock {ROGUE} as best master",
        f"ptp4l[18.000]: selected best master clock {GOOD}",
    ]
    for second in range(seconds):
        offset, crystal = round(draw.gauss(0, 20) + 90_000 * 0.5**second), crystal + draw.gauss(0, 0.5)
        sample = f"master offset {offset} s{min(second, 2)} freq {crystal + 0.7 * offset:+.0f}"
        sample += f" path delay {delay(second) + draw.randrange(30)}"
        lines.append(f"ptp4l[{20 + second}.000]: {(said or {}).get(second, sample)}")
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def attest(tool, tmp_path):
    def run(evidence, policy=STRICT, status=0):
        (tmp_path / "policy.toml").write_bytes(policy.encode() if isinstance(policy, str) else policy)
        return tool("clock", evidence, "--policy", tmp_path / "policy.toml", "--format", "json", status=status)

    return run


def kinds(done):
    return [(finding["kind"], finding["begin_ns"] // 10**9 - 10) for finding in json.loads(done.stdout)["findings"]]


def test_a_healthy_hour_has_no_finding(attest, tmp_path):
    assert kinds(attest(ptp4l_log(tmp_path / "a.log", 3600))) == []


def test_each_breach_in_a_log_is_named_with_its_time(attest, tmp_path):
    log = tmp_path / "a.log"
    assert kinds(attest(ptp4l_log(log, said={90: f"selected best master clock {ROGUE}"}), status=3)) == [
        ("rogue_grandmaster", 90)
    ]
    assert kinds(attest(ptp4l_log(log, delay=lambda s: 800 + 2000 * (s >= 70)), status=3)) == [("delay_attack", 70)]
    assert [kind for kind, _ in kinds(attest(ptp4l_log(log, delay=lambda s: 9000), status=3))] == ["source_quality"]
    upset = {50: "port 1: SLAVE to UNCALIBRATED on SYNCHRONIZATION_FAULT", 51: "other", 52: "other", 53: "other"}
    assert kinds(attest(ptp4l_log(log, said=upset))) == []
    lost = {199: "port 1: SLAVE to LISTENING on ANNOUNCE_RECEIPT_TIMEOUT_EXPIRES"}
    assert kinds(attest(ptp4l_log(log, said=lost), status=3)) == [("lost_source", 199)]


@pytest.mark.parametrize(
    "policy",
    [
        f'\ufeff# ours\r\n\r\nGrandmasters = ["{GOOD.upper()}"]\r\n',
        'grandmasters = "02:00:00:ff:fe:00:00:01"',
        "grandmasters = [\n  '10.0.0.1',\n  '02-00-00-00-00-01',\n]\nmax-offset = '1.5 US'",
        f'grandmasters = ["{GOOD}"]'.encode("utf-16"),
    ],
)
def test_a_policy_as_people_type_it(attest, tmp_path, policy):
    attest(ptp4l_log(tmp_path / "a.log"), policy)
    attest(ptp4l_log(tmp_path / "a.log", said={9: f"selected best master clock {ROGUE}"}), policy, status=3)


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ("\ngrandmaster = 'a'", "policy.toml:2: grandmaster: there is no such key"),
        ("[policy]\nauthenticated = true", "with no [table]"),
        ("grandmasters = []", "would allow no source"),
        (f"grandmasters = '{GOOD}, {ROGUE}'", "must be a list"),
        (f"grandmasters = [{GOOD}]", "policy.toml:1: this is not TOML"),
        ("max_offset = 100", "with its unit"),
        ("authenticated = 'yes'", "true or false"),
        ("authenticated = true\nAuthenticated = false", "twice"),
        ("min_quality_level = 'best'", "quality level such as"),
        ("authenticated = true", "nothing here shows whether authenticated holds"),
    ],
)
def test_a_policy_that_cannot_be_applied_never_passes(attest, tmp_path, policy, complaint):
    assert complaint in attest(ptp4l_log(tmp_path / "a.log"), policy, status=1).stderr


def test_holdover_is_forecast_and_counted_down(tool, tmp_path):
    def holdover(**more):
        log = ptp4l_log(tmp_path / "a.log", 1000, **more)
        return json.loads(tool("clock", log, "--format", "json").stdout)["clocks"][0]["holdover"]

    locked = holdover()
    assert 5e9 < locked["lasts_ns"] < 100e9 and locked["left_ns"] is None
    said = {995 + n: "selected local clock 1 as best master" for n in range(5)}
    lost = holdover(said=said | {995: "port 1: SLAVE to LISTENING on ANNOUNCE_RECEIPT_TIMEOUT_EXPIRES"})
    assert lost["left_ns"] == lost["lasts_ns"] - 5e9


def findings_in(tool, *paths):
    return [(f["kind"], f["source"]) for f in json.loads(tool("clock", *paths, "--format", "json").stdout)["findings"]]


@pytest.mark.parametrize(("case", "node"), [("good", None), ("hold", "b"), ("low", "a")])
def test_the_hop_at_which_the_quality_level_falls(tool, case, node):
    for pattern, name in (("*.pcap", f"02:00:00:00:0{node}:01"), ("*.log", f"{node} eth1")):
        assert findings_in(tool, *(SYNCE / case).glob(pattern)) == ([("quality_level", name)] if node else [])


def esmc(node, level, count):
    head = bytes.fromhex(f"0180c2000002 02000000000{node} 8809 0a0019a70001 10000000")
    return head + bytes([1, 0, 4, level, 2, 0, 20, 255, *bytes(8), 0, count, 0, *bytes(5)])


def pcapng(frames, order="<"):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(f"{order}II", kind, len(body) + 12) + body + struct.pack(f"{order}I", len(body) + 12)

    head = block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1))
    head += block(1, struct.pack(f"{order}HHIHHB3xI", 1, 0, 0, 9, 1, 9, 0))
    stamps = [(divmod((1_800_000_000 + second) * 10**9, 2**32), frame) for second, frame in frames]
    return head + b"".join(
        block(6, struct.pack(f"{order}5I", 0, *at, len(frame), len(frame)) + frame) for at, frame in stamps
    )


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("frames", "found"),
    [
        ([(s, esmc(n, 2, n + 3 * s)) for s in range(9) for n in (1, 2)], ("timing_loop", None)),
        (
            [(s, esmc(n, 2 if n < 2 else 11, n)) for s in range(9) for n in (1, 2, 3)],
            ("quality_level", "02:00:00:00:00:02"),
        ),
        (
            [(s, esmc(n, 2, n)) for s in range(20) for n in (1, 2) if n == 2 or s < 9],
            ("quality_level", "02:00:00:00:00:01"),
        ),
    ],
    ids=["a loop", "low from the start", "silence"],
)
def test_captures_from_wireshark(tool, tmp_path, order, frames, found):
    (tmp_path / "a.pcapng").write_bytes(pcapng(frames, order))
    assert findings_in(tool, tmp_path) == [found]


def test_a_damaged_capture_is_an_error_or_a_report(tool, tmp_path):
    draw = random.Random(1)
    for whole in ((SYNCE / "low/c.pcap").read_bytes(), pcapng([(s, esmc(1, 2, 1)) for s in range(5)])):
        for _ in range(40):
            damaged = bytearray(whole[: draw.randrange(30, 600)])
            damaged[draw.randrange(4, len(damaged))] = draw.choice([0, 127, 255])
            (tmp_path / "a").write_bytes(damaged)
            assert subprocess.run([tool.path, "clock", tmp_path / "a"], capture_output=True).returncode in (0, 1)


def test_audit_passes_what_watch_wrote_and_nothing_else(tool, tmp_path):
    env = os.environ | {
        "NCCL_SKEW_PTP4L": "off",
        "NCCL_SKEW_CHRONY": "off",
        "NCCL_SKEW_TIME_FILE": str(tmp_path / "page"),
    }
    folder = tmp_path / "records"
    for host, words in [("n1", []), ("n1", []), ("n1", ["--rotate-key"]), ("n1", []), ("n2", [])]:
        tool("watch", "--dir", folder, "--duration", "0", *words, env=env | {"NCCL_SKEW_HOST": host})
    assert "no plain host name" in tool("watch", "--dir", folder, env=env | {"NCCL_SKEW_HOST": "../x"}, status=1).stderr
    keys = shutil.copytree(folder / "time-keys", tmp_path / "keys")
    assert "2 hosts are verified" in tool("audit", folder, "--limit", "100us", "--keys", keys).stdout
    (record,) = (folder / "time/n1").glob("*.time")
    assert "overwritten" in tool("audit", folder, "-o", record, status=1).stderr
    first, second, third = record.read_bytes().splitlines(keepends=True)
    record.write_bytes((first + b"\n" + second + third).replace(b"\n", b"\r\n"))
    tool("audit", folder / "time")
    altered = second.replace(b'"lost"', b'"locked"')
    for word, lines in [
        ("altered", [first, altered, third]),
        ("missing", [first, third]),
        ("missing", [second, third]),
        ("reordered", [first, third, second]),
    ]:
        record.write_bytes(b"".join(lines))
        assert word in tool("audit", folder, status=3).stdout
    record.write_bytes(first + second + third)
    shutil.rmtree(folder / "time/n2")
    (folder / "time-keys/n2.pub").unlink()
    assert "n2: missing" in tool("audit", folder, "--keys", keys, status=3).stderr
