"""The account key, the key that binds the account and the DNS settings stay with the order."""

import base64
import contextlib
import os
import re
from pathlib import Path

import pytest

from harness.certificates import openssl
from harness.pebble import Pebble, only_programs
from harness.system import SANITIZED, children, needs, needs_root, wait_for, write
from test_acme import presented, serve, stored

pytestmark = [needs("pebble"), needs("lego"), needs("uacme"), pytest.mark.slow]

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
    found += [secrets_in(new, key)]
    assert found == [{"the config"}] * 2


@pytest.mark.parametrize("client", [pytest.param("uacme", marks=needs_root), "lego"])
def test_the_binding_key_is_on_no_command_line(baton, pebble, acme, client):
    def command_lines(pid):
        with contextlib.suppress(OSError):
            yield Path(f"/proc/{pid}/cmdline").read_text()
            for child in children(pid):
                yield from command_lines(child)

    def look(path, _):
        if path == "/sign-me-up":
            seen.update(command_lines(os.getpid()))

    seen = set()
    with pebble.running(**BINDS_ACCOUNTS), pebble.behind(look) as directory, \
            only_programs(client) as variables:
        serve(baton, pebble, "a.test", acme={**acme, "directory": directory},
              launch={"env": variables})
        wait_for(lambda: pebble.count("Added order"), "the account")
    assert f"{client}\0(hidden)" in "".join(seen) and EAB_KEY not in "".join(seen)
