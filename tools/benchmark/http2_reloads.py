"""What reloads cost clients that keep HTTP/2 connections busy.

Each connection asks for 4 files at once, waits 10 ms, and is replaced if it gets a GOAWAY. Every
0.25 s a reload changes the root, which the replies show. A request that is refused counts as
failed, though a client could retry it. The time of a connection's first requests includes its
handshake.
"""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from . import files, http2
from .configs import Site
from .plan import Plan
from .results import Figures
from .rows import Row
from .servers import Running

RELOADS = 20
GAP_SECONDS = 0.25
# Without a pause the clients would fill their core, and the p99 would be their own.
PAUSE_SECONDS = 0.01
PATH = "/version.bin"


def versions() -> files.Contents:
    """A root for the start and for each reload, so that a reply shows which config it is from."""
    return {f"{f'/{number}' if number else ''}{PATH}": bytes([number]) * 1024
            for number in range(RELOADS + 1)}


ROW = Row("reload-h2", f"{RELOADS} reloads under 16 HTTP/2 connections of 4 streams", versions,
          connections=16, streams=4, tls=True, rivals=("nginx-tuned",))
BODIES = frozenset(versions().values())


@dataclass
class Tally:
    requests: int = 0
    closed: int = 0
    seconds: list[float] = field(default_factory=list)  # of each request that succeeded
    bodies: set[bytes] = field(default_factory=set)


def use_connection(site: Site, tally: Tally, done: threading.Event) -> None:
    """Returns if the server ends it. The first requests' times include the handshake."""
    start = time.monotonic()
    tally.requests += site.row.streams
    with suppress(OSError), closing(http2.Connection(site)) as connection:
        while True:
            for body, end in connection.fetch(PATH, site.row.streams):
                if body in BODIES:
                    tally.seconds.append(end - start)
                    tally.bodies.add(body)
            if connection.goaways:
                break
            if done.wait(PAUSE_SECONDS):
                return
            start = time.monotonic()
            tally.requests += site.row.streams
    tally.closed += 1


def keep_asking(site: Site, done: threading.Event) -> Tally:
    tally = Tally()
    while not done.is_set():
        use_connection(site, tally, done)
    return tally


def measure_server(running: Running) -> Figures:
    site, done = running.site, threading.Event()
    with ThreadPoolExecutor(site.row.connections) as pool:
        clients = [pool.submit(keep_asking, site, done) for _ in range(site.row.connections)]
        try:
            time.sleep(GAP_SECONDS)
            for number in range(1, RELOADS + 1):
                new_site = replace(site, root=site.root / str(number))
                draft = site.config.with_suffix(".new")
                draft.write_text(running.server.config(new_site))
                draft.replace(site.config)
                running.process.send_signal(signal.SIGHUP)
                time.sleep(GAP_SECONDS)
        finally:
            done.set()
    tallies = [client.result() for client in clients]
    requests = sum(tally.requests for tally in tallies)
    times = sorted(seconds for tally in tallies for seconds in tally.seconds)
    return {"reloads seen": len({body for tally in tallies for body in tally.bodies if body[0]}),
            "connections closed": sum(tally.closed for tally in tallies),
            "requests": requests, "failed": requests - len(times),
            "p99 ms": times[len(times) * 99 // 100] * 1000 if times else None}


def measure(row: Row, plan: Plan) -> dict[str, Figures]:
    return plan.on_each_server(row, measure_server)
