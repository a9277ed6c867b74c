"""`doorstep verify` on the real API server and Traefik: it proves a sound route, and names each broken link."""

import base64
import json
import sys
from pathlib import Path

import pytest

from support.installation import Installation
from support.programs import run
from support.proxy import start_doorstep
from support.publishing import Publisher
from support.site import PORT, start_mirror
from support.waiting import wait_for

CREDENTIAL = "Authorization: Basic " + base64.b64encode(b"ann:correct horse").decode()


@pytest.fixture(scope="module")
def traefik(cluster):
    return cluster.start_traefik("--entrypoints.raw.address=:7000")


class Site(Publisher):
    def __init__(self, cluster, traefik):
        super().__init__(cluster)
        self.traefik = traefik
        self.node = cluster.lab.node
        self.socket = f"--control-socket={self.pi.home / self.namespace}.sock"

    def start(self, *manifest_flags, apply=True):
        if apply:
            self.cluster.apply(self.manifests(*manifest_flags))
        self.proxy = start_doorstep(self.pi, self.settings, self.socket)

    def add_login(self):
        users = "ann:" + run("openssl", "passwd", "-apr1", "correct horse").stdout
        metadata = {"name": "login", "namespace": self.namespace}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"users": users}}
        spec = {"basicAuth": {"secret": "login"}}
        middleware = {"apiVersion": "traefik.io/v1alpha1", "kind": "Middleware", "metadata": metadata, "spec": spec}
        self.cluster.apply([secret, middleware])

    def verify(self, *flags, via=443):
        """Returns each check by its id, and the visit under "visit"."""
        to_traefik = ["--via", f"{self.node.ipv4}:{via}", "--cacert", self.cluster.wildcard.cert]
        command = ["doorstep", "verify", "--json", "-c", self.settings, self.socket, *to_traefik, *flags]
        done = self.pi.run(*command, check=False)
        report = json.loads(done.stdout)
        checks = {line["id"]: line for line in report["checks"]}
        assert done.returncode == bool(findings(checks)), done.stdout
        return {**checks, "visit": report["visits"][0]}


def findings(checks):
    return [name for name, line in checks.items() if line.get("result") in ("fault", "risk")]


def assert_only_fault(checks, link, words):
    assert findings(checks) == [link] and checks[link]["result"] == "fault", checks
    assert words in checks[link]["message"], checks
    assert not checks["visit"]["proven"]


@pytest.fixture
def site(cluster, traefik):
    made = Site(cluster, traefik)
    made.app = start_mirror(cluster.lab)
    return made


def test_a_login_in_traefik_is_proven_over_mutual_tls_and_its_loss_is_a_fault(site):
    site.add_login()
    site.configure('login = "traefik"', 'cluster.middleware = "login"', site.tls())
    site.start()
    site.traefik.wait_status(site.url, 401)

    anonymous = site.verify()
    assert not findings(anonymous) and not anonymous["visit"]["proven"]
    assert {anonymous[link]["result"] for link in ("this_pi", "app", "anonymous_access")} == {"unchecked"}
    proven = site.verify("-H", CREDENTIAL)
    assert {line["result"] for name, line in proven.items() if name not in ("dns", "visit")} == {"ok"}, proven
    assert proven["visit"] == {
        "app": "app",
        "url": site.url,
        "proven": True,
        "status": 401,
        "stopped_by": "front",
        "peer": site.node.ipv4,
        "client": site.pi.ipv4,
        "hop": "mutual_tls",
    }

    drop = '[{"op": "remove", "path": "/spec/routes/0/middlewares"}]'
    site.cluster.kubectl("patch", "ingressroute/app-doorstep", "-n", site.namespace, "--type=json", "-p", drop)
    assert "doorstep-verify" not in site.traefik.wait_status(site.url).json()["headers"]
    assert_only_fault(site.verify(), "anonymous_access", "an anonymous request arrived")


def test_from_an_installed_doorstep_to_a_verified_login_in_three_command_lines(site):
    pi = Installation(site.cluster, names=[site.host])
    add = f"doorstep add notes --upstream 127.0.0.1:{PORT} --public-url {site.url} --allow {site.node.ipv4}"
    added = pi.shell(f"{add} --user ann --start", input="correct horse\n")
    manifests, verify = (line.strip() for line in added.split("Next:\n")[1].splitlines())
    assert manifests == "doorstep manifests --app notes | kubectl apply -f -"
    assert verify == "sudo doorstep verify --app notes --user=ann"

    pi.shell(manifests)
    site.traefik.wait_status(site.url, 401)
    report = pi.shell(f"{verify} --cacert {site.cluster.wildcard.cert}", input="correct horse\n")
    assert f"ok     dns                {site.host} is {site.node.ipv4}" in report
    assert "ok     anonymous_access   doorstep's login stops an anonymous visitor" in report
    assert report.endswith("Found no faults and no risks. The route to the app is proven.\n")


