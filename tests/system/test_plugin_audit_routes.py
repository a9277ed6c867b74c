"""`audit` on the routes from `manifests`, with a real Traefik to show that each finding is one."""

import json

import pytest

from support.household import Household, add_login
from support.plugin import Space, make

CHECKS = "--only=duplicate-route,unlabelled-route,missing-reference,traefik-config,harmful-setting,outdated-transport"
CLASS = "--providers.kubernetescrd.ingressClass=public"
FLAGS = ["--entryPoints.websecure.address=:443", "--entryPoints.raw.address=:7000", "--providers.kubernetescrd", CLASS]


@pytest.fixture(scope="module")
def traefik(cluster):
    cluster.install_upstream_crds("traefik")
    return cluster.start_traefik(CLASS, gateway=True)


def describe_traefik(cluster, *flags, version="v3.7.1"):
    """The Deployment that would run it. No kubelet does."""
    labels = {"app": "traefik"}
    pod = {"containers": [{"name": "traefik", "image": f"rancher/mirrored-library-traefik:{version}", "args": flags}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    cluster.apply(make("apps/v1", "Deployment", "traefik", spec=spec))


class Site:
    def __init__(self, cluster):
        self.space = Space(cluster)
        self.url = f"https://{self.space.name}.example.org"
        self.pi = Household(cluster, cluster.lab.pi, self.space.name)
        self.pi.file.write_text(f"""
            allow = "{cluster.lab.node.ipv4}"
            [defaults]
            cluster.device = "{self.space.name}"
            cluster.namespace = "{self.space.name}"
            cluster.address = "{cluster.lab.pi.ipv4}"
            cluster.ingress_class = "public"
            [apps.app]
            listen = "eth0:9001"
            upstream = "echo"
            public_url = "{self.url}"
        """)

    def add(self, lines):
        self.pi.file.write_text(f"{self.pi.file.read_text()}\n{lines}\n")
        self.pi.apply()

    def assert_finds(self, *expected):
        code, report = self.space.report("audit", CHECKS)
        found = [f"{finding['id']}: {finding['problem']}" for finding in report["findings"]]
        assert (code, report["not_checked"], len(found)) == (int(bool(expected)), [], len(expected)), report
        for line, (check, words) in zip(found, expected, strict=True):
            assert line.startswith(check) and words in line, found


@pytest.fixture
def site(cluster, traefik):
    describe_traefik(cluster, *FLAGS)
    made = Site(cluster)
    made.pi.apply()
    yield made
    made.space.kubectl("delete", "ingressroutes,ingressroutetcps", "--all")


def test_a_route_needs_the_class_that_traefik_filters_by(traefik, site):
    site.pi.start()
    traefik.wait_status(site.url)
    site.assert_finds()
    site.space.kubectl("annotate", "ingressroute/app-doorstep", "kubernetes.io/ingress.class-")
    traefik.wait_status(site.url, 404)
    site.assert_finds(("traefik-config", "ingress class"))


def test_a_missing_middleware_and_secret(cluster, site):
    site.add('cluster.middleware = "login"\ntls.cert = "server.crt"')
    site.assert_finds(("missing-reference", "the middleware"), ("missing-reference", "doorstep-tls, which does not"))
    add_login(cluster, site.space.name)
    site.space.apply(make("v1", "Secret", "doorstep-tls"))
    site.assert_finds()


def test_an_unlabelled_old_route_is_named_and_never_pruned(cluster, site):
    flags = ["--name=old", "--public-url=https://old.example.org"]
    cluster.apply(site.pi.run("manifests", *flags).stdout)
    site.pi.apply()
    site.assert_finds(("unlabelled-route", "lacks the label"))


@pytest.mark.parametrize("old_url", ["https://{}/admin", "http://{}"])
def test_an_old_open_route_with_a_longer_path_or_another_scheme(cluster, site, old_url):
    site.pi.edit(site.url, old_url.format(site.url.removeprefix("https://")))
    site.pi.apply()
    add_login(cluster, site.space.name)
    site.pi.edit(old_url.format(site.url.removeprefix("https://")), site.url)
    site.pi.edit("[apps.app]", '[apps.renamed]\ncluster.middleware = "login"')
    cluster.apply(site.pi.run("manifests").stdout)
    _, report = site.space.report("audit", "--only=duplicate-route")
    assert len(report["findings"]) == 1 and "renamed-doorstep" in report["findings"][0]["problem"], report
    site.pi.apply()
    assert site.space.report("audit", "--only=duplicate-route")[1]["findings"] == []


def test_what_a_standby_needs_and_what_harms_it(cluster, site):
    site.add('health_path = "/up"\ncluster.standby = "10.77.0.9"')
    describe_traefik(cluster, *FLAGS, version="3.6.9")
    site.assert_finds(("traefik-config", "before 3.7"), ("traefik-config", "ExternalName"))
    describe_traefik(cluster, *FLAGS, "--providers.kubernetescrd.allowExternalNameServices=true")
    site.assert_finds()
    harmful = {"errors": {"status": ["500"]}, "service": {"passiveHealthCheck": {}}}
    site.space.patch("traefikservice/app-doorstep", {"spec": {"failover": harmful}})
    site.assert_finds(("harmful-setting", "both Pis"), ("harmful-setting", "passiveHealthCheck"))


def test_an_open_route_takes_over_when_a_guarded_one_has_no_endpoint(cluster, traefik, site):
    add_login(cluster, site.space.name)
    site.add(f'[apps.admin]\nlisten = "eth0:9002"\nupstream = "echo"\npublic_url = "{site.url}/admin"')
    site.add('cluster.middleware = "login"')
    site.pi.start()
    traefik.wait_status(f"{site.url}/admin", 401)
    site.assert_finds(("harmful-setting", "/admin loses the middleware"))
    describe_traefik(cluster, *FLAGS, "--providers.kubernetescrd.allowEmptyServices")
    site.assert_finds()

    conditions = [{"op": "replace", "path": "/endpoints/0/conditions/serving", "value": False}]
    site.space.kubectl("patch", "endpointslice/admin-doorstep", "--type=json", f"--patch={json.dumps(conditions)}")
    traefik.wait_status(f"{site.url}/admin", 200)
    assert "is serving" in str(site.space.report("audit", "--only=endpoint-wiring")[1]["findings"])


def test_h2c_and_tcp_routes(cluster, site):
    site.pi.edit('"echo"', '"h2c://127.0.0.1:1"')
    site.space.apply(make("traefik.io/v1alpha1", "Middleware", "again", spec={"retry": {"attempts": 2}}))
    site.add('cluster.middleware = "again"')
    site.assert_finds(("harmful-setting", "without a time-out"), ("harmful-setting", "retries"))

    site.pi.edit('"h2c://127.0.0.1:1"', '"echo"')
    site.add('[apps.mail]\nlisten = "eth0:25"\nupstream = "echo"\nmode = "tcp"\ncluster.entrypoint = "raw"')
    site.assert_finds()
    site.space.patch("ingressroute/app-doorstep", {"spec": {"entryPoints": None}})
    site.assert_finds(("harmful-setting", "speaks first"))
    describe_traefik(cluster, *FLAGS[:1], *FLAGS[2:], "--entryPoints.websecure.asDefault=true")
    site.assert_finds(("traefik-config", "no entry point raw"))


def test_a_gateway_route_ranks_as_the_comparison_assumes(cluster, traefik, site):
    """`src/kube_objects/exposure/gateway.rs` has the same weights."""
    api, host = "gateway.networking.k8s.io/v1", "gateway.example.org"
    listeners = [{"name": "web", "protocol": "HTTP", "port": 80}]
    cluster.apply(make(api, "GatewayClass", "edge", spec={"controllerName": "traefik.io/gateway-controller"}))
    admin = {"path": {"type": "PathPrefix", "value": "/admin"}}
    conditions = {
        "method": "GET",
        "headers": [{"name": "a", "value": "b"}],
        "queryParams": [{"name": "a", "value": "b"}],
    }
    weights = {
        1: {"path": {"type": "PathPrefix", "value": "/"}},
        10_600: admin,
        11_710: {**admin, **conditions},
        10_300: {"path": {"type": "RegularExpression", "value": "/a+"}},
        100_000: {"path": {"type": "Exact", "value": "/admin"}},
    }
    rules = [{"matches": list(weights.values()), "backendRefs": [{"name": "app-doorstep", "port": 9001}]}]
    site.space.apply(
        make(api, "Gateway", "edge", spec={"gatewayClassName": "edge", "listeners": listeners}),
        make(api, "HTTPRoute", "app", spec={"parentRefs": [{"name": "edge"}], "hostnames": [host], "rules": rules}),
    )

    def priorities():
        return {router["priority"] for router in traefik.api("http/routers") if host in router["rule"]}

    assert traefik.process.wait_for("the routers", priorities) == {weight + len(host) + 1 for weight in weights}
