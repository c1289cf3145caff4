"""Passwords, address ranges, proxies and rates."""

import gzip
import re
import subprocess
import time

import pytest

from harness.passwords import entry, login
from harness.system import needs, replace, wait_for, write
from harness.trees import TRUSTED_AGE
from harness.wire import request

ANN = login("ann", "pw")
AUTH = {"realm": "Staff", "users": "htpasswd"}
YESCRYPT_OF_PW = "$y$j75$abcdefgh$ucNXpbrNU2P3.RvS.JhIZXR6f2/HEKzl78QXiIdPQ76"
SECRET = b"secret " * 100
GZIP = {"Accept-Encoding": "gzip"}


@pytest.fixture(autouse=True)
def users(folder):
    return write(folder / "htpasswd", entry("ann", "pw"))


@pytest.fixture(params=[({"auth": AUTH}, 401), ({"allow": ["192.0.2.0/24"]}, 403)],
                ids=["auth", "allow"])
def guard(request):
    """A route's settings, and the status of a refusal."""
    return request.param


@needs("htpasswd")
def test_each_kind_of_hash(client_for, users):
    kinds = {"apr1": "-m", "bcrypt": "-B", "sha256": "-2", "sha512": "-5", "sha1": "-s"}
    for name, flag in kinds.items():
        subprocess.run(["htpasswd", "-b", flag, users, name, f"é:{name}"], check=True)
    client = client_for(site={"auth": AUTH})
    for name in kinds:
        for password, status in ((f"é:{name}", 200), (f"é:{name}x", 401), ("", 401)) * 2:
            assert client.get("/f.txt", login(name, password)).status == status, name
        assert client.get("/f.txt", login("stranger", f"é:{name}")).status == 401


def test_a_yescrypt_hash_in_the_config_itself(baton):
    server = baton.serve(site={"auth": {"users": {"ann": YESCRYPT_OF_PW}}})
    assert [server.get("/f.txt", sent).status for sent in (ANN, login("ann", "x"))] == [200, 401]


def test_bad_credentials_are_challenged(client_for):
    client = client_for(site={"auth": AUTH})
    assert client.get("/f.txt", ANN).body == b"first"
    odd = ("Basic", "Basic !!!", "Basic YW5u", "Bearer YW5uOnB3", "Basic " + "A" * 5000)
    for headers in ({}, login("ann", "pw\0x"), login("Ann", "pw"), login("", "pw"),
                    *({"Authorization": value} for value in odd)):
        for path in ("/f.txt", "/gone"):
            response = client.get(path, headers)
            assert response.status == 401, headers
            assert response.headers["www-authenticate"].startswith('Basic realm="Staff"')
    assert client.request("OPTIONS", "/f.txt").status == 204


def test_a_login_is_good_only_for_its_own_file(client_for, folder):
    write(folder / "others", entry("bob", "pw"))
    client = client_for(site={"auth": AUTH, "route": [
        {"path": "/f.txt", "auth": {"users": "others"}}, {"path": "/open", "auth": False}]})
    assert [client.get(path, ANN).status for path in ("/", "/f.txt")] == [200, 401]
    assert client.get("/open").status == 404


def test_the_password_file_is_never_served(client_for, folder, root, users):
    (root / "alias").hardlink_to(users)
    client = client_for(site={"root": folder, "auth": AUTH})
    assert [client.get(path, ANN).status for path in ("/htpasswd", "/public/alias")] == [404] * 2


def test_a_replaced_password_file_is_not_served_through_a_linked_root(client_for, folder, root):
    users = write(root / "users", entry("ann", "pw"))
    (folder / "current").symlink_to(root)
    client = client_for(site={"root": "current",
                              "route": [{"path": "/f.txt", "auth": {"users": users}}]})
    assert client.get("/users").status == 404
    replace(users, entry("ann", "pw") + "a broken line\n")
    assert client.get("/users").status == 404


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["http1", "http2", "http3"])
def test_a_password_edit_applies_by_itself_and_alone(client_for, baton, users):
    client = client_for(site={"auth": AUTH})
    assert client.get("/f.txt", ANN).status == 200
    client.server.configure(site={"root": baton.second_root()})
    replace(users, entry("bob", "new"))
    wait_for(lambda: client.get("/f.txt", ANN).status == 401, "ann to be shut out")
    assert client.get("/f.txt", login("bob", "new")).body == b"first"


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["http1"])
def test_a_broken_line_does_not_keep_a_removed_user_in(client_for, users):
    client = client_for(site={"auth": AUTH})
    write(users, "bob:in-the-clear\n")
    client.server.wait_for_error("htpasswd:1")
    assert "in-the-clear" not in client.server.stderr()
    wait_for(lambda: client.get("/", ANN).status == 401, "ann to be shut out")
    assert client.get("/", login("bob", "in-the-clear")).status == 401


