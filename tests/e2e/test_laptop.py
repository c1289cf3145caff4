"""The flags with which someone shares a folder or a file, with no config."""

import gzip
import re
import signal
import socket

import pytest

from harness.certificates import issue
from harness.passwords import login
from harness.system import free_port, write


@pytest.fixture
def start(baton):
    def run(*arguments):
        port = [] if {"-p", "--listen"} & set(arguments) else ["-p", "0"]
        server = baton.start(*arguments, *port, "--workers", "1", "--user", baton.user)
        server.tls_port = server.port
        return server
    return run


@pytest.mark.parametrize("flag", ["-p", "--listen"])
def test_a_bare_port_is_on_loopback(start, root, flag):
    port = free_port()
    server = start(root, flag, str(port))
    assert server.urls(1) == [f"http://127.0.0.1:{port}/"]
    assert f"baton: serving {root}\n" in server.stderr() and "--listing" not in server.stderr()


def test_start_up_gives_addresses_to_click_and_hints(start, baton, folder):
    server = start(write(folder / "empty" / "a.txt", "").parent, "--listen", ":0")
    assert f"open http://127.0.0.1:{server.port}/" in server.stderr()
    assert "--listing shows its files" in server.stderr()
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = baton.run("-p", str(other.getsockname()[1]), "--user", baton.user)
    assert taken.returncode == 1 and "as with -p" in taken.stderr


@pytest.mark.parametrize("name, path", [("a b.txt", "/a%20b.txt"), (".env", "/.env"),
                                        ("*.txt", "/*.txt"), ("{x}.txt", "/%7Bx%7D.txt")])
def test_one_file_is_served_and_nothing_beside_it(start, root, name, path):
    server = start(write(root / name, "the one"))
    assert server.get("/").body == server.get(path).body == b"the one"
    for other in ("/f.txt", "/index.html", "/./f.txt", f"{path}/../f.txt"):
        assert server.get(other).status == 404


def test_one_file_may_be_a_link_and_its_precompressed_file_is_not_served(start, root):
    (root / "latest é.txt").symlink_to(write(root / "v2.txt", "two" * 999).name)
    write(root / "latest é.txt.gz", gzip.compress(b"something else"))
    server = start(root / "latest é.txt")
    for path in ("/", "/latest%20%C3%A9.txt"):
        assert gzip.decompress(server.get(path, {"Accept-Encoding": "gzip"}).body) == b"two" * 999
    assert server.get("/v2.txt").status == server.get("/latest%20%C3%A9.txt.gz").status == 404


def test_cors_clean_urls_hidden_and_quiet(start, root):
    write(root / ".about.html", "about")
    server = start(root, "--cors", "--clean-urls", "--hidden", "-q")
    response = server.get("/.about")
    assert (response.body, response.headers["access-control-allow-origin"]) == (b"about", "*")
    assert server.connect().request("OPTIONS", "/").headers["access-control-allow-headers"] == (
        "*, Authorization")
    server.quit()
    assert server.stdout() == "" and " info " not in server.stderr()


def test_a_login_from_the_command_line(start, root):
    server = start(root, "--auth", "ann:p:w ${x}")
    assert [server.get("/", headers).status
            for headers in (login("ann", "p:w ${x}"), login("ann", "p"), {})] == [200, 401, 401]


def test_a_made_up_password_and_certificate_last_through_an_upgrade(start, root):
    server = start(root, "--auth", "ann", "--tls")
    password = re.search(r"the password of ann is (\w{16})\n", server.stderr())[1]
    certificate = server.connect_tls().certificate
    server.signal(signal.SIGUSR2)
    server.wait_for_error("upgrade done")
    connection = server.connect_tls()
    assert connection.certificate == certificate
    assert connection.get("/f.txt", login("ann", password)).body == b"first"
    assert "warn" not in server.stderr()


def test_a_certificate_from_the_command_line(start, root, folder):
    files = issue().save(folder)
    server = start(root, "--cert", files["certificate"], "--key", files["key"])
    assert server.connect_http2().certificate == issue().der


@pytest.mark.parametrize("arguments", [
    "-p 70000", "-p x", "--auth :pw", "--auth ann:", "--cert c.pem", "--domain a.test",
    "--domain a.test --email a@a.test -p 80", "public/f.txt --listing"])
def test_wrong_usage(baton, arguments):
    assert baton.run(*arguments.split(), "-t").returncode == 2
