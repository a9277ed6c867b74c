"""An https:// upstream against OpenSSL's server, with curl as the judge of a pin."""

import re

import pytest

from support.certificates import Pair, self_signed
from support.programs import run
from support.proxy import write_settings
from support.site import PORT, publish, settings

APP = f"https://127.0.0.1:{PORT}"


def serve(lab, pair, *flags):
    """Its page describes the TLS session."""
    files = ["-cert", pair.cert, "-key", pair.key]
    lab.pi.serve(PORT, "openssl", "s_server", "-www", "-accept", f"127.0.0.1:{PORT}", *files, *flags)


def visit(lab):
    return lab.node.request(f"http://{lab.pi.ipv4}:{PORT}/")


def version_1_certificate(folder):
    """With an RSA key and no extensions, as old set-up scripts make it."""
    pair = Pair(folder / "old.crt", folder / "old.key")
    request = run("openssl", "req", "-new", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=old", "-keyout", pair.key)
    run("openssl", "x509", "-req", "-signkey", pair.key, "-out", pair.cert, input=request.stdout)
    return pair


@pytest.mark.parametrize("flags", [["-tls1_3"], ["-tls1_2"], ["-tls1_2", "-no_ticket"]], ids=" ".join)
def test_the_pin_from_doctor_suits_curl_and_the_proxy_and_sessions_are_resumed(lab, flags):
    serve(lab, version_1_certificate(lab.pi.home), *flags)
    report = lab.pi.run("doorstep", "doctor", "--config", write_settings(lab.pi, settings(lab)), check=False).stdout
    assert f'upstream = "{APP}"' in report, report
    line = re.search(r'upstream_tls.pin = "(.*)"', report)
    lab.pi.run("curl", "--silent", "--insecure", "--pinnedpubkey", line[1], APP)

    publish(lab, line[0], upstream=APP)
    sessions = [re.search(r"^(New|Reused), TLS", visit(lab).text, re.MULTILINE)[1] for _ in range(3)]
    assert sessions == ["New", "Reused", "Reused"]


@pytest.mark.parametrize(("name", "status"), [("app.internal", 200), ("other.internal", 502)])
def test_a_self_signed_certificate_serves_as_its_own_ca(lab, name, status):
    pair = self_signed(lab.pi.home, "app", "DNS:app.internal")
    serve(lab, pair)
    publish(lab, f'upstream_tls = {{ ca = "{pair.cert}", server_name = "{name}" }}', upstream=APP)
    assert visit(lab).status == status


def p521_certificate(folder, *signing):
    pair = Pair(folder / "p521.crt", folder / "p521.key")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-521", "-nodes", "-keyout", pair.key]
    run("openssl", "req", "-x509", *key, "-subj", "/CN=app", "-out", pair.cert, *signing)
    return pair


def test_any_certificate_includes_a_p521_key(lab):
    serve(lab, p521_certificate(lab.pi.home))
    publish(lab, "", upstream=APP)
    assert visit(lab).status == 200


def doctor_says(lab, keys=""):
    config = write_settings(lab.pi, settings(lab, keys, upstream=APP))
    return " ".join(lab.pi.run("doorstep", "doctor", "--config", config, check=False).stdout.split())


def test_a_cipher_that_doorstep_lacks_is_explained(lab):
    serve(lab, version_1_certificate(lab.pi.home), "-tls1_2", "-cipher", "AES128-SHA")
    assert "a cipher or signature that doorstep lacks; doorstep offers ECDHE" in doctor_says(lab)


def test_a_signature_that_doorstep_cannot_check_is_named(lab):
    ca, pair = p521_certificate(lab.pi.home), Pair(lab.pi.home / "app.crt", lab.pi.home / "app.key")
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", pair.key, "-subj", "/CN=leaf"]
    request = run("openssl", "req", "-new", *key, "-addext", "subjectAltName=IP:127.0.0.1")
    signing = ["-CA", ca.cert, "-CAkey", ca.key, "-sha512", "-copy_extensions", "copy"]
    run("openssl", "x509", "-req", *signing, "-out", pair.cert, input=request.stdout)
    serve(lab, pair)
    report = doctor_says(lab, f'upstream_tls.ca = "{ca.cert}"')
    assert "its certificate is signed with ecdsa-with-SHA512, which doorstep cannot check" in report, report