def test_every_way_to_a_guarded_file_is_guarded(client_for, root, guard):
    settings, refusal = guard
    for name in ("p", "dir/index.html", "box/index.html", "page.html", "clean.html", "a.txt",
                 "app/index.html", "tree/x"):
        write(root / name, SECRET)
    write(root / "a.txt.gz", gzip.compress(SECRET))
    (root / "link").symlink_to("p")
    (root / "branch").symlink_to("tree")
    guarded = ["/p", "/dir/index.html", "/box/", "/page.html", "/clean", "/a.txt", "/tree/**",
               "/app/index.html"]
    client = client_for(site={"clean_urls": True, "route": [
        {"path": "/app/**", "spa": True}, {"path": guarded, **settings}]})
    for path in ("/p", "//p", "/x/../p", "/%70", "/./p?x", "/dir/", "/box/index.html", "/box/index",
                 "/page", "/clean.html", "/a.txt", "/a.txt.gz", "/link", "/branch/x", "/app/u/1"):
        for method in ("GET", "HEAD"):
            response = client.request(method, path, {"Accept": "text/html", **GZIP})
            assert response.status == refusal, path
    assert client.get("/f.txt").status == 200


def test_a_link_within_the_root_is_guarded_with_symlinks_any(client_for, root):
    write(root / "private" / "x", SECRET)
    (root / "latest").symlink_to("private")
    client = client_for(site={"symlinks": "any", "route": [{"path": "/private/**", "auth": AUTH}]})
    assert client.get("/latest/x").status == 401


def test_a_guarded_listing_is_guarded_through_a_link(client_for, root):
    write(root / "private" / "x", SECRET)
    (root / "latest").symlink_to("private")
    client = client_for(site={"listing": True, "route": [{"path": "/private/", "auth": AUTH}]})
    assert [client.get(path).status for path in ("/private/", "/latest/")] == [401, 401]


@pytest.mark.parametrize("page", ["/private/404.html", "/link.html"])
def test_a_guarded_error_page_is_not_sent(client_for, root, page):
    write(root / "private" / "404.html", SECRET)
    (root / "link.html").symlink_to("private/404.html")
    client = client_for(site={"error_pages": {"404": page},
                              "route": [{"path": "/private/**", "auth": AUTH}]})
    assert client.get(page).status == 401
    assert client.get("/gone").body == b"404 Not Found\n"


@pytest.mark.parametrize("guarded", ["/a.txt.gz", "/private/**"])
def test_a_guarded_precompressed_file_is_not_sent(client_for, root, guarded):
    write(root / "a.txt", SECRET)
    packed = write(root / "private" / "a.gz", gzip.compress(SECRET, mtime=12345))
    (root / "a.txt.gz").symlink_to("private/a.gz")
    client = client_for(site={"route": [{"path": guarded, "auth": AUTH}]})
    assert client.get("/a.txt.gz").status == 401
    assert client.get("/a.txt", GZIP).body != packed.read_bytes()


def test_options_does_not_reveal_a_guarded_redirect(client_for):
    client = client_for(site={"auth": AUTH, "redirect": "https://files.test/?key=secret"})
    assert "location" not in client.request("OPTIONS", "/").headers


def test_allow_and_auth_must_both_pass(client_for):
    client = client_for(site={"auth": AUTH, "allow": ["192.0.2.0/24"], "route": [
        {"path": "/f.txt", "allow": ["127.0.0.0/8"]}, {"path": "/gone", "allow": "all"}]})
    assert [client.get(path, ANN).status for path in ("/", "/f.txt", "/gone")] == [403, 200, 404]
    assert client.get("/f.txt").status == 401


def forwarded(chain):
    return {"X-Forwarded-For": chain}


def test_forwarded_for_is_ignored_from_strangers(client_for):
    client = client_for(trusted_proxies=["10.0.0.0/8"], site={"allow": ["192.0.2.0/24"]})
    assert client.get("/", forwarded("192.0.2.1")).status == 403


def test_the_client_is_the_last_hop_that_is_not_trusted(client_for):
    client = client_for(trusted_proxies=["127.0.0.1", "10.0.0.0/8"],
                        site={"allow": ["192.0.2.0/24", "2001:db8::/32"]})
    expected = {"192.0.2.1": 200, "192.0.3.1": 403, "192.0.2.1, 10.1.1.1": 200,
                "192.0.2.1, 198.51.100.1": 403, "198.51.100.1,192.0.2.1:4711": 200,
                "2001:db8::1": 200, "[2001:db8::1]:80": 200, "::ffff:192.0.2.1": 200,
                "192.0.2.1, unknown": 403, "": 403}
    assert {chain: client.get("/", forwarded(chain)).status for chain in expected} == expected


