"""Seeded messages that are odd but plausible. None of them may show a difference."""

import string
from collections.abc import Callable
from random import Random

from differential.case import APP_DATE, CHUNKED, CLOSE, Case, Exchange, chunks, head
from support.site import HOST

METHODS = ["GET", "GET", "HEAD", "POST", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "REPORT", "QUERY"]
SEGMENTS = [
    "a",
    "B.txt",
    "%20",
    "%C3%A9",
    "%c3%a9",
    "~me",
    "a+b",
    "v=1,2",
    "@x",
    "a:b",
    "(1)",
    "*",
    "[0]",
    "$x",
    "it's",
]
QUERIES = ["a=1", "a=", "=", "b", "x[]=1", "q=a+b", "q=%2F%2e", "u=http://x/?y", "j={1|2}", "p=100%", "c=^`\\", "%00"]
STATUSES = [
    200,
    200,
    200,
    201,
    202,
    204,
    206,
    207,
    299,
    301,
    304,
    308,
    400,
    401,
    404,
    409,
    418,
    429,
    499,
    500,
    503,
    599,
]
REASONS = [" OK", " ", "", " Some Words Here", " d\xe9j\xe0 vu"]
REQUEST_HEADERS = [
    *("Accept: */*", "Accept-Encoding: gzip, br", "Accept-Language: de;q=0.9", "Authorization: Bearer a.b=="),
    *("Cache-Control: no-cache", "Content-Type: text/plain; charset=latin1", "Depth: infinity", "DNT: 1"),
    *('If-None-Match: W/"a", "b"', "Max-Forwards: 0", "Origin: null", "Pragma: no-cache", "Range: bytes=0-0,-1"),
    *("Referer: https://example.net/?a#b", 'SOAPAction: "urn:x#y"', "TE: trailers", "Via: 1.1 edge"),
]
RESPONSE_HEADERS = [
    *("Accept-Ranges: none", 'Alt-Svc: h3=":443"', "Cache-Control: max-age=0", "Content-Encoding: br"),
    *("Content-Type: text/html", f"Date: {APP_DATE}", 'ETag: W/"1"', "Keep-Alive: timeout=5", "Link: </a>; rel=next"),
    *("Location: ../b c", "Retry-After: 3", "Server: odd/0.1", "Set-Cookie: a=1; Path=/", "Set-Cookie: b=; Max-Age=0"),
    *("Vary: *", 'WWW-Authenticate: Basic realm="a, b"'),
]
NAMES = ["X-Id", "X-Id", "x_under", "X.Dot", "X-1a", "X--Y", "A", "X-Odd!#$%&'*+^`|~"]
VALUE_BYTES = string.ascii_letters + string.digits + string.punctuation + "   \t\xe9\xff\x80"


def generate(seed: int) -> Case:
    """One to three exchanges on one connection."""
    random = Random(seed)
    methods = random.choices(METHODS, k=random.randint(1, 3))
    return Case(tuple(_exchange(random, method) for method in methods))


def _exchange(random: Random, method: str) -> Exchange:
    return Exchange(_request(random, method), _response(random, method))


def _request(random: Random, method: str) -> str:
    target = "/" + "/".join(random.choices(SEGMENTS, k=random.randint(0, 4)))
    if random.random() < 0.6:
        target += "?" + "&".join(random.choices(QUERIES, k=random.randint(0, 4)))
    framing, body = _body(random) if method not in ("GET", "HEAD") and random.random() < 0.8 else ([], "")
    return head(f"{method} {target} HTTP/1.1", f"Host: {HOST}", *_headers(random, REQUEST_HEADERS), *framing) + body


def _response(random: Random, method: str) -> str:
    status = random.choice(STATUSES)
    framing, body = _body(random)
    if random.random() < 0.15:
        framing, body = [CLOSE], _bytes(random)
    if status == 204:
        framing = []
    if method == "HEAD" or status in (204, 304):
        body = ""
    return head(f"HTTP/1.1 {status}{random.choice(REASONS)}", *_headers(random, RESPONSE_HEADERS), *framing) + body


def _headers(random: Random, usual: list[str]) -> list[str]:
    pairs = [line.split(": ", 1) for line in random.sample(usual, random.randint(0, 5))]
    for name in random.choices(NAMES, k=random.randint(0, 4)):
        pairs.append([name, "".join(random.choices(VALUE_BYTES, k=random.choice([0, 1, 8, 40, 3000])))])
    random.shuffle(pairs)
    spell: Callable[[str], str] = random.choice([str.title, str.lower, str.upper])
    return [spell(name) + random.choice([": ", ":", ":\t ", ":  "]) + value for name, value in pairs]


def _body(random: Random) -> tuple[list[str], str]:
    """The headers that frame a body, and its bytes on the wire."""
    if random.random() < 0.6:
        body = _bytes(random)
        return [f"Content-Length: {random.choice(['', '', '00']) if body else ''}{len(body)}"], body
    pieces = [_bytes(random) or "x" for _ in range(random.randint(1, 3))]
    return [random.choice([CHUNKED, CHUNKED.upper()])], chunks(*pieces, extension=random.choice(["", ";a", ';a="b"']))


def _bytes(random: Random) -> str:
    return random.randbytes(random.choice([0, 1, 2, 100, 1000, 4096, 16_384, 70_000])).decode("latin-1")
