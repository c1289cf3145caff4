"""Measurements that are not a request rate: the table of scenarios, and the short ones.

idle: The growth of anonymous and shared memory (PSS), divided by the connections. Each has had two
replies.

The scenarios' TLS client is Python's, which takes its key exchange from the system's settings.
"""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection

from rig.http3 import load as http3_load

from . import (automatic, cold_heads, deploys, downloads, fairness, files, hostile, http2,
               http2_reloads, http3, many_sites, page_load, processes, restart, slow_disk, tenants,
               visits)
from .configs import Site
from .console import BenchError
from .load import http3_arguments, send_load
from .plan import Plan
from .results import Figures
from .rows import HTTP3_PEERS, Row
from .servers import Running
from .verify import check_reply, check_site, connect

IDLE_CONNECTIONS = 10_000
IDLE_TLS_CONNECTIONS = 2000
RELOADS = 20
RELOAD_GAP_SECONDS = 0.25
ACKNOWLEDGEMENT_SECONDS = 0.5
MIB = 1024 * 1024

Measurement = Callable[[Row, Plan], dict[str, Figures]]  # by the name of a line


@dataclass(frozen=True)
class Scenario:
    row: Row
    measure: Measurement


def ask_all(connections: Sequence[HTTPConnection], site: Site, contents: files.Contents) -> None:
    [(path, file)] = contents.items()
    for connection in connections:
        check_reply(connection, site, path, file)
        # http.client would reconnect in silence.
        if connection.sock is None:
            raise BenchError("a connection was not kept alive")


@contextmanager
def idle_connections(site: Site, contents: files.Contents) -> Iterator[list[HTTPConnection]]:
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(connect(site)))
                       for _ in range(site.row.connections)]
        ask_all(connections, site, contents)
        yield connections


@contextmanager
def idle_http2_connections(site: Site, contents: files.Contents) -> Iterator[None]:
    def ask(connection: http2.Connection) -> http2.Connection:
        if [body for body, _ in connection.fetch(path, 1)] != [file]:
            raise BenchError(f"{path} differs from the file")
        return connection

    [(path, file)] = contents.items()
    with ExitStack() as stack:
        connections = [ask(stack.enter_context(closing(http2.Connection(site))))
                       for _ in range(site.row.connections)]
        # Again, to show that the first are still open after the last.
        for connection in connections:
            ask(connection)
        yield


@contextmanager
def idle_http3_connections(site: Site, contents: files.Contents) -> Iterator[None]:
    with http3_load(site.port, "--idle", *http3_arguments(site, list(contents))) as counts:
        # The server holds the last replies until they are acknowledged.
        time.sleep(ACKNOWLEDGEMENT_SECONDS)
        yield
    if counts.failed or counts.connections != site.row.connections:
        raise BenchError(f"not all connections were kept alive: {counts}")


@contextmanager
def idle_http1_connections(site: Site, contents: files.Contents) -> Iterator[None]:
    with idle_connections(site, contents) as connections:
        ask_all(connections, site, contents)
        yield


def measure_idle(running: Running, contents: files.Contents) -> Figures:
    # File pages are left out of the growth: their share moves as other programs map them.
    own = ("Pss_Anon", "Pss_Shmem")
    pids = running.pids()
    before = processes.memory_bytes(pids, *own)
    row = running.site.row
    idle = (idle_http3_connections if row.http3 else
            idle_http2_connections if row.streams else idle_http1_connections)
    with idle(running.site, contents):
        after = processes.memory_bytes(pids, *own)
        return {"bytes/connection": round((after - before) / row.connections),
                "total MiB, without files": after / MIB,
                "total MiB, PSS": processes.memory_bytes(pids, "Pss") / MIB}


def measure_handover(running: Running, contents: files.Contents) -> Figures:
    site = running.site
    new_contents = {path: file[::-1] for path, file in contents.items()}
    new_site = replace(site, root=files.write_root(site.folder / "new-root", new_contents))
    with idle_connections(site, contents) as connections:
        site.config.write_text(running.server.config(new_site))
        seconds = running.command("reload")
        ask_all(connections, site, new_contents)
        return {"reload ms": seconds * 1000,
                "connections on the new root": len(connections)}


