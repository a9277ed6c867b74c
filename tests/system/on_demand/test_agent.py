"""The agent beside a real Traefik and API server: addresses, nodes, rotations, and a Pi that was off."""

import base64
import contextlib
import http.client
import json
import re
import secrets
import signal
import ssl
import sys
import threading
import time

import pytest
from websocket import WebSocket

from support import steady_app
from support.enrollment import AgentPi
from support.plugin import make, node, service
from support.waiting import wait_for

APP_PORT = 9119
FLUX = ["--server-side", "--force-conflicts", "--field-manager=kustomize-controller"]


@pytest.fixture(scope="module")
def traefik(cluster):
    cluster.install_upstream_crds("traefik")
    # Traefik's own default, since the agent's changes wait for it.
    return cluster.start_traefik("--providers.providersthrottleduration=2s")


@pytest.fixture
def pi(cluster, traefik):
    made = AgentPi(cluster)
    cluster.apply(made.enrollment.objects(), *FLUX)
    made.host.serve(APP_PORT, sys.executable, steady_app.__file__, APP_PORT)
    return made


def publish(pi, traefik, *apps):
    pi.join()
    for app in apps:
        pi.add(app, upstream=str(APP_PORT))
    proxy = pi.start()
    pi.cluster.apply(pi.run("manifests").stdout, *FLUX)
    for app in apps:
        traefik.wait_status(pi.url(app))
    return proxy


@contextlib.contextmanager
def steady_load(traefik, url):
    """POSTs that are never retried, a WebSocket, a download and an event stream. None may fail while the block runs."""
    done, failures, counts = threading.Event(), [], {}

    def connect():
        connection = http.client.HTTPConnection(url.removeprefix("https://"))
        connection.sock = traefik.lab.stranger.open(url, traefik.lab.node.ipv4, traefik.tls)
        return contextlib.closing(connection)

    def posts():
        with connect() as connection:
            while not done.wait(0.02):
                connection.request("POST", "/", body := secrets.token_bytes(2048))
                response = connection.getresponse()
                assert (response.read(), response.status) == (body, 200), response.status
                yield

    def messages():
        with connect() as connection:
            websocket = WebSocket()
            websocket.connect(url.replace("https", "wss") + "/ws", socket=connection.sock, origin=url)
            while not done.wait(0.1):
                websocket.send("hello")
                assert websocket.recv() == "hello"
                yield

    def lines(path):
        with connect() as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            for number, _ in enumerate(iter(done.is_set, True)):
                assert response.readline() == b"%d\n" % number
                yield

    def work(name, steps):
        try:
            for _ in steps:
                counts[name] = counts.get(name, 0) + 1
        except Exception as error:
            failures.append((name, error))

    jobs = {"ws": messages(), "events": lines("/events"), "download": lines("/download")}
    jobs |= {f"posts{number}": posts() for number in range(2)}
    threads = [threading.Thread(target=work, args=job) for job in jobs.items()]
    for thread in threads:
        thread.start()
    try:
        wait_for("the load to run", lambda: len(counts) == len(jobs) or failures)
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    print(counts)
    assert not failures


