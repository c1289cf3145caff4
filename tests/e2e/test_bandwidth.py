"""Pacing. A busy machine can make anything slow, so times have only lower bounds."""

import time

import pytest

from harness.system import KIB, noise, write


@pytest.mark.parametrize("size, rate", [(40 * KIB, "100KiB/s"), (2048 * KIB, "5MiB/s")])
def test_a_response_is_paced(client_for, root, size, rate):
    write(root / "paced.bin", noise(size))
    client = client_for(site={"bandwidth": rate})
    start = time.monotonic()
    assert (client.get("/paced.bin").body == noise(size)) is True
    assert time.monotonic() - start >= 0.2
    assert client.get("/f.txt").body == b"first"


def test_only_the_route_is_paced(client_for, big):
    client = client_for(site={"route": [{"path": "/f.txt", "bandwidth": "1KiB/s"}]})
    assert len(client.get("/big.bin").body) == len(big)


def test_a_paced_stream_holds_up_no_other(baton, root, big):
    write(root / "other.bin", big)
    server = baton.serve_tls(site={"route": [{"path": "/big.bin", "bandwidth": "10KiB/s"}]})
    connection = server.connect_http2()
    paced = connection.start("/big.bin")
    assert len(connection.get("/other.bin").body) == len(big)
    assert paced.status == 200 and not paced.over
