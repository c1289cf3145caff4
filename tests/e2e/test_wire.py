"""HTTP/1 framing (RFC 9112): keep-alive, pipelining, bodies and malformed requests."""

import socket
import time

import pytest

from harness.system import KIB, MIB, noise, write
from harness.wire import request

GET = b"GET /f.txt HTTP/1.1\r\n"
POST = b"POST /f.txt HTTP/1.1\r\n"
HOST = b"Host: localhost\r\n"


@pytest.fixture
def connection(server):
    return server.connect()


def assert_last_reply(connection, status):
    response = connection.read_response()
    assert (response.status, response.headers.get("connection")) == (status, "close")
    assert connection.read_to_end() == b""


def test_a_connection_stays_open_after_any_ordinary_reply(connection, root):
    (root / "docs").mkdir()
    for path, status in (("/f.txt", 200), ("/missing", 404), ("/docs", 301), ("/f.txt", 200)):
        assert connection.get(path).status == status


@pytest.mark.parametrize("value", ["close", "Close", "TE, close"])
def test_connection_close_ends_it(connection, value):
    connection.send(request("/f.txt", {"Connection": value}) + request("/f.txt"))
    assert_last_reply(connection, 200)


def test_http_1_0_closes_and_needs_no_host(connection):
    connection.send(b"GET /f.txt HTTP/1.0\r\n\r\n")
    assert connection.read_response().body == b"first"
    assert connection.read_to_end() == b""


def test_http_1_0_may_ask_to_keep_alive(connection):
    for _ in range(2):
        connection.send(request("/f.txt", {"Connection": "keep-alive"}, version="1.0"))
        response = connection.read_response()
        assert (response.body, response.headers["connection"].lower()) == (b"first", "keep-alive")


def test_head_sends_no_body_bytes(server, root, big):
    (root / "docs").mkdir()
    for path in ("/f.txt", "/big.bin", "/docs", "/missing", "/../x"):
        connection = server.connect()
        connection.send(request(path, {"Connection": "close"}, "HEAD"))
        connection.read_head()
        assert connection.read_to_end() == b"", path


def test_pipelined_requests_of_mixed_sizes(connection, root):
    sizes = [0, 1, 700, 16 * KIB, 128 * KIB, 128 * KIB + 1, 5, MIB + 1]
    contents = [noise(sizes[n % len(sizes)], seed=n) for n in range(40)]
    for n, content in enumerate(contents):
        write(root / f"{n}.bin", content)
    connection.send(b"".join(request(f"/{n}.bin") for n in range(40)))
    for n, content in enumerate(contents):
        response = connection.read_response()
        assert (response.status, response.body == content) == (200, True), n


def test_a_batch_larger_than_one_turn(connection):
    connection.send((request("/f.txt") + request("/missing", method="HEAD")) * 500)
    for _ in range(500):
        assert connection.read_response().body == b"first"
        assert connection.read_response("HEAD").status == 404


def test_requests_a_byte_at_a_time(connection):
    for byte in request("/f.txt", {"Range": "bytes=1-3"}) + request("/f.txt"):
        connection.send(bytes([byte]))
        time.sleep(0.002)
    assert connection.read_response().body == b"irs"
    assert connection.read_response().body == b"first"


def test_a_client_that_has_finished_sending_gets_its_replies(connection, big):
    connection.send(request("/big.bin") + request("/f.txt"))
    connection.socket.shutdown(socket.SHUT_WR)
    assert len(connection.read_response().body) == len(big)
    assert connection.read_response().body == b"first"
    assert connection.read_to_end() == b""


def test_closing_with_unread_input_does_not_cut_the_reply(connection, big):
    connection.send(request("/big.bin", {"Connection": "close"}))
    assert connection.read_head().status == 200
    connection.send(request("/f.txt"))
    assert len(connection.read_to_end()) == len(big)


def test_an_upgrade_offer_is_ignored(connection):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAA"}
    connection.send(request("/f.txt", offer) + request("/"))
    assert connection.read_response().body == b"first"
    assert connection.read_response().body == b"<h1>home</h1>"


@pytest.mark.parametrize("head", [
    pytest.param(b"GET http://localhost/f.txt HTTP/1.1\r\n" + HOST, id="absolute form"),
    pytest.param(b"\r\n" + GET + HOST, id="blank line first"),
    pytest.param(GET + b"hOsT:localhost \t\r\nX-Empty:\r\n", id="case and blanks"),
    pytest.param(GET + b"Host: [::1]:8080\r\n", id="IPv6 host"),
    pytest.param(GET + HOST + b"Content-Length: 0\r\n", id="empty body"),
    pytest.param(GET + HOST + b"Cookie: \xc3\xa9\xff\r\n", id="bytes past ASCII"),
])
def test_unusual_but_valid(connection, head):
    for _ in range(2):
        connection.send(head + b"\r\n")
        assert connection.read_response().body == b"first"


