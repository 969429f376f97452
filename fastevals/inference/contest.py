"""One metric of several models on the same units, and the pairs of them that are to be tested."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastevals._estimates import IDEALS, Method
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import to_average
from fastevals.design.dependence import Spread
from fastevals.design.gaps import AllGaps, GapInfluence
from fastevals.design.influence import Influence
from fastevals.inference.formulas import range_of_constant
from fastevals.inference.measures import Measure
from fastevals.inference.replicates import Resampled
from fastevals.inference.verdicts import merit
from fastevals.kernels.means.terms import Term
from fastevals.metrics._metric import ANY, Definition
from fastevals.summaries.base import Items
from fastevals.summaries.counts.cells import FN, FP, TN, TP
from fastevals.summaries.moments.means import OfMeans
from fastevals.summaries.moments.summary import RowMoments
from fastevals.summaries.moments.sums import Feature

_ROUNDING = 1e-13
# The mean square of the change in a row's place among the other class, if it gets a new score.
_RESCORED_ROW = 1 / 6
_FEW_DIFFERING, _SMALL_SHARE = 6, 0.02  # by simulation


def to_subtract(measures: Sequence[Measure]) -> Sequence[Measure]:
    """Measures with the same differences as these, but without an outlier that they share.

    Each row's least loss is taken off, before a sum can lose the other rows' digits to it.
    """
    metric, statistic = measures[0].metric, measures[0].metric.statistic
    moments = [measure.summary for measure in measures if isinstance(measure.summary, RowMoments)]
    if len(moments) < len(measures) or not isinstance(statistic, OfMeans):
        return measures
    if not any(of_model.is_swamped(statistic) for of_model in moments):
        return measures
    losses = np.array([of_model.losses(statistic) for of_model in moments])
    of_excess = OfMeans((Feature(Term.ERROR),), summed=statistic.summed)
    metric = replace(metric, statistic=of_excess, bounds=ANY)
    return [
        Measure.of_items(measure.model, metric, Items(to_average(excess), measure.design))
        for measure, excess in zip(measures, losses - losses.min(axis=0), strict=True)
    ]


def _side_by_side(by_model: Sequence[Array]) -> Array:
    """With an axis for the models before the last."""
    return np.stack(np.broadcast_arrays(*by_model), axis=-2)


@dataclass(frozen=True, eq=False)
class Contest:
    """Arrays are groups by labels by models by replicates.

    Differences are taken of `subtracted`, which are as `to_subtract` gives them. `drawn` are the
    replicates of those, if the test is by the bootstrap.
    """

    measures: Sequence[Measure]
    subtracted: Sequence[Measure]
    drawn: Sequence[Resampled] = ()

    @property
    def metric(self) -> Definition:
        return self.measures[0].metric

    @lazy
    def values(self) -> Array:
        return _side_by_side([measure.value() for measure in self.measures])

    @lazy
    def subtracted_values(self) -> Array:
        if self.subtracted is self.measures:
            return self.values
        return _side_by_side([measure.value() for measure in self.subtracted])

    @lazy
    def replicates(self) -> Array:
        return _side_by_side([drawn.values for drawn in self.drawn])

    @lazy
    def influences(self) -> list[Influence]:
        """Empty for a metric that has none to subtract."""
        if self.metric.is_order_statistic:
            return []
        return [influence for measure in self.subtracted if (influence := measure.influence())]

    @lazy
    def all_gaps(self) -> AllGaps:
        with_skew = self.metric.method is Method.HALL or bool(self.drawn)
        return AllGaps.between(self.influences, with_skew)

    @lazy
    def outcome_effects(self) -> Array | None:
        """As `Influence.outcome_effects`, with the models in the place of the replicates."""
        effects = [
            known
            for influence in self.influences
            if (known := influence.outcome_effects()) is not None
        ]
        return np.concatenate(effects, axis=3) if effects else None

    @lazy
    def moved_by_bins(self) -> Array | None:
        bounds = [measure.error_bound() for measure in self.measures]
        if all(bound is None for bound in bounds):
            return None
        nothing = np.zeros(self.measures[0].value().shape)
        return _side_by_side([nothing + (0 if bound is None else bound) for bound in bounds])

    @lazy
    def _own_influences(self) -> list[Influence]:
        return [influence for measure in self.measures if (influence := measure.influence())]

    @lazy
    def errors(self) -> Array:
        """The standard error of each model on its own."""
        if not self.influences:
            return np.asarray(np.nanstd(self.replicates, axis=-1, keepdims=True))
        spreads = (influence.spread() for influence in self._own_influences)
        return _side_by_side(
            [np.sqrt(spread.variance) * spread.leverage.inflation for spread in spreads]
        )

    @lazy
    def skews(self) -> Array:
        """0 where it is not known."""
        influences = self._own_influences if self.influences else []
        skews = [skew for influence in influences if (skew := influence.tail_skew()) is not None]
        return np.nan_to_num(_side_by_side(skews)) if skews else np.zeros(self.values.shape)

    @lazy
    def sizes(self) -> Array:
        """What a value's rounding is relative to. A mean near 0 has that of its terms."""
        sizes = np.abs(self.subtracted_values)
        if self.metric.method is not Method.HALL or self.metric.bounds[0] >= 0:
            return np.asarray(sizes)
        squares = [influence.squares() for influence in self.influences]
        terms = [np.nan_to_num(np.sqrt(sums.total * sums.units), posinf=0) for sums in squares]
        return np.asarray(sizes + _side_by_side(terms) if terms else sizes)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each `later` model less the `earlier` one beside it.

    Arrays have the usual axes, where the labels are the metric's, each with all these pairs.
    """

    contest: Contest
    later: Array
    earlier: Array

    @property
    def metric(self) -> Definition:
        return self.contest.metric

    @property
    def bounds(self) -> tuple[float, float]:
        return bounds_of_difference(self.metric)

    def sides(self, by_model: Array) -> tuple[Array, Array]:
        """Of the models and of their baselines, from an array of the contest's."""
        shape = (*by_model.shape[:-3], -1, by_model.shape[-1])
        model, baseline = (by_model[..., side, :] for side in (self.later, self.earlier))
        return model.reshape(shape), baseline.reshape(shape)

    @lazy
    def difference(self) -> Array:
        return np.asarray(np.subtract(*self.sides(self.contest.subtracted_values)))

    @lazy
    def rounding(self) -> Array:
        """A difference this small may be none."""
        return np.asarray(_ROUNDING * np.maximum(*self.sides(self.contest.sizes)))

    @lazy
    def gain(self) -> Array:
        """How much better the model is than its baseline, and 0 if only by rounding."""
        direction, contest = self.metric.direction, self.contest
        values = contest.values if direction in IDEALS else contest.subtracted_values
        gain = np.subtract(*self.sides(merit(values, direction)))
        return np.where(np.abs(gain) <= self.rounding, 0, gain)

    @lazy
    def influence(self) -> Influence | None:
        if not (influences := self.contest.influences):
            return None
        if len(influences) == 2:  # summaries have shortcuts for one pair
            return influences[1].minus(influences[0])
        return GapInfluence(
            self.contest.all_gaps, self.later, self.earlier, dict(enumerate(influences))
        )

    def unseen_variance(self, spread: Spread) -> Array | float:
        """What the rows may lack where few of them tell the models apart.

        For a class metric, that is half a row of each of the four ways to disagree about a class.
        """
        if self.influence and (allowance := self.influence.allowance()):
            # An unseen row moves models that are alike in much the same way.
            if_unrelated = np.add(*np.square(self.sides(self.contest.errors)))
            return np.asarray(
                allowance.unseen_variance * np.fmin(spread.variance / if_unrelated, 1)
            )
        if self.metric.method is Method.DELONG:
            return self._variance_of_rescored_rows(spread)
        if (effects := self.contest.outcome_effects) is None:
            return 0.0
        model, baseline = self.sides(effects)
        gaps = model[[TP, FP, FN, TN]] - baseline[[FN, TN, TP, FP]]
        return np.asarray((gaps**2).sum(axis=0).mean(axis=-1, keepdims=True) / 2)

    def _variance_of_rescored_rows(self, spread: Spread) -> Array | float:
        """Where a difference in AUC rests on a few rows of many, one more of each class."""
        assert self.influence is not None
        of_extremes = sum(1 / rows**2 for rows in self.influence.trials())
        could_be_few = (spread.variance > 0) & (spread.variance < _FEW_DIFFERING * of_extremes)
        if not could_be_few.any():
            return 0.0
        few = np.minimum(_FEW_DIFFERING, _SMALL_SHARE * spread.effective_units)
        are_few = could_be_few & (1 / self.influence.concentration() < few)
        return np.where(are_few, _RESCORED_ROW * of_extremes, 0)

    def value_range(self, units: Array) -> Array:
        """How far apart two units can be: as their spread and skew imply, or the metric's range.

        The former is exact for evenly spread units, and about so for a lone outlier.
        """
        low, high = self.metric.bounds
        if math.isfinite(high - low) and self.influence and self.metric.method is not Method.HALL:
            return np.array(high - low)
        (errors, _), (skews, _) = self.sides(self.contest.errors), self.sides(self.contest.skews)
        implied = errors * np.sqrt(units * (12 + units * skews**2))
        values, _ = self.sides(self.contest.values)
        if_flat = high - low if math.isfinite(high - low) else range_of_constant(values)
        return np.where(implied <= self.rounding, if_flat, np.minimum(implied, high - low))


def bounds_of_difference(metric: Definition) -> tuple[float, float]:
    low, high = metric.bounds
    return low - high, high - low
