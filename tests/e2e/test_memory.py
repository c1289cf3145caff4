"""Memory is bounded whatever clients do."""

import contextlib
import resource
import socket

import pytest

from harness.status import metrics, status_listener
from harness.system import KIB, MIB, noise, wait_for, write
from harness.trees import SIZES
from harness.usage import measures_memory, peak_memory
from harness.wire import request

QUIET = {"access": "off"}
BATCH = 500


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 8192:
        pytest.skip("needs a hard limit of 8,192 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@contextlib.contextmanager
def growing_less_than(limit, server):
    assert server.get("/f.txt").status == 200
    worker = server.worker()
    before = peak_memory(worker)
    yield
    assert peak_memory(worker) - before < limit


def send_until_refused(connection, data, most):
    """Returns whether the server closed, or stopped reading, before `most` bytes were sent."""
    connection.socket.settimeout(0.3)
    try:
        for _ in range(most // len(data)):
            connection.send(data)
    except (socket.timeout, ConnectionError):
        return True
    return False


def small_window_client(server):
    """With loopback's own segment size, the kernel would take megabytes off the server's hands."""
    return server.connect(receive_buffer=4096, segment_size=1400).socket


def counted(server, lookups):
    """The metrics, once they cover this many lookups."""
    page = metrics(server)
    return page["baton_cache_hits_total"] + page["baton_cache_misses_total"] >= lookups and page


def fetch_all(connection, paths, status):
    for start in range(0, len(paths), BATCH):
        batch = paths[start:start + BATCH]
        connection.send(b"".join(request(path, method="HEAD") for path in batch))
        assert all(connection.read_head().status == status for _ in batch)


@measures_memory
@pytest.mark.parametrize("connect", ["connect", "connect_tls"])
def test_endless_pipelining_without_reading_grows_nothing(baton, connect):
    server = baton.serve_tls(log=QUIET)
    with growing_less_than(8 * MIB, server):
        connection = getattr(server, connect)()
        assert send_until_refused(connection, request("/f.txt") * 1000, 256 * MIB)
        assert server.get("/f.txt").body == b"first"


@measures_memory
@pytest.mark.parametrize("framing", [{"Content-Length": 2**50}, {"Transfer-Encoding": "chunked"}],
                         ids=["sized", "chunked"])
def test_an_endless_body_grows_nothing(server, framing):
    with growing_less_than(4 * MIB, server):
        connection = server.connect()
        connection.send(request("/f.txt", framing))
        send_until_refused(connection, b"10000\r\n" + bytes(64 * KIB) + b"\r\n", 64 * MIB)


@measures_memory
@pytest.mark.parametrize("pattern, status", [("/{}", 404), ("/f.txt?{}", 200)])
def test_distinct_urls_grow_nothing(baton, pattern, status):
    server = baton.serve(log=QUIET)
    with growing_less_than(4 * MIB, server):
        fetch_all(server.connect(), [pattern.format(f"{n:0240}") for n in range(20_000)], status)


@measures_memory
def test_long_unfinished_heads_are_bounded_in_total(baton, many_descriptors):
    server = baton.serve(log=QUIET, limits={"buffer_memory": "24MiB"})
    with growing_less_than(48 * MIB, server):
        for _ in range(4000):
            server.connect().send(b"GET / HTTP/1.1\r\nX-Pad: " + b"x" * (31 * KIB))
        assert server.get("/f.txt").body == b"first"


@measures_memory
def test_clients_that_never_read_do_not_pin_the_files_they_asked_for(baton, root, many_descriptors):
    """With each file in a reply that cannot leave, the cache's limit alone bounds nothing."""
    for number in range(1000):
        write(root / f"{number}.bin", bytes(120 * KIB))
    server = baton.serve(log=QUIET, limits={"cache_size": "1MiB", "buffer_memory": "24MiB"})
    with contextlib.ExitStack() as stack, growing_less_than(48 * MIB, server):
        clients = [stack.enter_context(small_window_client(server)) for _ in range(1000)]
        for number, client in enumerate(clients):
            client.sendall(request(f"/{number}.bin") * 2)
        for client in clients:
            with contextlib.suppress(ConnectionError):
                client.recv(1)


def test_a_scan_keeps_to_cache_size_and_spares_hot_files(baton, aged_tree):
    root = aged_tree / "r1"
    cold = [f"/cold/{number}" for number in range(400)]
    for path in cold:
        write(root / path[1:], noise(16 * KIB))
    server = baton.serve(site={"root": root}, limits={"cache_size": "1MiB"},
                         status=status_listener())
    connection, hot = server.connect(), ["/index.html", "/docs/page.txt", *map("/{}".format, SIZES)]
    for path in hot * 3:
        assert connection.request("HEAD", path).status == 200
    fetch_all(connection, cold, 200)
    after_scan = wait_for(lambda: counted(server, 3 * len(hot) + len(cold)), "the metrics")
    assert MIB / 2 < after_scan["baton_cache_bytes"] <= MIB
    fetch_all(connection, hot, 200)
    after_hot = wait_for(lambda: counted(server, 4 * len(hot) + len(cold)), "the metrics")
    assert after_hot["baton_cache_misses_total"] == after_scan["baton_cache_misses_total"]
