"""How the files of a release are served: lifetimes, kept files, compressed forms and deltas."""

import gzip
import json
import re
import shutil
import subprocess

import brotli
import pytest

from harness.browser import chromium, report
from harness.deploys import ASSETS, YEAR, app, apply_delta, holding, script
from harness.passwords import entry, login
from harness.system import needs, wait_for, write

OLD, NEW = "/assets/index-hash0001.js", "/assets/index-hash0002.js"


@pytest.fixture
def updated(target):
    target.deploy(app(1), *ASSETS)
    target.report = target.deploy(app(2))
    return target


def lifetime(server, path, headers=None):
    response = server.get(path, headers)
    assert response.status == 200, path
    return response.headers.get("cache-control")


VITE = {"index.html": {"file": "v/index-B4x-k9Zq.js", "name": "index", "css": ["v/a-Cq1w2e3r.css"]},
        "src/main-handlers.js": {"file": "v/main-handlers.js", "name": "main-handlers"},
        "src/plain.js": {"file": "v/plain.js"}}


def test_files_are_immutable_only_if_something_says_so(target):
    immutable = ["flag/a.js", "headers/a.js", "_next/static/chunks/a.js", "_astro/a.js",
                 "docs/_astro/a.js", "_app/immutable/a.js", "_nuxt/a.js", "v/index-B4x-k9Zq.js",
                 "v/a-Cq1w2e3r.css", "flag/a.html"]
    others = ["flag/not.js", "flag/a.js.map", "headers/not.js", "_next/data/a.json",
              "_app/version.json", "_nuxt/builds/latest.json", "v/main-handlers.js", "v/plain.js",
              "assets/index-Dk3jf9Qa.js"]
    said = target.deploy({
        **dict.fromkeys(immutable + others, "x"), ".vite/manifest.json": json.dumps(VITE),
        "manifest.json": '{"name": "a web app", "icons": []}',
        "_headers": "/headers/*\n  Cache-Control: max-age=60, Immutable\n"
                    "/headers/not.js\n  ! Cache-Control\n"},
        "--immutable", "/flag/**", "--mutable", "/flag/not.js")
    assert "pass --immutable '/assets/**'" in said
    server = target.serve()
    assert {name: lifetime(server, "/" + name) for name in immutable + others} == {
        **dict.fromkeys(immutable, YEAR), **dict.fromkeys(others, "no-cache")}


def test_only_a_files_own_path_has_a_years_lifetime(target):
    (target.write_build({**app(1), "_redirects": f"/rule.js {OLD} 200"}) / "link.js").symlink_to(
        OLD[1:])
    target.deploy(None, *ASSETS)
    server = target.serve(rule_files=True, route=[
        {"path": "/rewritten.js", "rewrite": OLD}, {"path": "/assets/**", "try": ["{path}", OLD]},
        {"path": "/mounted/**", "root": target.path},
        {"path": "/configured/**", "root": target.path, "headers": {"Cache-Control": "max-age=5"}}])
    for path in "/link.js", "/rule.js", "/rewritten.js", "/assets/missing.js":
        assert lifetime(server, path) == "no-cache"
    assert lifetime(server, OLD) == lifetime(server, "/mounted" + OLD) == YEAR
    assert lifetime(server, "/configured" + OLD) == "max-age=5"


def test_a_change_under_an_immutable_name_is_refused_until_it_is_marked_mutable(updated):
    for path in OLD, NEW:
        result = updated.try_deploy({**app(2), path[1:]: "other"})
        assert (result.returncode, f"{path} has changed" in result.stderr) == (1, True)
    updated.deploy({**app(2), NEW[1:]: "other"}, "--mutable", NEW)
    assert lifetime(updated.serve(), NEW) == "no-cache"


