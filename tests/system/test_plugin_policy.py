"""The built-in policies are enforced by a real API server. Kyverno's are only checked against its schemas."""

import pytest

from support.plugin import Space, service
from support.waiting import wait_for

BALANCER = {"type": "LoadBalancer"}
LOCAL = {"externalTrafficPolicy": "Local"}
# The API server hands out the lowest node ports last, so no other Service will have drawn this one.
FIXED_PORTS = [{"name": "http", "port": 80}, {"name": "https", "port": 443, "nodePort": 30003}]


@pytest.fixture(scope="module", autouse=True)
def with_mutating_policies(cluster):
    cluster.restart_api(
        "--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"
    )


def policy(cluster, engine, *flags):
    return cluster.kubectl("doorstep", "policy", "--engine", engine, *flags).stdout


def node_ports(space, name):
    return [port["nodePort"] for port in space.get("service", name)["spec"]["ports"] if "nodePort" in port]


def attempt(space, manifest, *flags):
    return space.cluster.apply(manifest, f"--namespace={space.name}", *flags, check=False)


def lets_node_ports_through(space, **spec):
    probe = service("probe", **BALANCER, **spec)
    return "nodePort" in attempt(space, probe, "--dry-run=server", "--output=json").stdout


@pytest.fixture
def space(cluster, engine):
    """A namespace under the engine's policy, with a LoadBalancer `old` from before it."""
    made = Space(cluster)
    wait_for("no policy to be in effect", lambda: lets_node_ports_through(made))
    made.apply(service("old", **BALANCER))
    cluster.apply(policy(cluster, engine), "--validate=strict")
    wait_for("the policy to take effect", lambda: not lets_node_ports_through(made))
    yield made
    cluster.kubectl("delete", "--filename=-", input=policy(cluster, engine))


def check_that_others_are_left_alone(space):
    before = node_ports(space, "old")
    space.patch("service/old", {"spec": {"selector": {"app": "new"}}})
    space.apply(service("on-purpose", type="NodePort"), service("inside"), service("local", **BALANCER, **LOCAL))
    space.apply(service("turned-local", **BALANCER, allocateLoadBalancerNodePorts=False))
    space.patch("service/turned-local", {"spec": {**LOCAL, "allocateLoadBalancerNodePorts": True}})
    assert node_ports(space, "old") == before
    assert [len(node_ports(space, name)) for name in ["old", "on-purpose", "local", "turned-local"]] == [1, 1, 1, 1]


@pytest.mark.parametrize("engine", ["mutating"])
def test_the_mutating_policy_leaves_node_ports_out(space):
    check_that_others_are_left_alone(space)
    space.apply(service("new", **BALANCER), service("fixed", **BALANCER, ports=FIXED_PORTS))
    space.patch("service/inside", {"spec": BALANCER})
    space.patch("service/new", {"spec": {"allocateLoadBalancerNodePorts": None}})
    assert [node_ports(space, name) for name in ["new", "fixed", "inside"]] == [[], [], []]


@pytest.mark.parametrize("engine", ["validating"])
def test_the_validating_policy_refuses_new_node_ports(space):
    check_that_others_are_left_alone(space)
    closed = {**BALANCER, "allocateLoadBalancerNodePorts": False}
    for refused in [
        service("new", **BALANCER),
        service("fixed", **closed, ports=FIXED_PORTS),
        service("inside", **BALANCER),
        service("old", **BALANCER, ports=FIXED_PORTS),
    ]:
        assert "may not open new node ports" in attempt(space, refused).stderr
    space.apply(service("new", **closed))
    assert node_ports(space, "new") == []


@pytest.mark.parametrize("engine", ["mutating", "validating"])
def test_local_services_are_covered_on_request(space, engine):
    assert lets_node_ports_through(space, **LOCAL)
    space.cluster.apply(policy(space.cluster, engine, "--include-local"), "--validate=strict")
    wait_for("the policy to cover Local", lambda: not lets_node_ports_through(space, **LOCAL))


def test_kyverno_policies_fit_its_schemas(cluster):
    cluster.install_upstream_crds("kyverno")
    for name, kind in [("kyverno", "mutatingpolicy"), ("kyverno-legacy", "clusterpolicy")]:
        for form in ["text", "json"]:
            done = cluster.apply(policy(cluster, name, "-o", form), "--validate=strict", "--dry-run=server")
            assert done.stdout.startswith(kind)
