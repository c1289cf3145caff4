"""What is particular to HTTP/3. The tests that use `client` cover what it has in common."""

import hashlib
import re
import signal
import socket
import subprocess

import pytest

from harness.backends import digest, echoed
from harness.browser import chromium, report
from harness.certificates import issue
from harness.pebble import Pebble
from harness.status import metrics, status_listener
from harness.system import DEADLINE, KIB, MIB, free_port, needs, noise, wait_for, write
from rig import http3
from rig.http3 import frame, varint
from rig.relay import relay
from test_acme import serve as serve_with_acme

SHORT = "200ms"
BUSY = ("--connections=8", "--streams=4", "--length=5", "/f.txt")
# GET https://localhost/f.txt, from QPACK's static table (RFC 9204 §4.5).
HEAD = frame(http3.HEADERS, b"\x00\x00\xd1\xd7\x50\x09localhost\x51\x06/f.txt")
FIELDS = [(":method", "GET"), (":scheme", "https"), (":authority", "localhost"), (":path", "/")]


@pytest.fixture
def server(baton):
    return baton.serve_tls(http3=True)


@pytest.fixture
def content(root):
    """Of /a.bin, which is larger than the windows that these tests give."""
    return write(root / "a.bin", noise(MIB)).read_bytes()


@pytest.fixture
def udp():
    with socket.socket(type=socket.SOCK_DGRAM) as made:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
        made.settimeout(DEADLINE)
        made.bind(("127.0.0.1", free_port()))  # One test listens on its TCP twin.
        yield made


def begin_download(connection):
    stream = connection.start("/a.bin")
    connection.until(lambda: stream.body)
    return stream


def arrives_as(connection, stream, content):
    connection.grant(len(content), stream)
    return connection.finish(stream).body == content


def udp_port_is_free(port):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


# Discovery

def test_alt_svc_and_the_udp_port_follow_the_setting(baton):
    server = baton.serve_tls()

    def announced():
        host = {"Host": f"localhost:{server.tls_port}"}
        return {connect().get("/f.txt", host).headers.get("alt-svc")
                for connect in (server.connect_tls, server.connect_http2)}

    assert announced() == {None} and udp_port_is_free(server.tls_port)
    server.reload(site={"http3": True})
    assert announced() == {f'h3=":{server.tls_port}"'}
    assert "alt-svc" not in server.get("/f.txt").headers
    assert server.connect_http3().get("/f.txt").body == b"first"
    server.reload(site={"http3": False})
    assert announced() == {None}
    wait_for(lambda: udp_port_is_free(server.tls_port), "the UDP port to close")


def test_the_flag_serves_it(baton, root):
    server = baton.start("--tls", "--http3", "--listen", "127.0.0.1:0", "--user", baton.user, root)
    server.tls_port = server.port
    assert server.connect_http3().get("/f.txt").body == b"first"


# Other clients

@pytest.mark.slow
@needs("chromium")
def test_chromium_moves_to_it_by_alt_svc_alone(server, root, content):
    write(root / "index.html", """<script type="module">
        for (let i = 0;; ++i) {
            const body = await (await fetch(`/a.bin?${i}`)).arrayBuffer();
            const url = new URL(`/a.bin?${i}`, location).href;
            await new Promise(wake => setTimeout(wake, 50));
            if (performance.getEntriesByName(url)[0]?.nextHopProtocol != 'h3') continue;
            await fetch(`/report?${new Uint8Array(await crypto.subtle.digest('SHA-256', body))}`);
            break;
        }</script>""")
    # Over QUIC, Chromium wants a public CA, except for a host that it is told to force. Naming
    # another port of the host lifts that rule, and forces nothing for ours.
    flags = [f"--ignore-certificate-errors-spki-list={issue().key_hash}",
             f"--origin-to-force-quic-on=127.0.0.1:{server.port}"]
    with chromium(server, server.tls_url("/"), flags):
        assert report(server) == ",".join(map(str, hashlib.sha256(content).digest()))
    assert '"GET / HTTP/2.0" 200' in server.stdout()
    assert re.search(r'"GET /a.bin\?\d+ HTTP/3.0" 200', server.stdout())


