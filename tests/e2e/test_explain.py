"""--explain, and what baton says of configs that cannot work."""

import os
import re

import pytest

from harness.passwords import entry, login
from harness.system import write


def check_config(baton, text):
    """`text` starts at line 3."""
    config = baton.configure(f'[[site]]\nroot = "/usr"\n{text}\n')
    return baton.run("-c", config, "-t")


def route(**keys):
    return "[[site.route]]\n" + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


def explain(baton, url, *fields):
    result = baton.run("-c", baton.config, "--explain", url, *(f"-H{field}" for field in fields))
    assert result.returncode == 0, result.output
    return result.stdout


def test_it_names_routes_and_files_and_agrees_with_the_server(baton, root):
    write(root / "a.css", "a", mtime=1_700_000_000)
    server = baton.serve(site={"hosts": "a.test", "route": [
        {"path": "/other", "status": 410},
        {"path": "/{name}.v1.css", "try": ["{path}", "/{name}.css"], "headers": {"X-A": "1"}}]})
    steps, fields = explain(baton, "http://a.test/a.v1.css").split("\n\n")
    lines = baton.config.read_text().splitlines()
    assert steps.splitlines()[1:] == [
        f"site    a.test ({baton.config}:{lines.index('[[site]]') + 1})",
        f"route   /{{name}}.v1.css ({baton.config}:{lines.index('status = 410') + 3})",
        f"tried   {root}/a.v1.css: no such file", f"tried   {root}/a.css: found",
        "status  200 OK", "reason  found"]
    told = {name.lower(): value for name, value in re.findall(r"(.+?): (.*)", fields)}
    sent = dict(server.get("/a.v1.css", {"Host": "a.test"}).headers)
    assert {**told, "date": ""} == {**sent, "date": ""}


def test_each_cause_has_its_own_reason(baton, root, folder):
    write(root / "empty" / "x", "x")
    write(folder / "htpasswd", entry("ann", "pw"))
    (root / "out").symlink_to(folder / "htpasswd")
    os.mkfifo(root / "fifo")
    baton.configure(site={"hosts": "localhost", "route": [
        {"path": "/f.txt", "auth": {"users": "htpasswd"}}, {"path": "/d", "deny": "all"},
        {"path": "/a", "allow": []}, {"path": "/t", "try": "/none"}]})

    def password(text):
        return "Authorization: " + login("ann", text)["Authorization"]

    for request, reason in {
            ("/none",): "no such file", ("/.git",): "hidden path", ("/empty/",): "no index file",
            ("/a%2Fb",): "encoded slash in the path", ("/out",): "link out of the root",
            ("/fifo",): "special or secret file", ("/t",): "no file of those in try",
            ("/d",): "address is in deny", ("/a",): "address is not in allow",
            ("other.test/",): "no site for this host", ("/f.txt",): "no password",
            ("/f.txt", password("no")): "wrong user or password",
            ("/f.txt", password("pw")): "found"}.items():
        assert f"\nreason  {reason}\n" in explain(baton, *request), request


def test_it_takes_a_folder_and_https_and_refuses_what_it_cannot_ask(baton, root):
    served = root, "--user", baton.user
    assert "status  200" in baton.run(*served, "--explain", "/f.txt").stdout
    for flags, status, message in (
            (["--explain", "https://a.test/"], 1, "no site has listen_tls"),
            (["--explain", "/", "-H", "no colon"], 1, "-H 'Name: value'"),
            (["-H", "A: b"], 2, "-H goes with --explain")):
        result = baton.run(*served, *flags)
        assert result.returncode == status and message in result.stderr
    baton.serve_tls(site={"redirect_to_https": True})
    assert "reason  redirect_to_https" in explain(baton, "http://localhost/")
    assert "status  200" in explain(baton, "https://localhost/")


@pytest.mark.parametrize("text, status, message", [
    ('hosts = "_"', 1, "leave hosts out"),
    ('redirect = "https://$host/"', 1, "in place of $host, write {host}"),
    (route(regex="/(.*)", redirect="/a/$1"), 1, "in place of $1, write {1}"),
    (route(path="/a/**", redirect="/b/:splat"), 1, "in place of :splat, write {rest}"),
    ("status = 444", 1, "write status = 403"),
    ("autoindex = true", 1, "baton calls it listing"),
    ('server_name = "a"', 1, "baton calls it hosts"),
    ('try_files = "a"', 1, "baton calls it try"),
    ('try = "=404"', 1, "404 comes last by itself"),
    ("burst = 5", 1, "burst needs a rate"),
    (route(regex="(?!a)"), 1, "RE2 has no lookaround"),
    (route(path="/a", status=404, body="b"), 1, "body needs a status"),
    (route(path="/a", rewrite="/{1}"), 1, "rewrite: {1} is not"),
    (route(rewrite="/a") + "header.A = 'b'\n", 1, "cannot rewrite"),
    (route(regex="/a", path="/a"), 1, "a path or a regex, not both"),
    (route(regex="/(a)", redirect="/{2}"), 1, "{2} is not"),
    (route(path=["/{a}", "/b"], redirect="/{a}"), 1, "{a} is not"),
    (route(path="/{a}", redirect="https://{a}.test/"), 1, "must follow a slash after the host"),
    (route(path="/**/{a}/**"), 1, "between two **"),
    (route(type="application/javascript"), 0, 'write "text/javascript"'),
    (route(path="/old/x", redirect="/y") + route(path="/old/**", redirect="/z"), 0,
     "FILE:3: this redirect is hidden by the one at FILE:6"),
    (route(path="/a", redirect="/b") + route(path="/b", redirect="/a"), 0,
     "FILE:3: this redirect loops, through the one at FILE:6"),
    (route(path="/a/**", redirect="/a/b/{rest}"), 0, "FILE:3: this redirect loops"),
    (route(path="/**/a/**", redirect="https://a.test/{rest}"), 0,
     "FILE:5: {rest} is all from the first ** to the last, for the route at FILE:3"),
])
def test_a_config_that_cannot_work_is_told_why(baton, text, status, message):
    result = check_config(baton, text)
    assert result.returncode == status
    assert message in result.stderr.replace(str(baton.config), "FILE")


def test_redirects_that_work_get_no_warning(baton):
    result = check_config(baton, "".join([
        route(path="/old/**", redirect="/new/{rest}"), route(path="/old/x", redirect="/old/y"),
        route(path="/old/*.css", redirect="/a.css")]))
    assert (result.returncode, result.stderr) == (0, "")
