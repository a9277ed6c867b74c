"""`kubectl doorstep import` on a real API server, and the move guide from start to end with a real Traefik."""

import base64
import hashlib
import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from support.enrollment import LAN, AgentPi
from support.plugin import LOCAL_EXEC, READY, Space, flux_labels, make, node, service, start_controllers
from support.programs import CHECKOUT
from support.site import PORT, start_mirror
from support.waiting import wait_for

NOTES = {"app": "notes"}
HOST = "notes.example.org"
TRAEFIK = "traefik.io/v1alpha1"
ANNOTATION = "traefik.ingress.kubernetes.io/router"
CREDENTIAL = {"Authorization": "Basic " + base64.b64encode(b"alice:PASSWORD").decode()}


@pytest.fixture(scope="module", autouse=True)
def traefik(cluster):
    cluster.install_upstream_crds("flux", "traefik", "contour", "gateway-api")
    start_controllers(cluster, "deployment", "replicaset")
    cluster.apply(node("control", cluster.lab.node.ipv4))
    return cluster.start_traefik()


def deployment(meta=None, replicas=0, **pod):
    container = {"name": "app", "image": "notes", "ports": [{"name": "web", "containerPort": PORT}]}
    template = {"metadata": {"labels": NOTES}, "spec": {"containers": [container], **pod}}
    spec = {"replicas": replicas, "selector": {"matchLabels": NOTES}, "template": template}
    return make("apps/v1", "Deployment", "notes", meta, spec=spec)


def old_service(meta=None):
    return service("notes", meta, selector=NOTES, ports=[{"name": "http", "port": 80, "targetPort": "web"}])


def login(meta=None):
    return make(TRAEFIK, "Middleware", "login", meta, spec={"basicAuth": {"secret": "users"}})


def ingress_route(host, meta=None):
    rule = {"match": f"Host(`{host}`)", "middlewares": [{"name": "login"}], "services": [{"name": "notes", "port": 80}]}
    spec = {"entryPoints": ["websecure"], "routes": [rule], "tls": {}}
    return make(TRAEFIK, "IngressRoute", "notes", meta, spec=spec)


def ingress(host, annotations, ingress_class):
    path = {"path": "/api", "pathType": "Prefix", "backend": {"service": {"name": "notes", "port": {"name": "http"}}}}
    spec = {
        "ingressClassName": ingress_class,
        "tls": [{"hosts": [host], "secretName": "site"}],
        "rules": [{"host": host, "http": {"paths": [path]}}],
    }
    return make("networking.k8s.io/v1", "Ingress", "notes", {"annotations": annotations}, spec=spec)


def routes_and_keys(kind, host, namespace):
    """The live objects of one kind of route, and the `cluster.*` keys that they should give."""
    to_app = [{"name": "notes", "port": 80}]
    if kind == "Ingress":
        middleware = f"{namespace}-login@kubernetescrd"
        annotations = {f"{ANNOTATION}.middlewares": middleware, "external-dns.alpha.kubernetes.io/target": "edge.lan"}
        keys = {"route": "ingress", "ingress_class": "traefik", "cert_secret": "site", "path_prefix": ["/api"]}
        return [ingress(host, annotations, "traefik")], {**keys, "middleware": [middleware], "dns_target": ["edge.lan"]}
    if kind == "IngressRouteTCP":
        rule = {"match": f"HostSNI(`{host}`)", "middlewares": [{"name": "lan"}], "services": to_app}
        spec = {"entryPoints": ["websecure"], "routes": [rule], "tls": {"passthrough": True}}
        keys = {"entrypoint": ["websecure"], "tcp_middleware": ["lan"], "passthrough": True}
        return [make(TRAEFIK, kind, "notes", spec=spec)], keys
    if kind == "HTTPRoute":
        api = "gateway.networking.k8s.io/v1"
        listener = {"name": "https", "protocol": "HTTPS", "port": 443, "tls": {"certificateRefs": [{"name": "site"}]}}
        gateway = make(api, "Gateway", "edge", spec={"gatewayClassName": "edge", "listeners": [listener]})
        guard = {"type": "ExtensionRef", "extensionRef": {"group": "traefik.io", "kind": "Middleware", "name": "login"}}
        rules = [{"filters": [guard], "backendRefs": to_app}]
        route = make(api, kind, "notes", spec={"parentRefs": [{"name": "edge"}], "hostnames": [host], "rules": rules})
        keys = {"route": "gateway", "gateway": f"{namespace}/edge", "entrypoint": ["https"], "middleware": ["login"]}
        return [gateway, route], keys
    spec = {"virtualhost": {"fqdn": host, "tls": {"secretName": "site"}}, "routes": [{"services": to_app}]}
    return [make("projectcontour.io/v1", kind, "notes", spec=spec)], {"route": "contour", "cert_secret": "site"}


