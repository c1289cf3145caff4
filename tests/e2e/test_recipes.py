"""Runs each config in docs/recipes.md, and checks what the page says of it."""

import base64
import gzip
import json
import re
import signal
import subprocess
from hashlib import sha1
from pathlib import Path

import brotli
import pytest

from harness import tls
from harness.backends import reply
from harness.browser import chromium, report
from harness.certificates import Pair
from harness.codings import get_encoded
from harness.config import to_toml
from harness.passwords import entry, login
from harness.pebble import Pebble
from harness.status import status_listener, status_page
from harness.system import free_port, needs, relink, wait_for, write

TEXT = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
RECIPES = dict(re.findall(r"^## (.+?)\n.*?```toml\n(.*?)```", TEXT, re.MULTILINE | re.DOTALL))
PAGE = {"Accept": "text/html"}
# Grey squares, 2, 4 and 6 pixels wide.
PNG = ("iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAADklEQVR4nGNoAAMGCAUAKg4GARWeQtcAAAAASUVO"
       "RK5CYII=")
WEBP = "UklGRh4AAABXRUJQVlA4TBEAAAAvA8AAAAdQwAIWsP+BiOh/AAA="
AVIF = ("AAAAIGZ0eXBhdmlmAAAAAGF2aWZtaWYxbWlhZk1BMUEAAADybWV0YQAAAAAAAAAoaGRscgAAAAAAAAAAcGljdAAA"
        "AAAAAAAAAAAAAGxpYmF2aWYAAAAADnBpdG0AAAAAAAEAAAAeaWxvYwAAAABEAAABAAEAAAABAAABGgAAABcAAAAo"
        "aWluZgAAAAAAAQAAABppbmZlAgAAAAABAABhdjAxQ29sb3IAAAAAamlwcnAAAABLaXBjbwAAABRpc3BlAAAAAAAA"
        "AAYAAAAGAAAAEHBpeGkAAAAAAwgICAAAAAxhdjFDgSAAAAAAABNjb2xybmNseAABAA0ABoAAAAAXaXBtYQAAAAAA"
        "AAABAAEEAQKDBAAAAB9tZGF0EgAKCDgIrWEBDQaQMgkWQAYYYYQABUg=")
one_protocol = pytest.mark.parametrize("protocol", ["http1"])


@pytest.fixture
def cook(client_for, baton, backend):
    def start(title):
        status = status_listener()
        config = re.sub(r"(?m)^listen = \[.*", 'listen = ["127.0.0.1:0"]', RECIPES[title])
        config = config.replace("127.0.0.1:9090", status["listen"])
        config = config.replace("http://127.0.0.1:3000", backend.url)
        client = client_for(raw=f'user = "{baton.user}"\nworkers = 1\n{config}')
        client.server.settings["status"] = status
        return client
    return start


APP_WITH_API = """<script type="module">
    const sent = await fetch('/api/upload', { method: 'POST', body: new Uint8Array(3_000_000) });
    const event = await new Promise((got) => new EventSource('/api/events').onmessage = got);
    event.target.close();
    const socket = new WebSocket(`wss://${location.host}/api/socket`);
    socket.onopen = () => socket.send('ping');
    const message = await new Promise((resolve) => socket.onmessage = resolve);
    fetch(`/report?${await sent.text()},${event.data},${message.data}`);
</script>"""


