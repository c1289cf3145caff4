"""What a backend is asked: paths, fields, bodies, and who gets that far."""

import json
import subprocess

import pytest

from harness.backends import chunk, digest, echoed, reply
from harness.outcomes import check
from harness.passwords import entry, login
from harness.system import DEADLINE, KIB, MIB, noise, replace, wait_for, write
from harness.wire import request
from rig.http2 import frames


def api(backend, **settings):
    return {"route": [{"path": "/api/**", "proxy": backend.url, **settings}]}


def test_a_route_is_forwarded_and_the_rest_is_files(client_for, echo):
    client = client_for(site={**api(echo), "try": ["{path}", "/index.html"]})
    for method in "GET", "POST", "DELETE", "OPTIONS", "PROPFIND":
        asked = echoed(client.request(method, "/api/items?a=%20&b"))
        assert (asked["method"], asked["target"]) == (method, "/api/items?a=%20&b")
    assert int(client.request("HEAD", "/api").headers["content-length"]) > 0
    check(client, {"/f.txt": "first", "/apix": "<h1>home</h1>"})
    assert echo.connections == 1


def test_any_method_in_upper_case_is_forwarded_and_an_unknown_one_gets_no_file(client_for, echo):
    client = client_for(site={"route": [
        {"path": "/api/**", "proxy": echo.url}, {"path": "/api/closed", "allow": []},
        {"path": "/old", "redirect": "/new", "status": 308}]})
    for method in "QUERY", "VERSION-CONTROL", "FROB":
        assert echoed(client.request(method, "/api"))["method"] == method
    for method, path in (("FROB", "/f.txt"), ("get", "/f.txt"), ("get", "/api"), ("Head", "/api"),
                         ("connect", "/api"), ("FROB", "/a%00")):
        assert client.request(method, path).status == 501
    for method, path, status in (("FROB", "/api/closed", 403), ("FROB", "/old", 308),
                                 ("PRI", "/api", 405)):
        assert client.request(method, path).status == status
    assert len(echo.asked) == 3


def test_beside_try_a_file_comes_first_and_a_root_or_false_undoes_it(baton, echo, root):
    server = baton.serve(site={"route": [
        {"path": "/**", "try": ["{path}"], "proxy": echo.url},
        {"path": "/own/**", "root": root}, {"path": "/off/**", "proxy": False}]})
    check(server, {"/f.txt": "first", "/own/f.txt": "first", "/own/no": 404, "/off/no": 404})
    assert echoed(server.get("/missing"))["target"] == "/missing"
    assert echoed(server.connect().request("POST", "/f.txt"))["method"] == "POST"


def test_nothing_leads_to_a_file_at_a_path_that_only_the_backend_answers(baton, echo, root):
    for name in "index.php", "page.php.html", "502.php":
        write(root / "app" / name, "<?php")
    (root / "link.txt").symlink_to("app/index.php")
    server = baton.serve(site={"index": ["index.php"], "route": [
        {"regex": r"\.php", "proxy": echo.url},
        {"path": "/blog/**", "try": ["{path}", "/app/index.php"]},
        {"path": "/spa/**", "spa": "/app/page.php.html"},
        {"path": "/down", "proxy": "http://127.0.0.1:1", "error_pages": {"502": "/app/502.php"}}]})
    check(server, dict.fromkeys(["/app/", "/blog/a", "/spa/a", "/link.txt"], 404))
    assert echoed(server.get("/app/index.php"))["target"] == "/app/index.php"
    assert server.get("/down").body == b"<?php"


def test_a_fixed_path_for_many_requests_gets_a_warning(baton):
    config = write(baton.folder / "fixed.toml", """[[site]]\nstatus = 404
        [[site.route]]\npath = "/api/**"\nproxy = "http://127.0.0.1:1/v1/" """)
    assert "write /v1/{rest}" in baton.run("-t", "-c", config).output