@needs("gtlsclient")
def test_gtlsclient_fetches_and_resumes(server, folder, content):
    def is_resumed():
        log = subprocess.run(
            ["gtlsclient", "--exit-on-all-streams-close", "--no-quic-dump", "--no-http-dump",
             "--download=.", "--session-file=session", "--tp-file=parameters", "127.0.0.1",
             str(server.tls_port), server.tls_url("/a.bin")],
            cwd=folder, capture_output=True, text=True, check=True, timeout=DEADLINE).stderr
        assert (folder / "a.bin").read_bytes() == content
        (folder / "a.bin").unlink()
        # It does not say, but without a certificate the server's handshake is far shorter.
        sizes = re.findall(r"frm rx \d+ Handshake CRYPTO\S* offset=(\d+) len=(\d+)", log)
        return max(int(offset) + int(size) for offset, size in sizes) < len(issue().der)

    assert [is_resumed(), is_resumed()] == [False, True]


@pytest.mark.slow
def test_quic_go_fetches_and_resumes(server, clients, content):
    output = subprocess.check_output(
        [*clients.quic_go(), server.settings["site"]["certificate"], server.tls_url("/a.bin")],
        text=True, timeout=DEADLINE)
    assert output.splitlines() == [f"false 200 {digest(content)}", f"true 200 {digest(content)}"]


# TLS

@pytest.mark.parametrize("algorithms", [
    "+AES-128-GCM:+GROUP-X25519", "+AES-256-GCM:+GROUP-SECP256R1",
    "+CHACHA20-POLY1305:+GROUP-X25519"])
def test_each_cipher_works_across_a_key_update(server, content, algorithms):
    connection = server.connect_http3(algorithms=algorithms, window=64 * KIB)
    stream = begin_download(connection)
    connection.command("update-key")
    assert arrives_as(connection, stream, content)


def test_a_session_resumes_after_an_upgrade(server):
    first = server.connect_http3()
    first.until(lambda: first.session)
    server.upgrade()
    second = server.connect_http3(session=first.session)
    assert second.get("/f.txt").body == b"first"
    assert second.is_resumed and not first.is_resumed


def test_sni_chooses_the_certificate(baton, folder):
    names = "a.test", "b.test"
    server = baton.serve_tls(http3=True, site=[
        {"hosts": [name], **issue(name).save(folder / name)} for name in names])
    for name, other in zip(names, reversed(names)):
        connection = server.connect_http3(name)
        assert connection.get("/f.txt", {"Host": name}).status == 200
        assert connection.certificate == issue(name).der
        assert connection.get("/f.txt", {"Host": other}).status == 421


def test_a_client_without_h3_is_refused(server):
    no_application_protocol = 0x100 + 120  # RFC 9001 §4.8.
    assert server.connect_http3(alpn="h2").until_closed() == ("transport", no_application_protocol)
    server.wait_for_error("(tls_error)")


def test_only_a_client_certificate_from_its_ca_gets_in(baton, folder):
    staff = issue("staff ca", authority=True)
    server = baton.serve_tls(
        http3=True, site={"client_ca": write(folder / "staff.pem", staff.certificate)})
    for pair, status in [(issue("ann", issuer=staff), 200), (issue("ann"), 403), (None, 403)]:
        identity = write(folder / "client.pem", pair.key + pair.certificate) if pair else ""
        first = server.connect_http3(identity=identity)
        assert first.get("/f.txt").status == status
        first.until(lambda: first.session)
        second = server.connect_http3(identity=identity, session=first.session)
        assert second.get("/f.txt").status == status
    wait_for(lambda: "- CN=ann [" in server.stdout(), "the subject in the log")


@pytest.mark.slow
@needs("pebble")
@needs("uacme")
def test_a_tenants_first_handshake_waits_for_its_certificate(baton, folder):
    write(folder / "sites" / "ann.test" / "index.html", "ann")
    with Pebble(folder / "ca").running() as pebble:
        server = serve_with_acme(baton, pebble, site={"root": "sites/{host}", "http3": True})
        connection = server.connect_http3("ann.test")
        assert connection.get("/", {"Host": "ann.test"}).body == b"ann"
        assert connection.certificate == server.connect_tls("ann.test").certificate
        assert not server.connect_http3("nobody.test").handshake()