def test_replaced_files_outlast_deploys_rollbacks_and_pruning(target):
    target.deploy(app(1))
    server = target.serve()
    target.deploy(app(2), *ASSETS)
    target.deploy(app(3), "--keep", "2")
    target.roll_back()
    assert server.get("/").body == b"page 2"
    for version in 1, 2, 3:
        response = server.get(f"/assets/index-hash000{version}.js", {"Accept-Encoding": "br"})
        assert brotli.decompress(response.body).decode() == script(version)
        assert response.headers["cache-control"] == YEAR
    assert apply_delta(server.get(NEW, holding(script(3))).body, script(3)) == script(2)
    target.deploy(app(2), "--keep-assets", "0s")
    assert [path.name for path in (target.path / "assets").iterdir()] == ["index-hash0002.js"]


def test_a_replaced_file_expires_by_itself_and_a_rollback_brings_it_back(target):
    target.deploy(app(1), *ASSETS)
    target.deploy(app(2), "--keep-assets", "1s")
    server = target.serve()
    wait_for(lambda: server.get(OLD).status == 404, "the file to expire")
    assert server.get(NEW).status == 200
    target.roll_back()
    assert server.get(OLD).status == 200


def test_a_file_is_not_kept_if_its_guard_in_a_rule_file_goes(target):
    rules = "/assets/{}/*\n  Basic-Auth: ann:pw\n".format
    target.deploy({**{f"assets/{name}/a.js": "secret" for name in ("gone", "host", "stays")},
                   "_headers": rules("gone") + "https://a.test" + rules("host") + rules("stays")},
                  *ASSETS)
    target.deploy({"index.html": "x", "_headers": rules("stays")})
    server = target.serve(rule_files=True)
    statuses = [server.get(f"/assets/{name}/a.js").status for name in ("gone", "host", "stays")]
    assert statuses == [404, 404, 401]


def test_the_first_request_gets_the_form_that_was_made_ahead(updated, client_for):
    client = client_for(site={"root": updated.path}, limits={"cache_size": "0B"})
    best = client.get(NEW, {"Accept-Encoding": "gzip, br, zstd"})
    assert best.body == brotli.compress(script(2).encode(), quality=11, lgwin=24)
    assert best.headers["content-type"].startswith("text/javascript")
    zipped = client.get(NEW, {"Accept-Encoding": "gzip, zstd"})
    assert gzip.decompress(zipped.body).decode() == script(2)


def test_a_delta_goes_only_to_a_client_that_holds_its_dictionary(updated, client_for):
    client = client_for(site={"root": updated.path})
    fields = holding(script(1))
    delta = client.get(NEW, fields)
    assert apply_delta(delta.body, script(1)) == script(2)
    assert (delta.headers["content-encoding"], delta.headers["vary"]) == (
        "dcz", "Accept-Encoding, Available-Dictionary")
    assert f"fetches {len(delta.body) + len('page 2')} bytes" in updated.report
    for change in (holding(script(3)), {"Available-Dictionary": f":../{'a' * 40}=:"},
                   {"Accept-Encoding": "br, *"}, {"Accept-Encoding": "br, dcz;q=0"},
                   {"Sec-Fetch-Site": "cross-site"}):
        other = client.get(NEW, {**fields, **change})
        assert brotli.decompress(other.body).decode() == script(2)
        assert other.headers["etag"] != delta.headers["etag"]
    assert client.get(NEW, {**fields, "Range": "bytes=0-2"}).body == b"// "


def test_each_file_of_a_family_has_its_delta_and_the_largest_the_longest_pattern(target):
    def build(version):
        return {f"assets/index-{name}{version}.js": script(version, lines, seed=lines)
                for name, lines in (("a-large", 900), ("b_small", 100))}
    target.deploy(build(1), *ASSETS)
    target.deploy(build(2))
    server = target.serve()
    patterns = []
    for old, (name, new) in zip(build(1).values(), build(2).items()):
        response = server.get("/" + name, holding(old))
        assert apply_delta(response.body, old) == new
        patterns.append(response.headers["use-as-dictionary"])
    assert patterns == ['match="./index-*.js"', 'match="index-*.js"']