def test_the_backend_gets_the_path_that_the_guards_saw(client_for, echo):
    client = client_for(site={"root": None, "proxy": echo.url, "route": [
        {"path": "/old/**", "rewrite": "/new/{rest}"},
        {"path": "/v/**", "proxy": echo.url + "/v1/{rest}"},
        {"path": "/u{name}", "proxy": echo.url + "/users/{name}"}]})
    for path, target in {
            "/a/../b/./c": "/b/c", "//evil.test/a//b/": "/evil.test/a/b/", "/a/%2e%2E/b": "/b",
            "/a%2Bb+c/%40x;v=1": "/a%2Bb+c/%40x;v=1", "/a%2Fb": "/a%2Fb", "/a\\b": "/a%5Cb",
            "/a%0d%0aX:1": "/a%0d%0aX:1", "/old/a%20b?q": "/new/a%20b?q", "/v": "/v1/",
            "/v/a%3Fb/?q=1": "/v1/a%3Fb/?q=1", "/u%3F%0a": "/users/%3F%0A"}.items():
        assert echoed(client.get(path))["target"] == target
    check(client, dict.fromkeys(["/a/..;/b", "/a/..%2Fb", "/a/..\\b", "/a/%2e.%5cb", "/u.."], 400))


def test_no_spelling_that_a_backend_may_accept_passes_a_guard(client_for, echo, folder, root):
    write(root / "_headers", "/api/ruled/*\n  Basic-Auth: ann:pw")
    users = write(folder / "users", entry("ann", "pw"))
    client = client_for(site={"rule_files": True, "route": [
        {"path": "/**", "proxy": echo.url},
        {"path": ["/api/admin/**", "/.well-known*/**"], "auth": {"users": users}},
        {"path": "/api/one", "allow": []}]})
    check(client, {**dict.fromkeys([
        "/api/admin", "/api/ADMIN/x", "/api//admin/x", "/api/%61dmin/x", "/api/admin%2Fx",
        "/api/admin;a=1/x", "/api\\admin/x", "/api;a/admin%2fx", "/api/Ruled/x"], 401),
        "/api/one/": 403, "/.well-known/acme-challenge/token": 404})
    assert client.request("OPTIONS", "/api/admin/x").status == 204
    assert echo.asked == []
    assert echoed(client.get("/api/admin/x", login("ann", "pw")))["target"] == "/api/admin/x"


def test_a_forwarded_request_counts_once_under_a_rate(baton, echo):
    server = baton.serve(site=api(echo, rate="2/h"))
    assert [server.get("/api").status for _ in range(3)] == [200, 200, 429]


@pytest.mark.parametrize("reloads", [False, True])
def test_a_client_that_loses_its_password_still_hears_what_the_backend_did(
        baton, backend, folder, reloads):
    users = write(folder / "users", entry("ann", "pw"))
    site = api(backend, headers={"X-Rules": "first"})
    server = baton.serve(site={**site, "auth": {"users": users}})
    client = server.connect()
    client.send(request("/api/pay", login("ann", "pw"), method="POST"))
    call = backend.take_request()
    replace(users, entry("bob", "pw"))
    wait_for(lambda: server.get("/f.txt", login("ann", "pw")).status == 401, "the new users")
    if reloads:
        server.reload(site=api(backend, headers={"X-Rules": "second"}))
    call.send(reply(b"paid"))
    response = client.read_response()
    assert (response.status, response.body, response.headers["x-rules"]) == (200, b"paid", "first")


FORGED = {"X-Forwarded-For": "10.9.9.9", "X-Forwarded-Proto": "https", "X-Forwarded-Host": "x.test",
          "X-Forwarded-Port": "1", "Forwarded": "for=1.1.1.1", "X-Real-IP": "1.1.1.1",
          "X_Forwarded_For": "1.1.1.1", "X-Original-URL": "/admin", "Proxy": "http://x.test"}


def test_a_strangers_forwarding_fields_are_dropped(client_for, echo, protocol):
    client = client_for(site=api(echo))
    sent = {"Host": "localhost:81", "Accept": "a/b", "X-Own": "1", "my_own": "2", "Cookie": "a=1"}
    assert echoed(client.get("/api", {**sent, **FORGED}))["headers"] == {
        **{name.lower(): value for name, value in sent.items()},
        "x-forwarded-for": "127.0.0.1", "x-forwarded-host": "localhost:81",
        "x-forwarded-proto": "http" if protocol == "http1" else "https"}


def test_a_trusted_proxy_is_believed(baton, echo):
    server = baton.serve(trusted_proxies=["127.0.0.1"], site=api(echo))
    headers = echoed(server.get("/api", FORGED))["headers"]
    assert [headers[f"x-forwarded-{name}"] for name in ("for", "proto", "port")] == [
        "10.9.9.9", "https", "1"]
    assert "x_forwarded_for" not in headers


