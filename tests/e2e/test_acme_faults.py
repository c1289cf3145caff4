"""Orders that meet a name, a network, a CA or a client that is not as it should be."""

import base64
import json
import os
import time

import pytest

from harness.pebble import Pebble, http_server, only_programs
from harness.status import metrics
from harness.system import free_port, needs, needs_root, unshare, wait_for, write
from test_acme import ORDER, dns_provider, presented, serve

pytestmark = [needs("pebble"), needs("lego"), needs("uacme"), pytest.mark.slow]

# Debian 12's uacme can be given the test CA's root only by root.
EACH_CLIENT = pytest.mark.parametrize("client", [pytest.param("uacme", marks=needs_root), "lego"])


@pytest.fixture
def pebble(folder):
    return Pebble(folder / "ca")


def problem(status, kind, detail, **fields):
    body = json.dumps({"type": f"urn:ietf:params:acme:error:{kind}", "detail": detail},
                      ensure_ascii=False)
    return status, {"Content-Type": "application/problem+json", **fields}, body.encode()


def attempts(pebble, name):
    [path] = pebble.settings["storage"].glob(f"*/attempts/{name}")
    return dict(line.split(": ", 1) for line in path.read_text().splitlines())


def test_a_name_fails_alone_and_renew_tries_it_again(baton, pebble):
    with pebble.running():
        pebble.set_dns("add-a", host="www.a.test.", addresses=["127.0.0.2"])
        server = serve(baton, pebble, "www.a.test a.test 127.0.0.3")
        assert presented(server, "a.test", pebble.root())
        server.wait_for_error("no certificate for www.a.test: the CA cannot reach port 80")
        server.wait_for_error("no certificate for 127.0.0.3")
        assert not presented(server, "www.a.test")
        pebble.set_dns("clear-a", host="www.a.test.")
        assert "2 failed orders" in server.must("renew").stdout
        assert presented(server, "www.a.test", pebble.root())


def test_another_client_s_token_is_served_from_its_file(baton, pebble, root):
    write(root / ".well-known" / "acme-challenge" / "theirs", "certbot's proof")
    server = serve(baton, pebble, "a.test", site={"allow": ["192.0.2.1"]})
    theirs, ours = (server.get(f"/.well-known/acme-challenge/{token}", {"Host": "a.test"}).body
                    for token in ("theirs", "ours"))
    assert theirs == b"certbot's proof" and ours.startswith(b"ours.")


def test_with_port_80_closed_dns_is_used_and_a_late_record_is_waited_for(baton, pebble, folder):
    with pebble.running(), dns_provider(pebble, delay=2) as url:
        variables = write(folder / "dns", f"HTTPREQ_ENDPOINT={url}\nHTTPREQ_POLLING_INTERVAL=1")
        server = serve(baton, pebble, "a.test", site={"listen": ["127.0.0.1:0"]}, acme={
            "dns": "httpreq", "dns_env_file": variables,
            "dns_resolvers": [f"127.0.0.1:{pebble.dns_port}"]})
        server.wait_for_error("got a certificate for a.test")
        assert presented(server, "a.test", pebble.root())
    assert attempts(pebble, "a.test")["challenge"] == "dns" and pebble.count(ORDER) == 2


def test_the_challenge_passes_a_balancer_that_redirects_it_to_https(baton, pebble):
    port = free_port()

    def redirect(request, _):
        return 301, {"Location": f"https://a.test:{port}{request.path}"}, b""

    with pebble.running(), http_server(redirect, pebble.http_port):
        server = serve(baton, pebble, "a.test", site={
            "listen": None, "listen_tls": [f"127.0.0.1:{port}"], "redirect_to_https": None})
        server.tls_port = port
        server.wait_for_error("got a certificate")
        assert presented(server, "a.test", pebble.root())


@EACH_CLIENT
def test_a_binding_key_is_used_once(baton, pebble, folder, client):
    def count_bindings(path, body):
        if path == "/sign-me-up":
            payload = base64.urlsafe_b64decode(json.loads(body)["payload"] + "==")
            bindings.extend([1] * (b"externalAccountBinding" in payload))
        if path == "/order-plz":
            return problem(403, "rejectedIdentifier", "far enough")

    bindings = []
    key = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3JldA"
    with pebble.running(externalAccountBindingRequired=True, externalAccountMACKeys={"id": key}), \
            pebble.behind(count_bindings) as directory, only_programs(client) as variables:
        for name in ("a.test", "b.test"):
            server = serve(baton, pebble, name, launch={"env": variables}, acme={
                "directory": directory, "eab_id": "id", "eab_key_file": write(folder / "eab", key)})
            assert "far enough" in server.wait_for_error(f"no certificate for {name}")
            server.quit()
    assert len(bindings) == 1


