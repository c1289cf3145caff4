"""Seeded random servers for nginx, over a tree so small that their locations overlap."""

import itertools

FOLDERS = ["/", "/a/", "/a/b/", "/ab/", "/b/"]
FILES = [folder + name for folder in FOLDERS for name in ("index.html", "x.css", "y.js")]
FILES += ["/a/b/Z.JS", "/b/p.html", "/a.html"]
PATHS = [*FILES, *FOLDERS, "/a", "/a/b", "/ab", "/abc", "/b/p", "/a/none.css", "/a/b/none", "/c/"]

PREFIXES = ["/", "/a", "/a/", "/a/b", "/a/b/", "/a/b/x", "/ab", "/ab/", "/b/", "/b/x", "/a/x"]
REGEXES = [r"~ \.css$", r"~* \.js$", r"~ \.(css|js)$", "~ ^/a", "~ /b/", "~ x", "~ ^/(?!a/)",
           r"~ ^/a/(?!b/).*\.js$", r"~ \.(?!css)", r"~ ^/b/x\.css$", "~* ^/A/B", "~ ^/(a|b)/[xy]"]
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


class Generator:
    def __init__(self, random, bodies):
        self._random = random
        self._bodies = bodies
        self._numbers = itertools.count()

    def server(self, name):
        not_in_servers = ("root", "if ($http_x_key !", "internal")
        own = self._random.choice([b for b in self._bodies if not b.startswith(not_in_servers)])
        return (f"server {{ listen @PORT; server_name {name}; root @DIR/one; add_header X-At top; "
                f"{own if self._random.random() < 0.4 else ''} {self._locations('/', 0)} }}")

    def _locations(self, within, depth):
        """`within` is None inside a regex location, where only regexes may stand."""
        heads = {("~", regex): regex for regex in REGEXES}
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
        body = self._random.choice(self._bodies)
        if kind == "" and path.endswith("/") and self._random.random() < 0.15:
            body = "alias @DIR/two/a/;"
        if self._random.random() < 0.7:
            body += f" add_header X-At {next(self._numbers)};"
        if kind != "=" and depth < 2:
            body += " " + self._locations(path if kind == "" else None, depth + 1)
        return f"location {head} {{ {body} }}"
