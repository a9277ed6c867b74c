"""The rows of the table: the work, what is measured, and the target."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from compare import client_loads, clients, loads, login, memory, pressure
from compare.apps import App, bulk_app, mixed_app, narrow_app, small_app
from compare.generators import h2load, wrk
from compare.job import Job
from compare.loads import Load, Run, Turns
from compare.mutual_tls import AES, CHACHA20
from compare.wire import Wire

STEADY_ROUNDS = 1
"""For the rows that weigh thousands of connections, whose samples take long and vary little."""


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    most_ratio: float | None = None
    """The target, as a multiple of the best rival's median."""
    most_release_ratio: float | None = None
    """The target of a build with a profile, if that is another."""
    most: float | None = None
    """A target in the measure's own unit."""


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    measures: list[Measure]
    load: Load
    job: Job = field(default_factory=Job)
    app: App = small_app
    most_rounds: int | None = None
    rival_job: tuple[str, Job] | None = None
    """If set, doorstep's rival is itself on this job, in place of the peers."""
    without: tuple[str, ...] = ()
    """The peers that sit this row out."""


def _per_request(*most_ratios: float) -> list[Measure]:
    return [Measure("CPU per request", "µs", *most_ratios)]


def _per_connection(*most_ratios: float) -> list[Measure]:
    return [Measure("CPU per connection", "µs", *most_ratios)]


def _weights(*most_ratios: float) -> list[Measure]:
    return [Measure("PSS", "MiB", *most_ratios), Measure("private dirty", "MiB")]


def _wrk(connections: int, close: bool = False) -> Load:
    return partial(loads.cpu_per_request, generator=partial(wrk, connections=connections, close=close))


def _h2load(connections: int, streams: int) -> Load:
    return partial(loads.cpu_per_request, generator=partial(h2load, connections=connections, streams=streams))


def _bulk(name: str, work: str, load: Load, tcp: bool = False) -> Row:
    measures = [Measure("CPU per GiB", "ms", 1.1, 1.05)]
    # Caddy has no TCP mode without a plugin.
    return Row(name, work, measures, load, Job(bulk=True, tcp=tcp), bulk_app, without=("caddy",) if tcp else ())


def _mutual_tls_bulk(name: str, work: str, kind: Callable[..., clients.Steps], http2: bool = False) -> Row:
    job = Job(tls=True, mutual_tls_cipher=CHACHA20, http2=http2, bulk=True)
    load = partial(client_loads.cpu_per_gib, kind=kind)
    return Row(name, work, [Measure("CPU per GiB", "ms", 1.0)], load, job, bulk_app)


def _alone(measure: Callable[[Run], list[float]]) -> Load:
    def load(run: Run) -> Turns:
        yield from ()  # It gives no other proxy a turn.
        return measure(run)

    return load


def _memory(
    name: str,
    work: str,
    measures: list[Measure],
    weigh: Callable[[Run], list[float]],
    connections: int = 512,
    most_rounds: int = 3,
) -> Row:
    # Memory varies little between rounds. The app is not nginx, which would share pages with the nginx under test.
    return Row(name, work, measures, _alone(weigh), Job(connections=connections), bulk_app, most_rounds)


def _stalled(name: str, work: str, weigh: Callable[[Run, int], list[float]]) -> Row:
    load = _alone(lambda run: weigh(run, 1000))
    measures = _weights(1.0)
    # Caddy takes over twice the memory of either other peer here, so it could not be the best rival.
    return Row(
        name, work, measures, load, Job(connections=1100), narrow_app, most_rounds=STEADY_ROUNDS, without=("caddy",)
    )


def _long_list(name: str, work: str, load: Load) -> Row:
    short = ("10 entries", Job(allow_file_entries=10))
    return Row(name, work, _per_connection(1.1), load, Job(allow_file_entries=100_000), rival_job=short)


