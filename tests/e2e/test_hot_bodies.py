"""A cached body that is sent often goes out from a memory file, and that weakens no guarantee."""

import random

import pytest

from harness.system import KIB, wait_for
from harness.wire import Connection, request
from rig.descriptors import descriptor_targets
from rig.without import without

OLD, NEW = (random.Random(seed).randbytes(120 * KIB) for seed in (1, 2))


def has_memory_file(server):
    [worker] = server.workers()
    return any("baton-hot-bodies" in target for target in descriptor_targets(worker))


@pytest.fixture
def serve_hot(baton, root):
    def serve(*prefix):
        (root / "hot.bin").write_bytes(OLD)
        server = baton.serve(log={"access": "off"}, launch={"prefix": prefix})
        connection = server.connect()

        def is_hot_after_more_requests():
            connection.send(request("/hot.bin") * 200)
            assert all([connection.read_response().body == OLD for _ in range(200)])
            return has_memory_file(server)

        wait_for(is_hot_after_more_requests, "a memory file")
        is_hot_after_more_requests()
        return server
    return serve


@pytest.mark.parametrize("prefix", [(), without("sendfile")], ids=["sendfile", "no sendfile"])
def test_replies_are_right_in_whole_and_in_parts(serve_hot, prefix):
    connection = serve_hot(*prefix).connect()
    assert (connection.get("/hot.bin", {"Range": "bytes=7-70006"}).body == OLD[7:70007]) is True
    parts = connection.get("/hot.bin", {"Range": "bytes=1-40000,60000-"}).body
    assert (OLD[1:40001] + b"\r\n--" in parts and OLD[60000:] + b"\r\n--" in parts) is True
    assert (connection.get("/hot.bin", {"Connection": "close"}).body == OLD) is True
    assert connection.read_to_end() == b""


def test_a_rewrite_reaches_the_next_request_and_not_a_reply_under_way(serve_hot, root):
    server = serve_hot()
    slow = Connection(server.port, receive_buffer=4 * KIB)
    slow.send(request("/hot.bin"))
    assert slow.read_head().status == 200
    with open(root / "hot.bin", "r+b") as file:
        file.write(NEW)
    assert (server.get("/hot.bin").body == NEW) is True
    assert (slow.read(len(OLD)) == OLD) is True
    slow.close()


def test_the_memory_file_goes_when_a_reload_leaves_no_room_for_it(serve_hot, root):
    (root / "page.txt").write_text("compress me " * 1000)
    server = serve_hot()
    server.reload(limits={"buffer_memory": "1MiB"})
    wait_for(lambda: "content-encoding" in server.get(
        "/page.txt", {"Accept-Encoding": "gzip"}).headers, "a compressed reply")
    assert not has_memory_file(server)
    assert (server.get("/hot.bin").body == OLD) is True
