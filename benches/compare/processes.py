"""Starting programs on chosen cores, and reading what they have used."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from compare.job import LOOPBACK, BenchmarkError, require

PATIENCE = 60.0

# The proxy has the last core to itself. The app shares the load's core unless there is a third.
CORES = sorted(os.sched_getaffinity(0))
LOAD_CORE = CORES[0]
APP_CORE = CORES[1] if len(CORES) > 2 else LOAD_CORE
PROXY_CORE = CORES[-1]


def program(name: str) -> str:
    found = shutil.which(name)
    if not found:
        raise BenchmarkError(f"{name} is missing: install it, or leave out what needs it with --proxies or --rows")
    return found


def give_way() -> None:
    """From now on, the calling thread runs only while no ordinary one wants its core."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Server:
    """A running program with all of its processes and threads."""

    port: int
    pid: int

    def pids(self) -> list[int]:
        found = []
        for entry in filter(str.isdigit, os.listdir("/proc")):
            with suppress(ProcessLookupError):
                if os.getpgid(int(entry)) == self.pid:
                    found.append(int(entry))
        return found

    def weigh(self) -> list[float]:
        """PSS in MiB, and the private dirty memory in it, which is the part that the kernel cannot drop."""
        rollups = [Path(f"/proc/{pid}/smaps_rollup") for pid in self.pids()]
        return [sum(_field(rollup, name) for rollup in rollups) / 1024 for name in ("Pss", "Private_Dirty")]

    def wakeups(self) -> int:
        threads = [status for pid in self.pids() for status in Path(f"/proc/{pid}/task").glob("*/status")]
        return sum(_field(status, "voluntary_ctxt_switches") for status in threads)


class CpuClock:
    """User and kernel time of a server, from the scheduler's nanosecond counters. Threads that have ended count."""

    def __init__(self, server: Server) -> None:
        # What clock_getcpuclockid(3) returns on Linux.
        self._clocks = [(~pid << 3) | 2 for pid in server.pids()]

    def seconds(self) -> float:
        return sum(map(time.clock_gettime_ns, self._clocks)) / 1e9


def _field(path: Path, name: str) -> int:
    return int(re.findall(rf"^{name}:\s+(\d+)", path.read_text(), re.MULTILINE)[0])


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def serving(argv: Sequence[str], port: int, core: int, folder: Path, may_end: bool = False) -> Iterator[Server]:
    """Runs a server for the length of the block. A failure inside it gains the end of the server's log."""
    log_path = folder / f"{port}.log"
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(Path(__file__).parents[1])}
    with log_path.open("wb") as log:
        child = subprocess.Popen(
            [program("taskset"), "--cpu-list", str(core), *argv],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            cwd=folder,
            # Linux shares a core between sessions first, so `give_way` needs the app and the load in the same one.
            start_new_session=core == PROXY_CORE,
            process_group=None if core == PROXY_CORE else 0,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not accepts(port):
            require(child.poll() is None and time.monotonic() < deadline, f"{argv[0]} did not start")
            time.sleep(0.01)
        yield Server(port, child.pid)
        require(may_end or child.poll() is None, f"{argv[0]} ended during the run")
    except (BenchmarkError, OSError) as error:
        tail = log_path.read_text(errors="replace").splitlines()[-8:]
        raise BenchmarkError("\n".join([str(error), *(f"  {Path(argv[0]).name}: {line}" for line in tail)])) from error
    finally:
        if child.returncode is None:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
