"""What clients that trickle their heads, or never read, cost a server and its other clients."""

import multiprocessing
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.synchronize import Event

from . import files, processes
from .bystander import measure_bystander
from .configs import HOST, Site
from .console import BenchError, progress
from .plan import Plan
from .results import Figures
from .rows import Row
from .servers import Running, entrants, serving
from .verify import check_site

CLIENTS = 10_000
CONNECT_SECONDS = 60
DRIP_SECONDS = 1
# Loopback's 64 KiB segments would let the kernel buffer megabytes for each client.
SEGMENT_SIZE = 536
MIB = 1024 * 1024
ROW = Row("hostile", f"Another client, and the worker's memory, beside {CLIENTS:,} hostile clients",
          files.SMALL, connections=CLIENTS, rivals=("nginx-tuned",))


@dataclass(frozen=True)
class Manner:
    name: str
    opening: bytes
    drip: bytes = b""


def manners(path: str) -> list[Manner]:
    start = f"GET {path} HTTP/1.1\r\nHost: localhost\r\n".encode()
    padding = b"".join(b"X-%02d: %s\r\n" % (number, b"x" * 1000) for number in range(31))
    return [Manner("short heads", start + b"X-Slow: ", b"x"),
            Manner("31 KiB heads", start + padding + b"X-Slow: ", b"x"),
            Manner("never reading", (start + b"\r\n") * 150)]


def open_connection(port: int) -> socket.socket:
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, SEGMENT_SIZE)
    connection.connect((HOST, port))
    connection.setblocking(False)
    return connection


def send_to_all(connections: list[socket.socket], data: bytes) -> None:
    for connection in connections:
        with suppress(OSError):  # The server may have had enough of it.
            connection.send(data)


def misbehave(site: Site, manner: Manner, connected: Event) -> None:
    connections = [open_connection(site.port) for _ in range(site.row.connections)]
    os.nice(19)  # The bystander shares this core.
    connected.set()
    send_to_all(connections, manner.opening)
    for _ in range(CONNECT_SECONDS):
        time.sleep(DRIP_SECONDS)
        send_to_all(connections, manner.drip)


@contextmanager
def hostile_clients(site: Site, manner: Manner) -> Iterator[None]:
    connected = multiprocessing.Event()
    crowd = multiprocessing.Process(target=misbehave, args=(site, manner, connected))
    crowd.start()
    try:
        if not connected.wait(CONNECT_SECONDS):
            raise BenchError("the hostile clients could not all connect")
        yield
    finally:
        crowd.kill()
        crowd.join()


def measure_server(running: Running, manner: Manner, seconds: int) -> Figures:
    site, contents = running.site, running.site.row.files()
    check_site(site, contents)
    [worker] = running.pids()[1:]
    with hostile_clients(site, manner):
        return {**measure_bystander(site, contents, seconds),
                "p99 ms after the onset": measure_bystander(site, contents, 1)["p99 ms"],
                "peak MiB": processes.peak_memory_bytes(worker) / MIB,
                "kernel TCP MiB": processes.tcp_memory_bytes() / MIB,
                "descriptors held": len(os.listdir(f"/proc/{worker}/fd"))}


def measure(row: Row, plan: Plan) -> dict[str, Figures]:
    results = {}
    [path] = row.files()
    for manner in manners(path):
        for server in entrants(plan.servers, row):
            name = f"{server.name}, {manner.name}"
            progress(f"{row.name}: {name}")
            with (serving(server, row, plan.roots.of(row), plan.server_core) as running,
                  running.blamed()):
                results[name] = measure_server(running, manner, plan.seconds)
    return results
