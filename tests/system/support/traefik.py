"""A real Traefik on the node, with a certificate for *.example.org."""

import json
from collections.abc import Mapping
from typing import Any, Self

from support.certificates import Pair, self_signed
from support.network import Lab, Response

API = "127.0.0.1:8080"


class Traefik:
    """Its entry points are `web` on port 80 and `websecure` on 443. Flags can add more."""

    def __init__(self, lab: Lab, wildcard: Pair, *flags: str, env: Mapping[str, str] | None = None) -> None:
        self.lab = lab
        self.wildcard = wildcard
        self.tls = wildcard.trusting_context()
        self.process = lab.node.start(
            "traefik",
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            "--entrypoints.web.address=:80",
            "--entrypoints.websecure.address=:443",
            f"--entrypoints.traefik.address={API}",
            "--api.insecure",
            "--log.level=INFO",
            "--log.nocolor",
            "--providers.providersthrottleduration=100ms",
            *flags,
            env=env,
        )
        # The certificate comes from the provider, so a verified handshake shows that the provider has loaded.
        self.process.wait_for("Traefik to serve its certificate", lambda: self.request("https://up.example.org/"))

    @classmethod
    def from_file(cls, lab: Lab, dynamic: Mapping[str, Any], *flags: str) -> Self:
        """Starts Traefik on a dynamic configuration, such as {"http": {"routers": ..., "services": ...}}."""
        wildcard = self_signed(lab.node.home, "wildcard", "DNS:*.example.org")
        store = {"default": {"defaultCertificate": {"certFile": str(wildcard.cert), "keyFile": str(wildcard.key)}}}
        path = lab.node.home / "dynamic.yaml"
        path.write_text(json.dumps({**dynamic, "tls": {**dynamic.get("tls", {}), "stores": store}}))
        traefik = cls(lab, wildcard, f"--providers.file.filename={path}", *flags)
        for protocol in ("http", "tcp"):
            for name in dynamic.get(protocol, {}).get("routers", {}):
                router = traefik.api(f"{protocol}/routers/{name}@file")
                assert router.get("status") == "enabled", router
        return traefik

    @classmethod
    def by_host(cls, lab: Lab, backends: Mapping[str, str]) -> Self:
        """Routes https://NAME.example.org to each name's HOST:PORT."""
        routers = {
            name: {"rule": f"Host(`{name}.example.org`)", "entryPoints": ["websecure"], "service": name, "tls": {}}
            for name in backends
        }
        services = {name: {"loadBalancer": {"servers": [{"url": f"http://{at}"}]}} for name, at in backends.items()}
        return cls.from_file(lab, {"http": {"routers": routers, "services": services}})

    def api(self, path: str) -> Any:
        """Asks Traefik's API, for example for "http/routers" or "rawdata"."""
        return self.lab.node.request(f"http://{API}/api/{path}").json()

    def request(self, url: str, **options: Any) -> Response:
        """A browser's request: from the stranger, who may visit Traefik but not the Pi."""
        return self.lab.stranger.request(url, **{"via": self.lab.node.ipv4, "tls": self.tls, **options})

    def status_within(self, url: str, seconds: float) -> int:
        """For when the Pi's address has just changed: a request that went to the old one would hang."""
        with self.lab.stranger.open(url, self.lab.node.ipv4, self.tls) as connection:
            connection.settimeout(seconds)
            connection.sendall(f"GET / HTTP/1.1\r\nHost: {url.removeprefix('https://')}\r\n\r\n".encode())
            return int(connection.recv(12)[9:] or 0)

    def wait_status(self, url: str, status: int = 200, **options: Any) -> Response:
        """Repeats the request until a new route has taken effect."""

        def attempt() -> Response | None:
            response = self.request(url, **options)
            return response if response.status == status else None

        return self.process.wait_for(f"status {status} from {url}", attempt)
