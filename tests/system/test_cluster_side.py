"""Faults in the cluster's half of a route, which `status`, `doctor` and the alerts must notice from the Pi."""

import json
import re
import shutil
import time

import pytest

from support.programs import CHECKOUT, run
from support.proxy import start_doorstep, write_settings
from support.site import PORT, SERVER_NAME, URL, make_pair, route_http, server_tls_keys, settings, tls_keys
from support.waiting import wait_for

OLD, NEW = "10.77.0.2", "10.77.0.20"
APPLY_SLICE = "| kubectl apply -l kubernetes.io/service-name -f -"


class Pi:
    """doorstep, and the three ways to ask it how it is."""

    def __init__(self, lab, *lines, listen=f"eth0:{PORT}"):
        self.lab = lab
        top = 'control_socket = "control.sock"\nmetrics_listen = "127.0.0.1:9120"\n'
        self.file = write_settings(lab.pi, top + settings(lab, *lines, upstream="echo", listen=listen))
        self.start()

    def start(self):
        self.proxy = start_doorstep(self.lab.pi, self.file)
        self.proxy.wait_for("the control socket", lambda: self.ask("health").returncode == 0)

    def ask(self, *command):
        return self.lab.pi.run("doorstep", *command, "--config", self.file, check=False)

    def status(self):
        return self.ask("status").stdout

    def doctor(self, check):
        lines = json.loads(self.ask("doctor", "--json").stdout)["checks"]
        [line] = [line for line in lines if line["id"] == check]
        return " ".join([f"{line['result']}:", line["message"], *line["remedy"]])

    def assert_alerts(self, *names):
        """These fire, and no others, if the metrics stay as they are for two hours."""
        scrape = self.lab.pi.request("http://127.0.0.1:9120/metrics").text
        samples = [line.rsplit(" ", 1) for line in scrape.splitlines() if not line.startswith("#")]
        # promtool's clock starts at 0.
        held = [(series, int(float(value) - time.time()) if "expiry" in series else value) for series, value in samples]
        firing = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names]
        query = 'max by (alertname) (ALERTS{alertstate="firing"})'
        test = {
            "interval": "1m",
            "input_series": [{"series": series, "values": f"{value}+0x120"} for series, value in held],
            "promql_expr_test": [{"expr": query, "eval_time": "2h", "exp_samples": firing}],
        }
        path = self.lab.pi.home / "rules-test.yml"
        path.write_text(json.dumps({"rule_files": [str(CHECKOUT / "config/alerts.yml")], "tests": [test]}))
        run("promtool", "test", "rules", path)


def change_address(lab):
    lab.pi.ip(f"addr del {OLD}/24 dev eth0", f"addr add {NEW}/24 dev eth0")


def visit(host, address):
    assert wait_for(address, lambda: host.request(f"http://{address}:{PORT}/")).status == 200


@pytest.mark.parametrize("listen", ["eth0", "0.0.0.0"])
def test_a_changed_address_is_reported_until_a_peer_arrives_at_the_new_one(lab, listen):
    pi = Pi(lab, 'allow = "10.77.0.0/27"', listen=f"{listen}:{PORT}")
    assert pi.doctor("cluster_address").startswith("unchecked: no peer has arrived")
    assert route_http(lab).request(URL).status == 200
    assert pi.doctor("cluster_address").startswith(f"ok: a peer last arrived at {OLD},")

    change_address(lab)
    # Neither a trial on the Pi itself nor a reload shows that the cluster has followed.
    visit(lab.pi, NEW)
    assert pi.ask("reload").returncode == 0
    complaint = f"peers last arrived at {OLD}, which this machine no longer has"
    assert complaint in pi.status()
    assert pi.doctor("cluster_address").startswith(f"fault: {complaint}")
    pi.assert_alerts("DoorstepAddressChanged")

    visit(lab.node, NEW)
    assert OLD + "," not in pi.status()
    assert pi.doctor("cluster_address").startswith(f"ok: a peer last arrived at {NEW},")
    pi.assert_alerts()


def test_a_change_before_any_visit_is_a_risk(lab):
    pi = Pi(lab)
    change_address(lab)
    pi.proxy.wait_log("moved from")
    assert f"address has changed from {OLD}," in pi.status()
    finding = pi.doctor("cluster_address")
    assert finding.startswith("risk:") and f"The Pi now has {NEW}" in finding and APPLY_SLICE in finding


def test_cluster_address_finds_a_change_that_came_with_a_reboot(lab):
    pi = Pi(lab, f'cluster.address = "{OLD}"')
    assert pi.doctor("cluster_address").startswith("unchecked:")
    visit(lab.node, OLD)
    assert pi.doctor("cluster_address").startswith("ok:")
    assert pi.proxy.stop() == 0
    change_address(lab)
    complaint = f"cluster.address is {OLD}, which this machine does not have"
    finding = pi.doctor("cluster_address")
    assert finding.startswith(f"fault: {complaint}") and APPLY_SLICE in finding
    pi.start()
    assert complaint in pi.status()
    pi.assert_alerts("DoorstepAddressChanged")

    visit(lab.node, NEW)
    finding = pi.doctor("cluster_address")
    assert finding.startswith("risk:") and f'cluster.address = "{NEW}"' in finding
    pi.file.write_text(pi.file.read_text().replace(f'"{OLD}"', f'"{NEW}"'))
    assert pi.ask("reload").returncode == 0
    pi.assert_alerts()


