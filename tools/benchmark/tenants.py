"""A host with a folder for each tenant, each with its own _redirects and _headers.

Each tenant has a folder with a 1 KiB file, `_redirects` and `_headers`. wrk asks for the file of
each in turn, for 3 s of warm-up and 3 s of measurement.
"""

import time
from dataclasses import replace
from pathlib import Path

from . import configs, files, processes
from .configs import Site
from .console import BenchError, progress
from .load import send_load
from .plan import Plan
from .results import Figures
from .roots import SETTLE_SECONDS, scratch_folder
from .rows import BASELINE, Row
from .servers import BATON, Running

MIB = 1024 * 1024
WARM_UP_SECONDS = 3
ROWS = tuple(Row(f"tenants-{count // 1000}k", f"{count:,} tenants with {rules:,} redirects each",
                 files.SMALL, extra_sites=count - 1, redirects=rules, rivals=("nginx-tuned",))
             for count, rules in ((1000, 200), (100_000, 3)))


def host_names(row: Row) -> list[str]:
    return [f"t{number}.test" for number in range(row.extra_sites + 1)]


def redirects(row: Row, host: str) -> list[tuple[str, str]]:
    return [(f"/old/post-{number}", f"/{host}/{number}") for number in range(row.redirects)]


def plant(row: Row, folder: Path) -> None:
    for host in host_names(row):
        rules = "".join(f"{old} {new}\n" for old, new in redirects(row, host))
        files.write_root(folder / host, {**row.files(), "/_redirects": rules.encode(),
                                         "/_headers": f"/*\n X-Tenant: {host}\n".encode()})


def baton_config(site: Site, folder: Path) -> str:
    return configs.baton_one_site(replace(site, root=folder / "{host}")) + "rule_files = true\n"


def nginx_config(site: Site, folder: Path) -> str:
    """nginx reads no rule files, so it gets all the redirects in one map."""
    pairs = (f"{host}{old} {new};" for host in host_names(site.row)
             for old, new in redirects(site.row, host))
    table = configs.lines("map_hash_max_size 1048576;", "map_hash_bucket_size 256;",
                          "map $host$uri $moved {", *pairs, "}")
    return configs.nginx_tuned(replace(site, root=folder / "$host")).replace(
        "  server {\n", table + configs.lines(
            "  server {", "add_header X-Tenant $host;", "if ($moved) { return 301 $moved; }"))


def measure_server(running: Running, plan: Plan) -> Figures:
    [path] = running.site.row.files()
    requests = [f"{path} {host}" for host in host_names(running.site.row)]
    send_load(running.site, requests, WARM_UP_SECONDS)
    pids = running.pids()
    before = sum(map(processes.cpu_nanoseconds, pids))
    load = send_load(running.site, requests, plan.rounds * plan.seconds)
    used = sum(map(processes.cpu_nanoseconds, pids)) - before
    if load.errors:
        raise BenchError(f"requests failed: {load.errors}")
    return {"CPU µs/request": used / 1000 / load.requests, "p99 ms": load.p99_ms,
            "MiB, PSS": processes.memory_bytes(pids, "Pss") / MIB}


def measure(row: Row, plan: Plan) -> dict[str, Figures]:
    with scratch_folder() as folder:
        progress(f"{row.name}: making tenants")
        plant(row, folder)
        time.sleep(SETTLE_SECONDS)
        servers = [replace(server, config=(lambda site: baton_config(site, folder))
                           if server.kind in (BATON, BASELINE) else
                           (lambda site: nginx_config(site, folder))) for server in plan.servers]
        return replace(plan, servers=servers).on_each_server(
            row, lambda running: measure_server(running, plan))
