"""Results as Markdown and JSON, with the machine and the versions that they came from."""

import os
import platform
import re
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from compare.job import LOOPBACK
from compare.processes import CORES, program
from compare.results import BASELINE, RELEASE, SUBJECT, Result


def _congestion_control() -> str:
    """Asked of a connection, since a route can override the system's choice."""
    with socket.create_server((LOOPBACK, 0)) as server, socket.create_connection(server.getsockname()) as client:
        return client.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).rstrip(b"\0").decode()


def describe_machine() -> dict[str, object]:
    # A Pi names the board under "Model"; x86 names the processor under "model name".
    models = re.findall(r"^(?:model name|Model)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": models[-1] if models else "unknown",
        "architecture": platform.machine(),
        "cores": len(CORES),
        "kernel": platform.release(),
        "congestion_control": _congestion_control(),
        "load_average_at_start": os.getloadavg()[0],
    }


def version(name: str, flag: str) -> str:
    done = subprocess.run([program(name), flag], capture_output=True, text=True, check=False)
    found = re.search(r"\d+\.\d+\.\d+", done.stdout + done.stderr)
    return found[0] if found else "unknown"


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def spread(result: Result, name: str) -> str:
    if name not in result.samples:
        return ""
    samples = result.samples[name]
    extremes = f" ({figure(min(samples))} to {figure(max(samples))})" if len(samples) > 1 else ""
    return figure(result.median(name)) + extremes


def _verdict(result: Result, build: str) -> list[str]:
    ratio, met = result.ratio(build), result.met(build)
    words = [] if ratio is None else [f"ratio of {build} {ratio:.2f}"]
    return words + ([] if met is None else [f"at most {result.target(build):g}: {'met' if met else 'MISSED'}"])


def progress_line(result: Result) -> str:
    cells = [f"{name} {spread(result, name)}" for name in result.samples]
    cells += _verdict(result, SUBJECT) + _verdict(result, RELEASE)
    cells += [] if result.baseline_ratio is None else [f"{result.baseline_ratio:.2f} of {BASELINE}"]
    return f"{result.row.name}, {result.measure.name}, {result.measure.unit}: " + "; ".join(cells)


def _ratio(result: Result, build: str) -> str:
    ratio = result.ratio(build)
    miss = f" (misses {result.target(build):g})" if result.met(build) is False else ""
    return "" if ratio is None else f"{ratio:.2f}{miss}"


def _table(results: Sequence[Result], heading: list[str], cells: Callable[[Result], list[str]]) -> str:
    has_baseline = any(BASELINE in result.samples for result in results)
    lines = [["Work", "Measure", *heading, *([BASELINE, f"Ratio to {BASELINE}"] if has_baseline else [])]]
    lines.append(["---"] * len(lines[0]))
    for result in results:
        lines.append([result.row.work, f"{result.measure.name}, {result.measure.unit}", *cells(result)])
        if has_baseline:
            ratio = "" if result.baseline_ratio is None else f"{result.baseline_ratio:.2f}"
            lines[-1] += [spread(result, BASELINE), ratio]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines) if results else ""


def _table_of_peers(results: Sequence[Result]) -> str:
    names = list(dict.fromkeys(name for result in results for name in result.samples if name != BASELINE))
    builds = [build for build in (SUBJECT, RELEASE) if build in names]

    def cells(result: Result) -> list[str]:
        return [*map(partial(spread, result), names), *map(partial(_ratio, result), builds)]

    return _table(results, [*names, *(f"Ratio of {build}" for build in builds)], cells)


def _table_of_itself(results: Sequence[Result]) -> str:
    def cells(result: Result) -> list[str]:
        rival = result.best_rival or ""
        return [spread(result, SUBJECT), rival, spread(result, rival), _ratio(result, SUBJECT)]

    return _table(results, [SUBJECT, "Compared with", f"{SUBJECT} there", "Ratio"], cells)


def _growth(results: Sequence[Result]) -> str:
    by_row = {result.row.name: result for result in results}
    if not {"http", "http-320"} <= by_row.keys():
        return ""
    few, many = by_row["http"], by_row["http-320"]
    factors = ", ".join(f"{name} {many.median(name) / few.median(name):.2f}" for name in few.samples)
    return f"At ten times the connections, CPU per request is multiplied by: {factors}."


def as_markdown(results: Sequence[Result]) -> str:
    against_peers = [result for result in results if result.row.rival_job is None]
    against_itself = [result for result in results if result.row.rival_job is not None]
    parts = [
        "Medians, with the lowest and highest sample. A ratio is a build's median over the best peer's.",
        _table_of_peers(against_peers),
        _growth(results),
        _table_of_itself(against_itself),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_json(results: Sequence[Result], conditions: Mapping[str, object]) -> dict[str, object]:
    entries = [
        {
            "row": result.row.name,
            "work": result.row.work,
            **vars(result.measure),
            "samples": result.samples,
            "medians": {name: result.median(name) for name in result.samples},
            "best_rival": result.best_rival,
            "ratio": result.ratio(SUBJECT),
            "release_ratio": result.ratio(RELEASE),
            "baseline_ratio": result.baseline_ratio,
            "met": result.met(SUBJECT),
            "release_met": result.met(RELEASE),
        }
        for result in results
    ]
    return {**conditions, "results": entries}
