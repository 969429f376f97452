"""What unequal units do to a variance: heavy ones pull the estimate, and so hide their error."""

from typing import NamedTuple

import numpy as np

from fastevals._types import Array

# Units that differ by no more than rounding are equal.
_ROUNDING = 1e-9


class WeightSums(NamedTuple):
    """Σw, Σw² and Σw³ over the units, whose whole weights are w, and the number of units."""

    first: Array
    second: Array
    third: Array
    units: Array


class Leverage(NamedTuple):
    """With h a unit's share of the weight, `share` is 1 / Σh² over the number of units.

    `inflation` is the factor on a standard error. It is CR3's 1 / (1 - h) of MacKinnon and White
    (1985) for the typical h among the terms of the variance, Σh³ / Σh², relative to equal units.
    """

    share: Array
    inflation: Array

    @classmethod
    def of(cls, sums: WeightSums) -> "Leverage":
        share = sums.first**2 / sums.second / sums.units
        typical = np.minimum(sums.third / sums.second / sums.first, 1 - _ROUNDING)
        unequal = share < 1 - _ROUNDING
        inflation = np.where(unequal, (1 - 1 / sums.units) / (1 - typical), 1.0)
        return cls(np.where(unequal, share, 1.0), inflation)

    @classmethod
    def of_part(cls, sums: WeightSums) -> "Leverage":
        """From sums over some of the `units`, which lose only what is uneven among those.

        Their number is not kept. (Σw)³ Σw³ / (Σw²)³ is that of equal and of lognormal weights.
        """
        evenness = np.nan_to_num(sums.second**2 / sums.first / sums.third, nan=1)
        effective = sums.first**2 / sums.second
        part = cls.of(sums._replace(units=effective / evenness))
        lost = np.nan_to_num((1 - part.share) / effective)
        return cls(1 / (1 + sums.units * lost), part.inflation)

    @property
    def is_very_unequal(self) -> Array:
        """Whether the units count as under half their number."""
        return np.asarray(self.share < 0.5)

    def worse(self, rival: "Leverage") -> "Leverage":
        return Leverage(np.fmin(self.share, rival.share), np.fmax(self.inflation, rival.inflation))


NO_LEVERAGE = Leverage(np.array(1.0), np.array(1.0))
