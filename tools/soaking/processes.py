"""What /proc says about the server's processes."""

import os
from dataclasses import dataclass
from pathlib import Path

from rig.descriptors import descriptor_targets

from .tally import Ports


@dataclass(frozen=True)
class Usage:
    memory_mib: float
    descriptors: float


def status_of(pid: int, field: str) -> str:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return dict(line.split(":", 1) for line in lines).get(field, "0").split()[0]


def usage_of(pids: list[int]) -> Usage:
    return Usage(sum(int(status_of(pid, "RssAnon")) for pid in pids) / 1024,
                 sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids))


def connections_of(pid: int) -> set[Ports]:
    """By socket inode. The process should be stopped."""
    held = set(descriptor_targets(pid))
    # One reading can skip a line while other sockets come and go.
    rows = [line.split() for _ in range(3)
            for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return {(int(row[1][-4:], 16), int(row[2][-4:], 16))
            for row in rows if f"socket:[{row[9]}]" in held}
