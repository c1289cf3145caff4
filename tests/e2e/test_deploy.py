"""`--deploy`, `--rollback` and `--releases`: sources, failures, and the releases on the disk."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import shutil
import stat
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
import zstandard

from harness.deploys import (ASSETS, YEAR, Target, app, apply_delta, entry, holding, script,
                             tar_of)
from harness.load import wrk
from harness.system import DEADLINE, KIB, MIB, needs, needs_root, noise, unshare, wait_for, write

SAMPLE = Path(__file__).parent / "samples" / "deploy-format-1.tar.gz"


def page_tar(*more, **options):
    return tar_of(entry("./index.html", b"new"), *more, **options)


def assert_refused(target, result, cause):
    """The target must have had one deploy, of `app(1)`."""
    assert (result.returncode, cause in result.stderr) == (1, True), result.output
    assert target.read("index.html") == "page 1"
    assert sorted(os.listdir(target.store)) == ["1", "lock"]


@pytest.fixture
def deployed(target):
    target.deploy(app(1), *ASSETS)
    return target


def test_a_deploy_shows_at_once_and_says_what_changed(target):
    target.deploy({"index.html": "1", "same.txt": "same", "old.txt": "old"})
    server = target.serve()
    same = server.get("/same.txt")
    assert server.get("/").body == b"1"
    report = target.deploy({"index.html": "2", "same.txt": "same", "new\x1b.txt": "new"})
    assert (server.get("/").body, server.get("/old.txt").status) == (b"2", 404)
    assert server.get("/same.txt").headers["etag"] == same.headers["etag"]
    for line in ("Release 2 is live", "1 added, 1 changed, 1 removed, 1 unchanged",
                 "Added: /new\\x1B.txt", "Changed: /index.html", "Removed: /old.txt",
                 "fetches 4 bytes"):
        assert line in report
    assert target.releases() == ([1, 2], 2)


def test_unchanged_files_are_shared_and_changed_ones_get_a_later_date(target):
    large = noise(MIB)
    before = {"same": large, "longer": large, "shorter": large, "late": large, "emptied": b"x"}
    after = {"same": large, "longer": large + b"x", "shorter": large[:512 * KIB],
             "late": large[:-1] + b"?", "emptied": b""}
    target.deploy(before)
    target.deploy(after)
    for name, content in after.items():
        old, new = (target.store / number / name for number in "12")
        assert (old.read_bytes(), new.read_bytes()) == (before[name], content)
        assert old.samefile(new) == (name == "same")
        assert (int(new.stat().st_mtime) > old.stat().st_mtime) == (name != "same")


def test_an_unchanged_build_makes_no_release(deployed):
    assert "Nothing has changed" in deployed.deploy(app(1))
    assert deployed.releases() == ([1], 1)


@pytest.mark.parametrize("compress", [
    gzip.compress, bz2.compress, lzma.compress,
    zstandard.ZstdCompressor(write_checksum=True).compress], ids=["gz", "bz2", "xz", "zst"])
def test_a_tar_may_be_compressed_and_is_then_checked_to_its_end(deployed, compress):
    # The padding puts the checksum far behind the tar's end mark.
    tar = page_tar(entry("b", noise(300 * KIB))) + bytes(MIB)
    whole = compress(tar)
    for at in len(whole) // 2, len(whole) - 3:
        damaged = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1:]
        assert_refused(deployed, deployed.try_deploy(damaged), "damaged")
    for missing in 1, 4, 9, 30:
        assert_refused(deployed, deployed.try_deploy(whole[:-missing]), "cut off")
    deployed.deploy(compress(tar[:KIB]) + compress(tar[KIB:]))
    assert deployed.read("index.html") == "new"


@pytest.mark.parametrize("kind", ["gnu", "pax", "folder"])
def test_every_kind_of_name_and_entry_arrives(target, kind):
    names = ["é.txt", "e\u0301.txt", "a b/100%.txt", "long/" * 40 + "x", "\udcff.txt", ".hidden"]
    build = target.write_build({name: f"file {number}" for number, name in enumerate(names)})
    (build / "empty").mkdir()
    (build / "link").symlink_to("a b")
    os.link(build / "é.txt", build / "hard")
    with open(build / "sparse", "wb") as file:
        file.seek(MIB // 2)
        file.write(b"between two holes")
        file.truncate(MIB)
    target.deploy(None if kind == "folder" else subprocess.check_output(
        ["tar", "cS", f"--format={kind}", "-C", build, "."]))
    subprocess.run(["diff", "-r", "--no-dereference", "-x", ".baton", build, f"{target.path}/"],
                   check=True)


@pytest.mark.parametrize("umask", [0o077, 0])
def test_files_are_readable_by_all_and_writable_by_none(target, umask):
    write(target.write_build(app(1)) / "a" / "b.txt", "private").chmod(0o600)
    (target.build / "a").chmod(0o700)
    target.deploy(None, *ASSETS, umask=umask)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode))
             for path in (target.store, *target.store.rglob("*")) if path.name != "lock"}
    assert modes == {(True, 0o755), (False, 0o444)}


@pytest.mark.parametrize("compression", ["", "gz"])
def test_a_tar_that_is_cut_off_anywhere_is_refused(deployed, compression):
    tar = page_tar(entry("b", noise(1000)), entry("c", noise(512)), compression=compression)
    last_entry_end = len(tar) - 100 if compression else 7 * 512
    for size in (*range(256, last_entry_end, 256), last_entry_end):
        assert_refused(deployed, deployed.try_deploy(tar[:size]), "cut off")


def test_no_entry_lands_outside_its_release(deployed, folder):
    outside = folder / "outside"
    secret = write(outside / "secret", "secret")
    link = {"type": tarfile.SYMTYPE, "linkname": str(outside)}
    for cause, *entries in [
        ("outside the release", entry("../../outside/x", b"x")),
        ("outside the release", entry(f"{outside}/x", b"x")),
        ("outside the release", entry("x", type=tarfile.LNKTYPE, linkname=str(secret))),
        ("has not come", entry("a", **link), entry("x", type=tarfile.LNKTYPE, linkname="a/secret")),
        ("entries below it", entry("a", **link), entry("a/x", b"x")),
        ("entries below it", entry("a/x", b"x"), entry("a", **link)),
        ("entries below it", entry("a", **link), entry("a/b", **link)),
        ("comes twice", entry("a", type=tarfile.SYMTYPE, linkname=str(secret)), entry("a", b"x")),
        ("no file, folder or link", entry("pipe", type=tarfile.FIFOTYPE)),
    ]:
        assert_refused(deployed, deployed.try_deploy(page_tar(*entries)), cause)
    # Nor may a kept file follow a link that has taken the place of its folder.
    assert "symlinks" in deployed.deploy(page_tar(entry("assets", **link)))
    assert (os.listdir(outside), secret.read_text()) == (["secret"], "secret")


def test_a_source_without_files_is_refused(deployed, baton):
    for source in ({}, b"", tar_of(), tar_of(entry("a", type=tarfile.DIRTYPE))):
        assert_refused(deployed, deployed.try_deploy(source), "has no files")
    assert_refused(deployed, deployed.try_deploy(noise(KIB)), "not a tar")
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("index.html", "new")
    assert_refused(deployed, deployed.try_deploy(zipped.getvalue()), "zip is not read")
    assert_refused(deployed, baton.run("--deploy", "nowhere", deployed.path), "cannot read nowhere")
    assert_refused(deployed, baton.run("--deploy", ".", deployed.path), "inside the source")


def test_a_failed_first_deploy_leaves_nothing(target):
    for source in {}, page_tar(entry("b", noise(KIB)))[:2000]:
        assert target.try_deploy(source).returncode == 1
        assert os.listdir(target.path.parent) == []


def test_a_tar_of_one_folder_gets_a_hint(target):
    assert "tar c -C dist ." in target.deploy(tar_of(entry("dist/a", b"a"), entry("dist/b", b"b")))
    assert "tar c" not in target.deploy(tar_of(entry("dist/a", b"a"), entry("dist2", b"b")))


def test_options_are_remembered_but_a_withdrawal_is_not(target):
    target.deploy(app(1), *ASSETS, "--keep-assets", "30d")
    [expiry] = re.findall("until .*", target.deploy(app(2)))
    assert "Nothing has changed" in target.deploy(app(2), "--keep", "2")
    assert expiry[:16] <= re.search("until .*", target.roll_back())[0][:16]
    assert "Kept" not in target.deploy(app(1), "--keep-assets", "0s")
    assert "Nothing has changed" in target.deploy(app(1), "--keep-assets", "0s")
    assert expiry[:16] <= re.search("until .*", target.deploy(app(3)))[0][:16]
    assert target.releases() == ([3, 4], 4)


def test_a_file_that_was_edited_in_place_is_named_and_never_shared_again(target):
    def build(version):
        return {**app(version), "same.txt": "same", "assets/same.js": "same", "gone.txt": "gone"}

    target.deploy(build(1), *ASSETS)
    target.deploy(build(2))
    edited = ["assets/index-hash0001.js", "assets/same.js", "same.txt"]
    for name in edited:
        file = target.path / name
        before = file.stat()
        file.chmod(0o644)
        write(file, "?" * before.st_size).chmod(0o444)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    (target.store / "1" / "gone.txt").unlink()
    assert "/assets/index-hash0001.js, /assets/same.js, /gone.txt, /same.txt" in target.roll_back()

    assert "changed by hand" in target.deploy({**build(2), "same.txt": "????"})
    assert target.read("assets/same.js") == "same"
    assert not (target.path / edited[0]).exists()
    assert not (target.path / "same.txt").samefile(target.store / "1" / "same.txt")
    assert "changed by hand" not in target.deploy(build(3))


@needs_root
def test_what_root_writes_belongs_to_the_deploy_user(unprivileged):
    unprivileged.copy_binary()
    target = Target(unprivileged)
    shutil.chown(target.path.parent, "nobody")
    as_user = {"user": "nobody", "group": 65534, "extra_groups": []}
    (target.write_build(app(1)) / "index.html").chmod(0o600)
    target.build.chmod(0o700)
    target.deploy(None, *ASSETS)
    target.deploy(app(2), **as_user)
    target.roll_back()
    target.deploy(app(3))
    assert {path.lstat().st_uid for path in target.path.parent.rglob("*")} == {65534}
    assert unprivileged.run("--rollback", target.path, **as_user).returncode == 0

    os.chown(target.store / "lock", 0, 0)
    assert f"chown -hR nobody {target.store}" in target.try_deploy(app(2), **as_user).stderr

    # A link that the user has put in the place of the releases does not lend them root's rights.
    shutil.rmtree(target.store)
    target.store.symlink_to(unprivileged.root)
    os.lchown(target.store, 65534, 65534)
    assert "permission denied" in target.try_deploy(app(2)).stderr
    assert sorted(os.listdir(unprivileged.root)) == ["f.txt", "index.html"]


@contextlib.contextmanager
def deploy_under_way(target):
    """It has written a part of its release, and is killed at the end."""
    with subprocess.Popen([target.baton.binary, "--deploy", "-", target.path],
                          stdin=subprocess.PIPE) as process:
        try:
            process.stdin.write(page_tar(entry("large", noise(MIB)))[:MIB // 2])
            process.stdin.flush()
            wait_for((target.store / "incoming" / "large").exists, "the deploy to begin")
            yield
        finally:
            process.kill()


def test_a_second_deploy_is_refused_and_a_crash_leaves_nothing_in_the_way(deployed, baton):
    with deploy_under_way(deployed):
        for result in deployed.try_deploy(app(2)), baton.run("--rollback", deployed.path):
            assert (result.returncode, "under way" in result.stderr) == (1, True)
        assert (deployed.store / "incoming" / "large").exists()
    assert deployed.read("index.html") == "page 1"
    deployed.deploy(app(2))
    assert sorted(os.listdir(deployed.path)) == [".baton", "assets", "index.html"]


def test_a_full_disk_leaves_the_old_release(target, baton, folder):
    shutil.copytree(target.write_build(app(1)), folder / "small")
    target.write_build({**app(2), "large": noise(MIB)})
    commands = 'mount -t tmpfs -o size=256k none www; "$1" --deploy small www/site; ' \
               '! "$1" --deploy dist www/site; cat www/site/index.html; ls www/.site.baton'
    result = subprocess.run([*unshare("--mount", setup=commands), baton.binary, "-v"], cwd=folder,
                            capture_output=True, text=True, timeout=DEADLINE)
    assert re.search("cannot write .*/large: no space left", result.stderr)
    assert "page 11\nlock\n" in result.stdout


def test_a_real_folder_becomes_the_first_release_with_nothing_lost(target):
    for name, content in {**app(1), "uploads/a.txt": "a", "private.txt": "p"}.items():
        write(target.path / name, content, mtime=1_700_000_000)
    (target.path / "private.txt").chmod(0o600)
    inode = target.path.stat().st_ino
    server = target.serve()
    assert "now release 1" in target.deploy({**app(2), "uploads/a.txt": "a"}, *ASSETS)
    assert server.get("/assets/index-hash0001.js").body == script(1).encode()
    assert (target.path / "uploads" / "a.txt").stat().st_mtime == 1_700_000_000

    target.roll_back()
    assert (server.get("/").body, target.path.stat().st_ino) == (b"page 1", inode)
    assert stat.S_IMODE((target.path / "private.txt").stat().st_mode) == 0o600
    assert server.get("/assets/index-hash0002.js").status == 200
    target.deploy(app(3), "--keep", "1")
    assert target.releases() == ([1, 3], 3)


def test_a_link_of_the_users_own_is_replaced_and_its_folder_left(target, folder):
    target.path.symlink_to(shutil.copytree(target.write_build(app(1)), folder / "by-hand"))
    target.deploy(app(2), *ASSETS)
    assert target.read("assets/index-hash0001.js") == script(1)
    assert sorted(os.listdir(folder / "by-hand")) == ["assets", "index.html"]


def test_a_rollback_goes_to_what_was_live_before_and_pruning_spares_that(deployed, baton):
    deployed.deploy(app(2))
    deployed.deploy(app(3))
    deployed.roll_back()
    deployed.roll_back()
    deployed.deploy(app(4), "--keep", "3")
    assert deployed.releases() == ([1, 3, 4], 4)
    deployed.roll_back()
    assert deployed.read("index.html") == "page 1"
    result = baton.run("--rollback", deployed.path)
    assert (result.returncode, "no release from before 1" in result.stderr) == (1, True)


@pytest.mark.parametrize("arguments, status, cause", [
    ("--deploy public", 2, "a SOURCE and a TARGET"),
    ("--deploy public a b", 2, "in quotes"),
    ("--deploy public a --immutable assets/**", 2, "starts with a slash"),
    ("--deploy public a --keep 0", 2, "from 1 up"),
    ("--deploy public a --keep-assets 7", 2, "expected a duration"),
    ("--deploy public a --spa", 2, "no config or option for serving"),
    ("--rollback a --keep 2", 2, "go with --deploy"),
    ("--keep-assets 1d", 2, "goes with --deploy"),
    ("--rollback public", 1, "not a link to a release"),
    ("--releases public", 1, "nothing has been deployed"),
    ("--deploy public no/such", 1, "no such file"),
    ("--deploy www /", 1, "cannot be a target"),
    ("--deploy www public/f.txt", 1, "not a folder"),
])
def test_wrong_usage_is_explained(baton, arguments, status, cause):
    result = baton.run(*arguments.split())
    assert (result.returncode, cause in result.stderr) == (status, True), result.output


def test_lines_of_rule_files_that_will_be_skipped_are_named(target):
    report = target.deploy({"_redirects": "/a /b\n/c\n", "_headers": "Stray: 1\n"})
    assert re.findall(r"(/_\w+:\d): skipped", report) == ["/_redirects:2", "/_headers:1"]


@pytest.mark.slow
@needs("wrk")
def test_deploys_and_rollbacks_under_load_fail_no_request(deployed):
    server = deployed.serve()
    with wrk(server, "/"), wrk(server, "/assets/index-hash0001.js", "-H", "Accept-Encoding: br"):
        for version in range(2, 5):
            deployed.deploy(app(version), "--keep", "2")
            deployed.roll_back()
        deployed.deploy(app(5), "--keep", "1")


def test_releases_of_format_1_still_work(target):
    """The sample has `app(1)` and then `app(2)`. It is never to be made anew."""
    subprocess.run(["tar", "xpf", SAMPLE, "--no-same-owner", "-C", target.path.parent], check=True)
    server = target.serve()
    delta = server.get("/assets/index-hash0002.js", holding(script(1)))
    assert apply_delta(delta.body, script(1)) == script(2)
    assert delta.headers["cache-control"] == YEAR
    assert delta.headers["use-as-dictionary"] == 'match="./index-*.js"'
    assert server.get("/assets/index-hash0001.js").status == 404  # It has expired.
    assert target.releases() == ([1, 2], 2)
    assert "Nothing has changed" in target.deploy(app(2))
    target.roll_back()
    assert server.get("/").body == b"page 1"
    assert "by --immutable" in target.deploy(app(3))


def test_a_later_format_is_left_alone(deployed):
    manifest = deployed.path / ".baton" / "manifest.json"
    manifest.chmod(0o644)
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 2'))
    assert_refused(deployed, deployed.try_deploy(app(2)), "later version of baton")
