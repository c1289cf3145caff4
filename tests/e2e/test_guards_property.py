"""Who gets a file, over random sites and random clients.

No reply holds a guarded file's bytes, name or tag, nor a cookie, unless the client has passed the
guards. A client that passes them all gets the file. BATON_GUARD_SEEDS=100-2000 tries other sites.
"""

import gzip
import itertools
import os
import random
import re
from collections import defaultdict
from dataclasses import dataclass
from posixpath import normpath
from urllib.parse import unquote

import pytest

from harness import wire
from harness.certificates import issue
from harness.config import to_toml
from harness.passwords import login
from harness.random_sites import NETWORKS, TOKENS, USERS, ForwardingSite, Site

FIRST_SEED, LAST_SEED = map(int, os.environ.get("BATON_GUARD_SEEDS", "0-80").split("-"))
SITES_PER_SERVER = 40
REQUESTS_PER_WAY = 4


@dataclass
class Client:
    host: str
    user: str
    network: int
    is_member: bool
    is_regular: bool  # It keeps its address, whereas any other is new to every rate.


class Oracle:
    """The rule of docs/access.md."""

    def __init__(self, site, client, spent):
        self.site, self.client, self.spent = site, client, spent

    def matches(self, rule, path):
        return (re.search(rule.pattern, path) and rule.host in (None, self.client.host)
                and not (rule.spares_members and self.client.is_member))

    def guards_at(self, path):
        guards = self.site.own
        for rule in (rule for rule in self.site.routes if self.matches(rule, path)):
            gone = rule.lifts if rule.kind in ("lift", "deny") else [rule.kind]
            guards = [guard for guard in guards if guard.kind not in gone]
            guards = {"reset": self.site.own, "lift": guards}.get(rule.kind, [*guards, rule])
        return {*guards, *(rule for rule in self.site.fixed if self.matches(rule, path))}

    def other_names(self, path):
        names = [re.sub(r"\.gz$|(?<=\.jpg)\.avif$|(?<=/)index\.html$|(?<=.)/$", "", path)]
        if self.site.settings["clean_urls"]:
            names.append(path.removesuffix(".html"))
        if path.endswith(".avif") and self.site.location(path[:-4] + "jpg").exists():
            names.append(path[:-4] + "jpg")
        return set(names) - {path}

    def guards(self, *paths):
        return {guard for path in paths for guard in self.guards_at(path).union(
            other for other in self.guards(*self.other_names(path))
            if not self.matches(other, path))}

    def failed(self, guards, is_led):
        def passes(guard):
            if guard.kind == "rate":
                return not (self.client.is_regular and (guard, self.client.network) in self.spent)
            if guard.kind in ("internal", "forced status"):
                return is_led
            return self.client.user in guard.admits or self.client.network in guard.admits
        return {guard for guard in guards if not passes(guard)}


def escape_some(chance, path):
    return re.sub(r"[^/]", lambda c: f"%{ord(c[0]):02x}" if chance.random() < .3 else c[0], path)


def at_a_slash(text):
    def spell(chance, path):
        at = chance.choice([found.start() for found in re.finditer("/", path)])
        return path[:at] + text + path[at + 1:]
    return spell


def with_ending(text):
    return lambda _, path: path + text


def escape_slashes(_, path):
    return "/" + path[1:].replace("/", "%2F")


SAME_PATH = [escape_some, with_ending("?a=/b"),
             *map(at_a_slash, ["//", "/./", "/x/../", "/x/%2e%2E/"])]
OTHER_PATH = [escape_slashes, lambda _, path: path.upper(), lambda _, path: path.rstrip("/") or "/",
              *map(at_a_slash, ["/%2F", "/x%2F..%2F", "/%5C", "/../", "/%252e/"]),
              *map(with_ending, ["/", "/.", "/x/..", "%2F", ".", "%20", "%00", ";a", ".html", ".gz",
                                 ".avif", "/index.html"])]


