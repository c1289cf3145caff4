"""The HTTP/3 scenarios that have no counterpart over TCP.

In h3-lossy, a relay drops and delays the packets.
"""

import time
from contextlib import closing

from rig import http3
from rig.relay import relay

from . import files
from .console import BenchError
from .load import http3_arguments
from .plan import Plan
from .results import Figures
from .rows import HTTP3_PEERS, Row
from .servers import Running

DELAY_SECONDS = 0.025
LOSS = 0.02
RELOADS = 100
UPGRADES = 20
GAP_SECONDS = 0.05

LOSSY = Row("h3-lossy", f"HTTP/3, a download with {LOSS:.0%} loss each way and a round trip of "
            f"{2000 * DELAY_SECONDS:.0f} ms", files.VIDEO, connections=1, streams=1, tls=True,
            http3=True, rivals=HTTP3_PEERS)
CHANGES = Row("h3-changes", f"{RELOADS} reloads and {UPGRADES} upgrades under 16 HTTP/3 "
              "connections of 4 streams", files.SMALL, connections=16, streams=4, tls=True,
              http3=True, workers=2, rivals=())


def download(running: Running, contents: files.Contents, seconds: int) -> Figures:
    """The download ends after `seconds`, which include the handshake."""
    [(path, file)] = contents.items()
    body = bytearray()
    with (relay(running.site.port, DELAY_SECONDS, LOSS) as port,
          closing(http3.Client(port)) as client):
        start = time.monotonic()
        client.open_control_stream()
        client.ask(path)
        while len(body) < len(file) and time.monotonic() < start + seconds:
            if (event := client.next_event()).kind == "data":
                body += event.payload
        elapsed = time.monotonic() - start
    if not file.startswith(body):
        raise BenchError(f"{path} differs from the file")
    return {"Mbit/s": len(body) * 8 / elapsed / 1e6, "seconds": elapsed}


def measure_lossy(row: Row, plan: Plan) -> dict[str, Figures]:
    contents = row.files()
    return plan.on_each_server(row, lambda running: download(running, contents, plan.hold_seconds))


def measure_changes(running: Running, contents: files.Contents) -> Figures:
    with http3.load(running.site.port, *http3_arguments(running.site, list(contents))) as counts:
        for _ in range(UPGRADES):
            for verb in ["reload"] * (RELOADS // UPGRADES) + ["upgrade"]:
                running.command(verb)
                time.sleep(GAP_SECONDS)
    if counts.failed:
        raise BenchError(f"{counts.succeeded} requests succeeded; these failed: {counts.failures}")
    return {"requests": counts.succeeded, "failed": counts.failed,
            "refused and repeated": counts.repeated, "connections": counts.connections,
            "p99 ms": counts.p99_microseconds / 1000}
