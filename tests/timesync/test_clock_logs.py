"""`nccl-skew clock` on logs, in the forms that people keep them in."""

import gzip
import json
import os
import random
import subprocess
from datetime import datetime, timezone

import pytest

BOOT = 1767225000  # ten minutes before 2026


def clocks(tool, *words, **options):
    return json.loads(tool("clock", *words, "--format", "json", **options).stdout)["clocks"]


def write(path, lines):
    path.write_text("".join(line + "\n" for line in lines))
    return path


def sample(offset, state=2):
    return f"master offset {round(offset):10} s{state} freq {-3120:+7} path delay {612:9}"


def steady(seconds, start=100, offset=lambda t: 0, noise=10):
    draw = random.Random(start)
    return [(start + t, sample(offset(t) + draw.gauss(0, noise))) for t in range(seconds)]


def stdout(messages, program="ptp4l"):
    return [f"{program}[{at:.3f}]: {text}" for at, text in messages]


def date(at, form, boot=BOOT):
    return datetime.fromtimestamp(boot + at, timezone.utc).strftime(form)


def syslog(messages, host="node1", program="ptp4l", pid=812, boot=BOOT):
    form = "%Y-%m-%dT%H:%M:%S.%f+00:00"
    return [f"{date(at, form, boot)} {host} {program}[{pid}]: [{at:.3f}] {text}" for at, text in messages]


def events(clock, kind):
    return [event for event in clock["events"] if event["kind"] == kind]


START = [
    (90, "port 1 (eth0): INITIALIZING to LISTENING on INIT_COMPLETE"),
    (90, "port 0 (/var/run/ptp4l): INITIALIZING to LISTENING on INIT_COMPLETE"),
    (93, "selected best master clock 001122.fffe.334455"),
    (94, sample(-37_000_123_456, 0)),
    (95, sample(-37_000_126_576, 1)),
    (96, sample(-5200)),
    (96, "port 1 (eth0): UNCALIBRATED to SLAVE on MASTER_CLOCK_SELECTED"),
    (97, sample(2100)),
    (98, sample(900)),
    (99, sample(200)),
]

FORMS = {
    "syslog": lambda at, text: f"{date(at, '%b %e %H:%M:%S')} node1 ptp4l: [{at:.3f}] {text}",
    "rsyslog": lambda at, text: f"{date(at + 3600, '%FT%T.%f+01:00')} node1 ptp4l[812]: [{at:.3f}] {text}",
    "rfc5424": lambda at, text: f"<30>1 {date(at, '%FT%T.%fZ')} node1 ptp4l 812 - - [{at:.3f}] {text}",
    "busybox": lambda at, text: f"{date(at, '%b %e %T')} node1 daemon.info ptp4l: [{at:.3f}] {text}",
    "journal": lambda at, text: f"{date(at, '%b %d %T')} node1 ptp4l[812]: ptp4l[{at:.3f}]: {text}",
    "journal twice": lambda at, text: FORMS["journal"](at, text) + "\n" + FORMS["rsyslog"](at, text),
    "syslog twice": lambda at, text: FORMS["journal"](at, text) + "\n" + FORMS["syslog"](at, text),
    "short-iso": lambda at, text: f"{date(at, '%FT%T+0000')} node1 ptp4l[812]: [{at:.3f}] {text}",
    "short-full": lambda at, text: f"{date(at, '%a %F %T UTC')} node1 ptp4l[812]: [{at:.3f}] {text}",
    "short-unix": lambda at, text: f"{BOOT + at:.6f} node1 ptp4l[812]: [{at:.3f}] {text}",
    "short-monotonic": lambda at, text: f"[{at:12.6f}] node1 ptp4l[812]: [{at:.3f}] {text}",
    "json": lambda at, text: json.dumps(
        {
            "MESSAGE": f"[{at:.3f}] {text}",
            "__REALTIME_TIMESTAMP": str((BOOT + at) * 10**6),
            "_HOSTNAME": "node1",
            "SYSLOG_IDENTIFIER": "ptp4l",
            "_PID": "812",
        }
    ),
    "json-seq": lambda at, text: "\x1e" + FORMS["json"](at, text),
    "grep": lambda at, text: f"/var/log/syslog.{int(at < 300)}:{FORMS['syslog'](at, text)}",
    "pdsh": lambda at, text: f"node1: ptp4l[{at:.3f}]: {text}",
    "no host: cat": lambda at, text: f"[{at:.3f}] {text}",
    "no host: export": lambda at, text: f"_PID=812\nMESSAGE=[{at:.3f}] {text}\n",
    "no host: kubernetes": lambda at, text: f"{date(at, '%FT%T.%fZ')} stdout F ptp4l[{at:.3f}]: {text}",
    "no host: docker": lambda at, text: json.dumps({"log": f"ptp4l[{at:.3f}]: {text}\n", "time": date(at, "%FT%TZ")}),
    "no host: colours": lambda at, text: f"\x1b[0;1;39mptp4l[{at:.3f}]: {text}\x1b[0m",
}


