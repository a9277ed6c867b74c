"""A peer that loses power is freed in about two minutes in every state, and one that only pauses is kept.

It waits for the real timers, so .ci/full runs it: `tests/system/run --capture=no on_demand/test_vanished_peer.py`.
"""

import http.client
import ssl
import struct
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from support.proxy import start_doorstep
from support.site import HOST, SERVER_NAME, make_pair, server_tls_keys
from support.stalling_app import download
from support.stalls import CONTROL_SOCKET, app_statuses, sockets, start_stalling_app

EARLIEST, LATEST = 60, 150
GIVE_UP = 240
"""Past `LATEST`, so that a failure tells a late end from none."""
FIRST_PORT = 8001
UPLOAD_LENGTH = 1 << 30
DROP_EVERYTHING = """
    table inet vanish {
        chain in { type filter hook input priority 0; policy drop; }
        chain out { type filter hook output priority 0; policy drop; }
    }
"""
DATA, HEADERS, SETTINGS, WINDOW_UPDATE = 0, 1, 4, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4
INITIAL_WINDOW_SIZE = 4


@dataclass(frozen=True)
class State:
    path: str
    kind: str = "get"
    """get, upload, tunnel, or tunnel-upload. An upload goes on until it blocks."""
    wire: str = "http1"
    """http1, tls, tcp, http2, or http2-no-window, whose stream gets no window beyond the first."""
    closed_window: str | None = None
    """Whose TCP window must be closed before the peer vanishes: the peer's or the app's."""


VANISHING = {
    "unacknowledged": State("/drip"),
    "unacknowledged-http2": State("/drip", wire="http2"),
    "unacknowledged-late": State("/late"),
    "download-relayed": State("/download", closed_window="peer"),
    "download-chunked": State("/chunked", closed_window="peer"),
    "download-tls": State("/download", wire="tls", closed_window="peer"),
    "download-http2": State("/download", wire="http2", closed_window="peer"),
    "stream-without-window": State("/download", wire="http2-no-window"),
    "tunnel-blocked-on-app": State("/hang", "tunnel-upload", closed_window="app"),
    "tunnel-blocked-on-app-tls": State("/hang", "tunnel-upload", "tls", closed_window="app"),
    "tunnel-blocked-on-app-tcp": State("/hang", "tunnel-upload", "tcp", closed_window="app"),
    "tunnel-blocked-on-peer": State("/download", "tunnel", closed_window="peer"),
    "tunnel-quiet": State("/echo", "tunnel"),
    "hung-app": State("/hang"),
    "hung-app-http2": State("/hang", wire="http2"),
    "upload": State("/hang", "upload", closed_window="app"),
    "upload-tls": State("/hang", "upload", "tls", closed_window="app"),
    "upload-http2": State("/hang", "upload", "http2", closed_window="app"),
}
STAYING = {
    "paused-download": State("/download", closed_window="peer"),
    "kept-tunnel": State("/echo", "tunnel"),
}
STATES = VANISHING | STAYING
PORTS = {name: port for port, name in enumerate(STATES, FIRST_PORT)}


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def upload_over_http2(connection):
    """Sends as much as the stream's window allows, until no more is granted."""
    window = 65535
    connection.settimeout(1)
    with suppress(TimeoutError), connection.makefile("rb") as reader:
        while True:
            length, kind, flags, stream = struct.unpack(">3sBBI", reader.read(9))
            payload = reader.read(int.from_bytes(length))
            if kind == SETTINGS and not flags & ACK:
                window += dict(struct.iter_unpack(">HI", payload)).get(INITIAL_WINDOW_SIZE, 65535) - 65535
                connection.sendall(frame(SETTINGS, ACK, 0))
            elif kind == WINDOW_UPDATE and stream == 1:
                window += int.from_bytes(payload)
            while window > 0:
                size = min(window, 16384)
                connection.sendall(frame(DATA, 0, 1, bytes(size)))
                window -= size


def begin_http2(connection, state):
    is_upload = state.kind == "upload"
    fields = {":method": "POST" if is_upload else "GET", ":scheme": "http", ":authority": HOST, ":path": state.path}
    block = "".join(f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in fields.items()).encode()
    window = 65535 if state.wire == "http2-no-window" else 1 << 30
    connection.sendall(
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        + frame(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, window))
        + frame(WINDOW_UPDATE, 0, 0, (1 << 30).to_bytes(4))
        + frame(HEADERS, END_HEADERS | (0 if is_upload else END_STREAM), 1, block)
    )
    if is_upload:
        upload_over_http2(connection)


