"""A leaf-spine network of Linux routers in namespaces, with ECMP, shaped ports and two real queues on each.

node0 to node3 are the job's hosts, other0 and other1 a neighbour's, and `head` has the collector. A host is on the leaf
of its number's parity, so every link of a ring crosses a spine. A port is named after what it leads to.
"""

import contextlib
import ctypes
import itertools
import json
import os
import subprocess

LEAVES = ["leaf0", "leaf1"]
SPINES = ["spine0", "spine1"]
NODES = ["node0", "node1", "node2", "node3"]
HOSTS = {name: number % 2 for number, name in enumerate([*NODES, "other0", "other1", "head"])}
RATE = 200_000_000
QUEUE_BYTES = 500_000
# DSCP 26 goes to queue 3, which is served first.
TRAFFIC_CLASS = 104
QUEUES = {0x10: "0", 0x13: "3"}  # by their qdiscs' handles


def address(host):
    return f"10.{HOSTS[host]}.{list(HOSTS).index(host)}.2"


def port_to(name):
    return f"to-{name}"


class Fabric:
    def __init__(self, prefix):
        self.prefix = prefix
        self.cables = [*itertools.product(LEAVES, SPINES), *((LEAVES[leaf], host) for host, leaf in HOSTS.items())]
        self.processes = []
        self._made = []

    def namespace(self, name):
        return f"{self.prefix}-{name}"

    def inside(self, name):
        return ["ip", "netns", "exec", self.namespace(name)]

    def run(self, name, command, lines=()):
        words = [*self.inside(name), *command.split()]
        return subprocess.run(words, input="\n".join(lines), text=True, check=True, stdout=subprocess.PIPE).stdout

    def start(self, name, *command, **options):
        self.processes.append(subprocess.Popen([*self.inside(name), *map(str, command)], **options))
        return self.processes[-1]

    @contextlib.contextmanager
    def entered(self, name):
        """What this thread opens meanwhile stays in that namespace."""
        setns = ctypes.CDLL(None).setns
        with open("/proc/thread-self/ns/net") as own, open(f"/run/netns/{self.namespace(name)}") as other:
            assert setns(other.fileno(), 0) == 0
            try:
                yield
            finally:
                assert setns(own.fileno(), 0) == 0

    def set(self, name, setting, value):
        with self.entered(name), open(f"/proc/sys/net/{setting}", "w") as file:
            file.write(str(value))

    def neighbours(self, name):
        return [b if a == name else a for a, b in self.cables if name in (a, b)]

    def __enter__(self):
        try:
            self._build()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.kill()
            process.wait()
        for name in self._made:
            subprocess.run(["ip", "netns", "del", self.namespace(name)], check=True)

    def _build(self):
        for name in [*LEAVES, *SPINES, *HOSTS]:
            subprocess.run(["ip", "netns", "add", self.namespace(name)], check=True)
            self._made.append(name)
            self.set(name, "ipv4/ip_forward", 1)
            self.set(name, "ipv6/conf/default/disable_ipv6", 1)
        setup = {name: ["link set lo up"] for name in self._made}
        routes = {leaf: f"route add 10.{1 - number}.0.0/16" for number, leaf in enumerate(LEAVES)}
        for number, (leaf, far) in enumerate(self.cables):
            near_port, far_port = port_to(far), "eth0" if far in HOSTS else port_to(leaf)
            net = address(far)[:-2] if far in HOSTS else f"10.9.{number}"
            self.run(leaf, f"ip link add {near_port} type veth peer name {far_port} netns {self.namespace(far)}")
            for name, port, last in ((leaf, near_port, 1), (far, far_port, 2)):
                setup[name] += [f"addr add {net}.{last}/24 dev {port}", f"link set {port} mtu 9000 gso_max_segs 1 up"]
            served = "default" if far in HOSTS else f"10.{LEAVES.index(leaf)}.0.0/16"
            setup[far].append(f"route add {served} via {net}.1")
            if far in SPINES:
                routes[leaf] += f" nexthop via {net}.2"
        for name, lines in setup.items():
            self.run(name, "ip -batch -", lines + ([routes[name]] if name in routes else []))
        for name in LEAVES:
            # The usual policy would take the sender's own hash, which a veth passes on.
            self.set(name, "ipv4/fib_multipath_hash_policy", 3)
            self.set(name, "ipv4/fib_multipath_hash_fields", 0x37)
        for name in [*LEAVES, *SPINES]:
            self.run(name, "tc -batch -", [line for far in self.neighbours(name) for line in queues(port_to(far))])
        self.honour_marks(True)
        for name in NODES:
            self.run(name, f"tc qdisc add dev eth0 root tbf rate {RATE} burst 20000 limit 4000000")

    def honour_marks(self, honoured, switches=(*LEAVES, *SPINES)):
        rule = f"protocol ip u32 match ip tos {TRAFFIC_CLASS} 0xfc flowid 1:13"
        for switch in switches:
            ports = [f"dev {port_to(far)} parent 1:" for far in self.neighbours(switch)]
            self.run(
                switch,
                "tc -batch -",
                [f"filter add {port} {rule}" if honoured else f"filter del {port}" for port in ports],
            )

    def spine_of(self, sender, receiver, from_port, to_port, protocol="tcp"):
        asked = f"{address(receiver)} from {address(sender)} iif {port_to(sender)} ipproto {protocol}"
        answer = self.run(LEAVES[HOSTS[sender]], f"ip -j route get {asked} sport {from_port} dport {to_port}")
        return json.loads(answer)[0]["dev"].removeprefix("to-")

    def flows(self, sender):
        """A host's connections that have sent a lot and lately, as its receiver and the two ports."""
        found = []
        for line in self.run(sender, "ss -tniHO state established").splitlines():
            _, _, near, far, *words = line.split()
            details = dict(word.split(":", 1) for word in words if ":" in word)
            receiver = next(host for host in HOSTS if address(host) == far.split(":")[0])
            if (
                int(details.get("bytes_acked", 0)) > 50_000
                and int(details.get("lastsnd", 0)) < 1500
                and receiver in NODES
            ):
                found.append((receiver, int(near.split(":")[1]), int(far.split(":")[1])))
        return found

    def flows_from(self, leaf):
        return [(node, *flow) for node in NODES if LEAVES[HOSTS[node]] == leaf for flow in self.flows(node)]

    def spines_in_use(self, leaf):
        return [self.spine_of(*flow) for flow in self.flows_from(leaf)]

    def hash_flows(self, leaf, spines):
        """Tries seeds for a leaf's hash until its nodes' flows take those spines, in order."""
        flows = self.flows_from(leaf)
        assert len(flows) == len(spines), flows
        for seed in range(1, 200):
            self.set(leaf, "ipv4/fib_multipath_hash_seed", seed)
            if all(self.spine_of(*flow) == spine for flow, spine in zip(flows, spines, strict=True)):
                return
        raise AssertionError("no seed hashes the flows so")

    def hold_packets(self, switch, far, port):
        """Datagrams to that UDP port go round through the switch's port for ever, so its queue is as long as they are.

        No process could pace them finely enough. The port loses its burst allowance, under which nothing would wait.
        """
        near_port, far_port = port_to(far), port_to(switch)
        self.run(switch, f"ip link add back mtu 9000 up type veth peer name loop mtu 9000 netns {self.namespace(far)}")
        self.run(far, "ip link set loop up")
        rule = f"protocol ip u32 match ip protocol 17 0xff match ip dport {port} 0xffff action mirred egress redirect"
        for name, source, target in ((far, far_port, "loop"), (switch, "back", near_port)):
            self.run(
                name,
                "tc -batch -",
                [f"qdisc add dev {source} ingress", f"filter add dev {source} ingress {rule} dev {target}"],
            )
        self.run(switch, "tc -batch -", shapers("change", near_port, 1))

    def lose_packets(self, switch, far, share):
        """The cable from a switch garbles some, which its far end then counts and drops."""
        port = port_to(switch)
        program = f"4,32 0 0 4294963256,37 1 0 {int(share * 2**32)},6 0 0 4294967295,6 0 0 0"
        ends = f"bad-{switch}", f"bin-{switch}"
        self.run(
            far,
            "ip -batch -",
            ["link add {} type veth peer {}".format(*ends), *(f"link set {end} mtu 9000 up" for end in ends)],
        )
        self.run(far, f"tc qdisc add dev {port} ingress")
        self.run(
            far,
            "tc -batch -",
            [f"filter add dev {port} ingress bpf bytecode '{program}' action mirred egress redirect dev bad-{switch}"],
        )


def shapers(verb, port, burst):
    shape = f"ceil {RATE} burst {burst} cburst {burst} quantum 9014"
    lines = [f"class {verb} dev {port} parent 1: classid 1:1 htb rate {RATE} {shape}"]
    for handle, priority in ((0x10, 1), (0x13, 0)):
        lines.append(
            f"class {verb} dev {port} parent 1:1 classid 1:{handle:x} htb rate {RATE // 50} {shape} prio {priority}"
        )
    return lines


def queues(port):
    buffers = [
        f"qdisc add dev {port} parent 1:{handle:x} handle {handle:x}: bfifo limit {QUEUE_BYTES}" for handle in QUEUES
    ]
    return [f"qdisc add dev {port} root handle 1: htb default 10", *shapers("add", port, 20000), *buffers]


def can_build():
    return os.geteuid() == 0 and os.path.exists("/proc/sys/net/ipv4/fib_multipath_hash_seed")
