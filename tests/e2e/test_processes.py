"""Workers, crashes, status and stopping."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.system import alive, free_port, refuses, state, wait_for
from harness.wire import request


def test_every_worker_takes_connections_on_the_one_port(baton):
    server = baton.serve(workers=3)
    for _ in range(90):
        assert server.connect().get("/f.txt").status == 200
    wait_for(lambda: server.connections() == 90, "status to count the connections")
    assert [worker.connections > 0 for worker in server.status().workers] == [True] * 3


def test_status(baton):
    server = baton.serve(workers=2)
    fields, workers = server.status()
    assert fields["version"] in baton.run("-v").stdout
    assert (fields["pid"], fields["last reload"]) == (str(server.pid), "none")
    assert fields["uptime"]
    assert {worker.pid for worker in workers} == server.workers()
    assert {worker[1:] for worker in workers} == {(workers[0].generation, "serving", 0)}


@pytest.mark.parametrize("host", ["127.0.0.1", ""])
def test_a_second_server_on_the_same_port_is_refused(baton, server, host):
    config = baton.configure(path=baton.folder / "other.toml",
                             site={"listen": [f"{host}:{server.port}"]})
    result = baton.run("-c", config)
    assert result.returncode == 1
    assert "address already in use" in result.stderr
    assert server.get("/f.txt").body == b"first"


def test_starting_the_same_config_twice_leaves_the_first_in_charge(baton):
    server = baton.serve(site={"listen": [f"127.0.0.1:{free_port()}"]}, pid_file="baton.pid")
    result = baton.run("-c", server.config)
    assert result.returncode == 1
    assert "address already in use" in result.stderr
    assert server.status().fields["pid"] == str(server.pid)
    assert int((baton.folder / "baton.pid").read_text()) == server.pid


def test_a_dead_workers_queue_is_served_by_its_replacement(server):
    worker = server.worker()
    os.kill(worker, signal.SIGSTOP)
    wait_for(lambda: state(worker) == "T", "the worker to stop")
    queued = [server.connect() for _ in range(10)]
    for connection in queued:
        connection.send(request("/f.txt"))
    server.kill_worker(worker)
    assert [connection.read_response().body for connection in queued] == [b"first"] * 10
    assert server.worker() != worker
    server.wait_for_error(f"worker {worker} died: ")


def test_a_replacement_has_the_running_config_not_the_one_on_disk(baton, server):
    server.configure(site={"root": baton.second_root()})
    server.kill_worker(server.worker())
    assert server.get("/f.txt").body == b"first"


def test_a_crash_loop_is_reported_and_survived(server):
    for _ in range(3):
        assert "keeps dying" not in server.stderr()
        server.kill_worker(server.worker())
        assert server.get("/f.txt").body == b"first"
    server.wait_for_error("keeps dying")


def test_a_draining_worker_that_dies_is_not_replaced(server, big):
    old = server.worker()
    server.download("/big.bin")
    server.upgrade()
    server.kill_worker(old)
    wait_for(lambda: old not in server.workers(), "the master to reap it")
    assert [worker.state for worker in server.status().workers] == ["serving"]


def test_workers_of_a_killed_master_free_the_port_finish_and_exit(baton, big):
    settings = {"workers": 2, "site": {"listen": [f"127.0.0.1:{free_port()}"]}}
    old = baton.serve(**settings)
    workers = old.workers()
    download = old.download("/big.bin")
    old.signal(signal.SIGKILL)
    old.wait()
    wait_for(lambda: refuses(old.port), "the port to be free")

    new = baton.serve(**settings)
    assert new.get("/f.txt").body == b"first"
    assert new.status().fields["pid"] == str(new.pid)
    assert download.arrives_as(big)
    download.close()
    wait_for(lambda: not any(map(alive, workers)), "the old workers to exit")


@pytest.mark.parametrize("name, send", [
    ("SIGTERM", os.kill), ("SIGQUIT", os.kill), ("SIGINT", os.kill),
    # A terminal signals the whole group, and so may a service manager.
    ("SIGINT", os.killpg), ("SIGTERM", os.killpg),
])
def test_quitting_finishes_responses(baton, big, name, send):
    server = baton.serve(workers=2)
    workers = server.workers()
    download = server.download("/big.bin")
    send(server.pid, signal.Signals[name])
    wait_for(lambda: refuses(server.port), "the port to close")
    assert alive(server.pid)
    assert download.arrives_as(big)
    assert download.read_to_end() == b""
    download.close()
    assert server.wait() == 0
    assert not any(map(alive, workers))


def test_idle_clients_do_not_hold_up_ctrl_c(server):
    used, silent, partial = server.connect(), server.connect(), server.connect()
    partial.send(b"GET /f")
    assert used.get("/f.txt").status == 200
    os.killpg(server.pid, signal.SIGINT)
    assert server.wait(timeout=5) == 0
    assert used.read_to_end() == silent.read_to_end(allow_reset=True) == b""


def test_a_reply_while_quitting_says_close(server, big):
    download = server.download("/big.bin")
    server.signal(signal.SIGTERM)
    wait_for(lambda: refuses(server.port), "the port to close")
    download.send(request("/f.txt"))
    assert download.arrives_as(big)
    response = download.read_response()
    assert (response.body, response.headers["connection"]) == (b"first", "close")
    download.close()
    assert server.wait() == 0


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_second_signal_stops_now(server, big, name):
    worker = server.worker()
    download = server.download("/big.bin")
    server.signal(signal.Signals[name])
    wait_for(lambda: refuses(server.port), "the port to close")
    server.signal(signal.Signals[name])
    assert server.wait() >= 0
    wait_for(lambda: not alive(worker), "the worker to exit")
    assert download.is_cut_short()


def test_the_quit_verb_waits_for_responses(server, big):
    download = server.download("/big.bin")
    with ThreadPoolExecutor(1) as pool:
        quitting = pool.submit(server.control, "quit")
        wait_for(lambda: refuses(server.port), "the port to close")
        assert server.control("reload").returncode == 1
        assert not quitting.done()
        assert download.arrives_as(big)
        download.close()
        assert quitting.result().returncode == 0
    assert server.wait(timeout=2) == 0


def test_the_stop_verb_does_not(server, big):
    worker = server.worker()
    download = server.download("/big.bin")
    server.must("stop")
    assert server.wait(timeout=2) >= 0
    wait_for(lambda: not alive(worker), "the worker to exit")
    assert download.is_cut_short()


def test_drain_timeout_bounds_a_quit(baton, big):
    server = baton.serve(limits={"drain_timeout": "300ms"})
    download = server.download("/big.bin")
    server.signal(signal.SIGTERM)
    assert server.wait() == 0
    assert download.is_cut_short()


def test_a_restart_can_bind_the_port_at_once(baton, server):
    connection = server.connect()
    connection.send(request("/f.txt", {"Connection": "close"}))
    connection.read_to_end()  # The server closed first, so its side lingers in TIME_WAIT.
    server.quit()
    again = baton.serve(site={"listen": [f"127.0.0.1:{server.port}"]})
    assert again.get("/f.txt").body == b"first"


def test_a_worker_has_the_name_of_its_master_but_not_its_environment(baton):
    server = baton.serve(launch={"env": {"API_TOKEN": "hush", "OPENSSL_CONF": "/dev/null"}})
    master, worker = (Path(f"/proc/{pid}") for pid in (server.pid, server.worker()))
    assert (worker / "comm").read_text() == (master / "comm").read_text()
    assert b"OPENSSL_CONF" in (worker / "environ").read_bytes()
    assert b"hush" not in (worker / "environ").read_bytes()


def test_a_worker_is_replaced_from_the_running_binary_after_its_file_has_gone(baton):
    baton.copy_binary()
    server = baton.serve()
    baton.binary.unlink()
    server.kill_worker(server.worker())
    assert server.get("/f.txt").body == b"first"
