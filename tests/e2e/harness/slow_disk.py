"""A disk that a test can stall or break."""

import contextlib
import os
import subprocess
import sys

import pytest

from . import gated_fuse
from .system import IS_ROOT, replace, wait_for, write


class SlowDisk:
    """What is written to `files` appears in `root`."""

    def __init__(self, folder, root=None):
        self.files, self.root, self._folder = folder / "files", root or folder / "fuse", folder
        for made in (self.files, self.root, folder / "held"):
            made.mkdir(parents=True)

    @contextlib.contextmanager
    def mounted(self):
        if not os.access("/dev/fuse", os.R_OK | os.W_OK):
            pytest.skip("needs /dev/fuse")
        mount = self.root
        command = [sys.executable, "-I", gated_fuse.__file__, self.files, self._folder, mount]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
            try:
                wait_for(lambda: mount.is_mount() or daemon.poll() is not None, "FUSE to mount")
                if daemon.poll() is not None:
                    pytest.skip("needs python3-fusepy and the right to mount FUSE")
                yield self
            finally:
                if daemon.poll() is None:
                    subprocess.run([*(["umount", "-l"] if IS_ROOT else ["fusermount", "-uz"]),
                                    mount])
                daemon.kill()

    @contextlib.contextmanager
    def under_overlay(self):
        lower, top, self.root = self.root, self._folder / "top", self._folder / "overlay"
        top.mkdir()
        self.root.mkdir()
        if subprocess.run(["mount", "-t", "overlay", "overlay", f"-olowerdir={top}:{lower}",
                           self.root], capture_output=True).returncode != 0:
            pytest.skip("cannot mount overlayfs")
        try:
            yield self
        finally:
            subprocess.run(["umount", "-l", self.root], check=True)

    @contextlib.contextmanager
    def stalled(self):
        gate = write(self._folder / "closed", "")
        try:
            yield
        finally:
            gate.unlink()

    def ignore_case(self):
        write(self._folder / "any_case", "")

    def readers(self):
        return len(os.listdir(self._folder / "held"))

    def wait_for_readers(self, count=1):
        wait_for(lambda: self.readers() >= count, "reads to be held")

    def break_past(self, offset):
        replace(self._folder / "broken", str(offset))

    def mend(self):
        (self._folder / "broken").unlink()