def test_a_client_that_guesses_the_wrong_group_is_asked_again(server, folder):
    subprocess.run(["gtlsclient", "--quiet", "--exit-on-all-streams-close", "--download=.",
                    "--groups=-GROUP-ALL:+GROUP-FFDHE2048:+GROUP-FFDHE3072:+GROUP-X25519",
                    "127.0.0.1", str(server.tls_port), server.tls_url("/f.txt")],
                   cwd=folder, check=True, timeout=DEADLINE)
    assert (folder / "f.txt").read_text() == "first"


# Reloads, upgrades and crashes

def test_a_reload_closes_no_connection(server, baton, content):
    connection = server.connect_http3(window=64 * KIB)
    stream = begin_download(connection)
    server.reload(site={"root": baton.second_root()})
    assert connection.get("/f.txt").body == b"second"
    assert arrives_as(connection, stream, content) and not connection.goaways


def test_an_upgrade_says_goaway_twice_and_then_closes(server):
    connection = server.connect_http3()
    assert connection.get("/f.txt").status == 200
    server.upgrade()
    assert connection.until_closed() == ("application", http3.NO_ERROR)
    assert connection.goaways == [2**62 - 4, 4]


@pytest.mark.parametrize("verb, counts", [("upgrade", (2, 2, 2)), ("reload", (4, 1, 3))])
def test_new_workers_lose_no_request_and_no_slow_download(baton, content, verb, counts):
    server = baton.serve_tls(http3=True, workers=2, log={"access": "off"})
    connection = server.connect_http3(window=64 * KIB)
    stream = begin_download(connection)
    with http3.load(server.tls_port, *BUSY) as load:
        for workers in counts:
            getattr(server, verb)(workers=workers)
            received = len(stream.body)
            connection.grant(64 * KIB, stream)
            connection.until(lambda: len(stream.body) > received + 32 * KIB)
            assert server.connect_http3().get("/f.txt").status == 200
    assert not load.failures and load.succeeded > 0
    assert arrives_as(connection, stream, content)
    server.workers(counts[-1])


def test_the_client_of_a_killed_worker_gets_a_stateless_reset(server):
    connection = server.connect_http3()
    assert connection.get("/f.txt").status == 200
    # Meanwhile the first has sent its last acknowledgement, so it has to be told unasked.
    assert all(server.connect_http3().get("/f.txt").status == 200 for _ in range(5))
    server.kill_worker(server.worker())
    assert connection.until_closed() == ("stateless reset", 0)
    assert server.connect_http3().get("/f.txt").status == 200


def test_a_stop_lets_downloads_finish_while_other_workers_exit(baton, content):
    server = baton.serve_tls(http3=True, workers=4)
    connections = [server.connect_http3(window=KIB) for _ in range(6)]
    streams = [begin_download(connection) for connection in connections]
    server.signal(signal.SIGTERM)
    for connection, stream in zip(connections, streams):
        assert arrives_as(connection, stream, content)
        connection.until_closed()
    assert server.wait() == 0
    assert udp_port_is_free(server.tls_port)


# Addresses

@pytest.mark.parametrize("how", ["migrate", "rebind"])
def test_a_connection_follows_its_client_to_another_address(baton, content, how):
    server = baton.serve_tls(http3=True, workers=4, site={"deny": ["127.0.0.9"]})
    connection = server.connect_http3(window=64 * KIB)
    stream = begin_download(connection)
    connection.command(how, payload=b"127.0.0.5")
    assert arrives_as(connection, stream, content)
    connection.command(how, payload=b"127.0.0.9")
    wait_for(lambda: connection.get("/f.txt").status == 403, "the guard to see the new address")


def test_a_client_may_migrate_many_times(server):
    connection = server.connect_http3()
    for number in range(2, 22):
        assert connection.get("/f.txt").status == 200
        connection.command("migrate", payload=b"127.0.0.%d" % number)


@pytest.mark.parametrize("wildcard", ["0.0.0.0", ""])
def test_replies_leave_from_the_address_that_was_asked(baton, folder, wildcard):
    """The client's socket is connected, so it would get nothing from another."""
    port = free_port()
    server = baton.serve(site={"listen_tls": [f"{wildcard}:{port}"], "http3": True,
                               **issue().save(folder / "tls")})
    server.tls_port = port
    for host in "127.0.0.2", "127.0.0.1":
        assert server.connect_http3(host=host).get("/f.txt").body == b"first"


