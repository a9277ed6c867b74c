"""One Traefik with three ways to the mock app: straight, through doorstep, and through doorstep over TLS."""

import socket
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from differential.app import App
from differential.case import APP_PORT, TRANSLATED_HOST, Case, Parts
from differential.visitor import Visitor
from support.network import Lab
from support.proxy import start_doorstep
from support.site import HOST, SERVER_NAME, make_pair, server_tls_keys
from support.traefik import Traefik

HOPS = ("plain", "tls")
ENTRY_PORTS = {"straight": 8441, "plain": 8442, "tls": 8443}
"""The entry point picks the way, so that the request is the same on all three."""
VISITORS = ("10.77.0.3", "10.77.0.4")
TIMEOUT = 20.0

Results = dict[str, list[Parts]]
"""For each way, the parts of each exchange of a case."""


class Ways:
    def __init__(self, lab: Lab, app: App) -> None:
        self.lab = lab
        self.app = app
        lab.node.ip("addr add fe80::1/64 dev eth0 nodad")
        lab.stranger.ip("addr add fe80::3/64 dev eth0 nodad", f"addr add {VISITORS[1]}/24 dev eth0")
        pair = make_pair(lab.folder / "pair")
        settings = [f'allow = "{lab.node.ipv4}"']
        http: dict[str, Any] = {
            "routers": {},
            "services": {},
            "serversTransports": {"hop": {"serverName": SERVER_NAME, "rootCAs": [str(pair / "ca.crt")]}},
        }

        def route(name: str, way: str, rule: str, url: str) -> None:
            http["routers"][name] = {"rule": rule, "entryPoints": [way], "service": name, "tls": {}}
            http["services"][name] = {"loadBalancer": {"servers": [{"url": url}], "serversTransport": "hop"}}

        any_host = "HostRegexp(`.`)"
        route("straight", "straight", any_host, f"http://{lab.pi.ipv4}:{APP_PORT}")
        sites = [("keep", HOST, any_host), ("upstream", TRANSLATED_HOST, f"Host(`{TRANSLATED_HOST}`)")]
        for port, (hop, (host_header, host, rule)) in enumerate(((h, s) for h in HOPS for s in sites), APP_PORT + 1):
            name = f"{hop}-{host_header}"
            route(name, hop, rule, f"{'https' if hop == 'tls' else 'http'}://{lab.pi.ipv4}:{port}")
            settings += [
                f"[apps.{name}]",
                f'listen = "{lab.pi.ipv4}:{port}"',
                f'upstream = "127.0.0.1:{APP_PORT}"',
                f'public_url = "https://{host}"',
                f'host_header = "{host_header}"',
                server_tls_keys(pair) if hop == "tls" else "",
            ]
        self.doorstep = start_doorstep(lab.pi, "\n".join(settings))
        entry_points = [f"--entrypoints.{way}.address=:{port}" for way, port in ENTRY_PORTS.items()]
        self.traefik = Traefik.from_file(lab, {"http": http}, *entry_points)

    def run_all(self, cases: Mapping[str, Case]) -> dict[str, Results]:
        """Runs the cases side by side, and then those that must be alone."""
        results: dict[str, Results] = {}
        for alone, workers in ((False, 8), (True, 1)):
            batch = {name: case for name, case in cases.items() if case.alone == alone}
            with ThreadPoolExecutor(workers) as pool:
                results.update(zip(batch, pool.map(self.run, batch.values()), strict=True))
        return results

    def run(self, case: Case) -> Results:
        return {way: self._run_one_way(case, port) for way, port in ENTRY_PORTS.items()}

    def _run_one_way(self, case: Case, port: int) -> list[Parts]:
        results: list[Parts] = []
        with ExitStack() as stack:
            visitors = {
                number: stack.enter_context(closing(Visitor(self._connect(case, number, port))))
                for number in {exchange.visitor for exchange in case.exchanges}
            }
            for exchange in case.exchanges:
                request, record = self.app.expect(exchange)
                seen = visitors[exchange.visitor].visit(request, exchange, record.visitor_has_head)
                received = record.requests[-1] if record.requests else {}
                results.append({"app.requests": len(record.requests), **received, **seen})
        return results

    def _connect(self, case: Case, visitor: int, port: int) -> socket.socket:
        if case.link_local:
            with self.lab.stranger.inside():
                plain = socket.socket(socket.AF_INET6)
                scope = socket.if_nametoindex("eth0")
            plain.bind(("fe80::3", 0, 0, scope))
            plain.connect(("fe80::1", port, 0, scope))
        else:
            plain = self.lab.stranger.connect(self.lab.node.ipv4, port, VISITORS[visitor])
        plain.settimeout(TIMEOUT)
        return self.traefik.tls.wrap_socket(plain, server_hostname=HOST)
