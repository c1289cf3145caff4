"""What a cached reply costs, counted in system calls."""

import re
from collections import Counter

import pytest

from harness.server import no_leak_check
from harness.system import needs, wait_for
from harness.wire import request

pytestmark = needs("strace")


def calls_during(baton, root, action):
    """The system calls of a warm worker's loop while `action` uses its one connection."""
    trace = baton.folder / "trace"
    server = baton.serve(
        site={"root": root}, log={"access": "off"},
        launch={"prefix": ["strace", "-D", "-f", "-s40", "-o", trace],
                "env": no_leak_check()})  # LeakSanitizer cannot run under a tracer.
    connection = server.connect()
    for path in ("/small.bin", "/docs/page.txt"):
        assert connection.get(path).status == 200
    connection.request("OPTIONS", "/start")
    action(connection)
    connection.request("OPTIONS", "/end")
    wait_for(lambda: "OPTIONS /end" in trace.read_text(), "the end of the trace")
    text = trace.read_text().split("OPTIONS /start")[1].split("OPTIONS /end")[0]
    worker = re.search(r"^(\d+) .*OPTIONS /start", trace.read_text(), re.MULTILINE)[1]
    calls = Counter(re.findall(rf"^{worker} +(\w+)\(", text, re.MULTILINE))
    calls.subtract(["sendto", "recvfrom"])  # The markers' own.
    # The master's pings take these, and a sanitizer's allocator the rest.
    for name in ("recvmsg", "epoll_wait", "epoll_pwait", "mmap", "munmap", "madvise"):
        del calls[name]
    return dict(calls)


@pytest.mark.parametrize("path, stats", [("/small.bin", 1), ("/docs/page.txt", 2)])
def test_a_cached_request_is_a_read_a_write_and_a_stat_for_each_segment(
        baton, aged_tree, path, stats):
    def fetch(connection):
        assert [connection.get(path).status for _ in range(50)] == [200] * 50

    assert calls_during(baton, aged_tree / "r1", fetch) == {
        "recvfrom": 50, "newfstatat": 50 * stats, "sendto": 50}


def test_a_pipelined_batch_costs_what_one_request_does(baton, aged_tree):
    def fetch(connection):
        connection.send(request("/small.bin") * 16)
        assert [connection.read_response().body for _ in range(16)] == [b"1" * 100] * 16

    assert calls_during(baton, aged_tree / "r1", fetch) == {
        "recvfrom": 1, "newfstatat": 1, "sendto": 1}
