"""No stream and no handshake holds up the others, and one client's fault costs only that client."""

import contextlib
import os
import resource
import signal
import ssl

import pytest

from harness import tls
from harness.browser import chromium, report
from harness.certificates import issue
from harness.system import KIB, MIB, SANITIZED, needs, noise, proc_status, wait_for, write
from harness.wire import request

CHROMIUMS_WINDOW = 6 * MIB


@pytest.fixture
def server(baton):
    return baton.serve_tls()


@pytest.mark.parametrize("size", [300 * KIB, 3 * MIB])
@pytest.mark.parametrize("own, others, least_share", [
    ("u=1", "u=3, i", 0.5), ("u=3", "u=3", 0.2), ("u=7", "u=0", 0.1), ("u=7, i", "u=0, i", 0.1)])
def test_a_large_reply_gets_its_share_among_endless_small_ones(server, root, size, own, others,
                                                               least_share):
    write(root / "small.bin", noise(100 * KIB))
    write(root / "large.bin", noise(size))
    connection = server.connect_http2(shared_window=0)
    with connection.together():
        small = [connection.start("/small.bin", {"Priority": others}) for _ in range(6)]
        large = connection.start("/large.bin", {"Priority": own})
    granted = 0
    while not large.over:
        connection.grant(64 * KIB)
        granted += 64 * KIB
        connection.sync()
        small = [connection.start("/small.bin", {"Priority": others}) if stream.over else stream
                 for stream in small]
        assert granted <= size / least_share + 600 * KIB


def test_every_stream_moves_beside_an_urgent_download(server, big):
    connection = server.connect_http2(receive_buffer=64 * KIB)
    with connection.together():
        urgent = connection.start("/big.bin", {"Priority": "u=0"})
        others = [connection.start("/big.bin", {"Priority": f"u={1 + n % 7}"}) for n in range(20)]
    connection.until(lambda: all(stream.body for stream in others))
    assert MIB < len(urgent.body) < 2 * MIB


def test_a_client_may_cancel_many_requests_between_replies(server):
    connection, other = server.connect_http2(), server.connect()
    for _ in range(30):
        for _ in range(100):
            with connection.together():
                connection.cancel(connection.start("/f.txt"))
            assert other.get("/f.txt").status == 200  # By now the worker has read it.
        assert connection.get("/f.txt").body == b"first"


def client_hello():
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.context().wrap_bio(incoming, outgoing).do_handshake()
    return outgoing.read()


def test_a_request_does_not_wait_behind_a_crowd_of_handshakes(baton, folder):
    server = baton.serve_tls(site=issue(key="rsa").save(folder / "rsa"))
    visitor = server.connect()
    crowd = [server.connect(server.tls_port) for _ in range(200)]
    wait_for(lambda: server.connections() == len(crowd) + 1, "all to be accepted")
    hello, worker = client_hello(), server.worker()
    os.kill(worker, signal.SIGSTOP)
    for connection in crowd:
        connection.send(hello)
    visitor.send(request("/f.txt"))
    os.kill(worker, signal.SIGCONT)
    assert visitor.read_response().body == b"first"
    os.kill(worker, signal.SIGSTOP)
    answered = sum(connection.readable(0) for connection in crowd)
    os.kill(worker, signal.SIGCONT)
    assert answered < len(crowd)
    assert all(connection.read_some() for connection in crowd)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers have their own allocator")
def test_a_worker_outlives_handshakes_that_find_no_memory(server):
    visitor, worker = server.connect_tls(), server.worker()
    assert visitor.get("/f.txt").status == 200
    crowd = [server.connect(server.tls_port) for _ in range(300)]
    wait_for(lambda: server.connections() == len(crowd) + 1, "all to be accepted")
    used = int(proc_status(worker, "VmData")[0]) * KIB
    resource.prlimit(worker, resource.RLIMIT_DATA, (used + MIB, resource.RLIM_INFINITY))
    hello = client_hello()
    for connection in crowd:
        connection.send(hello)
    assert all(connection.readable(10) for connection in crowd)
    resource.prlimit(worker, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    assert visitor.get("/f.txt").body == b"first"
    assert server.connections() < len(crowd)


def test_chromium_gets_one_goaway_once_no_stream_is_open(server, root):
    write(root / "a.bin", noise(100 * KIB))
    connection = server.connect_http2(window=CHROMIUMS_WINDOW, shared_window=0)
    stream = connection.start("/a.bin")
    connection.until(lambda: stream.body)
    server.upgrade()
    connection.sync()
    assert not connection.goaways
    connection.grant(MIB)
    connection.until_closed()
    assert stream.ended and connection.goaways == [(stream.id, 0)]


@needs("chromium")
@pytest.mark.slow
@pytest.mark.at_scale
def test_chromium_loses_no_request_to_upgrades(server, root):
    write(root / "page.html", """<script type="module">
        let failures = 0, isOver = false;
        const ask = () => fetch('/f.txt', {cache: 'no-store'}).then(reply => reply.text())
            .then(text => isOver ||= text == 'over', () => failures++);
        while (!isOver) await Promise.all(Array.from({length: 10}, ask));
        fetch('/report?' + failures);</script>""")
    with chromium(server, server.tls_url("/page.html")):
        wait_for(lambda: "GET /f.txt" in server.stdout(), "the page to start", timeout=60)
        for _ in range(40):
            server.upgrade()
        write(root / "f.txt", "over")
        assert report(server) == "0"
