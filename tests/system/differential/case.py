"""What a case is, and helpers that write raw messages. Text is Latin-1, so that a character is a byte."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from support.site import HOST

Parts = Mapping[str, object]
"""What the app and the visitor received in one exchange, by part, such as "app.target" or "visitor.header.etag"."""

TRANSLATED_HOST = "translated.example.org"
"""The site for which doorstep has `host_header = "upstream"`."""
APP_PORT = 9200
APP_DATE = "Mon, 01 Jan 2001 00:00:00 GMT"
CHUNKED = "Transfer-Encoding: chunked"
CLOSE = "Connection: close"


def head(*lines: str) -> str:
    return "".join(f"{line}\r\n" for line in (*lines, ""))


def chunks(*pieces: str, extension: str = "", trailers: tuple[str, ...] = ()) -> str:
    return "".join(f"{len(piece):x}{extension}\r\n{piece}\r\n" for piece in pieces) + head("0", *trailers)


def request(start: str = "GET /", *headers: str, body: str | None = None, host: str = HOST) -> str:
    """An HTTP/1.1 request. A body brings its Content-Length."""
    length = [] if body is None else [f"Content-Length: {len(body)}"]
    return head(f"{start} HTTP/1.1", f"Host: {host}", *headers, *length) + (body or "")


def response(status: str = "200 OK", *headers: str, body: str | None = "ok") -> str:
    """An HTTP/1.1 response. A body brings its Content-Length."""
    length = [] if body is None else [f"Content-Length: {len(body)}"]
    return head(f"HTTP/1.1 {status}", *headers, *length) + (body or "")


@dataclass(frozen=True)
class Exchange:
    request: str = request()
    response: str | None = response()
    """None leaves the response to the app's connection-bound login."""
    visitor: int = 0
    """Which visitor sends the request. Each has an address, and keeps its connection for the whole case."""
    after_continue: str = ""
    """The body that the visitor sends only after a 100."""
    before_body: str = ""
    """What the app sends before it reads the request's body."""
    reads_body: bool = True
    after_head: str | None = None
    """The rest of the response, which the app holds back until the visitor has the head."""
    closes: bool = False
    """Whether the app closes after a response that does not say `Connection: close`."""
    tunnel: str = ""
    """What the visitor sends after a 101. The app returns it reversed, and closes."""
    differs: Mapping[str, Parts] = field(default_factory=dict)
    """For each id in the docs' table of differences, the parts that differ and their exact values through doorstep."""


@dataclass(frozen=True)
class Case:
    exchanges: tuple[Exchange, ...]
    alone: bool = False
    """Set if the case could disturb others, or depends on the order of a pool or on a one-second wait for a 100."""
    link_local: bool = False
    """Whether the visitor comes from a link-local address, which Traefik writes with a zone."""


def refused(status: int) -> Parts:
    """doorstep answers by itself, and the app receives nothing."""
    return {"app.requests": 0, "visitor.status": status}
