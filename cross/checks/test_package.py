"""Installing, upgrading and removing, under a real systemd."""

import base64
import re

import pytest
from shipping.files import deb, tarball
from shipping.machine import SETTINGS, booted
from shipping.traffic import PORT, Load, assert_refused, assert_served

from support.certificates import self_signed
from support.waiting import wait_for


@pytest.fixture
def machine(tmp_path):
    with booted(tmp_path) as machine:
        yield machine


def upgrade(machine):
    """Installs the same files as a later version, whose packaged settings differ."""
    return machine.sh(f"""
        dpkg-deb --raw-extract /mnt/dist/{deb("doorstep").name} /root/next
        sed -i 's/^Version: .*/&+next/' /root/next/DEBIAN/control
        echo '# A new remark.' >>/root/next{SETTINGS}
        dpkg-deb -Znone --build /root/next /root/next.deb
        dpkg --install --force-confdef /root/next.deb
    """)


def test_a_fresh_install_exposes_nothing(machine):
    machine.install()
    machine.install("kubectl-doorstep")
    for unit in ("doorstep", "doorstep-agent", "doorstep-nodes"):
        assert (machine.show("ActiveState", unit), machine.show("UnitFileState", unit)) == ("inactive", "disabled")
        assert machine.sh(f"systemd-analyze verify --man=no {unit}.service").stderr == ""
    assert machine.sh("systemctl start doorstep", check=False).returncode != 0
    assert machine.show("ActiveState") == "failed"
    assert machine.lab.pi.listeners() == {f"127.0.0.1:{PORT}"}


def test_following_the_packaged_settings_gives_a_running_service(machine):
    machine.install()
    settings, lab = machine.path(SETTINGS), machine.lab
    text = re.sub(r"(?m)^#(?=[a-z[])", "", settings.read_text(), count=5)
    settings.write_text(text.replace("192.0.2.0/28", lab.node.ipv4))
    machine.sh("doorstep check && systemctl enable --now doorstep && doorstep health")
    assert_served(lab.node, host="dashboard.example.org")
    assert_refused(lab.stranger)
    assert machine.sh(f"stat --format %U /proc/{machine.show('MainPID')}").stdout == "doorstep\n"


def test_an_upgrade_keeps_the_settings_and_fails_no_request(machine):
    machine.install()
    machine.start()
    settings, old = machine.path(SETTINGS).read_text(), machine.show("MainPID")
    load = Load(machine.lab.node)
    with load.running():
        load.wait_for_more(100)
        upgrade(machine)
        machine.wait_for_successor(old)
        load.wait_for_more(100)
    assert load.failures == []
    assert machine.path(SETTINGS).read_text() == settings
    assert machine.show("UnitFileState") == "enabled"


def test_an_upgrade_does_not_stop_a_service_that_could_not_start_again(machine):
    machine.install()
    machine.start()
    old = machine.show("MainPID")
    machine.configure(upstream="nonsense")
    assert "The old doorstep is still running" in upgrade(machine).stderr
    assert machine.show("MainPID") == old
    assert_served(machine.lab.node)


def test_remove_keeps_the_settings_and_purge_leaves_nothing(machine):
    machine.install()
    machine.start()
    machine.sh("dpkg --remove doorstep")
    assert machine.lab.pi.listeners() == {f"127.0.0.1:{PORT}"}
    assert machine.path(SETTINGS).exists()
    machine.sh("dpkg --purge doorstep")
    assert machine.sh("find /etc /usr /var /run -name '*doorstep*'").stdout == ""


def test_purge_keeps_keys(machine):
    machine.install()
    key = machine.path("/etc/doorstep/tls/server.key")
    key.write_text("mine")
    machine.sh("dpkg --purge doorstep")
    assert key.read_text() == "mine"
    assert not machine.path(SETTINGS).exists()


def test_the_tarball_installs_and_upgrades_without_dpkg(machine):
    machine.sh(f"tar --extract --strip-components=1 --directory /root --file /mnt/dist/{tarball('doorstep').name}")
    machine.sh("cd /root && systemd/install doorstep")
    assert machine.show("ActiveState") == "inactive"
    machine.start()
    old = machine.show("MainPID")
    machine.sh("/root/systemd/install /root/doorstep")
    machine.wait_for_successor(old)
    machine.sh("systemctl reload doorstep")
    assert_served(machine.lab.node)


STAND_IN_CLUSTER = """
import json, sys, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
node = {"metadata": {"name": "n"}, "status": {"addresses": [{"type": "InternalIP", "address": sys.argv[1]}]}}
class Nodes(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        if "watch=true" in self.path:
            threading.Event().wait()
        self.wfile.write(json.dumps({"metadata": {"resourceVersion": "1"}, "items": [node]}).encode())
ThreadingHTTPServer(("127.0.0.1", 6443), Nodes).serve_forever()
"""
KUBECONFIG = """
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "http://127.0.0.1:6443", certificate-authority-data: %s}}]
users: [{name: lab, user: {}}]
"""


def test_the_nodes_unit_feeds_the_proxy_and_purges(machine, tmp_path):
    stranger = machine.lab.stranger
    machine.install()
    machine.install("kubectl-doorstep")
    machine.start('allow_file = "/var/lib/doorstep-nodes/nodes.allow"')
    assert_refused(stranger)

    machine.lab.pi.serve(6443, "/usr/bin/python3", "-c", STAND_IN_CLUSTER, stranger.ipv4)
    authority = base64.b64encode(self_signed(tmp_path, "cluster", "DNS:cluster").cert.read_bytes()).decode()
    machine.path("/etc/doorstep-nodes/kubeconfig").write_text(KUBECONFIG % authority)
    machine.sh("systemctl enable --now doorstep-nodes")
    wait_for("the new node to be served", lambda: stranger.request(f"http://{machine.lab.pi.ipv4}:{PORT}/"))

    machine.sh("rm /etc/doorstep-nodes/kubeconfig && dpkg --purge kubectl-doorstep")
    assert machine.sh("find /etc /usr /var /run -name '*doorstep-nodes*'").stdout == ""
