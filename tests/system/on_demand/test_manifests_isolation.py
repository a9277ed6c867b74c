"""Through a route from `manifests`, no request of one visitor ends the transfer of another."""

import http.client
import signal
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from support.http2_visitor import DATA, Http2Visitor
from support.proxy import start_doorstep, write_settings
from support.publishing import Publisher

NEIGHBOURS = 5
HTTP1, H2C = "127.0.0.1:8001", "h2c://127.0.0.1:8002"
# Each app's port, upstream, whether its hop has TLS, and its kind of route.
APPS = {
    "plain": (9001, HTTP1, False, "traefik"),
    "tls": (9002, HTTP1, True, "traefik"),
    "h2c": (9003, H2C, False, "traefik"),
    "h2c-tls": (9004, H2C, True, "traefik"),
    "beside-h2c": (9004, HTTP1, True, "traefik"),
    "ingress-beside-h2c": (9004, HTTP1, True, "ingress"),
}

APP = """
import http.server, threading
finish = threading.Event()
class App(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.send_chunk(b"a")
        # At 4 KB/s, since a transfer that makes no progress may be shed under this memory limit.
        while self.path == "/transfer" and not finish.wait(0.25):
            self.send_chunk(b"a" * 1000)
        if self.path == "/finish":
            finish.set()
        self.send_chunk(b"b")
        self.send_chunk(b"")
    def send_chunk(self, data):
        self.wfile.write(b"%x\\r\\n%s\\r\\n" % (len(data), data))
    do_PROPFIND = do_GET
class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256
Server(("127.0.0.1", 8001), App).serve_forever()
"""
# Caddy gives the same app an h2c side.
CADDYFILE = """
{
    admin off
    servers {
        protocols h1 h2c
    }
}
:8002 {
    bind 127.0.0.1
    reverse_proxy 127.0.0.1:8001 {
        flush_interval -1
    }
}
"""


@pytest.fixture(scope="module")
def site(cluster):
    cluster.install_upstream_crds("traefik")
    pi, traefik, publisher = cluster.lab.pi, cluster.start_traefik(), Publisher(cluster)
    tls = publisher.tls()
    # HTTP/2's allowance for tiny frames grows with max_memory.
    text = f'allow = "{cluster.lab.node.ipv4}"\nmax_memory = "48MiB"\n[defaults]\nconnect_timeout = "60s"\n'
    text += f'max_upstream_connections = {NEIGHBOURS + 1}\ncluster.namespace = "{publisher.namespace}"\n'
    for name, (port, upstream, has_tls, route) in APPS.items():
        text += f'[apps.{name}]\nlisten = "eth0:{port}"\nupstream = "{upstream}"\ncluster.route = "{route}"\n'
        text += f'public_url = "https://{name}.example.org"\n{tls if has_tls else ""}\n'
    settings = write_settings(pi, text)
    cluster.apply(pi.run("doorstep", "manifests", "-c", settings).stdout, "--validate=strict")
    (pi.home / "Caddyfile").write_text(CADDYFILE)
    pi.serve(8002, "caddy", "run")
    return traefik, start_doorstep(pi, settings)


@pytest.fixture(autouse=True)
def app(cluster, site):
    cluster.lab.pi.serve(8001, sys.executable, "-c", APP)


@contextmanager
def stalled(proxy):
    """Whatever Traefik sends meanwhile reaches the proxy in one burst."""
    proxy.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        proxy.signal(signal.SIGCONT)


def query_that_is_not_utf8(visitor, _):
    visitor.await_response(visitor.request(b"GET", b"/?name=caf\xe9"))


def invalid_method(visitor, _):
    visitor.await_response(visitor.request(b"G(T", b"/"))


def cancelled_requests(visitor, proxy):
    with stalled(proxy):
        streams = [visitor.request(b"GET", b"/") for _ in range(60)]
        time.sleep(0.3)  # A visitor who waits a little, and gives up.
        for stream in streams:
            visitor.cancel(stream)
        visitor.await_delivery()
        time.sleep(0.1)


def one_byte_uploads(visitor, _):
    """The uploads wait, since a transfer takes the last connection to the app."""
    visitor.await_response(visitor.request(b"GET", b"/transfer"))
    streams = [visitor.request(b"POST", b"/", has_body=True) for _ in range(100)]
    for _ in range(900):
        for stream in streams:
            visitor.send(DATA, 0, stream, b"x")
        visitor.await_delivery()
        time.sleep(0.003)  # A slow sender, whose bytes Traefik cannot join.


@pytest.mark.parametrize("disturb", [query_that_is_not_utf8, invalid_method, cancelled_requests, one_byte_uploads])
@pytest.mark.parametrize("name", APPS)
def test_a_neighbours_transfer_goes_on(site, name, disturb):
    (traefik, proxy), host = site, f"{name}.example.org"
    traefik.wait_status(f"https://{host}")
    with ExitStack() as stack:
        transfers = []
        for _ in range(NEIGHBOURS):
            connection = stack.enter_context(closing(http.client.HTTPConnection(host)))
            connection.sock = traefik.lab.stranger.open(f"https://{host}", traefik.lab.node.ipv4, traefik.tls)
            connection.request("GET", "/transfer")
            transfers.append(connection.getresponse())
            assert transfers[-1].read(1) == b"a"

        disturb(stack.enter_context(Http2Visitor(traefik, host)), proxy)

        traefik.lab.pi.request("http://127.0.0.1:8001/finish")
        assert [transfer.read().lstrip(b"a") for transfer in transfers] == [b"b"] * NEIGHBOURS


@pytest.mark.parametrize("name", ["h2c", "h2c-tls"])
def test_an_h2c_app_still_gets_unusual_methods_and_encoded_queries(site, name):
    traefik, _ = site
    traefik.wait_status(f"https://{name}.example.org/?name=caf%E9&mark=%EF%BF%BD")
    assert traefik.request(f"https://{name}.example.org", method="PROPFIND").text == "ab"