def import_and_plan(space, tmp_path):
    """Returns the run of `import`, and what `--next` says of a bare `manifests` on its output."""
    imported = space.plugin("import", "deployment/notes", "--address", space.cluster.lab.pi.ipv4)
    settings = tmp_path / "doorstep.toml"
    settings.write_text(imported.stdout)
    space.cluster.lab.pi.run("doorstep", "check", "-c", settings)
    (tmp_path / "next.yaml").write_text(space.cluster.run("doorstep", "manifests", "-c", settings).stdout)
    return imported, space.report("cutover", "deployment/notes", "--next", tmp_path / "next.yaml")[1]["next"]


@pytest.mark.parametrize("kind", ["Ingress", "IngressRouteTCP", "HTTPRoute", "HTTPProxy"])
def test_an_imported_route_loses_nothing(cluster, tmp_path, kind):
    space = Space(cluster)
    host = f"{space.name}.example.org"
    routes, keys = routes_and_keys(kind, host, space.name)
    space.apply(deployment(), old_service(), login(), *routes)
    imported, plan = import_and_plan(space, tmp_path)
    assert (imported.returncode, plan["problems"]) == (0, []), imported.stderr
    settings = tomllib.loads(imported.stdout)
    app, shared = settings["apps"]["notes"], settings["defaults"]["cluster"]
    assert (app["cluster"], shared["namespace"], shared["address"]) == (keys, space.name, cluster.lab.pi.ipv4)
    assert (app["public_url"], app["upstream"]) == (f"https://{host}", f"127.0.0.1:{PORT}")
    assert settings["allow"] == [cluster.lab.node.ipv4]
    assert app.get("login") == ("traefik" if "middleware" in keys else None)


def test_a_login_that_cannot_be_carried_over_is_named_twice(cluster, tmp_path):
    space = Space(cluster)
    annotations = {"nginx.ingress.kubernetes.io/auth-url": "http://sso/check", "cert-manager.io/issuer": "acme"}
    space.apply(deployment(), old_service(), ingress(f"{space.name}.example.org", annotations, "nginx"))
    imported, plan = import_and_plan(space, tmp_path)
    loss = "/api loses the annotation nginx.ingress.kubernetes.io/auth-url"
    assert (imported.returncode, loss in imported.stderr, "cert-manager renews" in imported.stderr) == (1, True, True)
    assert [loss in problem for problem in plan["problems"]] == [True]


def test_without_gitops_a_move_that_loses_the_login_is_not_complete(cluster):
    space = Space(cluster)
    old, new = (ingress_route(f"{space.name}.example.org") for _ in range(2))
    new["metadata"]["name"] = "notes-doorstep"
    new["spec"]["routes"][0].update(middlewares=[], services=[{"name": "notes-doorstep", "port": 80}])
    space.apply(deployment(), old_service(), login(), old, service("notes-doorstep"), new)
    for doomed in ["service/notes", "deployment/notes", None]:
        code, report = space.report("cutover", "deployment/notes")
        assert (code, "loses the middleware" in report["problems"][-1]) == (1, True), report
        assert "delete" not in str(report["advice"] + report["commands"])
        if doomed:
            space.kubectl("delete", doomed)
    assert space.report("cutover", "deployment/notes", "--allow-weaker")[0] == 0


