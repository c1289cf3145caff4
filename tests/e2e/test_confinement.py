"""Nothing outside the root is served, and nothing hidden."""

import pytest

from harness.load import repeating
from harness.system import relink, write
from rig.without import without

DOTFILES = (".env", ".git/config", "a/.secret", "a/.well-known/t", ".well-known/.secret",
            ".well-knownx/t")


@pytest.fixture
def outside(root):
    """A folder whose name starts with the root's, which a comparison of prefixes would let in."""
    write(root.with_name(root.name + "-private") / "index.html", "secret")
    return write(root.with_name(root.name + "-private") / "f.txt", "secret").parent


@pytest.fixture(params=["with openat2", "without openat2"])
def confined(request, client_for):
    """A client of a default server. Some service sandboxes take openat2 away."""
    prefix = without("openat2") if request.param == "without openat2" else []
    return client_for(launch={"prefix": prefix})


def test_dotfiles_are_hidden(client, root):
    for name in DOTFILES:
        write(root / name, "secret")
    for path in (*DOTFILES, "%2Eenv", "%2egit/config", ".git", ".git/", ".well-known/../.env"):
        assert client.get(f"/{path}").status == 404, path


def test_well_known_is_served(client, root):
    write(root / ".well-known" / "acme-challenge" / "t", "token")
    assert client.get("/.well-known/acme-challenge/t").body == b"token"


def test_hidden_true_serves_dotfiles(client_for, root):
    client = client_for(site={"hidden": True})
    for name in DOTFILES:
        write(root / name, name)
        assert client.get(f"/{name}").body == name.encode()


def test_hiding_is_about_the_request_not_the_disk(client_for, folder):
    root = write(folder / ".site" / ".store" / "a.txt", "shown").parent.parent
    (root / "a.txt").symlink_to(".store/a.txt")
    assert client_for(site={"root": root}).get("/a.txt").body == b"shown"


def test_dot_segments_do_not_leave_the_root(client, outside):
    for up in ("../", "%2e%2e/", ".%2E/", "..%2f", "..%5c", "%252e%252e/", "x/../../", "/../"):
        assert client.get(f"/{up}{outside.name}/f.txt").status in (400, 404), up
    assert client.get(f"/{outside}/f.txt").status == 404


def test_links_that_end_inside_are_followed(confined, root, outside):
    write(root / "docs" / "page.txt", "page")
    (outside / "back").symlink_to(root / "docs" / "page.txt")
    links = {
        "relative": "docs/page.txt",
        "absolute": root / "docs" / "page.txt",
        "chained": "relative",
        "out-and-back": f"../{root.name}/docs/page.txt",
        "by-way-of-outside": outside / "back",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
        assert confined.get(f"/{name}").body == b"page", name
    (root / "latest").symlink_to("docs")
    assert confined.get("/latest/page.txt").body == b"page"


def test_links_that_end_outside_or_nowhere_are_not_found(confined, root, outside):
    links = {
        "relative": f"../{outside.name}/f.txt",
        "absolute": outside / "f.txt",
        "chained": "relative",
        "folder": outside,
        "dangling": "missing",
        "loop": "loop",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    for path in (*links, "folder/", "folder/f.txt"):
        assert confined.get(f"/{path}").status == 404, path


@pytest.mark.parametrize("name, path", [("out.txt", "/out.txt"), ("docs/index.html", "/docs/")])
def test_a_refused_link_logs_the_setting_to_change(client, root, outside, name, path):
    (root / "docs").mkdir()
    (root / name).symlink_to(outside / "f.txt")
    assert client.get(path).status == 404
    assert path.strip("/") in client.server.wait_for_error("symlinks")


def test_symlinks_any_follows_links_out(client_for, root, outside):
    (root / "out").symlink_to(outside)
    assert client_for(site={"symlinks": "any"}).get("/out/f.txt").body == b"secret"


def test_a_link_swapped_during_lookups_never_leaks(confined, root, outside):
    write(root / "docs" / "f.txt", "inside")
    (root / "link").symlink_to("docs")

    def swap():
        relink(root / "link", outside)
        relink(root / "link", "docs")

    with repeating(swap):
        for _ in range(300):
            response = confined.get("/link/f.txt")
            assert response.status < 500 and response.body != b"secret"
    assert confined.get("/link/f.txt").body == b"inside"
