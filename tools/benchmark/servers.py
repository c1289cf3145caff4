"""The servers under test, and starting and stopping them."""

import functools
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rig.without import without

from . import configs, processes, tls
from .configs import HOST, Site
from .console import BenchError, progress
from .roots import scratch_folder
from .rows import BASELINE, CADDY, FLOOR, ONE_SITE, THREADED_NGINX, Row

BATON = "baton"
START_SECONDS = 60
STOP_SECONDS = 5
IDLE_MICROSECONDS = 2000  # of CPU in a second
NGINX = os.environ.get("BENCH_NGINX", "nginx")
CADDY_PROGRAM = os.environ.get("BENCH_CADDY", "caddy")


@dataclass(frozen=True)
class Server:
    name: str
    kind: str  # differs from the name only when several builds of baton run
    command: tuple[str, ...]  # the config file's path follows
    config: Callable[[Site], str]
    version_flag: str | None = "-v"
    gets_gzip_copies: bool = False


def all_servers(batons: Sequence[Path], baseline: Path | None, canned: Path) -> list[Server]:
    names = [BATON] if len(batons) == 1 else [f"{BATON}-{n + 1}" for n in range(len(batons))]
    return [
        *(Server(name, BATON, (str(path), "-c"), configs.baton)
          for name, path in zip(names, batons)),
        *([Server(BASELINE, BASELINE, (str(baseline), "-c"), configs.baton)] if baseline else []),
        *(Server(ONE_SITE, ONE_SITE, (str(path), "-c"), configs.baton_one_site, version_flag=None)
          for path in batons[:1]),
        Server("nginx", "nginx", (NGINX, "-c"), configs.nginx_packaged),
        Server("nginx-tuned", "nginx-tuned", (NGINX, "-c"), configs.nginx_tuned,
               gets_gzip_copies=True),
        Server(THREADED_NGINX, THREADED_NGINX, (NGINX, "-c"), configs.nginx_threaded),
        *([Server("h2o", "h2o", ("h2o", "-c"), configs.h2o, gets_gzip_copies=True)]
          if shutil.which("h2o") else []),
        Server("lighttpd", "lighttpd", ("lighttpd", "-D", "-f"), configs.lighttpd,
               gets_gzip_copies=True),
        *([Server(CADDY, CADDY, (CADDY_PROGRAM, "run", "--adapter=caddyfile", "--config"),
                  configs.caddy, "version")] if shutil.which(CADDY_PROGRAM) else []),
        Server(FLOOR, FLOOR, (str(canned),), configs.canned, version_flag=None),
    ]


@functools.cache
def speaks_http3(server: Server) -> bool:
    """Debian 12's nginx does not, and nor does an old baton."""
    if server.kind == CADDY:
        return True
    flag, sign = ("--help", "--http3") if server.kind in (BATON, BASELINE) else ("-V", "http_v3")
    if not (speaks := sign in output_of(server, flag)):
        progress(f"{server.name} has no HTTP/3, so it is left out of those rows")
    return speaks


def entrants(servers: Sequence[Server], row: Row) -> list[Server]:
    return [server for server in servers if server.kind in (BATON, BASELINE, *row.rivals)]


def output_of(server: Server, flag: str) -> str:
    return subprocess.run([processes.find_program(server.command[0]), flag], text=True, timeout=10,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


def version(server: Server) -> str:
    return output_of(server, server.version_flag).partition("\n")[0] if server.version_flag else ""


@dataclass(frozen=True)
class Running:
    server: Server
    site: Site
    process: subprocess.Popen[bytes]
    started: float = field(default_factory=time.monotonic)

    def command(self, verb: str) -> float:
        """Runs baton's -s VERB, and returns the seconds that it took."""
        start = time.monotonic()
        processes.run([*self.server.command, str(self.site.config), "-s", verb])
        return time.monotonic() - start

    def pids(self) -> list[int]:
        return [self.process.pid, *processes.descendants(self.process.pid)]

    def error(self, problem: object) -> BenchError:
        output = (self.site.folder / "output.log").read_text(errors="replace").splitlines()
        heading = f"{self.site.row.name}: {self.server.name}: {problem}"
        return BenchError("\n  ".join([heading, *output[-15:]]))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds the server's name and its last output to a failure."""
        try:
            yield
        except (BenchError, OSError) as problem:
            raise self.error(problem) from problem


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def prepare_site(server: Server, row: Row, root: Path, folder: Path) -> Site:
    site = Site(row, root, folder, free_port())
    site.config.write_text(server.config(site))
    if row.tls:
        tls.write_certificate(site.folder, row.key)
    return site


def wait_until_listening(running: Running) -> None:
    deadline = time.monotonic() + START_SECONDS
    while running.process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError), socket.create_connection((HOST, running.site.port), 1):
            return
        time.sleep(0.02)
    raise running.error("did not start")


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def start(server: Server, site: Site, core: int) -> subprocess.Popen[bytes]:
    program, *flags = server.command
    command = ["taskset", "-c", str(core), processes.find_program(program), *flags, site.config]
    if not site.row.landlock:
        command = [*without("landlock"), *command]
    with (site.folder / "output.log").open("wb") as output:
        return subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL,
                                stdout=output, stderr=output, start_new_session=True)


@contextmanager
def serving(server: Server, row: Row, root: Path, core: int) -> Iterator[Running]:
    """Runs a server on one core, with its own files in a folder of their own."""
    with scratch_folder() as folder:
        site = prepare_site(server, row, root, folder)
        running = Running(server, site, start(server, site, core))
        try:
            wait_until_listening(running)
            yield running
        finally:
            stop(running.process)


def cpu_microseconds(running: Running) -> float:
    return sum(map(processes.cpu_nanoseconds, running.pids())) / 1000


def wait_until_idle(running: Running) -> None:
    """baton makes the best forms of files in demand when it has nothing else to do."""
    before = 0.0
    while (used := cpu_microseconds(running)) - before > IDLE_MICROSECONDS:
        before = used
        time.sleep(1)
