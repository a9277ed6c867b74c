"""From the two packages to a verified URL with mutual TLS and a login, under a real systemd."""

import json
import shutil

from shipping.files import deb
from shipping.machine import booted
from shipping.traffic import PORT, assert_refused

from support.cluster import Cluster
from support.enrollment import Enrollment
from support.programs import run
from support.waiting import wait_for

HOST = "notes.example.org"
FOLDER = "/var/lib/doorstep-agent"


def test_two_lines_and_the_readmes_three_give_a_verified_url(tmp_path, monkeypatch):
    # The laptop's plugin.
    run("dpkg-deb", "--extract", deb("kubectl-doorstep"), tmp_path / "laptop")
    monkeypatch.setenv("DOORSTEP_BIN_DIR", str(tmp_path / "laptop/usr/bin"))
    with booted(tmp_path) as machine:
        lab, cluster = machine.lab, Cluster(machine.lab)
        traefik, enrollment = cluster.start_traefik(), Enrollment(cluster)
        machine.install()
        machine.install("kubectl-doorstep")
        machine.path("/etc/hosts").write_text(f"{lab.node.ipv4} {HOST}\n")
        shutil.copy(cluster.wildcard.cert, machine.path("/root/wildcard.crt"))

        cluster.apply(enrollment.objects())
        machine.path("/root/token").write_text(enrollment.token())
        print(machine.sh("doorstep join </root/token").stdout)
        flags = f"--upstream {PORT} --public-url https://{HOST} --user ann --start"
        print(machine.sh(f"echo a-long-password | doorstep add notes {flags}").stdout)
        cluster.apply(machine.sh("setpriv --reuid=1000 --regid=1000 --clear-groups doorstep manifests").stdout)
        traefik.wait_status(f"https://{HOST}", 401)
        print(machine.sh("echo a-long-password | doorstep verify --user ann --cacert /root/wildcard.crt").stdout)
        print(machine.sh("doorstep doctor && doorstep status").stdout)
        assert_refused(lab.stranger)
        # A pod on the node passes the allow-list, and gets only a TLS alert.
        with lab.node.connect(lab.pi.ipv4, PORT) as pod:
            pod.sendall(f"GET / HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
            assert not pod.recv(4096).startswith(b"HTTP")

        def may_read(user, name):
            return machine.sh(f"runuser -u {user} -- test -r {FOLDER}/{name}", check=False).returncode == 0

        assert may_read("doorstep", "server.pem") and not may_read("nobody", "server.pem")
        assert may_read("doorstep-agent", "state.json") and not may_read("doorstep", "state.json")
        assert machine.show("UnitFileState", "doorstep-agent") == "enabled"

        def agent():
            return json.loads(machine.sh("doorstep status --json").stdout)["agent"]

        pid = machine.show("MainPID", "doorstep-agent")
        machine.sh(f"kill -KILL {pid}")
        wait_for("a new agent", lambda: agent()["is_healthy"] and machine.show("MainPID", "doorstep-agent") != pid)
        lab.pi.ip(f"addr del {lab.pi.ipv4}/24 dev eth0", "addr add 10.77.0.20/24 dev eth0")
        wait_for("the new address", lambda: traefik.status_within(f"https://{HOST}", 0.3) == 401)

        machine.sh("systemctl stop doorstep-agent && systemctl restart doorstep")
        assert "no agent is running" in agent()["problems"][0]
        traefik.wait_status(f"https://{HOST}", 401)
        machine.sh("dpkg --purge kubectl-doorstep")
        assert machine.sh("find /etc /usr /var /run -name '*doorstep-agent*'").stdout == ""
