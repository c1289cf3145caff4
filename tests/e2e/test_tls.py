"""Handshakes, names, tickets, and the way from HTTP to HTTPS."""

import contextlib
import re
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from harness import tls
from harness.certificates import issue
from harness.passwords import entry
from harness.system import DEADLINE, descriptors, free_port, noise, wait_for, write
from harness.wire import request

ALL_SUITES = "ALL:COMPLEMENTOFALL:@SECLEVEL=0"

each_version = pytest.mark.parametrize("version", tls.VERSIONS)
each_secure_protocol = pytest.mark.parametrize("protocol", ["https", "http2"])


@pytest.fixture
def server(baton):
    return baton.serve_tls()


def client_hello():
    output = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.context().wrap_bio(ssl.MemoryBIO(), output).do_handshake()
    return output.read()


@each_version
@pytest.mark.parametrize("key", ["ec", "rsa", "ed25519"])
def test_each_version_works_with_each_kind_of_key(baton, folder, version, key):
    server = baton.serve_tls(site=issue(key=key).save(folder))
    connection = server.connect_tls(tls=tls.context(version=version))
    assert connection.socket.version() == version
    assert connection.get("/f.txt", {"Connection": "close"}).body == b"first"
    assert connection.read_to_end() == b""


@pytest.mark.parametrize("flag", ["-tls1", "-tls1_1"])
def test_old_versions_are_refused(server, flag):
    result = subprocess.run(
        ["openssl", "s_client", flag, "-cipher", ALL_SUITES, f"127.0.0.1:{server.tls_port}"],
        input="", capture_output=True, text=True, timeout=DEADLINE)
    assert "alert protocol version" in result.stderr


@pytest.mark.parametrize("key, signer", [("ec", "ECDSA"), ("rsa", "RSA")])
def test_only_forward_secret_aead_suites_are_accepted(baton, folder, key, signer):
    server = baton.serve_tls(site=issue(key=key).save(folder))
    accepted = []
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        while True:
            context = tls.context(version="TLSv1.2")
            context.set_ciphers("".join(f"!{suite}:" for suite in accepted) + ALL_SUITES)
            accepted.append(server.connect_tls(tls=context).socket.cipher()[0])
    assert set(accepted) == {f"ECDHE-{signer}-{cipher}" for cipher in (
        "AES128-GCM-SHA256", "AES256-GCM-SHA384", "CHACHA20-POLY1305")}


def test_alpn_prefers_http2_and_is_optional(server):
    for offer, choice in ((["http/1.1", "h2"], "h2"), (["x", "http/1.1"], "http/1.1"), ([], None)):
        connection = server.connect_tls(tls=tls.context(offer))
        assert connection.socket.selected_alpn_protocol() == choice
    assert connection.get("/f.txt").body == b"first"
    with pytest.raises(ssl.SSLError, match="(?i)application.protocol|1120"):
        server.connect_tls(tls=tls.context(["x"]))


@each_version
def test_sni_picks_the_certificate(baton, folder, version):
    first, wildcard, exact = (issue(name) for name in ("a.test", "*.b.test", "x.b.test"))
    sites = [{"hosts": [name], **issue(name).save(folder / name)}
             for name in ("a.test", "*.b.test", "x.b.test")]
    for extra, fallback in (([], first), ([{}], issue())):
        server = baton.serve_tls(site=sites + extra)
        for name, pair in (("A.Test", first), ("y.b.test", wildcard), ("x.b.test", exact),
                           ("b.test", fallback), (None, fallback)):
            connection = server.connect_tls(name, tls=tls.context(version=version))
            assert connection.certificate == pair.der, name
        server.quit()


@pytest.mark.parametrize("connect", ["connect_tls", "connect_http2"])
def test_another_site_is_reached_only_if_the_certificate_covers_it(baton, folder, connect):
    shared = issue("a.test", "*.b.test").save(folder / "shared")
    server = baton.serve_tls(site=[
        {"hosts": ["a.test", "uncovered.test"], **shared},
        {"hosts": ["*.b.test"], "root": baton.second_root(), **shared},
        {"hosts": ["c.test"], **issue("c.test").save(folder / "c")}])
    connection = getattr(server, connect)("a.test")
    assert connection.get("/f.txt", {"Host": "c.test"}).status == 421
    assert connection.get("/f.txt", {"Host": "uncovered.test"}).body == b"first"
    assert connection.get("/f.txt", {"Host": "X.b.test:443"}).body == b"second"


