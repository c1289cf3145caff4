"""How the files of a release are served: lifetimes, kept files, compressed forms and deltas."""

import gzip
import json
import re
import shutil
import subprocess

import brotli
import pytest
import zstandard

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
    assert [path.name for path in target.path.glob("assets/*.js")] == ["index-hash0002.js"]


def test_a_release_keeps_its_promises_wherever_the_root_is(target, baton):
    def build(version):
        return {"public/" + name: content for name, content in app(version).items()}

    target.deploy(build(1), "--immutable", "/public/assets/**")
    (baton.root / "out").symlink_to(target.path)
    server = target.serve(root=target.path.parent, route=[
        {"path": "/exact/**", "root": target.path},
        {"path": "/inside/**", "root": target.path / "public"},
        {"path": "/above/**", "root": baton.folder},
        {"path": "/linked/**", "root": baton.root}], symlinks="any")
    prefixes = "/site/public", "/exact/public", "/inside", "/above/www/site/public"
    assert {lifetime(server, prefix + OLD) for prefix in prefixes} == {YEAR}
    target.deploy(build(2), "--keep-assets", "1s")
    for prefix in *prefixes, "/linked/out/public":
        wait_for(lambda: server.get(prefix + OLD).status == 404, "the file to expire")
        delta = server.get(prefix + NEW, holding(script(1)))
        assert apply_delta(delta.body, script(1)) == script(2)
    target.roll_back()
    assert {lifetime(server, prefix + OLD) for prefix in prefixes} == {YEAR}


@pytest.mark.parametrize("root", ["", "public/"])
def test_a_file_is_not_kept_if_its_guard_in_a_rule_file_goes_or_changes(target, root):
    def rule(name, password="pw"):
        return f"/assets/{name}/*\n  Basic-Auth: ann:{password}\n"

    names = "gone", "host", "other", "shut", "stays"
    target.deploy({**{f"{root}assets/{name}/a.js": "secret" for name in names},
                   root + "_redirects": "/assets/shut/* /404.html 404!",
                   root + "_headers": f"{rule('gone')}https://a.test{rule('host')}"
                                      f"{rule('other')}{rule('stays')}"},
                  "--immutable", "/**/a.js")
    said = target.deploy({root + "_headers": rule("stays") + rule("other", "new") + rule("shut")})
    assert re.findall(r"assets/(\w+)", re.search("Not kept.*", said)[0]) == list(names[:-1])
    assert [path.parent.name for path in target.path.rglob("a.js")] == ["stays"]


@pytest.mark.parametrize("kind", ["folder", "tar"])
def test_a_variant_is_as_stale_or_fresh_as_in_the_source(target, kind):
    def deploy(files):
        build = target.write_build({})
        for name, (content, age) in files.items():
            write(build / name, content, mtime=1_700_000_000 - age)
        target.deploy(None if kind == "folder" else subprocess.check_output(
            ["tar", "c", "-C", build, "."]))

    def served():
        return [server.get(path, {"Accept": "image/avif,image/webp"}).body
                for path in ("/a.jpg", "/b.png", "/c.jpg", "/e.JPG")]

    files = {"a.jpg": ("a", 0), "a.jpg.webp": ("stale", 3600), "b.png": ("b", 0),
             "b.avif": ("stale", 1), "b.webp": ("fresh", 0), "c.jpg": ("c", 0),
             "e.JPG": ("e", 9), "e.avif": ("avif", 5), "e.webp": ("webp", 1),
             "d.js": (script(2), 0), "d.js.zst": (zstandard.compress(script(1).encode()), 3600)}
    deploy(files)
    server = target.serve(variants=["avif", "webp"])
    assert served() == [b"a", b"fresh", b"c", b"avif"]
    text = server.get("/d.js", {"Accept-Encoding": "zstd"})
    assert text.body != files["d.js.zst"][0]
    deploy(files := {**files, "c.webp": ("stale", 60)})
    assert served() == [b"a", b"fresh", b"c", b"avif"]
    deploy({**files, "a.jpg.webp": ("stale", -1)})
    assert served() == [b"stale", b"fresh", b"c", b"avif"]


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
    (target.write_build(app(1)) / "data").symlink_to("assets/.baton")
    target.deploy(None, *ASSETS)
    stored = [path.name for path in (target.path / "data").iterdir()]
    assert len(stored) == 3
    open_to_all = {"hidden": True, "listing": True, "symlinks": "any", "index": []}
    server = target.serve(root=target.path.parent, **open_to_all, route=[
        {"path": "/own/**", "root": target.path}, {"path": "/t/**", "root": "www/{host}"}])
    assert server.get("/site/index.html").body == server.get("/own/index.html").body == b"page 1"
    for folder in "/own/assets/.baton/", "/own/data/", "/site/assets/.baton/", "/site/data/":
        assert {server.get(folder + name).status for name in stored} == {404}
        assert not any(name.encode() in server.get(folder).body for name in stored)
    assert server.get("/.site.baton/1/index.html").status == 404
    assert server.get("/t/1/index.html", {"Host": ".site.baton"}).status == 404
    assert b".baton" not in server.get("/").body + server.get("/own/").body


def test_a_file_in_a_release_is_guarded_under_its_targets_name(target):
    build = target.write_build({"priv/s.txt": "secret", "open.txt": "open"})
    (build / "latest.txt").symlink_to("priv/s.txt")
    (build / "inner").symlink_to("priv")
    target.deploy(None)
    www = target.path.parent
    (www / "alias").symlink_to("site")
    (www / "direct.txt").symlink_to(target.path / "priv" / "s.txt")
    guards = [{"path": path, "allow": []} for path in ("/site/priv/**", "/m/site/priv/**")]
    server = target.serve(root=www, listing=True, route=[{"path": "/m/**", "root": www}, *guards])
    for mount in "", "/m":
        for path in ("/site/latest.txt", "/site/inner/s.txt", "/site/inner/", "/alias/priv/s.txt",
                     "/alias/latest.txt", "/direct.txt"):
            assert server.get(mount + path).status == 403, path
        assert server.get(mount + "/alias/open.txt").body == b"open"
        for folder in "/", "/site/", "/alias/":
            assert not re.search(b"direct|latest|inner|priv", server.get(mount + folder).body)


@pytest.mark.parametrize("symlinks", ["inside", "any"])
def test_no_link_leads_to_an_old_release(target, symlinks):
    target.deploy({"old.txt": "withdrawn"})
    write(target.path.parent / "shared" / "a.txt", "shared")
    links = {"up": "..", "sibling": "../1", "around": "../../.site.baton/1", "twice": "up/1",
             "absolute": target.store / "1", "dotted": "./.././1"}
    build = target.write_build({"index.html": "new"})
    for name, content in {**links, "shared": "../../shared"}.items():
        (build / name).symlink_to(content)
    (target.path.parent / "pinned").symlink_to(".site.baton/1")
    (target.path.parent / "all").symlink_to(".site.baton")
    server = target.serve(root=target.path.parent, symlinks=symlinks, listing=True,
                          route=[{"path": "/own/**", "root": target.path}])
    assert server.get("/pinned/old.txt").status == 404
    target.deploy(None)
    folders = [f"/{top}/{name}/" for top in ("site", "own") for name in (*links, "up/1")]
    for path in *folders, "/pinned/", "/all/", "/all/1/":
        assert (server.get(path).status, server.get(path + "old.txt").status) == (404, 404), path
    assert server.get("/site/shared/a.txt").body == b"shared"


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
