"""wrk and h2load. Each keeps up its load for the length of a block, and then checks what it was answered."""

import base64
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from compare.job import LOOPBACK, SMALL_BODY, TRAEFIK_HEADERS, USER, BenchmarkError, require
from compare.processes import PATIENCE, program


@dataclass(frozen=True)
class Traffic:
    child: subprocess.Popen[str]

    def pause(self) -> None:
        self.child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        if self.child.poll() is not None:
            output = self.child.communicate()[0]
            raise BenchmarkError(f"the load generator ended early, with code {self.child.returncode}:\n{output}")
        self.child.send_signal(signal.SIGCONT)


def _header_flags(headers: Mapping[str, str]) -> list[str]:
    return [f"--header={name}: {value}" for name, value in headers.items()]


@contextmanager
def _running(argv: list[str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def _figures(child: subprocess.Popen[str], pattern: str, seconds: float = 0) -> list[int]:
    output = child.communicate(timeout=seconds + PATIENCE)[0]
    found = re.search(pattern, output, re.DOTALL)
    require(found, f"the load generator failed:\n{output}")
    return [int(figure) for figure in found.groups()] if found else []


def wrk(
    port: int,
    seconds: float,
    connections: int,
    close: bool = False,
    more_headers: Mapping[str, str] | None = None,
) -> AbstractContextManager[Traffic]:
    headers = {**TRAEFIK_HEADERS, **({"Connection": "close"} if close else {}), **(more_headers or {})}
    return _scripted_wrk("verify.lua", SMALL_BODY.decode(), f"http://{LOOPBACK}:{port}/", headers, seconds, connections)


def guesser(port: int, seconds: float, connections: int) -> AbstractContextManager[Traffic]:
    """Each connection sends its next wrong password as soon as the last one is refused."""
    name = base64.b64encode(f"{USER}:".encode()).decode()
    return _scripted_wrk("guess.lua", name, f"http://{LOOPBACK}:{port}/", TRAEFIK_HEADERS, seconds, connections)


@contextmanager
def _scripted_wrk(
    script: str, argument: str, url: str, headers: Mapping[str, str], seconds: float, connections: int
) -> Iterator[Traffic]:
    argv = [program("wrk"), "--threads=1", f"--connections={connections}", f"--duration={int(seconds + PATIENCE)}"]
    argv += [f"--timeout={int(PATIENCE)}", f"--script={Path(__file__).with_name(script)}", *_header_flags(headers)]
    with _running([*argv, url, "--", argument]) as child:
        yield Traffic(child)
        child.send_signal(signal.SIGCONT)
        while child.poll() is None:  # An interrupt counts only if it reaches wrk's main thread.
            child.send_signal(signal.SIGINT)
            time.sleep(0.01)
        answered, failed = _figures(child, r"answered=(\d+) failed=(\d+)")
        require(answered and not failed, f"wrk: {failed} failed or wrong, {answered} answered")


@contextmanager
def h2load(port: int, seconds: float, connections: int, streams: int) -> Iterator[Traffic]:
    """It reports only if it runs its time out. It cannot compare bodies, so status and total length are checked."""
    headers = {":authority" if name == "Host" else name: value for name, value in TRAEFIK_HEADERS.items()}
    argv = [program("h2load"), "--npn-list=h2", f"--clients={connections}", f"--max-concurrent-streams={streams}"]
    argv += [f"--duration={round(1000 * seconds)}ms", *_header_flags(headers)]
    with _running([*argv, f"https://localhost:{port}/"]) as child:
        yield Traffic(child)
        child.send_signal(signal.SIGCONT)
        pattern = r"protocol: h2\n.* (\d+) done, (\d+) succeeded, (\d+) failed, (\d+) errored.*\((\d+)\) data"
        done, succeeded, failed, errored, data = _figures(child, pattern, seconds)
        require(done == succeeded > 0 and not failed + errored, f"h2load: {succeeded} of {done} succeeded")
        in_flight = connections * streams
        require(0 <= data / len(SMALL_BODY) - done <= in_flight, f"h2load: {data} bytes in {done} bodies")