def test_a_corrected_address_is_a_risk_until_the_cluster_calls_it(lab):
    pi = Pi(lab, f'cluster.address = "{OLD}"')
    visit(lab.node, OLD)
    change_address(lab)
    pi.file.write_text(pi.file.read_text().replace(f'"{OLD}"', f'"{NEW}"'))
    assert pi.ask("reload").returncode == 0
    finding = pi.doctor("cluster_address")
    assert finding.startswith("risk:") and APPLY_SLICE in finding and "--app" not in finding
    visit(lab.node, NEW)
    assert pi.doctor("cluster_address").startswith("ok:")


def expired_copy(pair, name):
    """The same certificate, signed again with an end in the past."""
    path = pair / f"expired-{name}.crt"
    signer = ["-CA", pair / "ca.crt", "-CAkey", pair / "ca.key"]
    x509 = ["openssl", "x509", "-copy_extensions", "copy"]
    request = run(*x509, "-in", pair / f"{name}.crt", "-x509toreq", "-key", pair / f"{name}.key").stdout
    run(*x509, "-req", *signer, "-days", -1, "-out", path, input=request)
    return path


@pytest.mark.parametrize("expired", ["client", "server"])
def test_an_expired_certificate_is_a_fault_after_a_restart(lab, tmp_path, expired):
    pair = make_pair(tmp_path / "pair")
    certs = {name: pair / f"{name}.crt" for name in ("client", "server")} | {expired: expired_copy(pair, expired)}
    tls = tls_keys(cert=certs["server"], key=pair / "server.key", client_ca=pair / "ca.crt")
    pi = Pi(lab, f'public_url = "{URL}"', 'login = "none"', tls)
    certificates = [{"certFile": str(certs["client"]), "keyFile": str(pair / "client.key")}]
    transport = {"serverName": SERVER_NAME, "rootCAs": [str(pair / "ca.crt")], "certificates": certificates}
    traefik = route_http(lab, f"https://{OLD}:{PORT}", transport)
    assert traefik.request(URL).status >= 500
    assert pi.doctor("client_certificate").startswith("fault: every TLS handshake since the start has failed")
    verified = pi.ask("verify", "--via", lab.node.ipv4, "--cacert", traefik.wildcard.cert)
    assert verified.returncode == 1 and ("the Pi's certificate expired" in verified.stdout) == (expired == "server")


def test_cluster_address_must_be_one_that_the_app_listens_on(lab):
    lab.pi.ip("link add wlan0 up type bridge", "addr add 10.78.0.2/24 dev wlan0")
    assert "is not on it" in Pi(lab, 'cluster.address = "10.78.0.2"').doctor("cluster_address")


@pytest.mark.parametrize("shared", [False, True], ids=["alone", "shared"])
def test_half_a_renewal_shows_that_traefik_has_a_day_left(lab, tmp_path, shared):
    pair, old = tmp_path / "pair", tmp_path / "old"
    run("doorstep", "pair", "--out", pair, "--days", 1)
    shutil.copytree(pair, old)
    run("doorstep", "pair", "--out", pair, "--renew")
    tls = [server_tls_keys(pair), tls_keys(client_ca=pair / "ca.crt")]
    sibling = ["[apps.other]", f'listen = "eth0:{PORT}"', 'upstream = "echo"', f'public_url = "{URL}/other"', *tls]
    pi = Pi(lab, f'public_url = "{URL}"', *tls, *(sibling if shared else []))

    def visit_with(files):
        certificates = [{"certFile": str(files / "client.crt"), "keyFile": str(files / "client.key")}]
        transport = {"serverName": SERVER_NAME, "rootCAs": [str(pair / "ca.crt")], "certificates": certificates}
        traefik = route_http(lab, f"https://{OLD}:{PORT}", transport)
        traefik.wait_status(URL)
        traefik.process.kill()

    assert pi.doctor("client_certificate").startswith("unchecked:")
    visit_with(old)
    assert re.search(r"certificate +expires in 7(29|30) days.*client cert +expires in 2[34] h", pi.status(), re.DOTALL)
    assert pi.doctor("client_certificate").startswith(f"risk: the certificate that {lab.node.ipv4} showed")
    pi.assert_alerts("DoorstepClientCertificateExpiring")
    pi.proxy.wait_log("renew Traefik's Secret")

    visit_with(pair)
    assert re.search(r"client cert +expires in 7(29|30) days", pi.status())
    assert pi.doctor("client_certificate").startswith("ok:")
    pi.assert_alerts()
