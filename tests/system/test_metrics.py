"""A real scrape and the example rules, through Prometheus's own tool."""

import json
import re
import ssl

import pytest
import yaml

from support.certificates import self_signed
from support.programs import CHECKOUT, run
from support.proxy import start_doorstep
from support.site import PORT, SERVER_NAME, assert_shut_out, make_pair

RULES = CHECKOUT / "config/alerts.yml"


def rules():
    return [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]


@pytest.fixture
def scrape(lab):
    """From a proxy with every optional family, after one request."""
    pair = self_signed(lab.pi.home, "pi", "DNS:pi.example.org")
    paired = make_pair(lab.pi.home / "pair")
    (lab.pi.home / "nodes").write_text(lab.node.ipv4)
    (lab.pi.home / "users").write_text("# nobody yet\n")
    settings = f"""
        allow_file = "nodes"
        agent_socket = "stopped.sock"
        metrics_listen = "eth0:9120"
        [apps.plain]
        listen = "eth0:8001"
        upstream = "echo"
        [apps.guarded]
        listen = "eth0:8004"
        upstream = "echo"
        auth.users_file = "users"
        [apps.mutual]
        listen = "eth0:8002"
        upstream = "echo"
        tls = {{ cert = "{pair.cert}", key = "{pair.key}", client_ca = "{pair.cert}" }}
        [apps.paired]
        listen = "eth0:8003"
        upstream = "echo"
        tls = {{ cert = "pair/server.crt", key = "pair/server.key", client_ca = "pair/ca.crt" }}
    """
    lab.pi.wait_listening(start_doorstep(lab.pi, settings), 9120)
    assert lab.node.request(f"http://{lab.pi.ipv4}:8001/").status == 200
    as_traefik = ssl.create_default_context(cafile=paired / "ca.crt")
    as_traefik.load_cert_chain(paired / "client.crt", paired / "client.key")
    assert lab.node.request(f"https://{SERVER_NAME}:8003/", via=lab.pi.ipv4, tls=as_traefik).status == 200
    return lab.node.request(f"http://{lab.pi.ipv4}:9120/metrics").text


def test_promtool_accepts_a_real_scrape(scrape):
    assert 'doorstep_requests_total{app="plain",class="2xx"} 1' in scrape
    checked = run("promtool", "check", "metrics", input=scrape)
    assert checked.stdout + checked.stderr == ""


def test_a_stranger_gets_no_metrics_and_the_log_says_so(lab):
    settings = f"""
        allow = "{lab.node.ipv4}"
        metrics_listen = ["127.0.0.1:{PORT}", "eth0:{PORT}"]
        apps.web = {{ listen = "eth0:8001", upstream = "echo" }}
    """
    proxy = start_doorstep(lab.pi, settings)
    proxy.wait_log(f"/healthz on {lab.pi.ipv4}")
    assert lab.pi.request(f"http://127.0.0.1:{PORT}/healthz").status == 200
    assert_shut_out(lab.stranger, lab.pi.ipv4)
    proxy.wait_log(f"refused {lab.stranger.ipv4} on metrics_listen")


def test_promtool_accepts_the_rules():
    checked = run("promtool", "check", "rules", "--lint-fatal", RULES)
    assert f"SUCCESS: {len(rules())} rules found" in checked.stdout


def test_every_metric_and_label_value_in_a_rule_is_exported(scrape):
    selectors = [found for rule in rules() for found in re.findall(r"(doorstep_\w+)(?:{(.*?)})?", rule["expr"])]
    assert len(selectors) >= len(rules()) - 1
    for name, matchers in selectors:
        samples = "\n".join(re.findall(rf"^{name}[{{ ].*", scrape, re.MULTILINE))
        assert samples, f"{name} is not exported"
        for label, values in re.findall(r'(\w+)=~?"(.*?)"', matchers):
            for value in values.split("|"):
                assert f'{label}="{value}"' in samples, f"{name} has no {label} {value}"


def test_the_rules_fire_on_what_the_proxy_exports(scrape, tmp_path):
    """The scrape, held for two hours: only the stopped agent and the two-day certificate and CA raise an alert."""
    samples = [line.rsplit(" ", 1) for line in scrape.splitlines() if not line.startswith("#")]
    # promtool's clock starts at 0.
    held = [(series, 2 * 86400 if re.search("expiry.*mutual", series) else value) for series, value in samples]
    firing = [
        {"labels": f'{{alertname="{name}"}}', "value": 1}
        for name in ("DoorstepAgentStuck", "DoorstepCertificateExpiring", "DoorstepClientCAExpiring")
    ]
    test = {
        "interval": "1m",
        "input_series": [{"series": series, "values": f"{value}+0x120"} for series, value in held],
        "promql_expr_test": [
            {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "2h", "exp_samples": firing}
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    run("promtool", "test", "rules", tmp_path / "test.yml")


@pytest.mark.parametrize(
    ("series", "alert"),
    [
        ('doorstep_shed_total{app="web",kind="blocked"}', "DoorstepShedding"),
        ('doorstep_shed_total{app="web",kind="idle"}', None),
        ('doorstep_requests_refused_total{app="web",reason="overloaded"}', "DoorstepOverloaded"),
        ('doorstep_requests_refused_total{app="web",reason="auth_unavailable"}', "DoorstepAuthServiceUnavailable"),
        ('doorstep_upstream_errors_total{app="web",reason="tls_certificate"}', "DoorstepAppTlsFailing"),
    ],
)
def test_pressure_raises_an_alert_until_it_ends(tmp_path, series, alert):
    """The counter rises for ten minutes, and then rests."""
    query = 'count by (alertname, app) (ALERTS{alertstate="firing"})'
    firing = [{"labels": f'{{alertname="{alert}",app="web"}}', "value": 1}] if alert else []
    test = {
        "interval": "1m",
        "input_series": [{"series": series, "values": "0+1x10 10+0x20"}],
        "promql_expr_test": [
            {"expr": query, "eval_time": "10m", "exp_samples": firing},
            {"expr": query, "eval_time": "30m", "exp_samples": []},
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    run("promtool", "test", "rules", tmp_path / "test.yml")
