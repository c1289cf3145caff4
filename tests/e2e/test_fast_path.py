"""What a cached reply costs, counted in system calls."""

import re
from collections import Counter

import pytest

from harness.server import no_leak_check
from harness.system import needs, unshare, wait_for
from harness.wire import request
from rig.without import without

pytestmark = needs("strace")

STATUSES = {"/small.bin": 200, "/docs/page.txt": 200, "/link.txt": 200, "/docs/none": 404}


def calls_during(baton, root, action, prefix=(), **settings):
    """The system calls of a warm worker's loop while `action` uses its one connection."""
    trace = baton.folder / "trace"
    # Here it does not hear of other tests' mounts, after each of which it would read their table.
    apart = unshare("--mount")
    server = baton.serve(
        site={"root": root}, log={"access": "off"}, **settings,
        launch={"prefix": [*apart, "strace", "-D", "-f", "-s40", "-o", trace, *prefix],
                "env": no_leak_check()})  # LeakSanitizer cannot run under a tracer.
    connection = server.connect()
    for path, status in 3 * list(STATUSES.items()):
        assert connection.get(path).status == status
    connection.request("OPTIONS", "/start")
    action(connection)
    connection.request("OPTIONS", "/end")
    wait_for(lambda: "OPTIONS /end" in trace.read_text(), "the end of the trace")
    text = trace.read_text().split("OPTIONS /start")[1].split("OPTIONS /end")[0]
    worker = re.search(r"^(\d+) .*OPTIONS /start", trace.read_text(), re.MULTILINE)[1]
    calls = Counter(re.findall(rf"^{worker} +(\w+)\(", text, re.MULTILINE))
    calls.subtract(["sendto", "recvfrom"])  # The markers' own.
    del calls["read"]  # Of the events that other programs cause in the folders above the root.
    # The master's pings take these, and a sanitizer's allocator the rest.
    for name in ("recvmsg", "epoll_wait", "epoll_pwait", "mmap", "munmap", "madvise"):
        del calls[name]
    # Which of these the C library calls depends on its version and on the architecture.
    calls["poll"] += calls.pop("ppoll", 0)
    calls["newfstatat"] += calls.pop("fstat", 0)
    return dict(+calls)


def fetching(path):
    def fetch(connection):
        assert [connection.get(path).status for _ in range(50)] == [STATUSES[path]] * 50
    return fetch


@pytest.mark.parametrize("path", STATUSES)
def test_a_cached_request_is_a_read_a_look_at_the_events_and_a_write(baton, aged_tree, path):
    calls = calls_during(baton, aged_tree / "current", fetching(path))
    assert calls.pop("newfstatat", 0) < 5  # One a second, for mmap.
    assert calls == {"recvfrom": 50, "poll": 50, "sendto": 50}


def test_without_inotify_it_takes_a_stat_for_each_segment(baton, aged_tree):
    calls = calls_during(baton, aged_tree / "r1", fetching("/docs/page.txt"), without("inotify"))
    assert calls == {"recvfrom": 50, "newfstatat": 100, "sendto": 50}


def test_pipelined_batches_grow_until_one_costs_what_one_request_does(baton, aged_tree):
    def fetch(connection):
        for _ in range(4):
            connection.send((request("/small.bin") + request("/docs/page.txt")) * 8)
            assert [connection.read_response().body for _ in range(16)] == [b"1" * 100, b"1"] * 8

    calls = calls_during(baton, aged_tree / "r1", fetch)
    assert calls.pop("newfstatat", 0) <= 4
    turns = len([1, 2, 4, 8, 1, 16, 16, 16])
    assert calls == {"recvfrom": 4, "poll": turns, "sendto": turns}


def test_a_miss_needs_no_thread_and_no_watch_even_without_landlock(baton, aged_tree):
    calls = calls_during(baton, aged_tree / "r1", fetching("/docs/page.txt"), without("landlock"),
                         limits={"cache_size": "0B"})
    # The kernel may give up a lookup that meets another program's rename or mount.
    assert {name: round(count / 50) for name, count in calls.items() if count > 25} == {
        "recvfrom": 1, "openat2": 2, "statx": 1, "newfstatat": 2, "preadv2": 1, "close": 2,
        "sendto": 1}
