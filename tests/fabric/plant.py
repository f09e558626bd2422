"""Runs real NCCL across the fabric, and plants a fault on one port."""

import contextlib
import itertools
import shlex
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from collector import Collector
from counters import streaming
from fabric import HOSTS, LEAVES, NODES, RATE, SPINES, address, port_to
from rig import Job

SINK = 9000
UDP_HEADERS = 42
# Microseconds show only in a job that latency bounds.
SMALL_MESSAGES = {"RIG_ELEMENTS": "64", "RIG_COMPUTE_US": "2000"}
# What each is to be called.
FAULTS = {
    "collision": "ecmp_collision",
    "neighbour": "noisy_neighbour",
    "microbursts": "microburst",
    "lossy": "bad_cable",
    "jitter20": "noisy_neighbour",
    "jitter50": "noisy_neighbour",
    "jitter100": "noisy_neighbour",
}


def now_ms():
    return time.time_ns() // 1_000_000


def named_ports(report):
    ports = [port for finding in report["findings"] for port in finding["ports"]]
    return [(port["switch"], port["interface"], port["queue"], port["cause"]) for port in ports]


def variables(tool, *words):
    """Those that `nccl-skew env` prints, but for the library path."""
    lines = tool("env", *words).stdout.splitlines()[1:]
    return dict(shlex.split(line)[1].split("=", 1) for line in lines)


@contextlib.contextmanager
def collecting(training, tool, telemetry, *words, port=0):
    """The job then streams to a collector that has the telemetry, and may be rebound."""
    options = {"listen": f"{address('head')}:{port}", "launcher": training.fabric.inside("head")}
    with Collector(
        tool, training.folder / f"collected{port}", "--telemetry", telemetry, *words, **options
    ) as collector:
        training.env |= variables(tool, "--rebind", "--collector", collector.address)
        yield collector


@dataclass
class Fault:
    kind: str
    leaf: str = "leaf0"
    spine: str = "spine0"
    strength: float = 1

    @property
    def truth(self):
        """A cable's errors show at its far end."""
        if self.kind == "lossy":
            return self.spine, port_to(self.leaf), None, FAULTS[self.kind]
        return self.leaf, port_to(self.spine), "0", FAULTS[self.kind]


class Training:
    """A job of one ring over the four nodes, which goes on until it is left."""

    def __init__(self, fabric, rig, folder, env=None):
        self.fabric, self.rig, self.folder, self.env = fabric, rig, folder, env or {}
        self.telemetry = folder / "gnmic.json"
        self.traces = folder / "traces"
        self.rank_env = {}
        self.began = None

    @contextlib.contextmanager
    def running(self, **telemetry):
        stop = self.folder / "stop"
        env = {
            "NCCL_PROFILER_PLUGIN": "skew",
            "LD_LIBRARY_PATH": str(self.rig.build / "lib"),
            "NCCL_SKEW_DIR": str(self.traces),
            "NCCL_SOCKET_IFNAME": "eth0",
            "NCCL_MAX_NCHANNELS": "1",
            "NCCL_ALGO": "Ring",
            "RIG_ELEMENTS": str(1 << 18),
            "RIG_COMPUTE_US": "20000",
            "RIG_STOP_FILE": str(stop),
        }
        launcher = ["sh", "-c", f'exec ip netns exec {self.fabric.prefix}-"$NCCL_HOSTID" "$@"', "sh"]
        job = Job(steps=100_000, ranks=len(NODES), env=env | self.env, rank_env=self.rank_env, launcher=launcher)
        with streaming(self.fabric, self.telemetry, **telemetry), self.rig.start(job, self.folder) as running:
            running.until(lambda: all(self.fabric.flows(node) for node in NODES), 60)
            for leaf in LEAVES:
                self.fabric.hash_flows(leaf, SPINES)
            time.sleep(0.5)
            self.began = now_ms()
            yield self
            stop.touch()
            self.run = running.wait()

    def report(self, tool, *words):
        """The hash is known only from `began`, and before that flows may really have collided."""
        return tool.report(self.traces, "--telemetry", self.telemetry, *(words or ("--from", self.began)))

    def plant(self, fault):
        if fault.kind == "collision":
            self.fabric.hash_flows(fault.leaf, [fault.spine] * 2)
        elif fault.kind == "lossy":
            self.fabric.lose_packets(fault.leaf, fault.spine, 0.04 * fault.strength)
        else:
            self._disturb(fault)

    def _disturb(self, fault):
        sender, receiver = sorted(["other0", "other1"], key=lambda host: LEAVES[HOSTS[host]] != fault.leaf)
        program = [sys.executable, Path(__file__).with_name("neighbour.py")]
        self.fabric.start(receiver, *program, "sink", SINK, stderr=subprocess.DEVNULL)
        protocol = "tcp" if fault.kind == "neighbour" else "udp"
        ports = (
            p
            for p in itertools.count(20000)
            if self.fabric.spine_of(sender, receiver, p, SINK, protocol) == fault.spine
        )
        if fault.kind.startswith("jitter"):
            # A packet waits for the datagram that is queued, and for half of the one that is being sent.
            size = RATE * int(fault.kind.removeprefix("jitter")) // 12_000_000 - UDP_HEADERS
            self.fabric.hold_packets(fault.leaf, fault.spine, SINK)
            with self.fabric.entered(sender), socket.socket(type=socket.SOCK_DGRAM) as datagram:
                datagram.bind(("", next(ports)))
                datagram.sendto(bytes(size), (address(receiver), SINK))
            return
        while str(SINK) not in self.fabric.run(receiver, "ss -tlnH"):
            time.sleep(0.02)
        if fault.kind == "neighbour":
            words = ["bulk", address(receiver), SINK, *itertools.islice(ports, round(2 * fault.strength))]
        else:
            words = ["bursts", address(receiver), SINK, next(ports), int(400_000 * fault.strength), 0.15]
        self.fabric.start(sender, *program, *words, stderr=subprocess.DEVNULL)
