"""The declaration of a metric."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, NoReturn

from fastevals._errors import require_between
from fastevals._estimates import ORDER_STATISTIC_METHODS, Method
from fastevals._types import Array
from fastevals.binding.classes import Classes, plain
from fastevals.binding.inputs import Reads
from fastevals.summaries.base import Statistic

Direction = Literal["higher", "lower", "zero", "one"]
Takes = Literal["scores", "classes"] | None

SHARE = (0.0, 1.0)
LOSS = (0.0, math.inf)
ANY = (-math.inf, math.inf)


class Scale(NamedTuple):
    """An increasing map to the quantity that the interval is built for, its inverse and slope."""

    to: Callable[[Any], Any]
    back: Callable[[Array], Array]
    slope: Callable[[Array], Array | float]


@dataclass(frozen=True, eq=False)
class Definition:
    """`method` builds its default interval, and `undefined` says why it can have no value."""

    name: str
    about: str
    statistic: Statistic
    _: KW_ONLY
    direction: Direction | None
    bounds: tuple[float, float]
    method: Method
    undefined: str = "the numbers overflow float64"
    scale: Scale | None = None
    # Of the value: n times its variance on normal data, against which heavy tails show.
    normal_variance: Callable[[Array], Array] | None = None
    source: str = ""
    grows_with_rows: bool = False
    right_or_wrong: bool = False  # a share of rows, so that two models can take McNemar's test
    spelling: str | None = None  # the text that makes it again, where that is not its name
    # A loss of one class's probability, as a statistic of all the classes', with its bounds.
    of_all_classes: tuple[Statistic, tuple[float, float]] | None = None
    # Each takes this one's place for a model that offers those inputs. The first that fits does.
    special_cases: tuple[tuple[Reads, "Definition"], ...] = ()
    average_of: tuple["Definition", str] | None = None  # a metric of one class or label, and how
    of_all_labels: bool = False  # it reads several labels at once, and not each on its own
    rises_with_noise: bool = False  # so that a perfect model still shows some
    takes: Takes = None  # what a user's function is to get, where the rows offer both

    @property
    def is_order_statistic(self) -> bool:
        return self.method in ORDER_STATISTIC_METHODS


@dataclass(frozen=True, eq=False)
class OfEstimates(Statistic):
    """A function of other `metrics`. Its summary is made of theirs, and has its labels."""

    metrics: tuple[Definition, ...]

    def summarise(self, items: Any, statistics: Any) -> NoReturn:
        raise NotImplementedError

    def labels(self, classes: Classes) -> Sequence[Any]:
        return classes.labels


def plain_metrics(metrics: Iterable[Definition]) -> Iterator[Definition]:
    """With each function of estimates replaced by the metrics that it is of."""
    for metric in metrics:
        statistic = metric.statistic
        yield from (
            plain_metrics(statistic.metrics) if isinstance(statistic, OfEstimates) else [metric]
        )


# The kinds of metric, each with its usual direction, range and interval.
Score = partial(Definition, direction="higher", bounds=SHARE, method=Method.DELTA)
Proportion = partial(Score, method=Method.WILSON)
Correlation = partial(Score, bounds=(-1.0, 1.0))
Loss = partial(Definition, direction="lower", bounds=LOSS, method=Method.HALL)


class Metric:
    """A metric to pass in `metrics=`. The functions of `fastevals.metrics` make them.

    >>> import fastevals as fe
    >>> fe.metrics.mean_of("cubed", lambda y, p: abs(y - p) ** 3).name
    'cubed'
    """

    __module__ = "fastevals.metrics"

    def __init__(self, definition: Definition) -> None:
        self._definition = definition

    @property
    def name(self) -> str:
        """What results call it."""
        return self._definition.name

    def __repr__(self) -> str:
        return f"<Metric {self.name}>"


def checked_number(option: str, value: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """A parameter, whole if it can be, so that 2 and 2.0 give a metric the same name."""
    return plain(require_between(option, value, low, high))
