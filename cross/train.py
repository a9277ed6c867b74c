"""Puts a mixed load on a proxy that counts what it runs: `train.py [EMULATOR] DOORSTEP`.

The loads are counted and not timed, so a slow machine or an emulator gives the same profile. The clients and the app
are the benchmark's, and check every answer.
"""

import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from compare.bulk_app import serve_connection
from compare.job import LOOPBACK, MIB, PASSWORD, PUBLIC_HOST, STRANGER, TRAEFIK_HEADERS, USER, BenchmarkError, require
from compare.login import log_in
from compare.processes import PATIENCE, accepts, free_port
from compare.wire import PAYLOAD, Wire, request_head

BULK = 4 * MIB


def start_app(checks_headers: bool) -> int:
    listener = socket.create_server((LOOPBACK, 0), backlog=128)

    def serve() -> None:
        while True:
            threading.Thread(target=serve_connection, args=(listener.accept()[0], checks_headers), daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    return int(listener.getsockname()[1])


def settings(ports: dict[str, int]) -> str:
    http_app, lax_app = start_app(checks_headers=True), start_app(checks_headers=False)
    url, tls = f'public_url = "https://{PUBLIC_HOST}"', 'tls.cert = "pair/server.crt"\ntls.key = "pair/server.key"'
    apps = {
        "plain": ("plain", http_app, url),
        "tls": ("tls", http_app, f"{url}\n{tls}"),
        "sibling": ("tls", http_app, f'public_url = "https://{PUBLIC_HOST}/sibling"\n{tls}'),
        "mutual": ("mutual", http_app, f'{url}\n{tls}\ntls.client_ca = "pair/ca.crt"'),
        "login": ("login", lax_app, f'{url}\nauth.users_file = "users"'),
        "tcp": ("tcp", lax_app, 'mode = "tcp"'),
    }
    tables = (
        f'[apps.{name}]\nlisten = "{LOOPBACK}:{ports[listener]}"\nupstream = "{LOOPBACK}:{app}"\n{keys}\n'
        for name, (listener, app, keys) in apps.items()
    )
    return f'allow = ["{LOOPBACK}", "192.0.2.0/28"]\n' + "".join(tables)


@contextmanager
def running(doorstep: Sequence[str], folder: Path, ports: dict[str, int]) -> Iterator[None]:
    (folder / "doorstep.toml").write_text(settings(ports))
    with subprocess.Popen([*doorstep, "run", "--config", folder / "doorstep.toml"]) as proxy:
        try:
            deadline = time.monotonic() + PATIENCE
            while not all(map(accepts, ports.values())):
                require(proxy.poll() is None and time.monotonic() < deadline, "the proxy did not start")
                time.sleep(0.05)
            yield
        finally:
            proxy.terminate()
    require(proxy.returncode == 0, "the proxy did not stop in order, so it wrote no counts")


def h2load(url: str, count: int, *options: str) -> None:
    headers = (f"-H{':authority' if name == 'Host' else name}: {value}" for name, value in TRAEFIK_HEADERS.items())
    done = subprocess.run(["h2load", f"-n{count}", *options, *headers, url], capture_output=True, text=True, check=True)
    require(f" {count} 2xx" in done.stdout, f"h2load had wrong answers:\n{done.stdout}")


def mixed_load(connect: Callable[[], Wire], connections: int) -> None:
    for _ in range(connections):
        with connect() as wire:
            wire.get_small(request_head(headers={"Connection": "close"}))
    with connect() as wire:
        for length in [2000, 40_000] * 200 + [BULK] * 20:
            wire.download(length)
            wire.upload(length)
    for _ in range(50):
        with connect() as wire:
            wire.open_websocket()
            for _ in range(20):
                wire.exchange_message()


def train(doorstep: Sequence[str], folder: Path) -> None:
    pair, ports = folder / "pair", {name: free_port() for name in ("plain", "tls", "mutual", "login", "tcp")}
    # The counts of these runs are thrown away, since they are not the proxy at work.
    uncounted = ["env", f"LLVM_PROFILE_FILE={folder}/set-up.profraw", *doorstep]
    for command in (["pair", "--out", str(pair)], ["user", "add", USER, "--file", str(folder / "users")]):
        subprocess.run([*uncounted, *command], input=PASSWORD, text=True, capture_output=True, check=True)
    as_traefik = ssl.create_default_context(cafile=pair / "ca.crt")
    as_traefik.load_cert_chain(pair / "client.crt", pair / "client.key")
    (folder / "upload").write_bytes(PAYLOAD[:BULK])

    def mutual() -> Wire:
        connection = socket.create_connection((LOOPBACK, ports["mutual"]), PATIENCE)
        return Wire(as_traefik.wrap_socket(connection, server_hostname="doorstep.internal"))

    with running(doorstep, folder, ports):
        plain, secure = f"http://{LOOPBACK}:{ports['plain']}/", f"https://{LOOPBACK}:{ports['tls']}/"
        h2load(plain, 16_000, "--h1", "-c16")
        h2load(secure, 12_000, "--h1", "-c16")
        h2load(secure, 6000, "--npn-list=h2", "-c1", "-m32")
        credentials = (f"-H{name}: {value}" for name, value in log_in(ports["login"]).items())
        h2load(f"http://{LOOPBACK}:{ports['login']}/", 12_000, "--h1", "-c16", *credentials)
        for cipher in ("TLS_AES_128_GCM_SHA256", "TLS_CHACHA20_POLY1305_SHA256"):
            for protocol in ("http/1.1", "h2"):
                offer = f"--tls13-ciphers={cipher}", f"--npn-list={protocol}"
                h2load(f"{secure}bytes/{BULK}", 12, *offer)
                h2load(secure, 12, *offer, f"--data={folder / 'upload'}")
        mixed_load(lambda: Wire.to(ports["plain"]), 4000)
        mixed_load(mutual, 300)
        mixed_load(lambda: Wire.to(ports["tcp"]), 300)
        for _ in range(2000):
            with socket.create_connection((LOOPBACK, ports["plain"]), PATIENCE, (STRANGER, 0)) as refused:
                require(not refused.recv(1), "a stranger was answered")


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory(prefix="doorstep-training-") as name:
            train(sys.argv[1:], Path(name))
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cross/train.py: {error}")
