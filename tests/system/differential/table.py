"""The cases: inputs of the kinds that people report against proxies."""

import gzip
from collections.abc import Mapping
from typing import Any

from differential.case import (
    APP_DATE,
    APP_PORT,
    CHUNKED,
    CLOSE,
    TRANSLATED_HOST,
    Case,
    Exchange,
    Parts,
    chunks,
    head,
    refused,
    request,
    response,
)
from support.site import HOST

BINARY = bytes(range(256)).decode("latin-1")
GZIPPED = gzip.compress(b"squeezed " * 50, mtime=0).decode("latin-1")
BAD_GATEWAY: Parts = {"visitor.status": 502}
BAD_RESPONSE = {"bad-response": BAD_GATEWAY}
UPSTREAM = f"127.0.0.1:{APP_PORT}"
EXPECT = "Expect: 100-continue"
TYPED = response("200 OK", "Content-Type: text/plain")
"""For use after a 1xx, since Traefik then guesses a missing Content-Type."""


def one(sent: str, raw: str = response(), alone: bool = False, **options: Any) -> Case:
    return Case((Exchange(sent, raw, **options),), alone)


def get(target: str = "/", *headers: str, **options: Any) -> Case:
    return one(request(f"GET {target}", *headers), **options)


def reply(raw: str, **options: Any) -> Case:
    return one(request(), raw, **options)


def reply_headers(*headers: str, **options: Any) -> Case:
    return reply(response("200 OK", *headers), **options)


def streamed(*headers: str) -> str:
    return response("200 OK", CHUNKED, *headers, body=None)


def raw_query(query: str, encoded: str) -> Case:
    return get(f"/?{query}", differs={"encoded-query": {"app.target": f"/?{encoded}"}})


TOO_LARGE = {"head-size": refused(431)}

TARGETS = {
    "escapes": get("/a%20b/%C3%a9/%7e?c=%2F&d=%2f"),
    "escaped-slash": get("/queues/%2F/jobs"),
    "dot-segments": get("/a/../b/./c//d"),
    "path-parameters": get("/a;jsessionid=1/b;v=2"),
    "path-with-brackets-and-bars": get("/a[0]/b|c/{d}^"),
    "path-in-raw-utf8": get("/caf\xc3\xa9"),
    "empty-query": get("/a?"),
    "query-with-semicolons": get("/?p=repo.git;a=summary"),
    "query-with-a-bad-escape": get("/?discount=100%&x=%zz"),
    "query-with-braces": get("/?f={a|b}&g=[1]&h=^`\\"),
    "query-in-raw-utf8": get("/?q=caf\xc3\xa9"),
    "query-with-quotes": raw_query('query=up{job="pi"}', "query=up{job=%22pi%22}"),
    "query-with-angle-brackets": raw_query("query=1<up>0", "query=1%3Cup%3E0"),
    "query-with-a-hash": raw_query("colour=#fff", "colour=%23fff"),
    "query-in-latin-1": raw_query("q=caf\xe9", "q=caf%E9"),
    "target-of-30-kb": get("/?q=" + "a" * 30_000),
    "target-of-70-kb": get("/?q=" + "a" * 70_000, differs=TOO_LARGE),
    "path-with-a-quote": get('/a"b<c>'),
    "path-in-latin-1": get("/caf\xe9"),
    "absolute-form": get(f"https://{HOST}/a?b"),
}

