"""A FUSE file system that delays each read. Usage: slow_fuse.py FOLDER

Every name such as small-7.bin or large-7.bin exists, so a new name is always a cold file.
"""

import errno
import importlib
import os
import stat
import sys
import time

DELAY_SECONDS = 0.2
SIZES = {"small": 4096, "large": 512 * 1024}
FOLDER = "slow"


def size_of(path: str) -> int | None:
    return SIZES.get(os.path.basename(path).partition("-")[0])


class SlowFiles:
    use_ns = True

    def __call__(self, operation: str, *arguments: object) -> object:
        return getattr(self, operation)(*arguments)

    def getattr(self, path: str, _handle: int | None = None) -> dict[str, int]:
        if path in ("/", f"/{FOLDER}"):
            return {"st_mode": stat.S_IFDIR | 0o755, "st_nlink": 2}
        if (size := size_of(path)) is None:
            raise OSError(errno.ENOENT, path)
        return {"st_mode": stat.S_IFREG | 0o644, "st_nlink": 1, "st_size": size}

    def read(self, path: str, size: int, offset: int, _handle: int) -> bytes:
        time.sleep(DELAY_SECONDS)
        return bytes(max(0, min(size, (size_of(path) or 0) - offset)))


if __name__ == "__main__":
    # Imported by name, since it comes without type hints.
    importlib.import_module("fusepy").FUSE(
        SlowFiles(), sys.argv[1], foreground=True, ro=True, kernel_cache=True,
        allow_other=os.geteuid() == 0, max_background=256, congestion_threshold=256)
