"""What an accumulator was told to keep, in a form that can be stored and compared."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

from fastevals._errors import InputError, require_choice, require_whole
from fastevals._lazy import lazy
from fastevals.binding.classes import Spelled, declared_labels, ignored_values, like, plain
from fastevals.binding.problem import checked_threshold
from fastevals.columns.keywords import (
    Columns,
    Crossed,
    Serial,
    is_dense,
    named_columns,
    require_known,
)
from fastevals.columns.periods import CALENDAR_UNITS, finer_unit
from fastevals.columns.slots import MODEL_KEYWORDS, Slot, keywords_of, slots_of
from fastevals.evidence.base import NO_STRATA
from fastevals.inference.options import Bootstrap, Interval, request_of
from fastevals.metrics._lookup import Metrics, definitions_of, further_columns, grouping_columns
from fastevals.metrics._metric import Definition
from fastevals.metrics._user import from_record, has_function, record_of
from fastevals.summaries.merging import Retention

_OPTIONS = ("task", "positive", "labels", "threshold", "missing", "direction", "ignore")
_NOT_SLOTS = (
    *_OPTIONS,
    "metrics",
    "interval",
    "max_scores",
    "takes_values",
    "every",
    "clustering",
    "dense",
)
MOST_RELATED_UNITS = 1_000_000
# A state's periods are kept as the last of its `by` columns, under this name.
PERIOD = "period"


class NeedsRows(InputError):
    """What was asked for cannot be had from a state."""


@dataclass(frozen=True, eq=False)
class Settings:
    """`slots` names a column for each of its uses, `by` among them.

    Where an update `takes_values`, the names are made up, and there are none before the first.
    A `clustering`, "Serial" or "Crossed", needs the real keys of its units, up to `most_units`.
    """

    slots: dict[Slot, str]
    options: dict[str, Any]
    metrics: list[Definition] | None
    interval: Any
    max_scores: int
    takes_values: bool = False
    every: str | None = None  # the length of its periods, if it has any
    clustering: str | None = None
    most_units: float = MOST_RELATED_UNITS

    def under(self, keyword: str) -> dict[str, str]:
        return {slot.name: name for slot, name in self.slots.items() if slot.keyword == keyword}

    @lazy
    def models(self) -> list[str]:
        return list(dict.fromkeys(s.name for s in self.slots if s.keyword in MODEL_KEYWORDS))

    @property
    def bootstrap(self) -> Bootstrap | None:
        return self.interval if isinstance(self.interval, Bootstrap) else None

    @property
    def has_targets(self) -> bool:
        return bool(self.under("y_true") or self.under("outcome"))

    @property
    def groups(self) -> list[str]:
        """The user's own `by` columns."""
        return list(self.under("by"))[: -1 if self.every else None]

    @property
    def clustered(self) -> bool:
        return self.dense or bool(self.under("cluster"))

    @property
    def dense(self) -> bool:
        return "dense" in self.options

    @property
    def numbers_entries(self) -> bool:
        """Whether its clusters are the entries of tensors, which no two updates share."""
        return self.dense and not self.under("cluster")

    @property
    def calendar_unit(self) -> str | None:
        """What stands in for clusters within a period, for drift, if the user named none."""
        return None if self.clustered else finer_unit(self.every)

    @lazy
    def retention(self) -> Retention:
        """That of the summaries by group. With clusters, replicates are drawn of those."""
        is_weighted = bool(self.under("sample_weight") or self.under("proxy"))
        retention = Retention(self.max_scores, is_weighted, by_unit=False)
        if self.clustered or not (options := self.bootstrap):
            return retention
        studentized = options.method == "studentized"
        return retention._replace(
            replicates=options.replicates, seed=options.seed, studentized=studentized
        )

    @lazy
    def unit_retention(self) -> Retention:
        return Retention(self.max_scores, self.retention.weighted, by_unit=True)

    @lazy
    def keywords(self) -> Columns:
        keywords = self.options | keywords_of(self.slots)
        keywords.pop("by", None)
        if self.clustering:
            kind = {"Serial": Serial, "Crossed": Crossed}[self.clustering]
            keywords["cluster"] = kind(*({name: c} for name, c in keywords["cluster"].items()))
        if self.every:  # bound with the rest, so that `missing` covers it
            keywords.setdefault("columns", {})[PERIOD] = self.under("by")[PERIOD]
        return cast(Columns, keywords)

    def record(self, example: Any = None) -> dict[str, Any]:
        """As plain data. Labels typed on a command line take the type of an `example` label."""

        def stored(value: Any) -> Any:
            if isinstance(value, Spelled) and example is None:
                return {"spelled": str(value)}
            return like(value, example)

        record: dict[str, Any] = {}
        for (keyword, name, label), column in self.slots.items():
            record.setdefault(keyword, []).append([name, stored(label), column])
        options = self.options
        record |= {"takes_values": True} if self.takes_values else {}
        record |= {"every": self.every} if self.every else {}
        record |= {"clustering": self.clustering} if self.clustering else {}
        return record | {
            **options,
            "positive": stored(options["positive"]),
            "labels": options["labels"] and list(map(stored, options["labels"])),
            "metrics": self.metrics and list(map(record_of, self.metrics)),
            "interval": asdict(self.bootstrap) if self.bootstrap else self.interval,
            "max_scores": self.max_scores,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Settings":
        def restored(value: Any) -> Any:
            return Spelled(value["spelled"]) if isinstance(value, dict) else value

        options = {option: record[option] for option in _OPTIONS}
        options["dense"] = record.get("dense", False)
        options["positive"] = restored(options["positive"])
        options["labels"] = options["labels"] and list(map(restored, options["labels"]))
        slots = {
            Slot(keyword, name, restored(label)): column
            for keyword in record
            if keyword not in _NOT_SLOTS
            for name, label, column in record[keyword]
        }
        interval, metrics = record["interval"], record["metrics"]
        # A file is input too, so its settings pass the same checks as a caller's.
        time = slots.pop(Slot("by", PERIOD)) if "every" in record else None
        unchecked = cls(slots, options, None, None, 0, clustering=record.get("clustering"))
        return settings_of(
            unchecked.keywords,
            metrics and list(map(from_record, metrics)),
            unchecked.under("by") or None,
            Bootstrap(**interval) if isinstance(interval, dict) else interval,
            record["max_scores"],
            bool(record.get("takes_values")),
            time,
            record.get("every"),
        )

    def before_values(self) -> "Settings":
        """As they were made, without what the first update's values settled."""
        return replace(self, slots={}, clustering=None) if self.takes_values else self

    def joined(self, incoming: "Settings", example: Any) -> "Settings":
        """The settings of a merge, which keeps users' functions if either side has them."""
        if self.takes_values and incoming.takes_values and bool(self.slots) != bool(incoming.slots):
            named = self if self.slots else incoming
            joined = self.before_values().joined(incoming.before_values(), example)
            return replace(joined, slots=named.slots, clustering=named.clustering)
        left, right = self.record(example), incoming.record(example)
        for name in left | right:
            if _comparable(name, left.get(name)) != _comparable(name, right.get(name)):
                raise InputError(
                    f"These states cannot be merged, since they differ in {name}: "
                    f"{_shown(name, left.get(name))} against {_shown(name, right.get(name))}. "
                    "Accumulate both with the same settings."
                )
        working = {metric.name: metric for metric in incoming.metrics or [] if has_function(metric)}
        metrics = self.metrics and [working.get(metric.name, metric) for metric in self.metrics]
        return replace(self, metrics=metrics)


def _comparable(name: str, value: Any) -> Any:
    unordered = name in (*MODEL_KEYWORDS, "columns", "metrics")
    return sorted(value, key=repr) if unordered and value else value


def _shown(setting: str, value: Any) -> str:
    """A slot is shown by its column alone, where its name and label add nothing."""
    if setting not in (*_OPTIONS, "metrics") and isinstance(value, list):
        value = [
            column if name in ("", column) and label is None else (name, label, column)
            for name, label, column in value
        ]
    return f"{value!r:.300}"


def require_grouped(settings: Settings) -> None:
    for column in grouping_columns(settings.metrics):
        if column not in settings.groups:
            raise NeedsRows(
                f"A formula reads the groups of {column!r}, and a state has only those of its by. "
                f"Add {column!r} to by, and pool them when you evaluate, with by=[] (--pool)."
            )


def clustering_of(cluster: Any) -> str | None:
    return type(cluster).__name__ if isinstance(cluster, Serial | Crossed) else None


def _require_periods(time: Any, every: Any, is_name_taken: bool) -> None:
    if not isinstance(time, str) or not isinstance(every, str):
        raise InputError(
            "A state keeps periods of the calendar. Give both time, the name of a column of dates, "
            'and every, such as "day".'
        )
    require_choice("every", every, CALENDAR_UNITS)
    if is_name_taken:
        raise InputError(f"With time, by cannot have a column {PERIOD!r}. Rename that column.")


def settings_of(
    columns: Columns,
    metrics: Metrics,
    by: Any,
    interval: Interval,
    max_scores: int,
    takes_values: bool = False,
    time: Any = None,
    every: Any = None,
) -> Settings:
    require_known(columns)
    keywords: dict[str, Any] = {
        keyword: list(value) if isinstance(value, Iterator) else value
        for keyword, value in columns.items()
    }
    options = {option: keywords.get(option) for option in _OPTIONS}
    options["missing"] = keywords.get("missing", "error")
    require_choice("missing", options["missing"], ("error", "drop"))
    if is_dense(keywords):  # other states' files have no such key
        options["dense"] = True
    options["ignore"] = ignored_values(options["ignore"]) or None
    options["positive"] = plain(options["positive"])
    if options["labels"] is not None:
        options["labels"] = declared_labels(options["labels"])
    options["threshold"] = checked_threshold(options["threshold"])

    definitions = definitions_of(metrics)
    keywords |= {} if takes_values else further_columns(columns, definitions)
    is_unnamed = takes_values and all(keywords.get(name) is None for name in MODEL_KEYWORDS)
    named = {} if is_unnamed else slots_of(keywords, True)
    slots = {slot._replace(label=plain(slot.label)): column for slot, column in named.items()}
    by = None if isinstance(by, list | tuple) and not by else by
    slots |= {Slot("by", name): c for name, c in named_columns("by", by, "by", True).items()}
    if time is not None or every is not None:
        _require_periods(time, every, Slot("by", PERIOD) in slots)
        slots[Slot("by", PERIOD)] = time
    for slot, column in slots.items():
        if not isinstance(column, str):
            raise InputError(
                f"{slot.keyword} must be the name of a column, since the values come with each "
                'batch: update({"y": y, "p": p}) goes with y_true="y", y_pred="p".'
            )

    interval = request_of(interval, 0.95).interval
    if isinstance(interval, Bootstrap):
        if interval.strata is not None:
            raise NeedsRows(NO_STRATA)
        interval = replace(interval, replicates=int(interval.replicates), seed=int(interval.seed))
    max_scores = require_whole("max_scores", max_scores, 2)
    clustering = clustering_of(keywords.get("cluster"))
    return Settings(
        slots, options, definitions, interval, max_scores, takes_values, every, clustering
    )
