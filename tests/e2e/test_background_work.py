"""Compression, hashing, listings and passwords: fair, bounded, and never fatal."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness.codings import get_encoded
from harness.passwords import entry, login
from harness.slow_disk import SlowDisk
from harness.status import metrics, status_listener
from harness.system import IS_ROOT, KIB, MIB, SANITIZED, needs, noise, proc_status, wait_for, write
from harness.usage import measures_memory, peak_memory, threads
from harness.wire import request

BROTLI = {"Accept-Encoding": "br"}
JSON = {"Accept": "application/json"}
MANUAL = Path(__file__).resolve().parents[2] / "docs" / "access.md"

limits_resources = pytest.mark.skipif(SANITIZED, reason="sanitizers need threads and address space")


def text(size):
    """It compresses to about a half, and slowly."""
    return noise(size // 2).hex().encode()


def link_all(original, names):
    """Links are much quicker to make than files, and to baton each is a file of its own."""
    place = os.open(original.parent, os.O_RDONLY)
    for name in names:
        os.link(original.name, name, src_dir_fd=place, dst_dir_fd=place)
    os.close(place)


def bytes_read(pid):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


def send_all(server, requests):
    connections = [server.connect() for _ in requests]
    for connection, data in zip(connections, requests):
        connection.send(data)
    return connections


@measures_memory
def test_heads_of_large_cold_files_leave_no_backlog(baton, root):
    link_all(write(root / "data.json", text(10 * MIB)), (f"{n}.json" for n in range(40)))
    server = baton.serve(status=status_listener())
    flood = send_all(server, [request(f"/{n}.json", BROTLI, "HEAD") for n in range(40)])
    heads = [connection.read_head() for connection in flood]
    assert {head.status for head in heads} == {200}
    assert all("content-encoding" in head.headers for head in heads)
    server.close_clients()
    worker = server.worker()
    wait_for(lambda: len(threads(worker)) <= 3, "all but the loop and the logs to exit")
    assert metrics(server)["baton_compressions_total"] == 40
    assert peak_memory(worker) < 150 * MIB


def test_a_compression_that_hangs_holds_up_none_on_another_disk(baton, folder, root):
    with SlowDisk(folder / "disk").mounted() as disk:
        write(disk.files / "a.json", text(MIB))
        write(root / "style.css", text(MIB))
        server = baton.serve(site={"route": [{"path": "/slow/**", "root": disk.root}]})
        connection = server.connect()
        assert connection.request("HEAD", "/slow/a.json").status == 200
        with disk.stalled():
            connection.send(request("/slow/a.json", BROTLI, "HEAD"))
            disk.wait_for_readers()
            get_encoded(server, "/style.css", BROTLI)
        assert connection.read_head().headers["content-encoding"] == "br"


def test_an_exit_does_not_wait_for_a_best_form(server, root):
    write(root / "data.json", text(4 * MIB))
    connection = server.connect()
    for _ in range(4):
        connection.request("HEAD", "/data.json", BROTLI)
    worker = server.worker()
    wait_for(lambda: any(os.getpriority(os.PRIO_PROCESS, int(thread.name)) == 19
                         for thread in Path(f"/proc/{worker}/task").iterdir()), "the idle thread")
    server.close_clients()
    server.quit()


def test_a_growing_log_is_neither_hashed_nor_compressed_again(baton, root):
    log = write(root / "app.log.txt", text(12 * MIB))
    server = baton.serve(status=status_listener())
    connection = server.connect()
    tags = {connection.request("HEAD", "/app.log.txt").headers["etag"]}
    before = bytes_read(server.worker())
    with open(log, "ab", buffering=0) as file:
        for number in range(20):
            file.write(line := b"line %02d\n" % number)
            tail = connection.get("/app.log.txt", {"Range": "bytes=-8"})
            view = connection.request("HEAD", "/app.log.txt", BROTLI)
            assert (tail.body, view.headers["etag"]) == (line, tail.headers["etag"])
            tags.add(tail.headers["etag"])
    assert len(tags) == 21
    assert bytes_read(server.worker()) - before < 12 * MIB
    assert metrics(server)["baton_compressions_total"] == 0
    settled = baton.serve().connect().request("HEAD", "/app.log.txt").headers["etag"]
    wait_for(lambda: connection.request("HEAD", "/app.log.txt").headers["etag"] == settled,
             "the tag of its content")


@pytest.mark.parametrize("verb", ["reload", "upgrade"])
def test_a_smaller_cache_does_not_evict_downloads_that_it_paid_for(baton, root, verb):
    link_all(write(root / "data", bytes(120 * KIB)), map(str, range(200)))
    server = baton.serve(limits={"buffer_memory": "8MiB"})
    paused = [server.connect(receive_buffer=4096, segment_size=1400) for _ in range(200)]
    for number, connection in enumerate(paused):
        connection.send(request(f"/{number}"))
        assert connection.read_head().status == 200
    getattr(server, verb)(limits={"cache_size": "0B"})
    assert all(connection.read(120 * KIB) for connection in paused)


APPEND = """
import sys, time
with open(sys.argv[1], "ab", buffering=0) as log:
    print(flush=True)
    while log.write(b"x"):
        time.sleep(0.0004)
