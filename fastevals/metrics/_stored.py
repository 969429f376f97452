"""Metrics as plain data, for state files. A user's function is never stored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from fastevals._errors import InputError
from fastevals.metrics._lookup import definition_of
from fastevals.metrics._metric import Definition, Metric
from fastevals.metrics._user import from_counts, mean_of, ratio_of
from fastevals.summaries.counts.class_statistics import UserFormula
from fastevals.summaries.user import Losses

_MAKERS: dict[str, Callable[..., Metric]] = {
    "mean_of": mean_of,
    "from_counts": from_counts,
    "ratio_of": lambda name, lost, **options: ratio_of(name, lost, lost, **options),
}


@dataclass(frozen=True)
class _Lost:
    name: str

    def __call__(self, *_: Any) -> NoReturn:
        raise InputError(
            f"A saved state does not hold the function of {self.name!r}. Pass that metric again: "
            "in metrics= to evaluate, or to a new Accumulator that you merge this one with."
        )


class _UserPart(NamedTuple):
    maker: str
    function: Callable[..., Any]


def _user_part(metric: Definition) -> _UserPart | None:
    statistic = metric.statistic
    if isinstance(statistic, UserFormula):
        return _UserPart("from_counts", statistic.formula)
    if isinstance(statistic.reduce, Losses):
        first, *others = statistic.reduce.functions
        return _UserPart("ratio_of" if others else "mean_of", first)
    return None


def has_function(metric: Definition) -> bool:
    return _user_part(metric) is not None and not has_lost_function(metric)


def has_lost_function(metric: Definition) -> bool:
    part = _user_part(metric)
    return part is not None and isinstance(part.function, _Lost)


def record_of(metric: Definition) -> Any:
    if (part := _user_part(metric)) is None:
        return metric.spelling or metric.name
    takes = [metric.takes] if metric.takes else []
    return [part.maker, metric.name, metric.direction, *metric.bounds, *takes]


def from_record(record: Any) -> Metric:
    if isinstance(record, str):
        return Metric(definition_of(record))
    maker, name, direction, low, high, *takes = record
    said = {"takes": takes[0]} if takes else {}
    return _MAKERS[maker](name, _Lost(name), direction=direction, bounds=(low, high), **said)
