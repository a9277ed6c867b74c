"""An app whose paths stall in chosen ways: `stalling_app.py PORT...`. It logs each path as the request arrives."""

import hashlib
import random
import socket
import sys
import threading
import time
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

LATE_SECONDS = 90


def download() -> bytes:
    """More than all the buffers on its way can hold."""
    return random.Random(1).randbytes(16 << 20)


class Handler(StreamRequestHandler):
    body = b""

    def handle(self) -> None:
        with suppress(OSError):
            head = []
            while line := self.rfile.readline().strip():
                head.append(line.decode().lower())
            if head:
                path = head[0].split()[1]
                headers = dict(line.split(": ", 1) for line in head[1:])
                sys.stdout.write(f"got {path}\n")
                sys.stdout.flush()
                if "upgrade" in headers:
                    self.send_head("101 Switching Protocols", "Connection: upgrade", f"Upgrade: {headers['upgrade']}")
                    self.tunnel(path)
                else:
                    self.respond(path, int(headers.get("content-length", 0)))

    def send_head(self, status: str, *headers: str) -> None:
        self.wfile.write("\r\n".join([f"HTTP/1.1 {status}", *headers, "", ""]).encode())

    def send_body(self, body: bytes) -> None:
        self.send_head("200 OK", "Connection: close", f"Content-Length: {len(body)}")
        self.wfile.write(body)

    def send_chunk(self, chunk: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def respond(self, path: str, length: int) -> None:
        match path:
            case "/digest":
                self.send_body(hashlib.sha256(self.rfile.read(length)).hexdigest().encode())
            case "/download":
                self.send_body(self.body)
            case "/photo":
                self.send_body(self.body[:400_000])
            case "/chunked":
                self.send_head("200 OK", "Connection: close", "Transfer-Encoding: chunked")
                self.send_chunk(self.body)
                self.send_chunk(b"")
            case "/drip" | "/late":
                self.send_head("200 OK", "Transfer-Encoding: chunked")
                time.sleep(LATE_SECONDS if path == "/late" else 0)
                while True:
                    self.send_chunk(b".")
                    time.sleep(1)
            case "/hang":
                threading.Event().wait()

    def tunnel(self, path: str) -> None:
        match path:
            case "/echo":
                while data := self.connection.recv(65536):
                    self.wfile.write(data)
            case "/download":
                self.wfile.write(self.body)
            case "/hang":
                threading.Event().wait()


class Server(ThreadingTCPServer):
    request_queue_size = 1024

    def server_bind(self) -> None:
        # Small buffers and segments make an upload stall early.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
        super().server_bind()


if __name__ == "__main__":
    Handler.body = download()
    for port in sys.argv[1:]:
        threading.Thread(target=Server(("127.0.0.1", int(port)), Handler).serve_forever).start()
    threading.Event().wait()
