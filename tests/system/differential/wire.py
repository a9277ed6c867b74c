"""Reads HTTP/1 messages as Traefik and doorstep write them, and keeps every byte that could matter."""

from dataclasses import dataclass
from io import BufferedIOBase

Headers = list[tuple[str, str]]


@dataclass(frozen=True)
class Head:
    start: list[str]
    headers: Headers

    def get(self, name: str) -> str | None:
        return next((value for found, value in self.headers if found.lower() == name), None)


def read_line(stream: BufferedIOBase) -> str:
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise EOFError(line)
    return line[:-2].decode("latin-1")


def read_exactly(stream: BufferedIOBase, count: int) -> str:
    data = stream.read(count)
    if len(data) < count:
        raise EOFError(f"{len(data)} of {count} bytes")
    return data.decode("latin-1")


def read_headers(stream: BufferedIOBase) -> Headers:
    lines = (line.partition(":") for line in iter(lambda: read_line(stream), ""))
    return [(name, value.strip(" \t")) for name, _, value in lines]


def read_head(stream: BufferedIOBase) -> Head:
    return Head(read_line(stream).split(" ", 2), read_headers(stream))


def read_body(stream: BufferedIOBase, head: Head, until_close: bool) -> tuple[str, Headers]:
    """The body and the trailers. Raises EOFError if the body is cut short."""
    if head.get("transfer-encoding"):
        pieces = []
        while size := int(read_line(stream).partition(";")[0], 16):
            pieces.append(read_exactly(stream, size))
            read_line(stream)
        return "".join(pieces), read_headers(stream)
    if length := head.get("content-length"):
        return read_exactly(stream, int(length)), []
    return stream.read().decode("latin-1") if until_close else "", []


def header_parts(prefix: str, headers: Headers) -> dict[str, object]:
    """One part for each name: only the order between different names is lost."""
    values: dict[str, list[str]] = {}
    for name, value in headers:
        values.setdefault(f"{prefix}.{name.lower()}", []).append(value)
    return dict(values)
