"""Restarts and stops as the package's unit makes them, with a stand-in for systemd.

under_systemd.py tries the same with the real one.
"""

import contextlib
import os
import signal
import socket

import pytest

from benchmark.service_manager import RESTART_SIGNAL, STOP_SIGNAL, ServiceManager
from harness import http3
from harness.load import wrk
from harness.server import no_leak_check
from harness.system import alive, free_port, needs, refuses, wait_for
from harness.wire import Connection, request


class Service:
    def __init__(self, baton):
        self.baton = baton
        self.manager = ServiceManager()
        self.port = free_port()
        self.server = None

    def start(self, listen=None, root=None, site=(), **settings):
        config = self.baton.configure(
            site={"listen": listen or [f"127.0.0.1:{self.port}"], "root": root or self.baton.root,
                  **dict(site)},
            **settings)
        prefix = self.manager.command_prefix()
        self.server = self.baton.spawn("-c", config, prefix=prefix, pass_fds=[*self.manager.stored],
                                       env={**self.manager.environment, **no_leak_check()})
        self.server.port = self.port
        self.manager.wait_for("READY")
        return self.server

    def end_master(self, number=RESTART_SIGNAL):
        self.server.signal(number)
        assert self.server.wait() == (-number if number == signal.SIGKILL else 0)

    def restart(self, **settings):
        self.end_master()
        return self.start(**settings)


@pytest.fixture
def service(baton):
    service = Service(baton)
    with contextlib.closing(service.manager):
        yield service


def test_downloads_finish_through_restarts_and_then_their_workers_exit(service, baton, big):
    downloads, workers = [], set()
    server = service.start()
    for count in (3, 1, 2):
        downloads.append(server.download("/big.bin"))
        workers |= server.workers()
        server = service.restart(workers=count, root=baton.second_root() if count == 2 else None)
    assert all(download.arrives_as(big) for download in downloads)
    wait_for(lambda: not any(map(alive, workers)), "the old workers to exit")
    # Every socket that was ever bound must have a worker.
    assert {server.get("/f.txt").body for _ in range(50)} == {b"second"}


def test_http3_downloads_go_on_through_restarts(service, big):
    port = free_port()
    site = {"listen_tls": [f"127.0.0.1:{port}"], "certificate": "self-signed", "http3": True}
    service.start(site=site, workers=2)
    with contextlib.ExitStack() as stack:
        downloads = []
        for count in (3, 1, 2):
            for _ in range(3):
                connection = stack.enter_context(
                    contextlib.closing(http3.Connection(port, window=1024)))
                stream = connection.start("/big.bin")
                connection.until(lambda: stream.body)
                downloads.append((connection, stream))
            service.restart(site=site, workers=count)
        for connection, stream in downloads:
            connection.grant(100_000, stream)
            connection.until(lambda: len(stream.body) > 100_000)
            assert big.startswith(bytes(stream.body))


@needs("wrk")
def test_restarts_under_load_fail_no_request(service):
    server = service.start(workers=2, log={"access": "off"})
    with wrk(server, "/f.txt"):
        for _ in range(5):
            wait_for(service.server.connections, "the load to reach these workers")
            service.restart(workers=2, log={"access": "off"})


@pytest.mark.parametrize("upgraded", [False, True])
def test_the_old_workers_serve_until_the_next_master_is_ready(service, upgraded):
    server = service.start()
    if upgraded:
        server.must("upgrade")
    service.end_master()
    assert {server.get("/f.txt").body for _ in range(20)} == {b"first"}


def test_old_workers_retire_as_after_an_upgrade(service, big):
    port = free_port()
    settings = {"status": {"listen": [f"127.0.0.1:{port}"]}}
    server = service.start(**settings)
    server.download("/big.bin")
    check = server.connect(port)
    assert check.get("/readyz").status == 200
    check.send(request("/readyz")[:-1])
    service.restart(**settings)
    assert " info " in server.wait_for_error("the restart is done")
    check.send(b"\n")
    assert check.read_response().status == 200
    assert "the master is gone" not in server.stderr()


def test_after_a_crash_connections_wait_for_the_next_master(service, baton, big):
    server = service.start()
    download = server.download("/big.bin")
    service.end_master(signal.SIGKILL)
    server.wait_for_error("the master is gone")
    with Connection(service.port) as waiting:
        waiting.send(request("/f.txt"))
        service.start()
        assert waiting.read_response().status == 200
    assert download.arrives_as(big)


@pytest.mark.parametrize("change", ["reload", "restart"])
def test_an_address_that_is_dropped_is_released(service, change):
    kept, added = free_port(), free_port()
    server = service.start(listen=[f"127.0.0.1:{port}" for port in (service.port, kept)])
    listen = [f"127.0.0.1:{port}" for port in (kept, added)]
    if change == "reload":
        server.reload(site={"listen": listen})
        service.manager.wait_for("READY")
    else:
        service.restart(listen=listen)
    wait_for(lambda: refuses(service.port), "the port to be released")
    assert [server.get("/f.txt", port=port).status for port in (kept, added)] == [200, 200]


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_unix_socket_outlasts_a_restart_but_not_a_stop(service, baton, is_removed):
    path = baton.folder / "s"
    service.start(listen=[f"unix:{path}"])
    service.end_master()
    assert path.is_socket()
    if is_removed:
        path.unlink()
    server = service.start(listen=[f"unix:{path}"])
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        client.sendall(request("/f.txt"))
        assert client.recv(12) == b"HTTP/1.1 200"
    server.quit()
    assert not path.exists()


@pytest.mark.slow
def test_a_stop_frees_the_port_at_once_and_leaves_no_worker(service, big):
    first = service.start()
    first.download("/big.bin")
    hung = first.worker()
    os.kill(hung, signal.SIGSTOP)
    port = free_port()
    server = service.restart(listen=[f"127.0.0.1:{port}"])
    quick, stalled = (server.download("/big.bin", port) for _ in range(2))

    server.signal(STOP_SIGNAL)
    service.manager.wait_for("FDSTOREREMOVE")
    wait_for(lambda: refuses(port), "the port to be released")
    assert quick.arrives_as(big)
    assert server.wait() == 0
    assert stalled.is_cut_short()

    assert alive(hung)
    service.manager.close()
    wait_for(lambda: not alive(hung), "the first master's worker to be killed")


def test_workers_live_on_if_the_manager_stores_nothing(service, big):
    server = service.start()
    download = server.download("/big.bin")
    service.manager.close()
    server.must("upgrade")
    assert download.arrives_as(big)
    assert server.get("/f.txt").body == b"first"