def test_hop_by_hop_fields_go_no_further(baton, echo):
    server = baton.serve(site=api(echo))
    headers = echoed(server.get("/api", {
        "Connection": "X-Secret, Upgrade, Host, X-Forwarded-For", "X-Secret": "1", "TE": "trailers",
        "Upgrade": "h2c", "HTTP2-Settings": "", "Keep-Alive": "1", "Transfer_Encoding": "chunked",
        "Proxy-Authorization": "x"}))["headers"]
    assert set(headers) == {"host", "x-forwarded-for", "x-forwarded-proto", "x-forwarded-host"}


def test_the_config_can_read_connection_and_upgrade(baton, echo):
    server = baton.serve(site={"route": [
        {"path": "/api/**", "proxy": echo.url, "proxy_headers": {"X-Was": "{header.Connection}"}},
        {"header": {"Upgrade": "^h2c$"}, "status": 418}]})
    assert echoed(server.get("/api", {"Connection": "a, b"}))["headers"]["x-was"] == "a, b"
    assert server.get("/api", {"Upgrade": "h2c"}).status == 418


def test_each_of_many_fields_that_connection_names_is_dropped(baton, echo):
    server = baton.serve(site=api(echo))
    names = [f"f{n}" for n in range(2000)]
    headers = echoed(server.get("/api", {
        **dict.fromkeys(names, "1"), "Connection": " , ".join(names[::2]).upper()}))["headers"]
    assert [name for name in headers if name.startswith("f")] == names[1::2]


def test_proxy_headers_add_replace_and_remove(baton, echo, folder):
    server = baton.serve(site={
        "proxy_headers": {"X-Real-IP": "{client}", "X-User": "{user}", "Cookie": "", "X-A": "site"},
        "route": [{"path": "/api/**", "proxy": echo.url,
                   "proxy_headers": {"Host": "app.test", "x-a": "{scheme} {header.x-b}"}},
                  {"path": "/api/in", "auth": {"users": write(folder / "u", entry("ann", "p"))}}]})
    headers = echoed(server.get("/api", {"Cookie": "a=1", "X_User": "eve", "X-B": "b"}))["headers"]
    assert [headers.get(name) for name in ("x-real-ip", "host", "x-a", "cookie", "x_user")] == [
        "127.0.0.1", "app.test", "http b", None, None]
    assert echoed(server.get("/api/in", login("ann", "p")))["headers"]["x-user"] == "ann"


def test_http2_cookies_are_joined_and_a_body_cannot_outgrow_its_length(baton, backend):
    connection = baton.serve_tls(site=api(backend)).connect_http2()
    block = connection.header_block("/api", {"content-length": 2}, "POST")
    stream = connection.put_block(connection.new_stream(), block + connection.encoder.encode(
        [("cookie", "a=1"), ("cookie", "b=2")]), end=False)
    call = backend.take_request()
    assert call.asked.headers["cookie"] == "a=1; b=2"
    connection.put(frames.DataFrame(stream.id, b"ab" + request("/admin")))
    assert call.read_to_end(allow_reset=True) == b""
    connection.until(lambda: stream.reset is not None)


@pytest.mark.parametrize("flags", [[], ["-H", "Transfer-Encoding: chunked"]], ids=["sized", "open"])
@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_curl_uploads_with_expect_and_no_setting(baton, echo, folder, version, flags):
    server = baton.serve_tls(site=api(echo))
    body = noise(6 * MIB)
    done = subprocess.run(
        ["curl", "-skv", version, *flags, "-H", "Expect: 100-continue", "--expect100-timeout", "99",
         "-T", write(folder / "body", body), server.tls_url("/api/up")],
        capture_output=True, timeout=DEADLINE, check=True)
    asked = json.loads(done.stdout)
    assert (asked["body"], "expect" in asked["headers"]) == (digest(body), False)


def test_bodies_are_framed_anew_and_pipelined_requests_stay_apart(baton, echo):
    connection = baton.serve(site=api(echo)).connect()
    hidden = request("/api/smuggled")
    connection.send(
        request("/f.txt") + request("/api/1", {"Content-Length": len(hidden)}, "POST") + hidden +
        request("/api/2", {"Transfer-Encoding": "chunked"}, "POST") + b"1;x=y\r\na\r\n" +
        chunk(hidden) + b"0\r\nX-Trailer: 1\r\n\r\n" + request("/f.txt") + request("/api/3"))
    replies = [connection.read_response() for _ in range(5)]
    assert replies[0].body == replies[3].body == b"first"
    assert [echoed(replies[i])["body"] for i in (1, 2)] == [digest(hidden), digest(b"a" + hidden)]
    assert [asked.target for asked in echo.asked] == ["/api/1", "/api/2", "/api/3"]


