"""A real site, a real browser and curl."""

import hashlib
import os
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from harness.browser import chromium, report
from harness.certificates import issue
from harness.server import TCP_CLIENTS
from harness.system import DEADLINE, MIB, needs, noise, relink, replace, write

PYTHON_DOCS = Path("/usr/share/doc/python3/html")

needs_python_docs = pytest.mark.skipif(not PYTHON_DOCS.is_dir(), reason="needs python3-doc")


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


# Release 1 reads a download slowly, abandons and resumes it, and revalidates a file. Once the test
# has deployed, it follows a link to another page, so that the browser's cache decides what runs.
FIRST_RELEASE = """
    const reader = (await fetch('/big.bin', { cache: 'no-store' })).body.getReader();
    const parts = [];
    while (new Blob(parts).size < 1 << 20) {
        parts.push((await reader.read()).value);
        await new Promise(wake => setTimeout(wake, 10));
    }
    await reader.cancel();
    const headers = { Range: `bytes=${new Blob(parts).size}-` };
    parts.push(await (await fetch('/big.bin', { headers, cache: 'no-store' })).arrayBuffer());
    const digest = await crypto.subtle.digest('SHA-256', await new Blob(parts).arrayBuffer());
    for (let i = 0; i < 2; ++i) await (await fetch('/f.txt')).text();
    await fetch(`/downloaded?${new Uint8Array(digest)}`);
    while (!(await fetch('/next.html', { method: 'HEAD' })).ok);
    if (location.pathname == '/') location.assign('/next.html');
"""
MONTH = 30 * 24 * 3600


@pytest.mark.slow
@needs("chromium")
def test_chromium_resumes_revalidates_and_runs_a_replaced_month_old_script(baton, root, protocol):
    page = '<script type="module" src="/main.js"></script>'
    script = "fetch(`/ran${location.pathname}?%d`);"
    content = noise(8 * MIB)
    write(root / "big.bin", content)
    write(root / "index.html", page)
    write(root / "main.js", script % 1 + FIRST_RELEASE, time.time() - MONTH)
    server = baton.serve_tls(http3=protocol == "http3")
    # Chromium caches nothing from a server whose certificate it merely puts up with.
    flags = [f"--ignore-certificate-errors-spki-list={issue().key_hash}",
             *(["--disable-http2"] if protocol == "https" else []),
             *([f"--origin-to-force-quic-on=127.0.0.1:{server.tls_port}"]
               if protocol == "http3" else [])]
    with chromium(server, (server.url if protocol == "http1" else server.tls_url)("/"), flags):
        assert report(server, "/downloaded") == ",".join(map(str, hashlib.sha256(content).digest()))
        replace(root / "main.js", script % 2)
        write(root / "next.html", page)
        assert report(server, "/ran/next.html") == "2"
    version = {"http2": "2.0", "http3": "3.0"}.get(protocol, "1.1")
    assert f'GET /big.bin HTTP/{version}" 206' in server.stdout()
    assert f'GET /f.txt HTTP/{version}" 304' in server.stdout()


def curl(*args):
    return subprocess.run(["curl", "-q", "-fsS", "--noproxy", "*", *args], check=True,
                          stdout=subprocess.PIPE, timeout=DEADLINE).stdout


@needs("curl")
def test_curl_offering_http2_follows_a_redirect_on_one_connection(server, root):
    write(root / "docs" / "index.html", "docs")
    assert curl("--http2", "--location", "--write-out", " %{http_version} %{num_connects}",
                server.url("/docs")) == b"docs 1.1 1"


@needs("h2load")
def test_h2load_gets_every_reply(baton):
    server = baton.serve_tls(log={"access": "off"})
    output = subprocess.run(["h2load", "-n10000", "-c2", "-m200", server.tls_url("/f.txt")],
                            capture_output=True, text=True, timeout=DEADLINE).stdout
    assert "protocol: h2" in output and "10000 succeeded" in output and "10000 2xx" in output


@needs("curl")
@pytest.mark.parametrize("pace", [[], ["--limit-rate", "40M"]], ids=["fast", "slow"])
@pytest.mark.parametrize("protocol", TCP_CLIENTS)
def test_curl_fetches_resumes_and_revalidates(baton, folder, root, big, protocol, pace):
    os.utime(root / "big.bin", (1e9, 1e9))  # The date of a new file validates nothing.
    server = baton.serve_tls()
    version = "2" if protocol == "http2" else "1.1"
    copy, tag = folder / "copy", folder / "tag"

    def fetch(*args):
        return curl(f"--http{version}", "--cacert", server.settings["site"]["certificate"], *pace,
                    "--write-out", "%{http_version} %{http_code}", "--output", copy, *args,
                    (server.url if protocol == "http1" else server.tls_url)("/big.bin")).decode()

    assert fetch("--etag-save", tag) == f"{version} 200"
    assert (copy.read_bytes() == big) is True
    os.truncate(copy, MIB + 1)
    assert fetch("--continue-at", "-", "--remote-time") == f"{version} 206"
    assert (copy.read_bytes() == big) is True
    assert fetch("--time-cond", copy) == fetch("--etag-compare", tag) == f"{version} 304"


@needs("wget")
def test_wget_mirrors_a_listing_with_no_extra_copies(baton, folder, root):
    for name in ("a.txt", "sub/b c.txt"):
        write(root / "d" / name, name)
    server = baton.serve(site={"listing": True})
    copy = folder / "copy"
    subprocess.run(["wget", "--no-config", "--no-proxy", "-q", "-m", "-np", "-nH", "-P", copy,
                    server.url("/d/")], check=True, timeout=DEADLINE)
    assert {str(file.relative_to(copy / "d")) for file in copy.rglob("*") if file.is_file()} == {
        "a.txt", "index.html", "sub/b c.txt", "sub/index.html"}
