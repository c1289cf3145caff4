"""JSON logs, health checks and metrics."""

import json
import signal
import subprocess

import pytest

from harness.passwords import entry, login
from harness.status import metrics, status_listener, status_page
from harness.system import needs, wait_for, write

OK = 'baton_requests_total{site="default",status="200"}'


def log_lines(server, count):
    wait_for(lambda: server.stdout().count("\n") >= count, "the access log")
    return [json.loads(line.encode("latin-1")) for line in server.stdout().splitlines()]


def test_a_json_line(client_for, root, folder):
    write(root / "a.txt", "a" * 1000)
    users = write(folder / "htpasswd", entry("ann", "pw"))
    client = client_for(log={"format": "json"}, trusted_proxies=["127.0.0.1"],
                        site={"auth": {"users": users}})
    response = client.get("/a.txt?x", {
        "Host": "a.test", "Accept-Encoding": "br", "User-Agent": 'q"\\\xff',
        "X-Forwarded-For": "192.0.2.1", **login("ann", "pw")})
    [line] = log_lines(client.server, 1)
    assert line.items() >= {
        "client": "192.0.2.1", "user": "ann", "host": "a.test", "method": "GET", "status": 200,
        "target": "/a.txt?x", "encoding": response.headers.get("content-encoding", "identity"),
        "bytes": len(response.body)}.items()
    assert line["user_agent"].startswith('q"\\')
    assert line["duration"] > 0


def test_json_lines_for_requests_that_went_wrong(baton, big):
    server = baton.serve(log={"format": "json"})
    server.download("/big.bin").abort()
    assert 0 < log_lines(server, 1)[0]["bytes"] < len(big)
    server.connect().send(b'\x01"\xff\r\n\r\n')
    assert log_lines(server, 2)[1]["status"] == 400


@pytest.fixture
def server(baton):
    return baton.serve(workers=2, status=status_listener())


def test_status_pages_are_apart_from_the_sites(server):
    for path in ("/healthz", "/readyz", "/metrics"):
        assert (status_page(server, path).status, server.get(path).status) == (200, 404)
    assert status_page(server, "/f.txt").status == 404
    wait_for(lambda: metrics(server)["baton_request_duration_seconds_count"] == 3, "the count")
    server.quit()
    assert server.stdout().count("\n") == 3


def test_a_shutdown_delay_fails_readiness_and_keeps_serving(baton):
    server = baton.serve(workers=2, status=status_listener(), limits={"shutdown_delay": "1h"})
    server.signal(signal.SIGTERM)
    wait_for(lambda: all(status_page(server, "/readyz").status == 503 for _ in range(20)), "503")
    for worker in server.workers(2):
        server.kill_worker(worker)
    assert status_page(server, "/readyz").status == 503
    assert status_page(server, "/healthz").status == server.get("/f.txt").status == 200
    server.signal(signal.SIGTERM)
    server.wait()


def test_a_shutdown_delay_ends(baton):
    baton.serve(limits={"shutdown_delay": "50ms"}).quit()


def test_requests_are_counted_by_site_and_status(client_for):
    client = client_for(status=status_listener(), site={"hosts": ["a.test", "b.test"]})
    for host, path in (("a.test", "/f.txt"), ("b.test", "/f.txt"), ("a.test", "/x"), ("c", "/")):
        client.get(path, {"Host": host})
    samples = metrics(client.server)
    assert {name: n for name, n in samples.items() if name.startswith("baton_requests")} == {
        'baton_requests_total{site="a.test",status="200"}': 2,
        'baton_requests_total{site="a.test",status="404"}': 1,
        'baton_requests_total{site="none",status="421"}': 1}
    assert samples['baton_sent_bytes_total{site="a.test"}'] == len("firstfirst404 Not Found\n")
    assert samples['baton_request_duration_seconds_bucket{le="+Inf"}'] == 4
    assert samples["baton_open_connections"] >= 1 and samples["baton_connections_total"] >= 1


def test_cache_hits_are_counted(baton, aged_tree):
    server = baton.serve(status=status_listener(), site={"root": aged_tree / "r1"})
    for _ in range(3):
        server.get("/small.bin")
    samples = metrics(server)
    assert (samples["baton_cache_hits_total"], samples["baton_cache_misses_total"]) == (2, 1)


def test_counters_run_on_through_reloads_upgrades_and_crashes(baton, server):
    def fail_a_reload():
        baton.configure(wokers=1)
        assert server.control("reload").returncode == 1
        server.configure()

    def crash():
        for worker in server.workers(2):
            server.kill_worker(worker)

    events = (server.reload, fail_a_reload, crash, lambda: server.must("upgrade"))
    for number, event in enumerate(events, 1):
        for _ in range(10):
            assert server.get("/f.txt").status == 200
        wait_for(lambda: metrics(server).get(OK) == 10 * number, "the requests to be counted")
        before = metrics(server)
        event()
        after = metrics(server)
        assert after[OK] == 10 * number
        assert all(after[name] >= n for name, n in before.items() if "_total" in name)
    assert after['baton_reloads_total{result="ok"}'] == 2
    assert after['baton_reloads_total{result="failed"}'] == 1
    assert after["baton_worker_restarts_total"] == 2


def test_a_download_that_spans_an_upgrade_is_counted(server, big):
    download = server.download("/big.bin")
    server.must("upgrade")
    assert download.arrives_as(big)
    server.workers(2)
    assert metrics(server)['baton_sent_bytes_total{site="default"}'] == len(big)


@needs("promtool")
def test_promtool_accepts_the_metrics(server):
    server.get("/f.txt")
    subprocess.run(["promtool", "check", "metrics"], input=status_page(server, "/metrics").body,
                   check=True)