def test_a_download_survives_loss(baton, content):
    # The server will not hear the client leave, so it must not wait for that when it stops.
    server = baton.serve_tls(http3=True, limits={"drain_timeout": SHORT})
    with relay(server.tls_port, delay=0.001, loss=0.05) as server.tls_port:
        assert server.connect_http3().get("/a.bin").body == content


def test_it_starts_once_its_port_is_free(baton, root, udp):
    port = udp.getsockname()[1]
    server = baton.serve(site={"listen": [], "listen_tls": [f"127.0.0.1:{port}"], "http3": True,
                               "certificate": "self-signed"})
    server.tls_port = port
    server.wait_for_error(f"UDP 127.0.0.1:{port} is in use")
    assert server.client("https").get("/f.txt").status == 200
    udp.close()
    server.wait_for_error("HTTP/3 on UDP")
    assert all(server.connect_http3().get("/f.txt").status == 200 for _ in range(6))


@pytest.mark.parametrize("first, second", [("0.0.0.0", "127.0.0.1"), ("127.0.0.1", "0.0.0.0")])
def test_a_download_survives_a_change_of_its_address_and_back(baton, content, first, second):
    def site(host):
        return {"listen": [], "listen_tls": [f"{host}:{port}"], "http3": True,
                "certificate": "self-signed"}

    port = free_port()
    server = baton.serve(site=site(first), workers=3)
    server.tls_port = port
    connections = [server.connect_http3(window=KIB) for _ in range(4)]
    streams = [begin_download(connection) for connection in connections]
    for host in second, first:
        baton.configure(site=site(host), workers=3)
        assert "is in use" in server.must("reload").stdout
    for connection, stream in zip(connections, streams):
        assert arrives_as(connection, stream, content)
        connection.close()
    wait_for(lambda: server.stderr().count("HTTP/3 on UDP") == 2, "the port to be bound again")
    assert all(server.connect_http3().get("/f.txt").status == 200 for _ in range(6))


# Datagrams

def first_datagram(udp):
    """What a new client opens with, caught on our own socket."""
    client = http3.Client(udp.getsockname()[1])
    datagram = udp.recv(2048)
    client.close()
    return datagram


def replies_to(server, udp, *datagrams):
    """All that has come by the time that a request made afterwards is answered."""
    for datagram in datagrams:
        udp.sendto(datagram, ("127.0.0.1", server.tls_port))
    assert server.connect_http3().get("/f.txt").status == 200
    return received_from(server, udp)


def received_from(server, udp):
    udp.setblocking(False)
    replies = []
    while True:
        try:
            reply, (_, port) = udp.recvfrom(64 * KIB)
        except BlockingIOError:
            return replies
        replies += [reply] if port == server.tls_port else []


def test_an_unproven_address_gets_at_most_three_times_what_it_sent(baton, folder, udp):
    large = issue("localhost", *(f"name-{number}.example.test" for number in range(400)))
    server = baton.serve_tls(http3=True, site=large.save(folder / "large"),
                             limits={"header_timeout": "1200ms"})
    udp.sendto(hello := first_datagram(udp), ("127.0.0.1", server.tls_port))
    server.wait_for_error("(header_timeout)")
    assert len(hello) < sum(map(len, replies_to(server, udp))) <= 3 * len(hello) < len(large.der)


def test_many_open_handshakes_bring_retry_and_honest_clients_get_in(server, udp):
    def connect():
        connection = server.connect_http3()
        assert connection.get("/f.txt").status == 200
        return connection

    assert not connect().was_retried
    # Each run of the load tool opens 64 handshakes at once, and none hears from the server.
    for _ in range(3):
        command = http3.load_command(udp.getsockname()[1], "--connections=64", "/")
        with subprocess.Popen(command, stdin=subprocess.PIPE) as silent:
            hellos = set()
            while len(hellos) < 64:
                datagram, (_, port) = udp.recvfrom(64 * KIB)
                hellos |= set() if port == server.tls_port else {datagram}
            silent.kill()
        for hello in hellos:
            udp.sendto(hello, ("127.0.0.1", server.tls_port))
        connect()
    assert connect().was_retried


