"""What one run of the benchmark measures with."""

from collections.abc import Sequence
from dataclasses import dataclass

from .roots import Roots
from .servers import Server


@dataclass(frozen=True)
class Plan:
    servers: Sequence[Server]
    rounds: int
    seconds: int
    server_core: int
    roots: Roots
    congestion: str  # TCP's congestion control
