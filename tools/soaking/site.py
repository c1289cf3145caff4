"""The files being served, and a record of which version was current when."""

import math
import random
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

KIB = 1024
MIB = 1024 * KIB

SIZES = {
    **{f"/page{number}.html": (1 + 5 * number) * KIB for number in range(6)},
    **{f"/assets/icon{number}.bin": 300 + 9 * KIB * number for number in range(6)},
    "/assets/app.js": 200 * KIB,
    "/assets/photo.bin": 300 * KIB,
    "/film.bin": 6 * MIB,
}
SMALL = [path for path, size in SIZES.items() if size < 100 * KIB]
LARGE = [path for path in SIZES if path not in SMALL]


@dataclass
class Version:
    body: memoryview
    since: float  # just before it was put in place
    until: float = math.inf  # just after it was replaced


class Site:
    """Every version is a slice of the same noise, so remembering all of them costs little."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "current"
        self._releases = 0
        self._binary = memoryview(random.randbytes(8 * MIB))
        self._text = memoryview(random.randbytes(MIB).hex(" ", 3).encode())
        self._history: dict[str, list[Version]] = {path: [] for path in SIZES}
        self.swap_link()

    def versions(self, path: str, start: float, end: float) -> list[memoryview]:
        return [version.body for version in self._history[path]
                if version.since <= end and version.until >= start]

    def replace_file(self) -> None:
        path = random.choice(list(SIZES))
        body = self._new_body(path)
        staged = self.root / "staged"
        staged.write_bytes(body)
        self._publish({path: body}, staged, self.root / path[1:])

    def swap_link(self) -> None:
        self._releases += 1
        release = self._release(self._releases)
        (release / "assets").mkdir(parents=True)
        bodies = {path: self._new_body(path) for path in SIZES}
        for path, body in bodies.items():
            (release / path[1:]).write_bytes(body)
        staged = self.root.with_name("next")
        staged.symlink_to(release.name)
        self._publish(bodies, staged, self.root)
        shutil.rmtree(self._release(self._releases - 2), ignore_errors=True)

    def _release(self, number: int) -> Path:
        return self.root.with_name(f"release-{number}")

    def _new_body(self, path: str) -> memoryview:
        """Often of the old size, so that the size alone does not give a change away."""
        noise = self._binary if path.endswith(".bin") else self._text
        size = SIZES[path] + random.choice((0, 0, random.randrange(100)))
        offset = random.randrange(len(noise) - size)
        return noise[offset:offset + size]

    def _publish(self, bodies: dict[str, memoryview], staged: Path, target: Path) -> None:
        outgoing = [version for path in bodies for version in self._history[path][-1:]]
        for path, body in bodies.items():
            self._history[path].append(Version(body, time.monotonic()))
        staged.replace(target)
        for version in outgoing:
            version.until = time.monotonic()
