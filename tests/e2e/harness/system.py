"""Waiting, files, ports and processes: nothing here knows about baton."""

import itertools
import os
import pwd
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

KIB = 1024
MIB = 1024 * KIB

# Seconds. Only a failing test ever waits this long.
DEADLINE = 20

SANITIZED = os.environ.get("BATON_SANITIZED") == "1"
IS_ROOT = os.geteuid() == 0
CALLER = pwd.getpwuid(os.geteuid()).pw_name

# Moves the socket from stdin to descriptor 3, where systemd would put it.
ACTIVATE = ["sh", "-c", 'export LISTEN_PID=$$ LISTEN_FDS=1; exec "$@" 3<&0 </dev/null', "sh"]

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def wait_for(condition, what, timeout=DEADLINE):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.3, 0.05)
    return value


def write(path, content, mtime=None):
    """Writes text or bytes in place, making the folders above."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if mtime is not None:
        os.utime(path, (mtime, mtime))
    return path


def replace(path, content, mtime=None):
    """Renames a new file over `path`."""
    write(path.with_name(path.name + ".new"), content, mtime).replace(path)
    return path


def relink(link, target):
    """Points `link` at `target` in one step."""
    new = link.with_name(link.name + ".new")
    new.symlink_to(target)
    new.replace(link)


def sparse(path, size, tail=b""):
    with open(path, "wb") as file:
        file.truncate(size)
        file.seek(size - len(tail))
        file.write(tail)
    return path


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def _ports_of_this_job():
    """Below the ephemeral range, and apart per xdist job. Shuffled, for suites run side by side."""
    job = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 20
    return itertools.cycle(random.sample(range(20000 + 500 * job, 20500 + 500 * job), 500))


_PORTS = _ports_of_this_job()


def free_port():
    """A port for tests that must name one. Ports come in turn, as the last may not be bound yet."""
    for port in itertools.islice(_PORTS, 100):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise RuntimeError("no free port")


def refuses(port, host="127.0.0.1"):
    try:
        socket.create_connection((host, port), DEADLINE).close()
    except ConnectionRefusedError:
        return True
    except ConnectionResetError:
        pass
    return False


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def _stat(pid):
    """The fields of /proc/PID/stat from the state on, or None if there is no such process."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].decode().split() or None
    except OSError:
        return None


def state(pid):
    fields = _stat(pid)
    return fields and fields[0]


def alive(pid):
    return state(pid) not in (None, "Z", "X")


def children(parent):
    """Includes zombies, so that a child nobody reaped is noticed."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return {pid for pid in pids if (fields := _stat(pid)) and int(fields[1]) == parent}


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text("latin-1")
    except OSError:
        return ""


def proc_status(pid, field):
    """The words of one line of /proc/PID/status."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return dict(line.split(":", 1) for line in lines)[field].split()


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def unshare(*flags, setup=":"):
    """A command prefix that runs the shell code `setup`, then the command, in new namespaces."""
    prefix = ["unshare", *([] if IS_ROOT else ["--map-current-user", "--keep-caps"]), *flags]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode != 0:
        pytest.skip("cannot make namespaces here")
    return [*prefix, "sh", "-ec", f'{setup}\nexec "$@"', "sh"]
