"""When workers are replaced, plain connections move to the new ones, and TLS ones drain."""

import signal
import time

import pytest

from harness import http2
from harness.load import repeating, wrk
from harness.system import KIB, alive, free_port, needs, noise, wait_for, write
from harness.wire import request

ANNOUNCEMENT = (http2.MAX_STREAM_ID, http2.NO_ERROR)


@pytest.fixture
def server(baton):
    return baton.serve_tls(log={"access": "off"})


@pytest.fixture
def second(baton):
    """The change of settings after which /f.txt holds "second"."""
    return {"site": {"root": baton.second_root()}}


def test_open_connections_get_the_new_config_on_their_next_request(baton, second):
    server = baton.serve(workers=2)
    old = server.workers()
    used = [server.connect() for _ in range(20)]
    unused = [server.connect() for _ in range(5)]
    for connection in used:
        assert connection.get("/f.txt").body == b"first"
    server.upgrade(**second)
    for connection in used + unused:
        response = connection.get("/f.txt")
        assert (response.body, response.headers.get("connection")) == (b"second", None)
    wait_for(lambda: not old & server.workers(), "the old workers to exit")


def test_a_connection_moves_to_the_site_of_its_address(baton):
    sites = [{"listen": [f"127.0.0.1:{free_port()}"]}, {"root": baton.second_root()}]
    server = baton.serve(site=sites)
    connections = [server.connect(port) for port in server.ports(2)]
    before = [connection.get("/f.txt").body for connection in connections]
    server.upgrade(site=sites[::-1])
    assert sorted(before) == [b"first", b"second"]
    assert [connection.get("/f.txt").body for connection in connections] == before


def test_half_a_request_moves_with_its_connection(server, second):
    old = server.worker()
    connection = server.connect()
    head = request("/f.txt", {"Range": "bytes=0-2"})
    connection.send(request("/f.txt") + head[:-7])
    assert connection.read_response().body == b"first"
    server.upgrade()
    server.upgrade(**second)
    wait_for(lambda: not alive(old), "the old worker to exit")
    connection.send(head[-7:])
    assert connection.read_response().body == b"sec"


def test_half_a_body_is_not_taken_for_a_request(server, second):
    connection = server.connect()
    body = b"x" * 10 + request("/missing")
    connection.send(request("/f.txt", {"Content-Length": len(body)}, "POST") + body[:10])
    wait_for(lambda: server.connections() == 1, "the connection to be accepted")
    server.upgrade(**second)
    connection.send(body[10:])
    assert connection.read_response().status == 405
    assert connection.get("/f.txt").body == b"second"


def test_a_download_finishes_on_the_old_worker_and_then_moves(server, big, second):
    old = server.worker()
    download = server.download("/big.bin", queued=request("/f.txt"))
    server.upgrade(**second)
    states = {worker.pid: (worker.state, worker.connections) for worker in server.status().workers}
    assert states.pop(old) == ("draining", 1)
    assert list(states.values()) == [("serving", 0)]

    assert download.arrives_as(big)
    assert download.read_response().body in (b"first", b"second")
    assert download.get("/f.txt").body == b"second"
    wait_for(lambda: not alive(old), "the old worker to exit")


def test_drain_timeout_bounds_an_old_worker(baton, big):
    server = baton.serve(limits={"drain_timeout": "300ms"})
    old = server.worker()
    download = server.download("/big.bin")
    server.upgrade()
    wait_for(lambda: not alive(old), "the old worker to give up")
    assert download.is_cut_short()


def test_pipelining_clients_lose_nothing(baton, root):
    for n in range(10):
        write(root / str(n), str(n) * 10**(n % 6))
    server = baton.serve(workers=2, log={"access": "off"})

    def batches(connection):
        def batch():
            connection.send(b"".join(request(f"/{n}") for n in range(10)))
            for n in range(10):
                assert connection.read_response().body.count(b"%d" % n) == 10**(n % 6)
        return batch

    with repeating(*(batches(server.connect()) for _ in range(3))):
        for _ in range(10):
            server.upgrade()


@pytest.mark.parametrize("verb, change", [("reload", {"workers": 2}), ("upgrade", {})])
def test_the_next_tls_reply_is_from_the_old_config_and_closes(server, second, verb, change):
    connection = server.connect_tls()
    assert "connection" not in connection.get("/f.txt").headers
    server.configure(**second, **change)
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
    server.upgrade()
    assert idle.read_to_end() == b""
    assert time.monotonic() - start >= 2.5
    deaf.until_closed()
    assert deaf.goaways == [ANNOUNCEMENT, (1, http2.NO_ERROR)]
    wait_for(lambda: not alive(old), "the old worker to exit")


@pytest.mark.parametrize("number", [signal.SIGUSR2, signal.SIGTERM], ids=["upgrade", "quit"])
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
    assert number == signal.SIGUSR2 or server.wait() == 0


def test_a_request_that_crosses_the_first_goaway_is_answered(server):
    connection = server.connect_http2()
    assert connection.get("/f.txt").status == 200
    server.upgrade()
    connection.until(lambda: connection.goaways)
    crossing = connection.start("/f.txt")
    connection.until_closed()
    assert crossing.body == b"first"
    assert connection.goaways == [ANNOUNCEMENT, (crossing.id, http2.NO_ERROR)]


@pytest.mark.slow
@pytest.mark.at_scale
@needs("wrk")
def test_twenty_upgrades_under_wrk(server):
    with wrk(server, "/f.txt", "-c16", secure=True):
        for _ in range(20):
            server.upgrade()


@pytest.mark.slow
@pytest.mark.at_scale
def test_twenty_upgrades_under_http2_load(server, root):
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
        for _ in range(20):
            server.upgrade()
    assert drained and all(drained)
