"""The files that the servers serve."""

import gzip
import os
import random
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from pathlib import Path

from .console import BenchError

Contents = Mapping[str, bytes]  # by URL path
FileSet = Callable[[], Contents]

PYTHON_DOCS = Path("/usr/share/doc/python3/html/library")
PAGE_COUNT = 100
DATE = "Wed, 01 Jan 2025 00:00:00 GMT"  # of every file


def random_files(count: int, size: int) -> FileSet:
    def make() -> Contents:
        noise = random.Random(size).randbytes(size + count)
        return {f"/{number:05}.bin": noise[number:number + size] for number in range(count)}
    return make


def deep_files(count: int) -> FileSet:
    """Five levels of folders, with three in each."""
    def make() -> Contents:
        return {"".join(f"/folder{number // 3**level % 3}" for level in range(5)) + path: body
                for number, (path, body) in enumerate(random_files(count, 4096)().items())}
    return make


def html_pages() -> Contents:
    pages = sorted(PYTHON_DOCS.glob("*.html"))[:PAGE_COUNT]
    if len(pages) < PAGE_COUNT:
        raise BenchError(f"too few pages in {PYTHON_DOCS}: install python3-doc")
    return {f"/{page.name}": page.read_bytes() for page in pages}


def small_site() -> Contents:
    """The password of the user "a" is "b", under the cheapest hash that both servers take."""
    return {"/a.bin": bytes(1024), "/index.html": bytes(1024),
            "/_redirects": b"/old/* /new/:splat 301\n",
            "/.users": b"a:{SHA}6dcfXufJLW3J6S/9rRe4vUlBj5g=\n",
            **{f"/list/file-{number}.txt": b"" for number in range(100)}}


SITE = small_site
SMALL = random_files(1, 1024)
MEDIUM = random_files(1, 100 * 1024)
LARGE = random_files(1, 10 * 1024 * 1024)
MANY = random_files(10_000, 4096)
TEN_CACHES = random_files(10_240, 64 * 1024)  # baton's cache_size is 64 MiB
TEN_CACHES_SMALL = random_files(163_840, 4096)
DEEP = deep_files(2000)
ONE_DEEP = deep_files(1)
VIDEO = random_files(1, 64 * 1024 * 1024)
PAGES = html_pages


def write_root(root: Path, contents: Contents) -> Path:
    date = parsedate_to_datetime(DATE).timestamp()
    for folder in {path.rpartition("/")[0] for path in contents}:
        (root / folder.lstrip("/")).mkdir(parents=True, exist_ok=True)
    for path, body in contents.items():
        (root / path.lstrip("/")).write_bytes(body)
        os.utime(root / path.lstrip("/"), (date, date))
    return root


def with_gzip_copies(contents: Contents) -> Contents:
    return {**contents, **{f"{path}.gz": gzip.compress(body, 9) for path, body in contents.items()}}


def mean_gzip_size(contents: Contents, level: int) -> float:
    return sum(len(gzip.compress(body, level)) for body in contents.values()) / len(contents)
