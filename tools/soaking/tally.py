"""Judging replies, and counting what happened."""

import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from .exchange import Exchange
from .site import Site

WRONG = "wrong bodies"
FAILED = "failed requests"
CONTROL_FAILED = "failed reloads and upgrades"
UNEXPECTED_DEATHS = "workers that died by themselves"
FAULTS = (WRONG, FAILED, CONTROL_FAILED, UNEXPECTED_DEATHS)
MAX_DETAILS = 20

Ports = tuple[int, int]  # the server's and the client's


@dataclass(frozen=True)
class Link:
    """Names one connection: ports alone are used again."""
    ports: Ports
    opened: float


@dataclass(frozen=True)
class Kill:
    connections: set[Ports]
    at: float = field(default_factory=time.monotonic)


class Tally:
    def __init__(self, site: Site) -> None:
        self.counts = Counter[str]()
        self.kills: list[Kill] = []
        self._site = site
        self._lock = threading.Lock()

    def count(self, what: str, detail: str = "") -> None:
        with self._lock:
            self.counts[what] += 1
            if detail and self.counts[what] <= MAX_DETAILS:
                print(f"{time.strftime('%T')} {what}: {detail}", file=sys.stderr, flush=True)

    def judge(self, protocol: str, exchange: Exchange) -> None:
        versions = self._site.versions(exchange.path, exchange.started, exchange.answered)
        if not exchange.succeeded():
            self.count(FAILED, f"{protocol} {exchange}")
        elif not any(map(exchange.carries, versions)):
            self.count(WRONG, f"{protocol} {exchange}")
        else:
            self.count(f"verified over {protocol}")
            if exchange.span or "content-encoding" in exchange.fields:
                self.count("verified ranges" if exchange.span else "verified compressed bodies")

    def broke(self, link: Link | None, detail: str) -> None:
        if link and any(kill.at >= link.opened and link.ports in kill.connections
                        for kill in self.kills):
            self.count("requests lost with their killed worker")
        else:
            self.count(FAILED, detail)

    def broke_over_quic(self, opened: float, detail: str) -> None:
        """No socket shows which worker has a QUIC connection, so any kill in its life counts."""
        if any(kill.at >= opened for kill in self.kills):
            self.count("HTTP/3 requests lost after a worker was killed")
        else:
            self.count(FAILED, detail)
