"""A FUSE mirror of a folder, whose reads can be slowed: slow_fuse.py FILES CONTROL MOUNT DELAY

Each read takes DELAY seconds. While CONTROL/closed exists, a read waits, and leaves a note in
CONTROL/held. A read fails if it reaches past the offset written in CONTROL/broken. The lookup of a
name that starts with "slow" waits in the same way. While CONTROL/any_case exists, names match as on
Windows. "a.bin~7" is another file with the content of "a.bin", so a new number is always cold.
"""

import errno
import importlib
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MOUNT_SECONDS = 20


class CannotMount(Exception):
    pass


class SlowFiles:
    use_ns = True

    def __init__(self, files: str, control: str, delay: float) -> None:
        self.files, self.control, self.delay = files, Path(control), delay

    def __call__(self, operation: str, *arguments: object) -> object:
        return getattr(self, operation)(*arguments)

    def _real(self, path: str) -> str:
        path = re.sub(r"~\d+$", "", path)
        if not (self.control / "any_case").exists():
            return self.files + path
        real = self.files
        for name in filter(None, path.split("/")):
            listed = {entry.lower(): entry for entry in os.listdir(real)}
            real += "/" + listed.get(name.lower().rstrip("."), name)
        return real

    def _pass_gate(self) -> None:
        if (self.control / "closed").exists():
            (self.control / "held" / str(threading.get_native_id())).touch()
        while (self.control / "closed").exists():
            time.sleep(0.02)

    def readdir(self, path: str, _handle: int) -> list[str]:
        return [".", "..", *os.listdir(self._real(path))]

    def readlink(self, path: str) -> str:
        return os.readlink(self._real(path))

    def getattr(self, path: str, _handle: int | None = None) -> dict[str, int]:
        if path.rpartition("/")[2].startswith("slow"):
            self._pass_gate()
        status = os.lstat(self._real(path))
        # The times stay at 0, which is old enough for a cache to trust.
        return {"st_mode": status.st_mode, "st_nlink": status.st_nlink, "st_size": status.st_size}

    def read(self, path: str, size: int, offset: int, _handle: int) -> bytes:
        self._pass_gate()
        time.sleep(self.delay)
        broken = self.control / "broken"
        if broken.exists() and offset + size > int(broken.read_text()):
            raise OSError(errno.EIO, path)
        with open(self._real(path), "rb") as file:
            return os.pread(file.fileno(), size, offset)


@contextmanager
def mounted(files: Path, control: Path, mount: Path, delay: float = 0) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-I", __file__, files, control, mount, str(delay)],
                          stderr=subprocess.DEVNULL, start_new_session=True) as daemon:
        try:
            deadline = time.monotonic() + MOUNT_SECONDS
            while not mount.is_mount():
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise CannotMount("needs python3-fusepy and the right to mount FUSE")
                time.sleep(0.01)
            yield
        finally:
            if daemon.poll() is None:
                unmount = ["umount", "--lazy"] if os.geteuid() == 0 else ["fusermount", "-uz"]
                subprocess.run([*unmount, mount])
            daemon.kill()


@contextmanager
def overlaid(top: Path, bottom: Path, mount: Path) -> Iterator[None]:
    if subprocess.run(["mount", "-t", "overlay", "overlay", f"-olowerdir={top}:{bottom}", mount],
                      capture_output=True).returncode != 0:
        raise CannotMount("needs the right to mount overlayfs")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", mount], check=True)


if __name__ == "__main__":
    seconds = float(sys.argv[4])
    # Without kernel_cache each open drops the file's pages, so that every load in a test is cold.
    # fusepy is imported by name, since it comes without type hints.
    importlib.import_module("fusepy").FUSE(
        SlowFiles(sys.argv[1], sys.argv[2], seconds), sys.argv[3], foreground=True, ro=True,
        kernel_cache=seconds > 0, allow_other=os.geteuid() == 0,
        max_background=256, congestion_threshold=256)
