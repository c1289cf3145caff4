"""TLS connections cannot move to new workers, so they drain."""

import signal
import time

import pytest

from harness import http2
from harness.load import repeating, wrk
from harness.system import KIB, alive, needs, noise, wait_for, write
from harness.wire import request

ANNOUNCEMENT = (http2.MAX_STREAM_ID, http2.NO_ERROR)


@pytest.fixture
def server(baton):
    return baton.serve_tls(log={"access": "off"})


@pytest.mark.parametrize("verb", ["reload", "upgrade"])
def test_the_next_reply_is_from_the_old_config_and_closes(baton, server, verb):
    connection = server.connect_tls()
    assert "connection" not in connection.get("/f.txt").headers
    server.configure(site={"root": baton.second_root()})
    server.must(verb)
    response = connection.get("/f.txt")
    assert (response.body, response.headers["connection"]) == (b"first", "close")
    assert connection.read_to_end() == b""
    assert server.client("https").get("/f.txt").body == b"second"


@pytest.mark.slow
def test_quiet_connections_get_a_grace_and_then_close_notify(server):
    old = server.worker()
    idle, deaf = server.connect_tls(), server.connect_http2()
    deaf.answers_pings = False
    assert idle.get("/f.txt").status == deaf.get("/f.txt").status == 200
    start = time.monotonic()
    server.reload()
    assert idle.read_to_end() == b""
    assert time.monotonic() - start >= 2.5
    deaf.until_closed()
    assert deaf.goaways == [ANNOUNCEMENT, (1, http2.NO_ERROR)]
    wait_for(lambda: not alive(old), "the old worker to exit")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM], ids=["reload", "quit"])
def test_downloads_finish(server, big, number):
    old = server.worker()
    plain = server.connect_tls(receive_buffer=64 * KIB)
    plain.send(request("/big.bin"))
    assert plain.read_head().status == 200
    connection = server.connect_http2(window=KIB)
    stream = connection.start("/big.bin")
    connection.until(lambda: stream.body)
    server.signal(number)
    connection.until(lambda: len(connection.goaways) == 2)
    assert connection.goaways == [ANNOUNCEMENT, (stream.id, http2.NO_ERROR)]
    connection.grant(len(big), stream)
    assert connection.finish(stream).body == big and plain.read(len(big)) == big, "a body differs"
    connection.until_closed()
    server.close_clients()
    wait_for(lambda: not alive(old), "the old worker to exit")
    assert number == signal.SIGHUP or server.wait() == 0


def test_a_request_that_crosses_the_first_goaway_is_answered(server):
    connection = server.connect_http2()
    assert connection.get("/f.txt").status == 200
    server.reload()
    connection.until(lambda: connection.goaways)
    crossing = connection.start("/f.txt")
    connection.until_closed()
    assert crossing.body == b"first"
    assert connection.goaways == [ANNOUNCEMENT, (crossing.id, http2.NO_ERROR)]


@pytest.mark.slow
@needs("wrk")
def test_fifty_reloads_under_wrk(server):
    with wrk(server, "/f.txt", "-c16", secure=True):
        for _ in range(50):
            server.must("reload")


@pytest.mark.slow
def test_fifty_reloads_under_http2_load(server, root):
    content = noise(20 * KIB)
    write(root / "a.bin", content)
    drained = []

    def load():
        """As a browser does, starts no stream once it has seen a GOAWAY."""
        with http2.Connection(server.tls_port) as connection:
            while not connection.goaways and len(connection.streams) < 400:
                with connection.together():
                    streams = [connection.start("/a.bin") for _ in range(20)]
                connection.until(lambda: all(stream.over for stream in streams))
                assert all(stream.ended and stream.body == content for stream in streams)
            if connection.goaways:
                connection.until_closed()
                drained.append(connection.goaways[-1] == (streams[-1].id, http2.NO_ERROR))

    with repeating(load, load, load):
        for _ in range(50):
            server.must("reload")
    assert drained and all(drained)
