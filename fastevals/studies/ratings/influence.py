"""The units' influence on ratings and on their gaps, of which any dependence makes a variance."""

import math
from dataclasses import dataclass, field

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.clusters import MOST_CHECKED_CLASSES
from fastevals.design.dependence import Spread
from fastevals.design.design import Design
from fastevals.design.influence import Influence, Squares, by_group
from fastevals.design.leverage import Leverage, WeightSums
from fastevals.studies.ratings.fit import Fit
from fastevals.studies.ratings.scores import Scores

POINTS_A_LOGIT = 400 / math.log(10)
# Units in order are read as a series for each model, and for each two of them.
MOST_IN_SERIES, MOST_IN_SERIES_OF_PAIRS = 50_000_000, 2_000_000_000
_ABOUT_ONE = 1.001


@dataclass(eq=False)
class Sandwich:
    """A unit's influence is the inverse curvature times its score. All here is in points.

    Arrays have one more model than there are. That is the mean of all, which never moves.
    """

    fit: Fit
    scores: Scores
    _by_margin: dict[Design, "Sandwich"] = field(default_factory=dict)

    @property
    def models(self) -> int:
        return int(self.fit.entered.shape[1])

    def moves(self, scores: Array) -> Array:
        """Groups by models by any, for scores that are groups by coefficients by any."""
        return self.fit.response(scores)[:, : self.models] * POINTS_A_LOGIT

    @lazy
    def covariance(self) -> Array:
        covariance = self.moves(self.moves(self.scores.products).swapaxes(1, 2))
        return np.pad(covariance, [(0, 0), (0, 1), (0, 1)])

    @lazy
    def inverse(self) -> Array:
        """The regression's columns by models."""
        groups, width = self.fit.coefficients.shape
        identity = np.tile(np.eye(width), (groups, 1, 1))
        # A score sums to 0 over the models, so it does not matter which of them stayed.
        by_column = self.moves(identity).swapaxes(1, 2).reshape(-1, self.models)
        return _with_mean(by_column, 0)

    @lazy
    def series(self) -> Array:
        """Models by units."""
        assert self.scores.by_unit
        return np.ascontiguousarray((self.scores.by_unit.scores @ self.inverse).T)

    @lazy
    def leverage(self) -> Leverage:
        """A model's error rests on the units that it is in, which may be few of all."""
        _, first, second, third = self.scores.powers
        sums = WeightSums(first, second, third, self.scores.design.units.per_group[:, None])
        share, inflation = Leverage.of(sums)
        return Leverage(_with_mean(share, 1), _with_mean(inflation, 1))

    @lazy
    def own_units(self) -> Array:
        return _with_mean(self.scores.powers[0], np.inf)

    def totalled_by(self, margin: Design) -> "Sandwich":
        if margin not in self._by_margin:
            assert self.scores.by_unit
            scores = Scores.of_units(margin, self.scores.by_unit, self.models)
            self._by_margin[margin] = Sandwich(self.fit, scores)
        return self._by_margin[margin]


def _with_mean(by_model: Array, value: float) -> Array:
    return np.pad(by_model, [(0, 0), (0, 1)], constant_values=value)


class Gaps(Influence):
    """That on each `later` model's rating less the `earlier` one's. The labels are these pairs.

    `unseen` is groups by models, for the variance that one more battle with a winner would add.
    """

    def __init__(self, sandwich: Sandwich, later: Array, earlier: Array, unseen: Array) -> None:
        super().__init__(sandwich.scores.design, len(later))
        self._sandwich, self._later, self._earlier, self._unseen = sandwich, later, earlier, unseen

    def _sides(self, by_model: Array) -> tuple[Array, Array]:
        return by_model[:, self._later, None], by_model[:, self._earlier, None]

    def values(self, label: int) -> Array | None:
        if (by_unit := self._sandwich.scores.by_unit) is None:
            return None
        inverse = self._sandwich.inverse
        return np.asarray(
            by_unit.scores @ (inverse[:, self._later[label]] - inverse[:, self._earlier[label]])
        )

    @property
    def _is_too_long(self) -> bool:
        models = self._sandwich.models
        size = len(self.design.units) * models * self.design.dependence.in_order
        return size > MOST_IN_SERIES or size * (models - 1) // 2 > MOST_IN_SERIES_OF_PAIRS

    @property
    def passes_for_table(self) -> int:
        return MOST_CHECKED_CLASSES + 1 if self._is_too_long else 1

    def table(self) -> Array:
        if self._is_too_long:
            raise InputError(
                f"fe.Serial has {len(self.design.units):,} clusters, which are too many for "
                f"{self._sandwich.models:,} models. Round the times, as to days."
            )
        return np.asarray(self._sandwich.series[self._later] - self._sandwich.series[self._earlier])

    def totalled_by(self, margin: Design) -> "Gaps":
        return Gaps(self._sandwich.totalled_by(margin), self._later, self._earlier, self._unseen)

    def squares(self) -> Squares:
        covariance = self._sandwich.covariance
        apart = np.add(*self._sides(np.einsum("gii->gi", covariance)))
        total = np.maximum(apart - 2 * covariance[:, self._later, self._earlier, None], 0)
        return Squares(total, None, by_group(self.design.units.per_group))

    def leverage(self) -> Leverage:
        of_later, of_earlier = zip(*map(self._sides, self._sandwich.leverage), strict=True)
        return Leverage(*of_later).worse(Leverage(*of_earlier))

    def unseen_variance(self) -> Array:
        return np.asarray(np.add(*self._sides(_with_mean(self._unseen, 0))))

    def spread(self) -> Spread:
        """Over a model's own units. In a single one its scores sum to 0, and so show nothing."""
        spread = super().spread()
        effective, own = spread.effective_units, np.minimum(*self._sides(self._sandwich.own_units))
        units = np.where(effective < _ABOUT_ONE, 1, np.minimum(own, spread.units))
        return spread._replace(
            variance=np.where(units > 1, spread.variance, np.nan),
            units=units,
            leverage=spread.leverage._replace(share=effective / units),
        )
