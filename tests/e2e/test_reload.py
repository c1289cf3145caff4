"""A reload applies whole or not at all, and connections carry on through it."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.load import repeating
from harness.system import MIB, alive, free_port, refuses, relink, wait_for, write
from harness.wire import request


@pytest.fixture
def second(baton):
    """The change of settings after which /f.txt holds "second"."""
    return {"site": {"root": baton.second_root()}}


def listen(*ports, host="127.0.0.1"):
    return {"listen": [f"{host}:{port}" for port in ports]}


def test_a_reload_replaces_the_workers(server, second):
    [old] = server.status().workers
    server.reload(**second)
    assert server.get("/f.txt").body == b"second"
    assert server.worker() != old.pid
    fields, [new] = server.status()
    assert fields["last reload"].startswith("ok")
    assert (new.generation > old.generation, new.state) == (True, "serving")


def test_hup_reloads(server, second):
    server.configure(**second)
    server.signal(signal.SIGHUP)
    wait_for(lambda: server.get("/f.txt").body == b"second", "the new root")


def test_a_config_behind_a_swapped_link_is_read_anew(baton, second):
    link = baton.folder / "current.toml"
    link.symlink_to(baton.configure())
    server = baton.start("-c", link)
    server.config = link
    relink(link, baton.configure(path=baton.folder / "next.toml", **second))
    server.must("reload")
    assert server.get("/f.txt").body == b"second"


def test_hup_without_a_config_keeps_serving(baton, root):
    server = baton.start(root, "--listen", "127.0.0.1:0", "--workers", "1", "--user", baton.user)
    old = server.worker()
    server.signal(signal.SIGHUP)
    wait_for(lambda: not alive(old), "a new worker")
    assert server.get("/f.txt").body == b"first"


def test_open_connections_get_the_new_config_on_their_next_request(baton, second):
    server = baton.serve(workers=2)
    old = server.workers()
    used = [server.connect() for _ in range(20)]
    unused = [server.connect() for _ in range(5)]
    for connection in used:
        assert connection.get("/f.txt").body == b"first"
    server.reload(**second)
    for connection in used + unused:
        response = connection.get("/f.txt")
        assert (response.body, response.headers.get("connection")) == (b"second", None)
    wait_for(lambda: not old & server.workers(), "the old workers to exit")


def test_a_connection_moves_to_the_site_of_its_address(baton):
    sites = [listen(free_port()), {"root": baton.second_root()}]
    server = baton.serve(site=sites)
    connections = [server.connect(port) for port in server.ports(2)]
    before = [connection.get("/f.txt").body for connection in connections]
    server.reload(site=sites[::-1])
    assert sorted(before) == [b"first", b"second"]
    assert [connection.get("/f.txt").body for connection in connections] == before


def test_half_a_request_moves_with_its_connection(server, second):
    old = server.worker()
    connection = server.connect()
    head = request("/f.txt", {"Range": "bytes=0-2"})
    connection.send(request("/f.txt") + head[:-7])
    assert connection.read_response().body == b"first"
    server.reload()
    server.reload(**second)
    wait_for(lambda: not alive(old), "the old worker to exit")
    connection.send(head[-7:])
    assert connection.read_response().body == b"sec"


def test_half_a_body_is_not_taken_for_a_request(server, second):
    connection = server.connect()
    body = b"x" * 10 + request("/missing")
    connection.send(request("/f.txt", {"Content-Length": len(body)}, "POST") + body[:10])
    wait_for(lambda: server.connections() == 1, "the connection to be accepted")
    server.reload(**second)
    connection.send(body[10:])
    assert connection.read_response().status == 405
    assert connection.get("/f.txt").body == b"second"


def test_a_download_finishes_on_the_old_worker_and_then_moves(server, big, second):
    old = server.worker()
    download = server.download("/big.bin", queued=request("/f.txt"))
    server.reload(**second)
    states = {worker.pid: (worker.state, worker.connections) for worker in server.status().workers}
    assert states.pop(old) == ("draining", 1)
    assert list(states.values()) == [("serving", 0)]

    assert download.arrives_as(big)
    assert download.read_response().body in (b"first", b"second")
    assert download.get("/f.txt").body == b"second"
    wait_for(lambda: not alive(old), "the old worker to exit")


def test_a_slow_download_outlives_reloads_an_upgrade_and_a_quit(server, big):
    download = server.download("/big.bin")
    for verb in ["reload"] * 10 + ["upgrade"]:
        server.must(verb)
        download.advance(MIB // 2)
    server.signal(signal.SIGTERM)
    wait_for(lambda: refuses(server.port), "the port to close")
    assert alive(server.pid)
    assert download.arrives_as(big)
    download.close()
    assert server.wait() == 0


def test_drain_timeout_bounds_an_old_worker(baton, big):
    server = baton.serve(limits={"drain_timeout": "300ms"})
    old = server.worker()
    download = server.download("/big.bin")
    server.reload()
    wait_for(lambda: not alive(old), "the old worker to give up")
    assert download.is_cut_short()


def test_new_limits_reach_old_connections(server):
    busy, idle = server.connect(), server.connect()
    assert busy.get("/f.txt").status == idle.get("/f.txt").status == 200
    server.reload(limits={"header_size": "2KiB"})
    assert busy.get("/f.txt", {"X-Pad": "x" * 3000}).status == 431
    server.reload(limits={"idle_timeout": "300ms"})
    assert idle.read_to_end() == b""


@pytest.mark.parametrize("fault", ["syntax", "unknown key", "no file", "root", "log", "port"])
def test_a_failed_reload_changes_nothing(baton, server, second, fault):
    workers = server.workers()
    connection = server.connect()
    assert connection.get("/f.txt").body == b"first"
    new_port = free_port()
    site = {**second["site"], **listen(0, new_port)}

    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = listen(0, new_port, other.getsockname()[1])
        spoil, cause = {
            "syntax": (lambda: baton.configure("[[site\n"), "baton.toml:1:"),
            "unknown key": (lambda: baton.configure(site=site, wokers=1), "did you mean"),
            "no file": (baton.config.unlink, "baton.toml"),
            "root": (lambda: baton.configure(site={**site, "root": "absent"}), "absent"),
            "log": (lambda: baton.configure(site=site, log={"access": "absent/log"}), "absent/log"),
            "port": (lambda: baton.configure(site={**site, **taken}), "address already in use"),
        }[fault]
        spoil()
        result = server.control("reload")

    assert result.returncode == 1
    assert cause in result.output
    server.wait_for_error(cause)
    assert server.status().fields["last reload"].startswith("failed")
    assert server.workers(1) == workers
    assert connection.get("/f.txt").body == server.get("/f.txt").body == b"first"
    assert refuses(new_port)

    server.reload(site=site)
    assert server.get("/f.txt", port=new_port).body == b"second"


def test_a_reload_cannot_join_another_servers_port(baton, server):
    other = baton.serve(path=baton.folder / "other.toml")
    server.configure(site=listen(0, other.port))
    result = server.control("reload")
    assert result.returncode == 1
    assert "address already in use" in result.output


def test_moving_to_another_port(server, big):
    idle, download = server.connect(), server.download("/big.bin")
    assert idle.get("/f.txt").status == 200
    port = free_port()
    server.reload(site=listen(port))
    assert server.get("/f.txt", port=port).body == b"first"
    wait_for(lambda: refuses(server.port), "the old port to close")

    assert idle.read_to_end() == b""
    download.send(request("/f.txt"))
    assert download.arrives_as(big)
    assert download.read_response().headers["connection"] == "close"


def test_from_every_address_to_one_and_back(baton):
    port = free_port()
    server = baton.serve(workers=2, site=listen(port, host=""))
    for _ in range(2):
        assert server.get("/f.txt", host="127.0.0.2").status == 200
        server.reload(site=listen(port))
        assert {server.get("/f.txt").status for _ in range(20)} == {200}
        wait_for(lambda: refuses(port, "127.0.0.2"), "the wildcard to close")
        server.reload(site=listen(port, host=""))
        assert {server.get("/f.txt").status for _ in range(20)} == {200}


def test_changing_the_worker_count_under_new_connections(baton):
    server = baton.serve(workers=4, log={"access": "off"})

    def fetch():
        assert server.get("/f.txt").body == b"first"

    with repeating(fetch, fetch, fetch):
        for count in (1, 4, 2, 5, 1):
            server.reload(workers=count)
            server.workers(count)
            for _ in range(30):
                fetch()


def test_pipelining_clients_lose_nothing(baton, root):
    for n in range(10):
        write(root / str(n), str(n) * 10**(n % 6))
    server = baton.serve(workers=2, log={"access": "off"})

    def batches(connection):
        def batch():
            connection.send(b"".join(request(f"/{n}") for n in range(10)))
            for n in range(10):
                assert connection.read_response().body.count(b"%d" % n) == 10**(n % 6)
        return batch

    with repeating(*(batches(server.connect()) for _ in range(3))):
        for _ in range(10):
            server.must("reload")


def test_the_last_of_a_burst_of_reloads_is_not_lost(baton, server):
    for n in range(30):
        server.configure(site={"root": write(baton.folder / f"r{n}" / "f.txt", str(n)).parent})
        server.signal(signal.SIGHUP)
    wait_for(lambda: server.get("/f.txt").body == b"29", "the last config")
    assert alive(server.worker())


def test_simultaneous_reloads_are_all_answered(server, second):
    server.configure(**second)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(server.control, ["reload"] * 6))
    assert [result.returncode for result in results] == [0] * 6
    assert server.get("/f.txt").body == b"second"


def test_a_quit_during_a_reload_still_quits(baton):
    server = baton.serve(workers=3)
    server.signal(signal.SIGHUP)
    server.signal(signal.SIGTERM)
    assert server.wait() == 0
    assert refuses(server.port)
