"""Rows that vary independently of one another."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from fastevals._errors import InputError
from fastevals._estimates import Remark, Unit
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.dependence import Dependence, Spread, bessel
from fastevals.design.sampler import Sampler
from fastevals.design.units import Units
from fastevals.kernels.resampling.draws import NO_IDS, Draws

if TYPE_CHECKING:
    from fastevals.design.design import Design
    from fastevals.design.influence import Influence

ONLY_POISSON = (
    "Without clusters, accumulated losses and weighted rows can be resampled by Poisson weights "
    'only. Use scheme="auto".'
)


@dataclass(frozen=True)
class IndependentRows(Dependence):
    unit = Unit.ROW
    rows_are_units = True
    from_squares = True
    too_few = Remark.TOO_FEW_ROWS

    def copied(self, copy: Array) -> Self:
        return self

    def units_of(self, design: "Design") -> Units:
        offsets, rows = design.offsets, design.rows_per_group
        return Units(offsets, rows, design.weight, design.count, ids=design.origins)

    def row_correction(self, rows: Array) -> Array:
        return bessel(rows)

    def spread(self, influence: "Influence") -> Spread:
        squares, skew, rows = influence.squares()
        if not influence.design.weighted:
            return Spread(squares, skew, rows, self.degrees(rows), np.array(np.inf))
        leverage = influence.leverage()
        degrees = self.effective_degrees(rows, leverage)
        # Only what unequal weights lose, so that equal ones keep the normal quantile.
        score_degrees = 1 / (1 / degrees - 1 / self.degrees(rows))
        return Spread(squares, skew, rows, degrees, score_degrees, leverage)


class PooledRows(IndependentRows):
    """Independent rows of which only sums are left, so that no draw can be of a fixed size."""

    def sampler(
        self, design: "Design", replicates: int, seed: int, scheme: str, strata: Array | None
    ) -> Sampler:
        if scheme == "multinomial":
            raise InputError(ONLY_POISSON)
        kind = Sampler if design.unevenness is None else _UnevenSampler
        return kind(design, replicates, seed, poisson=True)


class _UnevenSampler(Sampler):
    """Draws of sums of unequal weights, with the mean, variance and skew of draws of the rows."""

    @lazy
    def _quadrature(self) -> tuple[Array, Array]:
        """Gauss's two weights with the rows' first three moments, and how many rows have each.

        Both are rows by 2, and the weights are relative to the mean.
        """
        assert self.design.unevenness is not None
        assert self.design.count is not None
        square, cube = self.design.unevenness.T
        varies = square - 1 > 1e-12 * square
        deviation = np.sqrt(np.where(varies, square - 1, 0))
        skew = np.nan_to_num((cube - 3 * square + 2) / deviation**3) * varies
        high = np.exp(np.arcsinh(skew / 2))
        share = np.where(varies, 1 / (1 + high * high), 1)
        weights = np.column_stack([1 + deviation * high, np.maximum(1 - deviation / high, 0)])
        return weights, self.design.count[:, None] * np.column_stack([share, 1 - share])

    def draws(self, first: int, lanes: int) -> Draws:
        keys, (weights, rows) = self.keys(first, lanes), self._quadrature
        drawn = np.random.default_rng(keys[:2]).poisson(rows[..., None], (*rows.shape, lanes))
        return Draws(keys, NO_IDS, (weights[..., None] * drawn).sum(axis=1))
