"""How rows vary together. A dependence alone makes variances, degrees of freedom and draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from fastevals._estimates import Likeness, Notes, Remark, Unit
from fastevals._types import Array
from fastevals.design.leverage import NO_LEVERAGE, Leverage
from fastevals.design.units import Units

if TYPE_CHECKING:
    from fastevals.design.design import Design
    from fastevals.design.influence import Influence

_NORMAL = np.array(np.inf)  # as degrees of freedom


class Spread(NamedTuple):
    """How a statistic varies between test sets, as groups by labels by replicates.

    `degrees` are those of freedom of the variance. `score_degrees` are for Wilson's and DeLong's
    methods, which on independent rows take the normal quantile. `skew` is None if not known.
    The degrees allow for the units' `leverage`, and the variance does not. Where the units
    proved to have a `likeness`, the degrees and the inflation allow for that too.
    """

    variance: Array
    skew: Array | None
    units: Array
    degrees: Array
    score_degrees: Array
    leverage: Leverage = NO_LEVERAGE
    likeness: Array = np.array(Likeness.NONE)
    doubts: Notes = MappingProxyType({})

    @property
    def effective_units(self) -> Array:
        return np.asarray(self.units * self.leverage.share)

    def allowing_for(self, rival: "Spread", where: Array, likeness: Likeness) -> "Spread":
        """With the larger error and the fewer degrees, so that its interval holds both."""
        excess = np.sqrt(rival.variance / self.variance) * rival.leverage.inflation
        inflation = np.where(
            where, np.fmax(excess, self.leverage.inflation), self.leverage.inflation
        )
        degrees = np.where(where, np.minimum(rival.degrees, self.degrees), self.degrees)
        return self._replace(
            degrees=degrees,
            score_degrees=degrees,
            leverage=self.leverage._replace(inflation=inflation),
            likeness=np.where(where, likeness, Likeness.NONE),
        )


class Dependence(ABC):
    """One kind of dependence, with whatever it must know of each row."""

    unit: ClassVar[Unit]
    # Summaries can then skip totalling by unit, and treat equal rows as one counted item.
    rows_are_units: ClassVar[bool] = False
    # The variance follows from Σu² alone, which summaries can also give for each replicate.
    from_squares: ClassVar[bool] = False
    # The units are random groups of the true ones, whose number is then not known.
    bucketed: ClassVar[bool] = False
    # The units' ids rise with time, and their influence values are read in that order.
    in_order: ClassVar[bool] = False
    # Why a variance can be missing where the value is not.
    too_few: ClassVar[Remark] = Remark.ONE_UNIT

    def arranged(self, arrange: Callable[[Array], Any]) -> Self:
        """For other rows. `arrange` turns a column of these into theirs, now or deferred."""
        return self

    def take(self, rows: Array) -> Self:
        return self.arranged(lambda column: column[rows])

    @abstractmethod
    def units_of(self, design: "Design") -> Units: ...

    @abstractmethod
    def spread(self, influence: "Influence") -> Spread: ...

    @abstractmethod
    def copied(self, copy: Array) -> "Dependence":
        """The dependence where rows are repeated, and those with unlike `copy` are unrelated."""

    @property
    def clusters(self) -> int:
        """How many distinct clusters the rows have, if any."""
        return 0

    @property
    def crossed(self) -> tuple[int, ...]:
        """How many distinct values each column has, if the clusters are crossed."""
        return ()

    def require_one_size(self, verb: str) -> None:  # noqa: B027
        """Refuse a verb that varies the number of units, if no one number sets the variance."""

    def degrees(self, units: Array) -> Array:
        """Those of freedom of a variance over so many units."""
        return units - 1

    def effective_degrees(self, units: Array, leverage: Leverage) -> Array:
        """Unequal units count as fewer, but as two at least if there are two."""
        return self.degrees(np.maximum(units * leverage.share, np.minimum(units, 2)))

    def row_correction(self, rows: Array) -> Array:
        """The factor that a statistic's textbook variance takes for so few rows.

        It is for independent rows only. Any other dependence makes its own correction in `spread`.
        """
        return np.ones(rows.shape)

    def doubts(self, units: Array) -> Notes:
        """What to say of an interval that rests on so many units."""
        return {}

    def require_scattered_draws(self) -> None:  # noqa: B027
        """Refuse to draw units one by one, if such a draw is not like a smaller test set."""

    def units_allowing_for_t(self, units: Array, normal_quantile: float) -> Array:
        """How many units do as well with a t quantile as these `units` do with the normal one.

        That is about z²/2 clusters more (Guenther, 1981).
        """
        return units if self.rows_are_units else units + normal_quantile**2 / 2


def bessel(units: Array) -> Array:
    """Bessel's correction, n / (n - 1). One unit has no variance."""
    return np.asarray(units / np.where(units > 1, units - 1, np.nan))


ONLY_POISSON = (
    "Without clusters, accumulated losses and weighted rows can be resampled by Poisson weights "
    'only. Use scheme="auto", and accumulate any state with it.'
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
            return Spread(squares, skew, rows, self.degrees(rows), _NORMAL)
        leverage = influence.leverage()
        degrees = self.effective_degrees(rows, leverage)
        # Only what unequal weights lose, so that equal ones keep the normal quantile.
        score_degrees = 1 / (1 / degrees - 1 / self.degrees(rows))
        return Spread(squares, skew, rows, degrees, score_degrees, leverage)


class PooledRows(IndependentRows):
    """Independent rows of which only sums are left, so that no draw can be of a fixed size."""
