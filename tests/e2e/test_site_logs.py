"""Logs for each site and route, format templates, and the error log as JSON."""

import json
import os
import re
from pathlib import Path

import pytest

from harness.system import wait_for


def targets(path):
    return re.findall(r'"GET (\S+)', path.read_text())


def test_the_last_route_that_names_a_log_gets_the_line(baton, folder):
    server = baton.serve(site={"access_log": "site.log", "route": [
        {"path": "/a/**", "access_log": "a.log"}, {"path": "/a/quiet", "access_log": "off"},
        {"path": "/out", "access_log": "stdout"}]})
    for path in ("/f.txt", "/a/1", "/a/quiet", "/out"):
        server.get(path)
    server.quit()
    assert targets(folder / "site.log") == ["/f.txt"]
    assert targets(folder / "a.log") == ["/a/1"]
    assert re.findall(r'"GET (\S+)', server.stdout()) == ["/out"]


@pytest.mark.parametrize("verb", ["reopen", "reload", "upgrade"])
def test_a_thousand_logs_share_a_few_threads_and_are_all_opened_anew(baton, folder, verb):
    numbers = range(1000)
    (folder / "logs").mkdir()
    server = baton.serve(site={"route": [
        {"path": f"/{n}", "access_log": f"logs/{n}"} for n in numbers]})

    def fill_logs():
        connection = server.connect()
        for n in numbers:
            connection.get(f"/{n}")
        wait_for(lambda: all(targets(folder / "logs" / str(n)) == [f"/{n}"] for n in numbers),
                 "one line in each log")

    fill_logs()
    assert len(list(Path(f"/proc/{server.worker()}/task").iterdir())) < 20
    (folder / "logs").rename(folder / "old")
    (folder / "logs").mkdir()
    server.must(verb)
    fill_logs()


def test_a_stalled_log_does_not_hold_up_another(baton, folder):
    os.mkfifo(folder / "pipe")
    with open(folder / "pipe", "r+b", buffering=0):
        server = baton.serve(site={"access_log": "site.log",
                                   "route": [{"path": "/stalled", "access_log": "pipe"}]})
        connection = server.connect()
        for _ in range(200):
            connection.get("/stalled?" + "x" * 1500)
        connection.get("/f.txt")
        assert wait_for(lambda: targets(folder / "site.log"), "the other log") == ["/f.txt"]


def test_a_template_has_the_fields_that_it_names(client_for):
    client = client_for(log={"format": "{request_id}|{time_ms}|{duration_ms}|{scheme} "
                                       "{tls_version}|{client} {status} {header.CF-Ray}|{reason}"})
    client.get("/f.txt", {"cf-ray": 'a"\xff'})
    client.get("/missing")
    client.server.quit()
    found, missing = (line.split("|") for line in client.server.stdout().splitlines())
    assert re.fullmatch("[0-9a-f]{32}", found[0]) and found[0] != missing[0]
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", found[1]) and found[2].isdigit()
    assert found[3] in ("http -", "https TLSv1.3")
    assert found[4:] == [r"127.0.0.1 200 a\x22\xFF", "-"]
    assert missing[4] == "127.0.0.1 404 -" and missing[5] != "-"


@pytest.mark.parametrize("template, advice", [
    ("{klient}", "client, user"), ("{status", "has no }"), ("jsno", '"json"'),
    ("{status}\n", "line breaks")])
def test_a_bad_template_is_refused_with_advice(baton, template, advice):
    server = baton.serve()
    server.configure(log={"format": template})
    result = server.control("reload")
    assert result.returncode == 1 and advice in result.output


def test_both_json_logs_give_the_reason_for_a_refusal(baton, folder):
    server = baton.serve(log={"format": "json", "error": "error.log", "level": "debug"})
    worker = server.worker()
    server.get('/mis"sing')
    server.quit()
    reason = json.loads(server.stdout())["reason"]
    lines = [json.loads(line) for line in (folder / "error.log").read_text().splitlines()]
    assert len({line["pid"] for line in lines}) == 2
    assert reason and (worker, "debug", f'404 for 127.0.0.1 ({reason}): GET /mis"sing') in [
        (line["pid"], line["level"], line["message"]) for line in lines]
