"""Real ptp4l and chronyd, in network namespaces of their own.

Neither can touch the machine's clock: they run without CAP_SYS_TIME, and are told not to try.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from tool import lacking

PROGRAMS = Path(__file__).resolve().parents[1] / "build/deps/time-daemons/usr"
NEWER = PROGRAMS.parents[1] / "linuxptp-4/usr"
POWERLESS = ["setpriv", "--bounding-set=-sys_time", "--inh-caps=-sys_time"]


class Network:
    """Two namespaces, joined by eth0."""

    def __init__(self, folder):
        self.folder = folder
        self.names = [f"{folder.name}-{side}" for side in "ab"]
        self.processes = []

    def start(self, side, *command, **options):
        words = ["ip", "netns", "exec", self.names[side], *POWERLESS, *map(str, command)]
        self.processes.append(subprocess.Popen(words, text=True, **{"stdout": subprocess.DEVNULL, **options}))
        return self.processes[-1]

    def output(self, side, *command):
        return self.start(side, *command, stdout=subprocess.PIPE).communicate()[0]

    def ptp4l(self, side, *options, newer=False):
        quick = ["--logSyncInterval=-3", "--logAnnounceInterval=-2", "--logMinDelayReqInterval=-3"]
        quick += ["--announceReceiptTimeout=8", "--tx_timestamp_timeout=1000", "--freq_est_interval=0"]
        common = ["-i", "eth0", "-2", "-S", "-q", "--free_running=1", f"--uds_address={self.folder}/ptp{side}"]
        program = [PROGRAMS / "sbin/ptp4l"]
        if newer:
            (loader,) = NEWER.glob("lib/*-linux-gnu/ld-linux*")
            program = [loader, "--library-path", loader.parent, NEWER / "sbin/ptp4l"]
            common.append(f"--uds_ro_address={self.folder}/ptp{side}ro")
        process = self.start(side, *program, *common, *quick, *options)
        self.await_file(f"ptp{side}")
        return process

    def chronyd(self, name, *directives, **options):
        own = [f"pidfile {self.folder}/{name}.pid", f"bindcmdaddress {self.folder}/{name}"]
        command = [PROGRAMS / "sbin/chronyd", "-x", "-d", "-u", "root", *own, *directives]
        process = self.start(0, *command, stderr=subprocess.DEVNULL, **options)
        self.await_file(name)
        return process

    def await_file(self, name):
        deadline = time.monotonic() + 30
        while not (self.folder / name).exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture
def network():
    if not (PROGRAMS / "sbin/ptp4l").exists():
        lacking("linuxptp and chrony are not in build/deps; scripts/test unpacks them")
    made = Network(Path(tempfile.mkdtemp(prefix="skew")))  # a socket's path must be short
    try:
        if os.geteuid() != 0 or any(subprocess.run(["ip", "netns", "add", name]).returncode for name in made.names):
            lacking("making network namespaces needs root")
        first, second = made.names
        subprocess.run(f"ip link add eth0 netns {first} type veth peer name eth0 netns {second}".split(), check=True)
        for name in made.names:
            for link in ("eth0", "lo"):
                subprocess.run(["ip", "-n", name, "link", "set", link, "up"], check=True)
        yield made
    finally:
        for process in made.processes:
            process.kill()
            process.wait()
        for name in made.names:
            subprocess.run(["ip", "netns", "del", name], capture_output=True)
        shutil.rmtree(made.folder)
