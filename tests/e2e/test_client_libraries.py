"""The HTTP libraries of Go, node and Java."""

import gzip
import hashlib

import pytest

from harness.server import TCP_CLIENTS
from harness.system import MIB, noise, wait_for, write

pytestmark = pytest.mark.slow


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize("pause", ["0", "2"], ids=["fast", "slow"])
@pytest.mark.parametrize("language", ["go", "node", "java"])
@pytest.mark.parametrize("protocol", TCP_CLIENTS)
def test_fetch_resume_and_revalidate(baton, root, clients, language, protocol, pause):
    content = noise(8 * MIB)
    write(root / "big.bin", content)
    version = "2" if protocol == "http2" else "1.1"
    assert clients.run(language, "download", baton.serve_tls(), protocol, "/big.bin", pause) == [
        f"{version} 200 {sha256(content)}", f"{version} 206 {sha256(content)}",
        f"{version} 304 {sha256(b'')}"]


def test_go_reads_a_large_file_in_small_steps_over_http2(baton, root, clients):
    # The content must compress a little, or gzip stores it and Go reads that in large steps.
    part = noise(MIB).translate(bytes(range(128)) * 2)
    member = gzip.compress(part)
    count = 64 * MIB // len(member) + 1
    write(root / "big.gz", member * count)
    assert clients.run("go", "gunzip", baton.serve_tls(), "http2", "/big.gz") == [
        f"2 200 {sha256(part * count)}"]


def test_java_makes_its_requests_on_one_http2_connection(baton, clients):
    server = baton.serve_tls()
    with clients.java_repeating(server, "/f.txt") as tally:
        wait_for(lambda: server.stdout().count("HTTP/2.0") >= 200, "200 requests")
        assert server.connections() == 1
    assert tally.successes >= 200 and tally.failures == 0
