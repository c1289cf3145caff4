"""The master and its workers in hostile surroundings."""

import contextlib
import gzip
import os
import shutil
import signal
import subprocess

import pytest

from harness.passwords import entry, login
from harness.system import (IS_ROOT, SANITIZED, alive, free_port, needs, proc_status, refuses,
                            wait_for, write)
from harness.wire import request


def fill(fifo):
    """Through a descriptor of its own, so that the server's stays blocking."""
    end = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(end, b"x" * 4096)
    os.close(end)


@pytest.mark.slow
def test_a_full_pipe_for_output_stops_nothing(baton, folder):
    os.mkfifo(folder / "pipe")
    with open(folder / "pipe", "r+b", buffering=0) as pipe:
        fill(folder / "pipe")
        port = free_port()
        config = baton.configure(site={"listen": [f"127.0.0.1:{port}"]})
        server = baton.spawn("-c", config, stdout=pipe, stderr=pipe)
        server.port = port
        wait_for(lambda: not refuses(port), "baton to listen")
        assert server.get("/f.txt").body == b"first"
        server.reload(site={"listen": [f"127.0.0.1:{port}"], "root": baton.second_root()})
        server.kill_worker(server.worker())
        assert server.get("/f.txt").body == b"second"
        server.quit()


def test_term_to_a_worker_during_a_download_loses_nothing(server, big):
    worker, idle = server.worker(), server.connect()
    assert idle.get("/f.txt").status == 200
    download = server.download("/big.bin", queued=request("/f.txt"))
    os.kill(worker, signal.SIGTERM)
    for _ in range(20):
        assert server.get("/f.txt").body == idle.get("/f.txt").body == b"first"
    server.workers(2)
    assert server.get("/f.txt").body == b"first"
    assert download.arrives_as(big)
    assert download.read_response().body == b"first"
    wait_for(lambda: not alive(worker), "the worker to exit")
    assert idle.get("/f.txt").body == b"first"


def test_a_new_master_takes_over_from_one_that_is_draining(baton, folder, big):
    settings = {"pid_file": "baton.pid", "site": {"listen": [f"127.0.0.1:{free_port()}"]}}
    old = baton.serve(**settings)
    download = old.download("/big.bin")
    old.signal(signal.SIGTERM)
    wait_for(lambda: refuses(old.port), "the port to be released")
    new = baton.serve(**settings)
    assert new.status().fields["pid"] == str(new.pid)
    assert download.arrives_as(big)
    download.close()
    assert old.wait() == 0
    assert int((folder / "baton.pid").read_text()) == new.pid
    assert new.status().fields["pid"] == str(new.pid)


def test_a_pid_file_in_a_missing_folder_fails_a_check_and_an_upgrade(baton, folder):
    original = baton.binary
    baton.copy_binary()
    server = baton.serve()
    running = baton.binary.stat()
    shutil.copy(original, folder / "next")
    (folder / "next").replace(baton.binary)
    server.configure(pid_file="missing/baton.pid")
    for result in (baton.run("-c", server.config, "-t"), server.control("upgrade")):
        assert result.returncode == 1
        assert "missing/baton.pid" in result.output
    assert os.path.samestat(os.stat(f"/proc/{server.pid}/exe"), running)
    assert server.get("/f.txt").body == b"first"


@needs("prlimit")
@pytest.mark.skipif(SANITIZED, reason="sanitizers need threads of their own")
def test_serving_needs_no_threads(unprivileged, big):
    root = unprivileged.root
    write(root / "d" / "a.txt", "a" * 1000)
    write(root / "big.bin", big)
    (root / "link").symlink_to("f.txt")
    users = write(unprivileged.folder / "htpasswd", entry("ann", "pw"))
    server = unprivileged.serve(site={"listing": True,
                                      "route": [{"path": "/f.txt", "auth": {"users": users}}]})
    worker = server.worker()
    threads = proc_status(worker, "Threads")
    as_owner = {"user": "nobody", "group": 65534, "extra_groups": []} if IS_ROOT else {}
    subprocess.run(["prlimit", f"--pid={worker}", "--nproc=1"], check=True, **as_owner)
    assert server.get("/link", login("ann", "pw")).body == b"first"
    assert server.download("/big.bin").arrives_as(big)
    assert b"a.txt" in server.get("/d/").body
    body = server.get("/d/a.txt", {"Accept-Encoding": "gzip"}).body
    assert body == b"a" * 1000 or gzip.decompress(body) == b"a" * 1000
    assert proc_status(worker, "Threads") == threads
