"""Builds and runs the programs in clients/, which use the HTTP libraries of Go, node and Java.

Each takes `COMMAND VERSION CA_FILE URL`, where VERSION is 1.1 or 2. For a reply it prints the
version, the status and the SHA-256 of the content.

download PAUSE  Fetches the URL; abandons it after 1 MiB and resumes it; revalidates it. It sleeps
                for PAUSE milliseconds after each 64 KiB.
gunzip          Go only. Decompresses the URL as it arrives.
repeat          Java only. Prints "started" after the first request, goes on until its input ends,
                and prints the counts of successes and failures.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from .system import DEADLINE

SOURCES = Path(__file__).resolve().parents[1] / "clients"
GO_PACKAGES = Path("/usr/share/gocode")
TOOLS = {"go": "go", "node": "node", "java": "javac"}
# These halve the time that the JVM takes to start.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


class Clients:
    """`folder` holds the built programs. All processes of a test run share it."""

    def __init__(self, folder):
        self._folder = folder

    def _build(self, product, command, env=None):
        with open(self._folder / f"{product}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self._folder / product).exists():
                subprocess.run(command, cwd=self._folder, env=env, check=True)

    def _program(self, language):
        if not shutil.which(TOOLS[language]):
            pytest.skip(f"needs {TOOLS[language]}")
        if language == "go":
            self._build("go-client", ["go", "build", "-o", "go-client", SOURCES / "client.go"])
            return [self._folder / "go-client"]
        if language == "java":
            self._build("Client.class", ["javac", "-d", ".", SOURCES / "Client.java"])
            return [*JAVA, "-cp", self._folder, "Client"]
        return ["node", SOURCES / "client.mjs"]

    def quic_go(self):
        """The command for clients/quic.go. Debian 12 has the library under older names."""
        owners = [path.parent.name for path in GO_PACKAGES.glob("src/github.com/*/quic-go")]
        if not owners or not shutil.which("go"):
            pytest.skip("needs go and quic-go")
        source = self._folder / f"quic-{os.getpid()}.go"
        source.write_text((SOURCES / "quic.go").read_text().replace(
            "github.com/quic-go/", f"github.com/{max(owners)}/").replace(
            "http3.Transport", "http3.Transport" if "quic-go" in owners else "http3.RoundTripper"))
        self._build("quic-client", ["go", "build", "-o", "quic-client", source],
                    {**os.environ, "GO111MODULE": "off", "GOPATH": GO_PACKAGES})
        return [self._folder / "quic-client"]

    def _command(self, language, command, server, protocol, path):
        url = (server.url if protocol == "http1" else server.tls_url)(path)
        return [*self._program(language), command, "2" if protocol == "http2" else "1.1",
                server.settings["site"]["certificate"], url]

    def run(self, language, command, server, protocol, path, *more):
        """The lines that it prints. `server` comes from `serve_tls`, with one site."""
        return subprocess.run(
            [*self._command(language, command, server, protocol, path), *more], check=True,
            stdout=subprocess.PIPE, text=True, timeout=3 * DEADLINE).stdout.splitlines()

    @contextlib.contextmanager
    def java_repeating(self, server, path):
        """Asks for `path` over HTTP/2 throughout the block.

        Afterwards, what it has yielded has `successes` and `failures`.
        """
        tally = SimpleNamespace()
        with subprocess.Popen(self._command("java", "repeat", server, "http2", path), text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout.readline() == "started\n"
                yield tally
                counts = process.communicate(timeout=DEADLINE)[0]
                tally.successes, tally.failures = map(int, counts.split())
            finally:
                process.kill()