def begin_http1(connection, state):
    is_tunnel = state.kind.startswith("tunnel")
    method, more = "GET", "Connection: upgrade\r\nUpgrade: websocket\r\n" if is_tunnel else ""
    if state.kind == "upload":
        method, more = "POST", f"Content-Length: {UPLOAD_LENGTH}\r\n"
    connection.sendall(f"{method} {state.path} HTTP/1.1\r\nHost: {HOST}\r\n{more}\r\n".encode())
    if is_tunnel:
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
            head += byte
        assert head.startswith(b"HTTP/1.1 101"), head
    if state.kind.endswith("upload"):
        connection.settimeout(0.5)
        with suppress(TimeoutError):
            for _ in range(UPLOAD_LENGTH >> 16):
                connection.sendall(bytes(1 << 16))


def begin(host, name, pair):
    state, connection = STATES[name], host.connect(host.lab.pi.ipv4, PORTS[name])
    if state.wire == "tls":
        context = ssl.create_default_context(cafile=pair / "ca.crt")
        connection = context.wrap_socket(connection, server_hostname=SERVER_NAME)
    (begin_http2 if state.wire.startswith("http2") else begin_http1)(connection, state)
    return connection


def publish_an_app_for_each_state(lab, pair):
    lines = [CONTROL_SOCKET, f'allow = ["{lab.node.ipv4}", "{lab.stranger.ipv4}"]']
    for name, port in PORTS.items():
        lines += [f"[apps.{name}]", f'listen = "{lab.pi.ipv4}:{port}"', f'upstream = "127.0.0.1:{port}"']
        lines += [{"tls": server_tls_keys(pair), "tcp": 'mode = "tcp"'}.get(STATES[name].wire, "")]
    return start_doorstep(lab.pi, "\n".join(lines))


def is_in_its_state(lab, proxy, name):
    sides = {"peer": f"sport = :{PORTS[name]}", "app": f"dport = :{PORTS[name]}"}
    found = {side: sockets(lab.pi, proxy, selector) for side, selector in sides.items()}
    closed = STATES[name].closed_window
    return len(found["peer"]) == len(found["app"]) == 1 and (not closed or "timer:(persist" in found[closed][0])


def apps_that_hold_something(lab):
    return {
        name
        for name, app in app_statuses(lab.pi).items()
        if app["counts"]["connections_open"] or app["share"]["descriptors"] or app["share"]["memory"]
    }


def watch_until_freed(lab):
    """The seconds until each vanished state was freed. It lasts until `LATEST` at least, for those that stay."""
    started, freed = time.monotonic(), {}
    while (seconds := time.monotonic() - started) < (LATEST if len(freed) == len(VANISHING) else GIVE_UP):
        holding = apps_that_hold_something(lab)
        assert holding >= STAYING.keys(), f"a live peer was cut after {seconds:.0f} s"
        freed = dict.fromkeys(VANISHING.keys() - holding, round(seconds)) | freed
        time.sleep(1)
    return freed


def test_a_vanished_peer_is_freed_in_every_state_and_a_live_one_is_kept(lab, tmp_path):
    pair = make_pair(tmp_path / "pair")
    start_stalling_app(lab.pi, *PORTS.values())
    proxy = publish_an_app_for_each_state(lab, pair)
    with ExitStack() as stack:
        paused, tunnel = (stack.enter_context(begin(lab.node, name, pair)) for name in STAYING)
        for name in VANISHING:
            stack.enter_context(begin(lab.stranger, name, pair))
        for name in STATES:
            proxy.wait_for(f"the state {name}", lambda name=name: is_in_its_state(lab, proxy, name))

        # With its link down instead, failed ARP requests would give the Pi a hint.
        lab.stranger.run("nft", "-f", "-", input=DROP_EVERYTHING)
        freed = watch_until_freed(lab)
        print()
        for name in VANISHING:
            print(f"{name:28}" + (f"freed after {freed[name]} s" if name in freed else f"held after {GIVE_UP} s"))

        response = http.client.HTTPResponse(paused)
        response.begin()
        is_intact = response.read() == download()
        assert is_intact
        tunnel.sendall(b"!")
        assert tunnel.recv(1) == b"!"

        assert [name for name in VANISHING if not EARLIEST <= freed.get(name, GIVE_UP) <= LATEST] == []
        for name in VANISHING:
            assert not sockets(lab.pi, proxy, f"sport = :{PORTS[name]} or dport = :{PORTS[name]}"), name