ROWS = [
    Row("http", "1 KB responses, 32 connections", _per_request(1.05, 0.88), _wrk(32)),
    Row(
        "mutual-tls",
        "The same over mutual TLS",
        _per_request(0.95, 0.8),
        client_loads.cpu_per_request,
        Job(tls=True, mutual_tls_cipher=AES),
    ),
    Row("http-320", "1 KB responses, 320 connections", _per_request(1.15, 1.0), _wrk(320)),
    Row("http2-streams", "HTTP/2 over TLS, 32 streams on one", _per_request(), _h2load(1, 32), Job(tls=True)),
    Row("latency", "One connection", [Measure(f"p{n} latency", "µs") for n in (50, 99)], loads.latency),
    Row("connect", "A new connection per request", _per_connection(1.15, 1.05), _wrk(32, close=True)),
    Row("refuse", "A refused connection", _per_connection(1.0), loads.cpu_per_refusal),
    _bulk("download", "16 MiB downloads", lambda run: loads.cpu_per_gib(run, Wire.download)),
    _bulk("upload", "16 MiB uploads", lambda run: loads.cpu_per_gib(run, Wire.upload)),
    _bulk("tcp", "Bulk TCP, both ways", lambda run: loads.cpu_per_gib(run, Wire.download, Wire.upload), tcp=True),
    _mutual_tls_bulk("download-tls", "Downloads, mutual TLS", clients.downloads),
    _mutual_tls_bulk("upload-tls", "Uploads, mutual TLS", clients.uploads),
    _mutual_tls_bulk("download-http2", "Downloads, mutual TLS and HTTP/2", clients.downloads, http2=True),
    _mutual_tls_bulk("upload-http2", "Uploads, mutual TLS and HTTP/2", clients.uploads, http2=True),
    Row(
        "handshake",
        "A full mutual TLS handshake",
        [Measure("CPU per handshake", "µs", 1.0)],
        client_loads.cpu_per_handshake,
        Job(tls=True, mutual_tls_cipher=AES),
    ),
    Row(
        "beside-bulk",
        "1 KB responses beside four bulk transfers",
        [Measure("p50 latency", "µs"), Measure("p99 latency", "µs", 1.3)],
        client_loads.latency_beside_bulk,
        Job(bulk=True),
        mixed_app,
    ),
    _memory("idle", "Idle", [*_weights(1.0, 0.85), Measure("wake-ups", "per s", most=1.0)], memory.idle),
    _memory(
        "websockets",
        "5,000 quiet WebSockets",
        _weights(0.4),
        partial(memory.quiet_websockets, count=5000),
        connections=5100,
        most_rounds=STEADY_ROUNDS,
    ),
    _memory(
        "pool",
        "200 idle connections after large transfers",
        _weights(1.0),
        partial(memory.idle_pool, count=200),
    ),
    _stalled("stalled-uploads", "1,000 uploads that the app does not read", pressure.stalled_uploads),
    _stalled("stalled-downloads", "1,000 downloads that nobody reads", pressure.stalled_downloads),
    Row(
        "held",
        "5,000 requests held for an app that is down",
        [Measure("CPU", "% of a core", most=5.0)],
        _alone(partial(pressure.held_requests, count=5000)),
        Job(connections=5100, holds=True),
        bulk_app,
        most_rounds=2,
        without=("nginx", "caddy"),  # nginx cannot wait for an app; HAProxy stands for those that redial.
    ),
    Row("apps", "Among 1,000 apps", _per_request(1.05), _wrk(32), Job(apps=1000), rival_job=("1 app", Job())),
    Row(
        "apps-start",
        "Starting 1,000 apps",
        [Measure("CPU", "ms", 10.0), Measure("PSS", "MiB", 10.0)],
        _alone(memory.start_up),
        Job(apps=1000),
        rival_job=("100 apps", Job(apps=100)),
    ),
    _long_list("list-connect", "Admitted by a list of 100,000", _wrk(32, close=True)),
    _long_list("list-refuse", "Refused by a list of 100,000", loads.cpu_per_refusal),
    Row(
        "login",
        "A browser that is logged in, 32 connections",
        _per_request(1.1),
        login.cpu_per_logged_in_request,
        Job(login=True),
        rival_job=("no login", Job()),
    ),
    Row(
        "login-flood",
        f"Logged in, beside {login.FLOOD_CONNECTIONS} connections that guess passwords",
        [Measure("p99 latency", "µs", 2.0)],
        # In turns, the flood's hashing would slow the rival too, since the two share a core.
        _alone(login.latency_beside_guesses),
        Job(login=True, guesses=True),
        rival_job=("no flood", Job(login=True)),
    ),
    Row(
        "sign-in-flood",
        f"Signing in, beside {login.GUESSES_PER_SECOND} guesses a second at other names",
        [Measure("the slowest", "ms", most=2000)],
        _alone(login.slowest_sign_in),
        Job(login=True, guesses=True),
        most_rounds=1,
        rival_job=("no flood", Job(login=True)),
    ),
]
