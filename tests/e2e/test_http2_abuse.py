"""The limits of HTTP/2, and its timeouts."""

import contextlib
import ssl

import pytest
from hyperframe import frame as frames

from harness import http2
from harness.system import KIB, MIB, SANITIZED, descriptors, proc_status, sparse, wait_for

MAX_STREAMS = 128
# Well past the credit of a connection.
FLOOD = 5000


@pytest.fixture
def serve(baton, root):
    """Starts a server. Afterwards it must serve others, and hold no more than it did before."""
    checks = []

    def start(**limits):
        for n in range(MAX_STREAMS):
            sparse(root / f"{n}.bin", 4 * MIB)
        server = baton.serve_tls(limits=limits)
        worker = server.worker()
        assert server.connect_http2().get("/f.txt").status == 200
        open_before, peak_before = descriptors(worker), int(proc_status(worker, "VmHWM")[0])

        def check():
            assert server.connect_http2().get("/f.txt").body == b"first"
            assert SANITIZED or int(proc_status(worker, "VmHWM")[0]) - peak_before < 16 * KIB
            server.close_clients()
            wait_for(lambda: server.connections() == 0, "connections to be closed")
            wait_for(lambda: descriptors(worker) <= open_before, "descriptors to be closed")
        checks.append(check)
        return server

    yield start
    for check in checks:
        check()


def is_cut_off(connection):
    connection.until_closed()
    return connection.goaways[-1][1] != http2.NO_ERROR


def test_streams_past_the_limit_are_refused(serve):
    connection = serve().connect_http2(window=0)
    with connection.together():
        streams = [connection.start(f"/{n % MAX_STREAMS}.bin") for n in range(MAX_STREAMS + 20)]
    connection.until(lambda: all(stream.status or stream.over for stream in streams))
    assert [s.reset for s in streams] == [None] * MAX_STREAMS + [http2.REFUSED_STREAM] * 20
    connection.cancel(streams[0])
    assert connection.request("HEAD", "/f.txt").status == 200


def test_a_head_past_the_limit_costs_only_its_stream(serve):
    connection = serve(header_size="2KiB").connect_http2()
    assert connection.get("/f.txt", {"X-Pad": "x" * 2100}).status == 431
    assert connection.get("/f.txt", {f"X-{n}": "y" for n in range(100)}).status == 431
    assert connection.get("/f.txt?" + "x" * 2100).status == 414
    assert connection.get("/f.txt", {"X-Pad": "x" * 1700}).status == 200


@pytest.mark.parametrize("value", ["x" * 3000, ""], ids=["long", "empty"])
def test_hpack_amplification(serve, value):
    connection = serve().connect_http2()
    block = connection.header_block("/f.txt", {"Accept": value})
    newest_entry = b"\xbe"
    connection.put_block(connection.new_stream(), block + newest_entry * 12000)
    assert is_cut_off(connection)


def endless_head(connection):
    stream = connection.new_stream()
    connection.put(frames.HeadersFrame(stream.id, connection.header_block("/f.txt")))
    return stream


@pytest.mark.parametrize("data", [b"", b"\0\1a\1b"], ids=["empty", "fields"])
def test_a_continuation_flood(serve, data):
    connection = serve().connect_http2()
    with connection.together():
        stream = endless_head(connection)
        for _ in range(FLOOD):
            connection.put(frames.ContinuationFrame(stream.id, data))
    assert is_cut_off(connection)


FLOODS = {
    "ping": lambda c: c.put(frames.PingFrame(0, bytes(8))),
    "settings": lambda c: c.put(frames.SettingsFrame()),
    "priority": lambda c: c.put(frames.PriorityFrame(c.new_stream().id)),
    "window update": lambda c: c.grant(1),
    "empty data": lambda c: c.put(frames.DataFrame(1)),
    "data after the end": lambda c: c.put(frames.DataFrame(3)),
    "unknown type": lambda c: c.put(frames.ExtensionFrame(0xF0, 0)),
    "reset sent": lambda c: c.cancel(c.start("/0.bin")),
    "reset by a malformed head": lambda c: c.start("/0.bin", {"Connection": "close"}),
    "reset by a window overflow": lambda c: c.grant(http2.MAX_WINDOW, c.start("/0.bin")),
}


