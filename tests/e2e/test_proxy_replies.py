"""What comes back from a backend: streams, tunnels, failures, and the connections to it."""

import os
import random
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.backends import Backend, Echo, chunk, echoed, reply
from harness.load import wrk
from harness.status import metrics, status_listener
from harness.system import (DEADLINE, KIB, MIB, alive, free_port, needs, needs_root, noise,
                            proc_status, unshare, wait_for, write)
from harness.wire import request

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
EVENTS = CHUNKED.replace(b"OK\r\n", b"OK\r\nContent-Type: text/event-stream\r\n")
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"


def answered_with(client, backend, *parts, close=False, method="GET"):
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(client.request, method, "/")
        call = backend.take_request()
        for part in parts:
            call.send(part)
        if close:
            call.close()
        return pending.result()


def test_every_framing_of_a_reply_arrives_whole(client_for, backend):
    client = client_for(site={"proxy": backend.url})
    body = noise(MIB)
    for parts in ([reply(body, "Connection: close")],
                  [b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", reply(body), b"stray"],
                  [CHUNKED, chunk(body[:5]), chunk(body[5:]), b"0\r\nTrailer: 1\r\n\r\n"],
                  [b"HTTP/1.0 200 OK\r\n\r\n", body]):
        response = answered_with(client, backend, *parts, close=True)
        assert (response.status, response.body == body, "link" in response.headers) == (
            200, True, False)
    for status in "204 No Content", "304 Not Modified":
        head = reply(b"12345", "Connection: close", status=status)[:-5]
        assert answered_with(client, backend, head).status == int(status[:3])


def test_the_backends_fields_win_and_its_hop_by_hop_ones_go(client_for, backend):
    client = client_for(site={"proxy": backend.url, "headers": {
        "Cache-Control": "max-age=9", "X-Site": "1", "X-Powered-By": ""},
        "route": [{"type": "text/html", "headers": {"X-Page": "1"}}]})
    response = answered_with(client, backend, reply(
        b"ok", "Cache-Control: no-store", "X-Powered-By: x", "Connection: X-Hop", "X-Hop: 1",
        "Keep-Alive: timeout=5", "Content-Type: text/html; a=b", "Date: then"))
    assert response.headers.pop("date") != "then"
    assert response.headers == {
        "cache-control": "no-store", "x-site": "1", "x-page": "1", "content-length": "2",
        "content-type": "text/html; a=b", "x-content-type-options": "nosniff"}


def test_each_of_many_fields_that_a_replys_connection_names_is_dropped(baton, backend):
    client = baton.serve(site={"proxy": backend.url}).connect()
    names = [f"f{n}" for n in range(6000)]
    response = answered_with(
        client, backend, b"HTTP/1.1 103 Early Hints\r\nConnection: f1\r\nfirst: 1\r\n"
        b"Transfer-Encoding: identity\r\n\r\n",
        reply(b"ok", "Connection: " + ",".join(names[::4]), *(f"{name}: 1" for name in names),
              "Connection: " + ",".join(names[2::4]).upper()))
    assert [name for name in response.headers if name.startswith("f")] == names[1::2]


@pytest.mark.parametrize("size", [200, 31 * KIB, 33 * KIB])
def test_replies_that_wait_for_their_client_stay_as_they_came(baton, backend, size):
    connection = baton.serve_tls(site={"proxy": backend.url}).connect_http2(window=100)
    waiting = {}
    for seed in range(15):
        stream = connection.start("/")
        backend.take_request().send(reply(noise(size, seed), "Connection: close"))
        connection.until(lambda: len(stream.body) == 100)
        if seed % 3 == 0:
            connection.cancel(stream)
        else:
            waiting[seed] = stream
    for seed, stream in waiting.items():
        connection.grant(size, stream)
        assert (connection.finish(stream).body == noise(size, seed)) is True


def test_a_malformed_reply_is_502(client_for, backend):
    client = client_for(site={"proxy": backend.url})
    for bad in (b"nonsense\r\n\r\n", b"", SWITCH, reply(b"ok", "Content-Length: 3"),
                reply(b"ok", "Transfer-Encoding: chunked"), reply(b"ok", "Bad Name: 1"),
                CHUNKED.replace(b"chunked", b"gzip, chunked"), reply(b"ok", status="999 Odd")):
        assert answered_with(client, backend, bad, close=True).status == 502, bad
    assert answered_with(client, backend, reply(b"", *["X: " + "a" * KIB] * 200)[:130 * KIB]
                         ).status == 502


@pytest.mark.parametrize("start, cut", [
    (reply(b"abcdef")[:-3], "close"), (CHUNKED + chunk(b"abc"), "close"),
    (b"HTTP/1.1 200 OK\r\n\r\nabc", "abort"), (CHUNKED + chunk(b"abc"), "stall")])
@pytest.mark.parametrize("version", ["--http1.0", "--http1.1", "--http2"])
def test_a_reply_that_is_cut_short_never_looks_whole(baton, backend, version, start, cut):
    server = baton.serve_tls(site={"proxy": backend.url,
                                   "proxy_timeout": "1s" if cut == "stall" else "60s"})
    url = server.tls_url() if version == "--http2" else server.url()
    with subprocess.Popen(["curl", "-skN", version, url], stdout=subprocess.PIPE) as curl:
        call = backend.take_request()
        call.send(start)
        assert curl.stdout.read(3) == b"abc"
        if cut != "stall":
            getattr(call, cut)()
        assert curl.wait(DEADLINE) != 0


def test_a_dead_and_a_silent_backend_each_have_a_reason(baton, backend, root):
    write(root / "502.html", "sorry")
    server = baton.serve(status=status_listener(), log={"format": "{status} {reason}"}, site={
        "error_pages": {"502": "/502.html"}, "route": [
            {"path": "/dead", "proxy": f"http://127.0.0.1:{free_port()}"},
            {"path": "/gone", "proxy": "unix:missing.sock"},
            {"path": "/silent", "proxy": backend.url, "proxy_timeout": "200ms"}]})
    for path, status, cause in (("/dead", 502, "connection refused"),
                                ("/gone", 502, "no such file"),
                                ("/silent", 504, "proxy_timeout has passed")):
        assert server.get(path).status == status
        server.wait_for_error(cause)
        explained = baton.run("-c", server.config, "--explain", path).stdout
        assert f"status  {status}" in explained and cause in explained
    assert (server.get("/dead").body, server.get("/f.txt").body) == (b"sorry", b"first")
    counts = metrics(server)
    assert [counts[f'baton_backend_failures_total{{reason="{reason}"}}']
            for reason in ("unreachable", "timeout", "bad_reply")] == [3, 1, 0]
    wait_for(lambda: "504 backend is silent" in server.stdout(), "the access log")


def test_an_upload_that_stops_is_408(baton, backend):
    connection = baton.serve(site={"proxy": backend.url, "proxy_timeout": "500ms"}).connect()
    connection.send(request("/", {"Content-Length": 2}, "POST") + b"a")
    assert connection.read_response().status == 408


@pytest.mark.parametrize("method, was_kept, is_repeated", [
    ("GET", True, True), ("PUT", True, True), ("QUERY", True, True), ("POST", True, False),
    ("FROB", True, False), ("GET", False, False)])
def test_only_an_idempotent_request_on_a_kept_connection_is_repeated(
        baton, backend, method, was_kept, is_repeated):
    connection = baton.serve(site={"proxy": backend.url}).connect()
    second = request("/2", method=method)
    connection.send(request("/1") + second if was_kept else second)
    call = backend.take_request()
    if was_kept:
        call.send(reply())
        assert (connection.read_response().status, call.read_request().target) == (200, "/2")
    call.close()
    if is_repeated:
        backend.take_request().send(reply())
    assert connection.read_response().status == (200 if is_repeated else 502)
    assert not backend.has_caller()


@pytest.mark.parametrize("protocol", ["http1", "http2", "http3"])
def test_a_client_that_leaves_cancels_its_request_and_is_logged(baton, backend, protocol):
    server = baton.serve_tls(http3=True, site={"proxy": backend.url})
    connection = {"http1": server.connect, "http2": server.connect_http2,
                  "http3": server.connect_http3}[protocol]()
    stream = connection.send(request("/a")) if protocol == "http1" else connection.start("/a")
    call = backend.take_request()
    connection.cancel(stream) if stream else connection.close()
    assert call.read_to_end() == b""
    wait_for(lambda: '" 499 ' in server.stdout(), "the access log")


def fills_up(connection, data):
    """Sends until the peer has taken nothing for a moment. Returns how much it took."""
    connection.socket.settimeout(0.3)
    for count in range(4096):
        try:
            connection.send(data)
        except TimeoutError:
            return count * len(data)
    return None


def test_a_slow_peer_holds_back_the_other_in_both_directions(baton, backend):
    server = baton.serve(site={"proxy": backend.url})
    uploader, downloader = server.connect(), server.connect()
    uploader.send(request("/", {"Content-Length": 1 << 30}, "POST"))
    backend.take_request()
    downloader.send(request("/"))
    call = backend.take_request()
    call.send(b"HTTP/1.1 200 OK\r\n\r\n")
    assert max(fills_up(uploader, bytes(64 * KIB)), fills_up(call, bytes(64 * KIB))) < 64 * MIB


@pytest.mark.parametrize("change", ["reload", "upgrade"])
def test_events_and_tunnels_outlast_silence_and_a_change(baton, backend, change):
    server = baton.serve_tls(limits={"send_timeout": "1s"},
                             site={"proxy": backend.url, "proxy_timeout": "500ms"})
    listener, tunnel, second = server.connect(), server.connect_tls(), server.connect_http2()
    listener.send(request("/"))
    (events := backend.take_request()).send(EVENTS + chunk(b"data: 1\n\n"))
    assert (listener.read_head().status, listener.read_chunk()) == (200, b"data: 1\n\n")
    stream = second.start("/")
    (more_events := backend.take_request()).send(EVENTS)
    tunnel.send(request("/", UPGRADE) + b"early")
    socket_call = backend.take_request()
    assert socket_call.asked.headers["upgrade"] == "websocket"
    socket_call.send(SWITCH + b"hello")
    assert (tunnel.read_head().status, tunnel.read(5), socket_call.read(5)) == (
        101, b"hello", b"early")

    getattr(server, change)(site={"proxy": None})
    assert server.get("/f.txt").body == b"first"
    assert not listener.readable(within=1.2)
    for call in events, more_events:
        call.send(chunk(b"data: 2\n\n") + chunk(b""))
    assert (listener.read_chunk(), listener.read_chunk()) == (b"data: 2\n\n", b"")
    assert second.finish(stream).body == b"data: 2\n\n"
    tunnel.send(b"ping")
    assert socket_call.read(4) == b"ping"
    socket_call.send(b"pong")
    socket_call.close()
    assert tunnel.read_to_end() == b"pong"
    server.close_clients()
    server.workers(1)


def test_a_half_close_passes_through_a_tunnel_and_a_refused_upgrade_makes_none(baton, backend):
    connection = baton.serve(site={"proxy": backend.url}).connect()
    connection.send(request("/1", UPGRADE) + request("/a/../2", UPGRADE))
    call = backend.take_request()
    call.send(reply())
    assert (connection.read_response().status, call.read_request().target) == (200, "/2")
    call.send(SWITCH)
    assert connection.read_head().status == 101
    connection.send(b"last")
    connection.socket.shutdown(socket.SHUT_WR)
    assert call.read_to_end() == b"last"
    call.send(b"bye")
    call.close()
    assert connection.read_to_end() == b"bye"


def test_a_unix_socket_with_a_path(baton, folder):
    with Backend(str(folder / "app.sock")) as backend:
        connection = baton.serve(site={"proxy": "unix:app.sock:/v1{path}"}).connect()
        connection.send(request("/a"))
        with backend.take_request() as call:
            assert call.asked.target == "/v1/a"
            call.send(b"HTTP/1.0 200 OK\r\n\r\nall")
        assert connection.read_response().body == b"all"


@needs_root
def test_a_name_is_resolved_when_it_appears_and_when_it_moves(baton, folder):
    """Names come only from this file, so no query leaves the machine."""
    hosts, order = write(folder / "hosts", ""), write(folder / "nsswitch.conf", "hosts: files\n")
    port = free_port()
    mounts = f"mount --bind {hosts} /etc/hosts; mount --bind {order} /etc/nsswitch.conf"
    server = baton.serve(site={"proxy": f"http://app.test:{port}"},
                         launch={"prefix": unshare("--mount", setup=mounts)})
    assert server.get("/").status == 502
    server.wait_for_error("app.test")
    for address in "127.0.0.2", "127.0.0.3":
        with Echo((address, port)) as echo:
            write(hosts, f"127.0.0.9 app.test\n{address} app.test\n")
            wait_for(lambda: server.get("/", {"Content-Length": 0}).status == 200 and echo.asked,
                     "the new address")
            connection = server.connect()
            connection.send(request("/", {"Content-Length": 1}) + b"x")  # It closes the kept one.
            connection.read_response()


def test_a_connector_has_no_privileges_comes_back_and_goes_with_its_backends(unprivileged, echo):
    server = unprivileged.serve()
    assert not server.connectors()
    server.reload(site={"proxy": echo.url})
    [connector] = wait_for(server.connectors, "a connector")
    echoed(server.get("/"))
    for field in "Uid", "CapEff", "NoNewPrivs":
        assert proc_status(connector, field) == proc_status(server.worker(), field)
    os.kill(connector, signal.SIGKILL)
    connections = [server.connect() for _ in range(2)]
    for connection in connections:
        connection.send(request("/", {"Content-Length": 1}) + b"x")
    assert [connection.read_response().status for connection in connections] == [200, 200]
    [connector] = server.connectors()
    server.reload(site={"proxy": None})
    wait_for(lambda: not alive(connector), "the connector to exit")


@pytest.mark.parametrize("seed", range(3))
def test_chunks_of_any_size_arrive_whole_and_in_order(client_for, backend, seed):
    client = client_for(site={"proxy": backend.url})
    sizes = random.Random(seed).choices([1, 100, 5000, 40 * KIB, 200 * KIB], k=40)
    parts = [noise(size, number) for number, size in enumerate(sizes)]
    wire = CHUNKED + b"".join(map(chunk, [*parts, b""]))
    assert answered_with(client, backend, wire).body == b"".join(parts)


@pytest.mark.parametrize("is_replaced", [False, True])
@pytest.mark.parametrize("awaits", ["its first connection", "a repeat"])
def test_a_request_reaches_a_backend_that_a_reload_has_removed(baton, backend, echo, awaits,
                                                               is_replaced):
    def site(url):
        return {"route": [{"path": "/api/**", "proxy": url or False}]}

    server = baton.serve(site=site(backend.url))
    [connector] = wait_for(server.connectors, "a connector")
    client = server.connect()
    if awaits == "a repeat":
        client.send(request("/api/first"))
        kept = backend.take_request()
        kept.send(reply())
        assert client.read_response().status == 200
    os.kill(connector, signal.SIGSTOP)
    try:
        client.send(request("/api/second"))
        assert server.get("/f.txt").status == 200  # So the worker has read the request above.
        server.reload(site=site(is_replaced and echo.url))
    finally:
        os.kill(connector, signal.SIGCONT)
    assert server.get("/api/third").status == (200 if is_replaced else 404)
    if awaits == "a repeat":
        assert kept.read_request().target == "/api/second"
        kept.socket.close()
    backend.take_request().send(reply(b"from the old one"))
    assert client.read_response().body == b"from the old one"
    wait_for(lambda: not alive(connector), "the old connector to exit")


@pytest.mark.slow
@needs("wrk")
def test_reloads_and_upgrades_under_load_fail_no_forwarded_request(baton, echo):
    server = baton.serve(log={"access": "off"}, site={"proxy": echo.url})
    with Echo() as other, wrk(server, "/"):
        for backend in other, echo, other:
            server.reload(site={"proxy": backend.url})
            server.upgrade()
    assert other.asked
