"""Folder listings, as pages and as JSON."""

import html
import json
import os
import re

import pytest

from harness.passwords import entry, login
from harness.system import write

pytestmark = pytest.mark.usefixtures("any_kernel")

JSON = {"Accept": "application/json"}


def rows(response):
    """The (link, text) of each entry."""
    assert response.status == 200
    found = re.findall(r'<td><a href="([^"]*)">([^<]*)</a>', response.body.decode())
    return [(html.unescape(link), html.unescape(text)) for link, text in found]


def names(client, path, headers=None):
    return [item["name"] for item in json.loads(client.get(path, {**JSON, **(headers or {})}).body)]


@pytest.fixture
def client(client_for):
    return client_for(site={"listing": True})


def test_awkward_names_stay_text_and_their_links_work(client, root):
    awkward = ["a?b", "a#b", "5%", "c:d", "<i>x", "R&D", 'q"\'', "a b+\\", "é", "line\nbreak"]
    files = [name.encode() for name in awkward] + [b"caf\xe9"]
    for name in files:
        write(root / "<b>" / os.fsdecode(name), name)
    (root / "<b>" / "dangling").symlink_to("nowhere")
    page = client.get("/%3Cb%3E/")
    assert b"<i>" not in page.body and b"<b>" not in page.body and b"<script" not in page.body
    assert {text for _, text in rows(page)} >= set(awkward[:-1])
    links = [link for link, _ in rows(page)]
    assert not any(set(link) & set(":?#") for link in links)
    assert sorted(client.get("/%3Cb%3E/" + link).body for link in links) == sorted(files)
    assert [item["href"] for item in json.loads(client.get("/%3Cb%3E/", JSON).body)] == links


def test_json_and_sorting(client, root):
    for name, size, mtime in (("v10", 1, 2000), ("V9", 3, 3000), ("a", 2, 0)):
        write(root / "d" / name, "x" * size, mtime)
    (root / "d" / "z").mkdir()
    for query, expected in {"": "z a V9 v10", "?order=desc": "z v10 V9 a",
                            "?sort=size": "z v10 a V9",
                            "?sort=date&order=desc": "z V9 v10 a"}.items():
        assert names(client, "/d/" + query) == expected.split()
    response = client.get("/d/", JSON)
    assert response.headers["content-type"] == "application/json"
    assert "Accept" in response.headers["vary"].split(", ")
    assert json.loads(response.body)[1] == {
        "name": "a", "href": "a", "type": "file", "size": 2, "modified": "1970-01-01T00:00:00Z"}


def test_a_listing_is_never_stale_and_gives_way_to_an_index(client, root):
    write(root / "d" / "a", "a")
    tag = client.get("/d/").headers["etag"]
    assert client.get("/d/", {"If-None-Match": tag}).status == 304
    write(root / "d" / "a", "longer")
    assert client.get("/d/", {"If-None-Match": tag}).status == 200
    write(root / "d" / "index.html", "index")
    assert client.get("/d/").body == b"index"
    assert client.get("/gone/").status == client.get("/f.txt/").status == 404


def test_hidden_and_guarded_entries_do_not_show(client_for, baton, root):
    for name in ("open", ".env", "staff/a", "lan", "gone"):
        write(root / "d" / name, "x")
    users = write(root / "d" / "users", entry("ann", "pw"))
    os.mkfifo(root / "d" / "fifo")
    (root / "d" / "out").symlink_to(baton.second_root())
    (root / "d" / "alias").symlink_to("lan")
    client = client_for(site={"listing": True, "route": [
        {"path": "/d/staff/**", "auth": {"users": users}}, {"path": "/d/lan", "allow": []},
        {"path": "/d/gone", "status": 404}]})
    assert names(client, "/d/") == ["open"]
    assert client.get("/d/staff/").status == 401
    assert names(client, "/d/staff/", login("ann", "pw")) == ["a"]


def test_a_link_to_a_folder_is_listed(client, root):
    write(root / "v2" / "d" / "a", "a")
    (root / "latest").symlink_to("v2")
    assert names(client, "/latest/") == ["d"]
    assert names(client, "/latest/d/") == ["a"]
