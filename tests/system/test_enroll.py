"""`enroll` and `join` against a real API server, and all that a stolen Pi's token must not do."""

import json
import tomllib

import pytest

from support.enrollment import AgentPi
from support.plugin import make, node
from support.waiting import wait_for


def endpoint_slice(name, namespace, labels, address="10.77.0.2"):
    meta, endpoints = {"namespace": namespace, "labels": labels}, [{"addresses": [address]}]
    fields = {"addressType": "IPv4", "ports": [{"port": 80}], "endpoints": endpoints}
    return make("discovery.k8s.io/v1", "EndpointSlice", name, meta, **fields)


@pytest.fixture
def pi(cluster):
    return AgentPi(cluster)


def test_a_stolen_token_can_do_nothing_else_and_one_command_revokes_it(cluster, pi):
    device, namespace, name = pi.enrollment.device, pi.enrollment.namespace, pi.enrollment.name
    second, foreign = cluster.new_namespace(), cluster.new_namespace()
    objects = pi.enrollment.objects("-n", second)
    assert not any("data" in item or "stringData" in item for item in objects)
    cluster.apply(objects)
    pi.join()
    assert cluster.get("secret", "-n", second, name)["data"] == pi.enrollment.secret()
    own = {"doorstep.internal/device": device, "kubernetes.io/service-name": "own"}
    cluster.apply(
        [
            endpoint_slice("own", namespace, own, "10.77.0.50"),
            endpoint_slice("own", foreign, own),
            endpoint_slice("theirs", namespace, {"doorstep.internal/device": "another"}),
            endpoint_slice("unlabelled", namespace, {}),
            make("v1", "Secret", "other", {"namespace": namespace}, stringData={"password": "secret"}),
            make("v1", "ServiceAccount", "other", {"namespace": namespace}),
            node("later", "10.77.0.9"),
        ]
    )
    stolen = f"--kubeconfig={cluster.write_kubeconfig(pi.state()['credential']['enrollment']['token'])}"

    def attempt(*arguments, **options):
        return cluster.kubectl(stolen, "-n", namespace, *arguments, check=False, **options)

    def patch(kind, name, body, *flags):
        return ["patch", kind, name, "--type=merge", "-p", json.dumps(body), *flags]

    def point(name, *addresses):
        return patch("endpointslice", name, {"endpoints": [{"addresses": [address]} for address in addresses]})

    token, anchor = ["create", "token", name], f"--bound-object-name=doorstep-anchor-{device}"
    bound = [*token, "--bound-object-kind=Secret"]
    assert attempt(*point("own", "10.77.0.51")).returncode == attempt(*bound, anchor).returncode == 0
    owner = {"apiVersion": "v1", "kind": "Secret", "name": "other", "uid": "1"}
    metadata = [
        {"labels": {"kubernetes.io/service-name": "victim"}},
        {"labels": None},
        {"annotations": {"a": "b"}},
        {"finalizers": ["example.org/stay"]},
        {"ownerReferences": [owner]},
    ]
    misuses = [
        (["get", "secret", "other"], "cannot get"),
        (["get", "secrets"], "cannot list"),
        (["get", "secret", name, "-n", foreign], "cannot get"),
        (["delete", "endpointslice", "own"], "cannot delete"),
        (point("theirs", "10.77.0.51"), "own device's slices"),
        (point("unlabelled", "10.77.0.51"), "own device's slices"),
        (patch("endpointslice", "theirs", {"metadata": {"labels": own}}), "own device's slices"),
        ([*point("own", "10.77.0.51"), "-n", foreign], "forbidden"),
        (point("own", "10.77.1.2"), "outside the networks"),
        (point("own", "10.77.0.51", "10.96.0.1"), "outside the networks"),
        (point("own", "10.77.0.1"), "a node's"),
        (point("own", "10.77.0.51", "10.77.0.9"), "a node's"),
        (patch("endpointslice", "own", {"ports": [{"port": 22}]}), "only endpoints"),
        (patch("endpointslice", "own", {"ports": None}), "only endpoints"),
        *((patch("endpointslice", "own", {"metadata": change}), "only endpoints") for change in metadata),
        *((patch("secret", name, {"metadata": change}), "only data") for change in metadata),
        (patch("secret", name, {"immutable": True}), "only data"),
        (token, "must be bound"),
        ([*bound, f"--bound-object-name={name}"], "must be bound"),
        ([*bound, anchor, "--duration=87600h"], "too long"),
        ([*bound, anchor, "--audience=vault"], "API server alone"),
        ([*bound, anchor, "--audience=lab", "--audience=vault"], "API server alone"),
        (["create", "token", "other"], "cannot create"),
    ]
    for arguments, reason in misuses:
        refusal = attempt(*arguments)
        assert refusal.returncode == 1 and reason in refusal.stderr, (arguments, refusal.stderr)
    new = json.dumps(endpoint_slice("new", namespace, own))
    assert "cannot create" in attempt("create", "--validate=false", "-f", "-", input=new).stderr

    cluster.kubectl("delete", "serviceaccount,secret", "-A", "-l", f"doorstep.internal/agent={device}")
    wait_for("the revocation", lambda: "logged in" in attempt("get", "nodes").stderr)
    wait_for("the agent to notice", lambda: pi.status()["needs_join"])