PUBLIC_HOST = {"public-host": {"app.header.host": [HOST], "app.header.x-forwarded-host": [HOST]}}
REQUEST_HEADERS = {
    "host-with-its-default-port": one(request(host=f"{HOST}:443")),
    "host-with-another-port": one(request(host=f"{HOST}:8443"), differs=PUBLIC_HOST),
    "host-in-capitals": one(request(host=HOST.upper())),
    "host-with-a-final-dot": one(request(host=f"{HOST}."), differs=PUBLIC_HOST),
    "host-of-another-site": one(request(host="other.example.org"), differs={"foreign-host": refused(421)}),
    "95-headers": get("/", *(f"X-{n}: {n}" for n in range(95))),
    "400-headers": get("/", *(f"X-{n}: {n}" for n in range(400))),
    "2000-headers": get("/", *(f"X-{n}: {n}" for n in range(2000)), differs={"head-size": refused(431)}),
    "token-of-48-kb": get("/", "Authorization: Bearer " + "t" * 48_000),
    "head-of-200-kb": get("/", *(f"X-{n}: " + "v" * 20_000 for n in range(10)), differs=TOO_LARGE),
    "150-cookies": get("/", "Cookie: " + "; ".join(f"c{n}={n}" for n in range(150))),
    "two-cookie-lines": get("/", "Cookie: a=1", "Cookie: b=2"),
    "cookies-without-spaces": get("/", 'Cookie: a=1;b={"c":2}'),
    "repeated-request-header": get("/", "X-A: 2", "X-B: x", "X-A: 1", "X-A: 2"),
    "empty-request-header": get("/", "X-Empty:", "Accept:"),
    "request-header-in-latin-1": get("/", "X-Name: Jos\xe9\tB"),
    "odd-request-header-names": get("/", "api_key: 1", "x.y: 2", "SOAPAction: 3", "x-1a: 4", "Content-MD5: 5"),
    "folded-request-header": get("/", "X-Long: a", "\tb"),
    "connection-names-a-header": get("/", "Connection: X-Hop, keep-alive", "X-Hop: 1", "Keep-Alive: 300"),
    "te-with-codings": get("/", "TE: gzip, trailers", "Connection: TE"),
    "proxy-authorization": get("/", "Proxy-Authorization: Basic YTpi", "Proxy-Connection: keep-alive"),
    "forged-forwarded-for": get("/", "X-Forwarded-For: 127.0.0.1", "X-Real-IP: 127.0.0.1", "X-Forwarded-Proto: http"),
    "forged-identity": get(
        "/",
        *("Remote-User: admin", "Forwarded: for=127.0.0.1", "X-Original-URL: /admin"),
        differs={
            "removed-headers": {f"app.header.{name}": None for name in ("remote-user", "forwarded", "x-original-url")}
        },
    ),
    "visitor-with-a-zone": Case(
        (Exchange(differs={"bare-address": {"app.header.x-forwarded-for": ["fe80::3"]}}),), link_local=True
    ),
    "http-1.0-visitor": one(head("GET / HTTP/1.0", f"Host: {HOST}"), streamed() + chunks("a", "b")),
}

UPLOADS = {
    "lower-case-method": one(request("get /")),
    "webdav-method": one(request("PROPFIND /", "Depth: 1", body="<propfind/>"), response("207 Multi-Status")),
    "trace": one(request("TRACE /", "Max-Forwards: 0")),
    "post-without-a-length": one(request("POST /")),
    "empty-put": one(request("PUT /", body="")),
    "empty-delete": one(request("DELETE /", body="")),
    "get-with-a-body": one(request("GET /_search", body="{}")),
    "get-with-a-chunked-body": one(request("GET /_search", CHUNKED) + chunks("{}")),
    "delete-with-a-chunked-body": one(request("DELETE /", CHUNKED) + chunks("{}")),
    "empty-chunked-post": one(request("POST /", CHUNKED) + chunks()),
    "upload-of-2-mb": one(request("PUT /", body=BINARY * 8192)),
    "upload-in-tiny-chunks": one(request("POST /", CHUNKED) + chunks(*BINARY)),
    "signed-chunks": one(request("PUT /", CHUNKED) + chunks(*[BINARY] * 300, extension=";signature=" + "0" * 64)),
    "upload-with-length-and-chunks": one(request("POST /", CHUNKED, "Content-Length: 3") + chunks("hello")),
    "gzipped-upload": one(request("POST /", "Content-Encoding: gzip", body=GZIPPED)),
    "request-trailer": one(request("POST /", CHUNKED, "Trailer: X-Sum") + chunks("a", trailers=("X-Sum: 1",))),
    "unannounced-request-trailer": one(request("POST /", CHUNKED) + chunks("a", trailers=("X-Sum: 1",))),
    "expect-accepted": one(
        request("PUT /", EXPECT, "Content-Length: 5"),
        TYPED,
        after_continue="hello",
        before_body=head("HTTP/1.1 100 Continue"),
    ),
    "expect-ignored": one(request("PUT /", EXPECT, "Content-Length: 5"), TYPED, after_continue="hello"),
    "expect-with-an-eager-body": one(
        request("PUT /", EXPECT, body="hello"), TYPED, before_body=head("HTTP/1.1 100 Continue")
    ),
    "expect-without-a-body": one(request("POST /", EXPECT, body="")),
    "expect-refused": one(
        request("PUT /", EXPECT, "Content-Length: 900000000"),
        response("401 Unauthorized", "Content-Type: text/plain", CLOSE),
        reads_body=False,
        alone=True,
    ),
}

