"""HTTP/2 from real clients: grpcurl to etcd, and h2load."""

import json
import re
from pathlib import Path

import pytest

from support.site import HOST, PORT, SERVER_NAME, make_pair, publish, route_http, server_tls_keys, start_mirror

H2C = f"h2c://127.0.0.1:{PORT}"


@pytest.fixture(params=["prior-knowledge", "alpn", "traefik"])
def grpcurl(request, lab, tmp_path):
    """Makes the command line of one call to etcd, by one of three ways in."""
    url = f"http://127.0.0.1:{PORT}"
    lab.pi.serve(PORT, "etcd", "--data-dir=etcd", f"--listen-client-urls={url}", f"--advertise-client-urls={url}")
    target = f"{lab.pi.ipv4}:{PORT}"
    if request.param == "alpn":
        pair = make_pair(tmp_path / "pair")
        publish(lab, server_tls_keys(pair), upstream=H2C)
        way = ["-cacert", pair / "ca.crt", "-authority", SERVER_NAME, target]
    elif request.param == "traefik":
        publish(lab, f'public_url = "https://{HOST}"', upstream=H2C)
        traefik = route_http(lab, f"h2c://{target}")
        way = ["-cacert", traefik.wildcard.cert, "-authority", HOST, f"{lab.node.ipv4}:443"]
    else:
        publish(lab, upstream=H2C)
        way = ["-plaintext", target]
    schema = ["-import-path", Path(__file__).parent, "-proto", "etcd.proto"]

    def command(method, *messages):
        return ["grpcurl", *schema, "-d", "".join(map(json.dumps, messages)), *way, f"etcdserverpb.{method}"]

    return command


def test_grpc_calls_of_every_kind(lab, grpcurl):
    large = "x" * 100_000  # More than HTTP/2's first window.
    lab.node.run(*grpcurl("KV/Put", {"key": "a", "value": large}))
    assert json.loads(lab.node.run(*grpcurl("KV/Range", {"key": "a"})).stdout) == {"kvs": [{"value": large}]}

    # An error travels in the trailers.
    failed = lab.node.run(*grpcurl("KV/Put", {"key": ""}), check=False)
    assert "InvalidArgument" in failed.stderr
    assert "key is not provided" in failed.stderr

    renewals = lab.node.run(*grpcurl("Lease/LeaseKeepAlive", {"id": 7}, {"id": 8}, {"id": 9})).stdout
    assert re.findall(r'"id": "(\d)"', renewals) == ["7", "8", "9"]

    watch = lab.node.start(*grpcurl("Watch/Watch", {"create_request": {"key": "b"}}))
    watch.wait_log('"created": true')
    for value in ("first", "second"):
        lab.node.run(*grpcurl("KV/Put", {"key": "b", "value": value}))
        watch.wait_log(f'"value": "{value}"')
    assert watch.running


@pytest.mark.parametrize(("scheme", "protocol"), [("http", "h2c"), ("https", "h2")])
def test_h2load_meets_no_error(lab, tmp_path, scheme, protocol):
    start_mirror(lab)
    publish(lab, server_tls_keys(make_pair(tmp_path / "pair")) if scheme == "https" else "")
    load = ["--npn-list=h2", "--requests=3000", "--clients=4", "--max-concurrent-streams=16"]
    report = lab.node.run("h2load", *load, f"{scheme}://{lab.pi.ipv4}:{PORT}/").stdout
    assert f"Application protocol: {protocol}\n" in report
    assert "3000 succeeded, 0 failed, 0 errored, 0 timeout" in report
    assert "status codes: 3000 2xx" in report
