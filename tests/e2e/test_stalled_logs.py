"""A log that takes nothing stops nobody, and what it loses is counted."""

import os
import re

import pytest

from harness.status import metrics, status_listener
from harness.system import wait_for

LOST = "baton_lost_log_lines_total"
# Long lines fill the buffer sooner. A pipe's are cut to this much.
TARGET = "/f.txt?" + "x" * 1800
FIELDS = {"Referer": "r" * 700, "User-Agent": "u" * 500}
BATCH = 250


def send_a_batch(connection):
    for _ in range(BATCH):
        assert connection.get(TARGET, FIELDS).body == b"first"


def serve_until_lines_are_lost(server):
    """Returns the number of requests."""
    connection, count = server.connect(), 0
    while metrics(server)[LOST] == 0:
        assert count < 100_000, "the buffer has no bound"
        send_a_batch(connection)
        count += BATCH
    server.wait_for_error("lines were lost")
    assert count > 1000, "the buffer is not generous"
    return count


@pytest.fixture
def pipe(folder):
    os.mkfifo(folder / "pipe")
    with open(folder / "pipe", "r+b", buffering=0) as pipe:
        os.set_blocking(pipe.fileno(), False)
        yield pipe


@pytest.mark.parametrize("where", [{"log": {"access": "/dev/full"}},
                                   {"site": {"access_log": "/dev/full"}}], ids=["main", "site"])
def test_a_full_disk_is_reported_by_name_after_a_single_request(baton, where):
    server = baton.serve(**where)
    server.get("/f.txt")
    server.wait_for_error("cannot write to the access log /dev/full: no space left on device")
    server.get("/f.txt")
    server.quit()
    assert server.stderr().count("cannot write to the access log") == 1
    assert "2 access log lines were lost so far: /dev/full takes no more" in server.stderr()


@pytest.mark.slow
def test_a_write_that_fails_long_after_the_last_request_is_reported(baton, folder, pipe):
    server = baton.serve(log={"access": folder / "pipe"}, limits={"idle_timeout": "1s"})
    connection = server.connect()
    send_a_batch(connection)
    assert connection.read_to_end() == b""
    pipe.close()
    server.wait_for_error(f"cannot write to the access log {folder}/pipe: broken pipe")


@pytest.mark.slow
def test_a_full_disk_loses_lines_but_no_requests(baton):
    server = baton.serve(log={"access": "/dev/full"}, status=status_listener())
    serve_until_lines_are_lost(server)
    connection = server.connect()
    for _ in range(8):
        send_a_batch(connection)
    assert len(re.findall("lines were lost", server.stderr())) <= 10


def test_every_line_for_an_unread_pipe_is_delivered_later_or_counted(baton, folder, pipe):
    server = baton.serve(log={"access": folder / "pipe"}, status=status_listener())
    requests = serve_until_lines_are_lost(server)
    delivered = 0

    def all_are_accounted_for():
        nonlocal delivered
        while data := pipe.read(65536):
            delivered += data.count(b"\n")
        return delivered + metrics(server)[LOST] == requests

    wait_for(all_are_accounted_for, "every line to be delivered or counted")


@pytest.mark.slow
def test_a_worker_ends_though_its_log_is_stalled_and_counts_its_lines(baton):
    server = baton.serve(log={"access": "/dev/full"}, status=status_listener())
    connection = server.connect()
    send_a_batch(connection)
    server.upgrade(log={"access": "off"})
    assert connection.get("/f.txt").body == b"first"
    server.workers(1)
    assert metrics(server)[LOST] == BATCH


def test_a_reload_that_turns_off_a_stalled_log_neither_waits_for_it_nor_loses_its_lines(baton):
    reader, writer = os.pipe()
    server = baton.serve(launch={"stdout": writer})
    os.close(writer)
    connection = server.connect()
    for _ in range(300):
        assert connection.get("/f.txt?" + "x" * 1500).status == 200
    server.reload(log={"access": "off"})
    assert connection.get("/f.txt").status == 200
    os.set_blocking(reader, False)
    lines = bytearray()
    with open(reader, "rb") as pipe:
        wait_for(lambda: lines.extend(pipe.read() or b"") or lines.count(b"\n") == 300, "all lines")


@pytest.mark.slow
@pytest.mark.parametrize("successor", ["off", "stderr"])
def test_the_lines_of_a_stalled_log_that_a_reload_removed_are_counted(baton, successor):
    server = baton.serve(log={"access": "/dev/full"}, status=status_listener())
    send_a_batch(server.connect())
    server.reload(log={"access": successor})
    server.upgrade(log={"access": "off"})
    server.workers(1)
    assert metrics(server)[LOST] == BATCH
