"""Values with their intervals, as data. `results.wording` puts methods and notes into words.

Every array is groups by labels by replicates, or broadcasts to that. An estimate has one replicate.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, StrEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastevals._types import Array

# The best value of a metric whose direction is neither up nor down.
IDEALS: dict[str | None, float] = {"zero": 0, "one": 1}


class Method(IntEnum):
    """How an interval is built."""

    NONE = 0
    WALD = auto()
    WILSON = auto()
    WILSON_OVER_RANGE = auto()
    HALL = auto()
    DELONG = auto()
    DELONG_AND_NEWCOMBE = auto()
    DELTA = auto()
    LOG_DELTA = auto()
    LOGIT_DELTA = auto()
    MCNEMAR = auto()
    PAIRED_T = auto()
    PAIRED_DELONG = auto()
    PAIRED_INFLUENCE = auto()
    WALD_OF_REPLICATES = auto()
    PERCENTILE = auto()
    BASIC = auto()
    BCA = auto()
    STUDENTIZED = auto()
    DEBIASED = auto()
    WOODRUFF = auto()
    PLAIN_DELTA = auto()  # on the value's own scale, even if it has bounds


BOOTSTRAP_METHODS = frozenset({Method.PERCENTILE, Method.BASIC, Method.BCA, Method.STUDENTIZED})
# Their influence values serve their own closed form, but neither a bootstrap nor a paired test.
ORDER_STATISTIC_METHODS = frozenset({Method.DEBIASED, Method.WOODRUFF})


class Remark(IntEnum):
    """What a note can say, in the order in which notes are shown."""

    NOT_STUDENTIZED = auto()
    ONE_SIDED_REPLICATES = auto()
    UNDEFINED_REPLICATES = auto()
    CLOSED_FORM_FOR_UNDEFINED = auto()
    CLOSED_FORM_FOR_CONSTANT = auto()
    CLOSED_FORM_FOR_UNBOUNDED = auto()
    TOO_MANY_UNDEFINED = auto()
    NO_VARIATION = auto()
    HEAVY_TAILS = auto()
    WHOLE_RANGE = auto()
    TOO_FEW_ROWS = auto()
    ONE_UNIT = auto()
    LONE_GROUPS = auto()
    OVERFLOW = auto()
    MAY_BE_CROSSED = auto()
    FEW_CLUSTERS = auto()
    UNEQUAL_UNITS = auto()
    FEW_DATES = auto()
    NO_VALID_INTERVAL = auto()
    NO_VALID_TEST = auto()
    UNDEFINED = auto()
    UNDEFINED_FOR_A_MODEL = auto()
    DEPENDS_ON_ORDER = auto()
    CLIPPED = auto()
    CERTAIN = auto()
    ABSENT_CLASSES = auto()
    ZEROED_CLASSES = auto()
    UNPAID_CLASSES = auto()
    ZEROED_LABELS = auto()
    LEFT_OUT_LABELS = auto()
    OTHER_LABELS = auto()
    NO_LABELS = auto()
    NOTHING_RELEVANT = auto()
    ONE_CLASS_QUERIES = auto()
    INFINITE_LOGITS = auto()
    SMALL_CLASS = auto()
    PROXY_WORTH = auto()
    PROXY_WORTHLESS = auto()
    BINNED = auto()
    OLD_BINS = auto()
    COARSE_UNITS = auto()
    BINS_AS_EDGES = auto()
    BINS_MOVE_VALUE = auto()
    BINS_MOVE_DIFFERENCE = auto()
    NO_BOUND = auto()
    IS_REFERENCE = auto()
    NO_REFERENCE = auto()
    NO_REST = auto()
    EMPTY_PERIOD = auto()
    NO_SAMPLE_SIZE = auto()
    ROUGH_SAMPLE_SIZE = auto()
    UNSURE_SAMPLE_SIZE = auto()
    IDENTICAL_RUNS = auto()
    CONSTANT_RUNS = auto()
    TOO_FEW_RANKS = auto()
    NO_NORMALITY_TEST = auto()


Notes = Mapping[Remark, ArrayLike]
"""A remark applies wherever its amount is not zero, and its words may show that amount."""


class Unit(Enum):
    """What varies independently from one test set to the next."""

    ROW = auto()
    SERIAL_CLUSTER = auto()
    CLUSTER = auto()
    CROSSED_CLUSTER = auto()


class Likeness(IntEnum):
    """What clusters that were taken to be independent have proved to share."""

    NONE = 0
    NEAR_DATES = auto()
    EITHER_COLUMN = auto()


class Verdict(StrEnum):
    """The values of a table's column `verdict`, which are public."""

    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"