STATUS_LINES = {
    "no-reason": reply(response("200")),
    "reason-in-latin-1": reply(response("404 Introuvable \xe0 jamais")),
    "status-999": reply(response("999 Request denied")),
    "two-spaces-before-the-status": reply(response(" 200 OK", CLOSE)),
    "control-byte-in-the-reason": reply(response("200 O\x01K", CLOSE)),
    "http-1.2-status-line": reply(response("200 OK", CLOSE).replace("1.1", "1.2")),
    "http-1.0-app": reply(head("HTTP/1.0 200 OK") + "until the close", closes=True),
    "bare-line-feeds": reply("HTTP/1.1 200 OK\nContent-Length: 2\nX-A: b\n\nok"),
    "unasked-100": reply(head("HTTP/1.1 100 Continue") + TYPED),
    "102-processing": reply(head("HTTP/1.1 102 Processing") + TYPED),
    "103-early-hints": reply(head("HTTP/1.1 103 Early Hints", "Link: </a.css>; rel=preload") + TYPED),
}

RESPONSE_HEADERS = {
    "folded-response-header": reply_headers("X-Policy: a;", "  b;", "\tc"),
    "space-before-the-colon": reply_headers(
        "X-Model : cam", differs={"spaced-header": {"visitor.header.x-model": ["cam"]}}
    ),
    "space-in-a-name": reply_headers("X Model: cam"),
    "line-without-a-colon": reply_headers("<!DOCTYPE html>", CLOSE, differs=BAD_RESPONSE),
    "control-byte-in-a-value": reply_headers("X-Model: a\x01b", CLOSE, differs=BAD_RESPONSE),
    "150-links": reply_headers(*(f"Link: </{n}>; rel=preload" for n in range(150))),
    "2000-links": reply_headers(*(f"Link: </{n}>" for n in range(2000)), differs={"head-size": BAD_GATEWAY}),
    "policy-of-48-kb": reply_headers("Content-Security-Policy: " + "p" * 48_000),
    "response-head-of-200-kb": reply_headers(*(f"X-{n}: " + "v" * 20_000 for n in range(10))),
    "cookies-in-order": reply_headers("Set-Cookie: b=1", "X-A: 1", f"set-cookie: a=; Expires={APP_DATE}"),
    "file-name-in-latin-1": reply_headers('Content-Disposition: attachment; filename="r\xe9sum\xe9.pdf"'),
    "empty-response-header": reply_headers("X-Empty:", "Content-Type:"),
    "two-dates": reply_headers(f"Date: {APP_DATE}", f"Date: {APP_DATE}"),
    "response-connection-names-a-header": reply_headers("Connection: X-Hop", "X-Hop: 1", "Keep-Alive: timeout=5"),
    "offer-to-upgrade": reply_headers("Upgrade: h2,h2c", "Connection: Upgrade"),
    "proxy-authenticate": reply(response("407 Proxy Authentication Required", "Proxy-Authenticate: Basic")),
    "identity-headers-in-a-response": reply_headers("Remote-User: me", "X-Forwarded-For: 192.0.2.1"),
    "redirect-to-loopback": reply(response("302 Found", f"Location: http://{UPSTREAM}/a b")),
    "cookie-for-loopback": reply_headers("Set-Cookie: id=1; Domain=127.0.0.1"),
}

