"""The sorted scores behind a sweep, and the tables made from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._arrow import repeated_text
from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.inputs import CLASSES
from fastevals.design.batches import MOST_KEPT_VALUES
from fastevals.inference.bands import band
from fastevals.inference.options import Request
from fastevals.kernels.ranking.curve import Curve
from fastevals.kernels.ranking.operating_points import operating_points
from fastevals.metrics._lookup import Metrics, defaults_of, definitions_of
from fastevals.metrics._metric import Definition
from fastevals.runtime.blocks import segment_of_each
from fastevals.studies._tidy import with_keys
from fastevals.summaries.rankings.stretched import Stretched
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.rankings.thresholds import (
    CountsAt,
    confusion_at,
    knots,
    scores_at,
    value_at,
)

COUNTS, RATES = ("tp", "fp", "fn", "tn"), ("tpr", "fpr", "precision")
_RESERVED = (
    *(*COUNTS, *RATES, "threshold", "recall", "metric", "value", "lower", "upper", "level", "note"),
    *("threshold_lower", "threshold_upper", "optimism", "corrected_value"),
)
CurveRows = tuple[Array, dict[str, Any]]
"""One model's rows of a table: the group of each, and the columns."""


def class_metrics(metrics: Metrics) -> list[Definition]:
    defaults = [
        metric for metric in defaults_of("classification") if metric.statistic.reads == CLASSES
    ]
    definitions = definitions_of(metrics) or defaults
    for metric in definitions:
        if metric.statistic.reads != CLASSES:
            raise InputError(
                f"{metric.name!r} is not a formula of the counts at a threshold. "
                "Use a class metric, such as 'f1', or fe.metrics.from_counts."
            )
    return definitions


def counts_at(ranking: Ranking, by_unit: Ranking, threshold: float) -> Any:
    counts = CountsAt(ranking, threshold)
    return counts if by_unit is ranking else Stretched(counts, CountsAt(by_unit, threshold))


@dataclass(frozen=True)
class Curves:
    """`by_unit` are the rankings to resample. A state's can be coarser than its `rankings`."""

    keys: dict[str, pa.Array]
    rankings: dict[str, Ranking]
    by_unit: dict[str, Ranking]
    request: Request
    threads: int | None
    progress: bool | None

    @property
    def groups(self) -> int:
        return next(iter(self.rankings.values())).design.groups

    def table(self, rows_of: Callable[[Ranking], CurveRows]) -> pa.Table:
        """The rows of each model, one model after another."""
        tables = []
        for model, ranking in self.rankings.items():
            groups, columns = rows_of(ranking)
            names = repeated_text(model, len(next(iter(columns.values()))))
            tables.append(with_keys(self.keys, groups, {"model": names, **columns}, _RESERVED))
        return pa.concat_tables(tables)

    def points(self, most: int | None = None) -> pa.Table:
        """All the points, or at most `most` of each curve."""

        def rows_of(ranking: Ranking) -> CurveRows:
            curve, design = ranking.curve, ranking.design
            kept = None if most is None else knots(curve, most)
            if kept is not None:
                curve = Curve(curve.tp[kept], curve.fp[kept], kept.searchsorted(curve.offsets))
            weight_scale = None if design.weight is None else design.weight_scale
            counts, rates = operating_points(curve, weight_scale)
            columns = dict(zip(COUNTS + RATES, [*counts, *rates], strict=True))
            groups = segment_of_each(curve.offsets) if self.keys else np.empty(0)
            return groups, {"threshold": scores_at(ranking, kept), **columns}

        return self.table(rows_of)

    def metrics(self, metrics: list[Definition], most: int) -> pa.Table:
        """Each metric at up to `most` thresholds of each curve."""

        def rows_of(ranking: Ranking) -> CurveRows:
            curve, kept = ranking.curve, knots(ranking.curve, most)
            groups = segment_of_each(kept.searchsorted(curve.offsets))
            tp, fp, rows = curve.tp[kept], curve.fp[kept], ranking.design.rows_per_group[groups]
            positives, negatives = curve.positives[groups], curve.negatives[groups]
            confusion = confusion_at(tp, fp, positives, negatives, ranking.classes, rows)
            columns = {
                "threshold": np.tile(scores_at(ranking, kept), len(metrics)),
                "metric": np.repeat([metric.name for metric in metrics], len(kept)),
                "value": np.concatenate(
                    [value_at(confusion, m.statistic).ravel() for m in metrics]
                ),
            }
            return np.tile(groups, len(metrics)), columns

        return self.table(rows_of)

    def require_room_for_bands(self, points: int, request: Request) -> None:
        if self.groups * points * request.bootstrap.replicates > MOST_KEPT_VALUES:
            raise InputError(
                f"Groups x points x replicates is past the limit of {MOST_KEPT_VALUES:,}. "
                "Use fewer of one of them."
            )

    def bands(self, kind: str, grid: Array, request: Request) -> pa.Table:
        x, y = ("fpr", "tpr") if kind == "roc" else ("recall", "precision")
        by_unit = dict(zip(self.rankings.values(), self.by_unit.values(), strict=True))
        grid = grid if kind == "roc" else grid[grid > 0]  # precision is undefined at a recall of 0

        def rows_of(ranking: Ranking) -> CurveRows:
            sampler, groups = request.sampler(by_unit[ranking].design), ranking.design.groups
            banded = band(ranking, by_unit[ranking], kind, grid, sampler, request.level)
            value, lower, upper = banded.reshape(3, -1)
            columns = {x: np.tile(grid, groups), y: value, "lower": lower, "upper": upper}
            columns["level"] = np.full(len(value), request.level)
            return np.arange(groups).repeat(len(grid)), columns

        return self.table(rows_of)
