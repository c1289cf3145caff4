"""Running programs, and reading what a tree of processes costs."""

import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from rig.descriptors import descriptor_targets

from .console import BenchError

ESTABLISHED = "01"  # in /proc/net/tcp


def find_program(name: str) -> str:
    # Debian keeps the servers in sbin, which is not on a normal user's PATH.
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        raise BenchError(f"cannot run {name}; tools/setup bench installs what is needed")
    return path


def run(command: Sequence[str], stdin: bytes = b"", timeout: float = 60) -> bytes:
    try:
        done = subprocess.run([find_program(command[0]), *command[1:]],
                              input=stdin, capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise BenchError(f"{shlex.join(command)} did not finish in {timeout:g} s") from None
    if done.returncode != 0:
        output = (done.stdout + done.stderr).decode(errors="replace")
        raise BenchError(f"{shlex.join(command)} exited with {done.returncode}\n{output}")
    return done.stdout


def parent_of(pid: int) -> int | None:
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return None
    return int(stat.rpartition(b")")[2].split()[1])


def descendants(pid: int) -> list[int]:
    parents = {int(name): parent_of(int(name)) for name in os.listdir("/proc") if name.isdigit()}
    family = [pid]
    for member in family:
        family.extend(child for child, parent in parents.items() if parent == member)
    return family[1:]


def peak_memory_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def tcp_memory_bytes() -> int:
    """Of all sockets on the machine, the clients' too."""
    pages = Path("/proc/net/sockstat").read_text().partition(" mem ")[2].split()[0]
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


def connection_count(pid: int, port: int) -> int:
    """How many established connections to the port the process holds."""
    held = set(descriptor_targets(pid))
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return len(held & {f"socket:[{row[9]}]" for row in rows
                       if int(row[1][-4:], 16) == port and row[3] == ESTABLISHED})


def cpu_nanoseconds(pid: int) -> int:
    """CPU time of all threads of a process, finished ones too."""
    clock = (~pid << 3) | 2  # what clock_getcpuclockid computes; Python does not expose it
    return time.clock_gettime_ns(clock)


def memory_bytes(pids: Sequence[int], *fields: str) -> int:
    """The sum of some smaps_rollup fields over processes."""
    lines = [line.split() for pid in pids
             for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()]
    return sum(int(words[1]) * 1024 for words in lines if words[0].rstrip(":") in fields)
