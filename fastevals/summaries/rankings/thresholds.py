"""A Ranking seen as a confusion matrix at each threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import at_or_above
from fastevals.kernels.coding.codes import take
from fastevals.kernels.ranking.curve import Curve, running_totals
from fastevals.kernels.resampling.draws import Draws
from fastevals.kernels.resampling.sums import resampled_sums
from fastevals.runtime.blocks import segment_of_each
from fastevals.runtime.memory import empty
from fastevals.summaries.base import Items, Statistic
from fastevals.summaries.counts.cells import Cells
from fastevals.summaries.counts.class_statistics import ClassStatistic, UserFormula
from fastevals.summaries.counts.confusion import CellFormula, Confusion
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.moments.payoffs import MeanPayment
from fastevals.summaries.rankings.summary import Ranking

# The four cells are the positive class's tn, fp, fn and tp, and the negative class's reversed.
_CELL_OF = np.array([[0, 3], [2, 1], [1, 2], [3, 0]])  # (tp, fp, fn, tn) by (negative, positive)


class _TwoClasses(Confusion):
    """With two classes, the table is the cells in another order, and needs no sums."""

    @lazy
    def table(self) -> Array:
        return np.asarray(self.mass[_CELL_OF][:, None])

    @lazy
    def total(self) -> Array:
        return np.asarray(self.mass.sum(axis=0, keepdims=True))


Flagged = Mapping[str | None, tuple[Array, Array]]
"""The (tp, fp) at some thresholds: of the rows' weights under None, and else of a column's sums."""


def values_at(
    statistic: Statistic, flagged: Flagged, totals: Flagged, classes: Classes, rows: Array
) -> Array:
    """One for each threshold. `totals` are the (positives, negatives) of each one's group."""
    tables = {
        key: np.stack([totals[key][1] - fp, fp, totals[key][0] - tp, tp]).reshape(4, -1)
        for key, (tp, fp) in flagged.items()
        if key is None or isinstance(statistic, MeanPayment)
    }
    if isinstance(statistic, MeanPayment):
        return statistic.of_tables(classes, tables)
    assert isinstance(statistic, ClassStatistic)
    cells = Cells(np.arange(4), classes, 1)  # one group, with the thresholds for replicates
    return statistic.value(_TwoClasses(cells, tables[None], np.reshape(rows, (1, -1)))).ravel()


class CountsAt(Counts):
    """The rows of a bin that the threshold splits count as below it."""

    def __init__(self, ranking: Ranking, threshold: float) -> None:
        self._ranking, self._threshold, self.caveats = ranking, threshold, ranking.caveats
        super().__init__(self._calling(at_or_above(ranking.inputs.prediction, threshold)))

    def _calling(self, called: Array) -> Items:
        inputs = self._ranking.inputs
        return Items(inputs.holding(inputs.truth, called), self._ranking.design)

    def error_bound(self, statistic: CellFormula) -> Array | None:
        """Built-in metrics are at their extremes where each class of the bin goes one way."""
        if not self._ranking.binned:
            return None
        is_positive, called = self.inputs.columns
        split = at_or_above(self._ranking.greatest_scores, self._threshold) & (1 - called)
        value = self.value(statistic)
        bound = np.zeros(value.shape)
        for sides in product((0, 1), repeat=2):
            corner = Counts(self._calling(called | split & np.array(sides, np.uint8)[is_positive]))
            bound = np.maximum(bound, np.abs(corner.value(statistic) - value))
        unknown = np.isnan(bound) | isinstance(statistic, UserFormula)
        is_split = self.design.group_totals(split)[:, None, None] > 0
        return np.where(is_split, np.where(unknown, np.inf, bound), 0)


def scores_at(ranking: Ranking, points: Array | None = None) -> Array:
    """The threshold of each point. An origin's is +inf, or NaN where a score reaches even that."""
    origins, rows = ranking.curve.offsets[:-1], ranking.ordering.rows
    scores, predicted = empty(len(ranking.curve.tp)), ranking.inputs.prediction
    if len(origins) == 1 and len(scores) == 1 + len(rows) and predicted.dtype == scores.dtype:
        take(predicted, rows, out=scores[1:])  # no scores tie, so each is gathered into its place
    else:
        scores[:] = np.insert(ranking.thresholds, origins - np.arange(len(origins)), 0)
    scores[origins] = np.where(scores[origins + 1] == np.inf, np.nan, np.inf)
    return scores if points is None else scores[points]


def knots(curve: Curve, most: int) -> Array:
    """At most `most` points of each group, which keep the shape of its ROC and PR curves.

    They are even steps along the curve, with the start of each long jump so that corners survive,
    and geometric steps from the start, where precision moves fastest.
    """
    sizes, group = np.diff(curve.offsets), segment_of_each(curve.offsets)
    tpr, fpr = curve.tp / curve.positives[group], curve.fp / curve.negatives[group]
    travelled = np.nan_to_num(tpr) + np.nan_to_num(fpr)  # from 0 to 2 in each group
    position = np.arange(len(group)) - curve.offsets[group]
    # Besides the two ends, a quarter of the points are geometric. The rest pay for the even steps,
    # at up to two points each over a length of 2.
    even_steps, geometric_steps = (most - 2) * 3 // 16, (most - 2) // 4
    geometric_scale = (geometric_steps / np.log(sizes))[group]
    # These say of each stretch from one point to the next whether it passes a step, or is long.
    passes_even = np.diff(np.floor(travelled * even_steps)) > 0
    passes_geometric = np.diff(np.floor(np.log1p(position) * geometric_scale)) > 0
    is_long = np.diff(travelled) * most > 1
    keep = (sizes <= most)[group]
    keep[1:] |= passes_even | passes_geometric
    keep[:-1] |= passes_even & is_long
    keep[curve.offsets[:-1]] = keep[curve.offsets[1:] - 1] = True
    return np.flatnonzero(keep)


@dataclass(frozen=True, eq=False)
class KnottedCurve:
    """A curve at some of its points, which include each group's first and last.

    `columns` are in the ranking's sorted order, and are summed as the weights are.
    """

    ranking: Ranking
    points: Array
    columns: Sequence[Array] = ()

    @lazy
    def offsets(self) -> Array:
        return np.searchsorted(self.points, self.ranking.curve.offsets)

    @lazy
    def _stretches(self) -> tuple[Array, Array]:
        """The sorted rows' weights as (positive, negative) by rows, and where each point ends."""
        rows = self.ranking.sorted_rows
        is_class = np.array([rows.positive, 1 - rows.positive], float)
        tie_ends = np.append(0, np.flatnonzero(rows.ends_tie) + 1)
        # Every group adds an origin to the points, but no tie.
        bounds = np.append(0, tie_ends[self.points - segment_of_each(self.offsets)])
        weights = is_class if rows.weight is None else is_class * rows.weight
        return np.vstack([weights, *(weights * column for column in self.columns)]), bounds

    def resampled(self, draws: Draws) -> list[tuple[Array, Array]]:
        """The (tp, fp) of the weights and then of each column, as points by lanes."""
        weights, bounds = self._stretches
        sums = resampled_sums(weights, self.ranking.sorted_rows.units, bounds, draws)
        totals = [running_totals(steps, self.offsets) for steps in sums]
        return list(zip(totals[::2], totals[1::2], strict=True))
