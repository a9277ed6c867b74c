"""One measure's samples, and how they compare with the target."""

import statistics
from dataclasses import dataclass

from compare.rows import Measure, Row

SUBJECT = "doorstep"
"""A plain build."""
RELEASE = "release"
"""A build with a profile."""
BASELINE = "baseline"
OURS = (SUBJECT, RELEASE, BASELINE)


@dataclass(frozen=True)
class Result:
    row: Row
    measure: Measure
    samples: dict[str, list[float]]

    def median(self, name: str) -> float:
        return statistics.median(self.samples[name])

    @property
    def best_rival(self) -> str | None:
        return min((name for name in self.samples if name not in OURS), key=self.median, default=None)

    def ratio(self, build: str = SUBJECT) -> float | None:
        if build not in self.samples or self.best_rival is None or self.measure.most is not None:
            return None
        return self.median(build) / self.median(self.best_rival)

    @property
    def baseline_ratio(self) -> float | None:
        if not {SUBJECT, BASELINE} <= self.samples.keys() or self.median(BASELINE) == 0:
            return None
        return self.median(SUBJECT) / self.median(BASELINE)

    def target(self, build: str) -> float | None:
        """In the measure's own unit if it has `most`, and otherwise a ratio."""
        return self.measure.most or (build == RELEASE and self.measure.most_release_ratio) or self.measure.most_ratio

    def met(self, build: str) -> bool | None:
        """None where there is no target, or nothing to hold against it."""
        target = self.target(build)
        figure = self.median(build) if self.measure.most and build in self.samples else self.ratio(build)
        return None if target is None or figure is None else figure <= target
