"""The manual names everything that exists, and its configs and links work."""

import json
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import pytest

from harness.outcomes import check
from harness.passwords import entry
from harness.status import status_listener, status_page
from harness.system import write
from harness.wire import request

TOP = Path(__file__).resolve().parents[2]
PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]
PACKAGING = TOP / "tools" / "packaging"
CONFIGS = {
    **{f"{page.name}-{number}": text for page in PAGES for number, text in
       enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL))},
    **{str(path.relative_to(TOP)): path.read_text()
       for path in [*PACKAGING.rglob("*.toml"), TOP / "config" / "baton.toml"]},
}


def rows(page, heading=None):
    """What is in backticks in the first column of the page's tables, under one heading."""
    text = (TOP / "docs" / page).read_text()
    if heading:
        text = text.split(f" {heading}\n")[1].split("\n#")[0]
    cells = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    return [name.split()[0] for cell in cells for name in re.findall(r"`(.*?)`", cell)]


def known_keys(baton, table):
    """The keys of a table, as baton lists them for a key that is like none."""
    config = baton.configure(f"{table}\n{'z' * 30} = 1\n")
    return re.search(r"the keys here are (.*)", baton.run("-c", config, "-T").stderr)[1].split(", ")


@pytest.mark.parametrize("table, headings, tables", [
    ("", ["Top level"], ["log", "limits", "status", "acme", "site"]),
    ("[log]", ["`[log]`"], []),
    ("[limits]", ["`[limits]`"], []),
    ("[status]", ["`[status]`"], []),
    ("[acme]", ["`[acme]`"], []),
    ("[[site]]", ["`[[site]]`", "Per-path keys"], []),
    ("[[site]]\n[[site.route]]", ["`[[site.route]]`", "Per-path keys"], []),
])
def test_every_setting_is_documented_once(baton, table, headings, tables):
    documented = [key for heading in headings for key in rows("configuration.md", heading)]
    assert sorted(documented + tables) == sorted(known_keys(baton, table))


def test_every_flag_is_in_the_help_the_manual_the_man_page_and_the_completion(baton):
    source = (TOP / "server" / "command_line.cpp").read_text()
    options = re.findall(r"""\{(?:'(\w)'|0), (?:"([\w-]+)"|nullptr), (?:true|false),""", source)
    flags = [f"-{letter}" for letter, _ in options if letter]
    flags += [f"--{name}" for _, name in options if name]
    assert len(flags) > 10
    documented = rows("configuration.md", "Command line")
    assert sorted(documented) == sorted([*flags, "baton"])
    man_page = (PACKAGING / "baton.1").read_text().replace("\\-", "-")
    completion = (PACKAGING / "baton.bash").read_text() + " -v -h"
    for text in baton.run("--help").stdout, man_page, completion:
        assert set(flags) <= set(re.findall(r"--?\w[\w-]*", text))


def test_every_verb_and_signal_is_documented(baton):
    verbs = re.search(r"-s takes (.*), not", baton.run("-s", "x").stderr)[1]
    page = (TOP / "docs" / "operations.md").read_text().split("\n## ")[0]
    assert rows("operations.md", "Operations") == re.split(r", | or ", verbs)
    source = (TOP / "server" / "master" / "master.cpp").read_text()
    handled = re.findall(r"SIG(\w+)", re.search(r"signals_\(loop_,\s*\{([^}]*)\}", source)[1])
    signal_column = " ".join(re.findall(r"^\| `\w+` \|(.*?)\|", page, re.MULTILINE))
    assert set(re.findall(r"[A-Z]{3,}\d?", signal_column)) == set(handled) - {"CHLD"}


def test_every_metric_is_documented_once(baton):
    server = baton.serve(status={"listen": "127.0.0.1:0"})
    port = int(re.search(r":(\d+)/", server.wait_for_error("baton: status on"))[1])
    names = re.findall(r"^# TYPE (\w+)", server.get("/metrics", port=port).body.decode(), re.M)
    documented = [name for name in rows("monitoring.md") if name.startswith("baton_")]
    assert sorted(documented) == sorted(names)


