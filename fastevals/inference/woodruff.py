"""A quantile's interval: that of the share of the rows below it, mapped back (Woodruff, 1952)."""

from statistics import NormalDist
from typing import cast

import numpy as np

from fastevals._estimates import Estimates, Method, Remark
from fastevals._types import Array
from fastevals.design.influence import Influence
from fastevals.inference import formulas
from fastevals.inference.closed_form import set_ends
from fastevals.inference.options import Request
from fastevals.summaries.rankings.quantiles import QuantileInfluence

# Equally likely values of a standard normal variable.
_NORMAL_SCORES = np.array([NormalDist().inv_cdf((rank + 0.5) / 64) for rank in range(64)])
_NORMAL_SCORES /= _NORMAL_SCORES.std()


def woodruff(value: Array, of_share: Influence, request: Request) -> Estimates:
    influence = cast(QuantileInfluence, of_share)  # or a wrapper, which has the same attributes
    spread, share, (kish_size,) = influence.spread(), influence.share, influence.trials()
    # Clusters that happen to split evenly at the value are no better than independent rows.
    least_error = np.sqrt(share * (1 - share) / kish_size)
    share_error = np.sqrt(spread.variance)
    estimates = Estimates.without_interval(value)
    std_error = _std_error(value, influence, np.maximum(share_error, least_error))
    estimates.std_error = np.where(np.isfinite(share_error + std_error), std_error, np.nan)
    if request.interval == "wald":
        estimates.method[:] = Method.WALD
        reach = formulas.normal_quantile(request.level) * estimates.std_error
        lower, upper = value + formulas.SIDES * reach
    else:
        estimates.method[:], estimates.degrees = Method.WOODRUFF, spread.degrees
        error = np.maximum(share_error * spread.leverage.inflation, least_error)
        shares = share + formulas.SIDES * formulas.t_quantile(request.level, spread.degrees) * error
        lower, upper = formulas.outer_ends(influence.quantiles(shares), np.array([value, value]))
        estimates.note(Remark.WHOLE_RANGE, ((shares < 0) | (shares > 1)).any(axis=0))
    estimates.note(Remark.NO_VARIATION, lower == upper)
    set_ends(estimates, lower, upper, influence, spread)
    return estimates


def _std_error(value: Array, influence: QuantileInfluence, share_error: Array) -> Array:
    """How the quantile varies as its share varies normally. This needs no density, nor a level."""
    shares = influence.share + _NORMAL_SCORES[:, None, None, None] * share_error
    return np.asarray((influence.quantiles(shares) - value).std(axis=0))