def is_admitted(pi, secret, host=None):
    """Whether a direct request with the Secret's client certificate gets an answer."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if secret:
        path = pi.host.home / "client.pem"
        path.write_bytes(base64.b64decode(secret["tls.crt"]) + base64.b64decode(secret["tls.key"]))
        context.load_cert_chain(path)
    url = f"{pi.url('app')}:{APP_PORT}/"
    with contextlib.suppress(OSError, http.client.HTTPException):
        headers = {"Host": pi.url("app").removeprefix("https://")}
        return (host or pi.cluster.lab.node).request(url, via=pi.host.ipv4, tls=context, headers=headers).status == 200
    return False


def step(pi):
    return pi.state()["certificates"]["next"] and pi.state()["certificates"]["next"][0]


def rotate(pi, between=lambda: None):
    pi.agent.signal(signal.SIGUSR1)
    for name in ("pi_trusts_both", "traefik_has_new_pair", "pi_has_new_pair"):
        wait_for(name, lambda: step(pi) == name)  # noqa: B023
        between()
    wait_for("the end of the rotation", lambda: not step(pi))


def timed(what, probe):
    started = time.monotonic()
    wait_for(what, probe)
    print(f"{what}: {time.monotonic() - started:.1f} s")


def test_the_address_the_nodes_and_the_secret_keep_themselves_current(cluster, traefik, pi):
    lab, apps = cluster.lab, ["app", *(f"app{number}" for number in range(9))]
    publish(pi, traefik, *apps)
    secret = pi.enrollment.secret()
    assert is_admitted(pi, secret) and not is_admitted(pi, None) and not is_admitted(pi, secret, lab.stranger)
    cluster.apply(node("second", lab.stranger.ipv4))
    timed("a new node is admitted", lambda: is_admitted(pi, secret, lab.stranger))
    cluster.kubectl("delete", "node", "second")
    timed("a deleted node is refused", lambda: not is_admitted(pi, secret, lab.stranger))

    cluster.apply(pi.enrollment.objects(), *FLUX)
    assert pi.enrollment.secret() == secret
    cluster.kubectl("patch", "secret", pi.enrollment.name, "-n", pi.enrollment.namespace, '-p={"data": null}')
    timed("an emptied Secret is refilled", lambda: pi.enrollment.secret() == secret)
    traefik.wait_status(pi.url("app"))

    def answers(app):
        return traefik.status_within(pi.url(app), 0.3) == 200

    for old, new in [(lab.pi.ipv4, "10.77.0.20"), ("10.77.0.20", lab.pi.ipv4)]:
        lab.pi.ip(f"addr del {old}/24 dev eth0", f"addr add {new}/24 dev eth0")
        timed("ten apps answer at a new address", lambda: all(map(answers, apps)))
        with steady_load(traefik, pi.url("app")):
            cluster.apply(pi.run("manifests").stdout, *FLUX)
    assert pi.doctor()["result"] == "ok"


def test_twenty_rotations_lose_nothing(traefik, pi):
    publish(pi, traefik, "app")
    with steady_load(traefik, pi.url("app")):
        for _ in range(20):
            old = pi.enrollment.secret()
            assert is_admitted(pi, old)
            rotate(pi)
            wait_for("the old certificate to be refused", lambda: not is_admitted(pi, old))  # noqa: B023


@pytest.mark.parametrize("victim", ["agent", "api"])
def test_a_rotation_that_is_cut_at_each_step_loses_nothing(traefik, pi, victim):
    publish(pi, traefik, "app")

    def interrupt():
        (pi.agent if victim == "agent" else pi.enrollment.relay).kill()
        wait_for("status to show it", lambda: json.loads(pi.run("status", "--json").stdout)["agent"]["problems"])
        assert pi.doctor()["result"] == "fault"
        pi.start_agent() if victim == "agent" else pi.enrollment.connect_api()

    old = pi.enrollment.secret()
    with steady_load(traefik, pi.url("app")):
        rotate(pi, interrupt)
        interrupt()
        pi.wait_healthy()
        wait_for("the old certificate to be refused", lambda: not is_admitted(pi, old))


def test_a_pi_that_was_off_or_has_a_wrong_clock_heals(cluster, traefik, pi):
    publish(pi, traefik, "app").stop()
    pi.agent.kill()
    state, ended = pi.state(), pi.host.home / "ended"
    pi.host.run("faketime", "-f", "-2d", "doorstep", "pair", "--days=1", "--out", ended)
    pem = {path.name: path.read_text() for path in ended.iterdir()}
    state["certificates"]["current"] = {
        "ca": pem["ca.crt"],
        "client_cert": pem["client.crt"],
        "client_key": pem["client.key"],
        "server": pem["server.crt"] + pem["server.key"],
        "issued": 0,
        "expires": int(time.time()) - 86400,
    }
    (pi.folder / "server.pem").write_text(state["certificates"]["current"]["server"])
    pi.start()
    wait_for("the outage", lambda: traefik.request(pi.url("app")).status >= 500)
    old = pi.enrollment.secret()
    state["credential"]["renewed"] -= 2 * 86400
    (pi.folder / "state.json").write_text(json.dumps(state))

    # The API server's certificate is not valid yet by this clock, so the agent can only wait.
    pi.start_agent("env", "DONT_FAKE_MONOTONIC=1", "faketime", "2001-01-01")
    wait_for("the complaint", lambda: "not valid yet" in str(pi.status()["problems"]))
    assert pi.state() == state
    pi.agent.kill()

    pi.start_agent("env", "DONT_FAKE_MONOTONIC=1", "faketime", "-f", "+1d")
    pi.wait_healthy()
    assert abs(pi.state()["certificates"]["current"]["issued"] - time.time()) < 3600
    assert pi.state()["credential"]["enrollment"]["token"] != state["credential"]["enrollment"]["token"]
    wait_for("the old certificate to be refused", lambda: not is_admitted(pi, old))
    traefik.wait_status(pi.url("app"))

    cluster.kubectl("delete", "secret", "-n", pi.enrollment.namespace, f"doorstep-anchor-{pi.enrollment.device}")
    wait_for("the token to end", lambda: pi.status()["needs_join"])
    assert re.fullmatch(
        r"\s*kubectl doorstep enroll \S+ --token \| ssh \S+ sudo doorstep join", pi.doctor()["remedy"][-1]
    )
    assert traefik.request(pi.url("app")).status == 200
    cluster.apply(pi.enrollment.objects(), *FLUX)
    pi.join()
    assert pi.doctor()["result"] == "ok"


def test_a_live_plain_app_stays_up_and_keeps_its_address_when_git_drops_it(cluster, traefik, pi):
    namespace, lab = pi.enrollment.namespace, cluster.lab
    keys = f'listen = "eth0:{APP_PORT}"\nupstream = "127.0.0.1:{APP_PORT}"\npublic_url = "{pi.url("app")}"'
    top = f'allow = "{lab.node.ipv4}"\nmetrics_listen = "127.0.0.1:9100"'
    pi.file.write_text(f'{top}\n[apps.app]\n{keys}\ncluster.namespace = "{namespace}"\n')
    pi.start()
    cluster.apply(pi.run("manifests").stdout, *FLUX)
    traefik.wait_status(pi.url("app"))

    with steady_load(traefik, pi.url("app")):
        joined = pi.join().stdout
        print(joined)
        pi.paste(re.search("kubectl label .*", joined)[0])
        pi.agent.wait_log("the slice .* points at")
        # With no agent to refill it, an emptied slice would stay empty.
        pi.agent.kill()
        assert "doorstep_agent_healthy 0" in pi.host.request("http://127.0.0.1:9100/metrics").text
        assert "endpoints:" not in pi.run("manifests").stdout
        cluster.apply(pi.run("manifests").stdout, *FLUX)
        assert cluster.get("endpointslice", "-n", namespace, "app-doorstep")["endpoints"][0]["addresses"] == [
            lab.pi.ipv4
        ]
    pi.start_agent()
    pi.wait_healthy()
    assert "doorstep_agent_healthy 1" in pi.host.request("http://127.0.0.1:9100/metrics").text

    pi.edit('tls = "none"\n', "")
    pi.paste(
        re.search(r"doorstep manifests \|.*", joined)[0].replace(
            "doorstep manifests", f"doorstep manifests -c {pi.file}"
        )
    )
    pi.run("reload")
    traefik.wait_status(pi.url("app"))
    assert not is_admitted(pi, None)


def test_an_imported_app_gets_what_join_wrote(cluster, traefik, pi):
    namespace, host = pi.enrollment.namespace, pi.url("app").removeprefix("https://")
    meta, labels = {"namespace": namespace}, {"app": "notes"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "notes", "image": "notes"}]}}
    route = {"match": f"Host(`{host}`)", "kind": "Rule", "services": [{"name": "notes", "port": APP_PORT}]}
    routes = {"entryPoints": ["websecure"], "routes": [route], "tls": {}}
    cluster.apply(
        [
            make("apps/v1", "Deployment", "notes", meta, spec={"selector": {"matchLabels": labels}, "template": pod}),
            service("notes", meta, selector=labels, ports=[{"port": APP_PORT}]),
            make("traefik.io/v1alpha1", "IngressRoute", "notes", meta, spec=routes),
        ]
    )
    pi.join()
    pi.paste(f"kubectl doorstep import -n {namespace} deployment/notes --config {pi.file} >> {pi.file}")
    pi.start()
    # The node plays the laptop, whose own eth0 must not end up in the slice.
    pi.paste(f"doorstep manifests -c {pi.file} | kubectl apply -f -")
    cluster.kubectl("delete", "ingressroute", "-n", namespace, "notes")
    traefik.wait_status(pi.url("app"))
    assert not is_admitted(pi, None)


def test_an_idle_agent_writes_nothing(traefik, pi):
    publish(pi, traefik, "app")

    def stamps():
        return {path.name: path.stat().st_ctime_ns for path in [pi.folder, *pi.folder.iterdir()]}

    before = stamps()
    for number in range(3):
        pi.cluster.kubectl("label", "node", "first", f"heartbeat={number}", "--overwrite")
        pi.enrollment.relay.kill()
        wait_for("the outage", lambda: pi.status()["problems"])
        pi.enrollment.connect_api()
        pi.wait_healthy()
    assert stamps() == before
