"""Small offsets from a source that cannot be believed are not `within`."""

import json

import pytest
from test_clock_logs import START, sample, stdout, steady, syslog, write

ITSELF = [
    (90, "selected local clock 020000.fffe.000007 as best master"),
    (90, "port 1 (eth0): assuming the grand master role"),
]
COPYING = [(100 + t, f"CLOCK_REALTIME phc offset {t % 7:9} s2 freq {2000 + t % 5:+7} delay    500") for t in range(90)]


def with_delay(delay):
    return [(at, text.replace("612", str(delay(at - 100)))) for at, text in steady(200)]


def judge(tool, *paths, status=3):
    report = json.loads(tool("clock", *paths, "--max-offset", "1us", "--format", "json", status=status).stdout)
    return {clock["name"]: clock for clock in report["clocks"]}


JUMPS = [(at + 0.5, "clockcheck: clock jumped forward or running faster than expected!") for at in (120, 150, 180)]
RATES = [(at + 0.5, "clockcheck: clock frequency changed unexpectedly!") for at in (120, 150)]


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        (stdout(ITSELF) + stdout(COPYING, "phc2sys"), "its own grandmaster"),
        (stdout(steady(60) + [(170, ITSELF[0][1])]), "its own grandmaster"),
        (stdout(with_delay(lambda t: 600 + 100 * int(t))), "path delay moved"),
        (stdout(with_delay(lambda t: 600 + 5000 * (t > 120))), "path delay moved"),
        (stdout(with_delay(lambda t: -35_000)), "impossible"),
        (stdout(with_delay(lambda t: 18_500_000_000)), "impossible"),
        (stdout(sorted(steady(100) + JUMPS)), "another program is steering"),
        (stdout(sorted(steady(100) + RATES)), "another program is steering"),
        (syslog(COPYING, program="phc2sys", pid=1) + syslog(COPYING, program="phc2sys", pid=2), "Another program"),
        (stdout([(100 + t, "Waiting for ptp4l...") for t in range(30)], "phc2sys"), "never reached ptp4l"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_says_why(tool, tmp_path, lines, why):
    clocks = judge(tool, write(tmp_path / "log", lines)).values()
    assert {clock["verdict"] for clock in clocks} == {"untrusted"}
    assert any(why in clock["offset_judgement"]["reason"] for clock in clocks)


def test_phc2sys_is_no_better_than_the_ptp4l_in_the_file_beside_it(tool, tmp_path):
    write(tmp_path / "ptp4l.log", stdout(ITSELF))
    write(tmp_path / "phc2sys.log", stdout(COPYING, "phc2sys"))
    assert judge(tool, tmp_path)["phc2sys CLOCK_REALTIME"]["verdict"] == "untrusted"


NEW_MASTER = [(220.5, "selected best master clock 001122.fffe.000002")]
RECEIVER = stdout([(100 + t, f"/dev/ptp0 offset {t % 5:10} s2 freq {t % 3:+7}") for t in range(90)], "ts2phc")
WAITED = stdout([(95, "Waiting for ptp4l...")] + COPYING, "phc2sys")


@pytest.mark.parametrize(
    "lines",
    [
        stdout(START[:2] + ITSELF + START[2:] + steady(100)) + WAITED,
        stdout(with_delay(lambda t: 90_000 if t % 40 == 7 else 600)),
        stdout(sorted(with_delay(lambda t: 600 + 5000 * (t > 120)) + NEW_MASTER)),
        stdout(sorted(steady(100) + JUMPS[:1])),
        stdout(ITSELF) + RECEIVER + stdout(COPYING, "phc2sys"),
    ],
    ids=["start-up", "stray delays", "another master's path", "one step", "a grandmaster with a receiver"],
)
def test_what_is_ordinary_raises_no_doubt(tool, tmp_path, lines):
    verdicts = {clock["verdict"] for clock in judge(tool, write(tmp_path / "log", lines), status=0).values()}
    assert verdicts - {"not_judged"} == {"within"}


def test_a_servos_limit_is_not_the_crystals_error(tool, tmp_path):
    lines = [(100 + t, sample(9_000_000 + 3000 * t).replace("-3120", "+62499999")) for t in range(60)]
    clock = judge(tool, write(tmp_path / "log", stdout(lines)))["ptp4l"]
    assert (clock["verdict"], clock["correction_ppb"]) == ("exceeded", None)
    assert "stuck at its limit" in clock["offset_judgement"]["reason"]


def test_a_limit_does_not_pass_on_no_offsets(tool, tmp_path):
    assert judge(tool, write(tmp_path / "log", stdout(START[:3])), status=1)["ptp4l"]["verdict"] == "not_judged"


def test_what_is_not_read_is_counted(tool, tmp_path):
    write(
        tmp_path / "log", [*stdout(steady(20)), "kernel: eth0 is up", "ptp4l[130.000]: master offset 1", "x" * 99_999]
    )
    write(tmp_path / "notes", ["nothing"])
    skipped = json.loads(tool("clock", tmp_path / "log", tmp_path / "notes", "--format", "json").stdout)["skipped"]
    assert {name for name, count in skipped.items() if count == 1} == {
        "files",
        "other_lines",
        "bad_lines",
        "over_limit",
    }
