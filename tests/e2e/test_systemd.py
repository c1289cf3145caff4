"""systemd's notify protocol and socket activation, against stand-ins of our own."""

import os
import socket
import uuid

import pytest

from harness.system import ACTIVATE, DEADLINE
from harness.wire import Connection, request


@pytest.fixture(params=["path", "abstract"])
def manager(request, tmp_path_factory):
    """The notify socket's name, and a function that returns the next change of state."""
    name = (f"@baton-test-{uuid.uuid4()}" if request.param == "abstract"
            else os.fspath(tmp_path_factory.mktemp("n") / "notify"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind("\0" + name[1:] if name[0] == "@" else name)
        notify.settimeout(DEADLINE)

        def states():
            while True:
                for line in notify.recv(4096).decode().splitlines():
                    if line in ("READY=1", "RELOADING=1", "STOPPING=1"):
                        yield line

        yield name, states().__next__


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def test_every_change_of_state_is_announced(baton, manager):
    name, next_state = manager
    server = baton.serve(launch={"env": {"NOTIFY_SOCKET": name}})
    assert next_state() == "READY=1"
    for verb in ("reload", "upgrade"):
        server.must(verb)
        assert next_state() == "RELOADING=1"
        while (state := next_state()) == "RELOADING=1":  # Both binaries may say it.
            pass
        assert state == "READY=1"

    baton.configure("broken")
    assert server.control("reload").returncode == 1
    assert [next_state(), next_state()] == ["RELOADING=1", "READY=1"]
    server.quit()
    assert next_state() == "STOPPING=1"


@pytest.mark.parametrize("named", [True, False], ids=["named by listen", "no listen"])
def test_a_passed_socket_is_served_through_reloads_and_upgrades(baton, listener, named):
    port = listener.getsockname()[1]
    with Connection(port) as early:
        early.send(request("/f.txt"))
        server = baton.serve(workers=2, site={"listen": [f"127.0.0.1:{port}"] if named else None},
                             launch={"prefix": ACTIVATE, "stdin": listener})
        assert server.port == port
        assert early.read_response().body == b"first"

        server.reload(workers=3, site={"root": baton.second_root()})
        assert early.get("/f.txt").body == b"second"
        server.must("upgrade")
        server.reload(workers=1)
        assert early.get("/f.txt").body == b"second"
    assert {server.get("/f.txt").body for _ in range(20)} == {b"second"}


def test_a_passed_socket_still_queues_between_two_runs(baton, listener):
    settings = {"site": {"listen": None}, "launch": {"prefix": ACTIVATE, "stdin": listener}}
    baton.serve(**settings).quit()
    with Connection(listener.getsockname()[1]) as waiting:
        waiting.send(request("/f.txt"))
        baton.serve(**settings)
        assert waiting.read_response().body == b"first"


def test_sockets_meant_for_another_process_are_ignored(baton):
    server = baton.serve(launch={"env": {"LISTEN_FDS": "1", "LISTEN_PID": str(os.getpid())}})
    assert server.get("/f.txt").body == b"first"