def test_a_proxy_may_add_a_line_of_its_own(baton):
    server = baton.serve(trusted_proxies=["127.0.0.1"], site={"allow": ["192.0.2.1"]})
    connection = server.connect()
    connection.send(request("/", {**forwarded("192.0.2.1"), "x-forwarded-for": "198.51.100.1"}))
    assert connection.read_response().status == 403


def test_a_rate_holds_over_all_workers_and_a_reload(baton):
    server = baton.serve(workers=3, site={"route": [{"path": "/f.txt", "rate": "5/h"}]})
    assert [server.get("/f.txt").status for _ in range(12)] == [200] * 5 + [429] * 7
    server.reload()
    assert 0 < int(server.get("/f.txt").headers["retry-after"]) <= 720
    assert server.get("/").status == 200


def test_a_rate_is_per_client_and_counts_a_login_once(client_for):
    client = client_for(trusted_proxies=["127.0.0.1"], site={"rate": "1/h", "auth": AUTH})
    for address, status in (("192.0.2.1", 200), ("192.0.2.1", 429), ("192.0.2.2", 200),
                            ("2001:db8::1", 200), ("2001:db8::2", 429), ("2001:db8:0:1::1", 200)):
        assert client.get("/", {**ANN, **forwarded(address)}).status == status, address


@pytest.mark.parametrize("symlinks", ["inside", "any"])
def test_sites_with_nested_roots_each_guard_a_shared_link(baton, root, symlinks):
    write(root / "b" / "private" / "x.txt", SECRET)
    (root / "b" / "link.txt").symlink_to("private/x.txt")
    server = baton.serve(site=[
        {"hosts": name, "root": folder, "symlinks": symlinks,
         "route": [{"path": path, "status": 403}]}
        for name, folder, path in (("a", root, "/b/private/**"), ("b", root / "b", "/private/**"))])
    connection = server.connect()
    wait_for(lambda: time.time() > (root / "b" / "link.txt").stat().st_ctime + TRUSTED_AGE,
             "the file to age")
    for _ in range(3):
        connection.send(request("/b/link.txt", {"Host": "a"}) + request("/link.txt", {"Host": "b"}))
        assert [connection.read_response().status for _ in range(2)] == [403, 403]


def test_a_site_wide_guard_shows_the_page_for_its_refusal_and_no_other(client_for, root):
    pages = {str(status): f"/{status}.html" for status in (400, 401, 403, 404, 410, 429)}
    for status in pages:
        write(root / f"{status}.html", f"page {status}")
    write(root / "other.html", SECRET)
    client = client_for(trusted_proxies=["127.0.0.1"], site={
        "auth": AUTH, "allow": ["127.0.0.1"], "error_pages": pages, "route": [
            {"path": "/open/**", "auth": False}, {"path": "/open/old", "status": 410},
            {"path": "/own", "auth": {**AUTH, "realm": "Own"}}, {"path": "/once", "rate": "1/h"},
            {"path": "/leak", "error_pages": {"401": "/other.html"}},
            {"path": "/other.html", "allow": []}]})
    assert "www-authenticate" in client.get("/").headers
    for path, headers, body in (
            ("/", {}, "page 401"), ("/own", {}, "page 401"),
            ("/once", {}, "page 401"), ("/once", {}, "page 429"),
            ("/", forwarded("192.0.2.1"), "page 403"), ("/gone", ANN, "page 404"),
            ("/open/gone", {}, "404 Not Found\n"), ("/open/old", {}, "410 Gone\n"),
            ("/%00", {}, "400 Bad Request\n"), ("/leak", {}, "401 Unauthorized\n")):
        assert client.get(path, headers).body.decode() == body, path
    assert client.get("/404.html").status == 401


def test_a_bad_line_of_a_password_file_is_a_warning_and_admits_nobody(baton, users):
    write(users, "".join([
        entry("ann", "pw"), entry("ann", "other"), "bob:!\n", entry("bob", "pw"),
        "des:abJnggxhB/yWI\n", "eve:in-the-clear\n", "# A comment\n", "in-the-clear\n",
        entry("", "pw"), entry("cut", "pw")[:-5] + "\n", entry("zoe", "pw")]))
    server = baton.serve(site={"auth": AUTH})
    check = baton.run("-c", server.config, "-t")
    assert check.returncode == 0
    server.wait_for_error("htpasswd:10")
    for output in (check.stderr, server.stderr()):
        assert re.findall(r"htpasswd:(\d+): ", output) == "2 3 4 5 6 8 9 10".split()
        assert "in-the-clear" not in output
    for name, password, status in (
            ("ann", "pw", 200), ("zoe", "pw", 200), ("ann", "other", 401), ("bob", "!", 401),
            ("bob", "pw", 401), ("des", "password", 401), ("eve", "in-the-clear", 401),
            ("", "pw", 401), ("cut", "pw", 401)):
        assert server.get("/", login(name, password)).status == status, name
