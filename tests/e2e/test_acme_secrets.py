"""The account key, the key that binds the account and the DNS settings stay with the order."""

import base64
import contextlib
import os
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness.certificates import issue, openssl
from harness.pebble import Pebble
from harness.server import no_leak_check
from harness.system import SANITIZED, free_port, needs, needs_root, wait_for, write
from test_acme import presented, serve, stored

pytestmark = [needs("pebble"), needs("lego"), pytest.mark.slow]

EAB_KEY = "-_-_c2VjcmV0LWJpbmRpbmctc2VjcmV0LWJpbmRpbmctMQ"
DNS_SECRET = "the-secret-of-the-dns-provider"
BINDS_ACCOUNTS = {"externalAccountBindingRequired": True, "externalAccountMACKeys": {"id": EAB_KEY}}


@pytest.fixture
def pebble(folder):
    return Pebble(folder / "ca")


@pytest.fixture
def acme(folder):
    return {"eab_id": "id", "eab_key_file": write(folder / "eab", EAB_KEY + "\n"),
            "dns_env_file": write(folder / "dns", f"# Padding, which free() overwrites.\n"
                                                  f"PROVIDER_API_TOKEN={DNS_SECRET}\n")}


def writable_memory(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(),
                                     re.MULTILINE):
            with contextlib.suppress(OSError):
                yield os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))


def secrets_in(pid, account_key):
    lines = account_key.splitlines()
    text = openssl("pkey", "-text", "-noout", input=account_key)
    number = bytes.fromhex(re.sub(r"[\s:]", "", text.split("priv:")[1].split("pub:")[0]))[-32:]
    # An allocator overwrites the start of what is freed, so it is the ends that would be left.
    needles = {"the key's text": lines[1][-24:].encode(), "the key's number": number[-16:],
               "the key's number, little-endian": number[::-1][-16:],
               "the binding key's text": EAB_KEY[-20:].encode(),
               "the binding key": base64.urlsafe_b64decode(EAB_KEY + "==")[-16:],
               "the DNS secret": DNS_SECRET[-16:].encode(), "the config": b"a.test"}
    return {name for region in writable_memory(pid) for name, needle in needles.items()
            if needle in region}


@needs_root
@pytest.mark.skipif(SANITIZED, reason="a sanitizer's shadow memory is too large to search")
def test_no_worker_holds_a_secret_of_the_account(baton, pebble, acme):
    with pebble.running(**BINDS_ACCOUNTS):
        server = serve(baton, pebble, "a.test", acme=acme)
        key = stored(pebble, "account.key").read_text()
        found = [secrets_in(server.worker(), key)]
        wait_for(lambda: presented(server, "a.test", pebble.root()), "a certificate")
    server.must("reload")
    old = wait_for(lambda: len(pids := server.workers()) == 1 and pids, "lego to end").pop()
    server.kill_worker(old)
    new = wait_for(lambda: server.workers() - {old}, "a new worker").pop()
    assert presented(server, "a.test")
    found += [secrets_in(new, key), secrets_in(server.pid, key)]
    assert found == [{"the config"}] * 3


@needs("strace")
def test_lego_is_never_given_the_binding_key_and_a_second_order_finds_the_account(
        baton, pebble, acme, folder):
    trace = folder / "trace"
    strace = ["strace", "-D", "-f", "--seccomp-bpf", "-v", "-s999", "-etrace=execve", "-o", trace]
    with pebble.running(**BINDS_ACCOUNTS):
        server = serve(baton, pebble, "a.test", "b.test", acme=acme,
                       launch={"prefix": strace, "env": no_leak_check()})
        for name in ("a.test", "b.test"):
            wait_for(lambda: presented(server, name, pebble.root()), "a certificate")
    assert "--domains=b.test" in trace.read_text() and EAB_KEY not in trace.read_text()


@pytest.mark.parametrize("change, error", [
    ({"eab_id": "other"}, "check eab_id and eab_key_file"),
    ({"eab_key_file": "wrong"}, "check eab_id and eab_key_file"),
    ({"eab_key_file": "junk"}, "holds no base64url key"),
    ({"ca_file": None}, "name the CA's own root in ca_file"),
    ({"directory": "https://127.0.0.1:{closed}/dir"}, "the CA cannot be reached"),
])
def test_a_failure_to_bind_the_account_is_explained(baton, pebble, acme, folder, change, error):
    write(folder / "wrong", "d3Jvbmctd3Jvbmctd3Jvbmctd3Jvbmctd3Jvbmctd3Jvbmc")
    write(folder / "junk", "?!?!")
    change = {key: value and value.format(closed=free_port()) for key, value in change.items()}
    with pebble.running(**BINDS_ACCOUNTS):
        serve(baton, pebble, "a.test", acme={**acme, **change}).wait_for_error(error)


@contextlib.contextmanager
def proxy_to(port):
    """Yields the URL of a proxy that connects everyone to a port on loopback."""
    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                self.send_response(200)
                self.end_headers()
                threading.Thread(target=copy, args=[upstream, self.connection]).start()
                copy(self.connection, upstream)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("name, outcome", [("ca.test", "got a certificate"),
                                           ("other.test", "certificate verify failed")])
def test_the_ca_is_reached_through_a_proxy_and_its_name_is_checked(baton, pebble, acme, folder,
                                                                   name, outcome):
    files = issue("ca.test").save(folder / "named")
    port = int(re.search(r":(\d+)/", pebble.settings["directory"])[1])
    with pebble.running(**BINDS_ACCOUNTS, certificate=str(files["certificate"]),
                        privateKey=str(files["key"])), proxy_to(port) as url:
        acme.update(directory=f"https://{name}/dir", ca_file=files["certificate"])
        server = serve(baton, pebble, "a.test", acme=acme,
                       launch={"env": {"HTTPS_PROXY": url, "NO_PROXY": "x.test,.a.test"}})
        server.wait_for_error(outcome)
