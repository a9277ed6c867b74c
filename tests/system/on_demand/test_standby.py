"""Traefik's failover to a second Pi, which the stranger plays. `--capture=no` shows the times."""

import itertools
import json
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from support.household import ALICE, Household, add_login
from support.power import pi_switched_off
from support.site import server_tls_keys, tls_keys

APP = """
import http.server, sys
class App(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        body = sys.argv[1].encode()
        self.send_response(500 if self.path.startswith("/fail") else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    def do_POST(self):
        sys.stdout.write(f"ran {self.path}\\n")
        sys.stdout.flush()
        self.do_GET()
http.server.ThreadingHTTPServer(("127.0.0.1", 8001), App).serve_forever()
"""
URLS = [f"https://app{number}.example.org" for number in range(10)]


@pytest.fixture(scope="module")
def traefik(cluster):
    cluster.install_upstream_crds("traefik")
    return cluster.start_traefik("--providers.kubernetescrd.allowExternalNameServices")


@pytest.fixture(scope="module")
def pis(cluster, traefik):
    """Both have the same settings, but each has a CA of its own. The route starts without the standby."""
    lab, namespace = cluster.lab, cluster.new_namespace()
    add_login(cluster, namespace)
    first, second = Household(cluster, lab.pi, "pair"), Household(cluster, lab.stranger, "pair")
    pair = Path("tls")
    text = f"""
        allow = "{lab.node.ipv4}"
        [defaults]
        listen = "eth0:9001"
        health_path = "/up"
        {server_tls_keys(pair)}
        {tls_keys(client_ca=pair / "ca.crt")}
        cluster.device = "attic"
        cluster.namespace = "{namespace}"
        cluster.address = "{lab.pi.ipv4}"
        cluster.middleware = "login"
        # standby
    """
    for number, url in enumerate(URLS):
        text += f'[apps.app{number}]\nupstream = "127.0.0.1:8001"\npublic_url = "{url}"\nlogin = "traefik"\n'
    for pi, secret in [(first, "doorstep-tls"), (second, "second")]:
        pi.file.write_text(text)
        pi.host.run("doorstep", "pair", "--out", pair, "--secret", secret, "-c", pi.file)
        cluster.kubectl("apply", "--server-side", "-f", pi.host.home / "tls/secrets.yaml")
    first.apply()
    first.edit("# standby", f'cluster.standby = "{lab.stranger.ipv4}"\ncluster.standby_secret = "second"')
    first.apply()
    shutil.copy(first.file, second.file)
    for pi in (first, second):
        pi.app = pi.host.serve(8001, sys.executable, "-c", APP, pi.host.role)
        pi.start()
    return first, second


def await_all_on(traefik, role):
    def is_there():
        return all(traefik.request(url, headers=ALICE).text == role for url in URLS)

    traefik.process.wait_for(f"every app on the {role}", is_there)


def verify(traefik, pi, host=None):
    """Returns the result of each check."""
    flags = ["--app=app0", "--user=alice", "--via", traefik.lab.node.ipv4, "--cacert", traefik.wildcard.cert, "--json"]
    options = {"input": "secret\n", "check": False}
    done = (
        host.run("doorstep", "verify", "-c", pi.file, *flags, **options)
        if host
        else pi.run("verify", *flags, **options)
    )
    return {line["id"]: line["result"] for line in json.loads(done.stdout)["checks"]}


def test_each_pi_is_proven_and_only_the_first_writes_the_route(cluster, traefik, pis):
    first, second = pis
    await_all_on(traefik, "pi")
    assert first.in_cluster() == first.printed()
    assert "this machine is the standby" in second.run("manifests", check=False).stderr
    for pi, host, this_pi in [(first, None, "ok"), (second, None, "unchecked"), (first, cluster.lab.node, "unchecked")]:
        results = verify(traefik, pi, host)
        assert [results[check] for check in ("first_pi", "standby", "this_pi")] == ["ok", "ok", this_pi], results
        assert "fault" not in results.values()
    checks = json.loads(second.run("doctor", "--json", check=False).stdout)["checks"]
    assert [line["result"] for line in checks if line["id"] == "cluster_address"] == ["ok"]
    # The rule for `verify` gives a visitor no way to the standby's app.
    picked = {**ALICE, "Doorstep-Verify-Service": "app0-doorstep-standby"}
    assert traefik.request(URLS[0], headers=picked).text == "pi"


def test_the_standby_takes_over_and_no_post_runs_twice(cluster, traefik, pis):
    lab, numbers = cluster.lab, itertools.count()
    await_all_on(traefik, "pi")
    assert traefik.request(f"{URLS[0]}/fail", method="POST", headers=ALICE).status == 500

    def post(url):
        """A visitor who gives up on a request after a quarter of a second."""
        with lab.stranger.open(url, lab.node.ipv4, traefik.tls) as connection, suppress(TimeoutError):
            connection.settimeout(0.25)
            head = f"POST /{next(numbers)} HTTP/1.1\r\nHost: {url[8:]}\r\nAuthorization: {ALICE['Authorization']}\r\n"
            connection.sendall(f"{head}Content-Length: 0\r\nConnection: close\r\n\r\n".encode())
            return connection.makefile("rb").read()
        return b""

    def post_until_standby(url):
        deadline = time.monotonic() + 40
        while not post(url).endswith(b"stranger"):
            assert time.monotonic() < deadline
        return time.monotonic()

    with ThreadPoolExecutor(len(URLS)) as visitors:
        arrivals = visitors.map(post_until_standby, URLS)
        pis[0].app.wait_log("ran /50\n")
        with pi_switched_off(lab):
            start = time.monotonic()
            waits = sorted(arrival - start for arrival in arrivals)
            print(f"the standby answered for the first app after {waits[0]:.1f} s, and for all after {waits[-1]:.1f} s")
            assert traefik.request(URLS[0]).status == 401
            from_laptop = verify(traefik, pis[0], lab.node)
            assert (from_laptop["first_pi"], from_laptop["standby"]) == ("fault", "ok")
            assert verify(traefik, pis[1])["this_pi"] == "ok"
    await_all_on(traefik, "pi")
    runs = Counter(line for pi in pis for line in pi.app.log.splitlines() if line.startswith("ran "))
    print(f"{len(runs)} POSTs ran")
    assert "ran /fail" in runs and set(runs.values()) == {1}
