"""Ten apps over time: a new node, a new address, a removal, a rename and another namespace."""

import json
from collections import Counter

import pytest

from support.household import ALICE, Household, add_login, watched

GUARD = 'login = "traefik"\ncluster.middleware = "login"'


@pytest.fixture(scope="module")
def traefik(cluster):
    cluster.install_upstream_crds("traefik")
    return cluster.start_traefik()


@pytest.fixture
def pi(cluster, traefik):
    """Only the first `add` names the nodes and the namespace."""
    namespace = cluster.new_namespace()
    add_login(cluster, namespace)
    made = Household(cluster, cluster.lab.pi, namespace)
    made.namespace, made.url = namespace, lambda app: f"https://{namespace}-{app}.example.org"
    first = ["--allow", cluster.lab.node.ipv4, "-n", namespace]
    for number in range(10):
        login = ["--login=traefik", "--middleware=login"] if number == 1 else ["--login=none"]
        made.run("add", f"app{number}", "--upstream=echo", "--public-url", made.url(number), *login, *first)
        first = []
    made.start()
    made.apply()
    traefik.wait_status(made.url(9))
    return made


def test_a_new_node_and_a_new_address_are_one_edit_each(cluster, traefik, pi):
    lab = cluster.lab
    pi.edit(f'"{lab.node.ipv4}"', f'["{lab.node.ipv4}", "{lab.stranger.ipv4}"]')
    pi.run("reload")
    for number in range(10):
        host = {"Host": pi.url(number).removeprefix("https://")}
        assert lab.stranger.request(f"http://{lab.pi.ipv4}:8080", headers=host).status == 200

    lab.pi.ip(f"addr del {lab.pi.ipv4}/24 dev eth0", "addr add 10.77.0.20/24 dev eth0")
    try:
        checks = json.loads(pi.run("doctor", "--json", check=False).stdout)["checks"]
        [remedy] = [line["remedy"] for line in checks if line["id"] == "cluster_address"]
        pi.edit(lab.pi.ipv4, "10.77.0.20")
        pi.run("reload")
        pi.paste(next(step for step in remedy if "kubectl apply" in step))
        slices = cluster.get("endpointslices", "-n", pi.namespace)["items"]
        assert [item["endpoints"][0]["addresses"] for item in slices] == [["10.77.0.20"]] * 10
        for number in range(10):
            traefik.wait_status(pi.url(number), headers=ALICE)
    finally:
        lab.pi.ip("addr del 10.77.0.20/24 dev eth0", f"addr add {lab.pi.ipv4}/24 dev eth0")


@pytest.mark.parametrize("way", ["kubectl", "folder"])
def test_nothing_stale_stays_and_no_login_is_ever_missing(cluster, traefik, pi, way):
    folder, elsewhere = pi.host.home / f"{pi.namespace}-git", cluster.new_namespace()
    add_login(cluster, elsewhere)
    neighbour = Household(cluster, cluster.lab.stranger, pi.namespace)
    flags = ["--upstream=echo", "--login=none", "--allow", cluster.lab.node.ipv4, "-n", pi.namespace]
    neighbour.run("add", "theirs", "--public-url", pi.url("theirs"), *flags)
    neighbour.apply()

    def apply():
        pi.run("reload")
        if way == "kubectl":
            pi.apply()
        else:
            report = json.loads(pi.run("manifests", "--out", folder, "--json").stdout)
            cluster.kubectl("apply", "--kustomize", folder)
            pi.paste(report["prune"])
        assert pi.in_cluster() == pi.printed()

    apply()
    traefik.wait_status(pi.url(1), 401)
    with watched(traefik, pi.url(1)) as statuses:
        removed = json.loads(pi.run("remove", "app9", "--json").stdout)
        if way == "kubectl":
            pi.paste("\n".join(removed["next"]))
            assert pi.in_cluster() == pi.printed()
        else:
            (folder / removed["manifest_file"]).unlink()
            apply()
        traefik.wait_status(pi.url(9), 404)

        pi.edit("[apps.app1]", "[apps.renamed]")
        apply()
        pi.edit(f'namespace = "{pi.namespace}"', f'namespace = "{elsewhere}"')
        apply()
        assert {namespace for _, namespace, _ in pi.in_cluster()} == {elsewhere}
        traefik.wait_status(pi.url(1), headers=ALICE)
    print(Counter(statuses))
    assert 401 in statuses and 200 not in statuses
    assert neighbour.in_cluster() == neighbour.printed()


@pytest.mark.parametrize("route", ["traefik", "ingress"])
def test_a_stale_open_route_never_wins_over_its_guarded_successor(cluster, traefik, pi, route):
    kind = f'cluster.route = "{route}"\ncluster.ingress_class = "traefik"' if route == "ingress" else ""
    controller = {"controller": "traefik.io/ingress-controller"}
    meta = {"name": "traefik"}
    cluster.apply({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": meta, "spec": controller})
    pi.edit("[apps.app0]", f"[apps.app0]\n{kind}")
    pi.apply()
    pi.edit(f'{pi.url(0)}"\nlogin = "none"', f'{pi.url(0)}"\n{GUARD}')
    name = "app0"
    for successor in ["a", "zz", "m", "app00", "b"]:
        pi.edit(f"[apps.{name}]", f"[apps.{successor}]")
        cluster.apply(pi.run("manifests", "--app", successor).stdout)
        name = successor
        service = f"{pi.namespace}-{name}-doorstep"
        traefik.process.wait_for("the new route", lambda: service in str(traefik.api("http/routers?per_page=999")))  # noqa: B023
        assert {traefik.request(pi.url(0)).status for _ in range(20)} == {401}

    audit = ["doorstep", "audit", "-n", pi.namespace, "--only=duplicate-route", "--json"]
    findings = json.loads(cluster.kubectl(*audit, check=False).stdout)["findings"]
    assert any(
        it["object"]["name"] == "app0-doorstep" and "only that has the middleware" in it["problem"] for it in findings
    )
    pi.apply()
    cluster.kubectl(*audit)
