"""Makes up sites: files, the ways that lead to them, and guards. It judges no reply.

A site is built from its files outwards. Each step that leads to a file is wrapped round a way that
exists already, so every way knows the paths that it visits without anything being resolved.
"""

import gzip
import io
import itertools
import os
import random
import re
from dataclasses import dataclass, field, replace
from posixpath import basename, dirname, splitext

from .passwords import entry
from .system import write

USERS = ("ann", "bob", "boss")
NETWORKS = (1, 2, 3)  # The second byte of an address in 10.0.0.0/8.
TOKENS = "/.well-known/acme-challenge/"
LIFTS = {"auth": False, "allow": "all", "deny": [], "rate": "off", "status": False}


@dataclass(eq=False)
class Rule:
    """A guard, or a route that lifts some. The keys of a site are rules that match every path."""

    kind: str  # A key of the config, or a word for a guard that is no key.
    pattern: str = ""  # For Python's re.
    admits: tuple = ()  # Users or networks.
    lifts: tuple = ()  # Kinds.
    host: str = None
    spares_members: bool = False  # It matches only requests without a cookie.


@dataclass(eq=False)
class File:
    path: str  # Its own path in the site.
    mark: str  # A word that no other file holds.
    location: object
    stand_ins: dict = field(default_factory=dict)  # Variants and compressed forms, to their ending.


@dataclass(frozen=True)
class Way:
    """A path to ask for, and how it comes to its file. A listing has no file."""

    steps: tuple
    file: File
    visits: tuple  # The first is the path to ask for.
    stems: tuple  # The paths that also count with the ending that the file needed.
    ending: str = ""
    is_led: bool = False  # By a step that may lead to an internal path.
    takes_ending: bool = True  # Whether the ending carries over to the first path.

    @property
    def path(self):
        return self.visits[0]

    @property
    def is_token_link(self):
        """baton may treat such a link as missing."""
        return self.steps == ("token link",)

    def paths(self, ending=""):
        ending = self.ending + ending
        return [*self.visits, *(stem + ending for stem in self.stems if ending)]

    def behind(self, step, path, takes_ending=True):
        stem = path.rstrip("/") + "/" if self.path.endswith("/") else path
        takes_ending = takes_ending and self.takes_ending
        return replace(self, steps=(step, *self.steps), visits=(path, *self.visits), is_led=True,
                       stems=(stem, *self.stems) if takes_ending else self.stems,
                       takes_ending=takes_ending)


def way_to(file, step, path, ending="", through=()):
    return Way((step,), file, (path, *through), (path,), ending)


