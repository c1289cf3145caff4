"""Sites whose files are old enough for the cache to trust. Only waiting can age a ctime."""

import time

from .system import KIB, MIB, wait_for, write

TRUSTED_AGE = 2.2

# One of each way to serve a file: from memory, by sendfile, and with a tag not taken from content.
SIZES = {"small.bin": 100, "medium.bin": 300 * KIB, "large.bin": MIB + 1}

# What Nix gives every file.
FIXED_MTIME = 1


def plant(folder):
    """Makes releases r1 and r2, full of "1" and "2", and the link current -> r1."""
    for digit in "12":
        release = folder / f"r{digit}"
        for name in ("index.html", "docs/page.txt", "docs/index.html"):
            write(release / name, digit, FIXED_MTIME)
        for name, size in SIZES.items():
            write(release / name, digit * size, FIXED_MTIME)
        write(release / "photo.bin", digit * 100 * KIB, FIXED_MTIME)
        (release / "link.txt").symlink_to("docs/page.txt")
    (folder / "current").symlink_to("r1")
    return folder


class Nursery:
    """Plants trees at the start of a session, so that they age while other tests run."""

    def __init__(self, folder, count):
        self._trees = [plant(folder / str(number)) for number in range(count)]
        self._ready = time.time() + TRUSTED_AGE

    def take(self):
        wait_for(lambda: time.time() > self._ready, "files to age")
        return self._trees.pop()
