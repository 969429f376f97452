"""Making up for the spread that coarse bins by unit have lost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._types import Array
from fastevals.design.independent import IndependentRows
from fastevals.design.influence import Addend, Influence, WeightedSum, by_group
from fastevals.summaries.base import Items, ReplicateBatch, Resampler, S, Summary, Values
from fastevals.summaries.recentred import Recentred

_MOST_TRUSTED_STRETCH = 1.1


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
        return _StretchedInfluence(self._finite_stretch(statistic), coarse, fine)

    def has_influence_in_replicates(self, statistic: S) -> bool:
        return False

    def resampler(
        self, statistics: Sequence[S], with_influence: bool
    ) -> Resampler[ReplicateBatch[S]]:
        shifted = super().resampler(statistics, with_influence=False)
        values = {each: self.value(each) for each in statistics}
        stretches = {each: by_group(self._finite_stretch(each)) for each in statistics}

        def stretched(batch: ReplicateBatch[S]) -> Values[S]:
            return Values(lambda s: values[s] + stretches[s] * (batch.value(s) - values[s]))

        return replace(shifted, resample=lambda draws: stretched(shifted.resample(draws)))


class _StretchedInfluence(WeightedSum):
    def __init__(self, stretch: Array, coarse: Influence, fine: Influence) -> None:
        super().__init__([Addend(stretch, coarse)], fine.trials)
        self._fine = fine

    def possible_bias(self) -> Array | None:
        return self._fine.possible_bias()
