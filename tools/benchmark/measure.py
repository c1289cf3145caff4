"""Measuring one row: start, check, warm up, then interleaved rounds."""

from collections.abc import Sequence
from contextlib import ExitStack

from . import files
from .console import BenchError, progress
from .load import send_load
from .plan import Plan
from .processes import cpu_nanoseconds
from .results import RowResult, Sample, ServerResult
from .rows import Row
from .servers import Running, entrants, serving
from .verify import check_site

WARM_UP_SECONDS = 1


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


def check(running: Running, contents: files.Contents) -> float:
    with running.blamed():
        return check_site(running.site, contents)


def start_all(stack: ExitStack, row: Row, plan: Plan) -> list[Running]:
    return [stack.enter_context(serving(
        server, row, plan.roots.of(row, server.gets_gzip_copies), plan.server_core))
        for server in entrants(plan.servers, row)]


def run_rounds(field: list[Running], paths: Sequence[str], plan: Plan) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {running.server.name: [] for running in field}
    for number in range(plan.rounds):
        first = number % len(field)
        for running in field[first:] + field[:first]:
            sample = take_sample(running, paths, plan.seconds)
            samples[running.server.name].append(sample)
            progress(f"{running.site.row.name}: round {number + 1}/{plan.rounds}: "
                     f"{running.server.name} {sample.cpu_us:,.2f} µs")
    return samples


def measure_row(row: Row, plan: Plan) -> RowResult:
    progress(f"{row.name}: starting, checking and warming up")
    contents = row.files()
    with ExitStack() as stack:
        field = start_all(stack, row, plan)
        for running in field:
            check(running, contents)
            take_sample(running, list(contents), WARM_UP_SECONDS)
        samples = run_rounds(field, list(contents), plan)
        # Checked again, since a warm cache may send other bytes than a cold one.
        results = [ServerResult(running.server.name, running.server.kind,
                                samples[running.server.name], check(running, contents))
                   for running in field]
    return RowResult(row, results, files.mean_gzip_size(contents, 6) if row.compressed else None)
