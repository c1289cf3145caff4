"""Choosing a site: by name, by address and by Unix socket."""

import socket

import pytest

from harness.system import DEADLINE, free_port, write
from harness.wire import request


def site(folder, name, *hosts, **settings):
    """A site whose front page is its name."""
    root = write(folder / name / "index.html", name).parent
    return {"root": root, "hosts": list(hosts) or None, **settings}


def test_a_name_picks_its_site(client_for, folder):
    client = client_for(site=[
        site(folder, "rest"), site(folder, "wide", "*.site.test"),
        site(folder, "narrow", "*.eu.site.test"),
        site(folder, "exact", "site.test", "A.eu.site.test", "[::1]")])
    expected = {
        "site.test": "exact", "Site.Test:8080": "exact", "site.test.": "exact",
        "site.test.:80": "exact", "a.eu.site.test": "exact", "[::1]:8080": "exact",
        "b.eu.site.test": "narrow", "eu.site.test": "wide", "x.y.site.test": "wide",
        "notsite.test": "rest", "site.test.other": "rest", "127.0.0.1": "rest"}
    assert {host: client.get("/", {"Host": host}).body.decode() for host in expected} == expected


def test_a_name_that_no_site_takes_is_misdirected(client_for, folder):
    client = client_for(site=site(folder, "a", "*.a.test"))
    assert client.get("/", {"Host": "b.test"}).status == 421
    assert client.get("/", {"Host": "a.test"}).status == 421
    assert client.get("/", {"Host": "www.a.test"}).body == b"a"


def test_an_absolute_target_overrides_host(baton, folder):
    server = baton.serve(site=[site(folder, "a", "a.test"), site(folder, "b", "b.test")])
    assert server.get("http://b.test/", {"Host": "a.test"}).body == b"b"


def test_a_site_is_reached_only_on_its_own_addresses(baton, folder):
    port = free_port()
    server = baton.serve(site=[site(folder, "a", "a.test"),
                               site(folder, "b", "b.test", listen=[f"127.0.0.1:{port}"])])
    [other] = set(server.ports(2)) - {port}
    assert server.get("/", {"Host": "b.test"}, port).body == b"b"
    assert server.get("/", {"Host": "b.test"}, other).status == 421


def test_a_thousand_sites_and_routes(client_for):
    routes = [{"path": f"/r{n}/**", "redirect": f"/to/{n}"} for n in range(1000)]
    sites = [{"hosts": [f"s{n}.test"], "headers": {"X-Site": str(n)}} for n in range(1000)]
    client = client_for(site=[*sites, {"route": routes}])
    for n in (0, 1, 10, 999):
        assert client.get("/", {"Host": f"s{n}.test"}).headers["x-site"] == str(n)
        assert client.get(f"/r{n}/x").headers["location"] == f"/to/{n}"


def over_unix(path, target="/f.txt", headers=None):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(DEADLINE)
        connection.connect(str(path))
        connection.sendall(request(target, {"Connection": "close", **(headers or {})}))
        return connection.makefile("rb").read()


BOTH = ["127.0.0.1:0", "unix:http.sock"]


@pytest.mark.parametrize("verb", ["reload", "upgrade"])
def test_a_unix_socket_serves_on_through(unprivileged, verb):
    server = unprivileged.serve(workers=2, site={"listen": BOTH})
    assert over_unix(unprivileged.folder / "http.sock").endswith(b"first")
    server.configure(site={"root": unprivileged.second_root()})
    server.must(verb)
    assert over_unix(unprivileged.folder / "http.sock").endswith(b"second")


def test_a_socket_file_left_by_a_crash_is_replaced(unprivileged):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(unprivileged.folder / "http.sock"))
    unprivileged.serve(site={"listen": BOTH})
    assert over_unix(unprivileged.folder / "http.sock").endswith(b"first")


def test_neither_a_live_socket_nor_a_file_is_replaced(unprivileged):
    unprivileged.serve(site={"listen": BOTH})
    for name in ("http.sock", "public/f.txt"):
        other = unprivileged.configure(path=unprivileged.folder / "other.toml",
                                       site={"listen": [f"unix:{name}"]})
        assert unprivileged.run("-c", other).returncode == 1
    assert over_unix(unprivileged.folder / "http.sock").endswith(b"first")


def test_a_proxy_on_a_unix_socket_can_be_trusted(unprivileged):
    server = unprivileged.serve(trusted_proxies=["unix"],
                                site={"listen": BOTH, "allow": ["192.0.2.0/24"]})
    path, forwarded = unprivileged.folder / "http.sock", {"X-Forwarded-For": "192.0.2.1"}
    assert over_unix(path).startswith(b"HTTP/1.1 403")
    assert over_unix(path, headers=forwarded).endswith(b"first")
    assert server.get("/f.txt", forwarded).status == 403


def test_a_host_that_is_not_ascii_matches_what_browsers_send(baton):
    hosts = ["BÜcher.test.", "*.faß.test", "例え。test", "cafe\u0301.test"]
    server = baton.serve(site={"hosts": hosts})
    for host, status in (("xn--bcher-kva.test", 200), ("a.xn--fa-hia.test", 200),
                         ("xn--r8jz45g.test", 200), ("xn--caf-dma.test", 200),
                         ("bucher.test", 421), ("a.fass.test", 421)):
        assert server.get("/f.txt", {"Host": host}).status == status, host