@pytest.mark.parametrize("client, detail, fields", [
    ("lego", "too many, retry after %Y-%m-%d %H:%M:%S UTC: see the docs", {}),
    ("lego", "too many, retry after %Y-%m-%dT%H:%M:%SZ: see the docs", {}),
    pytest.param("uacme", "too many", {"Retry-After": "18000"}, marks=needs_root),
])
def test_the_ca_s_retry_after_is_followed_and_its_words_spoil_no_scrape(baton, pebble, client,
                                                                        detail, fields):
    later = int(time.time()) + 18000
    words = "€" * 300 + " " + time.strftime(detail, time.gmtime(later))

    def refuse(path, _):
        return path == "/order-plz" and problem(429, "rateLimited", words + "." * next(cuts),
                                                **fields)

    cuts = iter(range(3))
    with pebble.running(), pebble.behind(refuse) as directory, only_programs(client) as variables:
        server = serve(baton, pebble, "a.test b.test c.test", acme={"directory": directory},
                       launch={"env": variables})
        wait_for(lambda: server.stderr().count("the CA's rate limit is reached") == 3, "refusals")
    assert 0 <= int(attempts(pebble, "a.test")["next"]) - later < 60
    assert sum("€" in name for name in metrics(server)) == 3


def test_waits_shrink_as_the_expiry_nears(baton, pebble):
    with pebble.running(certificateValidityPeriod=6):
        server = serve(baton, pebble, "a.test")
        server.wait_for_error("got a certificate")
    with pebble.running():
        pebble.set_dns("add-a", host="a.test.", addresses=["127.0.0.2"])
        wait_for(lambda: server.stderr().count("cannot reach port 80") >= 2, "a second try")


LEGO_5 = 'case "$*" in "run --help") echo "--domains string, -d string";; esac'


@pytest.mark.parametrize("real, scripts, acme, words", [
    ([], {}, {}, "needs uacme or lego"),
    (["uacme"], {}, {"ca_file": None}, "is valid"),
    (["uacme"], {}, {"dns": "httpreq"}, "dns needs the program lego"),
    ([], {"uacme": "echo uacme: version 1.7.4"}, {}, "ca_file needs uacme 1.7.6"),
    ([], {"uacme": "echo uacme: version 1.10.0"}, {}, "is valid"),
    ([], {"lego": LEGO_5}, {}, "works with lego 4"),
    (["lego"], {}, {"dns": "httpreq"}, "is valid"),
    (["lego"], {}, {"dns": "cloudflare"}, "was built without it"),
    (["lego"], {}, {"dns": "cloudfare"}, "lego has no provider"),
])
def test_checking_says_what_to_install(baton, pebble, real, scripts, acme, words):
    config = baton.configure(acme={**pebble.settings, **acme}, site={
        "hosts": ["a.test"], "listen_tls": ["127.0.0.1:0"], "certificate": "acme"})
    with only_programs(*real, **scripts) as variables:
        result = baton.run("-c", config, "-t", env=variables)
    assert words in result.output and (result.returncode == 0) == (words == "is valid")


@needs_root
def test_a_user_without_a_home_stores_in_the_folder_that_the_image_prepares(unprivileged, pebble):
    baton = unprivileged
    baton.copy_binary()
    config = baton.configure(acme={**pebble.settings, "storage": None, "ca_file": None}, site={
        "hosts": ["a.test"], "listen_tls": ["127.0.0.1:0"], "certificate": "acme"})
    prepare = "mount -t tmpfs none /var/lib && install -d -o 65534 -g 65534 /var/lib/baton"
    server = baton.start("-c", config, env={"HOME": "/nonexistent", "XDG_STATE_HOME": ""}, prefix=[
        *unshare("--mount", setup=prepare),
        "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"])
    assert os.listdir(f"/proc/{server.pid}/root/var/lib/baton")
