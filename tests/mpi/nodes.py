"""Nodes that share only a folder. Each has its own network, name, IPC and /dev/shm, and a cable to a switch."""

import contextlib
import json
import subprocess

from launchers import LAUNCHER

SUBNET = "10.77.0"
OWN = "mount -t tmpfs none /dev/shm && mount -t sysfs none /sys && hostname $0 && ip link set lo up && echo && exec cat"
# In place of ssh. Its first word that is no option is the node's address.
AGENT = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
holder=$(cat {folder}/"$1")
shift
exec nsenter --target "$holder" --net --mount --uts --ipc --wd={folder} sh -c "$*"
"""


class Nodes(contextlib.ExitStack):
    def __init__(self, count, folder):
        super().__init__()
        self.folder = folder
        self.addresses = [f"{SUBNET}.{number + 1}" for number in range(count)]
        self.holders = {}

    def __enter__(self):
        self._make("switch")
        self.run("switch", "ip link add switch type bridge && ip link set switch up")
        for number, address in enumerate(self.addresses):
            node = f"node{number}"
            holder = self._make(node)
            self.run("switch", f"ip link add {node} master switch up type veth peer name eth0 netns {holder}")
            self.run(node, f"ip address add {address}/24 dev eth0 && ip link set eth0 up")
            (self.folder / address).write_text(str(holder))
        self.agent = self.folder / "agent"
        self.agent.write_text(AGENT.format(folder=self.folder))
        self.agent.chmod(0o755)
        return self

    def _make(self, name):
        words = ["unshare", "--net", "--mount", "--uts", "--ipc", "sh", "-c", OWN, name]
        holder = self.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline(), f"{name} could not be made"
        self.holders[name] = holder.pid
        return holder.pid

    def inside(self, name):
        return [
            "nsenter",
            "--target",
            str(self.holders[name]),
            "--net",
            "--mount",
            "--uts",
            "--ipc",
            f"--wd={self.folder}",
        ]

    def run(self, name, script):
        return subprocess.check_output([*self.inside(name), "sh", "-c", script], text=True)

    def sent_by(self, name):
        return json.loads(self.run(name, "ip -json -statistics link show eth0"))[0]["stats64"]["tx"]["bytes"]

    def launcher(self):
        """One process on each node, started from the first."""
        hosts = ",".join(self.addresses)
        if LAUNCHER == "mpich":
            words = f"mpiexec.mpich -launcher ssh -launcher-exec {self.agent} -iface eth0 -hosts {hosts} -ppn 1"
            return [*self.inside("node0"), *words.split(), "-genv", "UCX_TLS", "tcp,self"]
        settings = {
            "plm_rsh_agent": self.agent,
            "btl": "self,tcp",
            "btl_tcp_if_include": "eth0",
            "oob_tcp_if_include": "eth0",
        }
        words = [word for name, value in settings.items() for word in ("--mca", name, str(value))]
        return [
            *self.inside("node0"),
            "mpirun.openmpi",
            *words,
            "--host",
            hosts,
            "-x",
            "NCCL_SKEW_MPI_STATS",
            "-x",
            "NCCL_SKEW_MPI_TIMEOUT",
        ]
