"""The types of files by their names, and the caching that they get by default."""

import gzip
import re
from pathlib import Path

import pytest

from harness.system import write

TEXT = "text/plain; charset=utf-8"
GZIP = {"Accept-Encoding": "gzip, br"}


def test_names_that_sites_and_mirrors_have(client, root):
    types = {
        "apple-app-site-association": "application/json", "SHA256SUMS": TEXT, "a.iso.sha256": TEXT,
        "LICENSE": TEXT, "a.srt": TEXT, "a.jsonl": "application/jsonl",
        "a.ipynb": "application/x-ipynb+json", "a.gpx": "application/gpx+xml",
        "a.kml": "application/vnd.google-earth.kml+xml", "a.xpi": "application/x-xpinstall",
        "a.usdz": "model/vnd.usdz+zip", "a.m3u": "audio/mpegurl",
        "w.js?ver=1": "text/javascript; charset=utf-8", "f.woff2?v=4.7.0": "font/woff2",
        # The name's own extension wins, or an upload that passed as an image could be a page.
        "a.html?.png": "image/png", "install": "application/octet-stream",
        "a.license": "application/octet-stream"}
    for name in types:
        write(root / name, "x")
    assert {name: client.get("/" + name.replace("?", "%3F")).headers["content-type"]
            for name in types} == types


@pytest.mark.parametrize("table", ["/etc/mime.types", "/etc/nginx/mime.types"])
def test_every_extension_that_the_system_or_nginx_knows_has_a_type(server, root, table):
    if not Path(table).exists():
        pytest.skip(f"needs {table}")
    rows = re.findall(r"^\s*(\w+/\S+)[ \t]+([^;\n]+)", Path(table).read_text(), re.MULTILINE)
    names = {f"a.{extension}" for kind, extensions in rows for extension in extensions.split()
             if kind != "application/octet-stream" and re.fullmatch(r"\w+", extension)}
    assert len(names) > 90
    connection = server.connect()
    for name in names:
        write(root / name, "")
    assert {name for name in names
            if connection.get(f"/{name}").headers["content-type"].endswith("octet-stream")} == set()


@pytest.mark.parametrize("headers", [{}, {"Content-Encoding": "gzip"}], ids=["default", "by hand"])
def test_svgz_is_an_image_in_gzip_once(client_for, root, headers):
    packed = gzip.compress(b"<svg/>" * 1000, compresslevel=0)
    write(root / "a.SVGZ", packed)
    client = client_for(site={"route": [{"path": "/*.SVGZ", "headers": headers}]})
    for asked, body in (({}, packed), (GZIP, packed), ({"Range": "bytes=2-"}, packed[2:])):
        response = client.get("/a.SVGZ", asked)
        assert response.body == body
        assert response.headers["content-type"] == "image/svg+xml"
        assert response.headers["content-encoding"] == "gzip"


def test_every_file_is_revalidated(client_for, root):
    write(root / "d" / "a.js", "a;" * 1000)
    client = client_for(site={"listing": True, "route": [{"path": "/old", "redirect": "/"}]})
    tag = client.get("/d/a.js").headers["etag"]
    for headers in ({}, GZIP, {"Range": "bytes=0-1"}, {"Range": "bytes=0-1,5-6"},
                    {"If-None-Match": tag}):
        assert client.get("/d/a.js", headers).headers["cache-control"] == "no-cache", headers
    for path in ("/", "/f.txt", "/d/"):
        response = client.get(path, {"Accept": "application/json"})
        assert response.headers["cache-control"] == "no-cache", path
    assert "cache-control" not in client.get("/old").headers


@pytest.mark.parametrize("headers, expected", [
    ({"cache-control": "max-age=60"}, "max-age=60"),
    ({"Cache-Control": ""}, None),
    ({"Expires": "Thu, 31 Dec 2037 23:55:55 GMT"}, None),
    ({"CDN-Cache-Control": "max-age=60"}, "no-cache"),
])
def test_a_caching_header_for_browsers_replaces_the_default(baton, headers, expected):
    server = baton.serve(site={"headers": headers})
    assert server.get("/f.txt").headers.get("cache-control") == expected