def figures(clock):
    return {key: value for key, value in clock.items() if key not in ("host", "started_unix_ns")}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_figures(tool, tmp_path, form):
    messages = START + steady(700)  # across New Year
    (plain,) = clocks(tool, write(tmp_path / "plain", stdout(messages)))
    lines = [FORMS[form](*message) for message in messages]
    lines[20:20] = ["-- Boot 5c9f --", "Dec 31 23:52:00 node1 kernel: [  120.123456] eth0: offset 5 rms 7"]
    path = write(tmp_path / "kept", lines)
    os.utime(path, (BOOT + 900, BOOT + 900))
    (kept,) = clocks(tool, path)
    assert figures(kept) == figures(plain)
    assert kept["host"] == (None if form.startswith("no host") else "node1")
    if form in ("rsyslog", "rfc5424", "short-iso", "short-full", "short-unix", "json"):
        assert kept["started_unix_ns"] == (BOOT + 93) * 10**9


def test_encodings_and_orders_give_the_same_figures(tool, tmp_path):
    lines = syslog(START + steady(200))
    text = "\n".join(lines)
    (plain,) = clocks(tool, "-", input=text)
    for data in (
        gzip.compress(text.encode()),
        text.replace("\n", "\r\n").encode("utf-16"),
        text.replace("\n", "\r").encode("utf-8-sig"),
        ("x" * 100_000 + "\n\0\0\0" + text).encode(),
        "\n".join(reversed(lines)).encode(),
        text.replace(" ", "\u00a0").encode(),
    ):
        (tmp_path / "log").write_bytes(data)
        assert clocks(tool, tmp_path / "log") == [plain]


@pytest.mark.parametrize("form", [stdout, syslog])
def test_rotated_files_are_one_history(tool, tmp_path, form):
    lines = form(START + steady(300))
    (whole,) = clocks(tool, "-", input="\n".join(lines))
    (tmp_path / "ptp.log.10.gz").write_bytes(gzip.compress("\n".join(lines[:100]).encode()))
    write(tmp_path / "ptp.log.2", lines[100:200])
    write(tmp_path / "ptp.log", lines[200:])
    write(tmp_path / "notes.txt", ["nothing about time"])
    assert [figures(clock) for clock in clocks(tool, tmp_path)] == [figures(whole)]


def test_start_up_is_left_out_and_its_step_reported(tool, tmp_path):
    (clock,) = clocks(tool, write(tmp_path / "log", stdout(START + steady(300))), "--max-offset", "100ns")
    assert clock["verdict"] == "within"
    assert clock["start_up_ns"] == 6 * 10**9
    assert [event["size_ns"] for event in events(clock, "step")] == [37_000_126_576]
    assert (clock["correction_ppb"], clock["path_delay_ns"]) == (-3120, 612)
    assert clock["offset_ns"]["rms"] == pytest.approx(10, rel=0.15)
    assert clock["stability"][0]["tdev_ns"] == pytest.approx(10, rel=0.15)
    assert clock["stability"][0]["masks"]["G.8262 option 1"] == {"mtie_ns": 40, "tdev_ns": 3.2}


