"""Samples, and the figures drawn from them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .rows import BASELINE, CADDY, PEERS, Row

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

    def ratio_to(self, other: "ServerResult") -> Figure:
        """Taken round by round, so that the machine's changes of speed cancel out."""
        return summarise([theirs.cpu_us / ours.cpu_us
                          for ours, theirs in zip(self.samples, other.samples)])


@dataclass(frozen=True)
class RowResult:
    row: Row
    servers: list[ServerResult]
    gzip_6_bytes: float | None

    @property
    def best_peer(self) -> ServerResult | None:
        peers = [server for server in self.servers if server.kind in (*PEERS, CADDY)]
        if not peers:
            return None
        return max(peers, key=lambda peer: peer.ratio_to(self.servers[0]).median)

    @property
    def baseline(self) -> ServerResult | None:
        return next((server for server in self.servers if server.kind == BASELINE), None)

    def ratio(self, server: ServerResult) -> Figure | None:
        """Requests per second of server CPU, relative to the best peer."""
        best = self.best_peer
        return server.ratio_to(best) if best else None
