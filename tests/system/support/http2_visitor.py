"""A visitor that writes HTTP/2 frames itself, and so can send what a client library would refuse."""

import socket
import struct
from typing import Self

from support.traefik import Traefik

DATA, HEADERS, RST_STREAM, SETTINGS, PING = 0, 1, 3, 4, 6
END_STREAM, END_HEADERS, ACK = 1, 4, 1
CANCEL = 8


class Http2Visitor:
    def __init__(self, traefik: Traefik, host: str) -> None:
        tls = traefik.wildcard.trusting_context()
        tls.set_alpn_protocols(["h2"])
        self.host = host
        self.connection = traefik.lab.stranger.open(f"https://{host}", traefik.lab.node.ipv4, tls)
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.incoming = self.connection.makefile("rb")
        self.next_stream = 1
        self.connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS, 0, 0)
        self.await_frame(0, SETTINGS)
        self.send(SETTINGS, ACK, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.incoming.close()
        self.connection.close()

    def send(self, kind: int, flags: int, stream: int, payload: bytes = b"") -> None:
        self.connection.sendall(len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload)

    def request(self, method: bytes, target: bytes, has_body: bool = False) -> int:
        """Returns the stream. Each field is an HPACK literal of under 127 bytes."""
        fields = {b":method": method, b":scheme": b"https", b":authority": self.host.encode(), b":path": target}
        block = b"".join(bytes([0, len(name)]) + name + bytes([len(value)]) + value for name, value in fields.items())
        stream, self.next_stream = self.next_stream, self.next_stream + 2
        self.send(HEADERS, END_HEADERS | (0 if has_body else END_STREAM), stream, block)
        return stream

    def cancel(self, stream: int) -> None:
        self.send(RST_STREAM, 0, stream, CANCEL.to_bytes(4))

    def await_frame(self, stream: int, *kinds: int) -> None:
        while True:
            head = self.incoming.read(9)
            assert head, "Traefik closed the connection"
            self.incoming.read(int.from_bytes(head[:3]))
            if int.from_bytes(head[5:]) == stream and head[3] in kinds:
                return

    def await_response(self, stream: int) -> None:
        self.await_frame(stream, HEADERS, RST_STREAM)

    def await_delivery(self) -> None:
        """Returns once Traefik has read every frame so far."""
        self.send(PING, 0, 0, bytes(8))
        self.await_frame(0, PING)
