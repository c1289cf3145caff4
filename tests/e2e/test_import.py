"""--import-nginx: what it reads, what it reports, and what it does with the untranslatable."""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from harness.nginx import NGINX, MAIN
from harness.outcomes import check
from harness.system import CALLER, free_port, write

SERVER = """server {
    listen 80;  # A comment with { and ;
    root "/srv/a b";
    location /a/ { add_header 'X-A' "1"; }
}
"""


def run(baton, text, status=0):
    result = baton.run("--import-nginx", write(baton.folder / "site.conf", text))
    assert result.returncode == status, result.output
    result.config = tomllib.loads(result.stdout)
    return result


def serve(baton, body, status=0):
    result = run(baton, f"server {{ listen 127.0.0.1:{free_port()}; root {baton.root};\n{body}\n}}",
                 status)
    return baton.serve(f'workers = 1\nuser = "{CALLER}"\n{result.stdout}'), result


def test_the_output_is_short_and_names_its_source(baton):
    assert run(baton, SERVER).stdout.split("[[site]]\n")[1] == """listen = ["0.0.0.0:80"]
root = "/srv/a b"

# site.conf:4: location /a/
[[site.route]]
path = "/a/**"
headers = { X-A = "1" }
"""


@pytest.mark.parametrize("text", [
    "\ufeff" + SERVER, SERVER.replace("\n", "\r\n"), SERVER.replace("    ", "\t").rstrip(),
    SERVER.encode() + b"# caf\xe9\n",
    f"events {{}}\nhttp {{ default_type application/octet-stream; {SERVER}}}",
    SERVER.replace("/a/ {", "/a/{").replace("server {", "server\n{")])
def test_files_are_read_as_people_save_them(baton, text):
    assert run(baton, text).config == run(baton, SERVER).config