class Site:
    def __init__(self, seed, folder):
        self.seed = seed
        self.host, self.other_host = f"admin.s{seed}.test", f"www.s{seed}.test"
        self.files, self.ways = [], []
        self.entries = {}  # The paths of files and links, by the name that a listing shows.
        self.own, self.routes, self.fixed = [], [], []  # No route lifts a rule in `fixed`.
        self.moved = set()  # Paths that redirect everyone.
        self.error_page = self.app_index = None
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self._base = folder / f"s{seed}"
        self._root = self._base / self.host
        self._folders = ["/", "/a/", "/a/b/", "/c/", "/c/d/"]
        self._step_routes, self._guard_routes, self._redirects, self._headers = [], [], [], []
        self.settings = {"hosts": [self.host, self.other_host], "root": self._root, "listing": True,
                         "variants": ["avif"], "clean_urls": self._chance(0.7),
                         "rule_files": self._chance(0.4), "encoded_slashes": self._chance(0.3),
                         "symlinks": self._random.choice(["inside", "any"])}
        self._has_second_root = self._chance(0.2)
        self._add_files()
        self._add_links()
        self._add_steps()
        self._add_guards()
        self._finish()

    def _chance(self, probability):
        return self._random.random() < probability

    def _name(self, ending=""):
        return f"n{next(self._numbers)}{ending}"

    def _some(self, items, count):
        return self._random.sample(items, min(count, len(items)))

    # Files

    def _is_in_second_root(self, path):
        return self._has_second_root and path.startswith("/c/")

    def location(self, path):
        return (self._base if self._is_in_second_root(path) else self._root) / path[1:]

    def _add_file(self, path, content=None, location=None):
        file = File(path, f"mark{self.seed}x{len(self.files)}x", location or self.location(path))
        write(file.location, content(file.mark) if content else f"# {file.mark}\n" * 40)
        self.files.append(file)
        if basename(path) != "index.html":
            self.entries[basename(path)] = path
        self._add_ways(file, path)
        return file

    def _add_ways(self, file, path, link=None):
        through = (file.path,) if link else ()
        self.ways.append(way_to(file, link or "name", path, "", through))
        if path.endswith(".html") and self.settings["clean_urls"]:
            self.ways.append(way_to(file, "clean URL", path[:-5], ".html", through))
        if path.endswith("/index.html"):
            self.ways.append(way_to(file, "index", path[:-10], "index.html", through))

    def _add_compressed(self, original):
        def compress(mark):
            packed = io.BytesIO()
            with gzip.GzipFile(mark, "wb", fileobj=packed) as file:
                file.write(original.location.read_bytes())
            return packed.getvalue()
        original.stand_ins[self._add_file(original.path + ".gz", compress)] = ".gz"

    def _add_files(self):
        for folder in self._folders:
            self.location(folder).mkdir(parents=True, exist_ok=True)
            if self._chance(0.4):
                self._add_file(folder + "index.html")
            else:
                self.ways.append(way_to(None, "listing", folder))
        for ending in (".html", ".html", ".txt", ".jpg"):
            file = self._add_file(self._random.choice(self._folders) + self._name(ending))
            if ending != ".jpg":
                if self._chance(0.5):
                    self._add_compressed(file)
            elif self._chance(0.5):
                file.stand_ins[self._add_file(file.path + ".avif")] = ".avif"
            else:
                file.stand_ins[self._add_file(splitext(file.path)[0] + ".avif")] = ""
        if self.settings["rule_files"]:
            path = self._random.choice(["/_worker.js", "/netlify.toml", "/_routes.json"])
            self.fixed.append(Rule("host's file", f"^{self._add_file(path).path}$"))

    def _link_to(self, target, ending):
        """Returns the path of a new link, which is in the same root as the path `target`."""
        folder = self._random.choice([
            folder for folder in self._folders
            if self._is_in_second_root(folder) == self._is_in_second_root(target)])
        path = folder + self._name(ending)
        text = self.location(target)
        self.location(path).symlink_to(
            text if self._chance(0.3) else os.path.relpath(text, self.location(folder)))
        self.entries[basename(path)] = path
        return path

    def _add_links(self):
        if self.settings["symlinks"] == "any":
            path = self._random.choice(self._folders) + self._name(".txt")
            file = self._add_file(path, location=self._base / "outside.txt")
            self.location(path).symlink_to(file.location)
            self._add_ways(file, self._link_to(path, ".txt"), "link out of the root")
        for file in self._some(self.files, 2):
            self._add_ways(file, self._link_to(file.path, self._random.choice([".txt", ".html"])),
                           "link")
        for file in self._some([file for file in self.files if dirname(file.path) != "/"], 1):
            link = self._link_to(dirname(file.path) + "/", "")
            self._add_ways(file, f"{link}/{basename(file.path)}", "folder link")

    # Steps from one path to another

    def _step(self, step, way):
        """Adds a step to `way`: from one new path, or from a new folder with a placeholder."""
        start = "/" + self._name()
        is_fixed = self._chance(0.3)
        folder, _, name = way.path.rpartition("/")
        if step == "200 rule":
            self._redirects.append(f"{start} {way.path} 200" if is_fixed
                                   else f"{start}/* {folder}/:splat 200")
        else:
            target = way.path if is_fixed else folder + "/{rest}"
            self._step_routes.append({"path": start if is_fixed else start + "/**",
                                      step: target if step == "rewrite" else ["/none", target]})
        self.ways.append(way.behind(step, start if is_fixed else f"{start}/{name}",
                                    takes_ending=step == "rewrite" or not is_fixed))

    def _add_apps(self):
        page = self._random.choice(self.files)
        start = "/" + self._name()
        self._step_routes.append({"path": start + "/**", "spa": page.path})
        self.ways.append(way_to(page, "name", page.path).behind("spa", start + "/page", False))
        start = "/" + self._name()
        self.app_index = self._add_file(start + "/index.html")
        self._step_routes.append({"path": start + "/**", "spa": True})
        self.ways.append(self.ways.pop().behind("spa", start + "/page", False))

    def _add_steps(self):
        plain = [way for way in self.ways if way.file]
        for step in ["try"] * 3 + ["200 rule"] * 3 * self.settings["rule_files"]:
            self._step(step, self._random.choice(plain))
        self._add_apps()
        for _ in range(6):
            self._step("rewrite", self._random.choice(self.ways))
        # An entry for the path itself leads nowhere new.
        self._step_routes.append({"path": self._random.choice(self.files).path, "try": ["{path}"]})

    # Guards

    def _guard(self, kind):
        """Returns a rule that matches every path, and its keys."""
        if kind == "auth":
            users = (self._random.choice(USERS[:2]), "boss")
            file = write(self._base / f"{users[0]}.users", "".join(entry(u, "pw") for u in users))
            return Rule(kind, admits=users), {kind: {"users": file}}
        if kind in ("allow", "deny"):
            barred = self._random.choice(NETWORKS[:2])
            admitted = tuple(network for network in NETWORKS if network != barred)
            listed = admitted if kind == "allow" else [barred]
            return Rule(kind, admits=admitted), {kind: [f"10.{n}.0.0/16" for n in listed]}
        if kind == "login":
            return (Rule("status", spares_members=True),
                    {"redirect": "https://login.test/", "status": 302, "header": {"Cookie": "^$"}})
        return Rule(kind), {kind: {"rate": "1/h", "status": 403, "internal": True}[kind]}

    def _pattern(self, paths):
        """Returns keys that match one of the paths, and the same for Python's re."""
        path = self._random.choice(paths)
        folder, ending = dirname(path), splitext(path)[1]
        form = self._random.choices(["path", "folder", "regex", "ending"], [5, 4, 1, 1])[0]
        if form == "folder" and folder != "/":
            return {"path": folder + "/**"}, f"^{folder}(/|$)"
        pattern = re.escape(ending) + "$" if form == "ending" and ending else f"^{re.escape(path)}$"
        return {"path": path} if form in ("path", "folder") else {"regex": pattern}, pattern

    def _add_route(self, paths):
        if self._chance(0.75):
            rule, keys = self._guard(self._random.choice(
                ["auth", "auth", "allow", "deny", "deny", "rate", "status", "login", "internal"]))
        elif self._chance(0.8) or self._has_second_root:
            kind = self._random.choice(list(LIFTS))
            rule, keys = Rule("lift", lifts=(kind,)), {kind: LIFTS[kind]}
        else:
            rule, keys = Rule("reset"), {"reset": True}
        match, rule.pattern = self._pattern(paths)
        if self._chance(0.15):
            rule.host = self.host
            keys["header"] = {**keys.get("header", {}), "Host": f"^{re.escape(self.host)}$"}
        self.routes.append(rule)
        self._guard_routes.append({**match, **keys})

    def _rule_file_pattern(self, paths):
        path = self._random.choice(paths).rstrip("/") or "/index.html"
        if dirname(path) != "/" and self._chance(0.5):
            return dirname(path) + "/*", f"^{dirname(path)}(/|$)"
        return path, f"^{re.escape(path)}/?$"

    def _add_rule_file_guards(self, paths):
        if self._chance(0.6):
            text, pattern = self._rule_file_pattern(paths)
            self._headers.append(f"{text}\n  Basic-Auth: ann:pw boss:pw")
            self.fixed.append(Rule("Basic-Auth", pattern, admits=("ann", "boss")))
        # Not on the path of a 200 rule, which would then be the rule for those without the role.
        text, pattern = self._rule_file_pattern([way.path for way in self.ways if not way.is_led])
        if self._chance(0.4):
            self._redirects.insert(0, f"{text} 200! Role=member")
            self.fixed.append(Rule("Role", pattern))
        elif self._chance(0.6):
            self._redirects.insert(0, f"{text} /none.html 404!")
            self.fixed.append(Rule("forced status", pattern))

    def _add_guards(self):
        paths = sorted({path for way in self.ways for path in way.paths()}
                       | {dirname(file.path) for file in self.files})
        for kind in ("auth", "allow", "deny"):
            if self._chance(0.15):
                rule, keys = self._guard(kind)
                self.own.append(rule)
                self.settings.update(keys)
        # Half of the routes crowd round one way, so that they replace and lift each other.
        crowded = self._random.choice(self.ways).paths()
        for _ in range(self._random.randint(0, 10)):
            self._add_route(crowded if self._chance(0.5) else paths)
        if self.settings["rule_files"]:
            self._add_rule_file_guards(paths)
        if self._chance(0.25) and not self._has_second_root:
            self.settings["root"] = self._base / "{host}"
            write(self._base / self.other_host / "other.txt", "another tenant")
            self.fixed.append(Rule("tenant", host=self.other_host))

    def close_with_client_ca(self, certificate):
        self.settings.update(client_ca=certificate, redirect_to_https=self._chance(0.5))
        self.fixed.append(Rule("client_ca"))

    def _arrange_routes(self):
        """A reset would undo the steps above it, and a root would undo a redirect."""
        routes = list(self._guard_routes)
        first = max((i + 1 for i, route in enumerate(routes) if "reset" in route), default=0)
        for route in self._step_routes:
            routes.insert(self._random.randint(first, len(routes)), route)
        if self._has_second_root:
            routes.insert(0, {"path": "/c/**", "root": self._base / "c"})
        elif self._chance(0.3):
            path = self._random.choice(self.files).path
            self.moved.add(path)
            routes.append({"path": path, "redirect": "https://new.test/",
                           "reset": self._chance(0.5)})
        return routes

    def _finish(self):
        if self._chance(0.5):
            self.error_page = self._random.choice(self.files)
            self.settings["error_pages"] = dict.fromkeys(["401", "403", "404", "429"],
                                                         self.error_page.path)
        self.settings["route"] = self._arrange_routes()
        if self.settings["rule_files"] and self._chance(0.5):
            self._headers.append("/*\n  Set-Cookie: pass=1")
        else:
            self.settings["headers"] = {"Set-Cookie": "pass=1"}
        self._add_file(TOKENS + self._name())
        file = self._random.choice([f for f in self.files if not self._is_in_second_root(f.path)])
        link = TOKENS + self._name()
        self.location(link).symlink_to(self.location(file.path))
        self._add_ways(file, link, "token link")
        if self.settings["rule_files"]:
            for path, lines in ("/_redirects", self._redirects), ("/_headers", self._headers):
                self._add_file(path, lambda mark: "\n".join([f"# {mark}", *lines, ""]))
                self.fixed.append(Rule("host's file", f"^{path}$"))

    def rule_files(self):
        return "\n".join(self._redirects + self._headers)


class ForwardingSite(Site):
    """It has no files. Every path goes to a backend, some of them through a rewrite."""

    def __init__(self, seed, folder, backend):
        super().__init__(seed, folder)
        self.settings.update(proxy=backend, clean_urls=False, variants=[])

    def _add_files(self):
        self._has_second_root = self.settings["rule_files"] = False
        self._root.mkdir(parents=True)
        self.ways = [way_to(None, "forwarded", folder + self._name())
                     for folder in self._folders * 2]

    def _add_links(self):
        """A backend has none."""

    def _add_steps(self):
        for _ in range(3):
            self._step("rewrite", self._random.choice(self.ways))

    def _finish(self):
        self.fixed.clear()  # A tenant's folder does not concern a backend.
        self.settings["route"] = self._guard_routes + self._step_routes
