"""What a crowd of handshakes costs a connected visitor, and small replies a large one.

storm: wrk makes a full handshake for each request, while one visitor keeps asking over a connection
that it made before.

among-small: The client reads 2,500 KiB a second and keeps six small replies under way. All have the
same urgency.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from . import files, http2
from .bystander import measure_bystander
from .load import send_load
from .plan import Plan
from .results import Figures
from .rows import CLOSE, Row
from .servers import Running

KIB = 1024
LINK_BYTES_PER_SECOND = 2500 * KIB
SMALL_REPLIES_UNDER_WAY = 6
GIVE_UP_SECONDS = 20

STORM = Row("storm", "A visitor beside 300 clients that reconnect, with an RSA-4096 key",
            files.SMALL, connections=300, tls=True, key="rsa:4096", headers=CLOSE,
            rivals=("nginx-tuned",))
AMONG_SMALL = Row("among-small", "HTTP/2 on a full link: a 300 KiB reply among 100 KiB ones",
                  lambda: {f"/{size}.bin": random.Random(size).randbytes(size * KIB)
                           for size in (100, 300)},
                  tls=True, streams=1, rivals=("nginx-tuned",))


def measure_storm_on(running: Running, seconds: int) -> Figures:
    site, contents = running.site, running.site.row.files()
    with ThreadPoolExecutor(1) as pool:
        visitor = pool.submit(measure_bystander, replace(site, row=replace(site.row, headers=())),
                              contents, seconds + 1)
        time.sleep(0.5)  # The visitor's own handshake is not what is measured.
        load = send_load(site, list(contents), seconds)
        return {**visitor.result(), "handshakes/s": load.requests_per_second}


def measure_storm(row: Row, plan: Plan) -> dict[str, Figures]:
    return plan.on_each_server(
        row, lambda running: measure_storm_on(running, plan.rounds * plan.seconds))


def measure_among_small_on(running: Running) -> Figures:
    """The client reads at the link's pace, and asks for another small file as each one ends."""
    with closing(http2.Connection(running.site, is_distant=True)) as connection:
        connection.request("/100.bin", SMALL_REPLIES_UNDER_WAY)
        [large] = connection.request("/300.bin")
        start, received = time.monotonic(), 0
        while (elapsed := time.monotonic() - start) < GIVE_UP_SECONDS:
            time.sleep(max(0.0, received / LINK_BYTES_PER_SECOND - elapsed))
            frame = connection.next_frame()
            received += frame.body_len
            if "END_STREAM" not in frame.flags:
                continue
            if frame.stream_id == large:
                return {"seconds for the large reply": elapsed}
            connection.request("/100.bin")
    return {"seconds for the large reply": None}


def measure_among_small(row: Row, plan: Plan) -> dict[str, Figures]:
    return plan.on_each_server(row, measure_among_small_on)