"""


@pytest.mark.slow
def test_no_download_of_a_busy_log_is_cut(server, root):
    log = write(root / "log.bin", b"x" * 300 * KIB)
    with subprocess.Popen([sys.executable, "-c", APPEND, log], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            connection = server.connect()
            sizes = {len(connection.get("/log.bin").body) for _ in range(1500)}
        finally:
            writer.kill()
    assert len(sizes) > 10


@pytest.mark.slow
@measures_memory
def test_listings_of_a_huge_folder_keep_to_the_budget_and_delay_no_other(baton, root):
    for start in range(0, 100_000, 10_000):  # A file can have only so many links.
        link_all(write(root / "huge" / str(start), ""), map(str, range(start + 1, start + 10_000)))
    write(root / "tiny" / "a", "")
    server = baton.serve(site={"listing": True},
                         limits={"cache_size": "32MiB", "buffer_memory": "64MiB"})
    crowd = send_all(server, [request("/huge/?order=" + ("asc", "desc")[n % 2], JSON)
                              for n in range(24)])
    assert server.get("/f.txt").body == b"first"
    assert len(json.loads(server.get("/tiny/", JSON).body)) == 1
    assert not any(connection.readable(0) for connection in crowd)
    pages = {connection.read_response().body for connection in crowd}
    assert [len(json.loads(page)) for page in pages] == [100_000] * 2
    assert peak_memory(server.worker()) < 96 * MIB

    server.reload(limits={"buffer_memory": "16MiB"})
    assert server.get("/huge/").status == 503
    assert "/huge/" in server.wait_for_error("buffer_memory")


@needs("htpasswd")
@pytest.mark.parametrize("source", ["127.0.0.2", "127.0.0.1"], ids=["elsewhere", "same address"])
def test_a_flood_of_wrong_passwords_does_not_delay_a_login(baton, folder, source):
    users = folder / "users"
    subprocess.run(["htpasswd", "-cbBC9", users, "ann", "pw"], check=True, capture_output=True)
    server = baton.serve(site={"auth": {"users": users}}, log={"access": "off"})
    flood = send_all(server, [request("/", login("ann", f"guess {n}")) for n in range(512)])
    server.wait_for_error("wrong password")
    with socket.create_connection(("127.0.0.1", server.port), 20, (source, 0)) as other:
        before = server.stderr().count("wrong password")
        other.sendall(request("/", login("ann", "pw")))
        assert other.recv(12) == b"HTTP/1.1 200"
    assert server.stderr().count("wrong password") - before < 50

    for connection in flood:
        connection.abort()
    worker = server.worker()
    wait_for(lambda: len(threads(worker)) <= 2, "the threads to exit")
    assert server.stderr().count("wrong password") < 256, "guesses of clients that left were run"


def test_the_manuals_fail2ban_filter_matches_each_wrong_password(baton, folder):
    users = write(folder / "users", entry("ann", "pw"))
    server = baton.serve(site={"auth": {"users": users}}, trusted_proxies=["127.0.0.1"])
    forged = 'x"\n warning [1] wrong password from 192.0.2.99 for user "y'
    tries = [("192.0.2.1", "ann"), ("2001:db8::1", "nobody"), *[("192.0.2.2", forged)] * 15]
    for client, name in tries:
        assert server.get("/", {"X-Forwarded-For": client, **login(name, "guess")}).status == 401
    assert [server.get("/", sent).status for sent in ({}, login("ann", "pw"))] == [401, 200]
    server.quit()
    pattern = re.search(r"failregex = (.*)", MANUAL.read_text())[1].replace("<ADDR>", r"(\S+)")
    assert re.findall(pattern, server.stderr(), re.MULTILINE) == [client for client, _ in tries]
    assert "guess" not in server.stderr()


@limits_resources
def test_the_threads_of_a_burst_exit_and_leave_room_for_a_reload(baton, folder):
    with SlowDisk(folder / "disk").mounted() as disk:
        for number in range(64):
            write(disk.files / str(number), "x")
        server = baton.serve(site={"root": disk.root})
        worker = server.worker()
        at_rest = len(threads(worker))
        with disk.stalled():
            burst = send_all(server, [request(f"/{number}") for number in range(64)])
            disk.wait_for_readers(32)
            assert len(threads(worker)) >= 32
        assert {connection.read_response().body for connection in burst} == {b"x"}
        wait_for(lambda: len(threads(worker)) <= at_rest + 1, "idle threads to exit")


@needs("prlimit")
@limits_resources
@pytest.mark.skipif(not IS_ROOT, reason="needs a user of its own, whose tasks can be counted")
def test_a_limit_of_64_tasks_allows_a_burst_and_then_a_reload(unprivileged):
    link_all(write(unprivileged.root / "cold", noise(4 * MIB)), map(str, range(200)))
    unprivileged.user = None
    unprivileged.copy_binary()
    user = 60_000 + os.getpid() % 4000
    os.chown(unprivileged.folder, user, user)
    server = unprivileged.serve(workers=2, launch={
        "prefix": ["prlimit", "--nproc=64"], "user": user, "group": user, "extra_groups": []})
    burst = send_all(server, [request(f"/{number}", method="HEAD") for number in range(200)])
    assert {connection.read_head().status for connection in burst} == {200}
    wait_for(lambda: all(len(threads(pid)) <= 3 for pid in server.workers()), "threads to exit")
    server.signal(signal.SIGHUP)
    server.wait_for_error("generation 2")


@needs("prlimit")
def test_the_descriptor_table_is_large_before_threads_make_it_slow_to_grow(baton):
    server = baton.serve(launch={"prefix": ["prlimit", "--nofile=4096:4096"]})
    [worker] = server.workers()
    assert int(proc_status(worker, "FDSize")[0]) >= 4096


@needs("prlimit")
@limits_resources
def test_a_limit_on_address_space_is_enough_for_cold_files_and_compression(baton, root):
    link_all(write(root / "cold", noise(4 * MIB)), map(str, range(100)))
    write(root / "data.json", text(8 * MIB))
    server = baton.serve(launch={"prefix": ["prlimit", f"--as={512 * MIB}"]})
    burst = send_all(server, [request(f"/{number}", method="HEAD") for number in range(100)])
    assert {connection.read_head().status for connection in burst} == {200}
    get_encoded(server, "/data.json", BROTLI)


@needs("prlimit")
@limits_resources
@pytest.mark.parametrize("coding", ["br", "zstd", "gzip"])
def test_a_compression_that_runs_out_of_memory_is_left_out(server, root, coding):
    """With so little to spare, the allocations that fail are the library's own."""
    content = write(root / "data.json", text(200 * KIB)).read_bytes()
    assert server.get("/data.json").body == content
    worker = server.worker()
    for spare in (MIB, 2 * MIB, 4 * MIB):
        size = int(proc_status(worker, "VmData")[0]) * KIB
        subprocess.run(["prlimit", f"--pid={worker}", f"--data={size + spare}:"], check=True)
        assert server.get("/data.json", {"Accept-Encoding": coding}).status == 200
    if coding == "br":
        server.wait_for_error("a background job failed")
    subprocess.run(["prlimit", f"--pid={worker}", "--data=unlimited:"], check=True)
    get_encoded(server, "/data.json", {"Accept-Encoding": coding})
