"""What replicates miss when the units are few or unequal, and how to make up for it."""

from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from fastevals._estimates import Likeness, Notes
from fastevals._types import Array

# Past these an allowance would move an end by under 2%, and the textbook interval is kept.
_MANY_DEGREES, _LEAST_INFLATION = 100, 1.005
_MOST_CHI_SQUARES = 4096


class Widening(NamedTuple):
    """Each broadcasts to groups by labels by 1.

    `error_factor` is what the replicates' standard deviation lacks, where the draws misstate it.
    Intervals and tests also take `inflation`, and the tails of a t on `degrees`. `likeness` and
    `doubts` are as in `Spread`.
    """

    error_factor: Array
    inflation: Array
    degrees: Array
    likeness: Array = np.array(Likeness.NONE)
    doubts: Notes = MappingProxyType({})

    @classmethod
    def of(cls, inflation: Array, degrees: Array) -> "Widening":
        inflation = np.where((inflation > _LEAST_INFLATION) & (inflation < np.inf), inflation, 1.0)
        degrees = np.where(degrees < _MANY_DEGREES, np.fmax(np.rint(degrees), 1), np.inf)
        return cls(np.array(1.0), inflation, degrees)

    def applied(self, value: Array, replicates: Array) -> Array:
        """Replicates to take quantiles of. They are groups by labels by replicates."""
        stretch = self.error_factor * self.inflation * self._to_t(replicates.shape[-1])
        if (stretch == 1).all():
            return replicates
        return np.where(stretch == 1, replicates, value + stretch * (replicates - value))

    def _to_t(self, replicates: int) -> Array:
        """√(ν / χ²) turns a normal into a t. Replicates come in no order, so χ² need not."""
        if np.isinf(self.degrees).all():
            return np.array(1.0)
        from scipy.special import chdtri

        distinct, places = np.unique(self.degrees[..., 0], return_inverse=True)
        steps, degrees = min(replicates, _MOST_CHI_SQUARES), distinct[:, None]
        to_t = np.sqrt(degrees / chdtri(degrees, (np.arange(steps) + 0.5) / steps))
        to_t = np.where(np.isinf(degrees), 1, to_t)[:, np.arange(replicates) * steps // replicates]
        return np.asarray(to_t[places.reshape(self.degrees.shape[:-1])])