def test_nothing_that_is_stored_applies_to_an_edited_file(updated):
    server = updated.serve()
    assert server.get(NEW, holding(script(1))).headers["content-encoding"] == "dcz"
    file = updated.path / NEW[1:]
    file.chmod(0o644)
    write(file, "edited").chmod(0o444)
    response = server.get(NEW, holding(script(1)))
    assert (response.body, response.headers["cache-control"]) == (b"edited", "no-cache")


def test_guards_cover_deltas_and_keep_shared_caches_out(updated, folder):
    users = write(folder / "users", entry("ann", "pw"))
    server = updated.serve(route=[{"path": "/assets/**", "auth": {"users": users}}])
    assert [server.get(path, holding(script(1))).status for path in (OLD, NEW)] == [401, 401]
    delta = server.get(NEW, {**holding(script(1)), **login("ann", "pw")})
    assert (delta.headers["content-encoding"], delta.headers["cache-control"]) == (
        "dcz", "private, " + YEAR)


def test_no_path_leads_to_other_releases_or_to_stored_forms(target):
    (target.write_build(app(1)) / "data").symlink_to(".baton")
    target.deploy(None, *ASSETS)
    stored = [path.name for path in (target.path / ".baton").iterdir()]
    assert len(stored) == 4
    open_to_all = {"hidden": True, "listing": True, "symlinks": "any", "index": []}
    server = target.serve(root=target.path.parent, **open_to_all, route=[
        {"path": "/own/**", "root": target.path}, {"path": "/t/**", "root": "www/{host}"}])
    assert server.get("/site/index.html").body == server.get("/own/index.html").body == b"page 1"
    for folder in "/own/.baton/", "/own/data/", "/site/.baton/", "/site/data/":
        assert {server.get(folder + name).status for name in stored} == {404}
        assert not any(name.encode() in server.get(folder).body for name in stored)
    assert server.get("/.site.baton/1/index.html").status == 404
    assert server.get("/t/1/index.html", {"Host": ".site.baton"}).status == 404
    assert b".baton" not in server.get("/").body + server.get("/own/").body


def test_a_copy_of_a_release_is_served_alike(updated, baton, folder):
    subprocess.run(["cp", "-r", f"{updated.path}/", folder / "replica"], check=True)
    shutil.rmtree(updated.path.parent)
    response = baton.serve(site={"root": "replica"}).get(NEW, holding(script(1)))
    assert (response.headers["content-encoding"], response.headers["cache-control"]) == (
        "dcz", YEAR)


# Each step waits until the test has made its release live. The tab itself is never reloaded.
TAB = """
    const live = async (n) => { while (!(await (await fetch("/")).text()).includes(`000${n}`)); };
    const visit = (n) => new Promise((resolve) => {
      window.loaded = resolve;
      document.body.appendChild(document.createElement('iframe')).src = `/?visit${n}`;
    });
    if (parent != window) {
      parent.loaded({ version, lazy: () => import(`./lazy-hash000${version}.js`) });
    } else {
      await visit(1);
      await fetch('/opened?1');
      await live(2);
      const own = await import('./lazy-hash0001.js');
      const second = await visit(2);
      await fetch(`/deployed?${own.default},${second.version}`);
      await live(1);
      await fetch(`/rolled-back?${(await second.lazy()).default}`);
    }
"""


@pytest.mark.slow
@needs("chromium")
def test_a_tab_survives_a_deploy_and_a_rollback_in_chromium(target, baton):
    def build(version):
        return {"index.html": f'<script type="module" src="/assets/index-hash000{version}.js">'
                              "</script><body>",
                f"assets/index-hash000{version}.js": f"const version = {version};{TAB}{script(0)}",
                f"assets/lazy-hash000{version}.js": f"export default {version};"}

    target.deploy(build(1), *ASSETS)
    server = baton.serve(site={"root": target.path}, log={"format": "{method} {target} {encoding}"})
    with chromium(server, server.url()):
        report(server, "/opened")
        target.deploy(build(2))
        assert report(server, "/deployed") == "1,2"
        target.roll_back()
        assert report(server, "/rolled-back") == "2"
    assert re.findall(r'GET (/assets/index\S+) (\w+)', server.stdout()) == [
        (OLD, "br"), (NEW, "dcz")]
