"""Includes, environment values, errors in sites and routes, and -T for all of them."""

import re

import pytest

from harness.passwords import entry
from harness.system import CALLER, write

SITE = '[[site]]\nlisten = "127.0.0.1:0"\nroot = "public"\n'
TOP = f'user = "{CALLER}"\nworkers = 1\n'


def positions(baton, text):
    result = baton.run("-c", baton.configure(text), "-t")
    assert result.returncode == 1, result.output
    return re.findall(r"([\w.]+:\d+:\d+): error: ", result.stderr)


def test_included_sites_have_their_own_folder_and_follow_a_reload(baton, folder):
    write(folder / "sites" / "public" / "f.txt", "included")
    server = baton.serve(TOP + 'include = ["sites/*.toml"]\n' + SITE)
    assert server.get("/f.txt", {"Host": "a.test"}).body == b"first"
    write(folder / "sites" / "a.toml", SITE + 'hosts = "a.test"')
    server.must("reload")
    assert server.get("/f.txt", {"Host": "a.test"}).body == b"included"


def test_environment_values(baton):
    server = baton.serve(launch={"env": {"SITE_ROOT": "public", "WORD": 'a"${B}', "EMPTY": ""}},
                         site={"root": "${SITE_ROOT}", "headers": {
                             "X-A": "${WORD} ${NOT_SET_HERE:-b} ${EMPTY:-c} $${D} $E"}})
    server.must("reload")
    assert server.get("/f.txt").headers["x-a"] == 'a"${B} b c ${D} $E'


# The error is expected where ^ stands.
@pytest.mark.parametrize("text", [
    r'headers = { X-A = ^"a\r\nX-B: b" }',
    'allow = ["10.0.0.0/8", ^"10.0.0.0/33"]',
    'hosts = ^"https://a.test"',
    'index = ^"${NOT_SET_HERE}"',
    'rate = ^"fast"',
    'hosts = ^"bücher.test/a"',
    'hosts = ^"-ü.test"',
    'spa = ^"200.html"',
    'spa = ^"/../200.html"',
    'status = ^true',
    'redirect = "/a"\nstatus = ^false',
    'redirect = ^"https://{rest}"',
    'auth = { users = ^"missing" }',
    'error_pages = { 404 = ^"../404.html" }',
    '[[site.route]]\npath = ^"/*.{js,css}"',
    '[[site.route]]\npath = ["/a", ^"/a**"]',
    '[[site.route]]\npath = "/a/**"\nroot = ^"missing"',
    'hosts = "a.test"\n' + SITE + 'hosts = ["b.test", ^"A.test."]',
])
def test_a_bad_setting_has_a_position(baton, text):
    before, after = (TOP + SITE + text).split("^")
    lines = before.split("\n")
    assert positions(baton, before + after) == [f"baton.toml:{len(lines)}:{len(lines[-1]) + 1}"]


@pytest.mark.parametrize("text, place", [
    ('\ninclude = "baton.toml"', "more.toml:2:11"),
    ('include = "missing.toml"', "more.toml:1:11"),
    ("workers = 2", "more.toml:1:1"),
], ids=["loop", "missing", "not a site"])
def test_an_error_in_an_included_file_names_that_file(baton, folder, text, place):
    write(folder / "more.toml", text)
    assert positions(baton, TOP + 'include = "more.toml"\n' + SITE) == [place]


EVERYTHING = r"""
include = "sites/*.toml"
trusted_proxies = ["10.0.0.0/8", "unix"]
media_types = { gpx = "application/gpx+xml" }
log = { format = "json" }
status = { listen = "unix:status.sock" }

[[site]]
listen = "127.0.0.1:0"
root = "public"
error_pages = { 404 = "/f.txt" }
headers = { X-A = "$${LITERAL} \"${NOT_SET_HERE:-x}\"", X-Content-Type-Options = "" }
route = [
  { path = ['/a\{b', "/staff/**"], auth = { users = "htpasswd" }, rate = "20/s" },
  { path = "/staff/open", auth = false, allow = [] },
  { path = "/old/**", redirect = "/{rest}", status = 301 },
  { type = "text/*", headers = { X-B = "b" } },
]
"""


def test_the_effective_config_loads_again_from_elsewhere(baton, folder):
    write(folder / "htpasswd", entry("ann", "pw"))
    write(folder / "sites" / "public" / "f.txt", "included")
    write(folder / "sites" / "a.toml", SITE + 'hosts = "a.test"')
    first = baton.run("-c", baton.configure(TOP + EVERYTHING), "-T")
    assert first.returncode == 0 and "{SHA}" not in first.stdout
    copy = write(folder / "elsewhere" / "copy.toml", first.stdout)
    assert baton.run("-c", copy, "-T").stdout == first.stdout
    server = baton.serve(first.stdout.replace(f"unix:{folder}/status.sock", "127.0.0.1:0"),
                         path=copy)
    assert server.get("/f.txt", {"Host": "a.test"}).body == b"included"
    assert server.get("/f.txt").headers["x-a"] == '${LITERAL} "x"'
    statuses = [server.get(path).status for path in ("/a%7Bb", "/staff/open", "/old/x")]
    assert statuses == [401, 403, 301]
