"""A real site, a real browser and curl."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from harness.system import DEADLINE, IS_ROOT, MIB, needs, relink, wait_for, write

PYTHON_DOCS = Path("/usr/share/doc/python3.11/html")

needs_python_docs = pytest.mark.skipif(not PYTHON_DOCS.is_dir(), reason="needs python3.11-doc")


def links_out():
    return [file for file in PYTHON_DOCS.rglob("*")
            if not file.resolve().is_relative_to(PYTHON_DOCS.resolve())]


def path_of(file):
    return "/" + quote(str(file.relative_to(PYTHON_DOCS)))


@pytest.mark.slow
@needs_python_docs
@pytest.mark.parametrize("protocol", ["http1", "http2"])
def test_the_python_docs_come_back_byte_for_byte(client_for):
    client = client_for(site={"root": PYTHON_DOCS}, limits={"cache_size": "8MiB"})
    files = sorted(file for file in PYTHON_DOCS.rglob("*") if file.is_file())
    refused = links_out()
    assert len(files) > 1000 and refused
    for file in files:
        response = client.get(path_of(file))
        if file in refused or "/." in path_of(file):
            assert response.status == 404, file
        else:
            assert (response.status, response.body == file.read_bytes()) == (200, True), file
    assert "any" in client.server.wait_for_error("symlinks")


@needs_python_docs
def test_symlinks_any_completes_the_python_docs(client_for):
    client = client_for(site={"root": PYTHON_DOCS, "symlinks": "any"})
    files = links_out()
    assert files
    for file in files:
        assert client.get(path_of(file)).body == file.read_bytes()


# Browsers refuse styles, modules and WebAssembly that come with the wrong media type.
APP = {
    "index.html": """<!doctype html><link rel="stylesheet" href="s.css">
                     <body><script type="module" src="main.mjs"></script>""",
    "s.css": "body { z-index: 7 }",
    "word.js": "export const word = 'é';",
    "empty.wasm": b"\0asm\1\0\0\0",
    "main.mjs": """
        import { word } from './word.js';
        const wasm = await WebAssembly.compileStreaming(fetch('empty.wasm')).then(() => 'ok');
        const range = await fetch('/f.txt', { headers: { Range: 'bytes=1-3' } });
        const style = getComputedStyle(document.body).zIndex;
        fetch('/report?' + new URLSearchParams({ word, wasm, style, range: await range.text() }));
    """,
}


@contextlib.contextmanager
def chromium(server, url):
    command = [
        "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync",
        "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--ignore-certificate-errors", *(["--no-sandbox"] if IS_ROOT else []),
        f"--user-data-dir={server.baton.folder / 'profile'}", url]
    with subprocess.Popen(command, start_new_session=True) as browser:
        try:
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(browser.pid, signal.SIGKILL)


def report(server, path="/report"):
    """The query with which the page asks for `path`."""
    return wait_for(lambda: re.search(rf"GET {path}\?(\S+) ", server.stdout()),
                    "the page to report", timeout=3 * DEADLINE)[1]


@pytest.mark.slow
@needs("chromium")
@pytest.mark.parametrize("version", ["HTTP/1.1", "HTTP/2.0"])
def test_a_page_works_in_chromium(baton, root, version):
    server = baton.serve_tls()
    for name, content in APP.items():
        write(root / "app" / name, content)
    with chromium(server, (server.url if version == "HTTP/1.1" else server.tls_url)("/app")):
        assert report(server) == "word=%C3%A9&wasm=ok&style=7&range=irs"
    assert f"GET /app/main.mjs {version}" in server.stdout()


# Long enough to be compressed. It loads its own address again once release 2 is there.
RELEASE = "// padding\n" * 100 + """
    const missing = await fetch('/assets/gone.js');
    await fetch(`/release${release}?${location.pathname},${missing.status}`);
    while (!(await fetch('/assets/2.js', { method: 'HEAD' })).ok);
    if (release == 1) location.assign(location.href);
"""


@pytest.mark.slow
@needs("chromium")
def test_an_app_on_a_deep_link_follows_a_deploy_in_chromium(baton, folder):
    for n in "12":
        write(folder / n / "index.html", f'<script type="module" src="/assets/{n}.js"></script>', 1)
        write(folder / n / "assets" / f"{n}.js", f"const release = {n};{RELEASE}", 1)
    relink(folder / "current", "1")
    server = baton.serve(site={"root": "current", "spa": True})
    with chromium(server, server.url("/u/j.doe")):
        assert report(server, "/release1") == "/u/j.doe,404"
        relink(folder / "current", "2")
        assert report(server, "/release2") == "/u/j.doe,404"


def curl(*args):
    return subprocess.run(["curl", "-q", "-fsS", "--noproxy", "*", *args], check=True,
                          stdout=subprocess.PIPE, timeout=DEADLINE).stdout


@needs("curl")
def test_curl_resumes_a_download(server, folder, big):
    partial = write(folder / "partial", big[:MIB + 1])
    curl("--continue-at", "-", "--output", partial, server.url("/big.bin"))
    assert partial.read_bytes() == big


@needs("curl")
def test_curl_offering_http2_follows_a_redirect_on_one_connection(server, root):
    write(root / "docs" / "index.html", "docs")
    assert curl("--http2", "--location", "--write-out", " %{http_version} %{num_connects}",
                server.url("/docs")) == b"docs 1.1 1"


@needs("curl")
@pytest.mark.parametrize("version", ["1.1", "2"])
def test_curl_verifies_and_downloads_over_tls(baton, big, version):
    server = baton.serve_tls()
    output = curl(f"--http{version}", "--cacert", server.settings["site"]["certificate"],
                  "--write-out", "%{http_version}", server.tls_url("/big.bin"))
    assert (output == big + version.encode()) is True


@needs("h2load")
def test_h2load_gets_every_reply(baton):
    server = baton.serve_tls(log={"access": "off"})
    output = subprocess.run(["h2load", "-n10000", "-c2", "-m200", server.tls_url("/f.txt")],
                            capture_output=True, text=True, timeout=DEADLINE).stdout
    assert "protocol: h2" in output and "10000 succeeded" in output and "10000 2xx" in output
