"""How much to widen the intervals of many correlated estimates, so that all hold at once."""

import numpy as np

from fastevals._types import Array
from fastevals.inference.formulas import normal_quantile

# A model's own part of its error is rounded up to one of these shares.
_OWN_PARTS = np.linspace(0.05, 1, 20)
_COMMON_ERRORS = np.linspace(-7, 7, 281)
_QUANTILES_TRIED = 16


def effective_estimates(errors: Array, gap_errors: Array, level: float) -> Array:
    """For how many estimates Bonferroni's quantile is that of the largest of these t statistics.

    `errors` ends with an axis of models, and `gap_errors` with two. Each model's error is taken to
    be a common one, in the share of its mean correlation with the others, plus its own.
    """
    models, variances = errors.shape[-1], errors**2
    covariances = (variances[..., None] + variances[..., None, :] - gap_errors**2) / 2
    correlations = np.abs(covariances / errors[..., None] / errors[..., None, :])
    correlations = np.nan_to_num(correlations, posinf=0).clip(0, 1)
    with_others = correlations.sum(axis=-1) - np.diagonal(correlations, axis1=-2, axis2=-1)
    steps = _OWN_PARTS.searchsorted(np.sqrt(np.maximum(1 - with_others / (models - 1), 0)))
    counts = (steps.reshape(-1, models, 1) == np.arange(len(_OWN_PARTS))).sum(axis=1)
    distinct, places = np.unique(counts, axis=0, return_inverse=True)
    return _solved(distinct, models, 1 - level)[places].reshape(*errors.shape[:-1], 1)


def _solved(counts: Array, models: int, error_rate: float) -> Array:
    """`counts` says how many models have each of the own parts, as contests by parts."""
    from scipy.special import ndtr

    tried = np.geomspace(1, models, _QUANTILES_TRIED)
    common, own = np.outer(np.sqrt(1 - _OWN_PARTS**2), _COMMON_ERRORS), _OWN_PARTS[:, None]
    density = np.exp(-(_COMMON_ERRORS**2) / 2)
    excess = np.empty((len(counts), len(tried)))  # log(joint error rate / that allowed)
    for column, estimates in enumerate(tried.tolist()):
        quantile = normal_quantile(1 - error_rate / estimates)
        outside = ndtr((common - quantile) / own) + ndtr((-common - quantile) / own)
        all_inside = np.einsum("cp,pe->ce", counts, np.log1p(-np.minimum(outside, 1 - 1e-16)))
        missed = (-np.expm1(all_inside) * density).sum(axis=1) / density.sum()
        excess[:, column] = np.log(missed / error_rate)
    enough = np.count_nonzero(excess > 0, axis=1).clip(1, len(tried) - 1)
    above, below = (excess[np.arange(len(counts)), enough + step] for step in (-1, 0))
    between = np.clip(above / (above - below), 0, 1)
    return np.asarray(tried[enough - 1] * (tried[enough] / tried[enough - 1]) ** between)
