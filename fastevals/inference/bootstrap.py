"""Intervals from replicates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.inference import formulas
from fastevals.inference.closed_form import NO_VARIATION, note_few_clusters
from fastevals.inference.estimates import Estimates
from fastevals.inference.sampler import Sampler
from fastevals.summaries.base import by_group

MOST_UNDEFINED = 0.05


@dataclass(frozen=True)
class Replicated:
    """A value with its replicates, which are NaN where undefined.

    The callables give, on demand, the skew of its influence values and its closed form.
    """

    value: Array
    replicates: Array
    std_errors: Array | None
    bounds: tuple[float, float]
    skew: Callable[[], Array | None]
    closed_form: Callable[[], Estimates | None]

    @lazy
    def ordered(self) -> Array:
        return np.sort(self.replicates, axis=-1)

    @lazy
    def defined(self) -> Array:
        return _count(~np.isnan(self.replicates))

    @lazy
    def deviations(self) -> Array:
        mean = np.nansum(self.replicates - self.value, axis=-1, keepdims=True) / self.defined
        return np.asarray(np.nan_to_num(self.replicates - self.value - mean, nan=0.0))

    @lazy
    def std_error(self) -> Array:
        return np.asarray(
            np.sqrt(np.square(self.deviations).sum(-1, keepdims=True) / (self.defined - 1))
        )

    @property
    def rounding(self) -> Array:
        """Replicates are summed in another order than the value, and may differ by this much."""
        return 1e-12 * np.abs(self.value)


def _count(mask: Array) -> Array:
    return np.asarray(np.count_nonzero(mask, axis=-1, keepdims=True))


def quantiles(ordered: Array, defined: Array, shares: Any) -> Array:
    """The (B + 1) × share-th of B sorted values, interpolated. Shares are stacked on axis 0."""
    last = np.maximum(defined - 1, 0)
    position = np.clip(np.nan_to_num(shares) * (defined + 1) - 1, 0, last)
    below = position.astype(np.int64)
    low, high = (
        np.take_along_axis(ordered[None], index, -1)
        for index in (below, np.minimum(below + 1, last))
    )
    return np.where(low == high, low, low + (position - below) * (high - low))


def tails(level: float) -> Array:
    return np.asarray((1 + formulas.SIDES * level) / 2)


def _percentile(sample: Replicated, level: float, found: Estimates) -> Array:
    return quantiles(sample.ordered, sample.defined, tails(level))


def _basic(sample: Replicated, level: float, found: Estimates) -> Array:
    return np.asarray(2 * sample.value - _percentile(sample, level, found)[::-1])


def _corrections(sample: Replicated) -> tuple[Array, Array, Array]:
    """BCa's bias and skew, and where they cannot be had."""
    from scipy.special import ndtri

    below = _count(sample.replicates < sample.value - sample.rounding)
    above = _count(sample.replicates > sample.value + sample.rounding)
    bias = ndtri((sample.defined + below - above) / (2 * sample.defined))  # ties count half
    skew = sample.skew()
    if skew is None:  # that of a linear statistic's replicates equals that of its influence values
        cubes = (sample.deviations**2 * sample.deviations).sum(-1, keepdims=True)
        skew = cubes / sample.defined / sample.std_error**3
    one_sided = np.isinf(bias)
    return (
        np.where(one_sided, 0, bias),
        np.where(one_sided | ~np.isfinite(skew), 0, skew),
        one_sided,
    )


def _bca(sample: Replicated, level: float, found: Estimates) -> Array:
    from scipy.special import ndtr

    bias, skew, one_sided = _corrections(sample)
    found.note(one_sided, "every replicate lies to one side of the value, so these are percentiles")
    shifted = bias + formulas.SIDES * formulas.normal_quantile(level)
    shares = ndtr(bias + shifted / np.maximum(1 - skew / 6 * shifted, 1e-9))
    return quantiles(sample.ordered, sample.defined, shares)


def _studentized(sample: Replicated, level: float, found: Estimates) -> Array:
    closed = sample.closed_form()
    assert closed is not None
    assert sample.std_errors is not None
    shifts = sample.replicates - sample.value
    pivots = np.where(np.abs(shifts) <= sample.rounding, 0, shifts / sample.std_errors)
    pivots = quantiles(np.sort(pivots, axis=-1), _count(~np.isnan(pivots)), tails(level))
    return np.asarray(sample.value - pivots[::-1] * closed.std_error)


