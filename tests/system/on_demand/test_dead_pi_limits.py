"""What the manifests' time-outs leave alone: a slow app, and a request on a pooled HTTP/1.1 connection to a dead Pi.

It waits about 17 minutes for the kernel: `tests/system/run --capture=no on_demand/test_dead_pi_limits.py`.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.power import pi_switched_off, timed_visit
from support.publishing import Publisher
from support.site import PORT

SLOW_APP = f"""
import http.server, time
class Slow(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        time.sleep(20 if self.path == "/slow" else 0)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()
http.server.ThreadingHTTPServer(("127.0.0.1", {PORT}), Slow).serve_forever()
"""


@pytest.fixture(scope="module")
def traefik(cluster):
    return cluster.start_traefik()


@pytest.fixture(autouse=True)
def slow_app(cluster):
    cluster.lab.pi.serve(PORT, sys.executable, "-c", SLOW_APP)


def publish(cluster, traefik, has_tls):
    app = Publisher(cluster)
    app.configure(app.tls() if has_tls else "", listen=f"eth0:{PORT + has_tls}")
    app.publish()
    traefik.wait_status(app.url)
    return app


@pytest.mark.parametrize("has_tls", [False, True], ids=["plain", "tls"])
def test_a_slow_app_is_not_cut(cluster, traefik, has_tls):
    app = publish(cluster, traefik, has_tls)
    assert timed_visit(traefik, app.host, 60, "/slow")[0] == 200


def test_the_kernel_ends_a_request_on_a_pooled_connection(cluster, traefik):
    apps = {"plain": publish(cluster, traefik, has_tls=False), "tls": publish(cluster, traefik, has_tls=True)}
    for app in apps.values():
        traefik.wait_status(app.url)
    with pi_switched_off(cluster.lab), ThreadPoolExecutor(len(apps)) as visitors:
        visits = visitors.map(lambda app: timed_visit(traefik, app.host, 1200), apps.values())
        for name, (status, seconds) in zip(apps, visits, strict=True):
            print(f"{name}: {status} after {seconds:.0f} s")
            assert status in (502, 504), name
