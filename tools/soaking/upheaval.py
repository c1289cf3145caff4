"""What is done to the server while it serves, and the watch on its resources.

A new process starts clean, which would hide a leak. So upgrades end first, and the last master
lives through many reloads; then reloads and kills end, and the last workers serve on.
"""

import os
import random
import re
import signal
import statistics
import time
from contextlib import suppress
from dataclasses import dataclass

from .processes import Usage, connections_of, status_of, usage_of
from .server import MOST_WORKERS, Server
from .tally import CONTROL_FAILED, UNEXPECTED_DEATHS, Kill, Tally

# As shares of the run.
UPGRADES_END = 0.4
RELOADS_END = 0.7
MASTER_EARLY = (0.05, 0.2)
WORKERS_EARLY = (0.78, 0.86)
LATE = (0.92, 1.0)

LAST_WORKERS = 2
STEP_SECONDS = 0.5
CHANGE_CHANCE = 0.5


@dataclass(frozen=True)
class Trend:
    name: str
    early: Usage
    late: Usage
    leeway: Usage  # for transfers that happen to be under way

    def is_flat(self) -> bool:
        return (self.late.memory_mib <= self.early.memory_mib + self.leeway.memory_mib
                and self.late.descriptors <= self.early.descriptors + self.leeway.descriptors)


def typical(samples: dict[float, Usage], period: tuple[float, float]) -> Usage:
    """The median over a period, or the nearest sample if a short run has none in it."""
    chosen = [usage for share, usage in samples.items() if period[0] <= share <= period[1]]
    chosen = chosen or [samples[min(samples, key=lambda share: abs(share - period[1]))]]
    return Usage(statistics.median(usage.memory_mib for usage in chosen),
                 statistics.median(usage.descriptors for usage in chosen))


class Upheaval:
    def __init__(self, server: Server, tally: Tally, kills_workers: bool) -> None:
        self._server, self._tally, self._kills_workers = server, tally, kills_workers
        self._killed: set[int] = set()
        self._is_calm = False
        self._master: dict[float, Usage] = {}
        self._workers: dict[float, Usage] = {}

    def step(self, share: float) -> None:
        self._sample(share)
        if share >= RELOADS_END and not self._is_calm:
            self._is_calm = True
            self._reload(LAST_WORKERS)
        elif not self._is_calm and random.random() < CHANGE_CHANCE:
            self._change(share)
        time.sleep(STEP_SECONDS)

    def trends(self) -> list[Trend]:
        return [Trend("master", typical(self._master, MASTER_EARLY), typical(self._master, LATE),
                      Usage(1, 4)),
                Trend("workers", typical(self._workers, WORKERS_EARLY),
                      typical(self._workers, LATE), Usage(8, 16))]

    def count_deaths(self) -> None:
        for found in re.finditer(r"worker (\d+) (died|is stuck).*", self._server.log()):
            if int(found[1]) not in self._killed:
                self._tally.count(UNEXPECTED_DEATHS, found[0])

    def _sample(self, share: float) -> None:
        self._master[share] = usage_of([self._server.process.pid])
        with suppress(FileNotFoundError, ProcessLookupError):
            self._workers[share] = usage_of(self._server.workers("serving"))

    def _change(self, share: float) -> None:
        if self._kills_workers and random.random() < 0.4:
            with suppress(FileNotFoundError, ProcessLookupError):  # It had finished draining.
                self._kill(random.choice(self._server.workers()))
        elif share < UPGRADES_END and random.random() < 0.4:
            self._server.install_binary()
            self._control("upgrade")
        else:
            self._reload(random.randint(1, MOST_WORKERS))

    def _reload(self, workers: int) -> None:
        self._server.configure(workers)
        self._control("reload")

    def _control(self, verb: str) -> None:
        result = self._server.control(verb)
        if result.returncode == 0:
            self._tally.count(f"{verb}s")
        else:
            self._tally.count(CONTROL_FAILED, result.stdout + result.stderr)

    def _kill(self, worker: int) -> None:
        """Stops it first, so that it takes no connection after they have been listed."""
        self._killed.add(worker)
        os.kill(worker, signal.SIGSTOP)
        try:
            while status_of(worker, "State") not in "TZX":
                time.sleep(0.001)
            self._tally.kills.append(Kill(connections_of(worker)))
        finally:
            os.kill(worker, signal.SIGKILL)
        self._tally.count("workers killed")
