"""With `root = "sites/{host}"` and no hosts, a name has a certificate if it has a folder."""

import shutil
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import tls
from harness.certificates import Pair, issue
from harness.pebble import Pebble, only_programs
from harness.status import metrics
from harness.system import needs, wait_for, write
from test_acme import ORDER, presented, serve

pytestmark = [needs("pebble"), needs("lego"), needs("uacme"), pytest.mark.slow]


@pytest.fixture
def pebble(folder):
    return Pebble(folder / "ca")


@pytest.fixture
def sites(folder):
    (folder / "sites").mkdir()
    return folder / "sites"


def serve_tenants(baton, pebble, site=None, **settings):
    return serve(baton, pebble, site={"root": "sites/{host}", **(site or {})}, **settings)


def add_tenant(sites, name):
    write(sites / name / "index.html", name)


def store(pebble, *names, **options):
    pair = issue(*names, **options)
    write(pebble.stored(f"certificates/{names[0]}.pem"), pair.certificate + pair.key)
    return pair


def test_the_first_requests_for_a_new_folder_wait_for_one_order(baton, pebble, sites):
    def fetch(options):
        context = tls.context(trust=Pair(pebble.root(), None), **options)
        with tls.Connection(server.tls_port, "Ann.Test", context) as connection:
            return connection.get("/", {"Host": "ann.test"}).body

    with pebble.running():
        server = serve_tenants(baton, pebble, workers=2, limits={"header_timeout": "500ms"})
        assert not presented(server, "ann.test")
        add_tenant(sites, "ann.test")
        clients = [{}, {"version": "TLSv1.2"}, {"alpn": None}] * 3
        with ThreadPoolExecutor(len(clients)) as pool:
            assert set(pool.map(fetch, clients)) == {b"ann.test"}
        assert server.connect_http2("ann.test").get("/", {"Host": "ann.test"}).body == b"ann.test"
        first = presented(server, "ann.test")
        for step in (server.reload, server.upgrade):
            step()
            assert presented(server, "ann.test") == first
        assert pebble.count(ORDER) == 1
    assert server.status().fields["certificate {host}"].startswith("valid, 1 in all")
    assert metrics(server)[
        'baton_certificate_expiry_timestamp_seconds{site="default",certificate="{host}"}']


def test_a_name_without_a_folder_orders_nothing_and_is_shown_nothing(baton, pebble, sites):
    add_tenant(sites, "ann.test")
    for odd in ("shared", ".hidden.test", "_.ann.test", "127.0.0.1", "-x.test"):
        add_tenant(sites, odd)
    write(sites / "file.test", "no folder")
    pair = store(pebble, "ann.test")
    store(pebble, "left.test")
    server = serve_tenants(baton, pebble)
    assert presented(server, "ann.test") == pair.der == presented(server, "ann.test.")
    for name in (None, "bob.test", "left.test", "file.test", "shared", "_.ann.test", "-x.test",
                 "x.ann.test", "ann.test/", "x/ann.test", "a" * 60 + ".test"):
        assert not presented(server, name), name
    for refusal in ("sent no name", "the name has no folder: bob.test", "without _: _.ann.test"):
        server.wait_for_error(refusal)
    answers = [server.get("/.well-known/acme-challenge/t", {"Host": name}).status
               for name in ("ann.test", "bob.test")]
    assert answers == [200, 404]
    shutil.rmtree(sites / "ann.test")
    assert not presented(server, "ann.test")
    assert "ordering" not in server.stderr()


def test_stored_tenants_are_renewed_unasked_unless_their_folder_is_gone(baton, pebble, sites):
    this_year = time.gmtime().tm_year
    due = {name: store(pebble, name, years=(2000, this_year + 2))
           for name in ("ann.test", "gone.test")}
    shared = store(pebble, "bob.test", "www.bob.test")
    store(pebble, "expired.test", years=(2000, 2001))
    write(pebble.stored("certificates/broken.test.pem"), issue("broken.test").certificate)
    for name in ("ann.test", "bob.test", "www.bob.test", "expired.test", "broken.test"):
        add_tenant(sites, name)
    server = serve_tenants(baton, pebble)
    assert presented(server, "ann.test") == due["ann.test"].der
    with pebble.running():
        server.must("renew")
        wait_for(lambda: presented(server, "ann.test", pebble.root()), "the renewal")
        with ThreadPoolExecutor() as pool:
            assert all(pool.map(lambda name: presented(server, name, pebble.root()),
                                ["expired.test", "broken.test"]))
        assert presented(server, "www.bob.test") == shared.der
        assert pebble.count(ORDER) == 3


def test_a_shared_certificate_outlives_the_folder_of_its_first_name(baton, pebble, sites):
    shared = store(pebble, "gone.test", "ann.test")
    add_tenant(sites, "ann.test")
    server = serve_tenants(baton, pebble)
    wait_for(pebble.stored("certificates/ann.test.pem").exists, "the survey")
    assert presented(server, "ann.test") == shared.der


