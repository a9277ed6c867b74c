"""A visitor on one connection to Traefik, who sends raw requests and records what comes back."""

import socket
import threading

from differential.case import APP_DATE, Exchange
from differential.wire import Head, header_parts, read_body, read_head


class Visitor:
    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection
        self._stream = connection.makefile("rb")

    def close(self) -> None:
        self._stream.close()
        self._connection.close()

    def visit(self, request: str, exchange: Exchange, has_head: threading.Event) -> dict[str, object]:
        seen: dict[str, object] = {}
        try:
            self._send(request)
            head = self._read_final_head(exchange, seen)
            has_head.set()
            self._read_rest(head, exchange, seen)
            seen["visitor.end"] = "clean"
        except TimeoutError:
            seen["visitor.end"] = "timeout"
        except (EOFError, OSError):
            seen["visitor.end"] = "cut"
        return seen

    def _send(self, text: str) -> None:
        self._connection.sendall(text.encode("latin-1"))

    def _read_final_head(self, exchange: Exchange, seen: dict[str, object]) -> Head:
        interim = []
        while (status := int((head := read_head(self._stream)).start[1])) < 200 and status != 101:
            if status != 100:
                interim.append((status, head.headers))
                seen["visitor.interim"] = interim
            # Traefik passes on the app's 100 and may add its own, as a race decides, so only the first counts.
            elif "visitor.continue" not in seen:
                seen["visitor.continue"] = True
                self._send(exchange.after_continue)
        seen["visitor.status"] = status
        seen |= header_parts("visitor.header", stable_headers(head, exchange))
        return head

    def _read_rest(self, head: Head, exchange: Exchange, seen: dict[str, object]) -> None:
        if head.start[1] == "101":
            self._send(exchange.tunnel)
            seen["visitor.tunnel"] = self._stream.read().decode("latin-1")
        elif head.start[1] not in ("204", "304") and not exchange.request.startswith("HEAD "):
            seen["visitor.body"], trailers = read_body(self._stream, head, until_close=True)
            seen |= header_parts("visitor.trailer", trailers)


def stable_headers(head: Head, exchange: Exchange) -> list[tuple[str, str]]:
    """Leaves out the time of day, and the framing that Traefik picks by timing if the app states no length."""
    framing = {"transfer-encoding"}
    if "content-length" not in (exchange.response or "").lower():
        framing.add("content-length")
    return [
        (name, value)
        for name, value in head.headers
        if name.lower() not in framing and (name.lower() != "date" or value == APP_DATE)
    ]
