"""Making up for what a state's summaries by unit have lost, to coarse bins or to buckets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._types import Array
from fastevals.design.dependence import IndependentRows
from fastevals.design.influence import Addend, Influence, Linearised, by_group
from fastevals.design.leverage import NO_LEVERAGE, Leverage
from fastevals.kernels.resampling.draws import Draws
from fastevals.kernels.resampling.sums import resampled_sums
from fastevals.summaries.base import Items, ReplicateBatch, Replicates, Resampler, S, Summary
from fastevals.summaries.rankings.quantiles import Quantile, QuantileInfluence
from fastevals.summaries.rankings.summary import Ranking
from fastevals.summaries.recentred import Recentred

_MOST_TRUSTED_STRETCH = 1.1
# A bin serves a quantile while it is narrower than this much of the nearer tail, either way.
_MOST_REACH = 0.25


class Stretched(Recentred[S]):
    """The units give the design effect, and the fine summary the least variance that it scales.

    Where the coarse bins lose much of the spread, the interval also allows for their own bound.
    """

    def __init__(self, fine: Summary[S], by_unit: Summary[S]) -> None:
        super().__init__(fine, by_unit)
        self._stretches: dict[S, Array] = {}

    def _stretch(self, statistic: S) -> Array:
        """By group, the fine standard error over the coarse one if rows were independent, or 1."""
        if statistic not in self._stretches:
            design = replace(self.by_unit.design, dependence=IndependentRows())
            coarse = statistic.summarise(Items(self.by_unit.inputs, design), [statistic])
            fine, pooled = self.fine.influence(statistic), coarse.influence(statistic)
            ratio = np.ones(design.groups)
            if fine and pooled and statistic.smooth:
                variances = fine.spread().variance / pooled.spread().variance
                ratio = np.fmax.reduce(variances, axis=(1, 2), initial=1)
            self._stretches[statistic] = np.sqrt(ratio)
        return self._stretches[statistic]

    def _finite_stretch(self, statistic: S) -> Array:
        return np.nan_to_num(self._stretch(statistic), posinf=1)

    def _too_coarse(self, statistic: S) -> Array:
        if not statistic.smooth:  # no variance shows what was lost
            return np.array(True)
        return by_group(self._stretch(statistic) > _MOST_TRUSTED_STRETCH)

    def error_bound(self, statistic: S) -> Array | None:
        fine, too_coarse = self.fine.error_bound(statistic), self._too_coarse(statistic)
        if not too_coarse.any():
            return fine
        coarse = self.by_unit.error_bound(statistic)
        if coarse is None:
            coarse = by_group(np.where(np.isinf(self._stretch(statistic)), np.inf, 0))
        else:
            coarse = coarse + np.abs(self.fine.value(statistic) - self.by_unit.value(statistic))
        return np.asarray(np.fmax(0 if fine is None else fine, np.where(too_coarse, coarse, 0)))

    def notes(self, statistic: S) -> Notes:
        notes = super().notes(statistic)
        if not self.by_unit.caveats:
            return notes
        return {**notes, Remark.COARSE_UNITS: self._too_coarse(statistic)}

    def influence(self, statistic: S) -> Influence | None:
        fine, coarse = self.fine.influence(statistic), self.by_unit.influence(statistic)
        if not fine or not coarse:
            return None
        return _UnitInfluence(coarse, fine, self._finite_stretch(statistic))

    def has_influence_in_replicates(self, statistic: S) -> bool:
        return False

    def resampler(
        self, statistics: Sequence[S], with_influence: bool
    ) -> Resampler[ReplicateBatch[S]]:
        shifted = super().resampler(statistics, with_influence=False)
        values = {s: self.value(s) for s in statistics}
        stretches = {s: by_group(self._finite_stretch(s)) for s in statistics}

        def stretched(batch: ReplicateBatch[S]) -> Replicates[S]:
            return Replicates(lambda s: values[s] + stretches[s] * (batch.value(s) - values[s]))

        return shifted.map(stretched)


class InRowBuckets(Recentred[S]):
    """A bucket evens out its rows' weights, so their leverage comes from the summary `of_rows`."""

    def __init__(self, of_buckets: Summary[S], of_rows: Summary[S]) -> None:
        super().__init__(of_buckets, of_buckets)
        self._of_rows, self.flagged = of_rows, of_rows.flagged

    def influence(self, statistic: S) -> Influence | None:
        of_buckets, of_rows = self.by_unit.influence(statistic), self._of_rows.influence(statistic)
        if not of_buckets or not of_rows or of_buckets.is_of_quantile:
            return of_buckets
        return _BucketInfluence(of_buckets, of_rows, 1.0)


class _UnitInfluence(Linearised):
    """The units' values, times a `stretch` by group. The rest is better known `of_rows`."""

    def __init__(self, by_unit: Influence, of_rows: Influence, stretch: float | Array) -> None:
        super().__init__([Addend(stretch, by_unit)], of_rows.trials)
        self._of_rows = of_rows

    def possible_bias(self) -> Array | None:
        return self._of_rows.possible_bias()


class _BucketInfluence(_UnitInfluence):
    def leverage(self) -> Leverage:
        return self._of_rows.leverage() if self.design.weighted else NO_LEVERAGE

    def unseen_variance(self) -> Array:
        return self._of_rows.unseen_variance()

    def outcome_effects(self) -> Array | None:
        return self._of_rows.outcome_effects()

    def skew(self) -> Array | None:
        return self._of_rows.skew()

    def tail_skew(self) -> Array | None:
        return self._of_rows.tail_skew()


class QuantilesByUnit(Stretched[Quantile]):
    """The units say how the share below a value varies, and the fine summary what value that is."""

    fine: Ranking
    by_unit: Ranking

    def _too_coarse(self, statistic: Quantile) -> Array:
        reach = _MOST_REACH * min(statistic.share, 1 - statistic.share)
        shares = statistic.share + np.array([-reach, reach]).reshape(2, 1, 1, 1)
        low, high = self.influence(statistic).quantiles(shares)
        return np.asarray(self.by_unit.error_bound(statistic) > high - low)

    def influence(self, statistic: Quantile) -> QuantileInfluence:
        return QuantileInfluence(statistic, self.by_unit, distribution=self.fine)

    def resampler(
        self, statistics: Sequence[Quantile], with_influence: bool
    ) -> Resampler[ReplicateBatch[Quantile]]:
        units, influences = self.design.units, {s: self.influence(s) for s in statistics}
        effects = np.array([influence.values(0) for influence in influences.values()])
        every_unit = np.arange(len(units), dtype=np.uint32)

        def resample(draws: Draws) -> Replicates[Quantile]:
            moved = resampled_sums(effects, every_unit, units.offsets, draws)[:, :, None]
            shares = {s: s.share + by for s, by in zip(influences, moved, strict=True)}
            return Replicates(lambda s: influences[s].quantiles(shares[s]))

        return Resampler(resample, len(units), 64 * self.design.groups * len(influences))