def test_an_unknown_version_is_told_of_version_1(server, udp):
    packet = b"\xc0\x1a\x2a\x3a\x4a" + b"\x08serverid" + b"\x08clientid"
    assert replies_to(server, udp, packet.ljust(1199, b"\0")) == []
    [reply] = replies_to(server, udp, packet.ljust(1200, b"\0"))
    assert reply[0] & 0x80 and reply[1:23] == bytes(4) + b"\x08clientid" + b"\x08serverid"
    assert b"\0\0\0\1" in [reply[at:at + 4] for at in range(23, len(reply), 4)]


def test_junk_gets_less_back_and_disturbs_nobody(server, udp):
    connection = server.connect_http3()
    assert connection.handshake()
    hello = first_datagram(udp)
    junk = [b"", *(hello[:size] for size in (1, 5, 6, 30, 1199)), hello[:40] + noise(1160),
            *(bytes([first]) + noise(size, size) for first in (0x00, 0x40, 0x80, 0xc0, 0xff)
              for size in (0, 12, 20, 21, 42, 43, 1199, 9000))]
    for datagram in junk:
        udp.sendto(datagram, ("127.0.0.1", server.tls_port))
        assert connection.get("/f.txt").status == 200
        assert sum(map(len, received_from(server, udp))) < max(len(datagram), 1)
    assert server.connections() == 1


# Streams