def test_nists_vector_comes_through_the_whole_command(tool, tmp_path):
    phases = [0]
    for frequency in (892, 809, 823, 798, 671, 644, 883, 903, 677):
        phases.append(phases[-1] + frequency)
    (clock,) = clocks(tool, write(tmp_path / "log", stdout((t, sample(x)) for t, x in enumerate(phases))))
    points = [(p["tau_s"], p["mtie_ns"], p["tdev_ns"], p["adev"]) for p in clock["stability"]]
    assert points[0] == pytest.approx((1, 903, 52.67135, 91.22945e-9), rel=5e-7, abs=0)
    assert points[1] == pytest.approx((2, 1786, 86.35831, 85.95287e-9), rel=5e-7, abs=0)


def test_only_a_limit_that_was_set_changes_the_status(tool, tmp_path):
    log = write(tmp_path / "log", stdout(steady(3000, offset=lambda t: 400 * min(max(t - 1000, 0), 120))))
    (clock,) = clocks(tool, log)
    assert clock["offset_judgement"]["verdict"] == clock["drift_judgement"]["verdict"] == "exceeded"
    assert abs(clock["drift"]["ppb"]) < 100  # the whole run hides the two minutes
    assert clock["worst_drift"]["ppb"] == pytest.approx(400, abs=2)
    assert "beyond ±10.0 µs" in tool("clock", log, "--max-offset", "10us", status=3).stderr
    assert "beyond ±300 ppb" in tool("clock", log, "--max-drift", "0.3ppm", status=3).stderr
    assert tool("clock", log, "--max-offset", "50us").stderr == ""
    assert tool("clock", log, "--max-drift", "450").stderr == ""
    assert "--max-drift" in tool("clock", log, "--max-drift", "fast", status=2).stderr
    assert "--max-offset" in tool("clock", log, "--max-offset", "5", status=2).stderr


def test_a_wide_bracket_is_too_coarse_to_judge(tool, tmp_path):
    def log(offset):
        line = f"CLOCK_REALTIME phc offset {offset:9} s2 freq  +12000 delay   5000"
        return write(tmp_path / "log", stdout([(t, line) for t in range(20)], "phc2sys"))

    (clock,) = clocks(tool, log(1500))
    assert (clock["name"], clock["resolution_ns"]) == ("phc2sys CLOCK_REALTIME", 2500)
    assert clock["offset_judgement"]["verdict"] == clock["drift_judgement"]["verdict"] == "too_coarse"
    assert "too coarse to judge" in tool("clock", log(1500), "--max-offset", "1us").stderr
    tool("clock", log(-3600), "--max-offset", "1us", status=3)


def test_holdover_lasts_from_the_last_sample_to_the_next(tool, tmp_path):
    lost = "port 1 (eth0): SLAVE to LISTENING on ANNOUNCE_RECEIPT_TIMEOUT_EXPIRES"
    messages = [
        (99, "selected best master clock 001122.fffe.334455"),
        *steady(100),
        (205, lost),
        (495, "selected best master clock 001122.fffe.999999"),
        (499, sample(7300)),
        *steady(100, 500),
        *steady(100, 700),
        (805, lost),
        (859, "selected local clock 0c42a1.fffe.000001 as best master"),
    ]
    (clock,) = clocks(tool, write(tmp_path / "log", stdout(messages)))
    holdovers = [(e["duration_ns"] / 1e9, e["size_ns"], e["open"]) for e in events(clock, "holdover")]
    assert holdovers == [(300, 7300, False), (60, None, True)]
    assert [gap["duration_ns"] / 1e9 for gap in events(clock, "gap")] == [101]
    assert events(clock, "source")[1]["detail"].endswith("999999")
    assert clock["offset_judgement"]["verdict"] == "exceeded"
    assert clock["stability"][-1]["tau_s"] == 100
    assert "its offset since is unknown" in tool("clock", tmp_path / "log", "--max-offset", "1ms", status=3).stderr