def test_a_get_with_a_body_gets_a_connection_of_its_own(baton, echo):
    connection = baton.serve(site=api(echo)).connect()
    connection.send(request("/api", {"Content-Length": 1}) + b"x" + request("/api"))
    assert echoed(connection.read_response())["headers"]["connection"] == "close"
    assert (connection.read_response().status, echo.connections) == (200, 2)


@pytest.mark.parametrize("rest, status", [
    (b"zz\r\n", 400), (b"1\r\nab\r\n0\r\n\r\n", 400), (chunk(bytes(2 * KIB)) + chunk(b""), 413)],
    ids=["size", "end", "large"])
def test_a_bad_or_large_body_never_looks_whole_to_the_backend(baton, backend, rest, status):
    connection = baton.serve(site=api(backend, max_body="1KiB")).connect()
    connection.send(request("/api", {"Transfer-Encoding": "chunked"}, "POST") + chunk(b"a"))
    call = backend.take_request()
    assert call.read_chunk() == b"a"
    connection.send(rest)
    assert connection.read_response().status == status
    assert call.read_to_end(allow_reset=True) == b""


def test_what_cannot_be_forwarded_is_refused_before_its_body(baton, backend):
    server = baton.serve(site=api(backend))
    for status, fields in ((413, {"Content-Length": (1 << 30) + 1, "Expect": "100-continue"}),
                           (501, {"Transfer-Encoding": "gzip, chunked"})):
        response = server.connect().request("POST", "/api", fields)
        assert (response.status, response.headers["connection"]) == (status, "close")
    assert not backend.has_caller()


def test_an_early_reply_reaches_a_client_that_is_still_sending(baton, backend):
    connection = baton.serve(site=api(backend)).connect()
    connection.send(request("/api", {"Content-Length": 100 * MIB}, "POST") + bytes(32 * KIB))
    with backend.take_request() as call:
        call.send(reply(b"no", status="403 Forbidden"))
    response = connection.read_response()
    assert (response.status, response.body, response.headers["connection"]) == (403, b"no", "close")


def test_a_proxy_line_of_a_rule_file_answers_502_until_the_config_has_a_proxy(baton, echo, root):
    write(root / "_redirects", f"/api/* {echo.url}/:splat 200!\n/* /index.html 200")
    server = baton.serve(site={"rule_files": True})
    assert [server.connect().request(method, "/api/a").status for method in ("GET", "POST")] == [
        502, 502]
    assert echo.asked == []
    server.reload(site={"rule_files": True, **api(echo)})
    assert echoed(server.get("/api/a"))["target"] == "/api/a"


@pytest.mark.parametrize("setting, cause", [
    ({"proxy": "https://a.test"}, "only plain HTTP"), ({"proxy": "a.test:80"}, "http://HOST:PORT"),
    ({"proxy": "http://{host}:80"}, "one fixed host"), ({"proxy": "http://a:0"}, "one fixed host"),
    ({"proxy": "http://a.test/"}, "a lone /"), ({"proxy": "http://a.test/{x}"}, "{x} is not"),
    ({"proxy": "unix:/run/{host}.sock"}, "no placeholder"),
    ({"proxy_headers": {"Content-Length": "1"}}, "itself"),
    ({"proxy_headers": {"X": "{nope}"}}, "{nope} is not"), ({"max_body": "1"}, "max_body")])
def test_a_wrong_setting_is_explained(baton, setting, cause):
    result = baton.run("-c", baton.configure(site=setting), "-t")
    assert (result.returncode, cause in result.stderr) == (1, True), result.output


def test_the_flag(baton, echo, root):
    server = baton.start(root, "-p", "0", "--user", baton.user, "--proxy", f"/api/={echo.url}",
                         "--proxy", f"/={echo.url}/rest{{path}}")
    targets = [echoed(server.get(path))["target"] for path in ("/api/a", "/b")]
    assert targets == ["/api/a", "/rest/b"]
    check(server, {"/f.txt": "first"})
