"""The static programs on a host whose nsswitch.conf names a module that they must never load."""

import json
import signal

import pytest
from shipping.files import tarball
from shipping.traffic import APP, PORT, assert_served, lab_with_app

from support.programs import run

TRAP = "__attribute__((constructor)) static void trap(void) { __builtin_trap(); }"
ETC = {
    "nsswitch.conf": "hosts: trap files dns\npasswd: trap files\n",
    "hosts": "127.0.0.1 listed.test\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
    "passwd": "root:x:0:0::/nonexistent:/bin/sh\n",
}
each_name = pytest.mark.parametrize("name", ["listed.test", "dns.test"])


@pytest.fixture
def lab(tmp_path):
    with lab_with_app(tmp_path) as lab:
        yield lab


@pytest.fixture
def name_server(lab):
    lab.pi.start("/usr/bin/python3", APP.with_name("name_server.py")).wait_log("ready")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for program in ("doorstep", "kubectl-doorstep"):
        run("tar", "--extract", "--strip-components=1", "--file", tarball(program), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def trapped(tmp_path_factory):
    """A command's prefix. It gives the command an /etc of its own, and a module that kills whatever loads it."""
    etc = tmp_path_factory.mktemp("etc")
    for name, text in ETC.items():
        (etc / name).write_text(text)
    run("gcc", "-shared", "-fPIC", "-nostdlib", "-o", etc / "libnss_trap.so.2", "-xc", "-", input=TRAP)
    script = 'mount --bind "$0" /etc; ulimit -c 0; unset HOME; export LD_LIBRARY_PATH=/etc; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, etc]


def list_nodes(lab, trapped, programs, name):
    kubeconfig = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": f"http://{name}:{PORT}"}}],
    }
    path = lab.pi.home / "kubeconfig"
    path.write_text(json.dumps(kubeconfig))
    return lab.pi.run(*trapped, programs / "kubectl-doorstep", "nodes", "--kubeconfig", path, check=False)


@pytest.mark.parametrize(("database", "key"), [("hosts", "listed.test"), ("passwd", "root")])
def test_the_trap_kills_a_program_that_obeys_nsswitch(lab, trapped, database, key):
    assert lab.pi.run(*trapped, "getent", database, key, check=False).returncode == -signal.SIGILL


@each_name
def test_the_proxy_resolves(lab, name_server, trapped, programs, name):
    flags = f"--listen {lab.pi.ipv4}:{PORT} --upstream {name}:{PORT} --allow {lab.node.ipv4} --allow-remote-upstream"
    proxy = lab.pi.serve(PORT, *trapped, programs / "doorstep", "run", *flags.split())
    assert_served(lab.node)
    assert proxy.stop() == 0


@each_name
def test_the_plugin_resolves(lab, name_server, trapped, programs, name):
    done = list_nodes(lab, trapped, programs, name)
    assert done.returncode == 1 and "did not answer like a Kubernetes API server" in done.stderr, done


def test_a_name_that_does_not_resolve_gets_advice(lab, trapped, programs):
    done = list_nodes(lab, trapped, programs, "pi.local")
    assert done.returncode == 1 and "only /etc/hosts and DNS" in done.stderr, done


def test_the_plugin_looks_for_a_home_folder_without_home(lab, trapped, programs):
    done = lab.pi.run(*trapped, programs / "kubectl-doorstep", "nodes", check=False)
    assert done.returncode == 2 and "found no kubeconfig" in done.stderr, done
