"""The kernel queues much of a download's middle, and that weakens no guarantee."""

import json
import os
import socket
from pathlib import Path

import pytest

from harness.system import ACTIVATE, KIB, MIB, wait_for
from harness.wire import request

# Above the low limit and the segment that may overshoot it.
SHALLOW = 256 * KIB


@pytest.fixture
def server(baton):
    """Its sockets use Reno, which every kernel has and allows, whatever the machine's default."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
        return baton.serve(site={"listen": None},
                           log={"access": baton.folder / "access.json", "format": "json"},
                           launch={"prefix": ACTIVATE, "stdin": listener})


def queued(server, download):
    """What the kernel holds for the download, once the worker has had turns to add to it."""
    for _ in range(20):
        assert server.get("/f.txt").status == 200
    ports = (server.port, download.socket.getsockname()[1])
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return next(int(row[4][:8], 16) for row in rows
                if (int(row[1][-4:], 16), int(row[2][-4:], 16)) == ports)


def test_only_a_client_that_reads_gets_a_deep_queue(server, big):
    download = server.download("/big.bin", queued=request("/big.bin"))
    assert queued(server, download) < SHALLOW
    download.advance(4 * MIB)
    assert queued(server, download) > SHALLOW
    assert download.arrives_as(big)
    assert queued(server, download) < SHALLOW, "the next download starts shallow again"
    assert download.read_response().body == big


@pytest.mark.parametrize("left", [384 * KIB, MIB, 3 * MIB])
def test_a_rewrite_near_the_end_still_closes_the_connection(server, root, big, left):
    os.utime(root / "big.bin", (1_700_000_000, 1_700_000_000))
    download = server.download("/big.bin")
    download.advance(len(big) - left)
    queued(server, download)
    with open(root / "big.bin", "r+b") as file:
        file.write(bytes(len(big)))
    assert download.is_cut_short()


def test_the_log_of_an_aborted_download_leaves_out_what_was_queued(server, baton, big):
    download = server.download("/big.bin")
    download.advance(4 * MIB)
    assert queued(server, download) > SHALLOW
    download.abort()
    log = baton.folder / "access.json"
    [line] = wait_for(lambda: [line for line in log.read_text().splitlines() if "big" in line],
                      "the download's line")
    assert abs(json.loads(line)["bytes"] - 4 * MIB) < SHALLOW
