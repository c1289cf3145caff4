"""A disk that a test can stall or break."""

import contextlib
import os

import pytest
from rig import slow_fuse

from .system import replace, wait_for, write


class SlowDisk:
    """What is written to `files` appears in `root`."""

    def __init__(self, folder, root=None):
        self.files, self.root, self._folder = folder / "files", root or folder / "fuse", folder
        for made in (self.files, self.root, folder / "held"):
            made.mkdir(parents=True)

    @contextlib.contextmanager
    def _unless_impossible(self, mount):
        try:
            with mount:
                yield self
        except slow_fuse.CannotMount as reason:
            pytest.skip(str(reason))

    def mounted(self):
        return self._unless_impossible(slow_fuse.mounted(self.files, self._folder, self.root))

    def under_overlay(self):
        lower, top, self.root = self.root, self._folder / "top", self._folder / "overlay"
        top.mkdir()
        self.root.mkdir()
        return self._unless_impossible(slow_fuse.overlaid(top, lower, self.root))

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
