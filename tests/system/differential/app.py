"""The mock app. It records each request, and sends the raw response of the exchange that the request names."""

import contextlib
import itertools
import socket
import threading
from dataclasses import dataclass, field
from io import BufferedIOBase

from differential.case import APP_PORT, CLOSE, Exchange, response
from differential.wire import Head, header_parts, read_body, read_exactly, read_head
from support.network import Host
from support.waiting import PATIENCE

TAG_HEADER = "x-exchange"


@dataclass
class Record:
    """One exchange on one way to the app."""

    exchange: Exchange
    requests: list[dict[str, object]] = field(default_factory=list)
    visitor_has_head: threading.Event = field(default_factory=threading.Event)


class Login:
    """Logs in one connection: with a hello and a proof, as NTLM does, or with a ticket, as Kerberos does."""

    def __init__(self) -> None:
        self.challenged = False
        self.user = ""

    def respond(self, head: Head) -> str:
        scheme, _, token = (head.get("authorization") or "").partition(" ")
        kind, _, user = token.partition("-")
        if kind == "hello":
            self.challenged, self.user = True, ""
            return response("401 Unauthorized", f"WWW-Authenticate: {scheme} challenge")
        if kind == "ticket" or (kind == "proof" and self.challenged):
            self.user = user
        if self.user:
            return response(body=self.user)
        return response("401 Unauthorized", "WWW-Authenticate: Negotiate", "WWW-Authenticate: NTLM")


class App:
    """Listens on all of a lab host's addresses, so that both Traefik and doorstep reach it."""

    def __init__(self, host: Host) -> None:
        self._records: dict[str, Record] = {}
        self._tags = itertools.count()
        with host.inside():
            self._listener = socket.create_server(("", APP_PORT))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def expect(self, exchange: Exchange) -> tuple[str, Record]:
        """Returns the request with a header that names the exchange, and the record that the app will fill."""
        tag = str(next(self._tags))
        self._records[tag] = Record(exchange)
        return exchange.request.replace("\n", f"\n{TAG_HEADER}: {tag}\r\n", 1), self._records[tag]

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        login = Login()
        with connection, connection.makefile("rb") as stream, contextlib.suppress(EOFError, ConnectionError):
            while self._exchange(connection, stream, login):
                pass
            # A close with unread bytes would be a reset, which could overtake the response.
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
            stream.read()

    def _exchange(self, connection: socket.socket, stream: BufferedIOBase, login: Login) -> bool:
        """Serves one request, and returns whether the connection stays open."""

        def send(text: str) -> None:
            connection.sendall(text.encode("latin-1"))

        head = read_head(stream)
        record = self._records[head.get(TAG_HEADER) or ""]
        exchange = record.exchange
        seen = head_parts(head)
        record.requests.append(seen)
        send(exchange.before_body)
        if exchange.reads_body:
            seen["app.body"], trailers = read_body(stream, head, until_close=False)
            seen |= header_parts("app.trailer", trailers)

        reply = login.respond(head) if exchange.response is None else exchange.response
        if exchange.tunnel and not head.get("upgrade"):
            reply = response("426 Upgrade Required")
        send(reply)
        if exchange.after_head is not None:
            record.visitor_has_head.wait(PATIENCE)
            send(exchange.after_head)
        if exchange.tunnel and head.get("upgrade"):
            seen["app.tunnel"] = received = read_exactly(stream, len(exchange.tunnel))
            send(received[::-1])
            return False
        return not exchange.closes and CLOSE not in reply


def head_parts(head: Head) -> dict[str, object]:
    headers = [(name, value) for name, value in head.headers if name.lower() != TAG_HEADER]
    return {
        **dict(zip(("app.method", "app.target", "app.version"), head.start, strict=True)),
        **header_parts("app.header", headers),
        **{f"app.spelling.{name.lower()}": name for name, _ in headers},
    }
