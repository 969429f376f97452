"""The drop-in's only way into the engine: arrays and columns go in, and arrays come out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastevals._types import Array
from fastevals.binding.binding import MOST_ROWS as MOST_ROWS
from fastevals.binding.binding import Binding
from fastevals.binding.classes import Classes, find_classes
from fastevals.binding.classes import declared_labels as declared_labels
from fastevals.binding.classes import distinct as distinct
from fastevals.binding.classes import plain as plain
from fastevals.binding.inputs import CLASSES, NO_CLASSES, Inputs
from fastevals.binding.models import Models
from fastevals.binding.weights import scaled_weights as scaled_weights
from fastevals.columns.column import Column
from fastevals.columns.slots import Slot
from fastevals.design.design import Design
from fastevals.kernels.coding.keys import Extent
from fastevals.kernels.means.selection import median_error
from fastevals.kernels.means.terms import EPSILON, Term
from fastevals.kernels.ranking.lists import NO_CUT_OFF, Gain, find_relevant, place_relevant
from fastevals.metrics import _numbers, _parametric
from fastevals.metrics._catalogue import NAMED
from fastevals.summaries.base import Items
from fastevals.summaries.counts import cells as engine_cells
from fastevals.summaries.counts.confusion import Confusion
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.moments.means import OfMeans
from fastevals.summaries.moments.summary import mean_values
from fastevals.summaries.moments.sums import Feature
from fastevals.summaries.rankings.placed import ranking_of
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.rankings.thresholds import scores_at

# The other modules only hand these back to the functions below.
Statistic: TypeAlias = Any
MCC, KAPPA = NAMED["mcc"].statistic, NAMED["kappa"].statistic
ROC_AUC, AVERAGE_PRECISION = NAMED["roc_auc"].statistic, NAMED["average_precision"].statistic
LOG_LOSS, BRIER = NAMED["log_loss"].statistic, NAMED["brier"].statistic
MSE, RMSE, MAE = NAMED["mse"].statistic, NAMED["rmse"].statistic, NAMED["mae"].statistic
RMSLE = NAMED["rmsle"].statistic
MSLE = replace(MSE, reduce=RMSLE.reduce)
FLOORED_MAPE = OfMeans((Feature(Term.RELATIVE_ERROR, EPSILON),))
ERROR_VARIANCE, TARGET_VARIANCE = _numbers.ERROR_VARIANCE, _numbers.TARGET_VARIANCE


def partial_auc(max_fpr: float) -> Statistic:
    return _parametric.partial_auc(max_fpr)._definition.statistic


def tweedie(power: float) -> Statistic:
    return _parametric.tweedie_deviance(power)._definition.statistic


def pinball(quantile: float) -> Statistic:
    return _parametric.pinball(quantile)._definition.statistic


class ClassMetric(NamedTuple):
    """A formula of tp, fp and fn, and the words for where it is 0 / 0."""

    keyword: str  # what scikit-learn calls it in `warn_for`
    formula: Callable[[Array, Array, Array], Array]
    undefined_where: str


def _class_metric(keyword: str, definition: Any) -> ClassMetric:
    formula = definition.statistic.formula
    return ClassMetric(keyword, lambda tp, fp, fn: formula(tp, fp, fn, None), definition.undefined)


PRECISION = _class_metric("precision", NAMED["precision"])
RECALL = _class_metric("recall", NAMED["recall"])
F1 = _class_metric("f-score", NAMED["f1"])


def fbeta(beta: float) -> ClassMetric:
    special_case = {0.0: PRECISION, 1.0: F1, np.inf: RECALL}.get(beta)
    if special_case:
        return special_case._replace(keyword=F1.keyword)
    return _class_metric(F1.keyword, _parametric.fbeta(beta)._definition)


def require_classes(column: Column, labels: list[Any] | None = None) -> None:
    """Refuse values that cannot be classes, or that are not among `labels`."""
    find_classes({column: column.encoded.values}, labels, None, [])


class Cells(NamedTuple):
    """The occupied cells of a confusion matrix. `true` and `predicted` are places in `labels`."""

    labels: list[Any]
    true: Array
    predicted: Array
    weight: Array


def count_cells(true: Column, predicted: Column, weight: Array | None) -> Cells:
    """Of the classes that occur, even if only in rows without weight."""
    binding = Binding(None, {Slot("y_true"): true, Slot("y_pred"): predicted}, len(true), None, 0)
    # As one batch of many, since scikit-learn takes any two sets of classes.
    inputs = Models(binding, {}, partial=True).inputs("", CLASSES)
    confusion = Counts(Items(inputs, Design(np.array([0, len(true)]), weight))).confusion
    cells = confusion.cells
    occurs = np.zeros(len(cells.classes), bool)
    occurs[cells.true] = occurs[cells.predicted] = True
    labels, place = list(compress(cells.classes.labels, occurs)), occurs.cumsum() - 1
    return Cells(labels, place[cells.true], place[cells.predicted], confusion.mass[:, 0])


def agreement(statistic: Statistic, cells: Cells) -> float:
    keys = cells.true * len(cells.labels) + cells.predicted
    order = keys.argsort()
    in_order = engine_cells.Cells(keys[order], Classes(tuple(cells.labels), None), 1)
    # Only a spread would read the number of rows.
    confusion = Confusion(in_order, cells.weight[order, None], rows=np.ones((1, 1)))
    return float(statistic.value(confusion).item())


class Rows(NamedTuple):
    """Targets and predictions, group after group at `offsets`.

    If a kernel meets NaN or infinity, the `unchecked` columns say where it came from.
    """

    truth: Array
    prediction: Array
    offsets: Array
    weight: Array | None = None
    unchecked: Sequence[Column] = ()


def _bound(rows: Rows, extent: Extent | None = None) -> Items:
    def verify() -> None:
        for column in rows.unchecked:
            column.require_finite()

    inputs = Inputs(
        lambda: (rows.truth, rows.prediction),
        NO_CLASSES,
        extent,
        verify,
        sources=tuple(rows.unchecked),
    )
    return Items(inputs, Design(rows.offsets, rows.weight))


def means(rows: Rows, *statistics: Statistic) -> list[Array]:
    """Each statistic by group, from one pass over the items of the first."""
    return mean_values(statistics[0].items_of(*_bound(rows)), statistics)


def discounted_gains(
    grades: Array, scores: Array, k: int | None
) -> tuple[Array, Callable[[], Array]]:
    """For each row of two matrices, the gain down to rank `k`, and what gives the ideal one."""
    offsets = np.arange(len(grades) + 1) * grades.shape[1]
    cut_off = min(k or NO_CUT_OFF, NO_CUT_OFF)
    scores = scores if scores.dtype.kind == "f" else scores.astype(float)
    placed = place_relevant(find_relevant(grades.ravel(), offsets), scores.ravel(), offsets)
    return placed.gains(Gain.DISCOUNTED, cut_off), lambda: placed.ideal_gains(cut_off)


def median_errors(rows: Rows) -> Array:
    if rows.weight is None:  # selection beats a sort, but gives NaN for any error not finite
        groups = [slice(*ends) for ends in pairwise(rows.offsets)]
        medians = np.array([median_error(rows.truth[at], rows.prediction[at]) for at in groups])
        if not np.isnan(medians).any():
            return medians
    return _values(NAMED["median_ae"].statistic, rows)


def largest_error(rows: Rows) -> float:
    return float(_values(NAMED["max_error"].statistic, rows).item())


def _values(statistic: Statistic, rows: Rows) -> Array:
    return np.ravel(statistic.summarise(statistic.items_of(*_bound(rows)), []).value(statistic))


def areas(statistic: Statistic, rows: Rows, extent: Extent) -> Array:
    """By group. The `extent` of the scores spares the sort a pass."""
    return ranking_of(_bound(rows, extent)).group_values(statistic)


class Curve(NamedTuple):
    """The weight of positives and negatives at or above each threshold, from an origin at +inf."""

    tp: Array
    fp: Array
    thresholds: Array


def curve(rows: Rows, extent: Extent, origin_threshold: bool) -> Curve:
    """Without the origin's, the thresholds are one fewer, and keep the type of the scores."""
    ranking = Ranking(_bound(rows, extent))
    thresholds = scores_at(ranking) if origin_threshold else ranking.thresholds
    return Curve(ranking.curve.tp, ranking.curve.fp, thresholds)


def mean_placements(is_positive: Array, scores: Array, codes: Array, sizes: Array) -> Array:
    """By class of `codes`, the mean share of positives that outscore a row. A tie counts half."""
    ranking = Ranking(_bound(Rows(is_positive, scores, np.array([0, len(scores)]))))
    tp, fp = ranking.curve.tp, ranking.curve.fp
    tie_sizes = np.diff(tp + fp).astype(int)
    placements = np.repeat((tp[1:] + tp[:-1]) / (2 * tp[-1]), tie_sizes)
    return np.asarray(np.bincount(codes[ranking.row_order], placements, len(sizes)) / sizes)
