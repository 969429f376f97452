"""What was evaluated, in words."""

from dataclasses import dataclass
from typing import Any

from fastevals.results.rounding import percent


@dataclass(frozen=True)
class Context:
    """`by` has the names of the result's group columns. `clusters` is 0 for independent rows."""

    task: str
    rows: int
    dropped: int
    by: tuple[str, ...] = ()
    positive: Any = None
    threshold: float | None = None
    weighted: bool = False
    clusters: int = 0
    binned: bool = False

    def title(self) -> str:
        parts = [f"{self.rows:,} {'weighted ' * self.weighted}row{'s' * (self.rows != 1)} used"]
        parts += (
            [f"in {self.clusters:,} cluster{'s' * (self.clusters > 1)}"] if self.clusters else []
        )
        parts += [
            f"{self.dropped:,} dropped for missing values" if self.dropped else "none dropped"
        ]
        facts = [f"{self.task.capitalize()}: {', '.join(parts)}."]
        facts += [] if self.positive is None else [f"Positive class: {self.positive}."]
        facts += [] if self.threshold is None else [f"Threshold: {self.threshold:.10g}."]
        facts += ["Scores are binned."] if self.binned else []
        return " ".join(facts)

    def meaning(self, level: float, of: str = "the metric's true value") -> str:
        units = "clusters are" if self.clusters else "rows are"
        hint = "" if self.clusters else " If they share a day or a user, name it as the cluster."
        return (
            f"Intervals built this way hold {of} in {percent(level)} of test sets, "
            f"if {units} independent.{hint}"
        )
