"""`doorstep manifests` against the upstream CRDs in DOORSTEP_CRDS."""

import json

import pytest

from support.publishing import Publisher
from support.site import start_mirror

TLS = "--tls-cert server.crt"
MUTUAL = f"{TLS} --tls-client-ca ca.crt"
TWO_SITES = "--public-url https://a.example.org,https://b.example.org/wiki"
H2C = "--upstream h2c://127.0.0.1:8080"
GATEWAY = "--route gateway --gateway default/edge"
VARIANTS = [
    f"{MUTUAL} {TWO_SITES} --middleware login,auth/sso,limit@file --cert-secret wild --dns-target edge.example.org",
    f"{H2C} --path-prefix /hook --cert-resolver acme --address fd77::2 --allow fd77::1",
    "--external-name pi.example.org --public-url http://app.lan",
    f"{MUTUAL} --proxy-protocol --tcp-middleware lan --alpn mqtt",
    "--mode tcp --passthrough",
    "--mode tcp --public-url http://app.lan:7000 --entrypoint raw",
    f"--route ingress {MUTUAL} {TWO_SITES} --middleware login --ingress-class traefik --cert-secret wild",
    f"{GATEWAY} {TLS} {TWO_SITES} --middleware login",
    f"{GATEWAY} {H2C} --entrypoint one,two",
    f"--route contour {TLS} {TWO_SITES} --cert-secret certs/wild --ingress-class contour",
    f"--route contour {H2C} --public-url http://app.lan",
    "--route none",
    f"--route none {MUTUAL} --mode tcp",
    "--route ingress --middleware login",
]
KINDS = {
    *("Secret", "Service", "EndpointSlice", "Ingress", "HTTPRoute", "BackendTLSPolicy", "HTTPProxy"),
    *("IngressRoute", "IngressRouteTCP", "ServersTransport", "ServersTransportTCP", "TLSOption", "Middleware"),
}
STRICT = ("--server-side", "--validate=strict", "--dry-run=server")


@pytest.fixture(scope="module")
def traefik(cluster):
    cluster.install_upstream_crds("traefik", "contour")
    started = cluster.start_traefik(gateway=True)
    api = {"apiVersion": "gateway.networking.k8s.io/v1", "metadata": {"name": "edge"}}
    anyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
    wildcard = {"tls": {"certificateRefs": [{"name": "wildcard"}]}}
    listeners = [
        {"name": "web", "protocol": "HTTP", "port": 80, **anyone},
        {"name": "websecure", "protocol": "HTTPS", "port": 443, **wildcard, **anyone},
    ]
    cluster.apply(
        [
            {**api, "kind": "GatewayClass", "spec": {"controllerName": "traefik.io/gateway-controller"}},
            {**api, "kind": "Gateway", "spec": {"gatewayClassName": "edge", "listeners": listeners}},
        ]
    )
    return started


@pytest.fixture
def app(cluster, traefik):
    return Publisher(cluster)


def test_every_kind_passes_strict_validation(cluster, app):
    app.configure()
    app.tls()
    streams = [app.manifests(*flags.split(), "--name", f"case-{number}") for number, flags in enumerate(VARIANTS)]
    done = cluster.apply("---\n".join([*streams, (app.pair / "secrets.yaml").read_text()]), *STRICT, "--output=json")
    assert {item["kind"] for item in json.loads(done.stdout)["items"]} == KINDS
    assert "Warning" not in done.stderr
    # What the API server adds to an object is no loss when the same object replaces it.
    live = app.pi.home / "live.json"
    live.write_text(done.stdout)
    for number, flags in enumerate(VARIANTS):
        app.manifests(*flags.split(), "--name", f"case-{number}", "--replaces", live)


def test_the_validation_catches_a_misspelt_field(cluster, app):
    app.configure()
    refused = cluster.apply(app.manifests().replace("entryPoints", "entrypoints"), *STRICT, check=False)
    assert refused.returncode != 0 and "entrypoints" in refused.stderr


def test_names_that_look_like_other_yaml_values_stay_text(cluster, app):
    names = ["no", "on", "y", "null", "true", "123", "1e3", "0x1f", "0o17", "010", "1_000", "1.5", "2026-01-01", ".inf"]
    app.configure()
    done = cluster.apply(app.manifests("--name", "off", "--entrypoint", ",".join(names)), *STRICT, "--output=json")
    assert json.loads(done.stdout)["items"][-1]["spec"]["entryPoints"] == names


@pytest.mark.parametrize("has_tls", [False, True], ids=["plain", "tls"])
def test_an_httproute_carries_a_request(cluster, traefik, app, has_tls):
    start_mirror(cluster.lab)
    app.add_middleware("login")
    app.configure(app.tls(mutual=False) if has_tls else "")
    app.publish(*GATEWAY.split(), "--middleware", "login", "--path-prefix", "/hook")
    headers = traefik.wait_status(f"{app.url}/hook/push").json()["headers"]
    assert (headers["x-forwarded-for"], headers["via-middleware"]) == (cluster.lab.stranger.ipv4, "login")
    for closed in (f"{app.url}/hooks", f"http://{app.host}/hook"):
        assert traefik.request(closed).status == 404


@pytest.mark.parametrize("route", ["--route traefik", "--route ingress", GATEWAY])
def test_a_route_whose_login_is_missing_stays_closed(cluster, traefik, app, route):
    start_mirror(cluster.lab)
    app.add_middleware("login")
    app.configure()
    app.publish(*route.split(), "--middleware", "login")
    traefik.wait_status(app.url)
    cluster.kubectl("delete", "middleware/login", "-n", app.namespace)
    traefik.process.wait_for("the route to close", lambda: traefik.request(app.url).status in (404, 500))


def test_a_guarded_http_route_outranks_its_stale_twins(cluster, traefik, app):
    start_mirror(cluster.lab)
    app.add_middleware("login")
    app.configure()
    for name in ("a", "z"):
        cluster.apply(app.manifests(*GATEWAY.split(), "--name", name))
    app.publish(*GATEWAY.split(), "--middleware", "login")

    def guards_by_rank():
        routers = [router for router in traefik.api("http/routers") if app.host in router["rule"]]
        top = max((router["priority"] for router in routers), default=0)
        return len(routers) >= 3 and [bool(it.get("middlewares")) for it in routers if it["priority"] == top]

    assert traefik.process.wait_for("all three routes", guards_by_rank) == [True]
    assert traefik.wait_status(app.url).json()["headers"]["via-middleware"] == "login"