def test_a_missing_route_and_then_a_stopped_app(site):
    site.configure('login = "none"', 'connect_timeout = "100ms"')
    site.start(apply=False)
    assert_only_fault(site.verify(), "traefik", "has no route")
    site.cluster.apply(site.manifests())
    site.traefik.wait_status(site.url)
    assert site.verify()["visit"]["proven"]
    site.app.kill()
    assert_only_fault(site.verify(), "app", "does not accept connections")


def test_a_wrong_address(site):
    site.configure('login = "none"')
    site.start("--address", site.cluster.lab.stranger.ipv4)
    site.traefik.wait_status(site.url, 502)
    checks = site.verify()
    assert_only_fault(checks, "this_pi", f"nothing arrived at {site.pi.ipv4}:{PORT}")
    assert checks["this_pi"]["remedy"][-1].endswith(".toml | kubectl apply -l kubernetes.io/service-name -f -")


def test_a_refused_node(site):
    site.configure('login = "none"', allow=site.cluster.lab.stranger.ipv4)
    site.start()
    site.traefik.wait_status(site.url, 502)
    assert_only_fault(site.verify(), "this_pi", f"refused {site.node.ipv4}")


def test_a_route_that_was_made_before_tls_was_set_up(site):
    site.configure('login = "none"')
    site.cluster.apply(site.manifests())
    site.configure('login = "none"', site.tls())
    site.start(apply=False)
    wait_for("the route", lambda: site.traefik.request(site.url).status != 404)
    assert_only_fault(site.verify(), "this_pi", "TLS handshake failed")


def test_the_old_pod_that_answers_some_or_all_requests(site):
    stranger = site.cluster.lab.stranger
    pages = Path(stranger.home, site.namespace)
    pages.mkdir()
    (pages / "index.html").write_text("<title>The old pod</title>")
    stranger.serve(PORT, sys.executable, "-m", "http.server", "--directory", pages, PORT)
    site.configure('login = "none"')
    site.start()
    site.traefik.wait_status(site.url)

    old = site.cluster.get("endpointslice/app-doorstep", "-n", site.namespace)
    old["metadata"] = {"name": "old", "namespace": site.namespace, "labels": old["metadata"]["labels"]}
    old["endpoints"][0]["addresses"] = [stranger.ipv4]
    site.cluster.apply(old)
    wait_for("the old pod", lambda: "The old pod" in site.traefik.request(site.url).text)
    # Traefik takes turns, and the fault shows whichever of the two is first.
    for _ in range(2):
        checks = site.verify()
        assert findings(checks) == ["this_pi"] and "the old pod" in checks["this_pi"]["remedy"][0], checks

    site.cluster.kubectl("delete", "endpointslice/app-doorstep", "-n", site.namespace)
    wait_for("only the old pod", lambda: all("The old pod" in site.traefik.request(site.url).text for _ in range(3)))
    assert_only_fault(site.verify(), "this_pi", "something else answers in the app's place")


def test_a_login_service_on_the_same_pi_is_not_taken_for_the_app(site):
    """Traefik shows the marked request's headers to the service, through another of doorstep's listeners."""
    service = ["[apps.sso]", 'listen = "eth0:9091"', 'upstream = "127.0.0.1:1"', 'connect_timeout = "100ms"']
    site.configure('login = "traefik"', 'cluster.middleware = "sso"', *service, f'allow = "{site.node.ipv4}"')
    spec = {"forwardAuth": {"address": f"http://{site.pi.ipv4}:9091/"}}
    metadata = {"name": "sso", "namespace": site.namespace}
    site.cluster.apply({"apiVersion": "traefik.io/v1alpha1", "kind": "Middleware", "metadata": metadata, "spec": spec})
    site.start("--app=app")
    site.traefik.wait_status(site.url, 502)
    checks = site.verify("--app=app")
    assert checks["anonymous_access"]["result"] == "unchecked" and checks["visit"]["peer"] is None, checks


def test_a_tcp_route_is_followed_as_far_as_the_counts_show(site):
    site.configure(mode="tcp", public_url="", upstream="echo")
    site.start("--entrypoint", "raw")
    wait_for("the route", lambda: site.namespace in str(site.traefik.api("tcp/routers")))
    checks = wait_for("the connection", lambda: (found := site.verify(via=7000)) and not findings(found) and found)
    assert "a connection arrived" in checks["this_pi"]["message"] and not checks["visit"]["proven"]
