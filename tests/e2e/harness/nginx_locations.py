"""Seeded random servers for nginx, over a tree so small that their locations overlap."""

import itertools
import re

FOLDERS = ["/", "/a/", "/a/b/", "/ab/", "/b/"]
FILES = [folder + name for folder in FOLDERS for name in ("index.html", "x.css", "y.js")]
FILES += ["/a/b/Z.JS", "/b/p.html", "/a.html"]
PATHS = [*FILES, *FOLDERS, "/a", "/a/b", "/ab", "/abc", "/b/p", "/a/none.css", "/a/b/none", "/c/"]

PREFIXES = ["/", "/a", "/a/", "/a/b", "/a/b/", "/a/b/x", "/ab", "/ab/", "/b/", "/b/x", "/a/x"]
REGEXES = [r"~ \.css$", r"~* \.js$", r"~ \.(css|js)$", "~ ^/a", "~ /b/", "~ x", "~ ^/(?!a/)",
           r"~ ^/a/(?!b/).*\.js$", r"~ \.[^c]", r"~ ^/b/x\.css$", "~* ^/A/B", "~ ^/(a|b)/[xy]"]
# These send no request on to another path, except to an index.
PLAIN = ["", "", "", "root @DIR/two;", "deny all;", "allow all;", "return 410;",
         "allow 127.0.0.0/8; deny 127.0.0.1; deny all;", "deny 10.0.0.0/8; autoindex on;",
         "auth_basic r; auth_basic_user_file users;", "auth_basic off;", "expires 1h;",
         "return 301 /new$request_uri;", "return 200 text;", "try_files $uri =404;",
         "rewrite ^/a/(.+)$ /moved/$1 permanent;", "if ($http_x_key) { return 451; }",
         "if ($http_x_key != k) { add_header X-If 1; }", r"if ($uri ~ \.js) { return 402; }"]
ONWARD = ["try_files $uri $uri/ /b/p.html;", "try_files $uri $uri.html $uri/ =404;", "internal;",
          "try_files $uri /a/x.css;", "try_files /a/x.css =404;", "error_page 404 403 /b/p.html;",
          r"rewrite ^/a/([xy]\..*)$ /b/$1 last;", r"rewrite ^/b/(.*)\.js$ /a/b/$1.js break;",
          "rewrite ^/ab/ /a/b/x.css;", "rewrite none /a/ last;", "index y.js;",
          "try_files $uri $uri/index.html =404;",
          "if ($request_uri ~ ^(.*/)index.html$) { return 301 $1; }"]
# Each keeps something from some clients. A client may have the password, and the key "k".
PASSWORD = "auth_basic r; auth_basic_user_file users;"
GUARDS = [PASSWORD, PASSWORD, "deny all;", "allow 10.0.0.0/8; deny all;", "deny 127.0.0.1;",
          "deny 10.0.0.0/8;", "return 403;", "return 404;", "internal;", "stub_status;",
          "if ($http_x_key != k) { return 403; }", "if ($http_x_key != k) { return 302 /login; }",
          "if ($arg_key != k) { return 403; }", "if ($request_uri ~ ^/ab/) { return 403; }",
          "if ($request_uri !~ ^/b/) { return 404; }", "if ($request_uri ~ /$) { return 403; }",
          "if ($request_uri ~ ^/ab/) { return 302 /login; }", "limit_except GET { deny all; }",
          f"limit_except POST {{ {PASSWORD} }}", f"satisfy any; deny all; {PASSWORD}",
          f"satisfy any; allow 10.0.0.0/8; deny all; {PASSWORD}"]
# These go beside a guard or in its place, and most lead to a file by another path than its own.
WAYS_ROUND = [*ONWARD, "", "", "", "", "root @DIR/two;", "root @DIR/two;", "autoindex on;",
              "allow all;", "auth_basic off;", "return 301 /new;", "return 200 text;",
              "error_page 401 403 /index.html;", "error_page 401 403 404 502 /a/b/x.css;",
              "error_page 404 =200 /a.html;", "index y.js index.html; autoindex on;",
              "try_files $uri /a/;", "rewrite ^/ab/(.*)$ /a/b/$1 last;", "rewrite ^/b/(.+) /a/$1;",
              "rewrite ^/a/(.*)$ /a/b/$1 last;", "rewrite ^/(.*)$ /b/$1 break;"]
NOT_IN_SERVERS = "root|{ add_header|internal|limit_except|stub_status"


class Generator:
    HEADS = REGEXES

    def __init__(self, random, bodies):
        self._random = random
        self._bodies = bodies
        self._numbers = itertools.count()

    def server(self, name):
        own = self._body(is_server=True)
        return (f"server {{ listen @PORT; server_name {name}; root @DIR/one; add_header X-At top; "
                f"{own if self._random.random() < 0.4 else ''} {self._locations('/', 0)} }}")

    def _body(self, is_server=False):
        return self._random.choice(
            [body for body in self._bodies if not (is_server and re.search(NOT_IN_SERVERS, body))])

    def _locations(self, within, depth):
        """`within` is None inside a regex location, where only regexes may stand."""
        heads = {("~", regex): regex for regex in self.HEADS}
        if within is not None:
            heads |= {("=", path): f"= {path}" for path in PATHS[::3] if path.startswith(within)}
            heads |= {("", path): self._random.choice(["", "", "^~ "]) + path
                      for path in PREFIXES if path.startswith(within)}
        keys = sorted(heads)
        weights = [{"~": 1, "=": 0.5, "": 3}[kind] for kind, _ in keys]
        count = self._random.randint(2, 7) if depth == 0 else self._random.choice([0, 0, 1, 2, 3])
        chosen = dict.fromkeys(self._random.choices(keys, weights, k=count))
        return " ".join(self._location(*key, heads[key], depth) for key in chosen)

    def _location(self, kind, path, head, depth):
        body = self._body()
        if kind == "" and path.endswith("/") and self._random.random() < 0.15:
            body = "alias @DIR/two/a/;"
        if self._random.random() < 0.7:
            body += f" add_header X-At {next(self._numbers)};"
        if kind != "=" and depth < 2:
            body += " " + self._locations(path if kind == "" else None, depth + 1)
        return f"location {head} {{ {body} }}"


class GuardedGenerator(Generator):
    """A block may have both a guard and a way round one, and pages have locations of their own."""

    HEADS = [*REGEXES, r"~ \.html$", r"~ \.html$", "~ /$", r"~ ^/(a|b)/index\.html$"]

    def __init__(self, random):
        super().__init__(random, WAYS_ROUND)

    def _body(self, is_server=False):
        while True:
            guard = self._random.choice(GUARDS) if self._random.random() < 0.45 else ""
            parts = [guard, self._random.choice(WAYS_ROUND)]
            self._random.shuffle(parts)
            body = " ".join(parts)
            is_repeated = any(body.count(name) > 1 for name in ("auth_basic ", "internal"))
            # After a server's `break`, nginx answers 500 wherever there is an alias.
            if not is_repeated and not (is_server and re.search(NOT_IN_SERVERS + "|break", body)):
                return body
