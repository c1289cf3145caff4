"""The sizes and timeouts of [limits]."""

import time

import pytest

from harness.system import KIB, wait_for
from harness.wire import request


def padded(size):
    """A request whose head is just `size` bytes."""
    return request("/f.txt", {"X-Pad": "x" * (size - len(request("/f.txt", {"X-Pad": ""})))})


@pytest.mark.parametrize("setting, size", [(None, 32 * KIB), ("2KiB", 2 * KIB)])
def test_header_size(baton, setting, size):
    server = baton.serve(limits={"header_size": setting})
    connection = server.connect()
    connection.send(padded(size) * 3)
    assert [connection.read_response().status for _ in range(3)] == [200] * 3

    for head, status in ((padded(size + 1), 431),
                         (padded(4 * size)[:-4], 431),
                         (request("/f.txt", {f"X-{n}": "y" for n in range(size // 8)}), 431),
                         (request("/f.txt?" + "x" * size), 414)):
        connection = server.connect()
        connection.send(head)
        assert connection.read_response().status == status
        assert connection.read_to_end() == b""


def test_header_timeout_covers_a_head_that_trickles(baton):
    connection = baton.serve(limits={"header_timeout": "500ms"}).connect()
    connection.send(b"GET /f.txt HTTP/1.1\r\nHost: localhost\r\nX-Slow: ")
    for _ in range(160):
        if connection.readable(within=0.05):
            break
        connection.send(b"x")
    else:
        pytest.fail("each byte renewed the timeout")
    assert connection.read_response().status == 408
    assert connection.read_to_end() == b""


def test_header_timeout_covers_later_requests(baton):
    connection = baton.serve(limits={"header_timeout": "500ms"}).connect()
    connection.send(request("/f.txt") + b"GET /f")
    assert connection.read_response().status == 200
    assert connection.read_response().status == 408


def test_header_timeout_closes_silent_connections_but_not_idle_ones(baton):
    server = baton.serve(limits={"header_timeout": "500ms"})
    idle = server.connect()
    assert idle.get("/f.txt").status == 200
    assert server.connect().read_to_end()[:12] in (b"", b"HTTP/1.1 408")
    assert idle.get("/f.txt").status == 200


def test_a_body_that_never_comes_does_not_hold_the_connection(baton):
    limits = {"header_timeout": "500ms", "idle_timeout": "500ms"}
    connection = baton.serve(limits=limits).connect()
    connection.send(request("/f.txt", {"Content-Length": 100}, "POST"))
    assert connection.read_to_end()[:12] in (b"HTTP/1.1 405", b"HTTP/1.1 408")


@pytest.mark.slow
def test_idle_timeout_counts_from_the_last_reply(baton):
    connection = baton.serve(limits={"idle_timeout": "1s"}).connect()
    for _ in range(15):
        assert connection.get("/f.txt").status == 200
        time.sleep(0.1)
    assert connection.read_to_end() == b""


@pytest.mark.slow
def test_send_timeout_drops_only_the_client_that_stopped_reading(baton, big):
    server = baton.serve(limits={"send_timeout": "1s"})
    stalled, steady = server.download("/big.bin"), server.download("/big.bin")
    for _ in range(50):
        steady.advance(len(big) // 50)
        time.sleep(0.05)
    assert steady.arrives_as(big)
    steady.close()
    wait_for(lambda: server.connections() == 0, "the stalled client to be dropped")
    assert stalled.is_cut_short()


def test_stalled_clients_do_not_delay_others(server, big):
    for _ in range(10):
        server.download("/big.bin")
        server.connect().send(b"GET /f")
    assert server.get("/f.txt").body == b"first"


def test_a_full_worker_takes_no_more_and_recovers(baton, big):
    server = baton.serve(limits={"connections": 16})
    downloads = [server.download("/big.bin") for _ in range(16)]
    extra = server.connect()
    extra.send(request("/f.txt", {"Connection": "close"}))
    if extra.readable(within=0.3):  # It may be turned away, or left in the queue.
        assert extra.read_to_end(allow_reset=True)[:12] in (b"", b"HTTP/1.1 503")
    assert downloads[0].arrives_as(big)
    for download in downloads:
        download.abort()
    wait_for(lambda: server.connections() <= 1, "the worker to notice")
    assert server.get("/f.txt").body == b"first"
