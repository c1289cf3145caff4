"""Crowds of honest clients that read a large file slowly, or pause.

viewers: Each reads a 64 MiB file frame by frame at its pace, for 10 s after the last has joined.
Windows are wide open, segments are 1,460 bytes, and receive buffers are small. A viewer is cut if
its stream or connection ends before the answer to a last PING. "Slowest" shows whether the pace was
kept.

paused: The same sockets read the head and pause for 10 s. The server must still hold each, and the
next 128 KiB must be right.
"""

import heapq
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPException, HTTPResponse
from typing import Any

from rig.http2 import frames

from . import files, http2, processes
from .configs import Site
from .console import BenchError
from .plan import Plan
from .results import Figures
from .rows import Row
from .servers import Running
from .verify import connect_tls

BYTES_PER_SECOND = 20_000
JOIN_SECONDS = 120
JOINING_AT_ONCE = 50  # One by one, each handshake would wait for a turn of a busy server.
MIB = 1024 * 1024
CHECKED_BYTES = 128 * 1024

# `sendfile` leaves tuned nginx its default buffers, which are the smaller ones.
VIEWERS = Row("viewers", "4,000 HTTP/2 viewers at 20 KB/s", files.VIDEO, connections=4000,
              streams=1, tls=True, sendfile=True, rivals=("nginx-tuned",))
PAUSED = Row("paused", "1,500 HTTPS/1.1 downloads that pause", files.VIDEO, connections=1500,
             tls=True, sendfile=True, rivals=("nginx-tuned",))


class Viewer:
    def __init__(self, site: Site, path: str) -> None:
        self.connection = http2.Connection(site, is_distant=True)
        self.connection.request(path)
        self.started = time.monotonic()
        self.received = 0
        self.is_cut = False

    @property
    def due(self) -> float:
        return self.started + self.received / BYTES_PER_SECOND

    def __lt__(self, other: "Viewer") -> bool:
        return self.due < other.due

    def read_frame(self) -> Any:
        try:
            frame = self.connection.next_frame()
        except OSError:
            self.is_cut = True
            return None
        if isinstance(frame, frames.DataFrame):
            self.received += len(frame.data)
        # The video is far longer than the run, so any end of the stream is too early.
        if isinstance(frame, frames.RstStreamFrame) or "END_STREAM" in frame.flags:
            self.is_cut = True
        return frame

    def catch_up(self) -> None:
        """A reset may still be queued behind the video. It comes before the answer to a PING."""
        try:
            self.connection.put(frames.PingFrame(0, bytes(8)))
        except OSError:
            self.is_cut = True
        while not self.is_cut and (frame := self.read_frame()):
            if isinstance(frame, frames.PingFrame) and "ACK" in frame.flags:
                return


def read_what_is_due(watching: list[Viewer]) -> None:
    """`watching` is a heap. Those that are cut leave it."""
    now = time.monotonic()
    while watching and watching[0].due <= now:
        viewer = heapq.heappop(watching)
        viewer.read_frame()
        if not viewer.is_cut:
            heapq.heappush(watching, viewer)


def memory_figures(running: Running) -> Figures:
    pids = running.pids()
    return {"MiB, PSS": processes.memory_bytes(pids, "Pss") / MIB,
            "worker's peak MiB": max(map(processes.peak_memory_bytes, pids[1:])) / MIB,
            "kernel TCP MiB": processes.tcp_memory_bytes() / MIB}


def watch(running: Running, path: str, seconds: int) -> Figures:
    viewers: list[Viewer] = []
    watching: list[Viewer] = []
    with ExitStack() as stack, ThreadPoolExecutor(JOINING_AT_ONCE) as pool:
        deadline = time.monotonic() + JOIN_SECONDS
        while len(viewers) < running.site.row.connections:
            if time.monotonic() > deadline:
                raise BenchError(f"only {len(viewers)} viewers could join in {JOIN_SECONDS} s")
            count = min(JOINING_AT_ONCE, running.site.row.connections - len(viewers))
            for viewer in pool.map(Viewer, [running.site] * count, [path] * count):
                stack.callback(viewer.connection.close)
                viewers.append(viewer)
                heapq.heappush(watching, viewer)
            read_what_is_due(watching)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            read_what_is_due(watching)
            time.sleep(0.005)
        now = time.monotonic()
        slowest = min((viewer.received / (now - viewer.started) for viewer in watching), default=0)
        memory = memory_figures(running)
        for viewer in watching:
            viewer.catch_up()
            viewer.connection.close()
    return {"viewers": len(viewers), "cut": sum(viewer.is_cut for viewer in viewers),
            "slowest KB/s": slowest / 1000, **memory}


def start_download(stack: ExitStack, site: Site, path: str) -> HTTPResponse:
    connection = stack.enter_context(connect_tls(site, "http/1.1", is_distant=True))
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    reply = stack.enter_context(closing(HTTPResponse(connection)))
    reply.begin()
    return reply


def goes_on(reply: HTTPResponse, expected: bytes) -> bool:
    try:
        return reply.read(len(expected)) == expected
    except (OSError, HTTPException):
        return False


def pause(running: Running, path: str, expected: bytes, seconds: int) -> Figures:
    site = running.site
    with ExitStack() as stack, ThreadPoolExecutor(JOINING_AT_ONCE) as pool:
        replies = list(pool.map(lambda _: start_download(stack, site, path),
                                range(site.row.connections)))
        time.sleep(seconds)
        memory = memory_figures(running)
        # The kernel goes on sending what it holds after a close, so reading alone would miss one.
        held = sum(processes.connection_count(pid, site.port) for pid in running.pids())
        resumed = sum(pool.map(lambda reply: goes_on(reply, expected), replies))
    return {"downloads": len(replies), "cut": len(replies) - min(held, resumed), **memory}


def measure_viewers(row: Row, plan: Plan) -> dict[str, Figures]:
    [path] = row.files()
    return plan.on_each_server(row, lambda running: watch(running, path, plan.hold_seconds))


def measure_paused(row: Row, plan: Plan) -> dict[str, Figures]:
    [(path, file)] = row.files().items()
    return plan.on_each_server(
        row, lambda running: pause(running, path, file[:CHECKED_BYTES], plan.hold_seconds))
