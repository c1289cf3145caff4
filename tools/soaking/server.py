"""The server under test."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from .client import HOST

MOST_WORKERS = 4
PATIENCE_SECONDS = 30


class SoakError(Exception):
    """The run could not go on."""


class Server:
    def __init__(self, original: Path, folder: Path, root: Path) -> None:
        self.certificate = folder / "certificate.pem"
        self._original, self._folder, self._root = original, folder, root
        self._command = [str(folder / "baton"), "-c", str(folder / "baton.toml")]
        self._make_certificate()
        self.install_binary()
        # The master keeps sockets for the most workers that it has had, so begin with those.
        self.configure(MOST_WORKERS)
        with (folder / "error.log").open("wb") as log:
            self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log,
                                            stderr=log, start_new_session=True)

    def _make_certificate(self) -> None:
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-subj", "/CN=localhost", "-addext",
                        "subjectAltName=DNS:localhost", "-keyout", self._folder / "key.pem",
                        "-out", self.certificate], check=True, capture_output=True)

    def install_binary(self) -> None:
        os.replace(shutil.copy(self._original, self._folder / "baton.new"), self._command[0])

    def configure(self, workers: int) -> None:
        """The cache is small, so that it is full before memory is first measured."""
        Path(self._command[2]).write_text(f"""\
            workers = {workers}
            user = "{pwd.getpwuid(os.geteuid()).pw_name}"
            log.access = "access.log"
            limits.cache_size = "2MiB"
            [[site]]
            root = "{self._root}"
            listen = "{HOST}:0"
            listen_tls = "{HOST}:0"
            certificate = "{self.certificate}"
            key = "key.pem"
            http3 = true
            """)

    def log(self) -> str:
        return (self._folder / "error.log").read_text(errors="replace")

    def port(self, scheme: str) -> int:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            if found := re.search(rf"listening on {scheme}://\S+:(\d+)/", self.log()):
                return int(found[1])
            time.sleep(0.02)
        raise SoakError(f"baton did not start:\n{self.log()}")

    def control(self, verb: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*self._command, "-s", verb], capture_output=True, text=True,
                              timeout=PATIENCE_SECONDS)

    def workers(self, state: str = r"\w+") -> list[int]:
        status = self.control("status")
        if status.returncode != 0:
            raise SoakError(f"the master does not answer: {status.stderr}\n{self.log()[-2000:]}")
        return [int(pid) for pid in re.findall(rf"(?m)^ *(\d+) +\d+ +{state} ", status.stdout)]

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            raise SoakError("baton did not stop") from None