@pytest.mark.parametrize("verb", ["reload", "renew"])
def test_a_deleted_certificate_is_dropped_and_ordered_for_a_visitor(baton, pebble, sites, verb):
    add_tenant(sites, "ann.test")
    leaked = store(pebble, "ann.test")
    with only_programs(lego="echo get directory") as variables:
        server = serve_tenants(baton, pebble, launch={"env": variables})
        assert presented(server, "ann.test") == leaked.der
        pebble.stored("certificates/ann.test.pem").unlink()
        server.must(verb)
        wait_for(lambda: not presented(server, "ann.test"), "the worker to drop it")
        server.wait_for_error("the next try is with the first visitor after")
    server.wait_for_error("the name has no certificate yet: ann.test")
    assert "visitor" in server.status().fields["certificate ann.test"]


def test_after_a_start_a_stalled_order_holds_up_no_other(baton, pebble, sites):
    with socket.create_server(("127.0.0.1", 0)) as silent_ca:
        pebble.settings["directory"] = f"https://127.0.0.1:{silent_ca.getsockname()[1]}/dir"
        for name in ("ann.test", "bob.test"):
            add_tenant(sites, name)
            store(pebble, name, years=(2000, time.gmtime().tm_year + 2))
        server = serve_tenants(baton, pebble)
        wait_for(lambda: server.stderr().count("ordering a certificate") == 2, "both orders")
        assert "no certificate for" not in server.stderr()


def test_no_handshake_waits_for_a_renewal(baton, pebble, sites):
    add_tenant(sites, "ann.test")
    with socket.create_server(("127.0.0.1", 0)) as silent_ca:
        pebble.settings["directory"] = f"https://127.0.0.1:{silent_ca.getsockname()[1]}/dir"
        due = store(pebble, "ann.test", years=(2000, time.gmtime().tm_year + 2))
        server = serve_tenants(baton, pebble)
        server.wait_for_error("ordering a certificate")
        assert presented(server, "ann.test") == due.der


def test_knocking_orders_a_failing_name_once_even_across_a_restart(baton, pebble, sites):
    add_tenant(sites, "away.test")
    with pebble.running():
        pebble.set_dns("add-a", host="away.test.", addresses=["127.0.0.2"])
        for _ in range(2):
            server = serve_tenants(baton, pebble)
            assert not any(presented(server, "away.test") for _ in range(20))
            assert server.status().fields["certificate away.test"].startswith("failing")
            server.quit()
        assert pebble.count(ORDER) == 1


def test_first_orders_stop_when_the_account_s_allowance_is_used(baton, pebble, sites):
    write(pebble.stored("attempts/_account"), f"next: {int(time.time()) + 248 * 36 + 30}\n")
    names = [f"t{number}.test" for number in range(4)]
    for name in names:
        add_tenant(sites, name)
    with only_programs(lego='echo " [INFO] acme: Obtaining it"; echo refused') as variables:
        server = serve_tenants(baton, pebble, launch={"env": variables})
        assert not any(presented(server, name) for name in names)
    assert server.stderr().count("ordering a certificate") == 1
    assert "the CA's limits allow it on" in server.status().fields["certificate t3.test"]


def test_a_waiting_handshake_ends_with_its_client_its_time_or_the_server(baton, pebble, sites):
    def knock():
        client = socket.create_connection(("127.0.0.1", server.tls_port))
        outgoing = ssl.MemoryBIO()
        with pytest.raises(ssl.SSLWantReadError):
            tls.context().wrap_bio(ssl.MemoryBIO(), outgoing, False, "ann.test").do_handshake()
        client.sendall(outgoing.read())
        wait_for(lambda: server.connections() == 1, "the connection")
        return client

    add_tenant(sites, "ann.test")
    # It takes connections and never answers, so the order hangs until it closes.
    with socket.create_server(("127.0.0.1", 0)) as ca:
        server = serve_tenants(baton, pebble, acme={
            "directory": f"https://127.0.0.1:{ca.getsockname()[1]}/dir"})
        with knock():
            server.wait_for_error("ordering a certificate")
        wait_for(lambda: server.connections() == 0, "the connection to go")
        with knock() as client:
            server.reload(limits={"send_timeout": "200ms"})
            assert client.recv(100) == b""
        server.reload(limits={"send_timeout": "60s"})
        wait_for(lambda: server.connections() == 0, "the connection to go")
        with knock():
            server.signal(signal.SIGTERM)
            assert server.wait() == 0


def test_a_rate_counts_for_each_tenant_apart_and_for_made_up_names_together(baton, sites):
    add_tenant(sites, "ann.test")
    add_tenant(sites, "bob.test")
    server = baton.serve(site={"root": "sites/{host}", "rate": "2/h"})
    names = ["ann.test", "ANN.test.", "ann.test:80", "bob.test", "x.test", "y.test", "z.test"]
    assert [server.get("/", {"Host": name}).status
            for name in names] == [200, 200, 429, 200, 404, 404, 429]
