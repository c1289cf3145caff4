"""Samples, and the figures drawn from them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .rows import PEERS, Row

Figures = dict[str, float | None]  # of a scenario, by column heading


@dataclass(frozen=True)
class Sample:
    requests_per_second: float
    cpu_us: float  # per request
    p99_ms: float | None


@dataclass(frozen=True)
class Figure:
    median: float
    spread: float  # half the range of the rounds, as a share of the median


def summarise(values: Sequence[float]) -> Figure:
    median = statistics.median(values)
    return Figure(median, (max(values) - min(values)) / 2 / median if median else 0)


@dataclass(frozen=True)
class ServerResult:
    name: str
    kind: str
    samples: list[Sample]
    body_bytes: float  # the mean, as sent

    @property
    def requests_per_second(self) -> Figure:
        return summarise([sample.requests_per_second for sample in self.samples])

    @property
    def cpu_us(self) -> Figure:
        return summarise([sample.cpu_us for sample in self.samples])

    @property
    def p99_ms(self) -> Figure | None:
        values = [sample.p99_ms for sample in self.samples if sample.p99_ms is not None]
        return summarise(values) if values else None


@dataclass(frozen=True)
class RowResult:
    row: Row
    servers: list[ServerResult]
    gzip_6_bytes: float | None

    @property
    def best_peer(self) -> ServerResult | None:
        peers = [server for server in self.servers if server.kind in PEERS]
        return min(peers, key=lambda peer: peer.cpu_us.median) if peers else None

    def ratio(self, server: ServerResult) -> float | None:
        """Requests per second of server CPU, relative to the best peer."""
        best = self.best_peer
        return best.cpu_us.median / server.cpu_us.median if best else None
