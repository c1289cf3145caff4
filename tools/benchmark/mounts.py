"""Document roots whose /slow/ folder is on the slow file system."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import slow_fuse

from .roots import scratch_folder

DELAY_SECONDS = 0.2
SIZES = {"small": 4096, "large": 512 * 1024}
FOLDER = "slow"


@contextmanager
def fuse_at(mount: Path) -> Iterator[None]:
    with scratch_folder() as files:
        (files / FOLDER).mkdir()
        for kind, size in SIZES.items():
            for folder in (files, files / FOLDER):
                (folder / f"{kind}.bin").write_bytes(bytes(size))
        mount.mkdir()
        try:
            with slow_fuse.mounted(files, files, mount, DELAY_SECONDS):
                yield
        finally:
            mount.rmdir()


@contextmanager
def on_fuse(local: Path) -> Iterator[Path]:
    with fuse_at(local / FOLDER):
        yield local


@contextmanager
def under_overlay(local: Path) -> Iterator[Path]:
    with scratch_folder() as folder, fuse_at(folder / "fuse"):
        (root := folder / "root").mkdir()
        with slow_fuse.overlaid(local, folder / "fuse", root):
            yield root