def _debiased(sample: Replicated, level: float, found: Estimates) -> Array:
    """For a maximum over thresholds, whose bias shrinks like n^(-2/3).

    A resample doubles the noise that is maximised over, so it shows 2^(2/3) - 1 of the bias.
    That estimate is noisy, so it moves the lower end only.
    """
    shown = np.nansum(sample.replicates - sample.value, axis=-1, keepdims=True) / sample.defined
    reach = formulas.SIDES * formulas.normal_quantile(level) * sample.std_error
    lower, upper = sample.value + reach
    return np.array([lower - np.maximum(shown, 0) / (2 ** (2 / 3) - 1), upper])


_METHODS = {
    "debiased": _debiased,
    "percentile": _percentile,
    "basic": _basic,
    "bca": _bca,
    "studentized": _studentized,
}


def bootstrap_interval(
    sample: Replicated, method: str, sampler: Sampler, level: float
) -> Estimates:
    found = Estimates.bare(sample.value)
    if method == "studentized" and sample.std_errors is None:
        found.note(
            True, "this metric has no standard error per replicate, so it is not studentized"
        )
        method = "bca"
    found.method[:] = method_name(method, sampler)
    ends = _METHODS[method](sample, level, found)

    units = by_group(sampler.design.units_per_group)
    undefined = sampler.replicates - sample.defined
    usable = ~np.isnan(sample.value) & (units > 1)
    sparse = usable & (undefined > MOST_UNDEFINED * sampler.replicates)
    flat = usable & ~sparse & (ends[1] - ends[0] <= sample.rounding)
    unbounded = usable & ~sparse & ~flat & ~np.isfinite(ends).all(axis=0)
    holds = usable & ~sparse & ~unbounded
    found.lower, found.upper = np.where(holds, np.clip(ends, *sample.bounds), np.nan)
    found.std_error = np.where(holds, sample.std_error, np.nan)
    found.notes = [note._replace(counts=note.counts * (holds & ~flat)) for note in found.notes]
    found.replicates = sample.replicates
    found.note(undefined * usable, f"undefined in {{}} of {sampler.replicates:,} replicates")
    if sampler.strata is not None:
        # A stratum of m units shows only (m - 1) / m of its variance.
        strata = np.diff(sampler.segments[1].searchsorted(sampler.design.unit_offsets))
        found.note(
            holds & (by_group(strata) > units / 10),
            "strata this small make the interval too narrow",
        )
    if sampler.design.clustered:
        note_few_clusters(found, units * (holds & ~flat))

    lone = ~np.isnan(sample.value) & ~usable
    failed = sparse | flat | unbounded | lone
    if failed.any() and (closed := sample.closed_form()):
        found.note(sparse, "so this is the closed form")
        found.note(flat, "the replicates do not vary, so this is the closed form")
        found.note(unbounded, "too many replicates have no spread, so this is the closed form")
        found.fall_back(failed, closed)
    else:
        found.note(sparse, "too many for an interval")
        found.note(flat, NO_VARIATION)
        unit = "cluster" if sampler.design.clustered else "row"
        found.note(lone, f"one {unit} gives no interval")
    return found


def p_value_of_zero(sample: Replicated, method: str) -> Array:
    """One minus the level at which the interval just reaches 0. It is at least 2 / (B + 1)."""
    from scipy.special import ndtr, ndtri

    edge = 2 * sample.value if method == "basic" else 0
    # Ties at the edge count against the difference, as they keep the interval on it.
    low, high = _count(sample.replicates <= edge + 1e-15), _count(sample.replicates >= edge - 1e-15)
    share = np.where(low < high, low + 1, sample.defined - high) / (sample.defined + 1)
    z = ndtri(share)
    if method in ("bca", "studentized"):
        bias, skew, _ = _corrections(sample)
        z = (z - bias) / np.maximum(1 + skew / 6 * (z - bias), 1e-9) - bias
    p_value = np.maximum(2 * ndtr(-np.abs(z)), 2 / (sample.defined + 1))
    return np.where(2 * np.minimum(low, high) >= sample.defined, 1, p_value)


def method_name(method: str, sampler: Sampler) -> str:
    details = ["poisson" if sampler.poisson else "multinomial", f"{sampler.replicates} replicates"]
    details += ["stratified"] if sampler.strata is not None else []
    return f"{'clustered ' * sampler.design.clustered}{method} bootstrap ({', '.join(details)})"
