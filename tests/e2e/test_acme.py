"""Certificates that baton orders and renews by itself, from a CA on loopback."""

import contextlib
import json
import shutil
import signal
import ssl
import stat
import threading
from pathlib import Path

import pytest

from harness import tls
from harness.certificates import Pair, issue
from harness.config import merge
from harness.load import h2load
from harness.pebble import Pebble, http_server, only_programs
from harness.status import metrics, status_listener
from harness.system import free_port, needs, needs_root, refuses, unshare, wait_for, write

pytestmark = [needs("pebble"), needs("lego"), needs("uacme"), pytest.mark.slow]

SAMPLE = Path(__file__).parent / "samples" / "acme-0.2.0"
ORDER = "Added order"


@pytest.fixture
def pebble(folder):
    return Pebble(folder / "ca")


def serve(baton, pebble, *hosts, acme=None, site=None, **settings):
    port = free_port()
    common = {"listen": [f"127.0.0.1:{pebble.http_port}"], "listen_tls": [f"127.0.0.1:{port}"],
              "certificate": "acme", "redirect_to_https": True, **(site or {})}
    sites = [{**common, "hosts": names.split()} for names in hosts] or [common]
    server = baton.serve(acme={**pebble.settings, **(acme or {})}, status=status_listener(),
                         site=sites, **settings)
    server.port, server.tls_port = pebble.http_port, port
    return server


def presented(server, name, root=None):
    """The certificate, if the handshake works and, with `root`, the certificate is good."""
    context = tls.context(trust=root and Pair(root, None))
    with contextlib.suppress(ssl.SSLError), tls.Connection(server.tls_port, name, context) as peer:
        return peer.certificate


def stored(pebble, name):
    [path] = pebble.settings["storage"].glob(f"*/{name}")
    return path


def test_a_new_site_gets_a_certificate_past_its_guards_and_keeps_it(baton, pebble):
    with pebble.running():
        server = serve(baton, pebble, "a.test www.a.test", site={"allow": ["192.0.2.1"]})
        first = wait_for(lambda: presented(server, "www.a.test", pebble.root()), "a certificate")
        assert presented(server, "a.test", pebble.root()) not in (None, first)
        assert server.status().fields["certificate a.test"].startswith("valid, expires on")
        assert metrics(server)['baton_acme_failures{site="a.test",state="valid",error=""}'] == 0
        assert metrics(server)['baton_reloads_total{result="ok"}'] == 0
        assert server.get("/.well-known/acme-challenge/<b>", {"Host": "a.test"}).status == 301
        server.upgrade()
        server.quit()
        server = serve(baton, pebble, "a.test www.a.test")
        assert presented(server, "www.a.test") == first
        assert pebble.count(ORDER) == 2

        server.reload(site=[{**server.settings["site"][0], "hosts": ["a.test", "new.a.test"]}])
        wait_for(lambda: presented(server, "new.a.test", pebble.root()), "the new name")
        assert pebble.count("accounts in memory") == 1
    for name in ("account.key", "certificates/a.test.pem"):
        assert stat.S_IMODE(stored(pebble, name).stat().st_mode) == 0o600


def test_hosts_may_change_during_an_order_and_change_places_after_it(baton, pebble):
    with pebble.running():
        server = serve(baton, pebble, "a.test")
        wait_for(lambda: pebble.count(ORDER), "the order")
        server.reload(site=[{**server.settings["site"][0], "hosts": ["a.test", "b.test"]}])
        second = wait_for(lambda: presented(server, "b.test", pebble.root()), "the new name", 30)
        server.reload(site=[{**server.settings["site"][0], "hosts": ["b.test", "a.test"]}])
        assert presented(server, "a.test", pebble.root())
        assert presented(server, "b.test") == second == presented(server, None)
        assert pebble.count(ORDER) == 2


