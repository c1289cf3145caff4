"""A certificate authority gets its token past guards and redirects, and nobody gets more."""

import gzip

import pytest

from harness.passwords import entry, login
from harness.system import relink, write

FOLDER = "/.well-known/acme-challenge"
SECRET = b"secret " * 100
AUTH = {"users": "htpasswd"}


@pytest.fixture(params=[{"auth": AUTH}, {"allow": ["192.0.2.0/24"]}], ids=["auth", "allow"])
def guard(request):
    return request.param


@pytest.fixture(autouse=True)
def challenges(folder, root):
    write(folder / "htpasswd", entry("ann", "pw"))
    return write(root / FOLDER[1:] / "to-k_3N", "proof").parent


def test_a_token_is_served_in_spite_of_guards(client_for, folder, guard):
    relink(folder / "current", "public")
    client = client_for(site={"root": "current", **guard})
    assert client.get(f"{FOLDER}/to-k_3N").body == b"proof"
    assert client.request("HEAD", f"{FOLDER}/to-k_3N").status == 200
    assert client.get(f"{FOLDER}/missing").status == 404
    assert client.get("/f.txt").status in (401, 403)


@pytest.mark.parametrize("symlinks", ["inside", "any"])
@pytest.mark.parametrize("redirect_to_https", [False, True])
def test_nothing_else_is_opened(baton, folder, root, challenges, guard, symlinks,
                                redirect_to_https):
    for name in ("secret", "index.html", "404.html", ".well-known/other"):
        write(root / name, SECRET)
    for name in ("deep/token", "deep/index.html", "page.html", "notes.txt", ".hidden"):
        write(challenges / name, SECRET)
    write(challenges / "packed.gz", gzip.compress(SECRET))
    (challenges / "inside").symlink_to("../../secret")
    (challenges / "beside").symlink_to("notes.txt")
    (challenges / "outside").symlink_to(write(folder / "outside", SECRET))
    (challenges / "up").symlink_to("../..")
    server = baton.serve_tls(site={
        **guard, "symlinks": symlinks, "redirect_to_https": redirect_to_https, "spa": True,
        "listing": True, "clean_urls": True, "hidden": True, "error_pages": {"404": "/404.html"}})
    assert server.get(f"{FOLDER}/to-k_3N").body == b"proof"

    headers = {"Accept": "text/html", "Accept-Encoding": "gzip"}
    for name in ("missing", "deep", "page", "packed", "inside", "beside", "outside", "up"):
        response = server.get(f"{FOLDER}/{name}", headers)
        assert response.status == 404 and b"404 Not Found" in response.body, name
    refusal = 301 if redirect_to_https else 401 if "auth" in guard else 403
    for rest in ("", "/", "/.", "/..", "/../other", "/../../secret", "/%2e%2e/other", "/..%2fother",
                 "/deep/", "/deep/token", "/deep%2Ftoken", "/notes.txt", "/.hidden", "/up/secret",
                 "/to-k_3N/", "/%74o-k_3N", "//to-k_3N", "x/to-k_3N"):
        assert server.get(FOLDER + rest, headers).status == refusal, rest
    posted = server.connect().request("POST", f"{FOLDER}/to-k_3N")
    assert posted.status == (308 if redirect_to_https else refusal)


def test_a_linked_challenge_folder_opens_nothing_but_a_mounted_one_works(baton, folder, root):
    write(folder / "other" / "private" / "secret", SECRET)
    (folder / "other" / ".well-known").mkdir()
    (folder / "other" / FOLDER[1:]).symlink_to("../private")
    write(folder / "tokens" / "t", "proof")
    server = baton.serve(site=[
        {"hosts": "linked", "root": "other", "auth": AUTH},
        {"hosts": "mounted", "auth": AUTH, "route": [{"path": f"{FOLDER}/**", "root": "tokens"}]}])
    assert server.get(f"{FOLDER}/secret", {"Host": "linked"}).status == 404
    assert server.get(f"{FOLDER}/t", {"Host": "mounted"}).body == b"proof"


def test_on_an_open_site_a_link_is_followed_unless_it_leads_to_a_guard(baton, root, challenges):
    write(root / "staff" / "secret", SECRET)
    (challenges / "open").symlink_to("../../f.txt")
    (challenges / "guarded").symlink_to("../../staff/secret")
    server = baton.serve_tls(site={"redirect_to_https": True,
                                   "route": [{"path": "/staff/**", "auth": AUTH}]})
    assert server.get(f"{FOLDER}/open").body == b"first"
    assert server.get(f"{FOLDER}/guarded").status == 404


def test_a_guard_that_names_the_folder_holds_and_never_asks_in_the_clear(baton):
    server = baton.serve_tls(site={"redirect_to_https": True,
                                   "route": [{"path": "/.well-known/**", "auth": AUTH}]})
    assert server.get(f"{FOLDER}/to-k_3N").status == 301
    assert server.connect_tls().get(f"{FOLDER}/to-k_3N").status == 401
    assert server.connect_tls().get(f"{FOLDER}/to-k_3N", login("ann", "pw")).body == b"proof"


def test_a_redirect_applies_to_a_token_but_a_guarded_one_is_not_revealed(baton):
    route = [{"path": f"{FOLDER}/**", "redirect": "http://acme.test/{rest}"}]
    server = baton.serve_tls(site=[
        {"hosts": "open", "redirect_to_https": True, "route": route},
        {"hosts": "guarded", "auth": AUTH, "redirect": "https://files.test/?key=secret"}])
    assert server.get(f"{FOLDER}/t", {"Host": "open"}).headers["location"] == "http://acme.test/t"
    assert server.get(f"{FOLDER}/t", {"Host": "guarded"}).status == 401


def test_a_rate_covers_tokens(baton):
    server = baton.serve(site={"auth": AUTH, "rate": "1/h"})
    assert [server.get(f"{FOLDER}/to-k_3N").status for _ in range(2)] == [200, 429]
