"""The access log and the error log, and reopening them."""

import itertools
import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from harness.load import repeating
from harness.system import DEADLINE, IS_ROOT, noise, wait_for, write
from harness.wire import Download

COMBINED = re.compile(
    r'(?P<client>\S+) - - \[(?P<time>[^]]+)\] "(?P<request>[^"]*)" (?P<status>\d{3}) '
    r'(?P<bytes>\d+) "(?P<referer>[^"]*)" "(?P<agent>[^"]*)"')
ERROR_LINE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z \w+ +\[(\d+)\] \S.*")


def entries(text):
    """Parses an access log, every line of which must be whole."""
    *lines, rest = text.split("\n")
    assert rest == ""
    for line in lines:
        assert COMBINED.fullmatch(line) and line.isascii() and line.isprintable(), line[:300]
    return [COMBINED.fullmatch(line).groupdict() for line in lines]


def paths(text):
    return [entry["request"].split()[1] for entry in entries(text)]


def final_entries(server):
    server.quit()
    return entries(server.stdout())


def test_a_line_appears_while_the_server_is_idle(client):
    server = client.server
    client.get("/f.txt?q=1", {"Referer": "http://localhost/", "User-Agent": "test/1"})
    [entry] = entries(wait_for(server.stdout, "the access log", timeout=5))
    logged = datetime.strptime(entry.pop("time"), "%d/%b/%Y:%H:%M:%S %z")
    assert abs(logged.timestamp() - time.time()) < 60
    assert entry == {"client": "127.0.0.1", "request": f"GET /f.txt?q=1 {client.version}",
                     "status": "200", "bytes": "5", "referer": "http://localhost/",
                     "agent": "test/1"}


def test_every_reply_is_logged_with_its_body_size_by_exit(client, big):
    server = client.server
    replies = [client.request("HEAD", "/f.txt"), client.get("/missing"), client.get("/big.bin"),
               client.get("/f.txt", {"Range": "bytes=0-1"}),
               client.get("/f.txt", {"If-None-Match": "*"}),
               client.get("/f.txt", {"X-Long": "x" * 40000})]
    assert [(int(e["status"]), int(e["bytes"]), e["referer"], e["agent"])
            for e in final_entries(server)] == [(r.status, len(r.body), "-", "-") for r in replies]


def test_an_aborted_download_is_logged(server, big):
    server.download("/big.bin").abort()
    [entry] = final_entries(server)
    assert (entry["request"], entry["status"]) == ("GET /big.bin HTTP/1.1", "200")


def test_client_text_is_escaped(server):
    server.get('/a"b%0A', {"User-Agent": 'q" b\\ t\t h\xff', "Referer": '"'})
    connection = server.connect()
    connection.send(b"GET /\x1b[2J\nforged HTTP/1.1\r\n\r\n")
    assert connection.read_response().status == 400
    first, second = final_entries(server)
    assert first["request"] == r"GET /a\x22b%0A HTTP/1.1"
    assert (first["agent"], first["referer"]) == (r"q\x22 b\x5C t\x09 h\xFF", r"\x22")
    assert second["status"] == "400"


def test_an_ipv4_client_of_a_wildcard_has_a_plain_address(baton):
    server = baton.serve(site={"listen": [":0"]})
    server.get("/f.txt")
    assert [entry["client"] for entry in final_entries(server)] == ["127.0.0.1"]


@pytest.mark.parametrize("target", ["off", "stderr"])
def test_the_access_log_can_leave_stdout(baton, target):
    server = baton.serve(log={"access": target})
    server.get("/f.txt")
    assert final_entries(server) == []
    assert ("GET /f.txt" in server.stderr()) == (target == "stderr")
    assert not (baton.folder / target).exists()


def test_a_log_file_is_appended_to(baton):
    for path in ("/one", "/two"):
        server = baton.serve(log={"access": "access.log"})
        server.get(path)
        server.quit()
    assert paths((baton.folder / "access.log").read_text()) == ["/one", "/two"]
    assert (baton.folder / "access.log").stat().st_mode & 0o777 == 0o640


def test_error_lines_have_a_time_level_and_pid_and_cannot_be_forged(baton, root):
    (root / "out\nforged").symlink_to(baton.config)
    server = baton.serve(log={"error": "error.log"})
    worker = server.worker()
    assert server.get("/out%0Aforged").status == 404
    server.quit()
    lines = (baton.folder / "error.log").read_text().splitlines()
    assert all(ERROR_LINE.fullmatch(line) for line in lines), lines
    assert [ERROR_LINE.match(line)[1] for line in lines if "symlinks" in line] == [str(worker)]


@pytest.mark.parametrize("sent, logged", [
    (b"\xff\x9b", r"\xFF\x9B"), (b"\xc2\x9b", r"\xC2\x9B"), (b"\xe2\x82", r"\xE2\x82"),
    ("\xa0é€".encode(), "\xa0é€")])
def test_the_error_log_is_utf8_with_nothing_that_a_terminal_obeys(baton, sent, logged):
    server = baton.serve(log={"error": "error.log", "level": "debug"})
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(b"GET /<" + sent + b"> HTTP/1.1\r\nHost: a\r\n\r\n")
        assert client.recv(12).startswith(b"HTTP/1.1 4")
    server.quit()
    assert f"/<{logged}>" in (baton.folder / "error.log").read_text(encoding="utf-8")


def test_the_level_silences_routine_lines(baton):
    server = baton.serve(log={"error": "error.log", "level": "error"})
    server.reload()
    assert (baton.folder / "error.log").read_text() == ""
    server.reload(log={"level": "info"})
    server.reload()
    assert wait_for((baton.folder / "error.log").read_text, "a line at level info")


