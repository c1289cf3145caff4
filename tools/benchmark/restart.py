"""What `systemctl restart` costs visitors. The steps of each server's Debian unit are imitated.

A 64 MiB download takes 10 s, and a new connection comes every 5 ms. After 1 s the server is
restarted as its systemd unit would do it: baton's sockets are held for it, and nginx gets QUIT, and
TERM after 5 s.
"""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException

from . import files, processes, servers
from .configs import Site
from .console import BenchError, progress
from .plan import Plan
from .results import Figures
from .roots import scratch_folder
from .rows import BASELINE, Row
from .servers import BATON, Running, Server
from .service_manager import RESTART_SIGNAL, ServiceManager
from .verify import check_reply, connect

PAGE = "/page.bin"
VIDEO = "/video.bin"
VISIT_GAP_SECONDS = 0.005
DOWNLOAD_SECONDS = 10
DOWNLOAD_STEPS = 100
RESTART_AFTER_SECONDS = 1
NGINX_QUIT_SECONDS = 5


def page_and_video() -> files.Contents:
    [page], [video] = files.SMALL().values(), files.VIDEO().values()
    return {PAGE: page, VIDEO: video}


ROW = Row("restart", "A restart beside a slow download and steady new connections", page_and_video,
          rivals=("nginx",))


class Service:
    def __init__(self, server: Server, site: Site, core: int) -> None:
        self.server, self.site, self.core = server, site, core
        self.manager = ServiceManager()
        self.masters: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        program, *flags = self.server.command
        command = [*self.manager.command_prefix(), "taskset", "-c", str(self.core),
                   str(processes.find_program(program)), *flags, str(self.site.config)]
        with (self.site.folder / "output.log").open("ab") as output:
            self.masters.append(subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                env={**os.environ, **self.manager.environment}, pass_fds=list(self.manager.stored),
                start_new_session=True))
        if self.server.kind == BATON:
            self.manager.wait_for("READY")
        else:
            servers.wait_until_listening(Running(self.server, self.site, self.masters[-1]))

    def restart(self) -> None:
        master = self.masters[-1]
        if self.server.kind == BATON:
            master.send_signal(RESTART_SIGNAL)
            master.wait(servers.STOP_SECONDS)
        else:
            master.send_signal(signal.SIGQUIT)
            with suppress(subprocess.TimeoutExpired):
                master.wait(NGINX_QUIT_SECONDS)
            servers.stop(master)
        self.start()

    def close(self) -> None:
        for master in self.masters:
            servers.stop(master)
        self.manager.close()


def download(site: Site, file: bytes) -> bool:
    body = bytearray()
    with suppress(OSError, HTTPException), closing(connect(site)) as connection:
        connection.request("GET", VIDEO)
        reply = connection.getresponse()
        while piece := reply.read(len(file) // DOWNLOAD_STEPS):
            body += piece
            time.sleep(DOWNLOAD_SECONDS / DOWNLOAD_STEPS)
    return body == file


def keep_visiting(site: Site, page: bytes, done: threading.Event) -> Figures:
    """A visitor who is turned away tries again, and has waited until the page arrives."""
    visits = refused = failed = 0
    worst = 0.0
    waiting_since = None
    while not done.wait(VISIT_GAP_SECONDS):
        visits += 1
        waiting_since = waiting_since or time.monotonic()
        try:
            with closing(connect(site)) as connection:
                check_reply(connection, site, PAGE, page)
        except ConnectionRefusedError:
            refused += 1
        except (OSError, BenchError):
            failed += 1
        else:
            worst = max(worst, time.monotonic() - waiting_since)
            waiting_since = None
    return {"connections": visits, "refused": refused, "failed otherwise": failed,
            "worst wait ms": worst * 1000}


@contextmanager
def started(server: Server, row: Row, plan: Plan) -> Iterator[Service]:
    with scratch_folder() as folder:
        site = servers.prepare_site(server, row, plan.roots.of(row), folder)
        with closing(Service(server, site, plan.server_core)) as service:
            service.start()
            yield service


def measure_service(service: Service, contents: files.Contents) -> Figures:
    done = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        visits = pool.submit(keep_visiting, service.site, contents[PAGE], done)
        arrived = pool.submit(download, service.site, contents[VIDEO])
        try:
            time.sleep(RESTART_AFTER_SECONDS)
            service.restart()
            time.sleep(RESTART_AFTER_SECONDS)
            finished = arrived.result()
        finally:
            done.set()
    return {**visits.result(), "downloads finished": int(finished)}


def measure(row: Row, plan: Plan) -> dict[str, Figures]:
    results = {}
    for server in servers.entrants(plan.servers, row):
        # Another build may belong with another unit.
        if server.kind != BASELINE:
            progress(f"{row.name}: {server.name}")
            with started(server, row, plan) as service:
                results[server.name] = measure_service(service, row.files())
    return results
