"""The loads that come from the clients in `compare.clients`."""

import statistics
import time
from collections.abc import Callable, Generator

from compare import clients
from compare.clients import Steps, client
from compare.job import MIB, require
from compare.loads import SETTLE_SECONDS, WARM_UP_TURNS, Run, Turns, cpu_per_step, repeat_for_a_turn
from compare.wire import PAYLOAD, Wire

PAUSE_SECONDS = 0.0005
"""Between small requests. Without it they would leave the bulk transfers no time on the load's core."""


def _cpu_per_client_step(run: Run, kind: Callable[..., Steps]) -> Generator[None, None, float]:
    site = run.site
    settings = site.port, run.job.mutual_tls_cipher, "h2" if run.job.http2 else "http/1.1", site.pem, site.client_pem
    with client(kind, *settings, environment={"OPENSSL_CONF": str(site.client_offer)}) as running:
        return (yield from cpu_per_step(run, running.step))


def cpu_per_handshake(run: Run) -> Turns:
    """Microseconds."""
    seconds = yield from _cpu_per_client_step(run, clients.handshakes)
    return [1e6 * seconds / clients.HANDSHAKES_PER_STEP]


def cpu_per_request(run: Run) -> Turns:
    """Microseconds."""
    seconds = yield from _cpu_per_client_step(run, clients.small_requests)
    return [1e6 * seconds / clients.REQUESTS_PER_STEP]


def cpu_per_gib(run: Run, kind: Callable[..., Steps]) -> Turns:
    """Milliseconds, for 16 MiB transfers one after another on one connection."""
    seconds = yield from _cpu_per_client_step(run, kind)
    return [1e3 * seconds * 1024 * MIB / len(PAYLOAD)]


def latency_beside_bulk(run: Run) -> Turns:
    """Microseconds at the median and the 99th percentile, with the app's and the client's own time in them."""
    times: list[float] = []
    with Wire.to(run.proxy.port) as wire, client(clients.background, run.proxy.port, environment={}) as bulk:

        def timed_request() -> None:
            time.sleep(PAUSE_SECONDS)
            started = time.perf_counter_ns()
            wire.get_small()
            times.append((time.perf_counter_ns() - started) / 1e3)

        for turn in range(run.turns):
            bulk.resume()
            if turn in (0, WARM_UP_TURNS):
                finished_before = bulk.step()
                times.clear()
            time.sleep(SETTLE_SECONDS)
            repeat_for_a_turn(timed_request)
            if turn == run.turns - 1:
                require(bulk.step() > finished_before, "a bulk transfer stood still: is the machine busy?")
            bulk.pause()
            time.sleep(SETTLE_SECONDS)
            yield
    percentiles = statistics.quantiles(times, n=100)
    return [percentiles[49], percentiles[98]]