SUM = ("X-Sum: 1",)
ODD_FRAMING = {"response-framing": BAD_GATEWAY}
DOWNLOADS = {
    "304-with-a-length": reply(response("304 Not Modified", "Content-Length: 900", 'ETag: "a"', body=None)),
    "304-with-chunking": reply(response("304 Not Modified", CHUNKED, body=None)),
    "204-with-a-length": reply(response("204 No Content", "Content-Length: 5", body=None)),
    "204-with-a-body": reply(response("204 No Content", CLOSE)),
    "204-with-chunking": reply(response("204 No Content", CHUNKED, CLOSE, body=None) + chunks()),
    "205-with-a-body": reply(response("205 Reset Content")),
    "head-with-a-length": one(request("HEAD /"), response("200 OK", "Content-Length: 5000000000", body=None)),
    "head-of-an-empty-file": one(request("HEAD /"), response(body="")),
    "head-with-chunking": one(request("HEAD /"), streamed()),
    "head-with-a-body": one(request("HEAD /"), response("200 OK", CLOSE)),
    "the-same-length-twice": reply_headers("Content-Length: 2"),
    "differing-lengths": reply_headers("Content-Length: 1", CLOSE, differs=BAD_RESPONSE),
    "chunked-twice": reply(streamed(CHUNKED, CLOSE) + chunks("a"), differs=BAD_RESPONSE),
    "gzip-as-a-transfer-coding": reply(
        response("200 OK", "Transfer-Encoding: gzip, chunked", CLOSE, body=None) + chunks(GZIPPED), differs=BAD_RESPONSE
    ),
    "identity-as-a-transfer-coding": reply_headers("Transfer-Encoding: identity", CLOSE, differs=BAD_RESPONSE),
    "length-with-a-space": reply(response("200 OK", "Content-Length: 2 ", body=None) + "ok"),
    "space-after-content-length": reply(
        response("200 OK", "Content-Length : 2", CLOSE, body=None) + "ok", differs=ODD_FRAMING
    ),
    "space-after-transfer-encoding": reply(
        response("200 OK", "Transfer-Encoding : chunked", CLOSE, body=None) + chunks("a"), differs=ODD_FRAMING
    ),
    "length-and-chunks": reply(streamed("Content-Length: 3", CLOSE) + chunks("hello")),
    "more-than-the-length": reply(response("200 OK", CLOSE) + "\r\nand more"),
    "chunks-from-an-http-1.0-app": reply(
        head("HTTP/1.0 200 OK", CHUNKED, CLOSE) + chunks("hello"), differs=ODD_FRAMING
    ),
    "chunk-size-with-a-space": reply(streamed() + "0A \r\n0123456789\r\n000\r\n\r\n"),
    "24-kb-of-chunk-extensions": reply(
        streamed(CLOSE),
        after_head=chunks(*[BINARY] * 300, extension=";signature=" + "0" * 69),
    ),
    "download-of-2-mb": reply(response(body=BINARY * 8192)),
    "byte-range": one(request("GET /", "Range: bytes=1-2"), response("206 Partial", "Content-Range: bytes 1-2/9")),
    "gzip-asked-for": one(
        request("GET /", "Accept-Encoding: gzip"), response("200 OK", "Content-Encoding: gzip", body=GZIPPED)
    ),
    "gzip-unasked": reply(response("200 OK", "Content-Encoding: gzip", body=GZIPPED)),
    "event-stream": reply(streamed("Content-Type: text/event-stream"), after_head=chunks("data: 1\n\n")),
    "cut-before-the-length": reply(
        response("200 OK", "Content-Length: 9", body=None) + "a", after_head="", closes=True
    ),
    "cut-between-chunks": reply(streamed() + "1\r\na\r\n", after_head="", closes=True),
    "trailer-asked-for": one(request("GET /", "TE: trailers"), streamed("Trailer: X-Sum") + chunks("a", trailers=SUM)),
    "trailer-unasked": reply(streamed("Trailer: X-Sum") + chunks("a", trailers=SUM)),
    "trailer-unannounced": one(request("GET /", "TE: trailers"), streamed() + chunks("a", trailers=SUM)),
    "folded-trailer": reply(
        streamed("Trailer: X-Sum", CLOSE) + chunks("a", trailers=("X-Sum: 1", " 2")),
    ),
    "trailer-that-never-comes": reply(streamed("Trailer: X-Sum") + chunks("a")),
}


WSS = {"websocket-scheme": {"app.header.x-forwarded-proto": ["https"]}}
NO_UPGRADE = {"http-upgrade": {"app.header.upgrade": None, "app.header.connection": None}}


def upgrade(protocol: str, *headers: str, start: str = "GET /", body: str | None = None, greeting: str = "") -> Case:
    switch = (f"Upgrade: {protocol}", "Connection: Upgrade")
    accepted = response("101 Switching Protocols", *switch, body=None) + greeting
    differs = WSS if protocol.lower() == "websocket" else {}
    return one(request(start, *switch, *headers, body=body), accepted, tunnel=BINARY, differs=differs)


