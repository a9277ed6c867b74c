"""The bulk app for a row that times small requests beside large ones: `python -m compare.mixed_app PORT`.

The row is about the proxy, so a small request must not wait for a large body here. Each connection has a process, and
so an interpreter lock, of its own, and a large body moves in a thread that gives way.
"""

import socketserver
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from compare.bulk_app import serve_request
from compare.job import LOOPBACK, MIB, BenchmarkError
from compare.processes import give_way
from compare.wire import Wire


class YieldingWire(Wire):
    def _move(self, length: int, transfer: Callable[[], None]) -> None:
        if length < MIB:
            transfer()
        else:
            with ThreadPoolExecutor(1, initializer=give_way) as thread:
                thread.submit(transfer).result()

    def send(self, content: bytes | memoryview) -> None:
        if len(content) >= MIB:
            # The last byte frees the connection for a small request, which would wait until the idle thread had ended.
            self._move(len(content), partial(super().send, memoryview(content)[:-1]))
            content = content[-1:]
        super().send(content)

    def expect(self, content: bytes, length: int | None = None) -> None:
        self._move(len(content) if length is None else length, partial(super().expect, content, length))


class Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        with suppress(BenchmarkError, OSError), YieldingWire(self.request) as wire:
            while True:
                serve_request(wire, check_headers=True)


if __name__ == "__main__":
    socketserver.ForkingTCPServer((LOOPBACK, int(sys.argv[1])), Handler).serve_forever()
