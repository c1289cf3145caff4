"""What a process has used, from /proc."""

import contextlib
import os
from pathlib import Path

import pytest

from .system import KIB, SANITIZED, proc_status

measures_memory = pytest.mark.skipif(SANITIZED, reason="sanitizers hold on to freed memory")


def peak_memory(pid):
    return int(proc_status(pid, "VmHWM")[0]) * KIB


def threads(pid):
    return [int(name) for name in os.listdir(f"/proc/{pid}/task")]


def helper_wakeups(pid):
    """How often each thread but the main one has gone to sleep. An idle one may exit meanwhile."""
    counts = {}
    for thread in set(threads(pid)) - {pid}:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            counts[thread] = proc_status(thread, "voluntary_ctxt_switches")
    return counts


def cpu_ticks(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])
