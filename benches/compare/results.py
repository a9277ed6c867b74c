"""One measure's samples, and how they compare with the target."""

import statistics
from dataclasses import dataclass

from compare.rows import Measure, Row

SUBJECT = "doorstep"
BASELINE = "baseline"


@dataclass(frozen=True)
class Result:
    row: Row
    measure: Measure
    samples: dict[str, list[float]]

    def median(self, name: str) -> float:
        return statistics.median(self.samples[name])

    @property
    def best_rival(self) -> str | None:
        return min((name for name in self.samples if name not in (SUBJECT, BASELINE)), key=self.median, default=None)

    @property
    def ratio(self) -> float | None:
        if SUBJECT not in self.samples or self.best_rival is None or self.measure.most is not None:
            return None
        return self.median(SUBJECT) / self.median(self.best_rival)

    @property
    def baseline_ratio(self) -> float | None:
        if not {SUBJECT, BASELINE} <= self.samples.keys() or self.median(BASELINE) == 0:
            return None
        return self.median(SUBJECT) / self.median(BASELINE)

    @property
    def met(self) -> bool | None:
        """None where there is no target, or nothing to hold against it."""
        if self.measure.most is not None and SUBJECT in self.samples:
            return self.median(SUBJECT) <= self.measure.most
        if self.measure.most_ratio is not None and self.ratio is not None:
            return self.ratio <= self.measure.most_ratio
        return None