def test_includes_start_beside_nginx_conf_and_a_dump_has_its_own(baton, folder):
    main = write(folder / "etc" / "nginx.conf", MAIN.format(folder=folder, user=CALLER))
    write(folder / "etc" / "site.conf", "include sites/*;")
    write(folder / "etc" / "parts" / "root.conf", "root /srv/$host;")
    for name in "ba":
        site = write(folder / "etc" / "sites" / name, f"server {{ listen unix:{folder}/socket; "
                     f"server_name {name}; include parts/root.conf; }}")
    whole = baton.run("--import-nginx", main).stdout
    sites = tomllib.loads(whole)["site"]
    assert [(each.get("hosts"), each["root"]) for each in sites] == [
        (None, "/srv/{host}"), (["b"], "/srv/{host}")]
    assert sites[0].pop("default_type") == "text/plain"
    assert tomllib.loads(baton.run("--import-nginx", site).stdout)["site"] == sites[:1]
    dump = subprocess.run([NGINX, "-T", "-c", main, "-e", "stderr"], check=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    (folder / "etc").rename(folder / "gone")
    piped = subprocess.run([baton.binary, "--import-nginx", "-"], capture_output=True,
                           input=b"# Saved; do not edit.\n$ sudo nginx -T\n" + dump)
    assert (piped.returncode, piped.stdout.decode()) == (0, whole)


def test_the_two_servers_that_certbot_leaves_become_one_site(baton):
    result = run(baton, """
        server { listen 80 default_server; listen 443 ssl default_server; return 404;
                 ssl_certificate /c.pem; ssl_certificate_key /k.pem; }
        server { listen 443 ssl; server_name a.test www.a.test; root /srv; }
        server { if ($host = www.a.test) { return 301 https://$host$request_uri; }
                 if ($host = a.test) { return 301 https://$host$request_uri; }
                 listen 80; server_name a.test www.a.test; return 404; }""")
    assert [(each.get("hosts"), each.get("redirect_to_https")) for each in result.config["site"]
            ] == [(None, None), (["a.test", "www.a.test"], True)]


def test_settings_outside_locations(baton, folder):
    result = run(baton, """
        user www-data; worker_processes 2; error_log /var/log/e.log; events { use epoll; }
        http { sendfile on; gzip on; keepalive_timeout 1m; types { text/x-a a; text/html html; }
            log_format main '$remote_addr "$request" ${status} $http_cf_ray $msec';
            access_log /var/log/a.log main;
            set_real_ip_from 10.1.2.3/8; real_ip_header proxy_protocol;
            limit_req_zone $binary_remote_addr zone=one:1m rate=5r/s;
            server { listen 80; listen [::]:80; return 301 https://$host$request_uri; }
            server { listen 443 ssl http2 proxy_protocol; listen [::]:443 ssl proxy_protocol;
                root /srv;
                ssl_certificate c.pem; ssl_certificate_key /k.pem; access_log off;
                ssl_verify_client on; ssl_client_certificate /ca.pem;
                allow 192.0.2.1; deny 192.0.2.0/30; limit_req zone=one burst=9; limit_rate 2m;
                location /raw/ { types { text/plain sh; } default_type a/b; gzip off; } } }""")
    assert result.config == {
        "user": "www-data", "workers": 2, "trusted_proxies": ["10.0.0.0/8"],
        "proxy_protocol": [":443"], "media_types": {"a": "text/x-a"},
        "log": {"access": "/var/log/a.log", "error": "/var/log/e.log",
                "format": '{client} "{method} {target} {protocol}" {status} {header.cf-ray} -'},
        "limits": {"idle_timeout": "60s"},
        "site": [{
            "listen": [":80"], "listen_tls": [":443"], "certificate": f"{folder}/c.pem",
            "key": "/k.pem", "client_ca": "/ca.pem", "redirect_to_https": True, "root": "/srv",
            "deny": ["192.0.2.0", "192.0.2.2/31"], "rate": "5/s", "burst": 10,
            "bandwidth": "2MiB/s", "access_log": "off", "default_type": "text/plain",
            "route": [{"path": "/raw/**", "default_type": "a/b", "compress": False,
                       "headers": {"Content-Type": "a/b"}},
                      {"regex": r"(?i)\.(sh)$", "only": "^/raw/",
                       "headers": {"Content-Type": "text/plain"}}]}]}
    assert "sendfile" not in result.stderr and "such as $msec" in result.stderr


@pytest.mark.parametrize("directive, status", [
    ("grpc_pass 127.0.0.1:1;", 502),
    ("try_files $uri =404; fastcgi_pass unix:/none;", 502),
    ("if (-f $request_filename) { fastcgi_pass unix:/none; }", 403),
    ("if ($remote_addr != 192.0.2.1) { proxy_pass http://127.0.0.1:1; }", 403),
    ("auth_request /auth;", 403),
    ("access_by_lua_block { if a then b = {'}{'} end }", 403),
    ("some_module on;", 403),
    ("ssi on;", 403),
    ("include missing.conf;", 403),
    ("satisfy any; allow 10.0.0.1; deny all; auth_basic a; auth_basic_user_file /a;", 403),
    ("allow a.test;", 403),
    ("allow ::ffff:127.0.0.1; deny all;", 403),
    ("limit_except POST { deny all; }", 403),
    ("set_real_ip_from 127.0.0.1; real_ip_header X-Real-IP; allow 127.0.0.1; deny all;", 403),
    ("if ($arg_key != secret) { return 403; }", 403),
    ("if ($cookie_id = '') { return 302 /login; }", 403),
    ("if (-f /closed) { set $closed 1; } if ($closed) { return 503; }", 403),
    ("if ($remote_addr != 192.0.2.1) { rewrite ^ /closed.html last; }", 403),
    ("rewrite ^ /f.txt; return 403;", 403),
    (r"rewrite /(s)e\1* /a permanent;", 403),
    (r"location ~ (?<!public)\.txt$ { deny all; }", 403),
    ("root /srv/$cookie_a;", 403),
    ("valid_referers ~^a|b; if ($invalid_referer) { return 403; }", 403),
    ("internal; rewrite ^ /f.txt last;", 403),
    ("if ($request_uri ~ key=1) { return 404; }", 403),
])
def test_what_could_guard_or_run_and_is_not_translated_refuses(baton, root, directive, status):
    write(root / "in" / "secret.txt", "secret")
    server, result = serve(baton, f"location /in/ {{\n{directive} }}", 3)
    check(server, {"/in/secret.txt": status, "/f.txt": "first"})
    assert f"{baton.folder}/site.conf:3: " in result.stderr.split("Not translated")[1]
    assert "# site.conf:3: " in result.stdout and "NOT TRANSLATED" in result.stdout


@pytest.mark.parametrize("redirect", [
    r"if ($request_uri ~ ^(.*/)index\.php(\?.*)?$) { return 301 $1; }",
    r"rewrite ^/index\.php$ / permanent;", "location = /index.php { return 301 /; }"])
def test_a_script_is_not_sent_as_an_index_if_its_own_path_redirects(baton, root, redirect):
    write(root / "index.php", "<?php secret")
    server, _ = serve(baton, redirect + r"""index index.php;
        location /a/ { rewrite ^ /index.php break; }
        location ~ \.php$ { fastcgi_pass unix:/a; }""", 3)
    check(server, {"/a/": 502, "/index.php": "/"})
    assert server.get("/").status in (404, 502)


@pytest.mark.parametrize("rule", [
    r"location ~ \.php$ { return 301 /; }", r"rewrite \.php$ / permanent;",
    r"location ~ \.php$ { rewrite ^ /f.txt last; }"])
def test_an_index_that_nginx_only_led_away_from_is_not_sent(baton, root, rule):
    write(root / "in" / "index.php", "<?php secret")
    write(root / "in" / "index.html", "page")
    server, result = serve(baton, "index index.php index.html;" + rule, 3)
    check(server, {"/in/": "page"})
    assert "index.php is not used as one" in " ".join(result.stderr.split())


@pytest.mark.parametrize("directive", ["gzip_static always;", "etag off;"])
def test_a_small_difference_has_its_line_in_the_report(baton, directive):
    _, result = serve(baton, directive)
    assert f"site.conf:2: {directive.split(';')[0]}" in result.stderr.split("with a difference")[1]


def test_a_script_is_not_sent_as_an_index_or_a_fallback(baton, root):
    write(root / "index.php", "<?php secret")
    write(root / "d" / "index.php", "<?php secret")
    server, _ = serve(baton, r"""index index.php; try_files $uri $uri/ /index.php?$args;
        location /a/ { rewrite ^ /index.php break; } location /b/ { error_page 404 /index.php; }
        location /c/ { rewrite ^ /index.php last; }
        location ~ \.php$ { fastcgi_pass unix:/none; }""", 3)
    check(server, {"/": 502, "/x": 502, "/a/": 502, "/c/": 502, "/index.php": 502,
                   "/f.txt": "first", "/d": 502, "/d/": 502})
    assert b"secret" not in server.get("/b/x").body


@pytest.mark.parametrize("body", [
    "location /in/ { try_files $uri @a; } "
    "location @a { rewrite ^ /f.txt break; fastcgi_pass unix:/none; }",
    "location /in/ { if (!-e $request_filename) { rewrite ^ /f.txt break; proxy_pass http://a; } }",
    "deny all; location /in/ { allow all; try_files $uri @a; } location /f { allow all; } "
    "location @a { rewrite ^ /f.txt break; }",
    "location /in/ { root /; try_files $uri @a; } location @a { rewrite ^ /f.txt break; }",
    "location ~ ^/in/(.)$ { root /usr; try_files /$1.txt =404; } "
    "location / { root /usr; } location /f { internal; }",
    "set $a 0; location /in/ { set $a 1; rewrite ^ /f.txt last; } "
    "location /f { if ($a) { return 403; } }",
    "set $a 0; if ($uri ~ ^/in/) { set $a 1; } rewrite ^/in/ /f.txt; "
    "location /f { if ($a) { return 403; } }"])
def test_a_path_that_nginx_would_go_on_to_in_another_way_is_not_followed(baton, body):
    server, _ = serve(baton, body, 3)
    assert server.get("/in/f").status in (403, 404)


@pytest.mark.parametrize("directive", [
    "internal;", "return 302 /login;", "if ($http_cookie !~ ok) { return 302 /login; }",
    "rewrite ^ /none last;"])
@pytest.mark.parametrize("names", ["$uri $uri/ /f.txt", "$uri.html $uri/ =404"])
def test_a_folder_without_its_slash_does_not_get_a_withheld_index(baton, root, names, directive):
    for name in ("in", "open"):
        write(root / name / "index.html", name)
    # Without $uri, nginx sends no index at all, and the loss of the home page is reported.
    server, _ = serve(baton, f"location / {{ try_files {names}; }} location /in/ {{ {directive} }}",
                      0 if "f.txt" in names else 3)
    assert server.get("/in").body != b"in"
    if "f.txt" in names:
        check(server, {"/open": "open"})


def test_the_loss_of_the_home_page_is_more_than_a_difference(baton):
    result = run(baton, "server { root /a; location ~ html$ { return 302 /a; } }", 3)
    assert "index.html is not used as one" in result.stderr.split("Not translated")[1]


TRUST = "set_real_ip_from 127.0.0.0/8; real_ip_header"


@pytest.mark.parametrize("setting, guard, outcome", [
    (f"{TRUST} CF-Connecting-IP; real_ip_recursive on;", "allow 10.0.0.1; deny all;", 403),
    (f"{TRUST} CF-Connecting-IP; real_ip_recursive on;", "deny 10.0.0.2;", 403),
    (f"{TRUST} CF-Connecting-IP; real_ip_recursive on;", "limit_req zone=a burst=9;", "first"),
    (f"{TRUST} X-Real-IP;", "allow 10.0.0.1; deny all;", 403),
    (f"{TRUST} X-Forwarded-For;", "allow 10.0.0.1; deny all;", "first"),
    (f"{TRUST} proxy_protocol;", "allow 10.0.0.1; deny all;", "first"),
    ("", "limit_req zone=by_host;", "first"),
    ("location /a { limit_req zone=a; }", "limit_req zone=a burst=9;", "first"),
    ("", "limit_conn a 1;", "first"),
    ("", "disable_symlinks on;", "first"),
    ("", "ssl_verify_depth 1;", "first")])
def test_a_weaker_guard_comes_first_in_the_report(baton, setting, guard, outcome):
    result = run(baton, f"""limit_req_zone $remote_addr zone=a:1m rate=5r/s;
        limit_req_zone $host zone=by_host:1m rate=5r/s;
        server {{ listen 127.0.0.1:{free_port()}; root {baton.root}; {setting}
        {guard} }}""", 3)
    title, entry = result.stderr.split("\n")[:2]
    assert title.startswith("Guards that baton cannot keep as strong")
    assert f"site.conf:4: {guard.split(';')[0]}: " in entry and entry in result.stdout
    server = baton.serve(f'workers = 1\nuser = "{CALLER}"\n{result.stdout}')
    forged = {"X-Forwarded-For": "10.0.0.1", "CF-Connecting-IP": "10.0.0.2"}
    check(server, {"/f.txt": outcome}, forged)
    reply = server.connect_http2(port=server.port).request("GET", "/f.txt", forged)
    assert reply.status == (403 if outcome == 403 else 200)


@pytest.mark.parametrize("setting", [
    f"{TRUST} X-Forwarded-For; real_ip_recursive on;",
    "set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;"])
def test_addresses_from_a_proxy_can_be_as_good_as_in_nginx(baton, setting):
    server, _ = serve(baton, f"{setting} allow 10.0.0.1; deny all;")
    check(server, {"/f.txt": "first"}, {"X-Forwarded-For": "10.0.0.2, 10.0.0.1"})
    check(server, {"/f.txt": 403}, {"X-Forwarded-For": "10.0.0.1, 10.0.0.2"})


@pytest.mark.parametrize("directive", [
    "sub_filter a b;", "add_header X-A $remote_addr;", "expires modified 1h;", "charset koi8-r;",
    "access_log /;", "index '{a}.html';",
    "error_page 404 @a;", "if ($arg_old) { return 301 /new; }",
    "if ($request_uri ~ ^[^?]*//) { return 301 $uri; }"])
def test_what_guards_nothing_is_reported_and_left_out(baton, directive):
    server, result = serve(baton, directive, 3)
    check(server, {"/f.txt": "first"})
    assert f"site.conf:2: {directive.split()[0]} " in result.stderr.split("Not translated")[1]


def test_a_plain_config_has_a_report_of_one_line(baton):
    result = run(baton, """server { root /a; sendfile on; try_files $uri /index.html;
        location /a/ { expires 1d; } location /b/ { autoindex on; add_header X-B 1; } }""")
    site = result.config["site"][0]
    assert {"try", "index"}.isdisjoint(site) and site["spa"] == "/index.html"
    assert [(each["path"], "reset" in each) for each in site["route"]] == [
        ("/a/**", False), ("/b/**", False)]
    assert run(baton, SERVER).stderr.count("\n") == 1


def test_the_report_has_the_worst_first(baton):
    report = run(baton, "server { root /a;\nmerge_slashes off;\nmp4;\nlimit_conn a 1; }", 3).stderr
    assert re.findall(r"site.conf:(\d)", report) == ["4", "3", "2"]


@pytest.mark.parametrize("head", ["/settings", "= /settings", "/settings.json"])
def test_an_alias_gives_one_file_another_name(baton, folder, head):
    write(folder / "etc" / "app.json", "settings")
    write(folder / "etc" / "other.json", "secret")
    server, _ = serve(baton, f"location {head} {{ alias {folder}/etc/app.json; }}")
    path = head.split()[-1]
    check(server, {path: "settings", f"{path}/app.json": 404, "/other.json": 404})
    assert server.get(f"{path}/other.json").body != b"secret"


def test_a_whole_config_has_the_default_type_of_nginx(baton):
    assert run(baton, f"http {{ {SERVER} }}").config["site"][0]["default_type"] == "text/plain"


@pytest.mark.parametrize("body, status, entry", [
    (r"location ~ \.wasm\.gz$ { default_type application/wasm; }",
     0, "default_type .*Content-Type"),
    ('add_header ETag "";', 3, "add_header ETag"),
    ("error_page 404 /index.html; location = /index.html { add_header X-A 1 always; }",
     0, "error_page .*X-A"),
    ("if (-f $request_filename.webp) { rewrite ^ $uri.webp; }", 3, "if .*`variants`"),
    (r"server_name ~^(?<domain>.+)$; location / { root /srv/$domain; }", 3, "root .*{host}")])
def test_a_line_that_baton_cannot_follow_has_an_entry_that_helps(baton, body, status, entry):
    report = run(baton, f"server {{ root /a;\n{body} }}", status).stderr
    assert re.search(f"site.conf:2: {entry}", report)


def test_a_location_that_proxies_has_the_internal_error_page(baton, root):
    write(root / "50x.html", "sorry")
    server, _ = serve(baton, """error_page 502 /50x.html; location = /50x.html { internal; }
        location /api/ { proxy_pass http://127.0.0.1:1; }""")
    assert server.get("/api/a").body == b"sorry"


def test_quic_is_http3(baton):
    result = run(baton, """server { listen 443 ssl; listen 443 quic reuseport; root /a;
        ssl_certificate /c.pem; ssl_certificate_key /k.pem; add_header Alt-Svc 'h3=":443"'; }""")
    assert result.config["site"][0]["http3"] and "headers" not in result.config["site"][0]


def test_fancyindex_is_a_listing(baton):
    result = run(baton, "server { root /a; fancyindex on; fancyindex_exact_size off; }")
    assert result.config["site"][0]["listing"]


@pytest.mark.parametrize("body", ["gzip_vary off;", "set $unread 1;", "sub_filter a b;"])
def test_an_if_whose_body_is_left_out_gives_no_routes(baton, body):
    result = run(baton, f"""server {{ root /a; if ($http_user_agent ~ MSIE) {{ {body} }}
        location /a/ {{ expires 1d; }} }}""", 3 if "sub_filter" in body else 0)
    assert len(result.config["site"][0]["route"]) == 1 and "User-Agent" not in result.stdout


@pytest.mark.parametrize("other", ["", "location /c/ { expires 1y; }"])
def test_a_map_of_types_is_written_once(baton, root, other):
    result = run(baton, f"""map $sent_http_content_type $life {{ text/css 1d; }}
        server {{ listen 127.0.0.1:{free_port()}; root {root}; expires $life; {other}
            location /a/ {{ add_header X-A 1; }} location /b/ {{ autoindex on; }} }}""")
    assert sum("type" in each for each in result.config["site"][0]["route"]) == 1
    server = baton.serve(f'workers = 1\nuser = "{CALLER}"\n{result.stdout}')
    for name, life in {"a": 86400, "b": 86400, "c": 31536000 if other else 86400}.items():
        write(root / name / "s.css", "")
        assert server.get(f"/{name}/s.css").headers["cache-control"] == f"max-age={life}"


def test_a_long_map_of_redirects_gives_one_route_for_each(baton):
    entries = "".join(f"/old/{number} /new/{number};" for number in range(1000))
    result = run(baton, f"map $request_uri $new {{ {entries} }} server {{ root /a; "
                 "if ($new) { return 301 $new; } try_files $uri /index.html; }")
    assert len(result.config["site"][0]["route"]) == 1000


def test_text_stays_text(baton, root):
    write(root / "a*[b]{c}" / "f.txt", "starred")
    server, _ = serve(baton, r"""location = "/a*[b]{c}/f.txt" { return 410; }
        location ~ "^/q${0}" { return 200 "a\n[[site]]\nroot = '/' \"\"\" \\"; }
        location "/new\nline" { deny all; }
        location = /r { return 301 "/{path} é"; }""")
    check(server, {"/a*[b]{c}/f.txt": 410, "/ax[b]{c}/f.txt": 404, "/new%0Aline": 403,
                   "/r": "/%7Bpath%7D%20%C3%A9"})
    assert server.get("/q").body == b"a\n[[site]]\nroot = '/' \"\"\" \\"


@pytest.mark.parametrize("text, message", [
    ("server {\n root /a }", "site.conf:2: root /a: a ; is missing"),
    ("server {\n root /a\n deny all; }", "site.conf:2: root /a deny all: too many arguments"),
    ("\nserver { root /a;", "site.conf:2: server: this block has no closing }"),
    ("server { root '/a; }", "this quote is never closed"),
    ("server { location /a { } location /a { } }", "is there twice"),
    ("server { listen ${PORT}; }", "envsubst"),
    ("location / { }", "has no server block"),
    ("", "has no server block"),
    ("server { }".encode("utf-16"), "not a text file in UTF-8"),
    (b"server { root /caf\xe9; }", "not text in UTF-8"),
    ("include site.conf;", "includes itself"),
    ("a {" * 40, "nested over 32 deep"),
    (f"a {'b' * 5000};", "over 4096 bytes"),
    pytest.param("a " * 1_000_001, "over 1000000 words", marks=pytest.mark.at_scale),
    ("#" * (17 << 20), "larger than the limit"),
    pytest.param("server {" + "".join(f"if ($http_a{n}) {{ set $a 1; }}" for n in range(22))
                 + "return 200 $a; }", "too many cases", marks=pytest.mark.at_scale),
], ids=lambda value: str(value)[:20])
def test_what_nginx_would_refuse_or_is_past_a_limit_is_an_error(baton, text, message):
    result = baton.run("--import-nginx", write(baton.folder / "site.conf", text))
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_it_goes_with_no_other_option(baton):
    for other in ("-t", "-cfile", "folder"):
        assert baton.run("--import-nginx", "a", other).returncode == 2


def test_the_manuals_example_is_what_the_importer_prints(baton, folder):
    page = (Path(__file__).parents[2] / "docs" / "from-nginx.md").read_text()
    theirs, ours = re.search(r"(?s)```nginx\n(.*?)```\n\n```toml\n(.*?)```", page).groups()
    assert baton.run("--import-nginx", write(folder / "app.conf", theirs)).stdout.endswith(ours)