def test_a_list_may_span_header_lines(connection):
    tag = connection.get("/f.txt").headers["etag"]
    for first, second in ((tag, '"x"'), ('"x"', f"{tag} ")):
        fields = f"If-None-Match: {first}\r\nIf-None-Match: {second}\r\n\r\n"
        connection.send(GET + HOST + fields.encode())
        assert connection.read_response().status == 304


MALFORMED = {
    "length with chunked":
        POST + HOST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "chunked with length":
        POST + HOST + b"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    "two lengths": POST + HOST + b"Content-Length: 0\r\nContent-Length: 1\r\n\r\nx",
    "signed length": POST + HOST + b"Content-Length: +1\r\n\r\nx",
    "overflowing length": POST + HOST + b"Content-Length: 18446744073709551617\r\n\r\nx",
    "empty transfer coding": POST + HOST + b"Transfer-Encoding:\r\n\r\n",
    "chunked not last": POST + HOST + b"Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n",
    "folded header": GET + HOST + b"X-A: b\r\n c\r\n\r\n",
    "folded with a tab": GET + HOST + b"X-A: b\r\n\tc\r\n\r\n",
    "bare CR": GET + HOST + b"X-A: b\rX-C: d\r\n\r\n",
    "bare LF": GET + HOST + b"X-A: b\nX-C: d\r\n\r\n",
    "bare LF after the request line": b"GET /f.txt HTTP/1.1\n" + HOST + b"\r\n",
    "space before a colon": GET + HOST + b"X-A : b\r\n\r\n",
    "empty name": GET + HOST + b": b\r\n\r\n",
    "NUL in a value": GET + HOST + b"X-A: b\0c\r\n\r\n",
    "no Host": GET + b"\r\n",
    "two Hosts": GET + HOST + HOST + b"\r\n",
    "invalid Host": GET + b"Host: a b/c\r\n\r\n",
    "space in the target": b"GET /f .txt HTTP/1.1\r\n" + HOST + b"\r\n",
    "no version": b"GET /f.txt\r\n\r\n",
    "another protocol": b"GET /f.txt RTSP/1.0\r\n" + HOST + b"\r\n",
    "TLS hello": b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_request_is_the_last_one_answered(connection, name):
    connection.send(request("/f.txt") + MALFORMED[name] + request("/f.txt"))
    assert connection.read_response().body == b"first"
    assert_last_reply(connection, 400)


def test_a_fold_split_between_reads_is_still_refused(connection):
    connection.send(request("/f.txt") + GET + HOST + b"X-A: b\r\n")
    assert connection.read_response().status == 200
    connection.send(b" c\r\n\r\n")
    assert_last_reply(connection, 400)


def test_an_unknown_version_is_not_supported(connection):
    connection.send(request("/f.txt", version="2.0"))
    assert_last_reply(connection, 505)


@pytest.mark.parametrize("method, status", [("POST", 405), ("GET", 200)])
def test_a_small_body_is_skipped(connection, method, status):
    for body in (request("/missing"), b"x" * MIB):
        connection.send(request("/f.txt", {"Content-Length": len(body)}, method) + body)
        connection.send(request("/"))
        assert connection.read_response().status == status
        assert connection.read_response().body == b"<h1>home</h1>"


@pytest.mark.parametrize("headers, body", [
    ({"Transfer-Encoding": "chunked"}, b"1\r\nx\r\n0\r\n\r\n" + request("/f.txt")),
    ({"Content-Length": MIB + 1}, b"x" * (256 * KIB)),
    ({"Content-Length": 5, "Expect": "100-continue"}, b""),
], ids=["chunked", "large", "expect"])
def test_any_other_body_gets_its_reply_and_a_close(connection, headers, body):
    connection.send(request("/f.txt", headers, "POST") + body)
    assert_last_reply(connection, 405)


@pytest.mark.parametrize("connect", ["connect", "connect_tls"])
@pytest.mark.parametrize("head", [b"GET /f.txt HTTP/1.0\n\n", b"GET /f.txt HTTP/1.1\nHost: a\n\n"])
def test_a_head_with_bare_line_feeds_is_answered_and_is_the_last(baton, connect, head):
    connection = getattr(baton.serve_tls(), connect)()
    connection.send(head + request("/index.html"))
    assert connection.read_response().body == b"first"
    assert connection.read_to_end() == b""
