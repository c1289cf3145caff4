"""Pebble, a CA for tests, with a DNS server in which every name leads to 127.0.0.1."""

import contextlib
import json
import os
import ssl
import subprocess
import urllib.request

from .certificates import issue
from .system import DEADLINE, free_port, refuses, wait_for, write

_direct = urllib.request.build_opener(
    urllib.request.ProxyHandler({}),
    urllib.request.HTTPSHandler(context=ssl._create_unverified_context()))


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

    def root(self):
        with _direct.open(f"https://127.0.0.1:{self._admin_port}/roots/0", timeout=DEADLINE) as got:
            return got.read().decode()

    def set_dns(self, command, **record):
        _direct.open(f"http://127.0.0.1:{self._dns_admin_port}/{command}",
                     json.dumps(record).encode(), DEADLINE).close()

    def count(self, text):
        return (self._folder / "log").read_text().count(text)
