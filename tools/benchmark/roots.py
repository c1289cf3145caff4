"""Folders: scratch ones, and the document roots that rows share."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import files
from .processes import run
from .rows import Row

# baton does not trust its cache for a file that changed in the last two seconds.
SETTLE_SECONDS = 2.5


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="baton-bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # started as root, the peers read it as nobody
        yield folder


class Roots:
    """All are written at the start, so that they settle together and no row meets write-back."""

    def __init__(self, folder: Path, rows: Sequence[Row]) -> None:
        self._plain = {make: files.write_root(folder / f"root-{number}", make())
                       for number, make in enumerate({row.files for row in rows})}
        self._with_gzip = {
            make: files.write_root(folder / f"gzip-root-{number}", files.with_gzip_copies(make()))
            for number, make in enumerate({row.files for row in rows if row.compressed})}
        settled = time.monotonic() + SETTLE_SECONDS
        run(["sync", "--file-system", str(folder)])
        time.sleep(max(0, settled - time.monotonic()))

    def of(self, row: Row, with_gzip_copies: bool = False) -> Path:
        return (self._with_gzip if with_gzip_copies and row.compressed else self._plain)[row.files]