class Guide:
    """Runs the guide's own command lines. The test says how each one starts, so neither can change alone."""

    def __init__(self, cluster, traefik, checkout):
        self.cluster, self.checkout, self.pi = cluster, checkout, cluster.lab.pi
        self.settings = self.pi.home / "etc/doorstep.toml"
        self.settings.parent.mkdir()
        self.env = {"DOORSTEP_CONFIG": str(self.settings), "DOORSTEP_CONTROL_SOCKET": str(self.pi.home / "sock")}
        self.done, self.pastes = [], 0
        text = (CHECKOUT / "docs/move-an-app.md").read_text()
        for example, real in [
            ("192.0.2.20", self.pi.ipv4),
            ("192.0.2.0/24", LAN),
            ("\\\n", ""),
            *((f"{host}/etc/doorstep/doorstep.toml", self.settings) for host in ["pi:", ""]),
            (" pi:\n", f" {self.pi.home}\n"),
            ("sudo doorstep verify", f"doorstep verify --via {cluster.lab.node.ipv4} --cacert {traefik.wildcard.cert}"),
            ("sudo ", ""),
            *((f"\n{copy} ", "\ncp -a ") for copy in ["scp", "rsync -a"]),
        ]:
            text = text.replace(example, str(real))
        self.sections = {}
        for section in text.split("\n## ")[1:]:
            title = section.split("\n")[0]
            lines = self.sections.setdefault(title if "Afterwards" in [title, *self.sections] else "move", [])
            for block in re.findall(r"^```sh\n(.*?)^```", section, re.M | re.S):
                on_pi = block.startswith("# On the Pi")
                lines += [(line, on_pi) for line in block.splitlines() if not line.startswith("#")]

    def take(self, start, section="move"):
        line, on_pi = self.sections[section].pop(0)
        assert line.startswith(start) and not re.search("&&|;", line), line
        self.done += [(line, on_pi)] if section == "move" else []
        return line, on_pi

    def run(self, start, section="move", code=0):
        return self.shell(*self.take(start, section), code=code)

    def shell(self, line, on_pi, code=0):
        where, options = (self.pi, {"env": self.env}) if on_pi else (self.cluster, {"cwd": self.checkout})
        done = where.run("bash", "-ec", line, check=False, input="PASSWORD\n" if "--user" in line else None, **options)
        assert done.returncode == code, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def cutover(self, step):
        """Runs the next `cutover` line, and returns its output with the commands in it."""
        printed = self.run("kubectl doorstep cutover", code=1)
        assert f"Step {step}:" in printed, printed
        self.pastes += 1
        return printed, printed.split("\n\n")[-2].splitlines()


