"""A FUSE mirror of a folder, whose reads a test controls: gated_fuse.py FILES CONTROL MOUNT

While CONTROL/closed exists, a read waits, and leaves a note in CONTROL/held. A read fails if it
reaches past the offset written in CONTROL/broken. The lookup of a name that starts with "slow"
waits in the same way. While CONTROL/any_case exists, names match as on Windows.
"""

import errno
import os
import sys
import threading
import time
from pathlib import Path


class GatedFiles:
    use_ns = True

    def __init__(self, files, control):
        self.files, self.control = files, Path(control)

    def __call__(self, operation, *arguments):
        return getattr(self, operation)(*arguments)

    def _real(self, path):
        if not (self.control / "any_case").exists():
            return self.files + path
        real = self.files
        for name in filter(None, path.split("/")):
            listed = {entry.lower(): entry for entry in os.listdir(real)}
            real += "/" + listed.get(name.lower().rstrip("."), name)
        return real

    def _pass_gate(self):
        if (self.control / "closed").exists():
            (self.control / "held" / str(threading.get_native_id())).touch()
        while (self.control / "closed").exists():
            time.sleep(0.02)

    def readdir(self, path, _handle):
        return [".", "..", *os.listdir(self._real(path))]

    def readlink(self, path):
        return os.readlink(self._real(path))

    def getattr(self, path, _handle=None):
        if path.rpartition("/")[2].startswith("slow"):
            self._pass_gate()
        status = os.lstat(self._real(path))
        # The times stay at 0, which is old enough for a cache to trust.
        return {name: getattr(status, name) for name in ("st_mode", "st_nlink", "st_size")}

    def read(self, path, size, offset, _handle):
        self._pass_gate()
        broken = self.control / "broken"
        if broken.exists() and offset + size > int(broken.read_text()):
            raise OSError(errno.EIO, path)
        with open(self._real(path), "rb") as file:
            return os.pread(file.fileno(), size, offset)


if __name__ == "__main__":
    import fusepy
    # With no kernel_cache, each open drops the file's pages, so that every load is cold.
    fusepy.FUSE(GatedFiles(*sys.argv[1:3]), sys.argv[3], foreground=True, ro=True,
                max_background=256, congestion_threshold=256)
