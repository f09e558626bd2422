"""A real ptp4l that steers a clock of its own, beside a grandmaster, and `nccl-skew watch` on it."""

import contextlib
import json
import mmap
import os
import struct
import subprocess
import sys
import time
from pathlib import Path

from collector import until
from time_daemons import PROGRAMS
from tool import lacking

SECURE = PROGRAMS.parents[1] / "linuxptp-4.4/usr"
GOOD, ROGUE = "020000.fffe.000001", "020000.fffe.000666"
QUICK = ["--logSyncInterval=-3", "--logAnnounceInterval=-1", "--logMinDelayReqInterval=-3"]
QUICK += ["--pi_proportional_const=2", "--pi_integral_const=0.1"]
USUAL = ["--pi_proportional_const=0.7", "--pi_integral_const=0.3"]  # as with hardware stamps

# The machine's clock is true time. On the end of its input, it prints how often now() held that and how often not.
WITNESS = """
import select, sys, time, nccl_skew
held = missed = 0
while not select.select([0], [], [], 0.002)[0]:
    before, now, after = time.time_ns(), nccl_skew.now(), time.time_ns()
    if now:
        right = now.earliest <= after and before <= now.latest
        held, missed = held + right, missed + (not right)
print(held, missed)
"""


class VirtualClock:
    FIELDS = ("since", "ahead", "crystal", "correction", "delay")

    def __init__(self, path, build, crystal=0):
        library = build / "lib/libvirtual-clock.so"
        if not library.exists():
            lacking("the virtual clock is not built with sanitizers")
        path.write_bytes(struct.pack("5q", time.time_ns(), 0, crystal, 0, 0))
        self.env = {"LD_PRELOAD": str(library), "VIRTUAL_CLOCK": str(path)}
        with path.open("r+b") as file:
            self._state = mmap.mmap(file.fileno(), 0)

    def set(self, field, value):
        struct.pack_into("q", self._state, 8 * self.FIELDS.index(field), int(value))

    def get(self, field):
        return struct.unpack_from("q", self._state, 8 * self.FIELDS.index(field))[0]


class Site:
    def __init__(self, network, tool, build, folder, rates=QUICK):
        self.network, self.tool, self.folder, self.rates = network, tool, folder, rates
        self.leader = VirtualClock(folder / "leader", build)
        self.follower = VirtualClock(folder / "follower", build, crystal=20_000)
        self.env = {"NCCL_SKEW_PTP4L": str(network.folder / "follower"), "NCCL_SKEW_CHRONY": "off"}
        self.env |= {"NCCL_SKEW_TIME_FILE": str(folder / "page"), "NCCL_SKEW_HOST": "node1", "NCCL_SKEW_SYNCE4L": "off"}
        self.log, self.policy = folder / "watch.log", folder / "policy.toml"

    def ptp4l(self, side, name, clock, *options, secure=False):
        program = [PROGRAMS / "sbin/ptp4l"]
        if secure:
            (loader,) = SECURE.glob("lib/*-linux-gnu/ld-linux*")
            program = [loader, "--library-path", loader.parent, SECURE / "sbin/ptp4l"]
            options += (f"--uds_ro_address={self.network.folder}/{name}.ro",)
        common = ["-i", "eth0", "-2", "-S", "-q", "-m", "--tx_timestamp_timeout=1000", *self.rates]
        words = [
            "env",
            *map("=".join, clock.env.items()),
            *program,
            *common,
            f"--uds_address={self.network.folder}/{name}",
        ]
        with (self.folder / f"{name}.log").open("a") as log:
            process = self.network.start(side, *words, *options, stdout=log, stderr=log)
        self.network.await_file(name)
        return process

    def lead(self, *options, identity=GOOD, **more):
        options = (f"--clockIdentity={identity}", "--priority1=100", "--clockClass=6", "--timeSource=0x20", *options)
        return self.ptp4l(0, identity[-4:], self.leader, *options, **more)

    def follow(self, *options, **more):
        return self.ptp4l(1, "follower", self.follower, "-s", *options, **more)

    def watch(self, policy, *options):
        self.policy.write_text(policy)
        env = os.environ | self.env | self.follower.env
        words = [self.tool.path, "watch", "--dir", self.folder, "--policy", self.policy, *options]
        with self.log.open("w") as log:
            self.network.processes.append(subprocess.Popen(words, env=env, stdout=log, stderr=log))
        return self.network.processes[-1]

    def says(self, words):
        until(lambda: words in self.log.read_text(), self.log.read_text)

    def reading(self):
        reading = {}
        for line in (line for path in self.folder.glob("time/*/*.time") for line in path.read_text().splitlines()[-1:]):
            with contextlib.suppress(ValueError):
                for changes in json.loads(line.partition(" ")[2])["readings"]:
                    reading |= changes
        return reading

    def settle(self):
        until(
            lambda: self.reading().get("path_growth_ns") is not None and self.reading()["state"] == "locked",
            self.log.read_text,
        )

    def kinds(self):
        return [
            line.split("clock_error:")[1].split()[0] for line in self.log.read_text().splitlines() if " BEGIN " in line
        ]

    @contextlib.contextmanager
    def witness(self):
        env = os.environ | self.env | {"PYTHONPATH": str(Path(__file__).parents[2] / "python")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-Bc", WITNESS], env=env, text=True, **pipes) as process:
            yield
            held, missed = map(int, process.communicate()[0].split())
        print(f"now() held true time {held} times, and missed it {missed} times")
        assert held > 0 and missed == 0