@pytest.mark.parametrize("dated", [False, True])
def test_a_reboot_is_a_restart_with_a_start_up_of_its_own(tool, tmp_path, dated):
    life = START + steady(200)
    lines = syslog(life) + syslog(life, pid=790, boot=BOOT + 1000) if dated else stdout(life + life)
    (clock,) = clocks(tool, write(tmp_path / "log", lines))
    assert (clock["samples"], clock["verdict"]) == (412, "within")
    assert (len(events(clock, "restart")), len(events(clock, "step"))) == (1, 2)
    assert clock["duration_ns"] / 1e9 == (1206 if dated else 416)


def test_hosts_tags_processes_and_devices_are_kept_apart(tool, tmp_path):
    def tagged(tag):
        return [(at, f"{tag} {text}") for at, text in steady(30)]

    waiting = "source clock not ready, waiting..."
    copies = [(t, f"eth{t % 2} phc offset 3 s2 freq +5 delay 0") for t in range(100, 130)]
    lines = [
        *syslog(steady(30, offset=lambda t: 5000), host="ptp4l-gm"),
        *syslog(tagged("[ptp4l.0.config:6]")),
        *syslog(tagged("[ptp4l.1.config:6]"), pid=813),
        *syslog(steady(30), host="node2"),
        *syslog(steady(30), host="node2", pid=813),
        *syslog([(90, waiting), *copies, (140, waiting)], program="phc2sys", pid=900),
        *syslog([(t, "/dev/ptp1 offset 4 s2 freq -9" + " holdover" * (t > 5)) for t in range(9)], program="ts2phc"),
    ]
    found = clocks(tool, write(tmp_path / "log", sorted(lines)))
    assert (found[0]["host"], found[0]["verdict"]) == ("ptp4l-gm", "exceeded")
    assert {(c["host"], c["name"], c["samples"], len(events(c, "holdover"))) for c in found[1:]} == {
        ("node1", "ptp4l [ptp4l.0.config]", 30, 0),
        ("node1", "ptp4l [ptp4l.1.config]", 30, 0),
        ("node1", "phc2sys eth0", 15, 1),
        ("node1", "phc2sys eth1", 15, 1),
        ("node1", "ts2phc /dev/ptp1", 9, 1),
        ("node2", "ptp4l (pid 812)", 30, 0),
        ("node2", "ptp4l (pid 813)", 30, 0),
    }


def test_files_that_name_no_host_are_named_by_their_paths(tool, tmp_path):
    for name in ("node.1", "node.2"):
        write(tmp_path / name, stdout(steady(30)))
    assert [clock["host"] for clock in clocks(tool, tmp_path)] == ["node.1", "node.2"]


def test_summaries_give_an_offset_and_say_how_to_get_more(tool, tmp_path):
    lines = [(t, f"rms   30 max {1500 if t == 9 else 60:4} freq  -3120 +/-  14 delay   612 +/-   1") for t in range(20)]
    (clock,) = clocks(tool, write(tmp_path / "log", stdout(lines)))
    assert (clock["offset_ns"]["rms"], clock["offset_ns"]["worst"], clock["offset_ns"]["mean"]) == (30, 1500, None)
    assert (clock["verdict"], clock["drift"], clock["stability"]) == ("exceeded", None, [])
    assert any("summary_interval" in note for note in clock["notes"])


def test_chronys_messages_give_steps_and_holdover(tool, tmp_path):
    messages = [
        (0, "chronyd version 4.3 starting (+CMDMON +NTP)"),
        (5, "Selected source 192.0.2.1 (time.example)"),
        (6, "System clock was stepped by -2.500000 seconds"),
        (100, "Can't synchronise: no selectable sources"),
        (400, "Selected source 192.0.2.1 (time.example)"),
    ]
    lines = [f"{date(at, '%b %e %T')} node1 chronyd[77]: {text}" for at, text in messages]
    (clock,) = clocks(tool, write(tmp_path / "log", lines))
    assert [(e["kind"], e["duration_ns"] / 1e9, e["size_ns"]) for e in clock["events"]] == [
        ("source", 0, None),
        ("step", 0, -2_500_000_000),
        ("holdover", 300, None),
    ]
    assert (
        "no clock that it could be applied to"
        in tool("clock", tmp_path / "log", "--max-offset", "1us", status=1).stderr
    )


