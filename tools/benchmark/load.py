"""Sending load with wrk, h2load or http3-client, and reading their results."""

import json
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rig import http3

from . import tls
from .configs import Site
from .console import BenchError
from .processes import run

WRK_SCRIPT = Path(__file__).with_name("wrk.lua")
GRACE_SECONDS = 30


@dataclass(frozen=True)
class Load:
    requests: int
    requests_per_second: float
    p99_ms: float | None
    errors: dict[str, int]  # by kind; only kinds that occurred


def send_load(site: Site, paths: Sequence[str], seconds: int) -> Load:
    if site.row.http3:
        return http3_load(site, paths, seconds)
    if site.row.full_handshakes:
        return full_handshakes(site, paths, seconds)
    if site.row.streams:
        return h2load(site, paths, f"-D{seconds}", seconds + GRACE_SECONDS)
    return wrk(site, paths, seconds + site.row.ramp_seconds)


def header_flags(site: Site) -> list[str]:
    return [word for header in site.row.headers for word in ("-H", header)]


def occurred(errors: dict[str, int]) -> dict[str, int]:
    return {kind: count for kind, count in errors.items() if count}


def wrk(site: Site, paths: Sequence[str], seconds: int) -> Load:
    row = site.row
    path_list = site.folder / "paths.txt"
    path_list.write_text("\n".join(paths))
    output = run(["env", f"OPENSSL_CONF={tls.write_client_config(site.folder)}",
                  "wrk", "-t1", f"-c{row.connections}", f"-d{seconds}s", "--timeout=10s",
                  "-s", str(WRK_SCRIPT), *header_flags(site), site.url + paths[0].split()[0],
                  "--", str(path_list), str(row.pipeline)], timeout=seconds + GRACE_SECONDS)
    result = json.loads(output.splitlines()[-1])
    if row.status >= 400:  # wrk counts these as errors.
        result["errors"]["status"] -= result["requests"]
    # wrk times whole batches, then corrects for stalls as if each were a single request.
    p99_ms = result["p99"] / 1000 if row.pipeline == 1 else None
    return Load(result["requests"], result["requests"] / result["microseconds"] * 1e6, p99_ms,
                occurred(result["errors"]))


def full_handshakes(site: Site, paths: Sequence[str], seconds: int) -> Load:
    """Both tools resume their TLS session on reconnecting, so each batch is a new process."""
    batches: list[Load] = []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        batches.append(h2load(site, paths, f"-n{site.row.connections}", GRACE_SECONDS))
    requests = sum(batch.requests for batch in batches)
    errors = sum((Counter(batch.errors) for batch in batches), Counter[str]())
    busy = sum(batch.requests / batch.requests_per_second for batch in batches if batch.requests)
    # h2load's request times leave out the handshake, so there is no p99.
    return Load(requests, requests / busy if busy else 0, None, dict(errors))


def h2load(site: Site, paths: Sequence[str], length_flag: str, timeout: int) -> Load:
    row = site.row
    protocol = "h2" if row.streams else "http/1.1"
    log = site.folder / "h2load.log"
    log.unlink(missing_ok=True)
    output = run(["h2load", "-t1", f"-c{row.connections}", f"-m{row.streams or 1}", length_flag,
                  f"--npn-list={protocol}", f"--tls13-ciphers={tls.CIPHER}",
                  f"--groups={tls.GROUP}", f"--log-file={log}", *header_flags(site),
                  *(site.url + path for path in paths)], timeout=timeout).decode()
    for expected in (f"Cipher: {tls.CIPHER}", f"Temp Key: {tls.GROUP}", f"protocol: {protocol}"):
        if expected not in output:
            raise BenchError(f"h2load did not report '{expected}'\n{output}")
    errors = {kind: int(h2load_figure(output, kind))
              for kind in ("errored", "timeout", "2xx", "3xx", "4xx", "5xx")}
    del errors[f"{row.status // 100}xx"]
    requests = int(h2load_figure(output, "done"))
    # h2load's own rate leaves out replies with an error status.
    rate = requests / int(length_flag[2:]) if row.status >= 400 else h2load_figure(output, "req/s")
    return Load(requests, rate, h2load_p99_ms(log), occurred(errors))


def h2load_figure(output: str, label: str) -> float:
    match = re.search(rf"([\d.]+) {label}\b", output)
    if match is None:
        raise BenchError(f"h2load printed no figure for '{label}'\n{output}")
    return float(match[1])


def h2load_p99_ms(log: Path) -> float | None:
    with log.open("rb") as lines:
        times = sorted(int(line.split()[2]) for line in lines)
    return times[len(times) * 99 // 100] / 1000 if times else None


def http3_arguments(site: Site, paths: Sequence[str]) -> list[str]:
    """The files of a row are all of one size."""
    row = site.row
    manner = ["--reconnect"] if row.full_handshakes else [f"--header={h}" for h in row.headers]
    expected = (f"--status={row.status}" if row.target else
                f"--length={(site.root / paths[0][1:]).stat().st_size}")
    return [f"--connections={row.connections}", f"--streams={row.streams}", *manner, expected,
            *paths]


def http3_load(site: Site, paths: Sequence[str], seconds: int) -> Load:
    command = http3.load_command(site.port, f"--seconds={seconds}", *http3_arguments(site, paths))
    counts = http3.counts_in(run(command, timeout=seconds + GRACE_SECONDS))
    return Load(counts.succeeded, counts.succeeded / counts.microseconds * 1e6,
                counts.p99_microseconds / 1000, counts.failures)
