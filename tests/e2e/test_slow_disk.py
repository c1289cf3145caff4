"""A disk that stalls or fails affects only the requests that need it."""

import contextlib

import pytest

from harness.slow_disk import SlowDisk
from harness.system import KIB, MIB, noise, wait_for, write
from harness.trees import SIZES
from harness.usage import helper_wakeups
from harness.wire import request

SMALL = noise(4 * KIB)
LARGE = noise(2 * MIB)
# Past the size up to which a tag is a hash of the whole file, so its body is read as it is sent.
HUGE_SIZE = 17 * MIB
MORE_THAN_THE_POOL = 300


@pytest.fixture(params=["fuse", "overlay"])
def disk(request, folder):
    with contextlib.ExitStack() as stack:
        disk = stack.enter_context(SlowDisk(folder / "disk").mounted())
        for name, content in {"small": SMALL, "large": LARGE, "warm": b"warm"}.items():
            write(disk.files / name, content)
        yield stack.enter_context(disk.under_overlay()) if request.param == "overlay" else disk


@pytest.fixture
def serve(disk, baton):
    """Starts a server that has the disk under /slow/."""
    def start(**settings):
        route = {"path": "/slow/**", "root": disk.root}
        return baton.serve_tls(site={"route": [route]}, **settings)
    return start


def ask(connection, path):
    connection.send(request(path))
    return connection


def ask_for_many_cold_files(server, disk):
    for number in range(MORE_THAN_THE_POOL):
        write(disk.files / f"{number}.txt", str(number))
    return [ask(server.connect(), f"/slow/{number}.txt") for number in range(MORE_THAN_THE_POOL)]


def assert_others_are_served(server):
    for protocol in ("http1", "https", "http2"):
        client = server.client(protocol)
        assert client.get("/f.txt").body == b"first"
        assert client.get("/slow/warm").body == b"warm"


def test_others_are_served_while_cold_files_wait(serve, disk):
    server = serve()
    assert_others_are_served(server)
    with disk.stalled():
        waiting = [(ask(connect(), f"/slow/{name}"), content)
                   for connect in (server.connect, server.connect_tls)
                   for name, content in (("small", SMALL), ("large", LARGE))]
        disk.wait_for_readers(2)
        assert_others_are_served(server)
    assert all(connection.read_response().body == content for connection, content in waiting)


def test_a_stream_that_waits_for_the_disk_holds_up_no_other(serve, disk):
    content = write(disk.files / "huge", noise(HUGE_SIZE)).read_bytes()
    connection = serve().connect_http2(window=64 * KIB)
    download = connection.start("/slow/huge")
    connection.until(lambda: download.window == 0)
    with disk.stalled():
        connection.grant(HUGE_SIZE, download)
        wait_for(lambda: connection.sync() or disk.readers(), "a read to be held")
        assert connection.get("/f.txt").body == b"first"
    assert (connection.finish(download).body == content) is True


@pytest.mark.parametrize("connect", ["connect", "connect_tls"])
def test_others_are_served_while_a_download_waits(serve, disk, connect):
    content = write(disk.files / "huge", noise(HUGE_SIZE)).read_bytes()
    server = serve()
    assert_others_are_served(server)
    download = ask(getattr(server, connect)(receive_buffer=256 * KIB), "/slow/huge")
    assert download.read_head().status == 200
    body = bytearray()

    def reaches_the_gate():
        while download.readable(0.02) and not disk.readers():
            body.extend(download.read_some())
        return disk.readers()

    with disk.stalled():
        wait_for(reaches_the_gate, "the download to wait for the disk")
        assert_others_are_served(server)
    intact = body + download.read(HUGE_SIZE - len(body)) == content
    assert intact


def test_a_stream_that_waits_does_not_hold_up_its_connection(serve, disk):
    connection = serve().connect_http2()
    with disk.stalled():
        cold = connection.start("/slow/large")
        disk.wait_for_readers()
        assert connection.get("/f.txt").body == b"first"
    assert connection.finish(cold).body == LARGE


def test_a_cold_start_with_more_requests_than_the_pool_fails_nobody(serve, disk):
    server = serve()
    assert_others_are_served(server)
    with disk.stalled():
        waiting = ask_for_many_cold_files(server, disk)
        disk.wait_for_readers(16)
        assert_others_are_served(server)
    for number, connection in enumerate(waiting):
        assert connection.read_response().body == str(number).encode()


def test_a_stalled_disk_does_not_hold_up_cold_files_on_another(serve, disk, root):
    server = serve()
    write(root / "large", LARGE)
    with disk.stalled():
        ask_for_many_cold_files(server, disk)
        disk.wait_for_readers(16)
        assert ask(server.connect(), "/large").read_head().status == 200


def test_a_request_that_waits_for_send_timeout_gets_503(serve, disk):
    server = serve(limits={"send_timeout": "300ms"})
    with disk.stalled():
        for protocol in ("http1", "http2"):
            response = server.client(protocol).get("/slow/small")
            assert response.status == 503
            assert int(response.headers["retry-after"]) > 0
    wait_for(lambda: server.get("/slow/small").body == SMALL, "the file to be served")


def test_a_read_error_is_a_500_and_is_not_remembered(serve, disk):
    server = serve()
    disk.break_past(0)
    assert [server.get(f"/slow/{name}").status for name in ("small", "large")] == [500, 500]
    server.wait_for_error("input/output error")
    disk.mend()
    assert server.get("/slow/small").body == SMALL
    assert server.get("/slow/large").body == LARGE


@pytest.mark.parametrize("connect", ["connect", "connect_tls"])
def test_a_read_error_during_a_download_closes_the_connection(serve, disk, connect):
    content = write(disk.files / "huge", noise(HUGE_SIZE)).read_bytes()
    download = ask(getattr(serve(), connect)(receive_buffer=64 * KIB), "/slow/huge")
    assert download.read_head().status == 200
    disk.break_past(0)
    body = bytearray()
    with pytest.raises((AssertionError, OSError), match="closed|reset|EOF"):
        while len(body) < HUGE_SIZE:
            body += download.read(64 * KIB)
    is_a_prefix = content.startswith(body)
    assert is_a_prefix


def test_warm_files_need_no_other_thread(client_for, aged_tree):
    client = client_for(site={"root": aged_tree / "current"}, log={"access": "off"})
    worker = client.server.worker()

    def wakes_no_thread():
        before = helper_wakeups(worker)
        for name in list(SIZES) * 5:
            assert client.get(f"/{name}").status == 200
        return helper_wakeups(worker) == before

    wait_for(wakes_no_thread, "a round of requests that wakes no thread")
