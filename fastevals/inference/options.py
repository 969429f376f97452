"""The ways to ask for an interval."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

from fastevals._errors import InputError, require_between, require_choice, require_whole
from fastevals._estimates import Method
from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.design.sampler import Sampler, sampler_for

MOST_REPLICATES = 10_000_000
_METHODS = {
    "percentile": Method.PERCENTILE,
    "basic": Method.BASIC,
    "bca": Method.BCA,
    "studentized": Method.STUDENTIZED,
}


@dataclass(frozen=True)
class Bootstrap:
    """Intervals from resampled rows or, with `cluster`, resampled clusters.

    Args:
        replicates: The number of resamples.
        method: "bca", "percentile", "basic" or "studentized".
        scheme: "multinomial" resamples exactly n units. "poisson" draws each unit's weight on its
            own, which is faster, and as good when units are many. "auto" chooses.
        strata: Columns within whose values to resample, each stratum keeping its size.
        seed: The same rows and seed give the same result on any number of threads.

    >>> import fastevals as fe
    >>> y, p = [1.0, 2, 3, 4, 5, 6], [1.5, 2, 2, 4.5, 7, 6]
    >>> fe.evaluate(y_true=y, y_pred=p, interval=fe.Bootstrap(500))["mae"].method
    'bca bootstrap (multinomial, 500 replicates)'
    """

    __module__ = "fastevals"

    replicates: int = 2000
    _: KW_ONLY
    method: Literal["percentile", "basic", "bca", "studentized"] = "bca"
    scheme: Literal["multinomial", "poisson", "auto"] = "auto"
    strata: Any = None
    seed: int = 0

    def __post_init__(self) -> None:
        if require_whole("replicates", self.replicates, 2) > MOST_REPLICATES:
            raise InputError(
                f"replicates={self.replicates:,} is past the limit of {MOST_REPLICATES:,}. "
                "10,000 already fix an interval's ends to about 1% of its width."
            )
        require_choice("method", self.method, _METHODS)
        require_choice("scheme", self.scheme, ("multinomial", "poisson", "auto"))
        require_whole("seed", self.seed, 0)
        if self.strata is not None and self.scheme == "poisson":
            raise InputError(
                'Poisson weights do not keep the sizes of strata. Use scheme="multinomial".'
            )


Interval = Literal["analytic", "wald", "bootstrap"] | Bootstrap | None


class _Unsaid(str):
    """Tells a default from the same word given by the caller."""


ANALYTIC: Any = _Unsaid("analytic")


class Request(NamedTuple):
    """A checked request for intervals. `default` serves metrics that have no closed form.

    `strata` has a code for each of the bound rows, if the bootstrap has strata.
    """

    interval: Literal["analytic", "wald"] | Bootstrap | None
    level: float
    default: Bootstrap = Bootstrap()
    strata: Array | None = None

    @property
    def shown_level(self) -> float:
        return math.nan if self.interval is None else self.level

    @property
    def bootstrap(self) -> Bootstrap:
        return self.interval if isinstance(self.interval, Bootstrap) else self.default

    @property
    def bootstrap_method(self) -> Method | None:
        """The one asked for, if any."""
        return _METHODS[self.interval.method] if isinstance(self.interval, Bootstrap) else None

    def sampler(self, design: Design) -> Sampler:
        options, dependence = self.bootstrap, design.dependence
        strata = None if self.strata is None else design.arranged(self.strata)
        return sampler_for(
            dependence, design, options.replicates, options.seed, options.scheme, strata
        )


def request_of(interval: Interval, level: float) -> Request:
    level = require_between("level", level, 0, 1)
    if isinstance(interval, Bootstrap) or interval is None:
        return Request(interval, level)
    if not isinstance(interval, str) or interval not in ("analytic", "wald", "bootstrap"):
        raise InputError(
            f'interval={interval!r} is not known. Use "analytic", "wald", "bootstrap", '
            "fe.Bootstrap(...) or None."
        )
    return Request(Bootstrap() if interval == "bootstrap" else interval, level)
