"""How a cached file fares while other clients wait for a slow disk."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from rig.slow_fuse import CannotMount

from . import files, mounts
from .bystander import measure_bystander
from .configs import Site
from .console import Skipped, progress
from .plan import Plan
from .results import Figures
from .rows import THREADED_NGINX, Row
from .servers import Running, entrants, serving
from .verify import check_reply, check_site, connect

READERS = ("small",) * 6 + ("large",) * 2
LAYOUTS = {"FUSE": mounts.on_fuse, "overlayfs": mounts.under_overlay}
ROW = Row("slow-disk", f"A cached file while {len(READERS)} clients wait "
          f"{mounts.DELAY_SECONDS * 1000:.0f} ms for each read", files.SMALL,
          rivals=("nginx", THREADED_NGINX))

unused_numbers = itertools.count()


def read_cold_files(site: Site, kind: str, done: threading.Event) -> int:
    count = 0
    with closing(connect(site)) as connection:
        while not done.is_set():
            path = f"/{mounts.FOLDER}/{kind}.bin~{next(unused_numbers)}"
            check_reply(connection, site, path, bytes(mounts.SIZES[kind]))
            count += 1
    return count


def measure_server(running: Running, seconds: int) -> Figures:
    site, contents, done = running.site, running.site.row.files(), threading.Event()
    check_site(site, contents)
    with ThreadPoolExecutor(len(READERS)) as pool:
        readers = [pool.submit(read_cold_files, site, kind, done) for kind in READERS]
        try:
            figures = measure_bystander(site, contents, seconds)
        finally:
            done.set()
    return {**figures, "cold files read": sum(reader.result() for reader in readers)}


def measure(row: Row, plan: Plan) -> dict[str, Figures]:
    results = {}
    try:
        for layout, mounted in LAYOUTS.items():
            with mounted(plan.roots.of(row)) as root:
                for server in entrants(plan.servers, row):
                    progress(f"{row.name}: {layout}: {server.name}")
                    with serving(server, row, root, plan.server_core) as running, running.blamed():
                        results[f"{server.name}, {layout}"] = measure_server(running, plan.seconds)
    except CannotMount as reason:
        if not results:
            raise Skipped(str(reason)) from reason
        progress(f"{row.name}: partly skipped: {reason}")
    return results
