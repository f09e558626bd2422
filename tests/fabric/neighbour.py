"""Another job's traffic. The first argument names a function, and the rest are its own."""

import random
import socket
import sys
import threading
import time


def drain(connection):
    room = bytearray(1 << 20)
    while connection.recv_into(room):
        pass


def sink(port):
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("", int(port)))
    with socket.create_server(("", int(port))) as server:
        while True:
            threading.Thread(target=drain, args=[server.accept()[0]]).start()


def flood(address, port, from_port):
    with socket.create_connection((address, int(port)), source_address=("", int(from_port))) as connection:
        while True:
            connection.sendall(bytes(1 << 20))


def bulk(address, port, *from_ports):
    for from_port in from_ports:
        threading.Thread(target=flood, args=[address, port, from_port]).start()


def bursts(address, port, from_port, size, interval):
    sender, draw = socket.socket(type=socket.SOCK_DGRAM), random.Random(1)
    sender.bind(("", int(from_port)))
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
    while True:
        for left in range(int(size), 0, -8900):
            sender.sendto(bytes(min(left, 8900)), (address, int(port)))
        time.sleep(float(interval) * draw.uniform(0.5, 1.5))


if __name__ == "__main__":
    {"sink": sink, "bulk": bulk, "bursts": bursts}[sys.argv[1]](*sys.argv[2:])