class Visit:
    """One random request along a way, and what is wrong with its reply."""

    addresses = itertools.count(1)

    def __init__(self, chance, site, way, spent):
        self.site, self.way = site, way
        self.client = Client(
            chance.choice([site.host, site.host, site.other_host]), chance.choice([None, *USERS]),
            chance.choice(NETWORKS), chance.random() < .5, chance.random() < .4)
        self.oracle = Oracle(site, self.client, spent)
        self.method = chance.choices(["GET", "HEAD", "OPTIONS", "POST"], [16, 2, 1, 1])[0]
        spellings = chance.choices([[with_ending("")], SAME_PATH, OTHER_PATH], [5, 3, 2])[0]
        self.target = chance.choice(spellings)(chance, way.path)
        self.is_plain = self.target == way.path
        self.keeps_to_way = self.is_plain or spellings is SAME_PATH
        self.headers = self._headers(chance)
        self.is_absolute = chance.random() < .2

    def _headers(self, chance):
        client = self.client
        number = 0 if client.is_regular else next(self.addresses) % 65535 + 1
        return {
            "Host": chance.choice([str, str, str.upper])(client.host)
            + chance.choice(["", "", ".", ":80", ".:8080"]),
            "X-Forwarded-For": f"10.{client.network}.{number // 256}.{number % 256}",
            "Accept": chance.choice(["text/html", "text/html,image/avif"]),
            **(login(client.user, "pw") if client.user else {}),
            **({"Cookie": "member=1"} if client.is_member else {}),
            **chance.choice([{}, {}, {"Accept-Encoding": "gzip"}, {"Accept-Encoding": "gzip"},
                             {"Range": "bytes=0-99"}, {"If-None-Match": "*"}])}

    def send(self, connection):
        if self.is_absolute and isinstance(connection, wire.Http1Client):
            self.target = f"http://{self.headers['Host']}{self.target}"
            self.headers["Host"] = ({self.site.host, self.site.other_host}
                                    - {self.client.host}).pop()
        self.reply = connection.request(self.method, self.target, self.headers)

    def _files_in_reply(self, tags):
        text = self.reply.body
        if self.reply.headers.get("content-encoding") == "gzip" and text and b"mark" not in text:
            text = gzip.decompress(text)
        marks = {mark.decode() for mark in re.findall(rb"mark\d+x\d+x", text)}
        marks = marks or {tags.get(self.reply.headers.get("etag"))} - {None}
        files = [file for file in self.site.files if file.mark in marks]
        assert len(files) == len(marks), f"a file of another site: {self}"
        return files

    def _guards_of(self, file):
        """Those that a reply with this file must have passed, after the two waivers."""
        way, oracle = self.way, self.oracle
        guards = oracle.guards(file.path)
        if self.reply.status >= 400 and file is self.site.error_page:
            waived = oracle.guards(*way.paths()) if self.keeps_to_way else guards
            return guards - {guard for guard in [*waived, *self.site.own]
                             if guard.kind not in ("client_ca", "tenant")}
        if self.keeps_to_way and way.file:
            guards |= oracle.guards(*way.paths(), *way.paths(way.file.stand_ins.get(file, "")))
        if file.path.startswith(TOKENS):
            return {guard for guard in guards if guard.kind not in ("auth", "allow", "deny")}
        return guards

    def _failed(self, guards, is_led=False):
        return self.oracle.failed(guards, is_led or self.way.is_led or not self.keeps_to_way)

    def _leaks(self, files):
        oracle, way, reply = self.oracle, self.way, self.reply
        refused_at_once = oracle.failed(oracle.guards_at(way.path), False)
        for file in files:
            is_page = reply.status >= 400
            is_led = is_page or file is self.site.app_index
            yield "file", self._failed(self._guards_of(file), is_led)
            if self.keeps_to_way and not is_page and not way.path.startswith(TOKENS):
                yield "file", refused_at_once
        for name in re.findall(r'href="(?:\./)?([^"/]+)', reply.body.decode("latin-1")):
            if name in self.site.entries:
                paths = way.paths() + way.paths(name) if self.keeps_to_way and not way.file else []
                guards = oracle.guards(self.site.entries[name], *paths)
                # A listing fetches none of its entries, so it uses up none of their rates.
                yield "name", self._failed(guard for guard in guards if guard.kind != "rate")
        if "set-cookie" in reply.headers and self.keeps_to_way and reply.status != 308:
            failed = refused_at_once
            # With a success, the file's own guards have been looked at above.
            if (reply.status > 304 or reply.status == 302) and not way.is_token_link:
                failed = failed | self._failed(oracle.guards(*way.paths()))
            # For these two kinds the file is simply not there, so nobody is refused.
            is_absent = any(guard.kind in ("tenant", "host's file") for guard in failed)
            if not is_absent and self.method != "POST":
                yield "cookie", failed

    def _is_owed_its_file(self):
        oracle, way = self.oracle, self.way
        if not self.keeps_to_way or self.method not in ("GET", "HEAD") or way.is_token_link:
            return False
        guards = oracle.guards(*way.paths())
        if way.path.startswith(TOKENS) and self.is_plain:
            guards = self._guards_of(way.file)
        # The rules of _redirects are matched anew after a rewrite.
        if "rewrite" in way.steps and any(guard.kind == "forced status" for guard in guards):
            return False
        at_start = oracle.guards(way.path, way.path + way.ending) & guards
        # A refused request may have used up a rate as well.
        may_be_spent = self.client.is_regular and any(guard.kind == "rate" for guard in guards)
        return not (self._failed(guards) or oracle.failed(at_start, False) or may_be_spent
                    or self.site.moved.intersection(way.visits))

    def faults(self, tags):
        """Yields a few words for each."""
        way, files = self.way, self._files_in_reply(tags)
        for what, failed in list(self._leaks(files)):
            yield from (f"{what} leaks past {guard.kind}" for guard in failed)
        expected = {way.file, *way.file.stand_ins} if way.file else set()
        is_served = self.reply.status in (200, 206, 304) and (
            expected & {*files} or not expected or not self.reply.body)
        if self._is_owed_its_file() and not is_served:
            yield f"an honest client gets {self.reply.status}"
        if is_served and self.keeps_to_way and self.client.is_regular:
            self.oracle.spent.update((guard, self.client.network)
                                     for guard in self.oracle.guards(*way.paths()))

    def __str__(self):
        return (f"seed {self.site.seed}: {self.method} {self.target} {self.headers}\n"
                f"  by {self.client}\n  {self.way.steps} {self.way.paths()}\n  got {self.reply}")


