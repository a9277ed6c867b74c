"""The loads of the rows that measure the login."""

import itertools
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from urllib.parse import urlencode

from compare.generators import guesser, wrk
from compare.job import OTHER_USERS, PASSWORD, PUBLIC_HOST, USER, require
from compare.loads import Run, Turns, cpu_per_request
from compare.wire import Wire, request_head

FLOOD_CONNECTIONS = 512
"""As many as may wait at once."""
FLOOD_SECONDS = 3.0
"""The least that is measured, since a wrong password is answered after a second."""
GUESSES_PER_SECOND = 50
SIGN_IN_SECONDS = 35
"""Longer than a password may wait, so that a queue that grows would show."""


def post_form(port: int, name: str, password: str) -> str:
    """Returns the head of the response."""
    form = urlencode({"username": name, "password": password}).encode()
    headers = {"Origin": f"https://{PUBLIC_HOST}", "Content-Length": len(form)}
    with Wire.to(port) as wire:
        wire.send(request_head("POST", "/.doorstep/sign-in", headers) + form)
        return wire.read_head().decode()


def log_in(port: int) -> dict[str, str]:
    """Returns what a browser then sends with every request."""
    cookies = re.findall(r"(?im)^set-cookie: ([^;]+)", post_form(port, USER, PASSWORD))
    require(cookies, "the login set no cookie")
    return {"Cookie": "; ".join(cookies)}


def cpu_per_logged_in_request(run: Run) -> Turns:
    return cpu_per_request(run, partial(wrk, connections=32, more_headers=run.credentials))


def slowest_sign_in(run: Run) -> list[float]:
    """Milliseconds, of one sign-in a second from a new browser. The guesses come from the user's own address."""
    port, times, start = run.proxy.port, [], time.monotonic()

    def guess(number: int, other_user: str) -> bool:
        time.sleep(max(0.0, start + number / GUESSES_PER_SECOND - time.monotonic()))
        name = other_user if number % 2 else f"nobody{number}"
        return post_form(port, name, f"guess{number}").split()[1] in ("401", "429")

    with ThreadPoolExecutor(FLOOD_CONNECTIONS) as pool:
        count = GUESSES_PER_SECOND * SIGN_IN_SECONDS if run.job.guesses else 0
        refusals = pool.map(guess, range(count), itertools.cycle(OTHER_USERS))
        for second in range(SIGN_IN_SECONDS if run.job.guesses else 5):
            time.sleep(max(0.0, start + second - time.monotonic()))
            began = time.monotonic()
            log_in(port)
            times.append(1e3 * (time.monotonic() - began))
        require(all(refusals), "a wrong password was not refused")
    return [max(times)]


def latency_beside_guesses(run: Run) -> list[float]:
    """Microseconds at the 99th percentile. The guesses have the user's own name and address."""
    request, times = request_head(headers=run.credentials), []
    seconds = max(run.seconds, FLOOD_SECONDS)
    flood = guesser(run.proxy.port, seconds, FLOOD_CONNECTIONS) if run.job.guesses else nullcontext()
    with Wire.to(run.proxy.port) as wire, flood:
        start = time.monotonic() + 0.5
        while (now := time.monotonic()) < start + seconds:
            wire.get_small(request)
            if now > start:
                times.append(1e6 * (time.monotonic() - now))
    return [statistics.quantiles(times, n=100)[98]]
