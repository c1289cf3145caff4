"""Replicas behind a balancer, the container image's command, and the package's sources."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

from harness import wire
from harness.codings import get_encoded
from harness.load import wrk
from harness.server import Baton, no_leak_check
from harness.system import (MIB, children, free_port, needs, needs_root, noise, proc_status,
                            refuses, unshare, wait_for, write)

TOP = Path(__file__).resolve().parents[2]
PACKAGING = TOP / "tools" / "packaging"


@contextlib.contextmanager
def haproxy(folder, replicas):
    """The manual's backend, with quicker checks, in front of (port, status port) pairs."""
    port = free_port()
    backend = re.search(r"```haproxy\n(.*?) *server one",
                        (TOP / "docs" / "deployment.md").read_text(), re.DOTALL)[1]
    config = write(folder / "haproxy.cfg", f"""
global
    maxconn 500
    nbthread 1
defaults
    timeout connect 20s
    timeout client 20s
    timeout server 20s
    timeout check 20s
    retries 0
frontend front
    mode http
    bind 127.0.0.1:{port}
    default_backend baton
{backend.replace("inter 1s", "inter 100ms")}
    http-response set-header X-Replica %s
""" + "".join(f"    server r{main} 127.0.0.1:{main} port {status}\n" for main, status in replicas))
    with subprocess.Popen(["haproxy", "-db", "-q", "-f", config]) as process:
        try:
            wait_for(lambda: not refuses(port), "HAProxy to listen")
            yield SimpleNamespace(port=port, url=lambda path: f"http://127.0.0.1:{port}{path}")
        finally:
            process.kill()


def start_replica(baton, ports):
    return baton.serve(site={"listen": f"127.0.0.1:{ports[0]}"}, log={"access": "off"},
                       status={"listen": f"127.0.0.1:{ports[1]}"},
                       limits={"shutdown_delay": "1.5s"})


@needs("haproxy")
def test_restarting_replicas_in_turn_behind_haproxy_fails_no_request(baton):
    ports = set()
    while len(ports) < 4:
        ports.add(free_port())
    pairs = [(ports.pop(), ports.pop()) for _ in range(2)]
    servers = [start_replica(baton, pair) for pair in pairs]
    with haproxy(baton.folder, pairs) as front, wrk(front, "/f.txt"):
        def is_in_rotation(port):
            with wire.Connection(front.port) as connection:
                return connection.get("/f.txt").headers["x-replica"] == f"r{port}"

        for server, pair in zip(servers, pairs):
            server.signal(signal.SIGTERM)
            assert server.wait() == 0
            start_replica(baton, pair)
            wait_for(lambda: is_in_rotation(pair[0]), "the replica to get requests again")


def test_a_tag_from_one_replica_revalidates_on_another(baton):
    other = Baton(baton.folder / "other")
    write(baton.root / "page.html", "<p>text</p>" * 100)
    write(baton.root / "large.bin", noise(MIB) * 17, mtime=1_700_000_000.25)
    shutil.copy(baton.root / "page.html", other.root)
    shutil.copy2(baton.root / "large.bin", other.root)
    try:
        first, second = baton.serve().connect(), other.serve().connect()
        for replica in (first, second):
            get_encoded(replica, "/page.html", {"Accept-Encoding": "br"})
        for path, headers in (("/page.html", {}), ("/page.html", {"Accept-Encoding": "br"}),
                              ("/large.bin", {})):
            tag = first.request("HEAD", path, headers).headers["etag"]
            assert second.get(path, {**headers, "If-None-Match": tag}).status == 304
    finally:
        other.finish()


@needs_root
@needs("ip")
def test_the_images_command_works_as_pid_1_on_a_read_only_root(baton):
    recipe = (PACKAGING / "Containerfile").read_text()
    manifest = (PACKAGING / "kubernetes.yaml").read_text()
    config, config_place = re.search(r"^COPY (\S+\.toml) (\S+)", recipe, re.MULTILINE).groups()
    user = re.search(r"^USER (\S+)", recipe, re.MULTILINE)[1]
    program, *arguments = json.loads(re.search(r"^CMD (.*)", recipe, re.MULTILINE)[1])
    image = baton.folder / "image"
    write(image / config_place.lstrip("/"), (TOP / config).read_text())
    write(image / "srv/www/index.html", "from the image")
    shutil.copy(baton.binary, image / program)
    prefix = unshare("--pid", "--fork", "--kill-child", "--mount", "--net", setup=f"""
        ip link set lo up
        cd '{image}'
        mkdir usr proc
        for name in lib lib64; do ln -s usr/$name; done
        mount --bind . .
        cd '{image}'
        mount --bind -o ro /usr usr
        mount -t proc proc proc
        mount -o remount,bind,ro '{image}'
        test ! -w .""")
    baton.binary = f"/{program}"
    server = baton.start(*arguments, prefix=[*prefix, "chroot", f"--userspec={user}", image],
                         env={"BATON_SHUTDOWN_DELAY": "1h", **no_leak_check()})
    [server.pid] = children(server.process.pid)
    assert (proc_status(server.pid, "NSpid")[-1], proc_status(server.pid, "Uid")[0]) == (
        "1", user.split(":")[0])

    def fetch(port_name, path):
        port = re.search(rf"name: {port_name}, containerPort: (\d+)", manifest)[1]
        return subprocess.check_output(
            ["nsenter", f"--net=/proc/{server.pid}/ns/net", "curl", "-sS", "--noproxy", "*",
             "-w", " %{http_code}", f"http://127.0.0.1:{port}{path}"], text=True)

    ready, live = re.findall(r"httpGet: \{path: (\S+), port: (\w+)\}", manifest)
    assert [fetch(port, path) for path, port in (ready, live)] == ["ok\n 200"] * 2
    server.signal(signal.SIGTERM)
    wait_for(lambda: fetch(ready[1], ready[0]).endswith("503"), "readiness to fail")
    assert fetch(live[1], live[0]) == "ok\n 200"
    assert fetch("http", "/") == "from the image 200"
    server.signal(signal.SIGTERM)
    assert server.wait() == 0


def test_the_package_is_built_from_every_source_folder():
    folders = re.findall(r"(?m)^subdir\('(\w+)'\)", (TOP / "meson.build").read_text())
    copied = re.search(r"cp -r (.*)", (TOP / "tools" / "package").read_text())[1].split()
    assert folders and set(folders) <= set(copied)