@needs("h2load")
def test_it_renews_under_load(baton, pebble):
    with pebble.running(certificateValidityPeriod=9):
        server = serve(baton, pebble, "localhost.test", site={"redirect_to_https": False},
                       log={"access": "off"})
        first = wait_for(lambda: presented(server, "localhost.test"), "a certificate")
        connection = server.connect_http2("localhost.test")
        assert connection.get("/f.txt", {"Host": "localhost.test"}).status == 200
        with h2load(server, "/f.txt", "-H", ":authority: localhost.test"):
            wait_for(lambda: presented(server, "localhost.test") != first, "the renewal")
        assert connection.get("/f.txt", {"Host": "localhost.test"}).body == b"first"


def test_with_the_ca_down_it_serves_what_it_has_stored_and_recovers(baton, pebble):
    """The storage is as release 0.2.0 wrote it, with keys that the test adds."""
    folder = pebble.stored("")
    shutil.copytree(SAMPLE, folder)
    account = write(folder / "account.key", issue("account").traditional_key).read_text()
    due = issue("a.test", years=(2020, 2027))
    write(folder / "certificates" / "a.test.pem", due.certificate + due.key)
    server = serve(baton, pebble, "a.test", "b.test", "waiting.test")
    assert presented(server, "a.test") == due.der and not presented(server, "b.test")
    server.wait_for_error("the name has no certificate yet")
    server.wait_for_error("the CA cannot be reached")
    assert "01 Jan 2090 00:00:00 GMT; an old error" in server.status().fields[
        "certificate waiting.test"]
    with pebble.running():
        for name in ("a.test", "b.test"):
            wait_for(lambda: presented(server, name, pebble.root()), f"one for {name}", 60)
        assert pebble.count(ORDER) == 2
    assert (folder / "account.key").read_text() == account


def test_a_certificate_that_0_2_0_ordered_for_a_whole_site_serves_each_name(baton, pebble):
    shutil.copytree(SAMPLE, pebble.stored(""))
    shared = issue("a.test", "www.a.test", "*.b.test")
    write(pebble.stored("certificates/a.test.pem"), shared.certificate + shared.key)
    server = serve(baton, pebble, "a.test www.a.test *.b.test", acme={"dns": "httpreq"})
    for step in (server.upgrade, pebble.stored("certificates/a.test.pem").unlink, server.quit):
        assert {presented(server, name) for name in ("a.test", "www.a.test", "x.b.test")} == {
            shared.der}
        step()
    assert "ordering" not in server.stderr()


@pytest.mark.at_scale
def test_one_unreachable_host_delays_no_other_and_backs_off_across_restarts(baton, pebble):
    hosts = [f"site{number:02}.test" for number in range(50)]
    with pebble.running():
        pebble.set_dns("add-a", host="site00.test.", addresses=["127.0.0.2"])
        server = serve(baton, pebble, *hosts)
        wait_for(lambda: server.stderr().count("got a certificate") == 49, "49 of them", 90)
        server.wait_for_error("the CA cannot reach port 80")
        root = pebble.root()
        assert [bool(presented(server, name, root)) for name in hosts] == [False] + [True] * 49
        server.quit()
        server = serve(baton, pebble, *hosts)
        assert server.status().fields["certificate site00.test"].startswith("failing, none yet")
        assert "ordering" not in server.stderr() and pebble.count(ORDER) == 50


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "stop"])
def test_an_order_outlives_its_master(baton, pebble, number):
    with pebble.running():
        server = serve(baton, pebble, "a.test")
        wait_for(lambda: pebble.count("set VALID by completed challenge"), "the validation")
        server.signal(number)
        server.wait()
        wait_for(lambda: refuses(server.port), "the worker to let go")
        server = serve(baton, pebble, "a.test")
        wait_for(lambda: presented(server, "a.test", pebble.root()), "the certificate")
        assert pebble.count(ORDER) == 1


@contextlib.contextmanager
def dns_provider(pebble, delay=0):
    """Yields the URL for lego's `httpreq` provider. Each record appears `delay` seconds late."""
    def answer(request, body):
        record = json.loads(body)
        if request.path == "/present":
            threading.Timer(delay, pebble.set_dns, ["set-txt"],
                            {"host": record["fqdn"], "value": record["value"]}).start()
        return 200, {}, b""

    with http_server(answer) as port:
        yield f"http://127.0.0.1:{port}"


