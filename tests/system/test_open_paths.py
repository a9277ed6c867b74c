"""Ways past the login that real servers offer, each tried through Traefik. The app alone shows that the way exists."""

import os
import sys
from contextlib import closing

import pytest
from websocket import WebSocketBadStatusException

from support.proxy import start_doorstep
from support.site import HOST, PORT, URL, open_websocket, route_http
from test_login import guard

OPEN = 'auth.open_paths = ["/hook"]'
DIRECT = f"http://127.0.0.1:{PORT}"

FLASK = """
from flask import Flask
app = Flask(__name__)
app.add_url_rule("/admin", "admin", lambda: "secret")
app.add_url_rule("/hook/<path:rest>", "hook", lambda rest: "hook")
"""

NODE = f"""
const app = require("express")();
app.get("/admin", (_, response) => response.send("secret"));
app.use((_, response) => response.send("public"));
const server = app.listen({PORT}, "127.0.0.1");
new (require("ws").WebSocketServer)({{ server }}).on("connection", (socket) => socket.send("secret"));
"""

HTTP_SERVER = f"""
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.path)))
        self.end_headers()
        self.wfile.write(self.path.encode())
    do_POST = do_GET
ThreadingHTTPServer(("127.0.0.1", {PORT}), Handler).serve_forever()
"""


def start_node(lab):
    lab.pi.serve(PORT, "node", "--eval", NODE, env={"NODE_PATH": os.environ["NODE_PATH"]})


def test_gunicorn_gets_no_script_name(lab):
    (lab.pi.home / "site_app.py").write_text(FLASK)
    lab.pi.serve(PORT, "gunicorn", f"--bind=127.0.0.1:{PORT}", f"--chdir={lab.pi.home}", "site_app:app")
    guard(lab, OPEN)
    forged = {"SCRIPT_NAME": "/hook"}
    assert lab.pi.request(f"{DIRECT}/hook/admin", headers=forged).text == "secret"
    assert route_http(lab).request(f"{URL}/hook/admin", headers=forged).text == "hook"


def test_ws_is_not_opened_by_an_open_path(lab):
    start_node(lab)
    guard(lab, OPEN)
    with pytest.raises(WebSocketBadStatusException, match="401"):
        open_websocket(route_http(lab), "/hook")


def test_ws_is_opened_by_open_upgrades(lab):
    start_node(lab)
    guard(lab, 'auth.open_upgrades = ["/live"]')
    with closing(open_websocket(route_http(lab), "/live")) as websocket:
        assert websocket.recv() == "secret"


def test_a_body_never_becomes_a_request_to_pythons_server(lab):
    app = lab.pi.serve(PORT, sys.executable, "-c", HTTP_SERVER)
    guard(lab, OPEN)
    traefik = route_http(lab)
    inner = f"POST /admin HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()
    for method in ("GET", "POST"):
        assert traefik.request(f"{URL}/hook", method=method, body=inner).text == "/hook"
        assert traefik.request(f"{URL}/hook/next").text == "/hook/next"
    assert "/admin" not in app.log
    with lab.pi.connect("127.0.0.1", PORT) as direct:
        direct.sendall(b"GET /hook HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(inner), inner))
        app.wait_log("POST /admin")


@pytest.mark.parametrize("admin_port", [PORT, PORT + 1], ids=["one-listener", "two-listeners"])
def test_express_is_not_reached_in_another_letter_case(lab, admin_port):
    start_node(lab)
    apps = f"""
        allow = "{lab.node.ipv4}"
        [apps.site]
        listen = "{lab.pi.ipv4}:{PORT}"
        upstream = "127.0.0.1:{PORT}"
        public_url = "{URL}"
        [apps.admin]
        listen = "{lab.pi.ipv4}:{admin_port}"
        upstream = "localhost:{PORT}"
        public_url = "{URL}/admin"
        auth.users_file = "users"
    """
    start_doorstep(lab.pi, apps)
    traefik = route_http(lab)
    assert lab.pi.request(f"{DIRECT}/ADMIN").text == "secret"
    assert traefik.request(f"{URL}/ADMIN").status == 400
    assert traefik.request(f"{URL}/OTHER").text == "public"
