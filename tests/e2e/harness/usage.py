"""What a process has used, from /proc."""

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
    """How often the threads other than the main one have gone to sleep."""
    return sum(int(proc_status(thread, "voluntary_ctxt_switches")[0])
               for thread in threads(pid) if thread != pid)


def cpu_ticks(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])