class Resumer:
    """Connects with the ticket from its previous connection."""

    def __init__(self, version, name="localhost"):
        self._context, self._name, self._session = tls.context(version=version), name, None

    def resumes(self, server):
        with server.connect_tls(self._name, tls=self._context, session=self._session) as connection:
            assert connection.get("/f.txt", {"Host": self._name}).status == 200
            self._session = connection.socket.session
            return connection.socket.session_reused


@each_version
def test_tickets_outlive_workers_reloads_and_upgrades_but_not_the_master(baton, version):
    server = baton.serve_tls(workers=2)
    client = Resumer(version)
    assert not client.resumes(server)
    assert all(client.resumes(server) for _ in range(20))
    for verb in ("reload", "upgrade"):
        server.must(verb)
        assert client.resumes(server), verb
    for worker in server.workers(2):
        server.kill_worker(worker)
    assert client.resumes(server)
    server.quit()
    assert not client.resumes(baton.serve_tls())


@each_version
def test_a_resumed_connection_keeps_its_site(baton, folder, version):
    server = baton.serve_tls(site=[{}, {"hosts": ["a.test"], **issue("a.test").save(folder)}])
    client = Resumer(version, "a.test")
    assert [client.resumes(server) for _ in range(3)] == [False, True, True]


def test_plain_http_on_a_tls_port_is_explained(server):
    connection = server.connect(server.tls_port)
    response = connection.get("/f.txt")
    assert response.status == 400 and b"https" in response.body.lower()
    assert connection.read_to_end() == b""


def test_header_timeout_covers_the_handshake(baton):
    server = baton.serve_tls(limits={"header_timeout": "500ms"})
    silent, speechless = server.connect(server.tls_port), server.connect_tls()
    trickling = server.connect(server.tls_port)
    for byte in client_hello()[:160]:
        if trickling.readable(within=0.05):
            break
        trickling.send(bytes([byte]))
    else:
        pytest.fail("each byte renewed the timeout")
    assert silent.read_to_end() == speechless.read_to_end() == b""
    assert trickling.read_to_end(allow_reset=True) == b""


def test_broken_handshakes_and_records_harm_nobody_else(server):
    bystander = server.connect_tls()
    assert bystander.get("/f.txt").status == 200
    before = descriptors(server.worker())
    hello = client_hello()
    for data in (b"\x16\x03\x01\xff\xff", b"\0" * 100, hello[:50], hello, hello + noise(500)):
        with server.connect(server.tls_port) as connection:
            connection.send(data)
            connection.socket.shutdown(socket.SHUT_WR)
            connection.read_to_end(allow_reset=True)
        assert bystander.get("/f.txt").status == 200
    with server.connect_tls() as connection:
        socket.socket.sendall(connection.socket, b"\x17\x03\x03\x00\x40" + noise(64))
        with pytest.raises(ssl.SSLError, match="BAD_RECORD_MAC"):
            connection.read_to_end()
    assert bystander.get("/f.txt").status == 200
    wait_for(lambda: descriptors(server.worker()) <= before, "descriptors to be closed")


def test_pipelined_requests_span_records(server, big):
    connection = server.connect_tls()
    connection.send(request("/big.bin") + request("/f.txt") * 1000)
    assert (connection.read_response().body == big) is True
    assert {connection.read_response().body for _ in range(1000)} == {b"first"}


def test_redirect_to_https(baton, root, folder):
    write(root / ".well-known" / "acme-challenge" / "token", "proof")
    users = write(folder / "htpasswd", entry("ann", "pw"))
    server = baton.serve_tls(site={"redirect_to_https": True,
                                   "route": [{"path": "/staff/**", "auth": {"users": users}}]})
    for method, path, status in (("GET", "/a%20b?c=d", 301), ("HEAD", "/staff/", 301),
                                 ("POST", "/", 308), ("GET", "//other.test/", 301),
                                 ("GET", "/.well-known/security.txt", 301)):
        response = server.connect().request(method, path, {"Host": "a.test:80"})
        assert (response.status, response.headers["location"]) == (
            status, f"https://a.test:{server.tls_port}{path}")
    assert server.get("/.well-known/acme-challenge/token").body == b"proof"
    assert server.get("/.well-known/acme-challenge/../../f.txt").status in (301, 400)
    assert server.connect_tls().get("/f.txt").status == 200


