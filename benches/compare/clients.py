"""The clients that need a process of their own: `python -m compare.clients KIND PORT [ARGUMENT...]`.

A client takes one step for each line on its input, and answers with a line that holds a count.
"""

import socket
import ssl
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from compare.generators import Traffic
from compare.http2 import Http2
from compare.job import LOOPBACK, PUBLIC_HOST, SMALL_BODY, BenchmarkError, require
from compare.processes import PATIENCE, give_way
from compare.wire import PAYLOAD, SMALL_REQUEST, Wire

HANDSHAKES_PER_STEP = 8
REQUESTS_PER_STEP = 640
Steps = Iterator[int]


def _dialler(port: str, cipher: str, protocol: str, certificate: str, identity: str) -> Callable[[], ssl.SSLSocket]:
    context = ssl.create_default_context(cafile=certificate)
    context.load_cert_chain(identity)
    context.set_alpn_protocols([protocol])

    def dial() -> ssl.SSLSocket:
        plain = socket.create_connection((LOOPBACK, int(port)), PATIENCE)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = context.wrap_socket(plain, server_hostname=PUBLIC_HOST)
        agreed = (connection.cipher() or ())[:2], connection.selected_alpn_protocol(), connection.session_reused
        require(agreed == ((cipher, "TLSv1.3"), protocol, False), f"the cipher, protocol and resumption were {agreed}")
        return connection

    return dial


def _speak(connection: ssl.SSLSocket) -> Wire | Http2:
    return Http2(connection) if connection.selected_alpn_protocol() == "h2" else Wire(connection)


def handshakes(*settings: str) -> Steps:
    """Each has one request, since in TLS 1.3 only an answer shows that the client's certificate was accepted."""
    dial = _dialler(*settings)
    while True:
        for _ in range(HANDSHAKES_PER_STEP):
            with dial() as connection:
                _speak(connection).get_small()
        yield HANDSHAKES_PER_STEP


def small_requests(*settings: str) -> Steps:
    """Keeps a request in flight on each of 32 connections. wrk and h2load cannot show a client certificate."""
    dial = _dialler(*settings)
    wires = [Wire(dial()) for _ in range(32)]
    while True:
        for lap in range(REQUESTS_PER_STEP // len(wires) + 1):
            for wire in wires:
                if lap > 0:
                    wire.expect_status(200)
                    wire.expect(SMALL_BODY)
                if lap < REQUESTS_PER_STEP // len(wires):
                    wire.send(SMALL_REQUEST)
        yield REQUESTS_PER_STEP


def _transfers(is_upload: bool, *settings: str) -> Steps:
    wire = _speak(_dialler(*settings)())
    while True:
        (wire.upload if is_upload else wire.download)(len(PAYLOAD))
        yield len(PAYLOAD)


def downloads(*settings: str) -> Steps:
    return _transfers(False, *settings)


def uploads(*settings: str) -> Steps:
    return _transfers(True, *settings)


def background(port: str) -> Steps:
    """Two downloads and two uploads that repeat by themselves. A step counts those that the slowest has finished."""
    transfers = [Wire.download, Wire.upload] * 2
    finished = [0] * len(transfers)

    def repeat(index: int) -> None:
        give_way()
        with Wire.to(int(port)) as wire:
            while True:
                transfers[index](wire, len(PAYLOAD))
                finished[index] += 1

    threads = [threading.Thread(target=repeat, args=(index,), daemon=True) for index in range(len(transfers))]
    for thread in threads:
        thread.start()
    while True:
        require(all(thread.is_alive() for thread in threads), "a bulk transfer failed")
        yield min(finished)


KINDS: dict[str, Callable[..., Steps]] = {
    kind.__name__: kind for kind in (handshakes, small_requests, downloads, uploads, background)
}


@dataclass(frozen=True)
class Client(Traffic):
    def step(self) -> int:
        assert self.child.stdin and self.child.stdout
        print(file=self.child.stdin, flush=True)
        answer = self.child.stdout.readline().strip()
        require(answer.isdigit(), f"the client failed: {answer}")
        return int(answer)


@contextmanager
def client(kind: Callable[..., Steps], *arguments: object, environment: Mapping[str, str]) -> Iterator[Client]:
    argv = [sys.executable, "-m", "compare.clients", kind.__name__, *map(str, arguments)]
    variables = {"PYTHONPATH": str(Path(__file__).parents[1]), **environment}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, text=True) as child:
        try:
            yield Client(child)
        finally:
            child.kill()


def main(kind: str, *arguments: str) -> None:
    try:
        steps = KINDS[kind](*arguments)
        for _ in sys.stdin:
            print(next(steps), flush=True)
    except (BenchmarkError, OSError) as error:
        print(f"{type(error).__name__}: {error}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
