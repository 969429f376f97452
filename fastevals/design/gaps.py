"""The influence on the differences between many models at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.design.influence import Allowance, Influence, Squares, by_group
from fastevals.design.leverage import Leverage
from fastevals.kernels.coding.codes import sum_by
from fastevals.kernels.means.gaps import gap_powers
from fastevals.runtime.memory import empty


def counted_gap_powers(values: Array, offsets: Array, count: Array | None, higher: bool) -> Array:
    """As `gap_powers`, where each unit stands for `count` that are alike."""
    if count is None:
        return gap_powers(values, offsets, higher)
    by_power = [
        gap_powers(values * count ** (1 / power), offsets, higher=power > 2)[..., power - 2]
        for power in ((2, 3, 4) if higher else (2,))
    ]
    return np.stack(by_power, axis=-1)


class AllGaps:
    """Every later model less every earlier one. `values_of` a label gives models by units."""

    def __init__(
        self, values_of: Callable[[int], Array], design: Design, labels: int, with_skew: bool
    ) -> None:
        self._values_of, self.design, self.labels = values_of, design, labels
        self.with_skew = with_skew
        self._latest: dict[int, Array] = {}
        self._by_margin: dict[Design, AllGaps] = {}

    @classmethod
    def between(cls, models: Sequence[Influence], with_skew: bool) -> "AllGaps":
        if isinstance(models[0], HasGaps):
            return models[0].gaps()
        design = models[0].design

        def values_of(label: int) -> Array:
            values = empty((len(models), len(design.units)))
            for of_model, influence in zip(values, models, strict=True):
                of_model[:] = influence.values(label)
            return values

        return cls(values_of, design, models[0].labels, with_skew)

    @classmethod
    def of_powers(cls, powers: Array, design: Design) -> "AllGaps":
        """Those of rows that are gone, whose `higher_powers` were summed as they went by."""
        gaps = cls(np.empty, design, powers.shape[2], with_skew=True)
        gaps.higher_powers = powers
        return gaps

    def values(self, label: int) -> Array:
        """Only one label's are kept, so that memory does not grow with their number."""
        if label not in self._latest:
            self._latest = {label: self._values_of(label)}
        return self._latest[label]

    @lazy
    def powers(self) -> Array:
        """Σd² or, with the skew, `higher_powers`, by groups by labels by pairs."""
        return self.higher_powers if self.with_skew else self._powers(higher=False)

    @lazy
    def higher_powers(self) -> Array:
        """Σd², Σd³ and Σd⁴, which take about twice as long as the first alone."""
        return self._powers(higher=True)

    def _powers(self, higher: bool) -> Array:
        units, labels = self.design.units, map(self.values, range(self.labels))
        by_label = [counted_gap_powers(v, units.offsets, units.count, higher) for v in labels]
        return np.moveaxis(np.stack(by_label, axis=1), -1, 0)

    def totalled_by(self, margin: Design) -> "AllGaps":
        def totals_of(label: int) -> Array:
            by_unit = np.ascontiguousarray(self.values(label).T)
            return sum_by(margin.units.of_row, by_unit, len(margin.units)).T

        totals = AllGaps(totals_of, margin, self.labels, self.with_skew)
        return self._by_margin.setdefault(margin, totals)


class HasGaps(ABC):
    """An influence without values, which knows its gaps from those of all the other models."""

    @abstractmethod
    def gaps(self) -> AllGaps: ...


class GapInfluence(Influence):
    """That on some of the gaps. Its labels are the statistic's, each with all these pairs.

    `models` are by their places among the gaps. Whatever depends on the units and the targets alone
    is as for the first of those, if there are any.
    """

    def __init__(
        self, gaps: AllGaps, later: Array, earlier: Array, models: Mapping[int, Influence] = {}
    ) -> None:
        super().__init__(gaps.design, gaps.labels * len(later))
        self._gaps, self._later, self._earlier, self._models = gaps, later, earlier, models
        self._like = next(iter(models.values()), None)

    @property
    def passes_for_table(self) -> int:
        return self._gaps.labels

    def values(self, label: int) -> Array:
        of_class, pair = divmod(label, len(self._later))
        values = self._gaps.values(of_class)
        return np.asarray(values[self._later[pair]] - values[self._earlier[pair]])

    def table(self) -> Array:
        by_class = map(self._gaps.values, range(self._gaps.labels))
        return np.vstack([values[self._later] - values[self._earlier] for values in by_class])

    def totalled_by(self, margin: Design) -> Influence:
        return GapInfluence(self._gaps.totalled_by(margin), self._later, self._earlier)

    def _of_these_pairs(self, powers: Array) -> Array:
        pairs = self._later * (self._later - 1) // 2 + self._earlier
        return powers[..., pairs].reshape(-1, self.design.groups, self.labels, 1)

    def squares(self) -> Squares:
        squares, *higher = self._of_these_pairs(self._gaps.powers)
        skew = higher[0] / squares**1.5 if higher else None
        return Squares(squares, skew, by_group(self.design.units.per_group))

    def concentration(self) -> Array:
        squares, _, fourth = self._of_these_pairs(self._gaps.higher_powers)
        return np.asarray(fourth / squares**2)

    def leverage(self) -> Leverage:
        if self._like is None:
            return super().leverage()
        return Leverage(*map(self._for_each_pair, self._like.leverage()))

    def allowance(self) -> Allowance | None:
        if not self._like or not self._like.allowance():
            return None
        # Each part by groups by labels by models.
        own = np.zeros((3, self.design.groups, self._gaps.labels, max(self._models) + 1))
        for place, model in self._models.items():
            own[..., place] = np.array(np.broadcast_arrays(*model.allowance() or ()))[..., 0]
        sides = (
            own[..., side].reshape(3, self.design.groups, -1, 1)
            for side in (self._later, self._earlier)
        )
        return reduce(Allowance.joined, map(Allowance._make, sides))

    def trials(self) -> Sequence[Array]:
        return () if self._like is None else list(map(self._for_each_pair, self._like.trials()))

    def _for_each_pair(self, by_class: Array) -> Array:
        varies = by_class.ndim > 0 and by_class.shape[1] > 1
        return by_class.repeat(len(self._later), axis=1) if varies else by_class