WEBSOCKET = (
    *("sec-websocket-key: MDEyMzQ1Njc4OWFiY2RlZg==", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Protocol: a, b"),
    "Sec-WebSocket-Extensions: permessage-deflate",
)
UPGRADES = {
    "websocket": upgrade("websocket", *WEBSOCKET),
    "websocket-in-capitals": upgrade("WebSocket", *WEBSOCKET),
    "websocket-with-keep-alive": upgrade("websocket", "Connection: keep-alive", *WEBSOCKET),
    "websocket-where-the-app-speaks-first": upgrade("websocket", *WEBSOCKET, greeting="\x81\x02hi"),
    "websocket-refused": one(
        request("GET /", "Upgrade: websocket", "Connection: Upgrade", *WEBSOCKET),
        response("403 Forbidden"),
        differs=WSS,
    ),
    "websocket-headers-without-an-upgrade": get("/", *WEBSOCKET),
    "container-exec": upgrade("tcp", start="POST /exec/1/start", body='{"Tty":true}'),
    "upgrade-with-an-empty-body": upgrade("SPDY/3.1", start="POST /exec", body=""),
    "upgrade-with-a-chunked-body": one(
        request("POST /", "Upgrade: tcp", "Connection: Upgrade", CHUNKED) + chunks("{}"),
        response("101 UPGRADED", "Upgrade: tcp", "Connection: Upgrade", "Content-Type: a/raw-stream", body=None),
        tunnel=BINARY,
    ),
    "upgrade-with-a-body-declined": one(request("POST /", "Upgrade: tcp", "Connection: Upgrade", body="{}")),
    "upgrade-with-two-offers": get("/", "Upgrade: a/1, b/2", "Connection: Upgrade"),
    "upgrade-to-h2c": get(
        "/", "Upgrade: h2c", "Connection: Upgrade, HTTP2-Settings", "HTTP2-Settings: AAMAAABk", differs=NO_UPGRADE
    ),
    "upgrade-to-tls": get("/", "Upgrade: TLS/1.2", "Connection: Upgrade", differs=NO_UPGRADE),
}


def login(credentials: str = "", body: str | None = None, **options: Any) -> Exchange:
    headers = [f"Authorization: {credentials}"] if credentials else []
    return Exchange(request("GET /" if body is None else "POST /", *headers, body=body), None, **options)


def handshake(scheme: str, user: str, **options: Any) -> tuple[Exchange, ...]:
    return login(**options), login(f"{scheme} hello", **options), login(f"{scheme} proof-{user}", **options)


LOGINS = {
    "ntlm": Case((*handshake("NTLM", "ann"), login(), login(visitor=1), login()), alone=True),
    "negotiate": Case((*handshake("Negotiate", "bob"), login(body="form"), login(visitor=1)), alone=True),
    "two-logins": Case(
        (*handshake("NTLM", "cy"), *handshake("NTLM", "di", visitor=1), login(), login(visitor=1)), alone=True
    ),
    "ticket-before-any-challenge": Case(
        (
            login("Negotiate ticket-ed"),
            login(),
            login(visitor=1, differs={"connection-login": {"visitor.status": 401}}),
        ),
        alone=True,
    ),
}


def translated(start: str, *headers: str, raw: str = response(), parts: Mapping[str, object] | None = None) -> Case:
    always = {"app.header.host": [UPSTREAM], "app.header.x-forwarded-host": None, "app.header.x-forwarded-port": None}
    differs = {"upstream-host": {**always, **(parts or {})}}
    return one(request(start, *headers, host=TRANSLATED_HOST), raw, differs=differs)


PUBLIC = f"https://{TRANSLATED_HOST}"
TRANSLATIONS = {
    "translated-origin": translated("POST /", f"Origin: {PUBLIC}", parts={"app.header.origin": [f"http://{UPSTREAM}"]}),
    "translated-destination": translated(
        "MOVE /a",
        f"Destination: {PUBLIC}/b%20c",
        f"If: <{PUBLIC}/a> (<urn:x>)",
        parts={
            "app.header.destination": [f"http://{UPSTREAM}/b%20c"],
            "app.header.if": [f"<http://{UPSTREAM}/a> (<urn:x>)"],
        },
    ),
    "translated-links": translated(
        "GET /",
        raw=response(
            "302 Found",
            *(f"{name}: http://{UPSTREAM}/a" for name in ("Location", "Content-Location")),
            f"Link: <http://{UPSTREAM}/b>; rel=next, <https://example.net/>; rel=help",
            f"Refresh: 5; url=http://{UPSTREAM}/c",
        ),
        parts={
            "visitor.header.location": [f"{PUBLIC}/a"],
            "visitor.header.content-location": [f"{PUBLIC}/a"],
            "visitor.header.link": [f"<{PUBLIC}/b>; rel=next, <https://example.net/>; rel=help"],
            "visitor.header.refresh": [f"5; url={PUBLIC}/c"],
        },
    ),
    "translated-cookie": translated(
        "GET /",
        raw=response("200 OK", "Set-Cookie: id=1; Domain=127.0.0.1"),
        parts={"visitor.header.set-cookie": [f"id=1; Domain={TRANSLATED_HOST}"]},
    ),
    "foreign-origin": one(
        request("POST /", "Origin: https://example.net", host=TRANSLATED_HOST), differs={"upstream-host": refused(403)}
    ),
}

CASES = (
    TARGETS | REQUEST_HEADERS | UPLOADS | STATUS_LINES | RESPONSE_HEADERS | DOWNLOADS | UPGRADES | LOGINS | TRANSLATIONS
)