def test_every_close_reason_is_documented(baton):
    page = status_page(baton.serve(status=status_listener()), "/metrics").body.decode()
    reasons = re.findall(r'^baton_closed_streams_total\{reason="(\w+)"', page, re.MULTILINE)
    assert rows("monitoring.md", "Why a connection was closed") == reasons


@pytest.mark.parametrize("name", CONFIGS)
def test_every_config_loads(baton, name):
    """The files that it reads must exist, so those paths lead to an empty file here."""
    empty = write(baton.folder / "empty", "")
    text = re.sub(r'\b(certificate|key|users) = "(?!acme).*?"', rf'\1 = "{empty}"', CONFIGS[name])
    result = baton.run("-c", baton.configure(text), "-T")
    assert (result.returncode, result.stderr) == (0, "")
    for version in text, result.stdout:
        schema_of(baton).validate(tomllib.loads(version))


def schema_of(baton):
    return jsonschema.Draft7Validator(json.loads(baton.run("--schema").stdout))


@pytest.mark.parametrize("name, table", [
    (None, ""), ("log", "[log]"), ("limits", "[limits]"), ("status", "[status]"),
    ("acme", "[acme]"), ("site", "[[site]]"), ("route", "[[site]]\n[[site.route]]"),
    ("auth", "[[site]]\n[site.auth]")])
def test_the_schema_has_every_setting(baton, name, table):
    schema = schema_of(baton).schema
    jsonschema.Draft7Validator.check_schema(schema)
    keys = (schema["definitions"][name] if name else schema)["properties"]
    assert sorted(keys) == sorted(known_keys(baton, table))


@pytest.mark.parametrize("line, is_valid", [
    ("spa = true", True), ('spa = "/200.html"', True), ("spa = 1", False),
    ("listing = true", True), ('listing = "${UNSET:-true}"', True), ('listing = "yes"', False),
    ("status = 410", True), ("status = false", True), ("status = true", False),
    ("auth = false", True), ("auth = true", False), ('auth = { user = "a" }', False),
    ('auth = { users = { ann = "{SHA}a" } }', True), ("proxy = false", True),
    ('symlinks = "any"', True), ('symlinks = "all"', False), ("lisen = []", False),
    ('hosts = "a.test"', True), ('hosts = ["a.test"]', True), ("hosts = [1]", False),
    ('headers = { A = "b" }', True), ('headers = "A: b"', False), ("route = {}", False),
])
def test_the_schema_agrees_with_baton(baton, line, is_valid):
    text = f'[[site]]\nroot = "public"\n{line}\n'
    assert (baton.run("-c", baton.configure(text), "-T").returncode == 0) == is_valid
    assert schema_of(baton).is_valid(tomllib.loads(text)) == is_valid


def example(page, heading, language="toml"):
    """The first example in that language under a heading."""
    text = (TOP / "docs" / page).read_text().split(f"# {heading}\n")[1]
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def serve_example(baton, page, heading):
    site = example(page, heading).replace("[[site]]\n", '[[site]]\nlisten = "127.0.0.1:0"\n')
    return baton.serve(f'user = "{baton.user}"\nworkers = 1\n{site}')


def test_the_example_of_how_routes_combine(baton, root):
    write(root / "docs" / "embed" / "a.txt", "a")
    server = serve_example(baton, "routes.md", "How routes combine")
    for path, frame_options in ("/docs/", "DENY"), ("/docs/embed/", None):
        reply = server.get(path)
        assert (reply.status, reply.headers["x-robots-tag"]) == (200, "noindex")
        assert reply.headers.get("x-frame-options") == frame_options


def test_the_example_of_redirects(baton):
    server = serve_example(baton, "routes.md", "Redirects and statuses")
    check(server, {"/blog/2020/a/b?c": "/posts/2020/a/b?c", "/old": 410, "/old/a": 410})


