"""Runs baton, and checks when a test ends that nothing went wrong behind its back."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections import namedtuple
from pathlib import Path

from . import http2, http3, tls, wire
from .certificates import issue
from .config import merge, to_toml
from .system import (CALLER, DEADLINE, alive, children, command_line, free_port, replace, wait_for,
                     write)

SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|runtime error:")
LISTENING = re.compile(r"^baton: listening on (\S+)\n", re.MULTILINE)
WORKER_DEATH = re.compile(r"worker (\d+) died")

TCP_CLIENTS = {"http1": wire.Http1Client, "https": tls.HttpsClient, "http2": http2.Http2Client}
CLIENTS = {**TCP_CLIENTS, "http3": http3.Http3Client}

Worker = namedtuple("Worker", "pid generation state connections")
Status = namedtuple("Status", "fields workers")


def environment(extra=None):
    """Ours, without anything that a service manager meant for the test run itself."""
    inherited = {name: value for name, value in os.environ.items()
                 if not name.startswith(("LISTEN_", "NOTIFY_"))}
    return {**inherited, **(extra or {})}


def no_leak_check():
    """Variables that turn LeakSanitizer off."""
    return {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"}


class Baton:
    """The binary, and a folder with a document root in which to run it."""

    def __init__(self, folder, user=CALLER):
        self.binary = Path(os.environ["BATON"]).resolve()
        self.folder = folder
        self.user = user
        self.config = folder / "baton.toml"
        self.root = folder / "public"
        self.prefix = []  # A command that every server is run through.
        self._servers = []
        write(self.root / "index.html", "<h1>home</h1>")
        write(self.root / "f.txt", "first")

    def second_root(self):
        """Another document root, told from the first by what /f.txt holds."""
        return write(self.folder / "second" / "f.txt", "second").parent

    def copy_binary(self):
        """From now on runs a copy, which a test may replace and any user may reach."""
        self.binary = Path(shutil.copy(self.binary, self.folder / "baton"))

    def configure(self, raw=None, path=None, **settings):
        """Writes a config: `raw` as it is, or else `settings` over the tests' defaults.

        `site` is one dict or a list of them. None removes a default.
        """
        if raw is None:
            sites = settings.pop("site", {})
            sites = [{"listen": ["127.0.0.1:0"], "root": self.root, **site}
                     for site in (sites if isinstance(sites, list) else [sites])]
            raw = to_toml({"workers": 1, "user": self.user, **settings, "site": sites})
        return replace(path or self.config, raw)

    def run(self, *args, env=None, **options):
        """Runs a command that should end by itself."""
        result = subprocess.run(
            [self.binary, *args], capture_output=True, text=True, errors="replace",
            timeout=DEADLINE, env=environment(env),
            **{"cwd": self.folder, "stdin": subprocess.DEVNULL, **options})
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        result.output = result.stdout + result.stderr
        return result

    def spawn(self, *args, prefix=(), env=None, **options):
        """Starts a server with these arguments.

        `prefix` is a command to run it through. `options` go to Popen.
        """
        server = Server(self, f"server{len(self._servers)}",
                        [*self.prefix, *prefix, self.binary, *args],
                        env=environment(env), **{"cwd": self.folder, **options})
        self._servers.append(server)
        return server

    def start(self, *args, **options):
        """Like `spawn`, but waits until the server is ready."""
        server = self.spawn(*args, **options)
        server.port = server.ports(1)[0]
        return server

    def serve(self, raw=None, *, path=None, launch=None, **settings):
        """Writes a config and starts a server from it. `launch` holds options for `start`."""
        config = self.configure(raw, path, **settings)
        server = self.start("-c", config, **(launch or {}))
        server.config, server.settings = config, settings
        return server

    def serve_tls(self, raw=None, *, site=None, http3=None, **settings):
        """Like `serve`, but every site also listens on `tls_port`, with a default certificate."""
        port = free_port()
        secure = {"listen_tls": [f"127.0.0.1:{port}"], "http3": http3,
                  **issue().save(self.folder / "tls")}
        if raw is not None:
            raw = raw.replace("[[site]]\n", "[[site]]\n" + to_toml(secure))
        elif isinstance(site, list):
            settings["site"] = [{**secure, **one} for one in site]
        else:
            settings["site"] = {**secure, **(site or {})}
        server = self.serve(raw, **settings)
        server.port = next(other for other in server.ports(2) if other != port)
        server.tls_port = port
        return server

    def finish(self):
        with contextlib.ExitStack() as stack:
            for server in self._servers:
                stack.callback(server.finish)


class Server:
    """A running master and its workers."""

    def __init__(self, baton, name, command, **options):
        self.baton = baton
        self.config = baton.config
        self.settings = {}
        self.port = self.tls_port = None
        self._stdout = baton.folder / f"{name}.out"
        self._stderr = baton.folder / f"{name}.err"
        self._clients = []
        self._killed = set()
        # Over UDP nothing tells of such a client, so a quit would wait for its acknowledgements.
        self.has_killed_clients = False
        with open(self._stdout, "ab") as stdout, open(self._stderr, "ab") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self.process = subprocess.Popen(command, start_new_session=True,
                                            **{**streams, **options})
        self.pid = self.process.pid

    # What it prints

    def stdout(self):
        return self._stdout.read_text("latin-1")

    def stderr(self):
        return self._stderr.read_text("latin-1")

    def wait_for_error(self, text):
        """The first line of stderr that holds `text`."""
        wait_for(lambda: text in self.stderr(), f"{text!r} in the error log")
        return next(line for line in self.stderr().splitlines() if text in line)

    def urls(self, count):
        """The first `count` URLs that it announced."""
        def announced():
            running = self.process.poll() is None
            urls = LISTENING.findall(self.stderr())
            assert running or len(urls) >= count, f"baton exited:\n{self.stderr()}"
            return len(urls) >= count and urls[:count]
        return wait_for(announced, "baton to listen")

    def ports(self, count):
        return [int(re.search(r":(\d+)/$", url)[1]) for url in self.urls(count)]

    # Clients, which are closed when the test ends

    def _keep(self, client):
        self._clients.append(client)
        return client

    def close_clients(self):
        while self._clients:
            self._clients.pop().close()

    def connect(self, port=None, **options):
        return self._keep(wire.Connection(port or self.port, **options))

    def download(self, path, port=None, **options):
        return self._keep(wire.Download(port or self.port, path, **options))

    def connect_tls(self, name="localhost", **options):
        return self._keep(tls.Connection(self.tls_port, name, **options))

    def connect_http2(self, name="localhost", port=None, **options):
        """With a `port`, it speaks h2c there."""
        options = {**options, "is_plain": True} if port else options
        return self._keep(http2.Connection(port or self.tls_port, name, **options))

    def connect_http3(self, name="localhost", **options):
        return self._keep(http3.Connection(self.tls_port, name, **options))

    def client(self, protocol="http1"):
        return self._keep(CLIENTS[protocol](self.port if protocol == "http1" else self.tls_port))

    def get(self, path, headers=None, port=None, host="127.0.0.1"):
        """One request on a connection of its own."""
        with wire.Connection(port or self.port, host) as connection:
            return connection.get(path, headers)

    def url(self, path="/"):
        return f"http://127.0.0.1:{self.port}{path}"

    def tls_url(self, path="/"):
        return f"https://127.0.0.1:{self.tls_port}{path}"

    # Control

    def signal(self, number):
        os.kill(self.pid, number)

    def control(self, verb, **options):
        return self.baton.run("-c", self.config, "-s", verb, **options)

    def must(self, verb):
        result = self.control(verb)
        assert result.returncode == 0, result.output
        return result

    def configure(self, **changes):
        """Edits the config file without telling the server."""
        self.settings = merge(self.settings, changes)
        self.baton.configure(path=self.config, **self.settings)

    def reload(self, **changes):
        self.configure(**changes)
        self.must("reload")

    def upgrade(self, **changes):
        """To the binary that it runs already, which is the way to get new workers."""
        self.configure(**changes)
        self.must("upgrade")

    def status(self):
        lines = [line for line in self.must("status").stdout.splitlines() if line.strip()]
        header = [line.split() for line in lines].index("PID GENERATION STATE CONNECTIONS".split())
        rows = (line.split() for line in lines[header + 1:])
        return Status(dict(line.split(": ", 1) for line in lines[:header]),
                      [Worker(int(p), int(g), state, int(c)) for p, g, state, c in rows])

    def connections(self):
        return sum(worker.connections for worker in self.status().workers)

    # Processes

    def workers(self, count=None):
        """The master's children but for connectors; with `count`, once there are that many."""
        if count is None:
            return children(self.pid) - self.connectors()
        return wait_for(lambda: len(pids := self.workers()) == count and pids, f"{count} workers")

    def connectors(self):
        return {pid for pid in children(self.pid) if "(connector)" in command_line(pid)}

    def worker(self):
        return self.workers(1).pop()

    def kill_worker(self, pid):
        """Kills a worker on purpose, so that its death does not fail the test."""
        self._killed.add(pid)
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not alive(pid), "the worker to die")

    def wait(self, timeout=DEADLINE):
        return self.process.wait(timeout)

    def quit(self):
        """Closes our clients and stops the server, which flushes its logs."""
        self.close_clients()
        self.signal(signal.SIGTERM)
        assert self.wait() == 0

    def stop(self):
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGINT)
        assert self.wait() == 0

    def finish(self):
        try:
            # A test that expects the master to exit has waited for it.
            if self.process.returncode is None:
                assert self.process.poll() is None, "the master exited by itself"
                self.stop() if self.has_killed_clients else self.quit()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            log = self._error_log()
            print(f"--- {self._stderr.name}\n{log[-8000:]}")
        assert not SANITIZER_REPORT.search(log), log
        assert {int(pid) for pid in WORKER_DEATH.findall(log)} <= self._killed, "a worker died"

    def _error_log(self):
        file = self.settings.get("log", {}).get("error")
        in_file = file and (self.config.parent / file).is_file()
        return self.stderr() + ((self.config.parent / file).read_text("latin-1") if in_file else "")