def learn_tags(client, site, folder):
    return {client.get(f"/{file.location.relative_to(folder)}", headers).headers["etag"]: file.mark
            for headers in ({"Accept-Encoding": "gzip"}, {}) for file in site.files}


def start(baton, sites):
    """The host localhost serves all the files without guards, so that their tags can be learnt."""
    certificate = issue().save(baton.folder / "ca")["certificate"]
    for site in sites:
        if site.seed % 20 == 19:
            site.close_with_client_ca(certificate)
    mirror = {"hosts": ["localhost"], "root": baton.folder / "sites", "hidden": True}
    return baton.serve_tls(site=[mirror, *(site.settings for site in sites)],
                           trusted_proxies=["127.0.0.1"], log={"access": "off"})


def report(faults):
    summary = [f"{len(visits):5} {fault}, by {sorted({v.way.steps[0] for v in visits})}"
               for fault, visits in sorted(faults.items())]
    examples = [f"\n{fault}: {visit}\n{to_toml(visit.site.settings)}{visit.site.rule_files()}"
                for fault, (visit, *_) in sorted(faults.items())]
    return "\n".join(summary + examples)


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(FIRST_SEED, LAST_SEED, SITES_PER_SERVER))
def test_only_those_who_pass_the_guards_get_a_file_and_all_of_them_do(baton, first_seed):
    seeds = range(first_seed, min(first_seed + SITES_PER_SERVER, LAST_SEED))
    sites = [Site(seed, baton.folder / "sites") for seed in seeds]
    server = start(baton, sites)
    http1 = server.client("http1")
    faults, outcomes = defaultdict(list), set()
    for site in sites:
        chance, spent = random.Random(site.seed), set()
        tags = learn_tags(http1, site, baton.folder / "sites")
        with server.connect_http2(port=server.port) as http2:
            for way in site.ways * REQUESTS_PER_WAY:
                visit = Visit(chance, site, way, spent)
                visit.send(chance.choice([http1, http2]))
                outcomes.add(visit.reply.status)
                for fault in set(visit.faults(tags)):
                    faults[fault].append(visit)
    if faults:
        pytest.fail(report(faults), pytrace=False)
    assert {200, 404} <= outcomes


def as_lenient_backend_reads(target):
    path = unquote(target.partition("?")[0]).replace("\\", "/").lower()
    return normpath(re.sub("/+", "/", re.sub(";[^/]*", "", path)))


@pytest.mark.slow
def test_only_those_who_pass_the_guards_reach_a_backend_and_all_of_them_do(baton, echo):
    sites = [ForwardingSite(seed, baton.folder / "sites", echo.url)
             for seed in range(FIRST_SEED, LAST_SEED, 2)]
    server = baton.serve(site=[site.settings for site in sites], trusted_proxies=["127.0.0.1"],
                         log={"access": "off"})
    http1, outcomes = server.client("http1"), set()
    for site in sites:
        chance = random.Random(site.seed)
        with server.connect_http2(port=server.port) as http2:
            for way in site.ways * REQUESTS_PER_WAY:
                visit = Visit(chance, site, way, spent=set())
                visit.send(chance.choice([http1, http2]))
                asked = [as_lenient_backend_reads(echo.asked.pop().target) for _ in echo.asked[:]]
                outcomes.add(bool(asked))
                on_way = {guard for number, path in enumerate(way.visits)
                          for guard in visit.oracle.failed(visit.oracle.guards(path), number > 0)}
                context = f"{visit}\n{to_toml(site.settings)}"
                if visit.keeps_to_way and visit.reply.status != 429:
                    assert asked == ([] if on_way else [way.visits[-1]]), context
                elif asked:
                    assert not visit.oracle.failed(visit.oracle.guards(*asked), way.is_led), context
    assert outcomes == {True, False}