def measure_reloads(running: Running, contents: files.Contents) -> Figures:
    seconds = round(RELOADS * RELOAD_GAP_SECONDS) + 1
    first_pids = set(running.pids())
    seen_pids = set(first_pids)
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(send_load, running.site, list(contents), seconds)
        time.sleep(RELOAD_GAP_SECONDS)
        for _ in range(RELOADS):
            running.process.send_signal(signal.SIGHUP)
            time.sleep(RELOAD_GAP_SECONDS)
            seen_pids.update(running.pids())
        load = pending.result()
    return {"new workers": len(seen_pids - first_pids), "requests": load.requests,
            "failed": sum(load.errors.values()), "p99 ms": load.p99_ms}


def measure_spread(running: Running, contents: files.Contents) -> Figures:
    with idle_connections(running.site, contents):
        counts = [processes.connection_count(pid, running.site.port) for pid in running.pids()[1:]]
    return {"fewest": min(counts), "most": max(counts),
            "most / mean": max(counts) * len(counts) / sum(counts)}


def on_each_server(measure: Callable[[Running, files.Contents], Figures]) -> Measurement:
    def run(row: Row, plan: Plan) -> dict[str, Figures]:
        def check_and_measure(running: Running) -> Figures:
            check_site(running.site, contents)
            return measure(running, contents)

        contents = row.files()
        return plan.on_each_server(row, check_and_measure)
    return run


SCENARIOS = (
    Scenario(Row("idle", f"Memory with {IDLE_CONNECTIONS:,} idle connections", files.SMALL,
                 connections=IDLE_CONNECTIONS, rivals=("nginx-tuned",)),
             on_each_server(measure_idle)),
    Scenario(Row("idle-https", f"Memory with {IDLE_TLS_CONNECTIONS:,} idle HTTPS connections",
                 files.SMALL, connections=IDLE_TLS_CONNECTIONS, tls=True, rivals=("nginx-tuned",)),
             on_each_server(measure_idle)),
    Scenario(Row("idle-h2", f"Memory with {IDLE_TLS_CONNECTIONS:,} idle HTTP/2 connections",
                 files.SMALL, connections=IDLE_TLS_CONNECTIONS, tls=True, streams=1,
                 rivals=("nginx-tuned",)), on_each_server(measure_idle)),
    Scenario(Row("idle-h3", f"Memory with {IDLE_TLS_CONNECTIONS:,} idle HTTP/3 connections",
                 files.SMALL, connections=IDLE_TLS_CONNECTIONS, tls=True, http3=True, streams=1,
                 rivals=HTTP3_PEERS), on_each_server(measure_idle)),
    Scenario(Row("handover", f"A reload with {IDLE_CONNECTIONS:,} idle connections", files.SMALL,
                 connections=IDLE_CONNECTIONS, rivals=()), on_each_server(measure_handover)),
    Scenario(Row("reload", f"{RELOADS} reloads under 64 busy connections", files.SMALL,
                 rivals=("nginx-tuned",)), on_each_server(measure_reloads)),
    Scenario(Row("spread", "600 connections over 4 workers", files.SMALL, connections=600,
                 workers=4, rivals=("nginx", "nginx-tuned")), on_each_server(measure_spread)),
    Scenario(http2_reloads.ROW, http2_reloads.measure),
    Scenario(http3.CHANGES, on_each_server(http3.measure_changes)),
    Scenario(http3.LOSSY, http3.measure_lossy),
    Scenario(restart.ROW, restart.measure),
    Scenario(deploys.VISITOR, deploys.measure_visitor),
    Scenario(deploys.SIZES, deploys.measure_sizes),
    Scenario(downloads.VIEWERS, downloads.measure_viewers),
    Scenario(downloads.PAUSED, downloads.measure_paused),
    Scenario(cold_heads.ROW, cold_heads.measure),
    Scenario(fairness.STORM, fairness.measure_storm),
    Scenario(fairness.AMONG_SMALL, fairness.measure_among_small),
    *(Scenario(row, many_sites.measure) for row in many_sites.ROWS),
    *(Scenario(row, tenants.measure) for row in tenants.ROWS),
    Scenario(automatic.NEW, automatic.measure_new),
    Scenario(automatic.STORED, automatic.measure_stored),
    Scenario(visits.FIRST_VISIT, visits.measure_first_visit),
    Scenario(page_load.ROW, page_load.measure),
    Scenario(visits.TEXT_SITE, visits.measure_text_site),
    Scenario(slow_disk.ROW, slow_disk.measure),
    Scenario(hostile.ROW, hostile.measure),
)
