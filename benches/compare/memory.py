"""The rows that weigh a proxy at rest. Each proxy runs alone, since PSS depends on who shares its pages."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from compare.job import MIB
from compare.loads import Run
from compare.processes import CpuClock
from compare.wire import Wire

QUIET_SECONDS = 5.0


def idle(run: Run) -> list[float]:
    """PSS and private dirty memory in MiB, and wake-ups a second."""
    time.sleep(0.5)
    seconds, before = max(run.seconds, QUIET_SECONDS), run.proxy.wakeups()
    time.sleep(seconds)
    return [*run.proxy.weigh(), (run.proxy.wakeups() - before) / seconds]


def start_up(run: Run) -> list[float]:
    """CPU in milliseconds and PSS in MiB, for all that a proxy has done up to its first requests."""
    return [1e3 * CpuClock(run.proxy).seconds(), run.proxy.weigh()[0]]


def _weigh_quiet(run: Run, wires: list[Wire], prove_alive: Callable[[Wire], None]) -> list[float]:
    time.sleep(QUIET_SECONDS)
    weights = run.proxy.weigh()
    for wire in wires:
        prove_alive(wire)
    return weights


def quiet_websockets(run: Run, count: int) -> list[float]:
    with ExitStack() as stack:
        wires = []
        for _ in range(count):
            wire = stack.enter_context(Wire.to(run.proxy.port))
            wire.open_websocket()
            wire.exchange_message()
            wires.append(wire)
        return _weigh_quiet(run, wires, Wire.exchange_message)


def idle_pool(run: Run, count: int) -> list[float]:
    """The transfers overlap, as they must have for Traefik to open so many connections."""
    with ExitStack() as stack, ThreadPoolExecutor(count) as threads:
        wires = [stack.enter_context(Wire.to(run.proxy.port)) for _ in range(count)]
        list(threads.map(lambda wire: wire.download(2 * MIB), wires))
        list(threads.map(lambda wire: wire.upload(2 * MIB), wires))
        return _weigh_quiet(run, wires, Wire.get_small)
