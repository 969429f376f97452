"""One model's sorted scores, and what a metric comes to at a threshold on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import CLASSES, at_or_above
from fastevals.inference.combining import Hooks, Operand
from fastevals.inference.formula import formula_measure
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Wanted
from fastevals.kernels.coding.codes import take
from fastevals.kernels.ranking.curve import trace
from fastevals.metrics._lookup import (
    Metrics,
    defaults_of,
    definitions_of,
    formulas_among,
    grouping_columns,
)
from fastevals.metrics._metric import Definition, OfEstimates, plain_metrics
from fastevals.summaries.counts.class_statistics import ClassStatistic
from fastevals.summaries.moments.payoffs import MeanPayment
from fastevals.summaries.rankings.stretched import Stretched
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.rankings.thresholds import CountsAt, Flagged, values_at


def values_along(
    metric: Definition, flagged: Flagged, totals: Flagged, classes: Classes, rows: Array
) -> Array:
    """As `values_at`, for a formula too."""
    if not (formulas := formulas_among([metric])):
        return values_at(metric.statistic, flagged, totals, classes, rows)
    terms = [values_along(term, flagged, totals, classes, rows) for term in formulas[0].metrics]
    return np.asarray(formulas[0].expression.value(terms))


def class_metrics(metrics: Metrics) -> list[Definition]:
    defaults = [m for m in defaults_of("classification") if m.statistic.reads == CLASSES]
    definitions = definitions_of(metrics) or defaults
    if picked := grouping_columns(definitions):
        raise InputError(
            f"A sweep has no groups by {picked[0]!r} for a formula to read. Give the sweep that "
            "column in by and ask for the plain metric, or evaluate the formula at a threshold."
        )
    for metric in plain_metrics(definitions):
        statistic = metric.statistic
        if statistic.reads != CLASSES or not isinstance(statistic, ClassStatistic | MeanPayment):
            raise InputError(
                f"{metric.name!r} is not a formula of the counts at a threshold. "
                "Use a class metric, such as 'f1', or a formula of such metrics."
            )
    return definitions


@dataclass(frozen=True, eq=False)
class Scores:
    """`ranking` gives the values, and `by_unit` is to resample. A state's two can differ.

    `columns` have the amounts that metrics may name, in the order of the ranking's rows. They are
    None where the rows are gone.
    """

    ranking: Ranking
    by_unit: Ranking
    columns: Mapping[str, Array] | None = None

    def of_group(self, group: int) -> "Scores":
        if self.ranking.design.groups == 1:
            return self
        ranking, rows = _of_group(self.ranking, group)
        by_unit = ranking if self.by_unit is self.ranking else _of_group(self.by_unit, group)[0]
        columns = self.columns and {name: column[rows] for name, column in self.columns.items()}
        return Scores(ranking, by_unit, columns)

    @property
    def of_units(self) -> "Scores":
        return replace(self, ranking=self.by_unit)

    @property
    def summary(self) -> Any:
        """For a metric of the whole curve."""
        return (
            self.ranking if self.by_unit is self.ranking else Stretched(self.ranking, self.by_unit)
        )

    def at(self, threshold: float, model: str, metrics: Iterable[Definition]) -> list[Measure]:
        counts: Any = CountsAt(self.ranking, threshold)
        if self.by_unit is not self.ranking:
            counts = Stretched(counts, CountsAt(self.by_unit, threshold))

        def measure(metric: Definition) -> Measure:
            if isinstance(metric.statistic, MeanPayment):
                return self._paid_at(threshold, model, metric)
            if not isinstance(metric.statistic, OfEstimates):
                return Measure(model, metric, counts)
            operands = [Operand(measure(term)) for term in metric.statistic.metrics]
            return formula_measure(Wanted(model, metric, CLASSES), counts.design, operands, Hooks())

        return list(map(measure, metrics))

    def _paid_at(self, threshold: float, model: str, metric: Definition) -> Measure:
        inputs, amounts = self.ranking.inputs, self._amounts([metric]).values()
        called = inputs.holding(inputs.truth, at_or_above(inputs.prediction, threshold), *amounts)
        return Measure.of_items(
            model, metric, metric.statistic.items_of(called, self.ranking.design)
        )

    def sorted_amounts(self, metrics: Iterable[Definition]) -> dict[str, Array]:
        rows = self.ranking.ordering.rows
        amounts = self._amounts(metrics).items()
        return {name: take(column.astype(float, copy=False), rows) for name, column in amounts}

    def flagged(self, sorted_amounts: Mapping[str, Array]) -> dict[str | None, Any]:
        """As `Flagged`, at every point of the curve."""
        ranking, mass = self.ranking, self.ranking.mass if sorted_amounts else None
        return {None: ranking.curve[:2]} | {
            name: trace(ranking.ordering, amounts if mass is None else amounts * mass)[:2]
            for name, amounts in sorted_amounts.items()
        }

    def _amounts(self, metrics: Iterable[Definition]) -> dict[str, Array]:
        statistics = (metric.statistic for metric in plain_metrics(metrics))
        steps = [one.payments for one in statistics if isinstance(one, MeanPayment)]
        return {
            name: step.checked(name, self._column(name))
            for step in steps
            for name in step.further_columns
        }

    def _column(self, name: str) -> Array:
        if self.columns is None:
            raise InputError(
                f"A sweep of a state, or of a Dask or Spark frame, keeps no amounts such as "
                f"{name!r}. Sweep a file or a frame in memory, or evaluate at a given threshold."
            )
        if name not in self.columns:
            raise InputError(
                f"This sweep has no column of numbers {name!r}. Check that it holds numbers. In "
                f"Python, pass columns=[{name!r}] to fe.sweep, or to its Predictions."
            )
        return self.columns[name]


def _of_group(ranking: Ranking, group: int) -> tuple[Ranking, Array]:
    design = ranking.design
    rows = ranking.row_order[design.offsets[group] : design.offsets[group + 1]]
    return ranking.subset(rows, design.take(rows, np.array([0, len(rows)]))), rows
