"""Measurements that are not a request rate: the table of scenarios, and the short ones."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection

from . import files, hostile, processes, slow_disk
from .configs import Site
from .console import BenchError, progress
from .load import send_load
from .plan import Plan
from .results import Figures
from .rows import Row
from .servers import Running, entrants, serving
from .verify import check_reply, check_site, connect

IDLE_CONNECTIONS = 10_000
HANDOVER_LIMIT_SECONDS = 30
RELOADS = 20
RELOAD_GAP_SECONDS = 0.25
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


def measure_idle(running: Running, contents: files.Contents) -> Figures:
    # File pages are left out of the growth: their share moves as other programs map them.
    own = ("Pss_Anon", "Pss_Shmem")
    pids = running.pids()
    before = processes.memory_bytes(pids, *own)
    with idle_connections(running.site, contents) as connections:
        ask_all(connections, running.site, contents)
        after = processes.memory_bytes(pids, *own)
        return {"bytes/connection": round((after - before) / len(connections)),
                "total MiB, without files": after / MIB,
                "total MiB, PSS": processes.memory_bytes(pids, "Pss") / MIB}


def wait_for_exit(pidfd: int) -> None:
    watch = select.poll()
    watch.register(pidfd, select.POLLIN)
    if not watch.poll(HANDOVER_LIMIT_SECONDS * 1000):
        raise BenchError(f"an old worker was still there after {HANDOVER_LIMIT_SECONDS} s")


def reload_and_wait(running: Running) -> float:
    """Returns the seconds from starting the reload command until the old workers have exited."""
    with ExitStack() as stack:
        workers = [os.pidfd_open(pid) for pid in processes.descendants(running.process.pid)]
        for worker in workers:
            stack.callback(os.close, worker)
        start = time.monotonic()
        processes.run([*running.server.command, str(running.site.config), "-s", "reload"])
        for worker in workers:
            wait_for_exit(worker)
    return time.monotonic() - start


def measure_handover(running: Running, contents: files.Contents) -> Figures:
    site = running.site
    new_contents = {path: file[::-1] for path, file in contents.items()}
    new_site = replace(site, root=files.write_root(site.folder / "new-root", new_contents))
    with idle_connections(site, contents) as connections:
        site.config.write_text(running.server.config(new_site))
        seconds = reload_and_wait(running)
        ask_all(connections, site, new_contents)
        return {"ms until the old worker is gone": seconds * 1000,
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
        contents = row.files()
        results = {}
        for server in entrants(plan.servers, row):
            progress(f"{row.name}: {server.name}")
            with (serving(server, row, plan.roots.of(row), plan.server_core) as running,
                  running.blamed()):
                check_site(running.site, contents)
                results[server.name] = measure(running, contents)
        return results
    return run


SCENARIOS = (
    Scenario(Row("idle", f"Memory with {IDLE_CONNECTIONS:,} idle connections", files.SMALL,
                 connections=IDLE_CONNECTIONS, rivals=("nginx-tuned",)),
             on_each_server(measure_idle)),
    Scenario(Row("handover", f"A reload with {IDLE_CONNECTIONS:,} idle connections", files.SMALL,
                 connections=IDLE_CONNECTIONS, rivals=()), on_each_server(measure_handover)),
    Scenario(Row("reload", f"{RELOADS} reloads under 64 busy connections", files.SMALL,
                 rivals=("nginx-tuned",)), on_each_server(measure_reloads)),
    Scenario(Row("spread", "600 connections over 4 workers", files.SMALL, connections=600,
                 workers=4, rivals=("nginx", "nginx-tuned")), on_each_server(measure_spread)),
    Scenario(slow_disk.ROW, slow_disk.measure),
    Scenario(hostile.ROW, hostile.measure),
)
