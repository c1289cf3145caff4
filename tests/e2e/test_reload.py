"""A reload applies whole or not at all, and connections carry on through it."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.certificates import issue
from harness.load import repeating
from harness.slow_disk import SlowDisk
from harness.status import metrics, status_listener
from harness.system import (KIB, MIB, alive, descriptors, free_port, refuses, relink, unshare,
                            wait_for, write)
from harness.wire import request


@pytest.fixture
def second(baton):
    """The change of settings after which /f.txt holds "second"."""
    return {"site": {"root": baton.second_root()}}


def listen(*ports, host="127.0.0.1"):
    return {"listen": [f"{host}:{port}" for port in ports]}


def test_a_reload_keeps_the_workers(server, second):
    [old] = server.status().workers
    server.reload(**second)
    assert server.get("/f.txt").body == b"second"
    assert server.worker() == old.pid
    fields, [new] = server.status()
    assert fields["last reload"].startswith("ok")
    assert (new.generation > old.generation, new.state) == (True, "serving")


def test_hup_reloads(server, second):
    server.configure(**second)
    server.signal(signal.SIGHUP)
    wait_for(lambda: server.get("/f.txt").body == b"second", "the new root")


def test_a_config_behind_a_swapped_link_is_read_anew(baton, second):
    link = baton.folder / "current.toml"
    link.symlink_to(baton.configure())
    server = baton.start("-c", link)
    server.config = link
    relink(link, baton.configure(path=baton.folder / "next.toml", **second))
    server.must("reload")
    assert server.get("/f.txt").body == b"second"


@pytest.mark.parametrize("name", [b"caf\xe9", "b\u00fccher\u0085\u20ac".encode(), b'${A}\\"\t'])
def test_a_config_in_a_folder_of_any_name_reaches_the_workers(baton, name):
    place = baton.folder / os.fsdecode(name)
    write(place / "www" / "f.txt", "found")
    server = baton.serve(path=place / "baton.toml", site={"root": "www"})
    for verb in ("reload", "upgrade"):
        server.must(verb)
        assert server.get("/f.txt").body == b"found"


def test_hup_without_a_config_keeps_serving(baton, root):
    server = baton.start(root, "--listen", "127.0.0.1:0", "--workers", "1", "--user", baton.user)
    server.signal(signal.SIGHUP)
    server.wait_for_error("reload done")
    assert server.get("/f.txt").body == b"first"


@pytest.mark.parametrize("connect", ["connect", "connect_tls", "connect_http2"])
def test_the_next_request_on_every_open_connection_gets_the_new_config(baton, second, connect):
    server = baton.serve_tls(workers=2)
    used = [getattr(server, connect)() for _ in range(10)]
    unused = [getattr(server, connect)() for _ in range(3)]
    assert {connection.get("/f.txt").body for connection in used} == {b"first"}
    server.reload(**second)
    for connection in used + unused:
        response = connection.get("/f.txt")
        assert (response.body, response.headers.get("connection")) == (b"second", None)
        assert not getattr(connection, "goaways", None)


def test_a_download_keeps_its_config_while_its_connection_gets_the_new_one(baton, big):
    server = baton.serve_tls(status=status_listener(), site={"hosts": ["localhost"]})
    secure = server.connect_tls(receive_buffer=64 * KIB)
    secure.send(request("/big.bin"))
    assert secure.read_head().status == 200
    connection = server.connect_http2(window=KIB)
    download = connection.start("/big.bin")
    connection.until(lambda: download.body)

    server.reload(site={"hosts": ["other.test", "localhost"],
                        "route": [{"path": ["/f.txt", "/big.bin"], "status": 403}]})
    assert connection.get("/f.txt").status == 403
    connection.grant(len(big), download)
    assert connection.finish(download).body == big and secure.read(len(big)) == big, "one differs"
    assert secure.get("/f.txt").status == 403
    counts = metrics(server)
    assert counts['baton_requests_total{site="localhost",status="200"}'] == 2
    assert counts['baton_requests_total{site="other.test",status="403"}'] == 2


def test_a_request_that_waits_for_the_disk_keeps_its_config(baton, folder, second):
    with SlowDisk(folder / "disk").mounted() as disk:
        write(disk.files / "f.txt", "slow")
        server = baton.serve(site={"root": disk.root, "headers": {"X-Config": "old"}})
        connection = server.connect()
        with disk.stalled():
            connection.send(request("/f.txt"))
            disk.wait_for_readers()
            for _ in range(2):
                server.reload(site={**second["site"], "headers": {"X-Config": "new"}})
                assert server.get("/f.txt").headers["x-config"] == "new"
        response = connection.read_response()
        assert (response.body, response.headers["x-config"]) == (b"slow", "old")


def test_caches_stay_warm_but_answer_by_no_old_rule(baton, aged_tree):
    server = baton.serve(status=status_listener(), site={"root": aged_tree / "r1", "listing": True})
    client = server.connect()
    assert client.get("/docs/page.txt").status == 200
    misses = wait_for(lambda: metrics(server)["baton_cache_misses_total"], "the first miss")
    server.reload(site={"headers": {"X-New": "1"}})
    assert client.get("/docs/page.txt").headers["x-new"] == "1"
    assert metrics(server)["baton_cache_misses_total"] == misses

    server.reload(media_types={"txt": "text/x-other"})
    assert client.get("/docs/page.txt").headers["content-type"].startswith("text/x-other")
    write(aged_tree / "r1" / "list" / "secret.txt", "")
    assert b"secret.txt" in client.get("/list/").body
    server.reload(site={"route": [{"path": "/list/secret.txt", "status": 403}]})
    assert b"secret.txt" not in client.get("/list/").body
    auth = {"users": aged_tree / "r1" / "docs" / "page.txt"}
    server.reload(site={"route": [{"path": "/a", "auth": auth}]})
    assert client.get("/docs/page.txt").status == 404, "it is a password file now"


def test_addresses_and_tls_come_and_go_under_open_connections(baton, server):
    worker, connection = server.worker(), server.connect()
    port = server.tls_port = free_port()
    hosts = [f"127.1.{n // 200}.{n % 200 + 1}" for n in range(300)]  # More than a packet carries.
    secure = {"listen_tls": [f"127.0.0.1:{server.tls_port}"], **issue().save(baton.folder / "tls")}
    server.reload(site={"listen": ["127.0.0.1:0", *(f"{host}:{port}" for host in hosts)], **secure})
    assert server.connect_http2().get("/f.txt").body == b"first"
    assert {server.get("/f.txt", port=port, host=host).status for host in hosts} == {200}
    server.reload(site={**listen(0), **dict.fromkeys(secure)})
    assert refuses(port) and refuses(port, hosts[-1])
    assert connection.get("/f.txt").headers.get("connection") is None
    assert server.worker() == worker


def fail_a_reload_late(server):
    """Kills one of two workers after the master has made its offer."""
    victim = min(server.workers(2))
    os.kill(victim, signal.SIGSTOP)
    server.configure(site=listen(0, free_port()))
    before = descriptors(server.pid)
    with ThreadPoolExecutor() as pool:
        reload = pool.submit(server.control, "reload")
        wait_for(lambda: descriptors(server.pid) >= before + 3, "the master to bind")
        server.kill_worker(victim)
        assert "died" in reload.result().output and reload.result().returncode == 1


def test_a_worker_that_dies_before_it_is_prepared_fails_the_reload_for_all(baton, second):
    server = baton.serve(workers=2)
    server.configure(**second)
    fail_a_reload_late(server)
    assert {server.get("/f.txt").body for _ in range(20)} == {b"first"}
    server.reload()
    assert {server.get("/f.txt").body for _ in range(20)} == {b"second"}


def test_a_failed_reload_leaves_the_pid_file(baton):
    server = baton.serve(pid_file="baton.pid", workers=2)
    os.utime(baton.folder / "baton.pid", (1, 1))
    fail_a_reload_late(server)
    assert int((baton.folder / "baton.pid").read_text()) == server.pid


def test_a_slow_download_outlives_reloads_an_upgrade_and_a_quit(server, big):
    download = server.download("/big.bin")
    for verb in ["reload"] * 10 + ["upgrade"]:
        server.must(verb)
        download.advance(MIB // 2)
    server.signal(signal.SIGTERM)
    wait_for(lambda: refuses(server.port), "the port to close")
    assert alive(server.pid)
    assert download.arrives_as(big)
    download.close()
    assert server.wait() == 0


def test_new_limits_reach_old_connections(server):
    busy, idle = server.connect(), server.connect()
    assert busy.get("/f.txt").status == idle.get("/f.txt").status == 200
    server.reload(limits={"header_size": "2KiB"})
    assert busy.get("/f.txt", {"X-Pad": "x" * 3000}).status == 431
    server.reload(limits={"idle_timeout": "300ms"})
    assert idle.read_to_end() == b""


@pytest.mark.parametrize("fault", ["syntax", "unknown key", "no file", "root", "log", "port"])
def test_a_failed_reload_changes_nothing(baton, server, second, fault):
    workers = server.workers()
    connection = server.connect()
    assert connection.get("/f.txt").body == b"first"
    new_port = free_port()
    site = {**second["site"], **listen(0, new_port)}

    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = listen(0, new_port, other.getsockname()[1])
        spoil, cause = {
            "syntax": (lambda: baton.configure("[[site\n"), "baton.toml:1:"),
            "unknown key": (lambda: baton.configure(site=site, wokers=1), "did you mean"),
            "no file": (baton.config.unlink, "baton.toml"),
            "root": (lambda: baton.configure(site={**site, "root": "absent"}), "absent"),
            "log": (lambda: baton.configure(site=site, log={"access": "absent/log"}), "absent/log"),
            "port": (lambda: baton.configure(site={**site, **taken}), "address already in use"),
        }[fault]
        spoil()
        result = server.control("reload")

    assert result.returncode == 1
    assert cause in result.output
    server.wait_for_error(cause)
    assert server.status().fields["last reload"].startswith("failed")
    assert server.workers(1) == workers
    assert connection.get("/f.txt").body == server.get("/f.txt").body == b"first"
    assert refuses(new_port)

    server.reload(site=site)
    assert server.get("/f.txt", port=new_port).body == b"second"


def test_a_reload_cannot_join_another_servers_port(baton, server):
    other = baton.serve(path=baton.folder / "other.toml")
    server.configure(site=listen(0, other.port))
    result = server.control("reload")
    assert result.returncode == 1
    assert "address already in use" in result.output


def test_moving_to_another_port(server, big):
    idle, download = server.connect(), server.download("/big.bin")
    assert idle.get("/f.txt").status == 200
    port = free_port()
    server.reload(site=listen(port))
    assert server.get("/f.txt", port=port).body == b"first"
    wait_for(lambda: refuses(server.port), "the old port to close")

    assert idle.read_to_end() == b""
    download.send(request("/f.txt"))
    assert download.arrives_as(big)
    assert download.read_response().headers["connection"] == "close"


def test_from_every_address_to_one_and_back(baton):
    port = free_port()
    server = baton.serve(workers=2, site=listen(port, host=""))
    for _ in range(2):
        assert server.get("/f.txt", host="127.0.0.2").status == 200
        server.reload(site=listen(port))
        assert {server.get("/f.txt").status for _ in range(20)} == {200}
        wait_for(lambda: refuses(port, "127.0.0.2"), "the wildcard to close")
        server.reload(site=listen(port, host=""))
        assert {server.get("/f.txt").status for _ in range(20)} == {200}


def test_changing_the_worker_count_under_new_connections(baton):
    server = baton.serve(workers=4, log={"access": "off"})

    def fetch():
        assert server.get("/f.txt").body == b"first"

    with repeating(fetch, fetch, fetch):
        for count in (1, 4, 2, 5, 1):
            server.reload(workers=count)
            server.workers(count)
            for _ in range(30):
                fetch()


def test_the_last_of_a_burst_of_reloads_is_not_lost(baton, server):
    for n in range(30):
        server.configure(site={"root": write(baton.folder / f"r{n}" / "f.txt", str(n)).parent})
        server.signal(signal.SIGHUP)
    wait_for(lambda: server.get("/f.txt").body == b"29", "the last config")
    assert alive(server.worker())


def test_simultaneous_reloads_are_all_answered(server, second):
    server.configure(**second)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(server.control, ["reload"] * 6))
    assert [result.returncode for result in results] == [0] * 6
    assert server.get("/f.txt").body == b"second"


def test_a_quit_during_a_reload_still_quits(baton):
    server = baton.serve(workers=3)
    server.signal(signal.SIGHUP)
    server.signal(signal.SIGTERM)
    assert server.wait() == 0
    assert refuses(server.port)


@pytest.mark.parametrize("credential", ["password", "certificate"])
def test_a_worker_that_is_replaced_during_a_reload_has_the_new_credentials(baton, credential):
    server = baton.serve(workers=2)
    write(baton.folder / "htpasswd", "")
    added = {"password": {"auth": {"users": "htpasswd"}},
             "certificate": {"listen_tls": f"127.0.0.1:{free_port()}", "listen": "127.0.0.1:0",
                             **issue().save(baton.folder / "tls")}}[credential]
    server.configure(site={"root": baton.second_root(), **added})
    slow, leaving = server.workers(2)
    os.kill(slow, signal.SIGSTOP)
    before = descriptors(leaving)
    with ThreadPoolExecutor(1) as pool:
        reload = pool.submit(server.must, "reload")
        wait_for(lambda: descriptors(leaving) > before, "the sockets of the offer")
        os.kill(leaving, signal.SIGTERM)
        wait_for(lambda: server.workers() - {slow, leaving}, "a replacement")
        os.kill(slow, signal.SIGCONT)
        reload.result()
    for _ in range(10):
        reply = server.get("/f.txt")
        assert reply.status == 401 if credential == "password" else reply.body == b"second"


def test_only_the_master_looks_up_a_name_to_listen_on(baton, folder):
    hosts = write(folder / "hosts", "127.0.0.1 web.test\n")
    order = write(folder / "nsswitch.conf", "hosts: files\n")
    baton.prefix = unshare("--mount", setup=f"mount --bind {hosts} /etc/hosts\n"
                                            f"mount --bind {order} /etc/nsswitch.conf")
    server = baton.serve(site={"listen": f"web.test:{free_port()}"})
    server.reload()
    hosts.write_text("")
    server.kill_worker(server.worker())
    assert server.get("/f.txt").body == b"first"
