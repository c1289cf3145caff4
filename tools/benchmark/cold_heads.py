"""What one client's HEAD requests for large, compressible files cost another client.

A fresh server gets the 40 HEADs on 40 connections. Another address then asks for ten stylesheets,
20 ms apart, and for one more when the first client leaves, 1 s later. The files are in the page
cache.
"""

import functools
import random
import socket
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from . import files, processes
from .configs import HOST, Site
from .console import BenchError
from .plan import Plan
from .results import Figures
from .rows import Row
from .servers import Running
from .verify import decode

HEADS = 40
MIB = 1024 * 1024
ENCODINGS = "gzip, br, zstd"
OTHER_CLIENT = "127.0.0.2"  # Servers tell clients apart by their addresses.
# They are spread out, because a single one could miss the server's busiest moment.
STYLESHEETS = [f"during-{number}" for number in range(10)]
GAP_SECONDS = 0.02
STAY_SECONDS = 1
TIMEOUT_SECONDS = 120


@functools.cache
def stylesheet(name: str) -> bytes:
    numbers = random.Random(name)
    return "".join(f".{name}-{number} {{ color: #{numbers.getrandbits(24):06x} }}\n"
                   for number in range(1000)).encode()[:20_000]


def contents() -> files.Contents:
    numbers = random.Random(HEADS)
    records = b"".join(b'{"id": %10d, "value": %10d},\n' % (number, numbers.getrandbits(30))
                       for number in range(10 * MIB // 41))
    return {**{f"/{number}.json": b"[%s%d]" % (records, number) for number in range(HEADS)},
            **{f"/{name}.css": stylesheet(name) for name in (*STYLESHEETS, "after")}}


ROW = Row("cold-heads", f"A cold 20 KB stylesheet beside {HEADS} HEADs for cold 10 MiB JSON files",
          contents, rivals=("nginx",))


def stylesheet_ms(site: Site, name: str) -> float:
    with closing(HTTPConnection(HOST, site.port, TIMEOUT_SECONDS, (OTHER_CLIENT, 0))) as connection:
        start = time.monotonic()
        connection.request("GET", f"/{name}.css", headers={"Accept-Encoding": ENCODINGS})
        reply = connection.getresponse()
        body = reply.read()
        seconds = time.monotonic() - start
    if decode(body, reply.getheader("Content-Encoding", "identity")) != stylesheet(name):
        raise BenchError(f"/{name}.css differs from the file")
    return seconds * 1000


def measure_server(running: Running) -> Figures:
    site = running.site
    with ExitStack() as stack:
        for number in range(HEADS):
            stack.enter_context(socket.create_connection((HOST, site.port))).sendall(
                f"HEAD /{number}.json HTTP/1.1\r\nHost: localhost\r\n"
                f"Accept-Encoding: {ENCODINGS}\r\n\r\n".encode())
        during = []
        for name in STYLESHEETS:
            during.append(stylesheet_ms(site, name))
            time.sleep(GAP_SECONDS)
        time.sleep(STAY_SECONDS)
    after = stylesheet_ms(site, "after")
    return {"worst ms during the HEADs": max(during), "ms after their client left": after,
            "worker's peak MiB": max(map(processes.peak_memory_bytes, running.pids()[1:])) / MIB}


def measure(row: Row, plan: Plan) -> dict[str, Figures]:
    return plan.on_each_server(row, measure_server)
