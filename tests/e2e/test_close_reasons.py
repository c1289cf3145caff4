"""Whatever baton closes or refuses, it says why: in the log, and in /metrics."""

import contextlib
import os
import ssl

import pytest
from hyperframe import frame as frames

from harness import tls
from harness.status import metrics, status_listener
from harness.system import KIB, MIB, wait_for
from harness.wire import request

SHORT = "200ms"


def idle(server):
    assert server.connect().get("/f.txt").status == 200


def handshake_without_a_common_protocol(server):
    with pytest.raises(ssl.SSLError):
        server.connect_tls(tls=tls.context(["spdy/3"]))


def ping_flood(server):
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        server.connect_http2().send(frames.PingFrame(0, bytes(8)).serialize() * 5000)


def too_many_streams(server):
    connection = server.connect_http2(window=0)
    for _ in range(129):
        connection.start("/big.bin")


def truncated(connect):
    def act(server):
        connection = getattr(server, connect)(receive_buffer=64 * KIB)
        connection.send(request("/big.bin"))
        connection.read_head()
        os.truncate(server.baton.root / "big.bin", MIB)
        with contextlib.suppress(ssl.SSLError):
            connection.read_to_end(allow_reset=True)
    return act


def truncated_stream(server):
    connection = server.connect_http2(window=1000)
    stream = connection.start("/big.bin")
    connection.until(lambda: stream.body)
    os.truncate(server.baton.root / "big.bin", 0)
    connection.grant(MIB, stream)


def past_the_connection_limit(server):
    for _ in range(5):
        idle(server)


def long_unfinished_heads(server):
    for _ in range(100):
        server.connect().send(b"GET / HTTP/1.1\r\nX-Pad: " + b"x" * (30 * KIB))


# The reason, what is closed, the limits, and what the client does.
CASES = [
    ("idle_timeout", "connection", {"idle_timeout": SHORT}, idle),
    ("header_timeout", "connection", {"header_timeout": SHORT}, lambda s: s.connect().send(b"G")),
    ("send_timeout", "connection", {"send_timeout": SHORT}, lambda s: s.download("/big.bin")),
    ("send_timeout", "stream", {"send_timeout": SHORT},
     lambda s: s.connect_http2(window=0).start("/big.bin")),
    ("bad_request", "connection", {}, lambda s: s.connect().send(b"GET /\r\n\r\n")),
    ("bad_request", "stream", {}, lambda s: s.connect_http2().get("/", {"X": "x" * 33 * KIB})),
    ("request_body", "connection", {},
     lambda s: s.connect().send(request("/", {"Transfer-Encoding": "chunked"}, "POST"))),
    ("tls_error", "connection", {}, handshake_without_a_common_protocol),
    ("tls_error", "connection", {}, lambda s: s.get("/", port=s.tls_port)),
    ("protocol_error", "connection", {}, lambda s: s.connect_http2().put(frames.DataFrame(9))),
    ("protocol_error", "stream", {}, lambda s: s.connect_http2().start("/", {"Upgrade": "a"})),
    ("flood", "connection", {}, ping_flood),
    ("too_many_streams", "stream", {}, too_many_streams),
    ("file_changed", "connection", {}, truncated("connect")),
    ("file_changed", "connection", {}, truncated("connect_tls")),
    ("file_changed", "stream", {}, truncated_stream),
    ("connection_limit", "connection", {"connections": 4}, past_the_connection_limit),
    ("memory_limit", "connection", {"buffer_memory": "1MiB"}, long_unfinished_heads),
]


@pytest.mark.parametrize("reason, what, limits, act", CASES,
                         ids=[f"{case[0]} of a {case[1]}" for case in CASES])
def test_a_close_is_logged_and_counted(baton, big, reason, what, limits, act):
    server = baton.serve_tls(limits=limits, status=status_listener(), log={"level": "debug"})
    act(server)
    server.wait_for_error(f"closed a {what} of 127.0.0.1 ({reason}): ")
    counts = {name: count for name, count in metrics(server).items()
              if name.startswith("baton_closed_") and count}
    assert list(counts) == [f'baton_closed_{what}s_total{{reason="{reason}"}}']


def test_clients_that_close_by_themselves_leave_no_line(baton, big):
    server = baton.serve_tls(status=status_listener(), log={"level": "debug"})
    server.get("/f.txt", {"Connection": "close"})
    server.connect(server.tls_port).close()
    server.download("/big.bin").abort()
    connection = server.connect_http2(window=0)
    connection.cancel(connection.start("/big.bin"))
    connection.sync()
    server.close_clients()
    wait_for(lambda: server.connections() == 0, "the worker to notice")
    assert "closed a " not in server.stderr()


def test_a_common_reason_is_throttled_and_hides_no_other(baton):
    server = baton.serve_tls(status=status_listener())
    for _ in range(50):
        with server.connect() as connection:
            connection.send(b"GET /\r\n\r\n")
            assert connection.read_response().status == 400
    handshake_without_a_common_protocol(server)
    server.wait_for_error("no application protocol")
    assert server.stderr().count("(bad_request)") == 10
    assert metrics(server)['baton_closed_connections_total{reason="bad_request"}'] == 50
