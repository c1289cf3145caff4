"""What one run of the benchmark measures with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .console import progress
from .results import Figures
from .roots import Roots
from .rows import Row
from .servers import Running, Server, entrants, serving


@dataclass(frozen=True)
class Plan:
    servers: Sequence[Server]
    rounds: int
    seconds: int
    hold_seconds: int  # how long a scenario keeps up its steady state
    server_core: int
    roots: Roots
    congestion: str  # TCP's congestion control

    def on_each_server(self, row: Row, measure: Callable[[Running], Figures]) -> dict[str, Figures]:
        """Starts the row's servers one at a time, each afresh."""
        results = {}
        for server in entrants(self.servers, row):
            progress(f"{row.name}: {server.name}")
            with (serving(server, row, self.roots.of(row), self.server_core) as running,
                  running.blamed()):
                results[server.name] = measure(running)
        return results
