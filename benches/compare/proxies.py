"""How each proxy is set up for a job. Each function writes its settings and returns a command line."""

import ipaddress
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from compare.job import ALLOWED, HOLD_SECONDS, LOOPBACK, OTHER_USERS, PASSWORD, PUBLIC_HOST, USER, Job, Site
from compare.processes import program

Proxy = Callable[[Job, Site], list[str]]

# What doorstep strips. A name that ends in "-" is a prefix; nginx has no prefixes, so it does a little less.
STRIPPED = [
    *("Forwarded", "X-Forwarded", "Forwarded-For", "X-Original-Forwarded-For", "Client-IP", "X-Client-IP"),
    *("X-Cluster-Client-IP", "Fastly-Client-IP", "True-Client-IP", "CF-Connecting-IP", "X-Scheme", "X-Script-Name"),
    *("Cf-Access-Authenticated-User-Email", "X-Original-URL", "X-Rewrite-URL", "Proxy", "Remote-User", "Remote-Groups"),
    *("Remote-Name", "Remote-Email", "X-Remote-User", "X-Forwarded-Server", "X-Forwarded-User", "X-Forwarded-Ssl"),
    *("X-Auth-Request-", "X-Authentik-", "X-WebAuth-", "Tailscale-"),
]
# The peers write these as constants, which costs them less than checking what was sent.
CONSTANT_HEADERS = {"X-Forwarded-Host": PUBLIC_HOST, "X-Forwarded-Port": "443", "X-Forwarded-Proto": "https"}


def _write(path: Path, *lines: str) -> str:
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def doorstep(binary: Path, job: Job, site: Site) -> list[str]:
    lines = [f"allow = {json.dumps(ALLOWED)}"]
    if job.allow_file_entries:
        # Spread over the address space, so that no two entries can be merged.
        step = 200 * 2**24 // job.allow_file_entries
        others = (str(ipaddress.IPv4Address(2**24 + 77 + n * step)) for n in range(job.allow_file_entries - 1))
        lines = [f"allow_file = {json.dumps(_write(site.folder / 'allow.txt', *others, LOOPBACK))}"]
    lines += ["[apps.app]", f'listen = "{LOOPBACK}:{site.port}"', f'upstream = "{LOOPBACK}:{site.app_port}"']
    lines += ['mode = "tcp"' if job.tcp else f'public_url = "https://{PUBLIC_HOST}"']
    if job.holds:
        lines += [f'connect_timeout = "{HOLD_SECONDS}s"']
    if job.login:
        for name in (USER, *OTHER_USERS):
            add_user = [str(binary), "user", "add", name, "--file", str(site.folder / "users")]
            subprocess.run(add_user, input=PASSWORD, text=True, capture_output=True, check=True)
        lines += ['auth.users_file = "users"']
    if job.tls:
        lines += [f"tls.{key} = {json.dumps(str(site.pem))}" for key in ("cert", "key")]
    if job.mutual_tls_cipher:
        lines += [f"tls.client_ca = {json.dumps(str(site.client_ca))}"]
    for number in range(1, job.apps):
        # Half have a host name of their own, and half a path under the one that is asked for.
        url = f"app{number}.example.org" if number % 2 else f"{PUBLIC_HOST}/app{number}"
        lines += [f"[apps.app{number}]", f'listen = "{LOOPBACK}:{site.port}"', 'upstream = "echo"']
        lines += [f'public_url = "https://{url}"']
    return [str(binary), "run", "--config", _write(site.folder / "doorstep.toml", *lines)]


def nginx_command(folder: Path, connections: int, http: str = "", stream: str = "") -> list[str]:
    folder.mkdir()
    binary = Path(program("nginx")).resolve()
    stream_module = binary.parents[1] / "lib/nginx/modules/ngx_stream_module.so"
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi"))
    path = _write(
        folder / "nginx.conf",
        f"load_module {stream_module};" if stream and stream_module.exists() else "",
        "user nobody nogroup;" if os.geteuid() == 0 else "",
        "daemon off; worker_processes 1; pid nginx.pid; error_log stderr crit; pcre_jit on;",
        f"events {{ worker_connections {connections}; }}",
        f"stream {{ {stream} }}" if stream else f"http {{ access_log off; {temporary} {http} }}",
    )
    return [str(binary), "-p", str(folder), "-e", "stderr", "-c", path]


def _nginx_mutual_tls(job: Job, site: Site) -> str:
    # Traefik never resumes a session, so tickets would be wasted work.
    tickets = "ssl_session_tickets off; ssl_conf_command NumTickets 0;"
    bulk = "http2_chunk_size 256k; http2_body_preread_size 1m; ssl_buffer_size 256k;" if job.bulk else ""
    return f"ssl_client_certificate {site.client_ca}; ssl_verify_client on; {tickets} {bulk}"


