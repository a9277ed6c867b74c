"""The app for large bodies and WebSockets: `python -m compare.bulk_app PORT http|tcp [narrow]`."""

import socket
import sys
import threading
from contextlib import suppress

from compare.job import EXPECTED_AT_APP, KIB, LOOPBACK, SMALL_BODY, BenchmarkError
from compare.wire import PAYLOAD, WEBSOCKET_ACCEPT, WEBSOCKET_DOWN, WEBSOCKET_UP, Wire, head, narrow

RESPONSE_HEADERS = {
    "Server": "bulk-app",
    "Date": "Thu, 01 Jan 2026 00:00:00 GMT",
    "Content-Type": "application/octet-stream",
    "Connection": "keep-alive",
}


def respond(wire: Wire, status: str, body: bytes | memoryview) -> None:
    """As most servers do, it sends a small body in one write with the head."""
    start = head(f"HTTP/1.1 {status}", {**RESPONSE_HEADERS, "Content-Length": len(body)})
    if len(body) <= len(SMALL_BODY):
        wire.send(start + body)
    else:
        wire.send(start)
        wire.send(body)


def serve_websocket(wire: Wire) -> None:
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Accept": WEBSOCKET_ACCEPT}
    wire.send(head("HTTP/1.1 101 Switching Protocols", upgrade))
    while True:
        wire.expect(WEBSOCKET_UP)
        wire.send(WEBSOCKET_DOWN)


def serve_request(wire: Wire, check_headers: bool) -> None:
    first_line, *lines = wire.read_head().decode().split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    path = first_line.split()[1]
    if path == "/stall":
        threading.Event().wait()
    wire.expect(PAYLOAD, int(headers.get("content-length", 0)))
    if check_headers and any(headers.get(name.lower(), "") != value for name, value in EXPECTED_AT_APP.items()):
        respond(wire, "500 Wrong Headers", repr(headers).encode())
    elif "upgrade" in headers:
        serve_websocket(wire)
    elif path.startswith("/bytes/"):
        respond(wire, "200 OK", memoryview(PAYLOAD)[: int(path.removeprefix("/bytes/"))])
    else:
        respond(wire, "200 OK", SMALL_BODY)


def serve_connection(connection: socket.socket, check_headers: bool) -> None:
    # A corrupt upload closes the connection unanswered, which fails the client's check.
    with suppress(BenchmarkError, OSError), Wire(connection) as wire:
        while True:
            serve_request(wire, check_headers)


def main(port: str, mode: str, *options: str) -> None:
    threading.stack_size(256 * KIB)
    with socket.create_server((LOOPBACK, int(port)), backlog=4096) as listener:
        if "narrow" in options:
            narrow(listener)
        while True:
            threading.Thread(target=serve_connection, args=(listener.accept()[0], mode == "http")).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
