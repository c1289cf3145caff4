"""Serves one tree with real nginx and with baton on the imported config, and compares replies."""

import http.client
import re
import shutil
import socket
import ssl
import subprocess
from collections import namedtuple
from urllib.parse import unquote, urljoin

from .system import CALLER, DEADLINE, free_port, refuses, wait_for, write

NGINX = shutil.which("nginx") or "/usr/sbin/nginx"
MAIN = """daemon off; master_process off; pid {folder}/nginx.pid; user {user}; events {{}}
http {{ access_log off; client_body_temp_path {folder}; proxy_temp_path {folder};
fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
include site.conf; }}
"""
# Every file of a test's tree starts with this, which tells it from a page that a server made.
MARK = b"file "

Reply = namedtuple("Reply", "status body location headers")


def plant(folder, names):
    for name in names:
        write(folder / name.lstrip("/"), MARK + f"{folder.name}:{name}".encode())


class Client:
    """One connection, which is opened again whenever the server has closed it."""

    def __init__(self, port, is_tls):
        self._scheme = "https" if is_tls else "http"
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE)
        self._tls = ssl._create_unverified_context() if is_tls else None

    def get(self, host, path, headers=None, method="GET"):
        if self._tls:
            self._connection.close()
            plain = socket.create_connection(("127.0.0.1", self._connection.port), DEADLINE)
            self._connection.sock = self._tls.wrap_socket(plain, server_hostname=host)
        fields = {"Host": host, "Accept": "text/html", **(headers or {})}
        self._connection.request(method, path, headers=fields)
        response = self._connection.getresponse()
        body = response.read()
        fields = {name.lower(): response.getheader(name) for name in response.headers}
        location = fields.get("location")
        if location:
            location = urljoin(f"{self._scheme}://{host}{path}", location)
            location = unquote(re.sub(r"^(\w+://[^/:]+):\d+", r"\1", location))
        return Reply(response.status, body, location, fields)

    def close(self):
        self._connection.close()


def essence(reply, theirs, ours):
    """What the servers must agree on, in one of their two replies."""
    names = {name for name in (*theirs.headers, *ours.headers)
             if re.match("x-(?!content-type-options)|access-control|strict", name)}
    names |= {"www-authenticate"} & set(theirs.headers)
    names |= {"cache-control"} & set(theirs.headers)
    # A route for /a/** also gives its headers to the redirect from /a.
    if ours.headers.get("location", "").startswith("./"):
        names = set()
    headers = {name: reply.headers.get(name, "").replace(', charset="UTF-8"', "")
               for name in names if reply.status < 400 or name == "www-authenticate"}
    # Each server has its own look for errors, redirects and listings.
    is_own_page = not reply.body.startswith(MARK) and (reply.status != 200 or b"<" in reply.body)
    return reply.status, None if is_own_page else reply.body, reply.location, headers


class Pair:
    """`config` is the inside of an http block. In it, @PORT and @TLS stand for loopback addresses,
    and @DIR for the folder."""

    def __init__(self, baton, config):
        self._folder = baton.folder
        self._nginx = None
        self._clients = {}
        self._ports = {name: (free_port(), free_port()) for name in ("@PORT", "@TLS")}
        config = config.replace("@DIR", str(self._folder))
        for name, (port, _) in self._ports.items():
            config = config.replace(name, f"127.0.0.1:{port}")
        self.lines = config.split("\n")
        write(self._folder / "site.conf", config)
        main = MAIN.format(folder=self._folder, user=CALLER)
        self._main = write(self._folder / "nginx.conf", main)
        self.result = baton.run("--import-nginx", self._main)
        assert self.result.returncode in (0, 3), self.result.stderr
        imported = self.result.stdout
        for theirs, ours in self._ports.values():
            imported = imported.replace(f'"127.0.0.1:{theirs}"', f'"127.0.0.1:{ours}"')
        self.server = baton.serve("workers = 1\n" + imported)

    def __enter__(self):
        log = self._folder / "nginx.log"
        self._nginx = subprocess.Popen([NGINX, "-c", self._main, "-e", log],
                                       stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(lambda: self._nginx.poll() is not None or not refuses(self._ports["@PORT"][0]),
                 "nginx to listen")
        assert self._nginx.poll() is None, log.read_text()
        return self

    def __exit__(self, *_):
        for client in self._clients.values():
            client.close()
        self._nginx.kill()
        self._nginx.wait()

    def get(self, path, headers=None, host="a.test", is_tls=False, method="GET"):
        """The replies of nginx and of baton."""
        ports = self._ports["@TLS" if is_tls else "@PORT"]
        for port in set(ports) - set(self._clients):
            self._clients[port] = Client(port, is_tls)
        return [self._clients[port].get(host, path, headers, method) for port in ports]

    def difference(self, path, *args, **options):
        return self.compare(path, *self.get(path, *args, **options))

    def compare(self, path, theirs, ours):
        """None if both answer alike, but for the defaults that the manual lists."""
        expected, actual = essence(theirs, theirs, ours), essence(ours, theirs, ours)
        lacks_index = theirs.status == 403 and expected != actual and self.lacked_index()
        return None if expected == actual or lacks_index else (path, expected, actual)

    def lacked_index(self):
        """Whether nginx's last error was for a folder without an index."""
        with open(self._folder / "nginx.log", "rb") as log:
            log.seek(max(0, log.seek(0, 2) - 1000))
            return b"directory index of" in log.read().rstrip().rpartition(b"\n")[2]