def nginx(job: Job, site: Site) -> list[str]:
    # It closes idle connections once fewer than a sixteenth of its slots are free.
    folder, slots = site.folder / "nginx", job.connections * 9 // 4
    listen = f"listen {LOOPBACK}:{site.port} backlog=4096"
    if job.tcp:
        rules = "".join(f"allow {network};" for network in ALLOWED)
        forward = f"proxy_buffer_size 256k; proxy_pass {LOOPBACK}:{site.app_port};"
        return nginx_command(folder, slots, stream=f"server {{ {listen}; {rules} deny all; {forward} }}")
    headers = {
        "Host": PUBLIC_HOST,
        "X-Forwarded-For": "$remote_addr",
        "X-Real-IP": "$remote_addr",
        "Upgrade": "$http_upgrade",
        "Connection": "$connection_upgrade",
        **CONSTANT_HEADERS,
        **{name: "" for name in STRIPPED if not name.endswith("-")},
    }
    http = f"""
        geo $refused {{ default 1; {"".join(f"{network} 0;" for network in ALLOWED)} }}
        map $http_upgrade $connection_upgrade {{ default upgrade; "" ""; }}
        upstream app {{ server {LOOPBACK}:{site.app_port}; keepalive 512; keepalive_requests 1000000000; }}
        proxy_headers_hash_bucket_size 128;
        server {{
            {listen} {f"ssl http2; ssl_certificate {site.pem}; ssl_certificate_key {site.pem}" if job.tls else ""};
            ssl_protocols TLSv1.2 TLSv1.3;
            {_nginx_mutual_tls(job, site) if job.mutual_tls_cipher else ""}
            keepalive_requests 1000000000; keepalive_timeout 120s; client_max_body_size 0;
            if ($refused) {{ return 444; }}
            if ($host != {PUBLIC_HOST}) {{ return 421; }}
            location / {{
                {"".join(f"set_real_ip_from {network};" for network in ALLOWED)} real_ip_header X-Forwarded-For;
                proxy_pass http://app; proxy_http_version 1.1; proxy_read_timeout 1h;
                proxy_request_buffering off; proxy_max_temp_file_size 0;
                {"proxy_buffer_size 256k; proxy_buffers 4 256k; client_body_buffer_size 256k;" if job.bulk else ""}
                {"".join(f'proxy_set_header {name} "{value}";' for name, value in headers.items())}
            }}
        }}
    """
    return nginx_command(folder, slots, http=http)


def haproxy(job: Job, site: Site) -> list[str]:
    stripped = "|".join(name.lower() + (".*" if name.endswith("-") else "") for name in STRIPPED)
    http = [
        "mode http",
        "http-reuse always",
        f"http-request deny deny_status 421 unless {{ req.hdr(host) -i {PUBLIC_HOST} }}",
        "http-request set-var(txn.client) req.hdr_ip(x-forwarded-for,-1)",
        f"http-request del-header '^({stripped})$' -m reg",
        "http-request set-header X-Forwarded-For %[var(txn.client)]",
        "http-request set-header X-Real-IP %[var(txn.client)]",
        *(f"http-request set-header {name} {value}" for name, value in CONSTANT_HEADERS.items()),
    ]
    tls = f" ssl crt {site.pem} alpn h2,http/1.1" if job.tls else ""
    tuning = ["tune.bufsize 262144", "tune.pipesize 1048576"] if job.bulk else []
    if job.mutual_tls_cipher:
        tls += f" ca-file {site.client_ca} verify required no-tls-tickets"
        tuning += ["tune.ssl.cachesize 0"]
        tuning += ["tune.h2.initial-window-size 4194304", "tune.h2.max-frame-size 131072"] if job.bulk else []
    path = _write(
        site.folder / "haproxy.cfg",
        "global",
        "nbthread 1",
        f"maxconn {job.connections}",
        # By default it closes pooled connections once they take a quarter of its descriptors.
        *("tune.pool-low-fd-ratio 80", "tune.pool-high-fd-ratio 90"),
        *tuning,
        "listen app",
        f"bind {LOOPBACK}:{site.port}{tls}",
        *("timeout connect 5s", "timeout client 120s", "timeout server 120s", "timeout tunnel 1h"),
        f"tcp-request connection reject unless {{ src {' '.join(ALLOWED)} }}",
        *(["mode tcp"] if job.tcp else http),
        *(["option splice-request", "option splice-response"] if job.bulk else []),
        *([f"retries {HOLD_SECONDS}"] if job.holds else []),  # It waits a second between them.
        f"server app {LOOPBACK}:{site.app_port}",
    )
    return [program("haproxy"), "-db", "-f", path]


def caddy(job: Job, site: Site) -> list[str]:
    headers = {"X-Forwarded-For": "{client_ip}", "X-Real-IP": "{client_ip}", **CONSTANT_HEADERS}
    allowed = " ".join(ALLOWED)
    client_auth = f" {{\nclient_auth {{\ntrust_pool file {site.client_ca}\n}}\n}}" if job.mutual_tls_cipher else ""
    path = _write(
        site.folder / "Caddyfile",
        *("{", "admin off", "persist_config off", "auto_https off", "log {", "level ERROR", "}"),
        *("servers {", "protocols h1 h2", f"trusted_proxies static {allowed}", "trusted_proxies_strict", "}", "}"),
        f":{site.port} {{",
        f"bind {LOOPBACK}",
        f"tls {site.pem} {site.pem}{client_auth}" if job.tls else "",
        f"@refused not remote_ip {allowed}",
        f"@misdirected not host {PUBLIC_HOST}",
        *("route {", "abort @refused", "respond @misdirected 421"),
        f"reverse_proxy {LOOPBACK}:{site.app_port} {{",
        *(f"header_up -{name}{'*' if name.endswith('-') else ''}" for name in STRIPPED),
        *(f"header_up {name} {value}" for name, value in headers.items()),
        *("transport http {", "compression off", "keepalive_idle_conns_per_host 512"),
        *(["read_buffer 256KiB", "write_buffer 256KiB"] if job.bulk else []),
        *("}", "}", "}", "}"),
    )
    return [program("caddy"), "run", "--config", path]
