"""Metrics as plain data, for state files. A user's function is never stored."""

from dataclasses import dataclass
from typing import Any, NoReturn

from fastevals._errors import InputError
from fastevals.metrics._catalogue import definition_of
from fastevals.metrics._metric import Definition, Metric
from fastevals.metrics._user import from_counts, mean_of
from fastevals.summaries.class_statistics import UserFormula
from fastevals.summaries.user import Losses

_MAKERS: dict[str, Any] = {"mean_of": mean_of, "from_counts": from_counts}


@dataclass(frozen=True)
class _Lost:
    name: str

    def __call__(self, *_: Any) -> NoReturn:
        raise InputError(
            f"A saved state does not hold the function of {self.name!r}. Pass that metric again: "
            "in metrics= to evaluate, or to a new Accumulator that you merge this one with."
        )


def _function(metric: Definition) -> tuple[str, Any] | None:
    if isinstance(metric.statistic, UserFormula):
        return "from_counts", metric.statistic.formula
    derive = getattr(metric.statistic, "derive", None)
    return ("mean_of", derive.loss) if isinstance(derive, Losses) else None


def has_function(metric: Definition) -> bool:
    own = _function(metric)
    return own is not None and not isinstance(own[1], _Lost)


def record_of(metric: Definition) -> Any:
    if (own := _function(metric)) is None:
        return metric.spelling or metric.name
    return [own[0], metric.name, metric.direction, *metric.bounds]


def from_record(record: Any) -> Metric:
    if isinstance(record, str):
        return Metric(definition_of(record))
    maker, name, direction, low, high = record
    found: Metric = _MAKERS[maker](name, _Lost(name), direction=direction, bounds=(low, high))
    return found