def test_a_wildcard_through_dns_from_a_ca_that_binds_accounts(baton, pebble, folder):
    key = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3JldA"
    with pebble.running(externalAccountBindingRequired=True, externalAccountMACKeys={"id": key}), \
            dns_provider(pebble) as url:
        variables = f'\ufeff# Note\r\n\r\nHTTPREQ_ENDPOINT = "{url}"\r\nHTTPREQ_POLLING_INTERVAL=1'
        server = serve(baton, pebble, "www.a.test *.a.test", acme={
            "eab_id": "id", "eab_key_file": write(folder / "eab", key + "\r\n"), "dns": "httpreq",
            "dns_env_file": write(folder / "dns", variables),
            "dns_resolvers": [f"127.0.0.1:{pebble.dns_port}"]})
        wait_for(lambda: server.stderr().count("got a certificate") == 2, "both", 40)
        own, wildcard = (presented(server, name, pebble.root())
                         for name in ("www.a.test", "any.a.test"))
        assert own and wildcard and own != wildcard


@needs_root
def test_the_client_runs_as_a_user_of_its_own_and_a_full_disk_orders_nothing(baton, pebble, folder):
    with only_programs("id", lego="echo uid $(id -u), secret $SECRET.; exit 1") as variables:
        server = serve(baton, pebble, "a.test", launch={"env": {**variables, "SECRET": "x"}})
        server.wait_for_error("uid 65533, secret .")
        server.quit()
    storage = pebble.settings["storage"]
    server = serve(baton, pebble, "a.test", launch={"prefix": unshare(
        "--mount", setup=f"mount -t tmpfs -o size=64k none {storage}")})
    server.wait_for_error("is full; make room")
    assert "ordering" not in server.stderr()


@pytest.mark.parametrize("change, error", [
    ({"acme": None}, "needs an [acme] table"),
    ({"site": {"hosts": None}}, "needs hosts"),
    ({"site": {"hosts": ["*.a.test"]}}, "needs dns"),
    ({"site": {"key": "k.pem"}}, "baton makes this certificate's key"),
    ({"acme": {"storage": "public/acme"}}, "cannot be in the root"),
    ({}, "is valid"),
])
def test_checking_explains_mistakes_and_neither_stores_nor_asks(baton, pebble, change, error):
    settings = {"acme": pebble.settings,
                "site": {"hosts": ["a.test"], "listen_tls": ["127.0.0.1:0"], "certificate": "acme"}}
    config = baton.configure(**merge(settings, change))
    assert error in baton.run("-c", config, "-t").output
    baton.run("-c", config, "--explain", "https://a.test/")
    assert not pebble.settings["storage"].exists()


def test_no_link_to_their_folder_serves_the_secrets(baton, pebble, root, folder):
    (root / "link").symlink_to(folder / "private")
    write(folder / "private" / "plain.txt", "no secret")
    server = serve(baton, pebble, "a.test", site={"symlinks": "any", "redirect_to_https": False},
                   acme={"storage": folder / "private", "eab_id": "id",
                         "eab_key_file": write(folder / "private" / "eab", "key"),
                         "dns_env_file": write(folder / "private" / "dns", "A=b")})
    # As when the master is not root, and so has the workers' user.
    [key] = folder.glob("private/*/account.key")
    key.parent.chmod(0o755)
    key.chmod(0o644)
    names = ("plain.txt", "eab", "dns", f"{key.parent.name}/account.key")
    assert [server.get(f"/link/{name}", {"Host": "a.test"}).status
            for name in names] == [200, 404, 404, 404]


def test_a_broken_account_key_is_named_and_kept(baton, pebble):
    server = serve(baton, pebble, "a.test")
    server.quit()
    key = write(stored(pebble, "account.key"), "junk")
    result = baton.run("-c", baton.configure(**server.settings))
    assert f"{key}: the account key is malformed" in result.output and key.read_text() == "junk"


def test_the_flags_stand_for_both_ports_and_the_redirect(baton, root):
    config = baton.run(root, "--domain", "a.test", "--email", "me@a.test", "-T").stdout
    for line in ('listen = ":80"', 'listen_tls = ":443"', 'certificate = "acme"',
                 "redirect_to_https = true", "acme-v02.api.letsencrypt.org"):
        assert line in config
