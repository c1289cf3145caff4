"""What compression costs and saves: a visitor's first page, and a site larger than the cache."""

import gzip
import re
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from posixpath import normpath

from . import configs, files, processes
from .console import BenchError, progress
from .load import h2load_figure, header_flags, send_load
from .plan import Plan
from .results import Figures
from .roots import SETTLE_SECONDS, scratch_folder
from .rows import BASELINE, BROWSER, Row
from .servers import BATON, Running, Server, cpu_microseconds, wait_until_idle
from .verify import check_reply, connect

PAGE = "/library/functions.html"
VISITORS = 50  # for each run of h2load, which would resume a session if it reconnected
PAGE_SIZE = 60_000
WARM_UP_SECONDS = 4

FIRST_VISIT = Row("first-visit", "A first visit over HTTP/2: a Sphinx page and its files",
                  files.SMALL, tls=True, streams=100, headers=BROWSER, compressed=True,
                  rivals=("nginx-tuned", "h2o"))
TEXT_SITE = Row("text-site", "8,000 pages of 60 KB, compressed on the fly", files.SMALL,
                headers=BROWSER, rivals=("nginx",))


def page_with_files() -> files.Contents:
    top = files.PYTHON_DOCS.parent
    links = re.findall(r'(?:href|src)="(\.\./_static/[^"?]+\.(?:css|js|svg))',
                       (top / PAGE[1:]).read_text())
    paths = [PAGE, *(normpath(f"/library/{link}") for link in links)]
    return {path: (top / path[1:]).read_bytes() for path in paths if (top / path[1:]).exists()}


def text_site() -> files.Contents:
    """Overlapping cuts of real pages, so that no two are alike."""
    text = b"".join(files.html_pages().values())
    step = (len(text) - PAGE_SIZE) // 8000
    return {f"/{number:04}.html": text[number * step:number * step + PAGE_SIZE]
            for number in range(8000)}


def write_compressed_copies(root: Path, contents: files.Contents) -> None:
    for path, body in contents.items():
        (root / f"{path[1:]}.gz").write_bytes(gzip.compress(body, 9))
        processes.run(["brotli", "--best", str(root / path[1:])])


def rooted_at(server: Server, root: Path) -> Server:
    def config(site: configs.Site) -> str:
        return server.config(replace(site, root=root))
    return replace(server, config=config)


def checked_size(running: Running, path: str, content: bytes) -> int:
    """The size of the body that a browser gets, which must decode to the file."""
    with closing(connect(running.site)) as connection:
        return check_reply(connection, running.site, path, content)


def visit(running: Running, paths: Sequence[str], seconds: float) -> tuple[int, int]:
    """The number of visits, and the bytes of HTTP/2 that each took at the end."""
    site, visits, size = running.site, 0, 0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        output = processes.run(["h2load", f"-c{VISITORS}", f"-m{site.row.streams}",
                                f"-n{VISITORS * len(paths)}", *header_flags(site),
                                *(site.url + path for path in paths)]).decode()
        traffic = re.search(r"\((\d+)\) total", output)
        if traffic is None or h2load_figure(output, "2xx") != VISITORS * len(paths):
            raise BenchError(f"requests failed\n{output}")
        visits, size = visits + VISITORS, int(traffic[1]) // VISITORS
    return visits, size


def measure_first_visit(row: Row, plan: Plan) -> dict[str, Figures]:
    """baton gets the plain files. The peers get copies made ahead; Debian's nginx sends no .br."""
    def measure(running: Running) -> Figures:
        visit(running, list(contents), 1)
        wait_until_idle(running)
        bodies = sum(checked_size(running, *file) for file in contents.items())
        before = cpu_microseconds(running)
        visits, size = visit(running, list(contents), plan.rounds * plan.seconds)
        return {"bytes/visit": size, "of those in bodies": bodies,
                "CPU µs/visit": (cpu_microseconds(running) - before) / visits}

    contents = page_with_files()
    with scratch_folder() as folder:
        plain, ahead = (files.write_root(folder / name, contents) for name in ("plain", "ahead"))
        write_compressed_copies(ahead, contents)
        time.sleep(SETTLE_SECONDS)
        servers = [rooted_at(server, plain if server.kind in (BATON, BASELINE) else ahead)
                   for server in plan.servers]
        return replace(plan, servers=servers).on_each_server(row, measure)


def measure_text_site(row: Row, plan: Plan) -> dict[str, Figures]:
    def measure(running: Running) -> Figures:
        send_load(running.site, list(contents), WARM_UP_SECONDS)
        before = cpu_microseconds(running)
        load = send_load(running.site, list(contents), plan.rounds * plan.seconds)
        used = cpu_microseconds(running) - before
        if load.errors:
            raise BenchError(f"requests failed: {load.errors}")
        sizes = [checked_size(running, *file) for file in list(contents.items())[::100]]
        return {"CPU µs/request": used / load.requests, "p99 ms": load.p99_ms,
                "bytes/body": sum(sizes) // len(sizes)}

    progress(f"{row.name}: making pages")
    contents = text_site()
    with scratch_folder() as folder:
        root = files.write_root(folder / "root", contents)
        processes.run(["sync", "--file-system", str(root)])
        time.sleep(SETTLE_SECONDS)
        servers = [rooted_at(server, root) for server in plan.servers]
        return replace(plan, servers=servers).on_each_server(row, measure)
