"""Pebble, a CA for tests, with a DNS server in which every name leads to 127.0.0.1."""

import contextlib
import http.client
import json
import os
import shutil
import ssl
import subprocess
import tempfile
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .certificates import issue
from .system import DEADLINE, free_port, refuses, wait_for, write

_direct = urllib.request.build_opener(
    urllib.request.ProxyHandler({}),
    urllib.request.HTTPSHandler(context=ssl._create_unverified_context()))


@contextlib.contextmanager
def http_server(answer, port=0, tls=None):
    """Yields its port. `answer(request, body)` gives a status, fields and a body."""
    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, fields, body = answer(self, sent)
            self.send_response(status)
            for name, value in {**fields, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_POST = reply

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def only_programs(*real, **scripts):
    """Yields variables with which baton finds no other ACME client, whatever user runs it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for program in real:
            Path(name, program).symlink_to(shutil.which(program))
        for program, text in scripts.items():
            write(Path(name, program), "#!/bin/sh\n" + text).chmod(0o755)
        yield {"PATH": name}


class Pebble:
    """It looks for challenges on `http_port`."""

    def __init__(self, folder):
        self._folder = folder
        ports = set()
        while len(ports) < 5:
            ports.add(free_port())
        self.http_port, self._port, self._admin_port, self.dns_port, self._dns_admin_port = ports
        self._files = issue().save(folder)
        self.settings = {"email": "ops@example.test", "ca_file": self._files["certificate"],
                         "directory": f"https://127.0.0.1:{self._port}/dir",
                         "storage": folder / "storage"}

    @contextlib.contextmanager
    def _process(self, command, port, **options):
        with open(self._folder / "log", "ab") as log, subprocess.Popen(
                command, stdout=log, stderr=log, **options) as process:
            try:
                wait_for(lambda: not refuses(port), f"{command[0]} to listen")
                yield
            finally:
                process.kill()

    @contextlib.contextmanager
    def running(self, **settings):
        config = write(self._folder / "pebble.json", json.dumps({"pebble": {
            "listenAddress": f"127.0.0.1:{self._port}", "httpPort": self.http_port,
            "managementListenAddress": f"127.0.0.1:{self._admin_port}", "tlsPort": self.http_port,
            "certificate": str(self._files["certificate"]), "privateKey": str(self._files["key"]),
            **settings}}))
        dns = f"127.0.0.1:{self.dns_port}"
        env = {**os.environ, "PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}
        with self._process(["pebble-challtestsrv", "-dns01", dns, "-http01=", "-https01=",
                            "-tlsalpn01=", "-defaultIPv6=", "-management",
                            f"127.0.0.1:{self._dns_admin_port}"], self._dns_admin_port), \
                self._process(["pebble", "-config", config, "-dnsserver", dns], self._port,
                              env=env):
            yield self

    @contextlib.contextmanager
    def behind(self, intercept):
        """Yields the directory of a CA that is Pebble, unless `intercept(path, body)` answers."""
        def answer(request, body):
            with contextlib.closing(http.client.HTTPSConnection(
                    "127.0.0.1", self._port, context=ssl._create_unverified_context())) as ca:
                if own := intercept(request.path, body):
                    return own
                ca.request(request.command, request.path, body, dict(request.headers))
                reply = ca.getresponse()
                fields = {name: value for name, value in reply.getheaders()
                          if name not in ("Transfer-Encoding", "Content-Length")}
                return reply.status, fields, reply.read()

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._files["certificate"], self._files["key"])
        with http_server(answer, tls=tls) as port:
            yield f"https://127.0.0.1:{port}/dir"

    def stored(self, name):
        """The path of a file in the storage, which need not exist."""
        return self.settings["storage"] / self.settings["directory"][8:].translate(
            str.maketrans(":/", "__")) / name

    def root(self):
        with _direct.open(f"https://127.0.0.1:{self._admin_port}/roots/0", timeout=DEADLINE) as got:
            return got.read().decode()

    def set_dns(self, command, **record):
        _direct.open(f"http://127.0.0.1:{self._dns_admin_port}/{command}",
                     json.dumps(record).encode(), DEADLINE).close()

    def count(self, text):
        return (self._folder / "log").read_text().count(text)