def test_the_example_of_explain(unprivileged):
    baton, root = unprivileged, unprivileged.root
    write(root / "app.css", "a")
    baton.configure(example("routes.md", "Rewrites"))
    command, printed = example("routes.md", "Why that answer", "console").split("\n", 1)
    result = baton.run(*shlex.split(command)[2:])
    assert result.stdout.replace(str(root), "/srv/public").startswith(printed)


@pytest.mark.parametrize("match, path, file", [
    ({"path": "/dl/**"}, "/dl/v1/a.iso", "v1/a.iso"),
    ({"path": "/dl/*.iso"}, "/dl/a.iso", "a.iso"),
    ({"regex": r"\.iso$"}, "/dl/a.iso", "dl/a.iso"),
])
def test_the_examples_of_a_root_for_a_route(baton, folder, match, path, file):
    write(folder / "other" / file, "image")
    check(baton.serve(site={"route": [{**match, "root": "other"}]}), {path: "image"})


@pytest.mark.parametrize("setting, undoing", [
    ({"auth": {"users": "htpasswd"}}, {"auth": False}),
    ({"allow": []}, {"allow": "all"}),
    ({"deny": "127.0.0.1"}, {"deny": []}),
    ({"rate": "1/h"}, {"rate": "off"}),
    ({"try": "/absent"}, {"try": []}),
    ({"redirect": "https://a.test/"}, {"status": False}),
    ({"redirect": "https://a.test/"}, {"root": "public"}),
    ({"status": 410}, {"redirect": False}),
], ids=lambda keys: next(iter(keys)))
def test_each_way_to_undo_a_setting(baton, folder, setting, undoing):
    write(folder / "htpasswd", entry("ann", "pw"))
    server = baton.serve(site={**setting, "route": [{"path": "/f.txt", **undoing}]})
    statuses = [server.get(path).status for path in ("/f.txt", "/f.txt", "/", "/")]
    assert statuses[:2] == [200, 200] and statuses[3] != 200


def test_the_hardened_examples_rate_lets_a_heavy_page_load(baton):
    [rate] = re.findall(r'^rate = "(.*)"', (TOP / "docs" / "from-nginx.md").read_text(), re.M)
    connection = baton.serve(site={"rate": rate}).connect()
    connection.send(request("/f.txt") * 500)
    assert {connection.read_response().status for _ in range(500)} == {200}


@pytest.mark.parametrize("page", [*PAGES, TOP / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_version_is_the_changelogs_newest(baton):
    newest, remark = re.search(r"(?m)^## (\S+)(.*)", (TOP / "CHANGELOG.md").read_text()).groups()
    assert baton.run("--version").stdout == f"baton {newest}{'~dev' if remark else ''}\n"


@pytest.mark.parametrize("arguments", [["-T"], ["-c", "baton.toml", "-T"],
                                       ["--import-nginx", "site.conf"],
                                       ["-T", "--proxy", "/a=unix:/a"]], ids=" ".join)
def test_tools_run_adds_no_flag_that_conflicts_with_the_users(baton, folder, arguments):
    shutil.copytree(TOP / "config" / "example", folder / "config" / "example")
    for name, script in (("run", (TOP / "tools" / "run").read_text()), ("setup", "#!/bin/sh"),
                         ("build", f"#!/bin/sh\necho '{baton.binary}'")):
        write(folder / "tools" / name, script).chmod(0o755)
    baton.configure()
    write(folder / "site.conf", "server { listen 80; root /srv; }")
    printed = subprocess.check_output(["tools/run", *arguments], cwd=folder, text=True)
    assert "[[site]]" in printed and f'root = "{folder}"' not in printed


def test_bash_completes_verbs():
    script = (f"source '{PACKAGING}/baton.bash'; COMP_WORDS=(baton -s re); COMP_CWORD=2; _baton;"
              'echo "${COMPREPLY[*]}"')
    assert subprocess.check_output(["bash", "-c", script], text=True) == "reload reopen renew\n"