def test_bad_input_is_named_and_costs_only_itself(tool, tmp_path):
    for data, cause in (
        (b"", "the file is empty"),
        (b"step,loss\n1,0.5\n", "no line of it"),
        (b"LPKSHHRH" + bytes(200), "journalctl --file"),
        (b"\xfd7zXZ\0", "xzcat"),
        (b"\x1f\x8b\x08\0" + bytes(range(200)), "gzip data"),
    ):
        (tmp_path / "bad").write_bytes(data)
        assert cause in tool("clock", tmp_path / "bad", status=1).stderr
    assert "No such file" in tool("clock", tmp_path / "missing", status=1).stderr

    lines = stdout(steady(5000))
    lines[6] = "ptp4l[106.000]: master offset 1,5 s2 fr"
    (tmp_path / "cut.gz").write_bytes(gzip.compress("\n".join(lines).encode())[:-3000])
    report = json.loads(tool("clock", tmp_path / "cut.gz", tmp_path / "bad", "--format", "json").stdout)
    assert report["clocks"][0]["samples"] > 3000
    assert all(cause in " ".join(report["warnings"]) for cause in ("first at line 7", "truncated", "bad: "))
    assert "would be overwritten" in tool("clock", tmp_path / "cut.gz", "-o", tmp_path / "cut.gz", status=1).stderr


def test_names_cannot_drive_a_terminal(tool, tmp_path):
    text = tool("clock", write(tmp_path / "log", syslog(steady(30), host="a\x1b]0;b\x07"))).stdout
    assert "a\\x1b]0;b\\x07 ptp4l" in text
    assert "\x1b" not in text


def test_chronys_tracking_log_is_judged_within_its_root_distance(tool, tmp_path):
    def line(at, offset, delay, leap="N"):
        source = "PHC0" if leap == "N" else "0.0.0.0"
        numbers = f"{offset:10.3e} {leap}  1  1.000e-08 {0:10.3e} {delay:10.3e}  1.000e-07  1.000e-06"
        return f"{date(at, '%F %T')} {source:15}  1     -3.541      0.075 {numbers}"

    def log(delay):
        samples = [line(at, 0.5 if at == 4 else 2e-7, delay) for at in range(4, 400, 4) if not 200 < at < 300]
        lines = ["=" * 40, "   Date (UTC) Time     IP Address", line(0, 0, 1, "?"), line(240, 0, delay, "?"), *samples]
        return write(tmp_path / "tracking.log", lines[:2] + sorted(lines[2:]))

    (clock,) = clocks(tool, log(1e-9))
    assert (clock["verdict"], clock["offset_ns"]["worst"], clock["correction_ppb"]) == ("within", 200, -3541)
    assert [event["duration_ns"] / 1e9 for event in events(clock, "holdover")] == [100]
    assert clocks(tool, log(1e-3))[0]["verdict"] == "too_coarse"


def test_a_folder_may_hold_traces_logs_and_anything_else(tool, build, tmp_path):
    subprocess.run([build / "bin/simulate-job", tmp_path], check=True)
    write(tmp_path / "ptp4l.log", syslog(steady(30), host="node2"))
    (tmp_path / "model.pt").write_bytes(b"PK\3\4" + bytes(100))
    with (tmp_path / "lastlog").open("w") as sparse:
        sparse.truncate(1 << 40)
    report = json.loads(tool("clock", tmp_path, "--max-offset", "1ms", "--format", "json", status=3).stdout)
    verdicts = {
        clock["name"]: clock["offset_judgement"]["verdict"] for clock in report["clocks"] if clock["host"] == "node2"
    }
    assert (verdicts["ptp4l"], verdicts["host clock"], verdicts["GPU timer of rank 4"]) == (
        "within",
        "exceeded",
        "not_judged",
    )
    assert report["warnings"] == []
    assert "node2 host clock" in tool("clock", tmp_path, "--format", "html").stdout
