"""Tests of a difference between two training procedures, over folds or runs."""

import math
from typing import NamedTuple

import numpy as np

from fastevals._estimates import Remark
from fastevals._types import Array
from fastevals.inference import formulas
from fastevals.inference.contrast import Uncertain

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
    remark: Remark | None = None


_IDENTICAL = Finding(0.0, 0.0, 0.0, 0.0, 0.0, 1.0, Remark.IDENTICAL_RUNS)


def allowing_for_other_runs(finding: Finding, results: Array, level: float) -> Finding:
    """Where all these runs agree, a few new ones may still differ by the range of the `results`."""
    if finding is not _IDENTICAL:
        return finding
    seen = np.ptp(_with_ties(results, np.abs(results).max()))
    extent = seen or formulas.range_of_constant(results[0])
    reach = float(formulas.unseen_share(np.array(len(results)), 1 - level) * extent)
    return finding._replace(lower=-reach, upper=reach)


def differences(model: Array, baseline: Array) -> Array:
    """Model minus baseline, with the ties and zeros that subtraction's rounding broke restored."""
    raw, largest = model - baseline, max(np.abs(model).max(), np.abs(baseline).max())
    sizes = _with_ties(np.append(np.abs(raw), 0.0), largest)[:-1]
    return np.asarray(np.sign(raw) * sizes)


def _with_ties(values: Array, largest: float) -> Array:
    """Values that only the rounding of results up to `largest` parts become the least of them."""
    ascending = np.sort(values, axis=None)
    distinct = ascending[np.diff(ascending, prepend=-np.inf) > _TOLERANCE * largest]
    return np.asarray(distinct[np.searchsorted(distinct, values, "right") - 1])


def _variance(values: Array) -> float:
    """Exactly 0 for equal values, whose mean may round."""
    return float((values - values[0]).var(ddof=1))


def _uncertain(value: float, variance: float, degrees: int) -> Uncertain:
    return Uncertain.symmetric(np.array(value), np.sqrt(np.array(variance)), np.array(degrees))


def _trimmed_mean(values: Array, trim: float) -> Uncertain:
    """The mean without the share `trim` at each end, with Yuen's (1974) variance."""
    cut, ordered = int(trim * len(values)), np.sort(values)
    kept = ordered[cut : len(values) - cut]
    if len(kept) < 2:
        return _uncertain(kept.mean(), math.nan, 0)
    winsorized_squares = _variance(ordered.clip(kept[0], kept[-1])) * (len(values) - 1)
    variance = winsorized_squares / (len(kept) * (len(kept) - 1))
    return _uncertain(kept.mean(), variance, len(kept) - 1)


def _t_test(estimate: Uncertain, level: float) -> Finding:
    value, error = float(estimate.value), float(estimate.errors[0])
    if not error > 0:
        return Finding(value, remark=Remark.CONSTANT_RUNS)
    lower, upper = estimate.interval(level).tolist()
    return Finding(value, error, lower, upper, value / error, float(estimate.p_value()))


def trimmed_mean(values: Array, level: float, trim: float) -> Finding:
    return _t_test(_trimmed_mean(values, trim), level)


def paired_t(gaps: Array, level: float, test_to_train: float = 0.0) -> Finding:
    """With `test_to_train`, Nadeau and Bengio's correction for training sets that overlap."""
    if not gaps.any():
        return _IDENTICAL
    variance = (1 / len(gaps) + test_to_train) * _variance(gaps)
    return _t_test(_uncertain(gaps.mean(), variance, len(gaps) - 1), level)


def welch(model: Array, baseline: Array, level: float, trim: float = 0.0) -> Finding:
    """With `trim`, Yuen's test of trimmed means."""
    means = _trimmed_mean(model, trim), _trimmed_mean(baseline, trim)
    with np.errstate(all="ignore"):
        contrast = Uncertain.minus(*means)
    (gap,) = differences(*(mean.value.reshape(1) for mean in means))
    if not gap and not contrast.errors.any():
        return _IDENTICAL
    return _t_test(contrast._replace(value=np.array(gap)), level)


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
    rank_sum = float(ranks[nonzero > 0].sum())
    # SciPy takes an upper tail as 1 - cdf, which rounds to 0, so it is asked for the lower one.
    mostly_negative = -nonzero if rank_sum > ranks.sum() / 2 else nonzero
    test = stats.wilcoxon(mostly_negative, correction=True, method="exact" if exact else "approx")
    walsh_averages = np.add.outer(nonzero, nonzero)[np.triu_indices(len(nonzero))] / 2
    walsh_averages.sort()
    finding = Finding(float(np.median(walsh_averages)), statistic=rank_sum, p_value=test.pvalue)
    if (tail := _rejected_rank_sums(ranks, exact, level)) < 1:
        return finding._replace(remark=Remark.TOO_FEW_RANKS)
    return finding._replace(lower=walsh_averages[tail - 1], upper=walsh_averages[-tail])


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
    from scipy.stats import rankdata

    runs, baseline_runs = np.array(len(model)), np.array(len(baseline))
    pooled = np.append(model, baseline)
    ranks = rankdata(_with_ties(pooled, np.abs(pooled).max()))
    wins = ranks[:runs].sum() - runs * (runs + 1) / 2  # Mann and Whitney's U
    share = np.array(wins / (runs * baseline_runs))
    quantile = np.array(formulas.normal_quantile(level))
    lower, upper = formulas.newcombe(share, baseline_runs, runs, quantile).ravel().tolist()
    return Finding(float(share), lower=lower, upper=upper)


def shapiro_wilk(values: Array) -> Finding:
    from scipy.stats import shapiro

    if not 3 <= len(values) <= 5000 or not np.ptp(values):
        return Finding(remark=Remark.NO_NORMALITY_TEST)
    statistic, p_value = shapiro((values - values.mean()) / np.ptp(values))
    return Finding(statistic=float(statistic), p_value=float(p_value))


def friedman(models: list[Array]) -> Finding:
    from scipy.stats import friedmanchisquare

    results = _with_ties(np.array(models), np.abs(models).max())
    if not np.ptp(results, axis=0).any():
        return Finding(statistic=0.0, p_value=1.0, remark=Remark.IDENTICAL_RUNS)
    statistic, p_value = friedmanchisquare(*results)
    return Finding(statistic=float(statistic), p_value=float(p_value))