@pytest.mark.parametrize("size", [40 * KIB, MIB])
def test_replies_leave_by_urgency_and_follow_updates(server, root, size):
    write(root / "a.bin", noise(size))
    connection = server.connect_http3(window=KIB)
    streams = [connection.start("/a.bin", {"Priority": f"u={u}"}) for u in (5, 1, 3, 6)]
    connection.until(lambda: all(stream.body for stream in streams))
    connection.prioritise(streams[3], "u=0")
    assert connection.get("/f.txt").status == 200
    with connection.together():
        for stream in streams:
            connection.grant(size, stream)
    order = []
    while len(order) < len(streams):
        if (event := connection.step()).kind == "end":
            order.append(event.stream // 4)
    # Large replies may wait for the disk or for a lost packet, which lets a neighbour overtake.
    assert order == [3, 1, 2, 0] if size < MIB else order.index(3) < order.index(0)


def test_stalled_and_cancelled_streams_hold_up_no_other(server, content):
    connection = server.connect_http3(window=4 * KIB)
    stalled = begin_download(connection)
    # This is more than may be open at once, so each must give its place back.
    for _ in range(150):
        connection.cancel(begin_download(connection))
    assert len(stalled.body) <= 4 * KIB and arrives_as(connection, stalled, content)


def test_an_upload_larger_than_the_windows_is_forwarded(baton, echo):
    connection = baton.serve_tls(http3=True, site={"proxy": echo.url}).connect_http3()
    body = noise(3 * MIB)
    for headers in {"Content-Length": len(body)}, {}:
        assert echoed(connection.request("POST", "/up", headers, body))["body"] == digest(body)


def test_unknown_frames_and_streams_are_ignored(server):
    connection, reserved = server.connect_http3(), 0x21  # RFC 9114 §7.2.8.
    connection.write(connection.control, frame(reserved, b"x"))
    connection.write(connection.open_raw(is_bidirectional=False), varint(reserved) + b"x")
    stream = connection.start_raw(frame(reserved, b"x") + HEAD + frame(reserved))
    assert connection.finish(stream).body.endswith(frame(http3.DATA, b"first"))


SETTINGS = http3.CONTROL_STREAM + frame(http3.SETTINGS)
# Whether the stream is a request, all its bytes, and the code that RFC 9114 or RFC 9204 requires.
MALFORMED = {
    "DATA first": (True, frame(http3.DATA, b"x"), http3.FRAME_UNEXPECTED),
    "SETTINGS in a request": (True, frame(http3.SETTINGS), http3.FRAME_UNEXPECTED),
    "a frame of HTTP/2": (True, frame(8, bytes(4)), http3.FRAME_UNEXPECTED),
    "a frame cut short": (True, HEAD[:-1], http3.FRAME_ERROR),
    "no such static field": (True, frame(http3.HEADERS, b"\0\0\xff\x7f"),
                             http3.QPACK_DECOMPRESSION_FAILED),
    "a dynamic field": (True, frame(http3.HEADERS, b"\2\0\x80"), http3.QPACK_DECOMPRESSION_FAILED),
    "no SETTINGS": (False, http3.CONTROL_STREAM + frame(http3.GOAWAY, b"\0"),
                    http3.MISSING_SETTINGS),
    "two SETTINGS": (False, SETTINGS + frame(http3.SETTINGS), http3.FRAME_UNEXPECTED),
    "a setting of HTTP/2": (False, http3.CONTROL_STREAM + frame(http3.SETTINGS, b"\2\0"),
                            http3.SETTINGS_ERROR),
    "HEADERS on the control stream": (False, SETTINGS + HEAD, http3.FRAME_UNEXPECTED),
    "the control stream ends": (False, SETTINGS, http3.CLOSED_CRITICAL_STREAM),
    "a push stream": (False, b"\1\0", http3.STREAM_CREATION_ERROR),
    "a second QPACK stream": (False, b"\2", http3.STREAM_CREATION_ERROR),
}


def test_a_malformed_frame_closes_the_connection_with_its_code(server):
    def code_for(is_request, data):
        connection = server.connect_http3(is_bare=not is_request)
        connection.write(connection.open_raw(is_request), data, end=is_request or data == SETTINGS)
        return connection.until_closed()

    assert {name: code_for(*case[:2]) for name, case in MALFORMED.items()} == {
        name: ("application", case[2]) for name, case in MALFORMED.items()}
    server.wait_for_error("(protocol_error)")


def test_a_malformed_request_costs_only_its_stream(server):
    connection = server.connect_http3()
    for fields in (FIELDS[1:], FIELDS[:3], FIELDS + FIELDS[3:], [("a", "b"), *FIELDS],
                   [*FIELDS, ("connection", "close")], [*FIELDS, ("a", "b\r\nc: d")],
                   [*FIELDS, ("content-length", "1")]):
        stream = connection.start_with(fields)
        connection.until(lambda: stream.over)
        assert stream.reset == http3.MESSAGE_ERROR, fields
    assert connection.get("/f.txt").status == 200


# Limits

# The reason, what is closed, and what the client does.
TIMEOUTS = [
    ("idle_timeout", "connection", lambda connection: connection.get("/f.txt")),
    ("header_timeout", "stream", lambda connection: connection.start_raw(HEAD[:-1], end=False)),
    ("send_timeout", "stream", begin_download),
]


@pytest.mark.parametrize("reason, what, act", TIMEOUTS, ids=[case[0] for case in TIMEOUTS])
def test_a_timeout_is_told_logged_and_counted(baton, content, reason, what, act):
    server = baton.serve_tls(http3=True, limits={reason: SHORT}, status=status_listener(),
                             log={"level": "debug"})
    connection = server.connect_http3(window=KIB)
    stream = act(connection)
    if what == "connection":
        assert connection.until_closed() == ("application", http3.NO_ERROR)
    else:
        connection.until(lambda: stream.reset)
    server.wait_for_error(f"closed a {what} of 127.0.0.1 ({reason}): ")
    assert metrics(server)[f'baton_closed_{what}s_total{{reason="{reason}"}}'] == 1


def test_many_uploads_are_no_flood(baton, echo):
    connection = baton.serve_tls(http3=True, site={"proxy": echo.url}).connect_http3()
    for _ in range(150):
        assert connection.request("POST", "/", body=bytes(60 * KIB)).status == 200


def test_idle_connections_leave_room_for_other_work(baton):
    server = baton.serve_tls(http3=True, workers=1, limits={"buffer_memory": "2MiB"})
    # A connection's size depends on the version of ngtcp2. A Retry shows that they fill their half.
    idle = []
    while not (idle and idle[-1].was_retried):
        idle.append(server.connect_http3())
        assert idle[-1].get("/f.txt").status == 200 and len(idle) < 100
    busy = idle.pop()
    wait_for(lambda: busy.get("/f.txt") and "(memory_limit)" in server.stderr(), "an eviction")
    assert idle[0].until_closed() == ("application", http3.NO_ERROR)
    assert busy.get("/f.txt").status == 200
