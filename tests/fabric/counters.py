"""The fabric's real counters under OpenConfig's names, as gnmic writes them to a file."""

import contextlib
import json
import socket
import struct
import threading
import time

from fabric import HOSTS, LEAVES, QUEUES, SPINES, port_to

INTERVAL_S = 0.25
GET_QDISC, DUMP, DONE, STATISTICS = 38, 0x301, 3, 3


def notification(form, switch, time_ns, path, leaves):
    """`path` is a list of (element, its keys)."""
    names = "/".join(name for name, _ in path)
    source = f"{switch}:57400"
    if form == "event":
        tags = {f"{name}_{key}": value for name, keys in path for key, value in keys.items()}
        tags |= {"source": source, "subscription-name": "ports"}
        events = [
            {"name": "ports", "timestamp": time_ns, "tags": tags, "values": {f"/{names}/{leaf}": value}}
            for leaf, value in leaves.items()
        ]
        return json.dumps(events) + "\n"
    prefix = "/".join(name + "".join(f"[{key}={value}]" for key, value in keys.items()) for name, keys in path)
    updates = [{"Path": leaf, "values": {leaf: value}} for leaf, value in leaves.items()]
    message = {"source": source, "subscription-name": "ports", "timestamp": time_ns, "prefix": prefix}
    return json.dumps(message | {"updates": updates}, indent=2) + "\n"


def port_path(port):
    return [("interfaces", {}), ("interface", {"name": port}), ("state", {}), ("counters", {})]


def queue_path(port, queue):
    above = [("qos", {}), ("interfaces", {}), ("interface", {"interface-id": port}), ("output", {}), ("queues", {})]
    return [*above, ("queue", {"name": queue}), ("state", {})]


def lldp_path(port):
    above = [("lldp", {}), ("interfaces", {}), ("interface", {"name": port}), ("neighbors", {})]
    return [*above, ("neighbor", {"id": "1"}), ("state", {})]


class Switch:
    def __init__(self, fabric, name, opened):
        self.name, self.neighbours = name, fabric.neighbours(name)
        with fabric.entered(name):
            self.netlink = opened.enter_context(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW))
            self.devices = opened.enter_context(open("/proc/thread-self/net/dev"))  # noqa: SIM115
            self.ports = dict(socket.if_nameindex())
        self.totals, self.depths = {}, {}

    def poll_queues(self):
        """A switch keeps each queue's high-water mark. Linux does not, so this is called often."""
        self.netlink.send(struct.pack("IHHII20x", 36, GET_QDISC, DUMP, 0, 0))
        while True:
            data, at = self.netlink.recv(1 << 16), 0
            while at < len(data):
                length, kind = struct.unpack_from("IH", data, at)
                if kind == DONE:
                    return
                index, handle = struct.unpack_from("iI", data, at + 20)
                attribute = at + 36
                while handle >> 16 in QUEUES and attribute < at + length:
                    size, name = struct.unpack_from("HH", data, attribute)
                    if name == STATISTICS:
                        octets, _, drops, _, _, _, _, backlog = struct.unpack_from("=Q7I", data, attribute + 4)
                        queue = self.ports[index], QUEUES[handle >> 16]
                        self.totals[queue] = octets, drops
                        self.depths.setdefault(queue, []).append(backlog)
                    attribute += (size + 3) & ~3
                at += length

    def updates(self):
        self.devices.seek(0)
        rows = {line.split(":")[0].strip(): line.split(":")[1].split() for line in self.devices.readlines()[2:]}
        depths, self.depths = self.depths, {}
        for far in self.neighbours:
            port, sink = port_to(far), rows.get(f"bad-{far}")
            garbled = int(sink[9]) + int(sink[11]) if sink else 0
            discards = sum(self.totals[port, queue][1] for queue in QUEUES.values())
            counters = {"in-octets": rows[port][0], "out-octets": rows[port][8], "out-discards": discards}
            yield port_path(port), counters | {"in-errors": garbled, "in-fcs-errors": garbled}
            for queue in QUEUES.values():
                (octets, drops), seen = self.totals[port, queue], depths[port, queue]
                state = {"max-queue-len": max(seen), "avg-queue-len": sum(seen) // len(seen)}
                yield queue_path(port, queue), state | {"transmit-octets": octets, "dropped-pkts": drops}

    def lldp(self):
        for far in self.neighbours:
            far_port = "eth0" if far in HOSTS else port_to(self.name)
            yield lldp_path(port_to(far)), {"system-name": far, "port-id": far_port}


@contextlib.contextmanager
def streaming(fabric, path, form="event", clock_errors_s=None):
    stop = threading.Event()

    def write(switch, updates):
        now = time.time_ns() + int((clock_errors_s or {}).get(switch.name, 0) * 1e9)
        file.write("".join(notification(form, switch.name, now, *update) for update in updates))
        file.flush()

    def run():
        due = 0
        while not stop.wait(0.01):
            for switch in switches:
                switch.poll_queues()
            if time.monotonic() >= due:
                due = time.monotonic() + INTERVAL_S
                for switch in switches:
                    write(switch, switch.updates())

    with contextlib.ExitStack() as opened:
        file = opened.enter_context(path.open("a"))
        switches = [Switch(fabric, name, opened) for name in [*LEAVES, *SPINES]]
        for switch in switches:
            write(switch, switch.lldp())
        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
