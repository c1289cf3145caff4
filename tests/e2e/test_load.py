"""The guarantees at scale: many connections, many reloads, and no failed request."""

import resource
import signal

import pytest

from harness.load import h2load, wrk
from harness.status import metrics, status_listener
from harness.system import SANITIZED, descriptors, needs, proc_status, wait_for
from harness.wire import request

pytestmark = pytest.mark.slow

QUIET = {"access": "off"}


@pytest.mark.at_scale
def test_a_thousand_reloads_leave_the_master_and_the_worker_as_they_were(baton):
    server = baton.serve_tls(log=QUIET, limits={"idle_timeout": "1h"})
    roots = [(baton.second_root(), b"second"), (baton.root, b"first")]
    connection, idle = server.connect_tls(), server.connect_http2()
    assert idle.get("/f.txt").status == 200

    def reload_repeatedly(count):
        for n in range(count):
            root, content = roots[n % 2]
            server.configure(site={"root": root})
            if n % 50 == 0:
                server.must("reload")
            else:
                server.signal(signal.SIGHUP)
            wait_for(lambda: connection.get("/f.txt").body == content, f"reload {n}")
        server.workers(1)

    def kibibytes(pid):
        return int(proc_status(pid, "RssAnon")[0])

    reload_repeatedly(20)
    before = {pid: (descriptors(pid), kibibytes(pid)) for pid in (server.pid, server.worker())}
    reload_repeatedly(1000)
    for pid, (descriptors_before, memory_before) in before.items():
        wait_for(lambda: descriptors(pid) <= descriptors_before, "descriptors to be closed")
        if not SANITIZED:  # AddressSanitizer holds on to freed memory.
            assert kibibytes(pid) <= memory_before + 512
    assert idle.get("/f.txt").body == b"first"


@pytest.mark.at_scale
@needs("wrk")
@needs("h2load")
def test_a_hundred_reloads_close_no_connection_and_fail_no_request(baton, clients):
    server = baton.serve_tls(workers=2, log=QUIET, status=status_listener())
    workers = server.workers(2)
    with (wrk(server, "/f.txt", "-c8"), wrk(server, "/f.txt", "-c8", secure=True),
          h2load(server, "/f.txt"), clients.java_repeating(server, "/f.txt") as java):
        watched = server.connect_http2()
        for number in range(100):
            server.reload(site={"headers": {"X-Number": str(number)}})
            assert watched.get("/f.txt").headers["x-number"] == str(number)
        counts = metrics(server)
    assert java.successes > 0 and java.failures == 0
    assert not any(count for name, count in counts.items() if name.startswith("baton_closed_"))
    assert server.workers() == workers


@pytest.mark.at_scale
@needs("wrk")
def test_a_hundred_reloads_under_new_connections_as_workers_come_and_go(baton):
    server = baton.serve(workers=2, log=QUIET)
    with wrk(server, "/f.txt", "-H", "Connection: close"):
        for count in (1, 4, 1, 3, 2) * 20:
            server.reload(workers=count)
    assert {server.get("/f.txt").status for _ in range(50)} == {200}


@pytest.mark.at_scale
@needs("wrk")
def test_twenty_upgrades_under_load(baton):
    server = baton.serve(workers=2, log=QUIET)
    server.must("upgrade")
    server.workers(2)
    before = descriptors(server.pid)
    with wrk(server, "/f.txt"):
        for _ in range(20):
            server.must("upgrade")
    wait_for(lambda: descriptors(server.pid) <= before, "descriptors to be closed")


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 20_000:
        pytest.skip("needs a hard limit of 20,000 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (20_000, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.at_scale
def test_one_worker_holds_ten_thousand_connections_and_hands_them_over(baton, many_descriptors):
    # The usual soft limit, which the server must raise by itself.
    server = baton.serve(log=QUIET, launch={"prefix": ["prlimit", "--nofile=1024:"]})
    old = server.worker()

    def bodies(connections):
        for connection in connections:
            connection.send(request("/f.txt"))
        return {connection.read_response().body for connection in connections}

    connections = []
    while len(connections) < 10_000:
        connections += [server.connect() for _ in range(100)]
        assert bodies(connections[-100:]) == {b"first"}
    assert bodies(connections) == {b"first"}

    server.reload(site={"root": baton.second_root()})
    assert bodies(connections) == {b"second"}
    server.upgrade(site={"root": baton.root})
    assert bodies(connections) == {b"first"}
    assert server.worker() != old
    wait_for(lambda: server.connections() == 10_000, "status to count the connections")
    for connection in connections:
        connection.abort()  # Leaves no ports in TIME_WAIT for other tests to run short of.
