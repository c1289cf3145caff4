"""At the connection and descriptor limits, the server sheds what is idle or stalled."""

import os
import time

import pytest

from harness.status import metrics, status_listener
from harness.system import MIB, needs, sparse, wait_for
from harness.usage import cpu_ticks
from harness.wire import request

LIMIT = 8
# Each kind of complaint is made ten times a minute at most.
MOST_LOG_LINES = 40


def with_descriptors(count):
    return {"prefix": ["prlimit", f"--nofile={count}:{count}"]}


def ask(server, path="/f.txt"):
    connection = server.connect(receive_buffer=4096)
    connection.send(request(path))
    return connection


def test_the_longest_idle_connection_makes_way(baton):
    server = baton.serve(limits={"connections": LIMIT}, status=status_listener())
    oldest, *others = [server.connect() for _ in range(LIMIT)]
    for connection in (oldest, *others):
        assert connection.get("/f.txt").status == 200
    assert server.connect().get("/f.txt").body == b"first"
    assert oldest.read_to_end(allow_reset=True) == b""
    for connection in others:
        assert connection.get("/f.txt").status == 200
    assert metrics(server)["baton_evicted_connections_total"] >= 1


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\nHo"], ids=["silent", "unfinished"])
def test_connections_without_a_whole_request_make_way(baton, sent):
    server = baton.serve(limits={"connections": LIMIT, "header_timeout": "1h"})
    for _ in range(2 * LIMIT):
        server.connect().send(sent)
    assert server.get("/f.txt").body == b"first"


def test_an_idle_connection_goes_before_a_download(baton, big):
    server = baton.serve(limits={"connections": 2})
    download, idle = server.download("/big.bin"), server.connect()
    assert idle.get("/f.txt").status == 200
    assert server.get("/f.txt").body == b"first"
    assert download.arrives_as(big)


@pytest.mark.slow
def test_a_stalled_download_makes_way_and_the_wait_does_not_spin(baton, big):
    server = baton.serve(limits={"connections": 2, "send_timeout": "1h"})
    stalled, moving = server.download("/big.bin"), server.download("/big.bin")
    worker = server.worker()
    ticks, start = cpu_ticks(worker), time.monotonic()
    newcomer = ask(server)
    wait_for(lambda: moving.advance(16384) or newcomer.readable(0), "the newcomer to get in")
    assert (cpu_ticks(worker) - ticks) / os.sysconf("SC_CLK_TCK") < (time.monotonic() - start) / 4
    assert newcomer.read_response().body == b"first"
    assert stalled.is_cut_short()
    assert moving.arrives_as(big)


@needs("prlimit")
def test_a_hundred_clients_are_served_with_64_descriptors(baton):
    server = baton.serve(launch=with_descriptors(64))
    clients = [ask(server) for _ in range(100)]
    statuses = [connection.read_response().status for connection in clients]
    assert statuses == [200] * 100, "connections used up the descriptors kept for files"
    assert len(server.stderr().splitlines()) < MOST_LOG_LINES


@needs("prlimit")
@pytest.mark.slow
def test_running_out_of_descriptors_is_a_503_and_passes(baton, root):
    for number in range(100):
        sparse(root / f"{number}.bin", 32 * MIB)
    server = baton.serve(launch=with_descriptors(64))
    clients = [ask(server, f"/{number}.bin") for number in range(100)]
    refusals = 0
    for connection in clients[:30]:
        head = connection.read_head()
        assert head.status in (200, 503)
        if head.status == 503:
            refusals += 1
            assert head.headers["cache-control"] == "no-store" and "retry-after" in head.headers
    assert refusals > 0
    for connection in clients:
        connection.abort()
    wait_for(lambda: server.get("/99.bin", {"Range": "bytes=0-0"}).status == 206, "recovery")
    assert len(server.stderr().splitlines()) < MOST_LOG_LINES
