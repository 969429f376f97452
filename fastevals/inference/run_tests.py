"""Tests of a difference between two training procedures, over folds or runs."""

import math
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.inference.verdicts import two_sided

# Relative to the largest result: far above float64's rounding, and far below a real difference.
_TOLERANCE = 1e-10
_MOST_EXACT_RANKS = 200


class Finding(NamedTuple):
    """What a test or an estimator says. Whatever it does not give is NaN."""

    value: float = math.nan
    std_error: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    statistic: float = math.nan
    p_value: float = math.nan
    note: str = ""


class Mean(NamedTuple):
    value: float
    variance: float
    degrees: float


_IDENTICAL = Finding(0.0, 0.0, 0.0, 0.0, 0.0, 1.0, "the results are identical")


def differences(model: Array, baseline: Array) -> Array:
    """Model minus baseline, with the ties and zeros that subtraction's rounding broke restored."""
    raw = model - baseline
    tolerance = _TOLERANCE * max(np.abs(model).max(), np.abs(baseline).max())
    sizes = np.sort(np.append(np.abs(raw), 0.0))
    distinct = sizes[np.diff(sizes, prepend=-np.inf) > tolerance]
    return np.asarray(np.sign(raw) * distinct[np.searchsorted(distinct, np.abs(raw), "right") - 1])


def _variance(values: Array) -> float:
    """Exactly 0 for equal values, whose mean may round."""
    return float((values - values[0]).var(ddof=1))


def mean_of(values: Array, trim: float = 0.0) -> Mean:
    """The mean without the share `trim` at each end, with Yuen's variance."""
    cut, ordered = int(trim * len(values)), np.sort(values)
    kept = ordered[cut : len(values) - cut]
    if len(kept) < 2:
        return Mean(float(kept.mean()), math.nan, 0)
    squares = _variance(ordered.clip(kept[0], kept[-1])) * (len(values) - 1)
    return Mean(float(kept.mean()), squares / (len(kept) * (len(kept) - 1)), len(kept) - 1)


def t_test(mean: Mean, level: float) -> Finding:
    from scipy.special import stdtrit

    if not mean.variance > 0:
        return Finding(mean.value, note="there is no variation to judge the difference by")
    error = math.sqrt(mean.variance)
    reach, t = error * float(stdtrit(mean.degrees, (1 + level) / 2)), mean.value / error
    p_value = float(two_sided(np.asarray(t), mean.degrees))
    return Finding(mean.value, error, mean.value - reach, mean.value + reach, t, p_value)


def paired_t(gaps: Array, level: float, test_to_train: float = 0.0) -> Finding:
    """With `test_to_train`, Nadeau and Bengio's correction for training sets that overlap."""
    if not gaps.any():
        return _IDENTICAL
    variance = (1 / len(gaps) + test_to_train) * _variance(gaps)
    return t_test(Mean(float(gaps.mean()), variance, len(gaps) - 1), level)


def welch(model: Array, baseline: Array, level: float, trim: float = 0.0) -> Finding:
    """With `trim`, Yuen's test of trimmed means."""
    a, b = mean_of(model, trim), mean_of(baseline, trim)
    gap = float(differences(np.array([a.value]), np.array([b.value]))[0])
    if not (variance := a.variance + b.variance):
        return t_test(Mean(gap, 0, 0), level) if gap else _IDENTICAL
    degrees = 1 / sum((own.variance / variance) ** 2 / own.degrees for own in (a, b))
    return t_test(Mean(gap, variance, degrees), level)


def wilcoxon(gaps: Array, level: float) -> Finding:
    """The signed-rank test, with the Hodges-Lehmann estimate that goes with it.

    Zeros are dropped, and the statistic is the sum of positive ranks. With ties or zeros, the
    p-value is the normal approximation, corrected for ties and for continuity.
    """
    from scipy import stats

    if not len(nonzero := gaps[gaps != 0]):
        return _IDENTICAL
    ranks = stats.rankdata(np.abs(nonzero))
    exact = len(np.unique(ranks)) == len(gaps) <= _MOST_EXACT_RANKS
    if exact:
        p_value = stats.wilcoxon(nonzero, method="exact").pvalue
    else:  # SciPy has no name for its approximation that serves in every version
        excess = abs(ranks[nonzero > 0].sum() - ranks.sum() / 2)
        p_value = 2 * stats.norm.sf(max(excess - 0.5, 0) / math.sqrt((ranks**2).sum() / 4))
    averages = np.sort(np.concatenate([own + nonzero[i:] for i, own in enumerate(nonzero)])) / 2
    found = Finding(
        float(np.median(averages)),
        statistic=float(ranks[nonzero > 0].sum()),
        p_value=float(p_value),
    )
    if (tail := _rejected_rank_sums(ranks, exact, level)) < 1:
        return found._replace(note="too few differences for a signed-rank interval at this level")
    return found._replace(lower=float(averages[tail - 1]), upper=float(averages[-tail]))


def _rejected_rank_sums(ranks: Array, exact: bool, level: float) -> int:
    """How many of the rank sums 0, 1, 2, ... the test rejects."""
    from scipy.special import ndtri

    if not exact:
        deviation = math.sqrt((ranks**2).sum() / 4)
        return math.floor(float(ranks.sum() / 2 + 0.5 + ndtri((1 - level) / 2) * deviation))
    chances = np.ones(1)
    for rank in range(1, len(ranks) + 1):
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    return int(np.searchsorted(chances.cumsum(), (1 - level) / 2))


def probability_of_improvement(model: Array, baseline: Array, level: float) -> Finding:
    """The chance that a run of the model is higher than one of the baseline, a tie being half.

    The interval is Newcombe's score interval, which keeps a width when every run is higher.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtri
    from scipy.stats import rankdata

    m, n, z = len(model), len(baseline), ndtri((1 + level) / 2)
    share = float((rankdata(np.append(model, baseline))[:m].sum() - m * (m + 1) / 2) / (m * n))

    def lower_end(seen: float) -> float:
        def excess(p: float) -> float:
            spread = 1 + ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
            return float(seen - p - z * math.sqrt(p * (1 - p) * spread / (m * n)))

        return float(brentq(excess, 0, min(seen, 1 - 1e-15)))

    return Finding(share, lower=lower_end(share), upper=1 - lower_end(1 - share))


def shapiro_wilk(values: Array) -> Finding:
    from scipy.stats import shapiro

    if not 3 <= len(values) <= 5000 or not np.ptp(values):
        return Finding(note="needs 3 to 5,000 values that are not all equal")
    statistic, p_value = shapiro((values - values.mean()) / np.ptp(values))
    return Finding(statistic=float(statistic), p_value=float(p_value))


def friedman(models: list[Array]) -> Finding:
    from scipy.stats import friedmanchisquare

    if not np.ptp(models, axis=0).any():
        return Finding(statistic=0.0, p_value=1.0, note=_IDENTICAL.note)
    statistic, p_value = friedmanchisquare(*models)
    return Finding(statistic=float(statistic), p_value=float(p_value))
