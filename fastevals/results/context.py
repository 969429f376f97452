"""What was evaluated, in words."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from fastevals._errors import ACCUMULATE_AGAIN
from fastevals.results.rounding import exact, percent
from fastevals.results.wording import gives_advice


@dataclass
class Context:
    """`by` has the names of the result's group columns. `clusters` is 0 for independent rows."""

    caution: ClassVar[str] = ""  # what a caption must say that the intervals leave out

    task: str
    rows: int
    dropped: int
    by: tuple[str, ...] = ()
    positive: Any = None
    threshold: float | dict[str, float] | None = None  # a dict has each model's own
    weighted: bool = False
    clusters: int = 0
    binned: bool = False
    bucketed: bool = False
    crossed: tuple[int, ...] = ()  # each crossed column's number of values
    serial: bool = False
    noun: str = "row"  # or "item" or "query", where several rows make one
    ignores: bool = False  # whether some targets were to be left out
    baseline_by_name: bool = False  # nobody named one, and the models are in their names' order
    directions: dict[str, str | None] = field(default_factory=dict)  # which way is better
    spellings: tuple[str, ...] = ()  # the texts that ask for its metrics again
    bound: dict[str, Any] = field(default_factory=dict)  # the keywords that the rows were read with
    has_data: bool = False  # whether those could name columns
    of_state: bool = field(default=False, kw_only=True)

    @property
    def unit(self) -> str:
        """What is taken to be independent."""
        return "cluster" if self.clusters else self.noun

    @property
    def units(self) -> str:
        return plural(self.unit)

    def title(self) -> str:
        return " ".join(self.facts())

    def facts(self) -> list[str]:
        """The first says how much was evaluated."""
        rows = counted(self.rows, "weighted " * self.weighted + self.noun)
        cluster = "serial cluster" if self.serial else "cluster"
        units = counted(self.clusters, "bucket" if self.bucketed else cluster)
        if self.crossed:
            units = "{:,} by {:,} crossed clusters".format(*self.crossed)
        clusters = f", in {units}{' of clusters' * self.bucketed}" if self.clusters else ""
        dropped = f"{self.dropped:,}" if self.noun == "row" else counted(self.dropped, "row")
        reason = "as missing or ignored" if self.ignores else "for missing values"
        lost = f"{dropped} dropped {reason}" if self.dropped else "none dropped"
        facts = [f"{self.task.capitalize()}: {rows} used{clusters}, {lost}.", *self.class_facts()]
        return [*facts, "Scores are binned."] if self.binned else facts

    def class_facts(self) -> list[str]:
        facts = [] if self.positive is None else [f"Positive class: {self.positive}."]
        return facts if self.threshold is None else [*facts, f"Threshold: {self.threshold_text}."]

    @property
    def threshold_text(self) -> str:
        if isinstance(self.threshold, dict):
            return ", ".join(f"{exact(cut)} for {model}" for model, cut in self.threshold.items())
        return "" if self.threshold is None else exact(self.threshold)

    def metric_title(self, row: dict[str, Any], joined: str = "{} ({})") -> str:
        """A row's metric, and its class unless that is the positive one."""
        per_class = row["label"] is not None and self.positive is None
        return joined.format(row["metric"], row["label"]) if per_class else str(row["metric"])

    def legend(self, uncertainty: str, level: float) -> str:
        """What a table's brackets or its ± are."""
        if uncertainty == "se":
            return f"± is one standard error, over {self.units}"
        return f"Brackets hold {percent(level)} confidence intervals, over {self.units}"

    def meaning(self, level: float, of: str = "the metric's true value") -> str:
        hint = ""
        if gives_advice.get() and not self.clusters:
            hint = " If they share a day or a user, name it as the cluster."
            hint += ACCUMULATE_AGAIN * self.of_state
        hint += " They do not allow for seasons that the rows do not span." * self.serial
        independent = "clusters far apart" if self.serial else self.units
        if self.crossed:
            independent = "rows that share neither value"
        return (
            f"Intervals built this way hold {of} in {percent(level)} of test sets, "
            f"if {independent} are independent.{hint}"
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def plural(noun: str) -> str:
    return f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
