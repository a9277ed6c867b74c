"""What doctor finds only on a real network, with real servers, under a wrong clock, or as another user."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from support.certificates import self_signed
from support.programs import program

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def flags(lab, upstream="127.0.0.1:8000", listen="eth0:8000"):
    socket = lab.pi.home / "control.sock"
    return [f"--listen={listen}", f"--upstream={upstream}", f"--allow={lab.node.ipv4}", f"--control-socket={socket}"]


def doctor(lab, *arguments, runner=("doorstep",), **options):
    """Each check's result, message and remedy, as one text."""
    done = lab.pi.run(*runner, "doctor", "--json", *arguments, check=False, **options)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    lines = json.loads(done.stdout)["checks"]
    return {line["id"]: " ".join([f"{line['result']}:", line["message"], *line["remedy"]]) for line in lines}


def web_server(lab, address):
    return lab.pi.serve(8000, "python3", "-m", "http.server", "--bind", address, 8000)


@pytest.fixture
def public_folder():
    """One that any user can enter, with a copy of the binary."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        shutil.copy(program("doorstep"), name)
        yield Path(name)


def test_the_proxy_on_the_apps_own_port_is_not_taken_for_the_app(lab):
    app = web_server(lab, "127.0.0.1")
    lab.pi.start("doorstep", "run", *flags(lab)).wait_log("listening on")
    with lab.stranger.connect(lab.pi.ipv4, 8000) as refused:
        assert refused.recv(1) == b""
    report = doctor(lab, *flags(lab))
    assert report["loopback_only"].startswith("ok:")
    assert report["listen_address"] == f"ok: doorstep listens on {lab.pi.ipv4}:8000"
    assert f"--allow {lab.node.ipv4},{lab.stranger.ipv4}" in report["refused_peers"]
    app.stop()
    assert doctor(lab, *flags(lab))["upstream_up"].startswith("fault: cannot connect to 127.0.0.1:8000")


def test_an_app_on_the_lan_address_alone(lab):
    app = web_server(lab, lab.pi.ipv4)
    report = doctor(lab, *flags(lab))
    assert report["listen_address"].startswith(f"fault: {lab.pi.ipv4}:8000 is taken by python3 (pid {app.pid})")
    assert "make it listen on 127.0.0.1:8000" in report["upstream_up"]


def test_an_app_on_every_address_of_both_families(lab):
    web_server(lab, "::")
    assert doctor(lab, *flags(lab))["loopback_only"].startswith("risk: the app listens on [::]:8000")


def test_an_interface_without_the_allow_lists_family(lab):
    lab.pi.ip(f"addr del {lab.pi.ipv4}/24 dev eth0")
    assert doctor(lab, *flags(lab, "echo"))["listen_address"].startswith("fault: eth0 has no address of a family")


def test_a_real_tls_server(lab):
    pair = self_signed(lab.pi.home, "app", "DNS:localhost")
    lab.pi.serve(
        8000, "socat", f"OPENSSL-LISTEN:8000,bind=127.0.0.1,fork,verify=0,cert={pair.cert},key={pair.key}", "PIPE"
    )
    assert doctor(lab, *flags(lab))["upstream_protocol"].startswith("fault: the app speaks TLS")


def test_redis_passes_in_tcp_mode_and_is_not_alarmed(lab):
    redis = lab.pi.serve(8000, "redis-server", "--port", 8000, "--bind", "127.0.0.1", "--save", "")
    assert doctor(lab, *flags(lab), "--mode=tcp")["tcp_mode"].startswith("ok:")
    assert "ATTACK" not in redis.log


def test_a_tcp_app_that_never_answers_does_not_hold_up_the_report(lab):
    lab.pi.serve(8000, "socat", "-u", "TCP-LISTEN:8000,bind=127.0.0.1,fork", "OPEN:/dev/null")
    report = doctor(lab, *flags(lab), "--mode=tcp")
    assert report["tcp_mode"].startswith("unchecked: the app did not respond to a GET in time")
    assert report["anonymous_access"].startswith("unchecked:")


def test_a_forwarded_port_does_not_vouch_for_the_apps_other_ports(lab):
    web_server(lab, "0.0.0.0")
    lab.pi.serve(8001, "socat", "TCP-LISTEN:8001,bind=127.0.0.1,fork", "TCP:127.0.0.1:8000")
    report = doctor(lab, *flags(lab, "127.0.0.1:8001", "eth0:8001"))
    assert report["loopback_only"].startswith("unchecked: this port is on loopback only, but socat hides")


def test_a_clock_that_was_never_set(lab):
    report = doctor(lab, *flags(lab, "echo"), runner=("faketime", "1970-01-02", program("doorstep")))
    assert report["clock"].startswith("fault: reads 1970-01-0")


def test_what_another_user_cannot_see_is_said_and_not_passed(lab, public_folder):
    pair = self_signed(public_folder, "pi", "DNS:pi.example.org")
    settings = [*flags(lab), f"--tls-cert={pair.cert}", f"--tls-key={pair.key}"]
    web_server(lab, "127.0.0.1")
    lab.pi.start("doorstep", "run", *settings).wait_log("listening on")
    options = {"runner": [*AS_NOBODY, public_folder / "doorstep"], "cwd": public_folder}
    report = doctor(lab, *settings, **options)
    for check in ("proxy_running", "listen_address", "loopback_only", "client_addresses", "refused_peers"):
        assert report[check].startswith("unchecked:") and "sudo" in report[check], report
    assert report["tls_files"].startswith(f"fault: cannot read {pair.key}")
    assert report["anonymous_access"].startswith("risk:")

    private = public_folder / "app.sock"
    lab.pi.start("socat", f"UNIX-LISTEN:{private},mode=600,fork", "PIPE").wait_for("its socket", private.exists)
    assert doctor(lab, *flags(lab, f"unix:{private}"), **options)["upstream_up"].startswith("unchecked:")