@pytest.mark.parametrize("policy", ["slices", "nodes", "secret", "token"])
def test_join_refuses_while_a_policy_is_not_in_force(cluster, pi, policy):
    missing = f"{policy}.{pi.enrollment.name}"
    cluster.apply([item for item in pi.enrollment.objects() if item["metadata"]["name"] != missing])
    refusal = pi.join(check=False)
    assert refusal.returncode == 1 and "admission policies are not in effect" in refusal.stderr, refusal.stderr
    assert not pi.file.exists() and [path.name for path in pi.folder.iterdir()] == ["agent.sock"]


def test_joining_again_changes_nothing_but_the_namespaces(cluster, pi):
    cluster.apply(pi.enrollment.objects())
    pi.join()
    pi.add("notes")
    before = pi.file.read_text(), pi.enrollment.secret()
    pi.join()
    assert (pi.file.read_text(), pi.enrollment.secret()) == before
    items = json.loads(pi.run("manifests", "--json").stdout)["items"]
    assert ["endpoints" in item for item in items if item["kind"] == "EndpointSlice"] == [False]

    second = cluster.new_namespace()
    assert "enrolled only in" in pi.run("manifests", "-n", second, check=False).stderr
    cluster.apply(pi.enrollment.objects("-n", second))
    namespaces = f'agent_namespaces = ["{pi.enrollment.namespace}"]'
    pi.edit(namespaces, f"{namespaces}  # enrolled")
    pi.join()
    pi.run("manifests", "-n", second)
    assert tomllib.loads(pi.file.read_text())["defaults"]["cluster"]["agent_namespaces"][1] == second
    findings = cluster.kubectl("doorstep", "audit", "-n", pi.enrollment.namespace, "--json", check=False).stdout
    assert json.loads(findings)["findings"] == []


def test_a_device_name_belongs_to_one_running_agent(cluster, pi):
    cluster.apply(pi.enrollment.objects())
    pi.join()
    secret, first_agent = pi.enrollment.secret(), pi.agent
    pi.folder, pi.file = pi.host.home / "second-agent", pi.host.home / "second.toml"
    pi.folder.mkdir()
    pi.start_agent()
    assert "another Pi's agent is running" in pi.join(check=False).stderr
    assert pi.enrollment.secret() == secret

    first_agent.stop()
    pi.join()
    assert pi.enrollment.secret() != secret


def test_the_agent_follows_new_apps_unless_they_carry_another_device_name(cluster, pi):
    cluster.apply(pi.enrollment.objects())
    pi.join()
    pi.add("fixed", "--cluster-address", pi.host.ipv4)
    pi.add("notes")
    items = json.loads(pi.run("manifests", "--json").stdout)["items"]
    assert ["endpoints" in item for item in items if item["kind"] == "EndpointSlice"] == [True, False]
    pi.edit(f'cluster.device = "{pi.enrollment.device}"', 'cluster.device = "other"')
    assert "which is not the cluster.device of notes" in str(pi.doctor())


def test_enroll_and_join_name_what_is_wrong(cluster, pi):
    enroll = ["doorstep", "enroll", pi.enrollment.device, "--token"]
    assert "is not enrolled" in cluster.kubectl(*enroll, check=False).stderr
    cluster.apply(pi.enrollment.objects())
    assert "the Pi cannot reach https://127.0.0.1:6443" in cluster.kubectl(*enroll).stderr
    assert "and not for elsewhere" in cluster.kubectl(*enroll, "-n", "elsewhere", check=False).stderr
    for text, problem in [("", "it is empty"), ("kind: Secret", "not the JSON")]:
        assert problem in pi.run("join", input=text, check=False).stderr
    pi.file.write_text('[defaults]\ncluster.device = "older"\n')
    assert "with the name older" in pi.join(check=False).stderr
