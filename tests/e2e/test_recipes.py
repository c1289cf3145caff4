"""Runs each config in docs/recipes.md, and checks what the page says of it."""

import json
import re
import signal
from pathlib import Path

import pytest

from harness.codings import get_encoded
from harness.passwords import entry, login
from harness.status import status_listener, status_page
from harness.system import relink, wait_for, write

TEXT = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
RECIPES = dict(re.findall(r"^## (.+?)\n.*?```toml\n(.*?)```", TEXT, re.MULTILINE | re.DOTALL))
PAGE = {"Accept": "text/html"}


@pytest.fixture
def cook(client_for, baton):
    def start(title):
        status = status_listener()
        config = re.sub(r"(?m)^listen = \[.*", 'listen = ["127.0.0.1:0"]', RECIPES[title])
        config = config.replace("127.0.0.1:9090", status["listen"])
        client = client_for(raw=f'user = "{baton.user}"\nworkers = 1\n{config}')
        client.server.settings["status"] = status
        return client
    return start


def test_every_recipe_is_tested():
    assert set(RECIPES) == set(re.findall(r'cook\("(.+)"\)$', Path(__file__).read_text(), re.M))


def test_single_page_app(cook, folder):
    for release in "12":
        write(folder / release / "index.html", release * 1000)
        write(folder / release / "assets" / f"{release}.js", release)
    relink(folder / "current", "1")
    client = cook("Single-page app")
    page = client.get("/users/7", PAGE)
    assert (page.body, page.headers["cache-control"]) == (b"1" * 1000, "no-cache")
    assert get_encoded(client, "/", {"Accept-Encoding": "br"}).headers["content-encoding"] == "br"
    assert "immutable" in client.get("/assets/1.js").headers["cache-control"]
    missing = client.get("/assets/2.js")
    assert (missing.status, missing.headers["cache-control"]) == (404, "no-store")
    relink(folder / "current", "2")
    again = client.get("/users/7", {**PAGE, "If-None-Match": page.headers["etag"]})
    assert again.body == b"2" * 1000


def test_docs_site(cook, root):
    write(root / "guide" / "install.html", "install")
    write(root / "404.html", "lost")
    client = cook("Docs site")
    assert client.get("/guide/install").body == b"install"
    assert (client.get("/x").status, client.get("/x").body) == (404, b"lost")
    assert client.get("/manual/install?v=2").headers["location"] == "/guide/install?v=2"


def test_download_mirror(cook, folder):
    write(folder / "mirror" / "a.iso", "0123456789")
    write(folder / "mirror" / "staff" / "b.iso", "b")
    write(folder / "htpasswd", entry("ann", "pw"))
    client = cook("Download mirror")
    assert b'href="a.iso"' in client.get("/", PAGE).body
    listing = json.loads(client.get("/", {"Accept": "application/json"}).body)
    assert [item["name"] for item in listing] == ["a.iso"]
    assert client.get("/a.iso", {"Range": "bytes=7-"}).body == b"789"
    assert client.get("/staff/b.iso", login("ann", "pw")).body == b"b"
    assert {client.get("/staff/b.iso").status for _ in range(100)} == {401, 429}


def test_maintenance_page(cook, root):
    write(root / "maintenance" / "index.html", "back soon")
    write(root / "maintenance" / "style.css", "style")
    write(root / ".well-known" / "acme-challenge" / "token", "proof")
    client = cook("Maintenance page")
    page = client.get("/f.txt")
    assert (page.status, page.body, page.headers["retry-after"]) == (503, b"back soon", "3600")
    assert client.get("/maintenance/style.css").body == b"style"
    assert client.get("/.well-known/acme-challenge/token").body == b"proof"


def test_several_domains(cook, folder):
    for name in ("example.com", "example.org"):
        write(folder / name / "index.html", name)
    client = cook("Several domains")
    assert client.get("/", {"Host": "example.com"}).body == b"example.com"
    assert client.get("/", {"Host": "a.example.org"}).body == b"example.org"
    moved = client.get("/a?b", {"Host": "www.example.com"})
    assert moved.headers["location"] == "http://example.com:8080/a?b"
    assert client.get("/", {"Host": "example.net"}).status == 421


def test_behind_a_proxy(cook, root):
    write(root / "internal" / "a", "a")
    client = cook("Behind a proxy")
    server = client.server
    for chain, status in (("10.1.2.3", 200), ("10.1.2.3, 192.0.2.1", 403)):
        assert client.get("/internal/a", {"X-Forwarded-For": chain}).status == status
    wait_for(lambda: '"client":"10.1.2.3"' in server.stdout(), "the access log")
    assert status_page(server, "/readyz").status == 200
    server.signal(signal.SIGTERM)
    wait_for(lambda: status_page(server, "/readyz").status == 503, "readiness to fail")
    assert client.get("/f.txt").body == b"first"
    server.signal(signal.SIGTERM)
    server.wait()
