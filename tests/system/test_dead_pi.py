"""With the Pi switched off, the time-outs in the manifests give a visitor an error. `--capture=no` shows the times."""

from concurrent.futures import ThreadPoolExecutor

from support.power import pi_switched_off, timed_visit
from support.proxy import start_doorstep, write_settings
from support.publishing import Publisher

# Without the manifests' time-outs, the shortest wait is 30 s.
PATIENCE = 25


def test_a_visitor_gets_an_error_on_every_kind_of_connection(cluster):
    lab, traefik, site = cluster.lab, cluster.start_traefik(), Publisher(cluster)
    site.add_middleware("login")
    tls = site.tls()
    apps = {
        "h2c-pooled": "",
        "h2c-tls-pooled": tls,
        "h2c-tls-new": tls,
        "tls-new": tls,
        "tls-rested": tls,
        "plain-new": "",
        "plain-rested": "",
        "tcp": 'mode = "tcp"',
        "ingress-tls-rested": f'{tls}\ncluster.route = "ingress"',
        "ingress-plain-new": 'cluster = { route = "ingress", middleware = "login" }',
    }
    text = f'allow = "{lab.node.ipv4}"\n[defaults]\ncluster.namespace = "{site.namespace}"\n'
    for port, (name, lines) in enumerate(apps.items(), 9001):
        upstream = "h2c://127.0.0.1:8080" if name.startswith("h2c") else "echo"
        text += f'[apps.{name}]\nlisten = "eth0:{port}"\nupstream = "{upstream}"\n'
        text += f'public_url = "https://{name}.example.org"\n{lines}\n'
    settings = write_settings(lab.pi, text)
    cluster.apply(lab.pi.run("doorstep", "manifests", "-c", settings).stdout)
    lab.pi.serve(8080, "traefik", "--global.checknewversion=false", "--ping", "--entrypoints.traefik.address=:8080")
    start_doorstep(lab.pi, settings)
    traefik.process.wait_for(
        "every route", lambda: all(f"{name}.example" in str(traefik.api("rawdata")) for name in apps)
    )
    rested, pooled = ([name for name in apps if name.endswith(end)] for end in ("-rested", "-pooled"))
    for name in rested + pooled:
        traefik.wait_status(f"https://{name}.example.org/ping")

    def connections_to(name):
        port = 9001 + list(apps).index(name)
        return lab.node.run("ss", "-Htn", "state", "established", f"dport = :{port}").stdout.splitlines()

    traefik.process.wait_for("HTTP/1.1 connections to leave the pool", lambda: not any(map(connections_to, rested)), 25)
    assert all(map(connections_to, pooled))
    # A request just after the Pi's last frame waits the longest.
    for name in pooled:
        traefik.wait_status(f"https://{name}.example.org/ping")
    with pi_switched_off(lab), ThreadPoolExecutor(len(apps)) as visitors:
        visits = visitors.map(lambda name: timed_visit(traefik, f"{name}.example.org", PATIENCE), apps)
        for name, (status, seconds) in zip(apps, visits, strict=True):
            print(f"{name}: {status} after {seconds:.1f} s")
            assert status in ([None] if name == "tcp" else [500, 502, 504]), name
    for name in apps:
        traefik.wait_status(f"https://{name}.example.org/ping")
