"""One picture: every proxy's cost in every row, as a multiple of the best peer's."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullLocator

from compare.results import SUBJECT, Result

STYLES = {SUBJECT: ("#d55e00", "o"), "nginx": ("#009e73", "s"), "haproxy": ("#0072b2", "D"), "caddy": ("#777777", "^")}


def draw(all_results: Sequence[Result], path: Path) -> None:
    results = [result for result in all_results if result.ratio() is not None and not result.row.rival_job]
    if not results:
        path.unlink(missing_ok=True)
        return
    figure = Figure(figsize=(11, 1.2 + 0.36 * len(results)), layout="constrained")
    axes = figure.subplots()
    legend = {}
    for line, result in enumerate(results):
        best = result.median(result.best_rival or SUBJECT)
        for place, (name, samples) in enumerate(result.samples.items()):
            colour, marker = STYLES.get(name, ("#cc79a7", "v"))
            height = line + 0.16 * (place - (len(result.samples) - 1) / 2)
            axes.hlines(height, min(samples) / best, max(samples) / best, color=colour, linewidth=1)
            size = 8 if name == SUBJECT else 5
            legend[name] = axes.plot(result.median(name) / best, height, marker, color=colour, markersize=size)[0]
        if line % 2:
            axes.axhspan(line - 0.5, line + 0.5, color="#f3f3f3", zorder=0)
    axes.axvline(1, color="#999999", linewidth=0.8, zorder=0.5)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(axis="x", top=True, labeltop=True)
    axes.set_xlabel("Cost as a multiple of the best peer's: median and range.\nFurther left is better.")
    axes.set_yticks(range(len(results)), [f"{result.row.work}: {result.measure.name}" for result in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    figure.legend(list(legend.values()), list(legend), loc="outside upper right", ncols=len(legend), frameon=False)
    figure.savefig(path, dpi=110)
