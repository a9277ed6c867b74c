"""A forward-auth service that doorstep asks through Traefik."""

import json
import sys

import pytest

from support.proxy import start_doorstep, write_settings
from support.site import HOST, PORT, URL, settings, start_mirror
from support.traefik import Traefik

# Like tinyauth: it keeps its rules by host, and only ann may enter the app.
SERVICE = f"""
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote
class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        host, user = self.headers["X-Forwarded-Host"], self.headers["Cookie"]
        anonymous = int(sys.argv[1])
        status = anonymous if anonymous and not user else 403 if host == "{HOST}" and user != "ann" else 200
        self.send_response(status)
        if status == 302:
            page = f"https://{{host}}{{self.headers.get('X-Forwarded-Uri', '')}}"
            self.send_header("Location", "https://auth.example.org/login?redirect_uri=" + quote(page, safe=""))
        self.send_header("Content-Length", "0")
        self.end_headers()
ThreadingHTTPServer(("127.0.0.1", 4180), Handler).serve_forever()
"""


@pytest.mark.parametrize("is_trusted", [False, True], ids=["untrusted", "trusted"])
@pytest.mark.parametrize(
    ("app_entry_points", "anonymous"),
    [(["web", "websecure"], 401), (["websecure"], 302), (["websecure"], 0)],
    ids=["echo", "redirect", "open-by-default"],
)
def test_the_service_judges_only_if_traefik_trusts_the_pi(lab, is_trusted, app_entry_points, anonymous):
    start_mirror(lab)
    lab.node.serve(4180, sys.executable, "-c", SERVICE, anonymous)
    routers = {
        f"app-{name}": {"rule": f"Host(`{HOST}`)", "entryPoints": [name], "service": "app"}
        | ({"tls": {}} if name == "websecure" else {})
        for name in app_entry_points
    }
    routers["auth"] = {"rule": f"Host(`{lab.node.ipv4}`)", "entryPoints": ["web"], "service": "auth"}
    backends = {"app": f"{lab.pi.ipv4}:{PORT}", "auth": "127.0.0.1:4180"}
    services = {name: {"loadBalancer": {"servers": [{"url": f"http://{at}"}]}} for name, at in backends.items()}
    trust = [f"--entrypoints.web.forwardedheaders.trustedips={lab.pi.ipv4}"] if is_trusted else []
    traefik = Traefik.from_file(lab, {"http": {"routers": routers, "services": services}}, *trust)
    keys = [f'public_url = "{URL}"', f'auth.forward = "http://{lab.node.ipv4}/verify"']
    keys += ['auth.signin_url = "https://auth.example.org/"'] if anonymous == 401 else []
    path = write_settings(lab.pi, settings(lab, *keys, listen=f"{lab.pi.ipv4}:{PORT}"))
    start_doorstep(lab.pi, path)

    ann, bob = (traefik.request(URL, headers={"Cookie": user}) for user in ("ann", "bob"))
    report = lab.pi.run("doorstep", "doctor", "--json", "--config", path, check=False).stdout
    (check,) = (it for it in json.loads(report)["checks"] if it["id"] == "auth_service")
    if is_trusted:
        assert (ann.status, bob.status, check["result"]) == (200, 403, "ok")
    else:
        assert (ann.status, bob.status, check["result"]) == (503, 503, "fault")
        assert "forwardedHeaders.trustedIPs" in bob.text and "forwardedHeaders.trustedIPs" in report
