"""Each credential applies by itself, and a site's faults stay with that site."""

import os
import shutil

import pytest

from harness.certificates import issue
from harness.load import repeating
from harness.passwords import entry, login
from harness.slow_disk import SlowDisk
from harness.status import metrics, status_listener, status_page
from harness.system import relink, replace, wait_for, write

A, B = {"Host": "a.test"}, {"Host": "b.test"}
BOTH = entry("ann", "pw") + entry("bob", "pw")


@pytest.fixture
def server(baton, folder):
    def site(name):
        return {"hosts": [f"{name}.test"], "root": write(folder / name / "www/f.txt", name).parent,
                "auth": {"users": write(folder / name / "users", BOTH)},
                **issue(f"{name}.test").save(folder / name)}
    return baton.serve_tls(site=[site("a"), site("b")], status=status_listener())


def status_for(server, site, user):
    return server.get("/f.txt", {**site, **login(user, "pw")}).status


def presents(server, name, pair):
    with server.connect_tls(name) as connection:
        return connection.certificate == pair.der


FAULTS = {
    "root gone": lambda b: shutil.rmtree(b / "www", ignore_errors=True),
    "passwords gone": lambda b: (b / "users").unlink(missing_ok=True),
    "passwords in UTF-16": lambda b: write(b / "users", BOTH.encode("utf-16")),
    "passwords rewritten": lambda b: write(b / "users", BOTH),
    "key broken": lambda b: write(b / "privkey.pem", "-----BEGIN"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_sites_fault_holds_up_no_change_to_another(server, folder, fault):
    worker, connection = server.worker(), server.connect_http2("a.test")
    assert connection.get("/f.txt", {**A, **login("bob", "pw")}).status == 200
    renewed = issue("a.test", years=(2021, 2091))
    with repeating(lambda: (FAULTS[fault](folder / "b"), server.get("/", B))):
        write(folder / "a" / "users", entry("ann", "pw"))
        renewed.save(folder / "a")
        wait_for(lambda: connection.get("/f.txt", {**A, **login("bob", "pw")}).status == 401,
                 "the user to be removed")
        wait_for(lambda: presents(server, "a.test", renewed), "the renewal")
        assert metrics(server)['baton_reloads_total{result="ok"}'] == 0
        server.reload()
    assert status_for(server, A, "ann") == 200
    assert presents(server, "b.test", issue("b.test"))
    assert server.worker() == worker and not connection.goaways


def test_a_file_that_never_settles_is_applied_all_the_same(server, folder):
    with repeating(lambda: replace(folder / "a" / "users", entry("ann", "pw"))):
        wait_for(lambda: status_for(server, A, "bob") == 401, "the user to be removed")


def test_a_password_file_that_is_gone_admits_nobody_until_it_is_back(server, folder):
    assert status_for(server, A, "ann") == 200
    (folder / "a" / "users").unlink()
    wait_for(lambda: status_for(server, A, "ann") == 401, "the file to be missed")
    server.wait_for_error("it admits nobody")
    assert metrics(server)["baton_faulty_credentials"] == 1
    server.kill_worker(server.worker())
    assert (status_for(server, A, "ann"), status_for(server, B, "ann")) == (401, 200)
    write(folder / "a" / "users", BOTH)
    wait_for(lambda: status_for(server, A, "ann") == 200, "the file to be found")
    assert metrics(server)["baton_faulty_credentials"] == 0
    assert server.stderr().count("it admits nobody") == 1


def test_a_new_credential_that_is_bad_fails_a_reload(server, folder):
    sites = server.settings["site"]
    server.configure(site=[sites[0], {**sites[1], "auth": {"users": folder / "absent"}}])
    result = server.control("reload")
    assert result.returncode == 1 and "absent" in result.output
    assert status_for(server, B, "ann") == 200


def test_a_deploy_that_fails_its_reload_and_is_rolled_back_leaves_no_user_behind(baton, folder):
    good = write(folder / "good" / "users", entry("ann", "pw")).parent
    bad = write(folder / "bad" / "users", BOTH).parent
    relink(folder / "current", good)
    server = baton.serve(site={"auth": {"users": folder / "current" / "users"}})
    server.configure(wokers=1)
    relink(folder / "current", bad)
    assert server.control("reload").returncode == 1
    relink(folder / "current", good)
    wait_for(lambda: status_for(server, {}, "bob") == 401, "the rollback")


def test_a_replaced_password_file_in_the_root_is_still_not_served(baton, root):
    users = write(root / "users.txt", BOTH)
    server = baton.serve(site={"route": [{"path": "/f.txt", "auth": {"users": users}}]})
    replace(users, entry("ann", "pw"))
    os.link(users, root / "alias.txt")
    wait_for(lambda: status_for(server, {}, "bob") == 401, "the change")
    assert (server.get("/users.txt").status, server.get("/alias.txt").status) == (404, 404)


@pytest.mark.parametrize("how", [write, replace, relink])
def test_a_change_is_seen_among_thousands_of_files(baton, folder, how):
    """Polling alone would come to the last of them only after the test has given up."""
    files = [write(folder / "users" / f"{number:05}", BOTH) for number in range(3000)]
    last = folder / "users" / "last"
    relink(last, write(folder / "first", BOTH)) if how is relink else write(last, BOTH)
    routes = [{"path": f"/{file.name}", "auth": {"users": file}} for file in files]
    server = baton.serve(site={"auth": {"users": last}, "route": routes})
    for user, kept in (("bob", entry("ann", "pw")), ("ann", "")):
        how(last, write(folder / user, kept) if how is relink else kept)
        wait_for(lambda: status_for(server, {}, user) == 401, "the change", timeout=4)


def missing_roots(server):
    return [name for name in metrics(server) if name.startswith("baton_missing_roots")]


def test_a_root_that_goes_missing_is_reported_and_served_when_it_is_back(server, folder):
    roots = [folder / name / "www" for name in "ab"]
    roots[1].rename(folder / "b" / "away")
    server.wait_for_error(f"the root {roots[1]} does not exist")
    assert missing_roots(server) == [f'baton_missing_roots{{site="b.test",root="{roots[1]}"}}']
    assert status_page(server, "/readyz").status == 200
    assert "warning: the root" in server.must("reload").stdout
    assert server.baton.run("-c", server.config, "-t").returncode == 1

    roots[0].rename(folder / "a" / "away")
    wait_for(lambda: status_page(server, "/readyz").status == 503, "/readyz to fail")
    server.upgrade()
    assert status_page(server, "/readyz").body == b"no site has its root\n"
    (folder / "b" / "away").rename(roots[1])
    assert (status_for(server, A, "ann"), status_for(server, B, "ann")) == (404, 200)
    wait_for(lambda: status_page(server, "/readyz").status == 200, "/readyz to pass")
    server.wait_for_error(f"the root {roots[1]} is back")


def test_at_the_start_a_missing_root_costs_only_its_site(baton, folder):
    late = {"hosts": ["b.test"], "root": folder / "late"}
    assert baton.run("-c", baton.configure(site=late)).returncode == 1
    server = baton.serve(site=[{}, late], status=status_listener())
    server.wait_for_error("late does not exist")
    assert len(missing_roots(server)) == 1
    assert (server.get("/f.txt").status, server.get("/f.txt", B).status) == (200, 404)
    write(folder / "late" / "f.txt", "late")
    assert server.get("/f.txt", B).body == b"late"


@pytest.mark.slow
def test_a_dead_mount_does_not_hang_the_master(baton, folder):
    users = write(folder / "users", BOTH)
    with SlowDisk(folder / "disk").mounted() as disk:
        for name in ("slow/f.txt", "slow2/f.txt"):
            write(disk.files / name, "slow")
        write(disk.files / "slow/users", BOTH)
        sites = [{"auth": {"users": users}},
                 {"hosts": ["b.test"], "root": disk.root / "slow",
                  "auth": {"users": disk.root / "slow/users"}}]
        server = baton.serve(site=sites)
        with disk.stalled():
            server.wait_for_error("slow is on a disk that does not answer")
            write(users, entry("ann", "pw"))
            wait_for(lambda: status_for(server, {}, "bob") == 401, "the user to be removed")
            server.reload()
            server.configure(site=[*sites, {"hosts": ["c.test"], "root": disk.root / "slow2"}])
            assert "slow2 is on a disk that does not answer" in server.control("reload").stderr
        server.wait_for_error("slow is back")
        assert status_for(server, B, "bob") == 200


@pytest.mark.slow
def test_many_roots_on_a_dead_mount_do_not_add_up(baton, folder):
    """Waiting for each in turn would keep the master from answering for 20 s."""
    users = write(folder / "users", BOTH)
    with SlowDisk(folder / "disk").mounted() as disk:
        sites = [{"auth": {"users": users}}]
        for name in (f"slow{number}" for number in range(99)):
            (disk.files / name).mkdir()
            sites.append({"hosts": [f"{name}.test"], "root": disk.root / name})
        server = baton.serve(site=sites)
        with disk.stalled():
            disk.wait_for_readers()
            server.status()
            write(users, entry("ann", "pw"))
            wait_for(lambda: status_for(server, {}, "bob") == 401, "the user to be removed")
