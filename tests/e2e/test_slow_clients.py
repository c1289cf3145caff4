"""Slow and paused downloads cost almost no memory, so none is closed to make room."""

import os

import pytest

from harness import tls
from harness.status import metrics, status_listener
from harness.system import KIB, MIB, noise, write
from harness.wire import request

CLIENTS = 300
SIZE = 512 * KIB
# Under 14 KiB for each client. A buffer that each kept filled would be far past it.
LIMITS = {"buffer_memory": "4MiB"}
SMALL_WINDOW = {"receive_buffer": 16 * KIB, "segment_size": 1400}


class Http1Viewer:
    def __init__(self, connection, path):
        self._connection = connection
        connection.send(request(path))
        self._size = int(connection.read_head().headers["content-length"])
        self._body = b""

    def read(self, size):
        self._body += self._connection.read(size)

    def finish(self):
        self.read(self._size - len(self._body))
        return self._body


class Http2Viewer:
    def __init__(self, connection, path):
        self._connection, self._stream = connection, connection.start(path)
        connection.until(lambda: self._stream.status)

    def read(self, size):
        wanted = len(self._stream.body) + size
        self._connection.until(lambda: len(self._stream.body) >= wanted)

    def finish(self):
        if self._stream.window < SIZE:
            self._connection.grant(SIZE, self._stream)
        return self._connection.finish(self._stream).body


SHARED_TLS = tls.context()
VIEWERS = {
    "http1": lambda s, path: Http1Viewer(s.connect(**SMALL_WINDOW), path),
    "https": lambda s, path: Http1Viewer(s.connect_tls(tls=SHARED_TLS, **SMALL_WINDOW), path),
    "http2": lambda s, path: Http2Viewer(s.connect_http2(**SMALL_WINDOW), path),
    "http2 by its window": lambda s, path: Http2Viewer(s.connect_http2(window=64 * KIB), path),
}


def closes(server):
    return sum(n for name, n in metrics(server).items() if name.startswith("baton_closed_"))


@pytest.mark.slow
@pytest.mark.parametrize("viewer", VIEWERS)
def test_many_slow_and_paused_downloads_are_all_kept(baton, root, viewer):
    content = write(root / "video.mp4", noise(SIZE)).read_bytes()
    server = baton.serve_tls(limits=LIMITS, status=status_listener())
    viewers = [VIEWERS[viewer](server, "/video.mp4") for _ in range(CLIENTS)]
    for _ in range(2):
        for each in viewers[::2]:
            each.read(16 * KIB)
    assert closes(server) == 0
    assert all(each.finish() == content for each in viewers)


@pytest.mark.parametrize("viewer", VIEWERS)
def test_a_paused_download_outlasts_those_that_hold_the_memory(baton, root, viewer):
    content = write(root / "video.mp4", noise(SIZE)).read_bytes()
    server = baton.serve_tls(limits={"buffer_memory": "1MiB"})
    paused = VIEWERS[viewer](server, "/video.mp4")
    for _ in range(100):
        server.connect().send(b"GET / HTTP/1.1\r\nX-Pad: " + b"x" * (30 * KIB))
    server.wait_for_error("(memory_limit)")
    # The download stays paused until the worker has read all those heads, and closed enough.
    for _ in range(3):
        assert server.get("/f.txt").status == 200
    assert paused.finish() == content


@pytest.mark.slow
def test_a_paused_download_outlasts_slow_clients_of_compressed_files(baton, root, big):
    for number in range(20):
        write(root / f"{number}.json", os.urandom(MIB // 2).hex())
    server = baton.serve(limits={"buffer_memory": "8MiB", "cache_size": "1MiB"})
    paused = server.download("/big.bin")
    for number in range(20):
        connection = server.connect(**SMALL_WINDOW)
        connection.send(request(f"/{number}.json", {"Accept-Encoding": "gzip"}))
        assert connection.read_head().status == 200
    assert paused.arrives_as(big)
