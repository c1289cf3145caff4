"""What one run of the benchmark measures with."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .servers import Server


@dataclass(frozen=True)
class Plan:
    servers: Sequence[Server]
    rounds: int
    seconds: int
    server_core: int


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="baton-bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # started as root, the peers read it as nobody
        yield folder