class Resampling(NamedTuple):
    replicates: int
    stratified: bool


# Each column of Estimates, with what it holds where there is no estimate.
_BLANKS = {
    "value": np.nan,
    "std_error": np.nan,
    "lower": np.nan,
    "upper": np.nan,
    "method": Method.NONE,
    "degrees": np.inf,
    "poisson": False,
    "likeness": Likeness.NONE,
}
_NORMAL_AND_PLAIN = np.array(np.inf), np.array(False), np.zeros((), np.uint8)


@dataclass
class Estimates:
    """`method` holds codes of Method, and `degrees` those of freedom of each interval's quantile.

    They are infinite for a normal quantile. `poisson` marks bootstraps by Poisson weights, and
    `likeness` has the codes of what each interval was widened for.
    """

    value: Array
    std_error: Array
    lower: Array
    upper: Array
    method: Array
    degrees: Array
    poisson: Array
    likeness: Array
    unit: Unit = Unit.ROW
    notes: dict[Remark, Array] = field(default_factory=dict)
    resampling: Resampling | None = None
    replicates: Array | None = None

    @classmethod
    def without_interval(cls, value: Array, unit: Unit = Unit.ROW) -> "Estimates":
        blank, method = np.empty((3, *value.shape)), np.zeros(value.shape, np.uint8)
        blank.fill(np.nan)
        return cls(value, blank[0], blank[1], blank[2], method, *_NORMAL_AND_PLAIN, unit)

    @classmethod
    def gathered(
        cls, parts: Sequence["Estimates"], gather: Callable[[list[Array]], Array]
    ) -> "Estimates":
        """`gather` of the parts' arrays, column by column and note by note."""

        def whole(arrays: list[ArrayLike]) -> Array:
            shapes = [part.value.shape for part in parts]
            return gather(list(map(np.broadcast_to, arrays, shapes)))

        remarks = {remark for part in parts for remark in part.notes}
        notes = {remark: whole([p.notes.get(remark, 0) for p in parts]) for remark in remarks}
        columns: Any = {name: whole([getattr(part, name) for part in parts]) for name in _BLANKS}
        return replace(parts[0], **columns, notes=notes, replicates=None)

    def rearranged(self, arrange: Callable[[Array, float], Array]) -> "Estimates":
        """`arrange(column, blank)` of each column, where `blank` stands for no estimate."""

        def whole(array: Array, blank: float) -> Array:
            return arrange(np.broadcast_to(array, self.value.shape), blank)

        columns: Any = {name: whole(getattr(self, name), blank) for name, blank in _BLANKS.items()}
        return replace(
            self,
            **columns,
            notes={remark: whole(amounts, 0) for remark, amounts in self.notes.items()},
            replicates=None if self.replicates is None else arrange(self.replicates, np.nan),
        )

    def note(self, remark: Remark, amounts: ArrayLike) -> None:
        if np.count_nonzero(amounts):
            self.notes[remark] = np.where(amounts, amounts, self.notes.get(remark, 0))

    def note_all(self, notes: Notes, where: ArrayLike = True) -> None:
        for remark, amounts in notes.items():
            self.note(remark, np.multiply(amounts, where))

    def keep_notes(self, where: Array) -> None:
        notes, self.notes = self.notes, {}
        self.note_all(notes, where)

    def widen(self, by: Array, bounds: tuple[float, float], remark: Remark) -> None:
        """Allow for an error of up to `by`. An infinite one leaves no interval."""
        unbounded = ~np.isfinite(by) & ~np.isnan(self.value)
        by = np.where(np.isfinite(by), _rounded_up(by), np.nan)
        self.lower, self.upper = np.clip([self.lower - by, self.upper + by], *bounds)
        self.note(remark, np.nan_to_num(by))
        self.note(Remark.NO_BOUND, unbounded)

    def fall_back(self, where: Array, substitute: "Estimates") -> None:
        """Take the substitute's interval, with its notes, in some places."""
        for column in ("std_error", "lower", "upper", "method", "degrees", "likeness"):
            columns = getattr(substitute, column), getattr(self, column)
            setattr(self, column, np.where(where, *columns))
        self.note_all(substitute.notes, where)


def _rounded_up(bound: Array) -> Array:
    """To the two digits that a note shows."""
    step = 10 ** (np.floor(np.log10(bound)) - 1)
    return np.asarray(np.nan_to_num(np.ceil(bound / step) * step))
