"""`nccl-skew clock` with no path, on made-up PHCs and the rig's GPUs, and both commands beside real daemons."""

import json
import os
import signal
import subprocess
import time

import pytest
from fake_host import SECOND, TAI, FakeHost, raw_now
from time_daemons import PROGRAMS

QUIET = {"NCCL_SKEW_PTP4L": "off", "NCCL_SKEW_CHRONY": "off"}


def utc():
    return time.time_ns() - raw_now()


def named(report, name):
    return next(clock for clock in report["clocks"] if clock["name"] == name)


def holds(drift, ppb):
    return abs(drift["ppb"] - ppb) <= drift["error_ppb"]


def test_each_phc_is_listed_and_measured(tool, build, tmp_path):
    host = FakeHost(tmp_path, build)
    host.clock(0, 1_000 * SECOND, 25_000, "precise")
    host.clock(1, utc() + TAI, 0, "basic")
    host.clock(2, utc(), 0, "extended", "frozen")
    host.clock(3, utc(), 0, "extended", "forbidden")
    words = ("clock", "--duration", "2s", "--no-gpus", "--format", "json")
    report = json.loads(tool(*words, env=os.environ | host.env | QUIET).stdout)
    devices = {device["device"]: device for device in report["devices"]}
    assert [name for name, device in devices.items() if device["chosen"]] == ["/dev/ptp1"]
    assert (devices["/dev/ptp1"]["timescale"], devices["/dev/ptp0"]["bracket_ns"]) == ("TAI", 200)
    for name, problem in (("/dev/ptp0", "not disciplined"), ("/dev/ptp2", "stalled"), ("/dev/ptp3", "denied")):
        assert problem in devices[name]["problem"]
    free = named(report, "/dev/ptp0")
    assert holds(free["drift"], 25_000) and free["drift"]["error_ppb"] < 1000
    assert free["verdict"] == "not_judged"
    assert named(report, "/dev/ptp1")["ahead_of_system_ns"] == pytest.approx(TAI, abs=5e6)


def test_each_gpus_timer_is_probed_and_not_judged(tool, build):
    if not (build / "rig/libcuda.so.1").exists():
        pytest.skip("the rig is not built")
    gpus = {"LD_LIBRARY_PATH": str(build / "rig"), "RIG_TIMER_DRIFT_PPM": "-50", "RIG_TIMER_TICK_NS": "1024"}
    gpus["RIG_TIMER_EPOCH_S"] = str(utc() // SECOND + 36)
    words = ("clock", "--duration", "3s", "--format", "json")
    report = json.loads(tool(*words, env=os.environ | gpus | QUIET).stdout)
    timers = [clock for clock in report["clocks"] if clock["basis"] == "gpu"]
    assert timers
    for timer in timers:
        expected = int(gpus["RIG_TIMER_EPOCH_S"]) * SECOND - utc() - 50e-6 * raw_now()
        assert timer["ahead_of_system_ns"] == pytest.approx(expected, abs=SECOND / 2)
        assert (timer["verdict"], timer["tick_ns"] % 1024) == ("not_judged", 0)
        assert timer["drift"] is None or timer["drift"]["error_ppb"] is None or holds(timer["drift"], -50_000)


def test_an_interrupt_ends_the_watch_with_a_report(build):
    command = [build / "bin/nccl-skew", "clock", "--duration", "100s", "--no-gpus"]
    terminal, theirs = os.openpty()
    with subprocess.Popen(command, env=os.environ | QUIET, stdout=subprocess.PIPE, stderr=theirs, text=True) as watch:
        os.close(theirs)
        with open(terminal) as screen:
            assert "Ctrl-C" in screen.readline()
        watch.send_signal(signal.SIGINT)
        assert "this machine" in watch.communicate(timeout=60)[0]
    assert watch.returncode == 0


def await_lines(path, word, count):
    deadline = time.monotonic() + 90
    while not path.exists() or path.read_text().count(word) < count:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def clocks_in(tool, path):
    report = json.loads(tool("clock", path, "--format", "json").stdout)
    assert report["warnings"] == []
    return report["clocks"]


def sync_check(tool, **variables):
    checks = tool("doctor", "--python", "false", "--format", "json", env=os.environ | QUIET | variables).stdout
    return next(check for check in json.loads(checks)["checks"] if check["name"] == "sync")


def test_a_real_ptp4ls_log_and_status(tool, network, tmp_path):
    network.ptp4l(0, "--priority1=1")
    log = tmp_path / "ptp4l.log"
    options = ["-i", "eth0", "-2", "-S", "-s", "-q", "-m", "--free_running=1", f"--uds_address={network.folder}/ptp1"]
    options += ["--logSyncInterval=-3", "--freq_est_interval=0", "--summary_interval=-3", "--message_tag=[eth0]"]
    options += ["--tx_timestamp_timeout=1000", "--logMinDelayReqInterval=-3"]
    with log.open("w") as output:
        follower = network.start(1, PROGRAMS / "sbin/ptp4l", *options, stdout=output)
    await_lines(log, "master offset", 3)
    check = sync_check(tool, NCCL_SKEW_PTP4L=str(network.folder / "ptp1"))
    assert (check["status"], check["finding"]) == ("warning", "ptp4l is not locked to a source.")
    follower.kill()
    follower.wait()

    (clock,) = clocks_in(tool, log)
    offsets = [int(line.split()[4]) for line in log.read_text().splitlines() if "master offset" in line]
    assert (clock["name"], clock["samples"], clock["offset_ns"]["last"]) == ("ptp4l [eth0]", len(offsets), offsets[-1])
    assert any("never locked" in note for note in clock["notes"])


def test_a_real_chronyds_logs_and_status(tool, network, tmp_path):
    network.chronyd("server", "cmdport 0", "local stratum 1", "allow 127.0.0.1", "port 11123")
    # The source is said to be 250 ms ahead of what it serves, so this clock is that far behind.
    source = "server 127.0.0.1 port 11123 minpoll -2 maxpoll -2 offset 0.25"
    logging = (f"logdir {tmp_path}", "log tracking measurements statistics")
    client = network.chronyd("client", "cmdport 0", "port 0", source, *logging)
    await_lines(tmp_path / "tracking.log", "127.0.0.1", 6)
    socket = {"NCCL_SKEW_CHRONY": str(network.folder / "client")}
    assert "chronyd reports a lock to 127.0.0.1, with an offset of -2" in sync_check(tool, **socket)["finding"]
    words = ("clock", "--duration", "0", "--no-gpus", "--max-offset", "100ms")
    assert "chronyd system clock" in tool(*words, env=os.environ | QUIET | socket, status=3).stderr
    csv = network.output(0, PROGRAMS / "bin/chronyc", "-n", "-c", "-h", network.folder / "client", "tracking")
    (tmp_path / "tracking.csv").write_text(csv)
    client.kill()
    client.wait()

    found = {clock["name"]: clock["offset_ns"] for clock in clocks_in(tool, tmp_path)}
    assert found["chronyd tracking"]["last"] == pytest.approx(-250e6, abs=20e6)
    assert found["chronyc tracking"]["last"] == pytest.approx(-250e6, abs=20e6)
    # These two are of the clock as chronyd means it to be, so only their first lines show the offset.
    assert found["chronyd measurements of 127.0.0.1"]["worst"] == pytest.approx(-250e6, abs=20e6)
    assert found["chronyd statistics of 127.0.0.1"]["worst"] == pytest.approx(-250e6, abs=20e6)
