"""The kernel queues much of a download's middle, and that weakens no guarantee."""

import json
import os
import socket
from pathlib import Path

import pytest

from harness import wire
from harness.system import ACTIVATE, KIB, MIB, wait_for
from rig.without import without

# Above the low limit and the segment that may overshoot it.
SHALLOW = 256 * KIB


@pytest.fixture
def server(baton, request):
    """By default its sockets use Reno, which every kernel has and allows."""
    congestion = getattr(request, "param", "reno")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        try:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, congestion.encode())
        except (FileNotFoundError, PermissionError):
            pytest.skip(f"this kernel does not offer {congestion}")
        return baton.serve(site={"listen": None},
                           log={"access": baton.folder / "access.json", "format": "json"},
                           launch={"prefix": ACTIVATE, "stdin": listener})


def send_queue(server, download):
    """What the kernel holds for the download, or None once the server's socket is gone."""
    ports = (server.port, download.socket.getsockname()[1])
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return next((int(row[4][:8], 16) for row in rows
                 if (int(row[1][-4:], 16), int(row[2][-4:], 16)) == ports), None)


def queued(server, download):
    """The send queue, once the worker has had turns to add to it."""
    for _ in range(20):
        assert server.get("/f.txt").status == 200
    # A listing can miss a socket while other tests open and close theirs.
    return wait_for(lambda: send_queue(server, download), "a send queue")


def test_only_a_client_that_reads_gets_a_deep_queue(server, big):
    download = server.download("/big.bin", queued=wire.request("/big.bin"))
    assert queued(server, download) < SHALLOW
    download.advance(4 * MIB)
    assert queued(server, download) > SHALLOW
    assert download.arrives_as(big)
    assert queued(server, download) < SHALLOW, "the next download starts shallow again"
    assert download.read_response().body == big


@pytest.mark.parametrize("server", ["bbr"], indirect=True)
def test_the_queue_stays_shallow_under_bbr(server, big):
    download = server.download("/big.bin")
    download.advance(4 * MIB)
    assert queued(server, download) < SHALLOW
    assert download.arrives_as(big)


@pytest.mark.parametrize("left", [384 * KIB, MIB, 3 * MIB])
def test_a_rewrite_near_the_end_still_closes_the_connection(server, root, big, left):
    os.utime(root / "big.bin", (1_700_000_000, 1_700_000_000))
    download = server.download("/big.bin")
    download.advance(len(big) - left)
    queued(server, download)
    with open(root / "big.bin", "r+b") as file:
        file.write(bytes(len(big)))
    assert download.is_cut_short()


def test_few_clients_get_a_deep_queue_at_once(server, big):
    def stalled():
        download = server.download("/big.bin")
        download.advance(4 * MIB)
        return download

    downloads = [stalled() for _ in range(20)]
    assert [queued(server, each) > SHALLOW for each in downloads] == [True] * 16 + [False] * 4
    for download in (*downloads[16:], downloads[0]):
        download.abort()
    assert downloads[1].arrives_as(big)
    downloads += [stalled() for _ in range(3)]
    assert [queued(server, each) > SHALLOW for each in downloads[-3:]] == [True, True, False]


def logged_bytes(baton):
    log = baton.folder / "access.json"
    [line] = wait_for(lambda: [line for line in log.read_text().splitlines() if "big" in line],
                      "the download's line")
    return json.loads(line)["bytes"]


def test_the_log_of_an_aborted_download_leaves_out_what_was_queued(server, baton, big):
    download = server.download("/big.bin")
    download.advance(4 * MIB)
    assert queued(server, download) > SHALLOW
    download.abort()
    assert abs(logged_bytes(baton) - 4 * MIB) < SHALLOW


@pytest.mark.parametrize("cause", ["eviction", "truncation", "drain_timeout"])
def test_a_download_that_baton_cuts_short_leaves_nothing_queued(server, baton, root, big, cause):
    server.reload(limits={"connections": 1, "drain_timeout": "100ms"})
    download = server.download("/big.bin")
    download.advance(4 * MIB)
    if cause == "eviction":
        assert server.get("/f.txt").status == 200
    elif cause == "truncation":
        os.truncate(root / "big.bin", MIB)
    else:
        server.upgrade()
    logged = logged_bytes(baton)
    wait_for(lambda: send_queue(server, download) is None, "the kernel to let go")
    assert download.is_cut_short()
    assert abs(logged - len(download.body)) < SHALLOW


def test_files_are_read_where_sendfile_is_refused(baton, big):
    connection = baton.serve(launch={"prefix": without("sendfile")}).connect()
    assert (connection.get("/big.bin").body == big) is True
    assert connection.get("/big.bin", {"Range": "bytes=5-9"}).body == big[5:10]
