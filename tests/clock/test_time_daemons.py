"""What real time daemons claim."""

import json
import shutil
import signal
import subprocess
import time

import pytest
from fake_host import FakeHost
from time_daemons import PROGRAMS


@pytest.fixture
def asker(network, build):
    def make(side, daemon, socket, launcher=(), program=build / "bin/clock-witness"):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = network.start(side, *launcher, program, "ask", daemon, socket, **pipes)

        def ask_until(holds):
            deadline = time.monotonic() + 60
            while True:
                print(file=process.stdin, flush=True)
                claim = json.loads(process.stdout.readline())
                if holds(claim):
                    return claim
                assert time.monotonic() < deadline, claim
                time.sleep(0.1)

        return ask_until

    return make


@pytest.mark.parametrize(("domain", "from_side"), [(0, 1), (24, 0)], ids=["beside it", "another domain and namespace"])
def test_ptp4l_says_what_its_own_client_says(network, asker, domain, from_side):
    network.ptp4l(0, "--priority1=1", f"--domainNumber={domain}")
    network.ptp4l(1, "-s", f"--domainNumber={domain}")
    claim = asker(from_side, "ptp4l", network.folder / "ptp1")(lambda c: c.get("path_delay_ns") and c["offset_ns"])
    pmc = [
        PROGRAMS / "sbin/pmc",
        "-u",
        "-b",
        "0",
        "-d",
        domain,
        "-s",
        network.folder / "ptp1",
        "-i",
        network.folder / "c",
    ]
    assert f"gmIdentity {claim['grandmaster']}" in " ".join(network.output(1, *pmc, "GET TIME_STATUS_NP").split())
    # A port that may not steer its clock never leaves UNCALIBRATED.
    assert (claim["daemon"], claim["state"], claim["source"], claim["nic"]) == ("ptp4l", "unlocked", "system", "eth0")
    assert abs(claim["offset_ns"]) < 50_000_000 and 0 < abs(claim["path_delay_ns"]) < 50_000_000
    leader = asker(0, "ptp4l", network.folder / "ptp0")(lambda c: c.get("leads"))
    assert leader["grandmaster"] == claim["grandmaster"]
    assert not list(network.folder.glob("nccl-skew*"))


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_linuxptp_4_tells_any_user_its_interface_and_its_peer_delay(network, asker, build, user):
    network.ptp4l(0, "-P", "--logMinPdelayReqInterval=-3", "--priority1=1", newer=True)
    network.ptp4l(1, "-P", "--logMinPdelayReqInterval=-3", "-s", newer=True)
    network.folder.chmod(0o755)
    own = network.folder / "ptp1"
    usual = f"mount -t tmpfs run /run && ln -s {own} /run/ptp4l && ln -s {own}ro /run/ptp4lro"
    launcher = ["sh", "-c", f'{usual} && exec "$@"', "-", "setpriv", f"--reuid={user}"]
    launcher += ["--regid=65534", "--clear-groups"] * (user != "root")
    witness = shutil.copy(build / "bin/clock-witness", network.folder)
    claim = asker(1, "ptp4l", "", launcher, witness)(lambda c: c.get("grandmaster") and c["offset_ns"])
    assert (claim["nic"], claim["source"]) == ("eth0", "system")
    assert 0 < abs(claim["path_delay_ns"]) < 50_000_000


def test_the_read_only_socket_is_tied_to_the_phc_by_the_clocks_identity(network, asker, build, tmp_path):
    host = FakeHost(tmp_path, build)
    for index in range(2):
        host.clock(index, 0)
        host.interface(f"nic{index}", index)
        host.write(f"sys/class/net/nic{index}/address", f"02:00:00:00:00:0{index}")
    network.ptp4l(0, "--clockIdentity=020000.fffe.000001", newer=True)
    launcher = ["env", *(f"{name}={value}" for name, value in host.env.items())]
    claim = asker(0, "ptp4l", network.folder / "ptp0ro", launcher)(lambda c: c["kind"] == "claim")
    assert (claim["nic"], claim["source"], claim["phc_index"]) == ("nic1", "phc", 1)


def test_a_daemon_that_hangs_is_silence(network, asker):
    daemon = network.ptp4l(0)
    ask_until = asker(0, "ptp4l", network.folder / "ptp0")
    ask_until(lambda claim: claim["kind"] == "claim")
    daemon.send_signal(signal.SIGSTOP)
    assert ask_until(lambda claim: claim["kind"] == "silence") == {"kind": "silence"}
    daemon.send_signal(signal.SIGCONT)
    assert ask_until(lambda claim: claim["kind"] == "claim")["state"] == "unlocked"


@pytest.mark.parametrize("route", ["socket", "usual port"])
def test_chronyd_says_what_its_own_client_says(network, asker, route):
    client = ["port 0", "server 127.0.0.1 port 11123 minpoll -2 maxpoll -2 offset 0.25"]
    network.chronyd("client", *client, "cmdport 0" if route == "socket" else "cmdport 323")
    ask_until = asker(0, "chrony", network.folder / "client" if route == "socket" else "")
    assert ask_until(lambda claim: claim["kind"] == "claim")["state"] == "unlocked"
    server = network.chronyd("server", "cmdport 0", "local stratum 1", "allow 127.0.0.1", "port 11123")
    claim = ask_until(lambda claim: claim.get("state") == "locked")
    fields = network.output(0, PROGRAMS / "bin/chronyc", "-n", "-c", "-h", network.folder / "client", "tracking").split(
        ","
    )
    # The source is said to be 250 ms ahead of what it serves, so this clock is that far behind.
    assert claim["offset_ns"] == pytest.approx(-250e6, abs=20e6)
    assert claim["offset_ns"] == pytest.approx(-float(fields[4]) * 1e9, abs=20e6)
    assert claim["bound_ns"] >= -claim["offset_ns"]
    assert claim["grandmaster"] == fields[1] == "127.0.0.1"
    if route == "socket":
        time.sleep(1.5)  # for a second update, which gives the interval between them
        server.kill()
        assert ask_until(lambda claim: claim.get("state") == "holdover")["daemon"] == "chronyd"
