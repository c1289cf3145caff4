"""The command line, addresses, and errors at start-up."""

import re
import socket

import pytest

from harness.system import CALLER, free_port, has_ipv6, write

QUICK = ("--workers", "1", "--user", CALLER)

needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="needs IPv6 on loopback")


def test_version(baton):
    short, long = baton.run("-v"), baton.run("--version")
    assert (short.returncode, long.returncode) == (0, 0)
    assert re.match(r"baton \d+\.\d+", short.stdout)
    assert short.stdout.splitlines()[0] == long.stdout.splitlines()[0]


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_help_names_every_flag_and_verb(baton, flag):
    result = baton.run(flag)
    assert result.returncode == 0
    for word in "--listen --workers --user -c -t -T -s reload reopen upgrade quit stop".split():
        assert word in result.stdout


def test_help_has_examples_that_parse_and_says_where_the_manual_is(baton):
    text = baton.run("--help").stdout
    assert "/share/doc/baton" in text.splitlines()[-1]
    examples = re.findall(r"(?m)^  (?:sudo )?baton (.*?)(?:  |$)", text)
    assert len(examples) >= 5
    for example in examples:
        assert baton.run(*example.split(), "--version").returncode == 0, example


def test_the_word_help_is_a_folder_only_if_there_is_one(baton, folder):
    assert baton.run("help").stdout == baton.run("--help").stdout
    write(folder / "help" / "f.txt", "a folder")
    assert baton.start("help", "-p", "0", *QUICK).get("/f.txt").body == b"a folder"


@pytest.mark.parametrize("line", [
    "--frobnicate", "-c", "--listen", "--listen nonsense", "--listen 127.0.0.1:65536",
    "--workers 0", "--workers many", "public public", "-c baton.toml public",
    "-c baton.toml -s", "-c baton.toml -s dance", "-c baton.toml -t -s reload",
])
def test_wrong_usage_exits_2(baton, line):
    baton.configure()
    result = baton.run(*line.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr


def test_serving_a_folder_needs_no_config(baton):
    server = baton.start("public", "--listen", "127.0.0.1:0", "--workers", "3", "--user", CALLER)
    assert server.urls(1) == [server.url()]
    assert len(server.workers()) == 3
    assert server.get("/f.txt").body == b"first"


def test_the_default_folder_is_the_current_one(baton, root):
    assert baton.start("--listen", "127.0.0.1:0", *QUICK, cwd=root).get("/f.txt").body == b"first"


def test_listen_may_be_repeated(baton, root):
    port = free_port()
    server = baton.start(root, "--listen", "127.0.0.1:0", "--listen", f"127.0.0.1:{port}", *QUICK)
    assert port in server.ports(2)
    for port in server.ports(2):
        assert server.get("/f.txt", port=port).body == b"first"


@pytest.mark.parametrize("address, hosts", [
    ("localhost:0", ["127.0.0.1"]),
    pytest.param("[::1]:0", ["::1"], marks=needs_ipv6),
    pytest.param(":0", ["127.0.0.1", "127.0.0.2", "::1"], marks=needs_ipv6),
])
def test_forms_of_address(baton, root, address, hosts):
    server = baton.start(root, "--listen", address, *QUICK)
    for host in hosts:
        assert server.get("/f.txt", host=host).body == b"first"


def test_a_missing_folder_is_named(baton):
    result = baton.run("absent", "--listen", "127.0.0.1:0", *QUICK)
    assert result.returncode == 1
    assert "absent" in result.stderr


def test_a_taken_port_is_named(baton, root):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        result = baton.run(root, "--listen", address, *QUICK)
    assert result.returncode == 1
    assert "address already in use" in result.stderr and address in result.stderr


def test_a_log_that_cannot_be_opened_is_named(baton):
    result = baton.run("-c", baton.configure(log={"access": "absent/access.log"}))
    assert result.returncode == 1
    assert "absent/access.log" in result.stderr


@pytest.mark.parametrize("verb", ["reload", "reopen", "upgrade", "quit", "stop", "status"])
def test_a_verb_fails_without_a_server(baton, verb):
    result = baton.run("-c", baton.configure(), "-s", verb)
    assert result.returncode == 1
    assert "baton.toml" in result.stderr


def test_a_verb_finds_the_master_of_its_own_config(baton, server, root):
    other = baton.serve(path=baton.folder / "other.toml")
    assert other.status().fields["pid"] == str(other.pid)
    result = baton.run("-c", "../baton.toml", "-s", "status", cwd=root)
    assert f"pid: {server.pid}\n" in result.stdout


def test_the_pid_file_lasts_as_long_as_the_master(baton):
    file = write(baton.folder / "baton.pid", "99999999 left by a crash\n")
    server = baton.serve(pid_file="baton.pid")
    assert int(file.read_text()) == server.pid
    server.reload()
    assert int(file.read_text()) == server.pid
    server.quit()
    assert not file.exists()