@pytest.mark.parametrize("flood", FLOODS)
@pytest.mark.parametrize("burst", [FLOOD, 50], ids=["at once", "in bursts"])
def test_a_flood_is_cut_off(serve, flood, burst):
    connection = serve().connect_http2(window=1, shared_window=0)
    connection.start("/0.bin", end=False)
    connection.request("HEAD", "/f.txt")
    for _ in range(FLOOD // burst):
        with connection.together():
            for _ in range(burst):
                FLOODS[flood](connection)
            connection.put(frames.PingFrame(0, b"finished"))
        while not connection.goaways:
            if getattr(connection.step(), "opaque_data", None) == b"finished":
                break
        if connection.goaways:
            break
    assert connection.goaways and connection.goaways[-1][1] != http2.NO_ERROR


def test_a_flood_that_reads_nothing_is_bounded(serve):
    server = serve(send_timeout="500ms")
    connection = server.connect_http2(receive_buffer=4 * KIB)
    connection.start("/0.bin")
    pings = frames.PingFrame(0, bytes(8)).serialize() * 10000
    with pytest.raises((ConnectionError, ssl.SSLError)):
        wait_for(lambda: connection.send(pings), "the connection to be closed")


@pytest.mark.parametrize("window", [0, 1000], ids=["after the head", "midway"])
def test_cancelling_answered_requests_is_no_flood(serve, window):
    connection = serve().connect_http2(window=window)
    for _ in range(25):
        with connection.together():
            streams = [connection.start("/0.bin") for _ in range(100)]
        connection.until(lambda: all(s.status and s.window == 0 for s in streams))
        with connection.together():
            for stream in streams:
                connection.cancel(stream)
    assert connection.request("HEAD", "/f.txt").status == 200


@pytest.mark.parametrize("step, size", [(4 * KIB, 32 * MIB), (16, 128 * KIB)])
def test_giving_window_back_in_small_steps_is_no_flood(serve, root, step, size):
    """Go's client does this for each read: 4 KiB through bufio or gzip.NewReader."""
    sparse(root / "video.bin", size)
    connection = serve().connect_http2(window=4 * MIB, shared_window=2**30)
    stream, returned = connection.start("/video.bin"), 0
    while not stream.over:
        assert connection.step() and not connection.goaways
        with connection.together():
            while returned + step <= len(stream.body):
                connection.grant(step)
                connection.grant(step, stream)
                returned += step
    assert len(stream.body) == size
    assert connection.get("/f.txt").body == b"first"


@pytest.mark.parametrize("windows", [{"window": 0}, {"shared_window": 0}],
                         ids=["of streams", "of the connection"])
def test_stalled_windows_time_out_despite_pings(serve, windows):
    server = serve(send_timeout="500ms")
    connection = server.connect_http2(**windows)
    streams = [connection.start(f"/{n}.bin") for n in range(MAX_STREAMS)]
    wait_for(lambda: connection.sync() or all(stream.over for stream in streams), "the resets")
    assert {stream.reset for stream in streams} == {http2.CANCEL}
    wait_for(lambda: descriptors(server.worker()) < MAX_STREAMS / 2, "the files to be closed")


def test_a_client_that_stops_reading_is_dropped(serve):
    server = serve(send_timeout="500ms")
    server.close_clients()
    connection = server.connect_http2(receive_buffer=4 * KIB)
    for n in range(MAX_STREAMS):
        connection.start(f"/{n}.bin")
    wait_for(lambda: server.connections() == 0, "the client to be dropped")


def test_header_timeout_covers_unfinished_requests(serve):
    server = serve(header_timeout="500ms")
    silent, headless, bodiless = (server.connect_http2() for _ in range(3))
    endless_head(headless)
    stream = bodiless.start("/f.txt", method="POST", end=False)
    for connection in (silent, headless):
        connection.until_closed()
        assert connection.goaways
    bodiless.until(lambda: stream.reset is not None)
    assert (stream.status, stream.reset) == (405, http2.NO_ERROR)


def test_pings_do_not_renew_idle_timeout(serve):
    connection = serve(idle_timeout="500ms").connect_http2()
    assert connection.get("/f.txt").status == 200

    def is_dismissed():
        with contextlib.suppress(ConnectionError):
            connection.put(frames.PingFrame(0, bytes(8)))
        connection.step()
        return connection.goaways
    assert wait_for(is_dismissed, "the GOAWAY") == [(1, http2.NO_ERROR)]