def test_the_move_guide(cluster, traefik, tmp_path):
    """The test plays Flux, the kubelet, systemd and the user's editor."""
    lab, folder, space = cluster.lab, tmp_path / "apps/notes", Space(cluster, "apps")
    meta = {"namespace": "apps", "labels": flux_labels("apps")}
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "notes-data"}},
        {"name": "keys", "secret": {"secretName": "notes-keys"}},
    ]
    users = "alice:{SHA}" + base64.b64encode(hashlib.sha1(b"PASSWORD").digest()).decode()
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    old = [deployment(meta, 1, volumes=volumes), old_service(meta), ingress_route(HOST, meta)]
    kept = [
        make("v1", "PersistentVolumeClaim", "notes-data", meta, spec=claim),
        make("v1", "Secret", "notes-keys", meta),
        make("v1", "Secret", "users", meta, stringData={"users": users}),
        login(meta),
    ]

    def reconcile(objects):
        # Flux validates only on the server.
        flags = ["--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "--validate=false"]
        cluster.apply(objects, "-n", "apps", *flags)
        ids = [(it["metadata"]["name"], it["apiVersion"].rpartition("/")[0], it["kind"]) for it in objects]
        space.set_inventory("_".join(["apps", *parts]) for parts in ids)

    reconcile(old + kept)
    folder.mkdir(parents=True)
    for name, objects in [("old.yaml", old), ("kept.yaml", kept)]:
        (folder / name).write_text("\n---\n".join(map(json.dumps, objects)))
    (folder / "kustomization.yaml").write_text("resources: [old.yaml, kept.yaml]\n")
    (tmp_path / "volume").mkdir()
    (tmp_path / "volume/notes.db").write_text("the only copy")
    lab.stranger.serve(PORT, sys.executable, "-m", "http.server", PORT)
    pod = make("discovery.k8s.io/v1", "EndpointSlice", "pod", {"labels": {"kubernetes.io/service-name": "notes"}})
    endpoints = [{"addresses": [lab.stranger.ipv4], "conditions": READY}]
    space.apply({**pod, "addressType": "IPv4", "ports": [{"name": "http", "port": PORT}], "endpoints": endpoints})
    traefik.wait_status(f"https://{HOST}/", 401)

    guide = Guide(cluster, traefik, tmp_path)
    guide.run("kubectl doorstep import", "Without the agent")
    guide.shell("doorstep check -c doorstep.toml", on_pi=False)
    pi = AgentPi(cluster)
    pi.file, pi.enrollment.device, pi.enrollment.namespace = guide.settings, "pi", "apps"
    guide.run("kubectl doorstep enroll pi -n apps --lan")
    guide.take("kubectl doorstep enroll pi -n apps --token | ssh pi doorstep join")
    pi.join()
    guide.run("cp -a")
    guide.run("kubectl doorstep import")
    rehearsal = start_mirror(lab)
    guide.run("cp -a doorstep.toml")
    guide.run("cp doorstep.toml")
    guide.take("systemctl enable --now doorstep")
    lab.pi.serve(PORT, "doorstep", "run", env=guide.env)
    guide.run("doorstep doctor")
    try_the_route_first(guide, traefik)
    rehearsal.kill()

    assert re.findall(r" (-\S+)", guide.sections["move"][0][0]) == ["-c", "--app", "--out"]
    guide.run("doorstep manifests")
    (folder / "kustomization.yaml").write_text("resources: [kept.yaml, notes-doorstep.yaml]\n")
    guide.run("kustomize build")

    printed, protect = guide.cutover(step=1)
    assert "--next passed" in printed
    space.paste(protect)
    assert "Directory listing" in traefik.request(f"https://{HOST}/", headers=CREDENTIAL).text
    wait_for("the app's pod", lambda: space.get("pods")["items"])
    space.paste(guide.cutover(step=2)[1])
    create, *fetch, _verify = guide.cutover(step=3)[1]
    space.paste([create])
    space.mark_ready("notes-doorstep-copy")
    cluster.run("bash", "-ec", LOCAL_EXEC + "\n".join(fetch), env={"VOLUME": str(tmp_path / "volume")}, cwd=tmp_path)
    assert "Safe to merge." in guide.run("kubectl doorstep cutover")

    guide.run("cp -a notes-data")
    assert Path(lab.pi.home, "notes-data/notes.db").read_text() == "the only copy"
    start_mirror(lab)
    reconcile(
        json.loads(cluster.kubectl("apply", "-f", tmp_path / "next.yaml", "--dry-run=client", "-ojson").stdout)["items"]
    )
    space.kubectl("delete", "ingressroute/notes", "service/notes")
    space.paste(guide.cutover(step=6)[1])
    wait_for("the new route", lambda: "x-forwarded-for" in traefik.request(f"https://{HOST}/", headers=CREDENTIAL).text)
    assert "The route to the app is proven." in guide.run("doorstep verify")
    assert traefik.request(f"https://{HOST}/").status == 401
    assert space.report("cutover", "deployment/notes")[0] == 0

    assert guide.sections["move"] == []
    assert len(guide.done) + guide.pastes <= 21
    guide.run("kubectl annotate", "Afterwards")
    space.apply(deployment(meta))
    guide.run("kubectl annotate", "Going back")
    guide.run("kubectl scale", "Going back")
    assert not any(guide.sections.values())


def try_the_route_first(guide, traefik):
    section, spare, real = "Trying the route first", "notes-test.example.org", guide.settings.read_text()
    guide.settings.write_text(real.replace(HOST, spare))
    guide.shell("doorstep reload", on_pi=True)
    guide.run("doorstep manifests", section)
    guide.run("kubectl apply", section)
    traefik.wait_status(f"https://{spare}/", headers=CREDENTIAL)
    assert "The route to the app is proven." in guide.shell(*guide.sections["move"][-1])
    guide.settings.write_text(real)
    guide.shell("doorstep reload", on_pi=True)
    guide.run("kubectl delete", section)
