"""The questions that a page puts to the other verbs. Those that it needs twice are asked once."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.columns.keywords import Columns
from fastevals.columns.periods import clock_times, fitting_period, is_made_of
from fastevals.evidence.grouping import Rows
from fastevals.inference.paired import model_pairs
from fastevals.inference.verdicts import merit
from fastevals.metrics._lookup import as_metrics
from fastevals.metrics._metric import Definition, Metric
from fastevals.results.comparison import Comparison
from fastevals.results.leaderboard import Leaderboard
from fastevals.results.report import Report
from fastevals.results.result import Result, Row
from fastevals.states.accumulator import Accumulator
from fastevals.studies._subject import OfModels, open_evidence
from fastevals.studies.compare import compare
from fastevals.studies.evaluate import evaluate
from fastevals.studies.leaderboard import leaderboard

_MOST_PERIODS = 36
_A_BUDGET = "flagged"  # a model that flags nothing is not the best
_LEAST_RANKED = 3
_MOST_DESCRIBED = 8
_Answer = TypeVar("_Answer")


def rows_of(result: Result, **where: Any) -> list[Row]:
    rows = result._table.to_pylist()
    return [row for row in rows if all(row[key] == value for key, value in where.items())]


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


class Inquiry:
    """`data` has been opened, and `options` are those of the intervals.

    A fault in what the user named is an error. What the data do not allow is `left_out`.
    """

    def __init__(
        self,
        data: Any,
        columns: Columns,
        asked: list[Definition] | None,
        options: dict[str, Any],
        baseline: str | None,
        by: list[str],
        time: str | None,
        every: str | int | None,
    ) -> None:
        self._data, self._columns, self.options = data, columns, options
        self.asked, self.baseline, self.by, self.time = asked or [], baseline, by, time
        self.state = data._state if isinstance(data, Accumulator) else None
        self.evidence = open_evidence(
            data, columns, as_metrics(asked), None, None, further=time, needs_targets=False
        ).evidence
        self.models = self.evidence.problem.models
        if baseline is not None:
            model_pairs(self.models, baseline, False)
        self.every = every or self._fitting_period()
        self.is_of_shift_alone = bool(self.every) and not self.evidence.problem.has_targets
        self.left_out: dict[str, str] = {}

    def ask(
        self, verb: Callable[..., _Answer], models: list[str] | None = None, **keywords: Any
    ) -> _Answer:
        """Of all the models and all the rows, unless `models` or `by` say otherwise."""
        data = self._data if models in (None, self.models) else OfModels(self._data, models or [])
        # A state would otherwise keep its own groups.
        pooled: dict[str, Any] = {"by": []} if self.state else {}
        return verb(data, **{**pooled, **self._columns, **keywords})

    def estimate(
        self,
        verb: Callable[..., _Answer],
        metrics: Iterable[str] | None,
        models: list[str] | None = None,
        **keywords: Any,
    ) -> _Answer:
        """With intervals, for `metrics` by name. A user's own are known only from the call."""
        own = {definition.name: Metric(definition) for definition in self.asked}
        chosen = None if metrics is None else [own.get(name, name) for name in metrics]
        return self.ask(verb, models, metrics=chosen, **self.options, **keywords)

    @contextmanager
    def if_allowed(self, part: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.left_out[part] = str(error)

    @lazy
    def overall(self) -> Report:
        return self.ask(evaluate, metrics=as_metrics(self.asked), **self.options)

    @lazy
    def shared(self) -> list[list[Row]]:
        """Each metric and class that all the models have. Those fit to rank them come first."""
        directions = self.overall._context.directions
        kinds = grouped(rows_of(self.overall), "metric", "label")
        classes = Counter(metric for metric, _ in kinds)

        def unfitness(of_models: list[Row]) -> tuple[bool, bool, bool]:
            metric = of_models[0]["metric"]
            is_undefined = all(math.isnan(row["value"]) for row in of_models)
            cannot_rank = directions[metric] is None or metric == _A_BUDGET
            return is_undefined, cannot_rank, classes[metric] > 1 and not self.asked

        of_all = (kind for kind in kinds.values() if len(kind) == len(self.models))
        return sorted(of_all, key=unfitness)

    @lazy
    def leading(self) -> dict[str, Any]:
        """The metric and the class that the verdict goes by."""
        first = self.shared[0][0] if self.shared else rows_of(self.overall)[0]
        return {"metric": first["metric"], "label": first["label"]}

    @property
    def followed(self) -> list[str]:
        """Unless some metrics were asked for, the leading one keeps the longer tables short."""
        return [definition.name for definition in self.asked] or [self.leading["metric"]]

    def judgeable(self, metrics: Iterable[str]) -> list[str]:
        """Those with a direction. If none has one, a verb is left to say that it needs one."""
        named, directions = list(dict.fromkeys(metrics)), self.overall._context.directions
        return [metric for metric in named if directions[metric]] or named

    def _contested(self, per_class: bool) -> list[str] | None:
        classes = Counter(kind[0]["metric"] for kind in self.shared)
        kept = (m for m in classes if per_class or classes[m] == 1 or m in self.followed)
        return self.judgeable(kept) or None

    @lazy
    def board(self) -> Leaderboard | None:
        if len(self.models) >= _LEAST_RANKED:
            with self.if_allowed("Leaderboard"):
                return self.estimate(leaderboard, self._contested(per_class=False))
        return None

    @lazy
    def comparison(self) -> Comparison | None:
        if len(self.models) > 1:
            with self.if_allowed("Comparison"):
                metrics = self._contested(per_class=True)
                return self.estimate(compare, metrics, self.described, baseline=self.baseline)
        return None

    @lazy
    def best_first(self) -> list[str]:
        """In their own order, where nothing ranks them."""
        if self.is_of_shift_alone:
            return self.models
        if self.board is not None:
            return [row["model"] for row in rows_of(self.board, **self.leading)]
        direction = self.overall._context.directions[self.leading["metric"]]
        if not (self.shared and direction):
            return self.models
        values = np.array([row["value"] for row in self.shared[0]])
        return [self.models[place] for place in np.argsort(-merit(values, direction))]

    @lazy
    def described(self) -> list[str]:
        """Of many models, the detail follows only the first few and the baseline."""
        if len(self.models) <= _MOST_DESCRIBED or self.is_of_shift_alone or self.board is None:
            return self.models
        chosen = [*self.best_first[:_LEAST_RANKED], self.baseline]
        return [model for model in self.models if model in chosen]

    def _fitting_period(self) -> str | int | None:
        stored = self.state and self.state.settings.every
        if not (stored if self.state else self.time):
            return None
        rows, span = self.evidence.rows_with(None), partial(_span_of_times, self.time)
        ends, count = rows.fold(span, _joined_spans, "Finding the dates")
        fitting = fitting_period(ends, _MOST_PERIODS) or max(math.ceil(count / _MOST_PERIODS), 1)
        return stored if stored and not is_made_of(fitting, stored) else fitting


def _span_of_times(time: str | None, rows: Rows) -> tuple[Array, int]:
    """The first and last of a batch's times, if it has any, and their number."""
    (times,) = map(clock_times, rows.further("time", time).values())
    times = times[~np.isnan(times)]
    return np.array([times.min(), times.max()]) if len(times) else times, len(times)


def _joined_spans(earlier: tuple[Array, int], later: tuple[Array, int]) -> tuple[Array, int]:
    return np.append(earlier[0], later[0]), earlier[1] + later[1]
