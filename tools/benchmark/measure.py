"""Measuring one row: start, check, warm up, then interleaved rounds.

A round has two parts. Each server runs alone for 1 s, for requests a second and p99. Then all are
put under load and take turns of 0.1 s, the others paused, for CPU time. A row that cannot be paused
fairly takes its CPU time from the first part; with 10,000 connections that lasts 4 s, connecting
included. wrk and h2load give no usable p99 for pipelining and handshakes.
"""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import cycle

from . import files
from .console import BenchError, progress
from .load import send_load
from .plan import Plan
from .processes import cpu_nanoseconds
from .results import RowResult, Sample, ServerResult
from .rows import FLOOR, Row
from .servers import Running, entrants, serving, wait_until_idle
from .verify import check_site

WARM_UP_SECONDS = 1
# A shared machine changes speed every few seconds. Slices this short give all servers the same mix.
SLICE_SECONDS = 0.1


def take_sample(running: Running, paths: Sequence[str], seconds: int) -> Sample:
    with running.blamed():
        pids = running.pids()
        before = sum(map(cpu_nanoseconds, pids))
        load = send_load(running.site, paths, seconds)
        if load.errors or not load.requests:
            raise BenchError(f"{load.requests} replies, errors: {load.errors}")
        if running.pids() != pids:
            raise BenchError("a process started or ended under load")
        spent = sum(map(cpu_nanoseconds, pids)) - before
    return Sample(load.requests_per_second, spent / 1000 / load.requests, load.p99_ms)


@contextmanager
def paused(field: Sequence[Running]) -> Iterator[None]:
    try:
        for running in field:
            os.killpg(running.process.pid, signal.SIGSTOP)
        yield
    finally:
        for running in field:
            os.killpg(running.process.pid, signal.SIGCONT)


def sliced_cpu_us(field: Sequence[Running], paths: Sequence[str], seconds: int) -> list[float]:
    """Loads all servers at once, but lets only one run at a time. The others' clients just wait."""
    with ThreadPoolExecutor(len(field)) as pool, paused(field):
        pending = [pool.submit(take_sample, running, paths, seconds * len(field))
                   for running in field]
        turns = cycle(running.process.pid for running in field)
        while not all(sample.done() for sample in pending):
            group = next(turns)
            os.killpg(group, signal.SIGCONT)
            time.sleep(SLICE_SECONDS)
            os.killpg(group, signal.SIGSTOP)
    return [sample.result().cpu_us for sample in pending]


def check(running: Running, contents: files.Contents) -> float:
    with running.blamed():
        return check_site(running.site, contents)


def start_backend(stack: ExitStack, row: Row, plan: Plan) -> int:
    canned = [server for server in plan.servers if server.kind == FLOOR]
    if not canned:
        raise BenchError(f"{row.name} needs the peers, one of which is its backend")
    return stack.enter_context(serving(canned[0], row, plan.roots.of(row),
                                       min(os.sched_getaffinity(0)))).site.port


def start_all(stack: ExitStack, row: Row, plan: Plan) -> list[Running]:
    if row.forwarded:
        row = replace(row, backend_port=start_backend(stack, row, plan))
    return [stack.enter_context(serving(
        server, row, plan.roots.of(row, server.gets_gzip_copies), plan.server_core))
        for server in entrants(plan.servers, row)]


def run_round(field: Sequence[Running], paths: Sequence[str], seconds: int) -> list[Sample]:
    """Pauses would spoil the rate and the latency, so those come from a run of each alone."""
    samples = [take_sample(running, paths, seconds) for running in field]
    if not field[0].site.row.sliced:
        return samples
    return [replace(sample, cpu_us=cpu_us)
            for sample, cpu_us in zip(samples, sliced_cpu_us(field, paths, seconds))]


def run_rounds(field: list[Running], paths: Sequence[str], plan: Plan) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {running.server.name: [] for running in field}
    for number in range(plan.rounds):
        first = number % len(field)
        order = field[first:] + field[:first]
        for running, sample in zip(order, run_round(order, paths, plan.seconds)):
            samples[running.server.name].append(sample)
        costs = ", ".join(f"{name} {taken[-1].cpu_us:,.2f}" for name, taken in samples.items())
        progress(f"{field[0].site.row.name}: round {number + 1}/{plan.rounds}: {costs} µs")
    return samples


def measure_row(row: Row, plan: Plan) -> RowResult:
    progress(f"{row.name}: starting, checking and warming up")
    contents = {row.target: b""} if row.target else row.files()
    with ExitStack() as stack:
        field = start_all(stack, row, plan)
        for running in field:
            check(running, contents)
            take_sample(running, list(contents), WARM_UP_SECONDS)
            if row.compressed:
                wait_until_idle(running)
        samples = run_rounds(field, list(contents), plan)
        # Checked again, since a warm cache may send other bytes than a cold one.
        results = [ServerResult(running.server.name, running.server.kind,
                                samples[running.server.name], check(running, contents))
                   for running in field]
    return RowResult(row, results, files.mean_gzip_size(contents, 6) if row.compressed else None)