@each_secure_protocol
def test_the_manual_leads_from_the_first_certificate_to_https(baton, root, folder, protocol):
    port = free_port()
    text = (Path(__file__).parents[2] / "docs" / "https.md").read_text().split("## With certbot")[1]
    text = text.split("\n## ")[0]
    for theirs, ours in (('":80"', '"127.0.0.1:0"'), ('":443"', f'"127.0.0.1:{port}"'),
                         ("/var/www/example", root), ("/etc/letsencrypt", folder)):
        text = text.replace(theirs, str(ours))
    plain, secure = (f'user = "{baton.user}"\nworkers = 1\n{config}'
                     for config in re.findall(r"```toml\n(.*?)```", text, re.DOTALL))
    host, challenge = {"Host": "example.com"}, ".well-known/acme-challenge/token"
    server = baton.serve(plain)
    write(root / challenge, "proof")
    assert server.get(f"/{challenge}", host).body == b"proof"

    issue("example.com").save(folder / "live" / "example.com")
    baton.configure(secure)
    server.must("reload")
    server.tls_port = port
    assert server.get(f"/{challenge}", host).body == b"proof"
    assert server.get("/f.txt", host).headers["location"] == "https://example.com/f.txt"
    response = server.client(protocol).get("/f.txt", host)
    assert response.body == b"first" and "strict-transport-security" in response.headers


def test_a_redirect_to_https_names_a_port_only_if_the_client_did(baton):
    server = baton.serve_tls(site={"redirect_to_https": True})
    port = f":{server.tls_port}"
    for host, expected in {"a.test": "a.test", "a.test.": "a.test", "10.0.0.1": "10.0.0.1",
                           "[::1]": "[::1]", "a.test:8080": "a.test" + port,
                           "[::1]:8080": "[::1]" + port}.items():
        for target in ("/@a%2Fb?c", f"http://{host}/@a%2Fb?c"):
            response = server.get(target, {"Host": host})
            assert response.headers["location"] == f"https://{expected}/@a%2Fb?c"


@pytest.mark.parametrize("proxy, status", [("127.0.0.1", 200), ("192.0.2.1", 301)])
def test_only_a_trusted_proxy_can_vouch_for_https(baton, proxy, status):
    server = baton.serve_tls(trusted_proxies=[proxy], site={"redirect_to_https": True})
    expected = {"https": status, "HTTPS, http": status, "http": 301, "http, https": 301, "": 301}
    assert {value: server.get("/", {"X-Forwarded-Proto": value, "X-Forwarded-For": proxy}).status
            for value in expected} == expected


@pytest.mark.parametrize("connect", ["connect_tls", "connect_http2"])
def test_without_sni_the_host_picks_the_site(baton, folder, connect):
    server = baton.serve_tls(site=[
        {"hosts": ["a.test"], **issue("a.test").save(folder / "a")},
        {"hosts": ["b.test"], "root": baton.second_root(), **issue("b.test").save(folder / "b")}])
    connection = getattr(server, connect)(None)
    assert connection.get("/f.txt", {"Host": "b.test"}).body == b"second"
    assert connection.get("/f.txt", {"Host": "a.test"}).body == b"first"
    assert connection.get("/f.txt", {"Host": "c.test"}).status == 421


# Machines differ in the groups that OpenSSL offers, so the server gets one that has a costly one.
COSTLY_GROUPS = """
openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = tls
[tls]
Groups = X25519:P-256:P-384:ffdhe2048:ffdhe8192
"""


def test_only_cheap_groups_are_offered(baton, folder):
    config = write(folder / "openssl.cnf", COSTLY_GROUPS)
    server = baton.serve_tls(launch={"env": {"OPENSSL_CONF": str(config)}})

    def connects(group):
        return subprocess.run(
            ["openssl", "s_client", "-connect", f"127.0.0.1:{server.tls_port}", "-tls1_3",
             "-groups", group], input=b"", capture_output=True, timeout=DEADLINE).returncode == 0

    expected = {"X25519": True, "P-256": True, "P-384": True,
                "ffdhe2048": False, "ffdhe8192": False}
    assert {group: connects(group) for group in expected} == expected


@pytest.mark.skipif(ssl.OPENSSL_VERSION_INFO < (3, 5), reason="needs OpenSSL 3.5")
def test_key_exchange_is_post_quantum_where_openssl_can(baton):
    server = baton.serve_tls()
    result = subprocess.run(["openssl", "s_client", "-connect", f"127.0.0.1:{server.tls_port}"],
                            input=b"", capture_output=True, timeout=DEADLINE)
    assert b"Negotiated TLS1.3 group: X25519MLKEM768" in result.stdout
