"""TCP's congestion control, which decides what large replies cost."""

import ctypes
import os
from pathlib import Path

from .configs import HOST
from .console import BenchError
from .processes import run

CLONE_NEWNET = 0x40000000


def use_congestion_control(name: str | None) -> str:
    """Returns the one in force. Another than the machine's is set in a namespace of our own."""
    default = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    if name is None or name == default:
        return default
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise BenchError("--congestion needs root, to make a network namespace: "
                         + os.strerror(ctypes.get_errno()))
    run(["ip", "link", "set", "lo", "up"])
    run(["ip", "route", "change", "local", HOST, "dev", "lo", "table", "local", "congctl", name])
    return name
