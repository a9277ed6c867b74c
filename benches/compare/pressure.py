"""The rows that measure a proxy while its app or its clients have stopped.

A proxy that dropped the work would look cheap, so each row asks the kernel whether all of it is still in place.
"""

import os
import select
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from compare.apps import bulk_app
from compare.job import KIB, LOOPBACK, SMALL_BODY, Job, require
from compare.loads import Run
from compare.processes import APP_CORE, PATIENCE, CpuClock, accepts, serving
from compare.wire import PAYLOAD, SMALL_REQUEST, Wire, narrow, request_head

STILL_SECONDS = 1.0
HELD_SECONDS = 3.0
ESTABLISHED = "01"


class Queues(NamedTuple):
    """The bytes that wait in the kernel at one end of a connection."""

    unsent: int
    unread: int


class Ends(NamedTuple):
    """Both ends of the open connections to one port, by the client's port."""

    clients: dict[int, Queues]
    servers: dict[int, Queues]


def _ends(port: int) -> Ends:
    ends = Ends({}, {})
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, remote, state, queues, *_ = line.split()
        if state == ESTABLISHED:
            local_port, remote_port = int(local[-4:], 16), int(remote[-4:], 16)
            waiting = Queues(*(int(size, 16) for size in queues.split(":")))
            if remote_port == port:
                ends.clients[local_port] = waiting
            elif local_port == port:
                ends.servers[remote_port] = waiting
    return ends


def _wait_until(complaint: str, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_done():
        require(time.monotonic() < deadline, complaint)
        time.sleep(0.05)


@contextmanager
def _requests(run: Run, count: int, head: bytes) -> Iterator[list[Wire]]:
    with ExitStack() as stack:
        wires = []
        for _ in range(count):
            connection = stack.enter_context(socket.socket())
            narrow(connection)
            connection.settimeout(PATIENCE)
            connection.connect((LOOPBACK, run.proxy.port))
            connection.sendall(head)
            wires.append(Wire(connection))
        yield wires


def _require_unanswered(wires: list[Wire]) -> None:
    poll = select.poll()
    for wire in wires:
        poll.register(wire.connection, select.POLLIN)
    ended = len(poll.poll(0))
    require(not ended, f"{ended} of {len(wires)} requests were answered or closed")


def _weigh_stalled(run: Run, count: int, is_upload: bool, feed: Callable[[], object] = lambda: None) -> list[float]:
    """Weighs the proxy during a time in which every transfer is backed up on both hops, and no byte moves."""
    deadline = time.monotonic() + PATIENCE
    while True:
        feed()
        before = _ends(run.proxy.port), _ends(run.app.port)
        time.sleep(STILL_SECONDS)
        weights = run.proxy.weigh()
        hops = _ends(run.proxy.port), _ends(run.app.port)
        stalled = min(_count_backed_up(hop, is_upload) for hop in hops)
        if stalled == count and hops == before:
            return weights
        require(time.monotonic() < deadline, f"the transfers did not settle: {stalled} of {count} are open and stalled")


def _count_backed_up(hop: Ends, is_upload: bool) -> int:
    senders, receivers = (hop.clients, hop.servers) if is_upload else (hop.servers, hop.clients)
    return sum(port in senders and end.unread > 0 for port, end in receivers.items())


def stalled_uploads(run: Run, count: int) -> list[float]:
    with _requests(run, count, request_head("POST", "/stall", {"Content-Length": len(PAYLOAD)})) as wires:
        connections = {wire.connection.getsockname()[1]: wire.connection for wire in wires}
        unsent = dict.fromkeys(connections, memoryview(PAYLOAD))
        for connection in connections.values():
            connection.setblocking(False)

        def feed() -> bool:
            """Sends only where the proxy has read everything: the kernel would queue gigabytes for it otherwise."""
            drained = [port for port, end in _ends(run.proxy.port).servers.items() if end.unread == 0]
            for port in connections.keys() & drained:
                require(unsent[port], "the proxy took a whole upload that the app did not read")
                with suppress(BlockingIOError):
                    unsent[port] = unsent[port][connections[port].send(unsent[port][: 64 * KIB]) :]
            return not drained

        figures = _weigh_stalled(
            run, count, is_upload=True, feed=lambda: _wait_until("the uploads did not stall", feed)
        )
        _require_unanswered(wires)
        return figures


def stalled_downloads(run: Run, count: int) -> list[float]:
    with _requests(run, count, request_head(path=f"/bytes/{len(PAYLOAD)}")) as wires:
        figures = _weigh_stalled(run, count, is_upload=False)
        for wire in wires:
            wire.expect_status(200)
        return figures


def held_requests(run: Run, count: int) -> list[float]:
    """CPU as a percentage of a core. The app comes back afterwards, and every request must then be answered."""
    os.kill(run.app.pid, signal.SIGKILL)
    _wait_until("the app did not stop", lambda: not accepts(run.app.port))
    with _requests(run, count, SMALL_REQUEST) as wires:

        def has_read_all() -> bool:
            _require_unanswered(wires)
            return sum(end.unread == 0 for end in _ends(run.proxy.port).servers.values()) == count

        _wait_until("the proxy did not read every request", has_read_all)
        time.sleep(STILL_SECONDS)
        clock = CpuClock(run.proxy)
        started, before = time.monotonic(), clock.seconds()
        time.sleep(max(run.seconds, HELD_SECONDS))
        percent = 100 * (clock.seconds() - before) / (time.monotonic() - started)
        _require_unanswered(wires)

        with tempfile.TemporaryDirectory(prefix="doorstep-bench-") as name:
            folder = Path(name)
            with serving(bulk_app(Job(), run.app.port, folder), run.app.port, APP_CORE, folder):
                deadline = time.monotonic() + PATIENCE
                for wire in wires:
                    require(time.monotonic() < deadline, "the held requests were not all answered")
                    wire.expect_status(200)
                    wire.expect(SMALL_BODY)
        return [percent]
