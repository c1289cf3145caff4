"""Checking that a server returns the right bytes."""

import gzip
import http.client
import math
import socket
import ssl
from contextlib import closing

from rig import http3

from . import tls
from .configs import HOST, Site
from .console import BenchError
from .files import Contents
from .processes import run

TIMEOUT_SECONDS = 10
MOST_FILES_CHECKED = 250


def connect(site: Site) -> http.client.HTTPConnection:
    if not site.row.tls:
        return http.client.HTTPConnection(HOST, site.port, timeout=TIMEOUT_SECONDS)
    context = ssl.create_default_context(cafile=site.certificate)
    return http.client.HTTPSConnection(HOST, site.port, timeout=TIMEOUT_SECONDS, context=context)


def connect_tls(site: Site, protocol: str, name: str = "localhost",
                is_distant: bool = False) -> ssl.SSLSocket:
    with socket.socket() as plain:
        plain.settimeout(TIMEOUT_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if is_distant:
            # With loopback's 64 KiB segments, the kernel would hold megabytes for each client.
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * 1024)
        plain.connect((HOST, site.port))
        return tls.client_context(protocol).wrap_socket(plain, server_hostname=name)


def decode(body: bytes, encoding: str) -> bytes:
    match encoding:
        case "identity":
            return body
        case "gzip":
            return gzip.decompress(body)
        case "br":
            return run(["brotli", "-dc"], body)
        case "zstd":
            return run(["zstd", "-dc"], body)
    raise BenchError(f"unknown Content-Encoding {encoding}")


def check_reply(connection: http.client.HTTPConnection, site: Site, path: str, file: bytes) -> int:
    """Fetches a path and compares it with the file. Returns the size of the body as sent."""
    headers = dict(header.split(": ", 1) for header in site.row.headers)
    try:
        connection.request("GET", path, headers=headers)
        reply = connection.getresponse()
        body = reply.read()
    except http.client.HTTPException as problem:
        raise BenchError(f"{path}: {problem!r}") from problem
    if reply.status != site.row.status:
        raise BenchError(f"{path} got status {reply.status}")
    encoding = reply.getheader("Content-Encoding", "identity")
    if not site.row.target and decode(body, encoding) != file:
        raise BenchError(f"{path} differs from the file")
    return len(body)


def check_http2_reply(site: Site, path: str, file: bytes) -> int:
    if run(["nghttp", "--no-verify-peer", site.url + path]) != file:
        raise BenchError(f"{path} differs from the file")
    return len(file)


def check_http3_reply(site: Site, path: str, file: bytes) -> int:
    body = bytearray()
    with closing(http3.Client(site.port, timeout=TIMEOUT_SECONDS)) as client:
        client.open_control_stream()
        client.ask(path)
        while (event := client.next_event()).kind not in ("end", "reset"):
            body += event.payload if event.kind == "data" else b""
    if body != file:
        raise BenchError(f"{path} differs from the file")
    return len(file)


def check_site(site: Site, contents: Contents) -> float:
    """Fetches every file, or an even sample. Returns the mean size of the bodies as sent."""
    sample = list(contents.items())[::math.ceil(len(contents) / MOST_FILES_CHECKED)]
    if site.row.streams and not site.row.target:
        check = check_http3_reply if site.row.http3 else check_http2_reply
        sizes = [check(site, path, file) for path, file in sample]
    else:
        with closing(connect(site)) as connection:
            sizes = [check_reply(connection, site, path, file) for path, file in sample]
    return sum(sizes) / len(sizes)
