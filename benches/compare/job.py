"""The job that every proxy is given, and the traffic that it sees."""

from dataclasses import dataclass
from pathlib import Path

KIB = 1024
MIB = 1024 * KIB

LOOPBACK = "127.0.0.1"
STRANGER = "127.0.0.9"
ALLOWED = (LOOPBACK, "192.0.2.0/28")
PUBLIC_HOST = "app.example.org"
CLIENT = "203.0.113.7"
HOLD_SECONDS = 600
USER = "alice"
PASSWORD = "a password for the benchmark"

SMALL_BODY = b"0123456789abcdef" * 64

OTHER_USERS = ("ben", "cleo", "dan")
TRAEFIK_HEADERS = {
    "Host": PUBLIC_HOST,
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "Accept-Encoding": "gzip, deflate, br",
    "X-Forwarded-For": CLIENT,
    "X-Forwarded-Host": PUBLIC_HOST,
    "X-Forwarded-Port": "443",
    "X-Forwarded-Proto": "https",
    "X-Forwarded-Server": "traefik-6d9f8b7c5-x2k4q",
    "X-Real-Ip": CLIENT,
}

# The apps answer 500 unless a request arrives with these values. An empty one means that the header is gone.
EXPECTED_AT_APP = {
    "Host": PUBLIC_HOST,
    "X-Forwarded-For": CLIENT,
    "X-Real-Ip": CLIENT,
    "X-Forwarded-Host": PUBLIC_HOST,
    "X-Forwarded-Port": "443",
    "X-Forwarded-Proto": "https",
    "X-Forwarded-Server": "",
    "Remote-User": "",
}


class BenchmarkError(Exception):
    """A run that cannot be trusted, or cannot start."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BenchmarkError(complaint)


@dataclass(frozen=True)
class Job:
    """What a row asks of a proxy beyond the allow-list, the Host check and the rewriting of headers."""

    tls: bool = False
    mutual_tls_cipher: str | None = None
    """If set, a client must show a certificate, and the load offers only this cipher."""
    http2: bool = False
    """With mutual TLS, the load speaks HTTP/2, as Traefik does for an h2c app."""
    tcp: bool = False
    bulk: bool = False
    """Peers get 256 KiB buffers for bulk rows, and keep their small defaults for the rows that count memory."""
    connections: int = 512
    """Peers are sized for this many, since nginx sets memory aside for each at start."""
    allow_file_entries: int = 0
    apps: int = 1
    """How many share doorstep's listener. The requests are for one of them."""
    holds: bool = False
    """The app goes down, and requests must wait for it for up to `HOLD_SECONDS`."""
    login: bool = False
    guesses: bool = False
    """Wrong passwords come in beside the load."""


@dataclass(frozen=True)
class Site:
    """Where one run of one proxy takes place."""

    folder: Path
    port: int
    app_port: int

    @property
    def pem(self) -> Path:
        """A certificate and its key."""
        return self.folder / "server.pem"

    @property
    def client_ca(self) -> Path:
        return self.folder / "client-ca.pem"

    @property
    def client_pem(self) -> Path:
        """A certificate from `client_ca`, and its key."""
        return self.folder / "client.pem"

    @property
    def client_offer(self) -> Path:
        """An OpenSSL configuration with the client's cipher and groups."""
        return self.folder / "client.cnf"
