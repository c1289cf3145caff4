"""Document roots whose /slow/ folder is on the slow file system."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import slow_fuse
from .console import BenchError, Skipped
from .processes import run
from .roots import scratch_folder

MOUNT_SECONDS = 10


def wait_for_mount(folder: Path, daemon: subprocess.Popen[str]) -> None:
    deadline = time.monotonic() + MOUNT_SECONDS
    while not folder.is_mount():
        if daemon.poll() is not None or time.monotonic() > deadline:
            daemon.kill()
            raise Skipped(f"cannot mount FUSE: {daemon.communicate()[1].strip()[-200:]}")
        time.sleep(0.01)


@contextmanager
def fuse_at(folder: Path) -> Iterator[None]:
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        raise Skipped("/dev/fuse is not available")
    folder.mkdir()
    with subprocess.Popen([sys.executable, slow_fuse.__file__, folder], text=True,
                          stderr=subprocess.PIPE, start_new_session=True) as daemon:
        wait_for_mount(folder, daemon)
        try:
            yield
        finally:
            unmount = ["umount", "--lazy"] if os.geteuid() == 0 else ["fusermount", "-uz"]
            subprocess.run([*unmount, folder])
            daemon.kill()
    folder.rmdir()


@contextmanager
def on_fuse(local: Path) -> Iterator[Path]:
    with fuse_at(local / slow_fuse.FOLDER):
        yield local


@contextmanager
def under_overlay(local: Path) -> Iterator[Path]:
    with scratch_folder() as folder, fuse_at(folder / "fuse"):
        root = folder / "root"
        root.mkdir()
        try:
            run(["mount", "-t", "overlay", "overlay", f"-olowerdir={local}:{folder}/fuse",
                 str(root)])
        except BenchError as problem:
            raise Skipped(f"cannot mount overlayfs: {problem}") from problem
        try:
            yield root
        finally:
            run(["umount", "--lazy", str(root)])
