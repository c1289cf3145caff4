"""Behind a TCP balancer that names its clients, and a proxy that speaks h2c."""

import contextlib
import socket
import struct
import subprocess

import pytest

from harness import tls
from harness.system import free_port, needs, refuses, wait_for, write
from harness.wire import request

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"


def text(client="192.0.2.7"):
    family, server = ("TCP6", "::1") if ":" in client else ("TCP4", "127.0.0.1")
    return f"PROXY {family} {client} {server} 1234 80\r\n".encode()


def binary(client="192.0.2.7", extra=b"\x04\0\2ab"):
    family, code = (socket.AF_INET6, 0x21) if ":" in client else (socket.AF_INET, 0x11)
    body = socket.inet_pton(family, client) * 2 + bytes(4) + extra
    return SIGNATURE + struct.pack("!BBH", 0x21, code, len(body)) + body


def serve(baton, trusted="127.0.0.1", **settings):
    plain, secure = (f"127.0.0.1:{free_port()}" for _ in range(2))
    site = {"listen": [plain], "listen_tls": [secure], **settings.pop("site", {})}
    server = baton.serve_tls(proxy_protocol=[plain, secure], trusted_proxies=[trusted], site=site,
                             **settings)
    server.port, server.tls_port = (int(each.split(":")[1]) for each in (plain, secure))
    return server


def through(server, header):
    connection = server.connect()
    connection.send(header)
    return connection


@pytest.mark.parametrize("header", [text, binary])
def test_the_client_reaches_guards_rates_and_logs_and_survives_a_hand_over(baton, header):
    server = serve(baton, site={"allow": ["192.0.2.0/24", "2001:db8::/32"], "rate": "2/h"})
    kept, silent = through(server, header()), server.connect()
    assert kept.get("/f.txt").status == 200
    assert through(server, header("198.51.100.1")).get("/f.txt").status == 403
    assert through(server, header("2001:db8::1")).get("/f.txt").status == 200
    wait_for(lambda: server.connections() == 4, "all to be accepted")
    server.upgrade()
    assert [kept.get("/f.txt").status for _ in range(2)] == [200, 429]
    silent.send(header("192.0.2.8"))
    assert silent.get("/f.txt").status == 200
    wait_for(lambda: server.stdout().count("192.0.2.7 ") == 3, "the log")
    assert "127.0.0.1" not in server.stdout()


@pytest.mark.parametrize("header", [text(), binary()], ids=["text", "binary"])
def test_the_header_comes_before_tls_and_may_come_in_parts(baton, header):
    server = serve(baton, site={"allow": ["192.0.2.7"]})
    connection = server.connect(server.tls_port)
    for byte in header:
        connection.send(bytes([byte]))
    connection.socket = tls.context().wrap_socket(connection.socket, server_hostname="localhost")
    assert connection.get("/f.txt").body == b"first"


def test_the_balancers_own_checks_keep_its_address(baton):
    server = serve(baton, site={"allow": ["127.0.0.1"]})
    for header in (b"PROXY UNKNOWN\r\n", SIGNATURE + b"\x20\0\0\0"):
        assert through(server, header).get("/f.txt").status == 200


@pytest.mark.parametrize("trusted, sent, cause", [
    ("127.0.0.1", request("/f.txt"), "does not start with a PROXY header"),
    ("127.0.0.1", text("nonsense"), "malformed"),
    ("127.0.0.1", b"PROXY " + b"x" * 200, "malformed"),
    ("127.0.0.1", binary(extra=bytes(5000)), "too long"),
    ("127.0.0.1", text()[:-1], "header_timeout"),
    ("192.0.2.1", text() + request("/f.txt"), "not among trusted_proxies"),
], ids=["none", "bad address", "endless", "too long", "unfinished", "untrusted"])
def test_anything_else_is_closed_unanswered(baton, trusted, sent, cause):
    server = serve(baton, trusted, limits={"header_timeout": "300ms"})
    assert through(server, sent).read_to_end(allow_reset=True) == b""
    server.wait_for_error(cause)


def test_an_address_that_is_not_named_takes_no_header(baton):
    server = baton.serve(trusted_proxies=["127.0.0.1"])
    assert through(server, text()).read_response().status == 400


def test_a_setting_that_could_not_work_is_refused(baton):
    errors = baton.run("-c", baton.configure(proxy_protocol=[":1"]), "-t").stderr
    assert "nothing listens on" in errors and "needs trusted_proxies" in errors


def curl(*arguments):
    return subprocess.run(["curl", "-sk", *arguments], capture_output=True).stdout


@contextlib.contextmanager
def haproxy(folder, mode, backend):
    port = free_port()
    config = write(folder / "haproxy.cfg", f"""
        defaults
          mode {mode}
          timeout connect 5s
          timeout client 20s
          timeout server 20s
        listen front
          bind 127.0.0.1:{port}
          server baton {backend}
        """.rstrip(" "))
    with subprocess.Popen(["haproxy", "-db", "-f", config]) as process:
        try:
            wait_for(lambda: not refuses(port), "HAProxy to listen")
            yield port
        finally:
            process.kill()


@needs("haproxy")
@pytest.mark.parametrize("mode, scheme, options, version", [
    ("tcp", "http", "send-proxy", "1.1"), ("tcp", "https", "send-proxy-v2", "2.0"),
    ("http", "http", "send-proxy-v2 proto h2", "2.0")])
def test_haproxy(baton, folder, big, mode, scheme, options, version):
    server = serve(baton)
    backend = server.tls_port if scheme == "https" else server.port
    with haproxy(folder, mode, f"127.0.0.1:{backend} {options}") as port:
        body = curl("--interface", "127.0.0.9", f"{scheme}://127.0.0.1:{port}/big.bin")
    assert (body == big) is True
    line = wait_for(server.stdout, "the log")
    assert line.startswith("127.0.0.9 ") and f'HTTP/{version}" 200' in line


def test_h2c_by_prior_knowledge_and_no_upgrade(server, big):
    assert (curl("--http2-prior-knowledge", server.url("/big.bin")) == big) is True
    assert curl("--http2", "-w", " %{http_version}", server.url("/f.txt")) == b"first 1.1"


def test_a_method_that_starts_as_h2c_does_is_http1(server):
    connection = server.connect()
    for part in (b"P", b"R", request("/f.txt", method="OPFIND")):
        connection.send(part)
        assert server.get("/f.txt").status == 200  # By now the part has been read by itself.
    assert connection.read_response().status == 405


def test_h2c_outlasts_a_reload_and_drains_in_an_upgrade(baton, server):
    connection = server.connect_http2(port=server.port)
    assert connection.get("/f.txt").body == b"first"
    server.reload(site={"root": baton.second_root()})
    assert connection.get("/f.txt").body == b"second"
    server.upgrade()
    connection.until_closed()
    assert connection.goaways[-1] == (3, 0)
