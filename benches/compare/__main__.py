"""The command line of benches/run."""

import argparse
import importlib.util
import json
import math
import os
import platform
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from compare import proxies, report
from compare.job import BenchmarkError, require
from compare.processes import CORES, LOAD_CORE, program
from compare.proxies import Proxy
from compare.results import BASELINE, RELEASE, SUBJECT, Result
from compare.rounds import run_row
from compare.rows import ROWS

CHECKOUT = Path(__file__).resolve().parents[2]
TARGET = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")
PEERS: dict[str, tuple[Proxy, str, str]] = {
    "nginx": (proxies.nginx, "nginx", "-v"),
    "haproxy": (proxies.haproxy, "haproxy", "-v"),
    "caddy": (proxies.caddy, "caddy", "version"),
}
EXAMPLES = """
examples:
  benches/run --rows http,tls --proxies doorstep,nginx --rounds 9
  benches/run --rows download --proxies doorstep --binary new/doorstep --baseline old/doorstep
  CARGO_PROFILE_RELEASE_STRIP=false benches/run --rows http --proxies doorstep --rounds 1 --seconds 20 \\
      --attach 'perf record -g -p {pid}'

It needs wrk, h2load, openssl, nginx with its stream module, HAProxy 2.6 and Caddy 2.8 or later, and for the plot
matplotlib. A wrong response ends the run with exit code 1; a missed target does not.
"""


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.replace(",", " ").lower().split()
        if not names or not set(names) <= set(known):
            raise argparse.ArgumentTypeError(f"{text!r}: choose from {', '.join(known)}")
        return names

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Measures doorstep beside nginx, HAProxy and Caddy on the same job.",
        epilog="rows:\n" + "".join(f"  {row.name:19}{row.work}\n" for row in ROWS) + EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    rows = [row.name for row in ROWS]
    parser.add_argument("--rows", type=names_from(rows), default=rows, help="split by commas (default: all)")
    parser.add_argument(
        "--proxies",
        type=names_from([SUBJECT, *PEERS]),
        default="doorstep,nginx,haproxy,caddy",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--rounds", type=int, default=7, help="samples of each proxy (default: 7; 1 to 3 for memory and held)"
    )
    parser.add_argument("--seconds", type=float, default=1.0, help="the sum of a sample's turns (default: 1)")
    parser.add_argument("--binary", type=Path, help="the doorstep to measure (default: a fresh cross/build)")
    parser.add_argument("--release", type=Path, help="a build with a profile to measure too, against its own targets")
    parser.add_argument(
        "--baseline", type=Path, help="another doorstep to measure beside it, with a ratio for each row"
    )
    parser.add_argument("--attach", metavar="COMMAND", help="runs during each sample; {pid} is the proxy's")
    parser.add_argument("--out", type=Path, default=TARGET / "bench", help="for results.{md,json,png} (target/bench)")
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.seconds < math.inf:
        parser.error("--rounds and --seconds must be above zero")
    return options


def build() -> Path:
    """A static program, whose memory does not depend on who else uses the C library."""
    architecture = "arm64" if platform.machine() == "aarch64" else "amd64"
    built = subprocess.run([CHECKOUT / "cross/build", "doorstep", architecture, TARGET / "bench"], check=False)
    require(built.returncode == 0, "the release build failed")
    return TARGET / "bench/doorstep"


def choose_proxies(options: argparse.Namespace) -> dict[str, tuple[Proxy, str, str]]:
    """Each proxy's set-up, its program, and the flag that prints its version."""
    binaries = {SUBJECT: options.binary or build()} if SUBJECT in options.proxies else {}
    binaries |= {RELEASE: options.release} if options.release else {}
    binaries |= {BASELINE: options.baseline} if options.baseline else {}
    ours: dict[str, tuple[Proxy, str, str]] = {
        name: (partial(proxies.doorstep, path.resolve()), str(path.resolve()), "--version")
        for name, path in binaries.items()
    }
    return ours | {name: PEERS[name] for name in options.proxies if name != SUBJECT}


def evict_from_page_cache(path: str) -> None:
    """A file that was just written is cached in larger pieces than one that was read, and that raises PSS."""
    with open(program(path), "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def save(results: Sequence[Result], conditions: dict[str, object], folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(report.as_json(results, conditions), indent=2) + "\n")
    (folder / "results.md").write_text(report.as_markdown(results), encoding="utf-8")


def benchmark(options: argparse.Namespace) -> None:
    require(len(CORES) > 1, "the benchmark needs two cores: one for the proxy and one for the load")
    chosen = choose_proxies(options)
    for _, path, _ in chosen.values():
        evict_from_page_cache(path)
    conditions: dict[str, object] = {
        "machine": report.describe_machine(),
        "versions": {name: report.version(path, flag) for name, (_, path, flag) in chosen.items()},
        "rounds": options.rounds,
        "seconds": options.seconds,
    }
    options.out.mkdir(parents=True, exist_ok=True)
    most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    os.sched_setaffinity(0, {LOAD_CORE})

    set_ups = {name: proxy for name, (proxy, _, _) in chosen.items()}
    results: list[Result] = []
    for row in (row for row in ROWS if row.name in options.rows):
        for result in run_row(row, set_ups, options.rounds, options.seconds, options.attach):
            print(report.progress_line(result), file=sys.stderr)
            results.append(result)
        save(results, conditions, options.out)  # After each row, so that a failure loses no earlier one.
    print(report.as_markdown(results), end="")
    if importlib.util.find_spec("matplotlib"):
        from compare.plot import draw

        draw(results, options.out / "results.png")
    else:
        print("No plot: matplotlib is not installed.", file=sys.stderr)
    print(f"The results are in {options.out}.", file=sys.stderr)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        benchmark(parse_arguments())
    except (BenchmarkError, OSError) as error:
        sys.exit(f"benches/run: {error}")
    except KeyboardInterrupt:
        sys.exit("benches/run: interrupted")
