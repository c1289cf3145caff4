"""What a deploy costs: in time on the server, and in bytes for a visitor who returns.

returning: Chromium opens a lazy route three times with one profile, and the bytes are from the
access log. The peers get brotli 11 made ahead. It needs Node.js 20 and npm.
"""

import random
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

from . import configs, files
from .browser import open_page
from .configs import Site
from .console import BenchError, progress
from .plan import Plan
from .processes import run
from .results import Figures
from .roots import scratch_folder
from .rows import Row
from .servers import BATON, Running, Server, entrants, serving

VISITOR = Row("returning", "A Vite app's scripts in Chromium, before and after a one-line change",
              files.SMALL, access_log=True, compressed=True, rivals=("nginx-tuned", "h2o"))
SIZES = Row("deploy", "Deploying pages of 2 KiB", files.SMALL, rivals=())
LOG_SECONDS = 10
SCRIPT_LINE = re.compile(r'"GET /assets/\S+\.js [^"]+" \d+ (\d+)')


def build_versions(folder: Path) -> list[Path]:
    app = shutil.copytree(Path(__file__).parent / "vite_app", folder / "app")
    run(["npm", "install", "--prefix", str(app)], timeout=300)
    builds = [folder / "1", folder / "2"]
    for build in builds:
        main = app / "src" / "main.jsx"
        main.write_text(main.read_text().replace("Version 1", f"Version {build.name}"))
        run([str(app / "node_modules/.bin/vite"), "build", str(app), "--outDir", str(build)])
    return builds


def peer_config(server: Server, site: Site) -> str:
    """The peers send brotli 11 made ahead, and let browsers keep the assets."""
    if server.kind == "h2o":
        return configs.h2o(site) + configs.lines(
            "      /assets:", f"        file.dir: {site.root}/assets", "        expires: 1 year")
    return ("load_module /usr/lib/nginx/modules/ngx_http_brotli_static_module.so;\n" +
            configs.nginx_tuned(site).replace("open_file_cache max=12000 inactive=1h;", "").replace(
                "  server {\n", "  server { brotli_static on; location /assets { expires 1y; }\n"))


def publish(server: Server, build: Path, root: Path) -> None:
    if server.kind == BATON:
        run([server.command[0], "--deploy", str(build), str(root), "--immutable", "/assets/**"])
        return
    shutil.copytree(build, root, dirs_exist_ok=True)
    run(["brotli", "--force", "--best", *map(str, root.glob("assets/*.js"))])


def script_bytes_of_visit(running: Running, name: str) -> int:
    """Each visit has an address of its own, so that no server's page comes from a cache."""
    log = running.site.access_log
    start = len(log.read_text())
    open_page(f"{running.site.url}/?{name}#/orders", running.site.folder / "profile",
              "--virtual-time-budget=5000")
    deadline = time.monotonic() + LOG_SECONDS
    while f"/visited?{name} " not in (lines := log.read_text()[start:]):
        if time.monotonic() > deadline:
            raise BenchError("the app did not reach its lazy route")
        time.sleep(0.05)
    return sum(map(int, SCRIPT_LINE.findall(lines)))


def measure_visits(server: Server, builds: list[Path], root: Path, plan: Plan) -> Figures:
    progress(f"{VISITOR.name}: {server.name}")
    publish(server, builds[0], root)
    tuned = replace(server, config=lambda site: peer_config(server, site))
    with (serving(server if server.kind == BATON else tuned, VISITOR, root,
                  plan.server_core) as running, running.blamed()):
        figures: Figures = {f"bytes, {name} visit": script_bytes_of_visit(running, name)
                            for name in ("first", "repeat")}
        publish(server, builds[1], root)
        return {**figures, "bytes, after the change": script_bytes_of_visit(running, "changed")}


def measure_visitor(row: Row, plan: Plan) -> dict[str, Figures]:
    with scratch_folder() as folder:
        progress(f"{row.name}: building the app")
        builds = build_versions(folder)
        return {server.name: measure_visits(server, builds, folder / server.name, plan)
                for server in entrants(plan.servers, row) if server.kind in (BATON, *row.rivals)}


def time_deploys(baton: str, count: int, folder: Path) -> Figures:
    def seconds() -> float:
        start = time.monotonic()
        run([baton, "--deploy", str(build), str(folder / "site")], timeout=1800)
        return time.monotonic() - start

    generator = random.Random(1)
    words = [generator.randbytes(3).hex() for _ in range(500)]
    build = files.write_root(folder / "build", {
        f"/{number // 100}/{number}.html": " ".join(generator.choices(words, k=292)).encode()
        for number in range(count)})
    run(["sync", "--file-system", str(folder)])
    figures: Figures = {"first s": seconds(), "unchanged s": seconds()}
    (build / "0" / "0.html").write_text("changed")
    return {**figures, "one change s": seconds()}


def measure_sizes(row: Row, plan: Plan) -> dict[str, Figures]:
    results = {}
    for count in 10_000, 100_000:
        progress(f"{row.name}: {count:,} files")
        with scratch_folder() as folder:
            results[f"{count:,} files"] = time_deploys(plan.servers[0].command[0], count, folder)
    return results