def test_a_closed_log_pipe_does_not_stop_the_server(baton):
    reader, writer = os.pipe()
    server = baton.serve(launch={"stdout": writer})
    os.close(writer)
    os.close(reader)
    assert server.get("/f.txt").status == 200
    old = server.worker()
    server.upgrade()  # The old worker flushes as it exits.
    wait_for(lambda: old not in server.workers(), "the old worker to exit")
    assert server.get("/f.txt").status == 200


def test_long_lines_from_several_workers_reach_a_pipe_whole(unprivileged):
    """As root, the server runs as another user, who cannot open the pipe again by name."""
    unprivileged.copy_binary()
    account = {"user": "nobody", "group": 65534, "extra_groups": []} if IS_ROOT else {}
    reader, writer = os.pipe()
    with open(reader, encoding="latin-1") as pipe, ThreadPoolExecutor(9) as pool:
        with open(writer, "wb"):
            server = unprivileged.serve(workers=4, launch={"stdout": writer, **account})
        log = pool.submit(pipe.read)
        try:
            headers = {"User-Agent": "a" * 6000, "Referer": "\xff" * 2000}
            replies = list(pool.map(lambda n: server.get(f"/f.txt?{n}", headers), range(300)))
        finally:
            server.finish()
        text = log.result(DEADLINE)
    assert {reply.status for reply in replies} == {200}
    assert sorted(paths(text)) == sorted(f"/f.txt?{n}" for n in range(300))
    assert max(map(len, text.splitlines(keepends=True))) <= 4096


@pytest.mark.parametrize("how", ["signal", "verb"])
def test_rotation_loses_no_line(unprivileged, how):
    """One worker is draining and, as root, the workers' user cannot enter the log folder."""
    logs = unprivileged.folder / "logs"
    logs.mkdir(0o700)
    big = write(unprivileged.root / "big.bin", noise(Download.SIZE)).read_bytes()
    server = unprivileged.serve(workers=2, log={"access": logs / "access", "error": logs / "error"})
    download = server.download("/big.bin")
    server.reload(workers=3)
    numbers = itertools.count()

    def fetch():
        assert server.get(f"/f.txt?{next(numbers)}").status == 200

    with repeating(fetch):
        wait_for((logs / "access").read_text, "lines in the first file")
        for name in ("access", "error"):
            (logs / name).rename(logs / f"{name}.1")
        if how == "signal":
            server.signal(signal.SIGUSR1)
        else:
            server.must("reopen")
        wait_for(lambda: (logs / "access").exists() and (logs / "access").read_text(),
                 "lines in the second file")
    assert download.arrives_as(big)
    (unprivileged.root / "out").symlink_to(unprivileged.config)
    assert server.get("/out").status == 404
    server.quit()

    old, new = paths((logs / "access.1").read_text()), paths((logs / "access").read_text())
    sent = [f"/f.txt?{n}" for n in range(next(numbers))] + ["/big.bin", "/out"]
    assert sorted(old + new) == sorted(sent)
    assert "/big.bin" in new
    assert "symlinks" in (logs / "error").read_text()


def test_a_failed_reopen_keeps_the_old_file(baton):
    (baton.folder / "logs").mkdir()
    server = baton.serve(log={"access": "logs/access.log"})
    (baton.folder / "logs").rename(baton.folder / "moved")
    result = server.control("reopen")
    assert result.returncode == 1
    assert "access.log" in result.output
    server.get("/f.txt")
    server.quit()
    assert paths((baton.folder / "moved" / "access.log").read_text()) == ["/f.txt"]


def test_a_reload_may_move_the_log(baton):
    server = baton.serve(log={"access": "one.log"})
    connection = server.connect()
    connection.get("/one")
    server.reload(log={"access": "two.log"})
    connection.get("/two")
    server.quit()
    assert paths((baton.folder / "one.log").read_text()) == ["/one"]
    [entry] = entries((baton.folder / "two.log").read_text())
    assert (entry["client"], entry["request"]) == ("127.0.0.1", "GET /two HTTP/1.1")


@pytest.mark.skipif(not IS_ROOT, reason="needs root")
@pytest.mark.parametrize("link, target", [("logs/access.log", "../precious/access.log"),
                                          ("logs", "precious")], ids=["file", "folder"])
def test_root_follows_only_its_own_links_to_a_log(baton, folder, link, target):
    precious = write(folder / "precious" / "access.log", "")
    (folder / link).parent.mkdir(exist_ok=True)
    (folder / link).symlink_to(target)
    server = baton.serve(log={"access": "logs/access.log"})
    server.get("/f.txt")
    wait_for(precious.read_text, "a line through root's own link")
    os.chown(folder / link, 65534, 65534, follow_symlinks=False)
    for verb in ("reopen", "reload"):
        result = server.control(verb)
        assert result.returncode == 1 and "a link that root does not own" in result.output


def test_a_link_to_a_missing_folder_is_not_a_log(baton, folder):
    os.symlink("absent/", folder / "access.log")
    result = baton.run("-c", baton.configure(log={"access": "access.log"}))
    assert result.returncode == 1 and "is a directory" in result.stderr
    assert not (folder / "absent").exists()


def test_a_log_may_be_a_link_to_standard_output(baton, folder):
    (folder / "access.log").symlink_to("/dev/stdout")
    server = baton.serve(log={"access": "access.log"})
    server.get("/f.txt")
    assert "GET /f.txt" in wait_for(server.stdout, "the access log")