@pytest.mark.slow
@needs("chromium")
@pytest.mark.parametrize("protocol", ["http2"])
def test_an_app_with_its_api(cook, backend, folder):
    write(folder / "current" / "index.html", APP_WITH_API)
    client = cook("An app with its API")
    with chromium(client.server, client.server.tls_url("/a/deep/link")):
        upload = backend.take_request()
        upload.send(reply(b"%d" % len(upload.read_body(upload.asked.headers)), "Connection: close"))
        backend.take_request().send(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: news\n\n")
        socket = backend.take_request()
        key = socket.asked.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(sha1(key.encode()).digest())
        socket.send(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                    b"Sec-WebSocket-Accept: %s\r\n\r\n" % proof)
        assert socket.read(10).startswith(b"\x81\x84")
        socket.send(b"\x81\x04pong")
        assert report(client.server) == "3000000,news,pong"
    assert "POST /api/upload HTTP/2.0" in client.server.stdout()


def test_every_recipe_is_tested():
    used = re.findall(r'(?:cook\(|RECIPES\[)"(.+?)"[)\]]', Path(__file__).read_text())
    assert set(RECIPES) == set(used)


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


def test_a_site_built_for_netlify(cook, folder):
    for name, content in {"_redirects": "/old/* /guide/:splat 302", "guide/a.html": "a",
                          "_headers": "/guide/*\n  X-A: 1", "404.html": "lost"}.items():
        write(folder / "dist" / name, content)
    client = cook("A site built for Netlify")
    page = client.get(client.get("/old/a").headers["location"])
    assert (page.body, page.headers["x-a"]) == (b"a", "1")
    assert (client.get("/_headers").status, client.get("/_headers").body) == (404, b"lost")


@one_protocol
def test_blog_with_old_urls(cook):
    client = cook("Blog with old URLs")
    for old, new in (("/2019/05/hello.html", "/posts/2019-hello/"),
                     ("/2019/05/17/hello/", "/posts/2019-hello/"),
                     ("/Category/cats/page/2", "/tags/cats/")):
        assert (client.get(old).status, client.get(old).headers["location"]) == (301, new)


def show(root, server, script):
    """What `script` returns in Chromium."""
    write(root / "index.html", f"""<script type="module">
        fetch('/report?' + await (async () => {{ {script} }})().catch(e => e.name));</script>""")
    with chromium(server, server.url("/")):
        return report(server)


@pytest.mark.slow
@needs("chromium")
@one_protocol
def test_avif_and_webp(cook, root):
    """Each format has its own width, which shows what Chromium has decoded."""
    for name, image in (("a.png", PNG), ("a.avif", AVIF), ("a.webp", WEBP), ("b.png", PNG),
                        ("b.png.webp", WEBP), ("c.png", PNG)):
        write(root / name, base64.b64decode(image))
    client = cook("AVIF and WebP")
    assert show(root, client.server, """
        return Promise.all([...'abc'].map(async name => {
            const image = Object.assign(new Image(), { src: name + '.png' });
            await image.decode();
            return image.naturalWidth;
        }));""") == "6,4,2"
    assert client.get("/a.png").body == base64.b64decode(PNG)


@pytest.mark.slow
@needs("chromium")
@one_protocol
def test_unity_build(cook, root):
    write(root / "Build" / "game.js.gz", gzip.compress(b"export const name = 'game';"))
    write(root / "Build" / "game.data.gz", gzip.compress(b"data"))
    write(root / "Build" / "game.wasm.br", brotli.compress(b"\0asm\1\0\0\0"))
    client = cook("Unity build")
    assert show(root, client.server, """
        await WebAssembly.compileStreaming(fetch('/Build/game.wasm.br'));
        const data = await fetch('/Build/game.data.gz');
        return [(await import('/Build/game.js.gz')).name, await data.text()];""") == "game,data"


@one_protocol
def test_cors(cook, root):
    write(root / "fonts" / "a.woff2", "font")
    write(root / "data" / "a.bin", "data")
    client = cook("CORS")
    allowed, app = "access-control-allow-origin", "https://app.example.com"
    assert client.get("/fonts/a.woff2").headers[allowed] == "*"
    preflight = client.request("OPTIONS", "/data/a.bin", {"Origin": app})
    assert (preflight.status, preflight.headers[allowed]) == (204, app)
    assert client.get("/data/a.bin", {"Origin": app}).headers[allowed] == app
    other = client.get("/data/a.bin", {"Origin": app + ".test"}).headers
    assert allowed not in other and "Origin" in other["vary"]


@needs("pebble")
@needs("lego")
@pytest.mark.slow
def test_a_folder_for_each_tenant(baton, folder):
    pebble, port = Pebble(folder / "ca"), free_port()
    config = RECIPES["A folder for each tenant"].replace(":443", f"127.0.0.1:{port}")
    config = config.replace('":80"', f'"127.0.0.1:{pebble.http_port}"')
    config = re.sub("email = .*\n", to_toml(pebble.settings), config)
    (folder / "sites").mkdir()
    with pebble.running():
        server = baton.serve(f'user = "{baton.user}"\nworkers = 1\n{config}')
        server.tls_port = port
        write(folder / "sites" / "ann.example" / "_redirects", "/ /ann")
        ann = server.connect_tls("ann.example", tls=tls.context(trust=Pair(pebble.root(), None)))
    assert ann.get("/", {"Host": "ann.example"}).headers["location"] == "/ann"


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


@one_protocol
@needs("goaccess")
def test_goaccess_reads_the_log_of_one_site(cook, folder):
    for site in ("blog", "shop"):
        write(folder / site / "index.html", site)
    (folder / "logs").mkdir()
    client = cook("Statistics for each site")
    for site, path in [("blog", "/"), ("blog", "/gone"), ("blog", "/ping"), ("shop", "/")]:
        client.get(path, {"Host": f"{site}.example.com"})
    client.server.quit()
    command = re.search(r"(?m)^goaccess .*", TEXT)[0].replace(".html", ".json")
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True, timeout=60)
    totals = json.loads((folder / "report.json").read_text())["general"]
    assert (totals["valid_requests"], totals["failed_requests"]) == (2, 0)
