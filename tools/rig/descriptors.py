"""The descriptors of a process, which may close any of them while they are being read."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path


def _read_each(folder: Path, read: Callable[[Path], str]) -> Iterator[str]:
    for entry in folder.iterdir():
        with suppress(FileNotFoundError):
            yield read(entry)


def descriptor_targets(pid: int) -> list[str]:
    return list(_read_each(Path(f"/proc/{pid}/fd"), os.readlink))


def descriptor_details(pid: int) -> list[str]:
    return list(_read_each(Path(f"/proc/{pid}/fdinfo"), Path.read_text))
