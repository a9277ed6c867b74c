"""Running a row: fresh proxies and apps for each round, with their loads taking turns."""

import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from compare import mutual_tls
from compare.job import CLIENT, PUBLIC_HOST, BenchmarkError, Job, Site
from compare.loads import Run, Turns, expect_refusals
from compare.login import log_in
from compare.processes import APP_CORE, PROXY_CORE, Server, free_port, program, serving
from compare.proxies import Proxy
from compare.results import BASELINE, OURS, SUBJECT, Result
from compare.rows import Row
from compare.wire import Wire, request_head


def write_certificate(pem: Path) -> None:
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=benchmark -keyout -"
    names = f"subjectAltName=DNS:{PUBLIC_HOST},DNS:localhost"
    made = subprocess.run([program("openssl"), *options.split(), "-addext", names], capture_output=True, check=True)
    pem.write_bytes(made.stdout)


def check_the_job(job: Job, site: Site, credentials: Mapping[str, str]) -> None:
    """A proxy that skipped part of the job would look cheap."""
    if not job.tls:  # nginx and Caddy shake hands before they refuse.
        expect_refusals(site.port, 1)
    identity = site.client_pem if job.mutual_tls_cipher else None
    with Wire.to(site.port, site.pem if job.tls else None, identity) as wire:
        forged = {"X-Forwarded-For": f"10.9.9.9, {CLIENT}", "X-Real-Ip": "10.9.9.9", "Remote-User": "root"}
        wire.get_small(request_head(headers={**forged, **credentials}))
        if not job.tcp:
            wire.send(request_head(headers={"Host": "other.example.org", "X-Forwarded-Host": "other.example.org"}))
            wire.expect_status(421)
    if job.login:
        with Wire.to(site.port) as wire:
            wire.send(request_head())
            wire.expect_status(401)


@contextmanager
def attached(command: str | None, proxy: Server) -> Iterator[None]:
    """Runs a profiler beside the load, and interrupts it afterwards."""
    if not command:
        yield
        return
    name, *arguments = shlex.split(command.replace("{pid}", ",".join(map(str, proxy.pids()))))
    with subprocess.Popen([program(name), *arguments]) as profiler:
        try:
            yield
        finally:
            profiler.send_signal(signal.SIGINT)


def sample(row: Row, name: str, proxy: Proxy, job: Job, seconds: float, entrants: int, attach: str | None) -> Turns:
    with tempfile.TemporaryDirectory(prefix="doorstep-bench-") as temporary:
        folder, app_port = Path(temporary), free_port()
        with serving(row.app(job, app_port, folder), app_port, APP_CORE, folder, may_end=job.holds) as app:
            site = Site(folder, free_port(), app_port)
            if job.tls:
                write_certificate(site.pem)
            if job.mutual_tls_cipher:
                mutual_tls.prepare(site, job.mutual_tls_cipher)
            with serving(proxy(job, site), site.port, PROXY_CORE, folder) as server:
                credentials = log_in(site.port) if job.login else {}
                check_the_job(job, site, credentials)
                if job.mutual_tls_cipher:
                    mutual_tls.check(site, is_peer=name not in OURS)
                with attached(attach, server):
                    return (yield from row.load(Run(server, app, seconds, entrants, site, job, credentials)))


def entrants(row: Row, proxies: Mapping[str, Proxy]) -> list[tuple[str, Proxy, Job]]:
    if row.rival_job is None:
        return [(name, proxy, row.job) for name, proxy in proxies.items() if name not in row.without]
    if SUBJECT not in proxies:
        return []
    if row.job.apps > 1 or row.job.login:  # A baseline may be older than shared listeners and the login.
        proxies = {SUBJECT: proxies[SUBJECT]}
    rival, rival_job = row.rival_job
    ours = [(name, proxies[name], row.job) for name in (SUBJECT, BASELINE) if name in proxies]
    return [*ours, (rival, proxies[SUBJECT], rival_job)]


def in_turns(row: Row, samples: Mapping[str, Turns]) -> dict[str, list[float]]:
    figures: dict[str, list[float]] = {}
    with ExitStack() as stack:
        for turns in samples.values():
            stack.enter_context(closing(turns))
        while unfinished := [name for name in samples if name not in figures]:
            for name in unfinished:
                try:
                    next(samples[name])
                except StopIteration as end:
                    figures[name] = end.value
                except BenchmarkError as error:
                    raise BenchmarkError(f"{name} in row {row.name}: {error}") from error
    return figures


def run_row(row: Row, proxies: Mapping[str, Proxy], rounds: int, seconds: float, attach: str | None) -> list[Result]:
    order = entrants(row, proxies)
    results = [Result(row, measure, {name: [] for name, _, _ in order}) for measure in row.measures if order]
    for _ in range(min(rounds, row.most_rounds or rounds)):
        samples = {name: sample(row, name, proxy, job, seconds, len(order), attach) for name, proxy, job in order}
        for name, figures in in_turns(row, samples).items():
            for result, figure in zip(results, figures, strict=True):
                result.samples[name].append(figure)
        order = order[1:] + order[:1]
    return results
