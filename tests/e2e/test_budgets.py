"""What grows with tenants, logs or files stays within a budget."""

import contextlib
import os
from pathlib import Path

import pytest

from harness.status import metrics, status_listener
from harness.system import KIB, MIB, SANITIZED, noise, proc_status, wait_for, write
from harness.usage import measures_memory, peak_memory
from harness.wire import request

QUIET = {"access": "off"}
TENANTS = {"root": "sites/{host}", "rule_files": True}


def fetch(connection, requests):
    """Pipelines the requests in batches, and returns the heads of the replies."""
    heads = []
    for start in range(0, len(requests), 100):
        batch = requests[start:start + 100]
        connection.send(b"".join(batch))
        heads += [connection.read_response() for _ in batch]
    return heads


@measures_memory
def test_the_rules_of_many_tenants_keep_to_cache_size_and_warn_once(baton, folder):
    hosts = [f"t{number}" for number in range(300)]
    for host in hosts:
        write(folder / "sites" / host / "_redirects",
              "/bad\n" + "".join(f"/old/{n} /{host}/{n}\n" for n in range(1000)))
    server = baton.serve(log=QUIET, site=TENANTS, limits={"cache_size": "4MiB"},
                         status=status_listener())
    connection, before = server.connect(), peak_memory(server.worker())
    for _ in range(2):
        replies = fetch(connection, [request("/old/999", {"Host": host}) for host in hosts])
        assert [reply.headers["location"] for reply in replies] == [f"/{h}/999" for h in hosts]
    assert 2 * MIB < metrics(server)["baton_cache_bytes"] <= 4 * MIB
    assert peak_memory(server.worker()) - before < 12 * MIB
    server.quit()
    assert server.stderr().count("_redirects:1: skipped") == len(hosts)


@measures_memory
def test_headers_that_differ_for_each_path_grow_nothing(baton, root):
    write(root / "_headers", "/:name\n X-Name: :name")
    server = baton.serve(log=QUIET, site={"rule_files": True}, limits={"cache_size": "16MiB"})
    connection, before = server.connect(), peak_memory(server.worker())
    replies = fetch(connection, [request(f"/{n}") for n in range(8000)])
    assert [reply.headers["x-name"] for reply in replies] == [str(n) for n in range(8000)]
    assert peak_memory(server.worker()) - before < 6 * MIB


@measures_memory
def test_many_stalled_logs_share_one_budget(baton, folder):
    readers = []
    for number in range(200):
        os.mkfifo(folder / f"{number}.log")
        readers.append(os.open(folder / f"{number}.log", os.O_RDONLY | os.O_NONBLOCK))
    try:
        server = baton.serve(log=QUIET, status=status_listener(), site={"route": [
            {"path": f"/{number}", "access_log": f"{number}.log"} for number in range(200)]})
        connection, before = server.connect(), peak_memory(server.worker())
        filler = {"User-Agent": "\xe9" * 400, "Referer": "\xe9" * 400}
        fetch(connection, [request(f"/{n % 200}?{'x' * 2000}", filler) for n in range(16_000)])
        wait_for(lambda: metrics(server)["baton_lost_log_lines_total"] > 0, "lines to be dropped")
        assert peak_memory(server.worker()) - before < 36 * MIB
    finally:
        for reader in readers:
            os.close(reader)


def test_many_stalled_logs_leave_room_for_a_healthy_one(baton, folder):
    with contextlib.ExitStack() as readers:
        for number in range(80):
            os.mkfifo(folder / f"{number}.log")
            reader = os.open(folder / f"{number}.log", os.O_RDONLY | os.O_NONBLOCK)
            readers.callback(os.close, reader)
        server = baton.serve(log={"access": "main.log"}, site={"route": [
            {"path": f"/{number}", "access_log": f"{number}.log"} for number in range(80)]})
        connection, filler = server.connect(), {"User-Agent": "x" * 400, "Referer": "x" * 700}
        fetch(connection, [request(f"/{n % 80}?{'x' * 1800}", filler) for n in range(10_000)])
        server.wait_for_error("log lines were lost")
        fetch(connection, [request("/f.txt", filler)] * 40)
        wait_for(lambda: (folder / "main.log").read_text().count("\n") == 40, "every line")


@measures_memory
def test_a_worker_with_many_sites_keeps_to_its_plan_through_reloads(baton):
    def anonymous_memory():
        return int(proc_status(server.worker(), "RssAnon")[0]) * KIB

    server = baton.serve()
    before = anonymous_memory()
    sites = [{"hosts": [f"s{number}.test"]} for number in range(2000)]
    for change in (server.reload, server.reload, server.upgrade):
        change(site=sites)
        assert anonymous_memory() - before < len(sites) * 2560


def test_a_reload_that_shrinks_the_cache_leaves_buffer_memory_as_it_is(baton, root):
    for number in range(200):
        write(root / f"{number}.bin", bytes(120 * KIB))
    server = baton.serve(log=QUIET, limits={"buffer_memory": "1MiB"})
    fetch(server.connect(), [request(f"/{number}.bin") for number in range(200)])
    server.reload(limits={"cache_size": "1MiB"})
    for _ in range(100):
        server.connect().send(b"GET / HTTP/1.1\r\nX-Pad: " + b"x" * (31 * KIB))
    server.wait_for_error("memory_limit")


@pytest.fixture
def cgroup(folder):
    """A memory cgroup below our own, whose limit the kernel enforces."""
    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
    base = "/sys/fs/cgroup" + ("/memory" + own["memory"] if "memory" in own else own[""])
    group = Path(base) / f"baton-test-{os.getpid()}"
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"needs a cgroup of its own: {error}")
    limits = [path for path in (group / "memory.limit_in_bytes", group / "memory.max")
              if path.exists()]
    if limits:
        yield group, limits[0]
    wait_for(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
    group.rmdir()
    if not limits:
        pytest.skip("needs the memory controller")


@pytest.mark.skipif(SANITIZED, reason="the sanitizers take memory of their own")
@pytest.mark.parametrize("mebibytes, workers", [(64, None), (256, 8)])
def test_the_defaults_fit_an_enforced_limit(cgroup, baton, root, mebibytes, workers):
    group, limit = cgroup
    limit.write_text(str(mebibytes * MIB))
    content = noise(30 * KIB)
    for number in range(2500):
        write(root / f"{number}.bin", content)
    enter = ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"]
    server = baton.serve(log=QUIET, workers=workers, launch={"prefix": enter})
    requests = [request(f"/{number}.bin", method="HEAD") for number in range(2500)]
    for _ in range(3 * len(server.workers())):
        connection = server.connect()
        for start in range(0, len(requests), 250):
            connection.send(b"".join(requests[start:start + 250]))
            assert {connection.read_head().status for _ in range(250)} == {200}
    assert sum(map(peak_memory, server.workers())) > mebibytes * MIB / 4
    server.upgrade()
    assert server.get("/0.bin").body == content
