"""The Kolmogorov-Smirnov distance, and the median absolute error."""

from functools import partial

import numpy as np

import fastevals as fe
from benchmarks.scenarios.trials import Scenario, flights, outcomes, taken, true_values
from benchmarks.scenarios.unequal import BY_RANK, days_of, lognormal_weights

KS = {"y_true": "late", "y_score": "p_boosted", "metrics": ["ks"]}
MEDIAN = {"y_true": "delay", "y_pred": "delay_boosted", "metrics": ["median_ae"]}
BOTH = {"measured": [KS, MEDIAN]}


def useless_score(clusters, size, trials):
    """Outcomes come from one day for each cluster, and scores from another."""
    random, day_sizes = np.random.default_rng(0), np.bincount(flights()["day"])
    days = random.integers(len(day_sizes), size=(2, trials * clusters)).repeat(size, axis=1)
    first_rows = np.cumsum(day_sizes) - day_sizes
    of_outcomes, of_scores = first_rows[days] + random.integers(day_sizes[days])
    rows = {"late": flights()["late"][of_outcomes], "p_boosted": flights()["p_boosted"][of_scores]}
    trial = np.arange(trials).repeat(clusters * size)
    cluster = np.tile(np.arange(clusters).repeat(size), trials) if size > 1 else None
    return outcomes(fe.evaluate(rows, **KS, cluster=cluster, by=trial, progress=False), {"ks": 0})


def tied_errors(size, trials):
    """Predictions in whole minutes, as the delays are."""
    minutes = np.rint(flights()["delay_boosted"])
    rows = np.random.default_rng(0).integers(len(minutes), size=trials * size)
    truths = true_values(fe.evaluate, MEDIAN | {"y_pred": minutes})
    keywords = MEDIAN | {"y_pred": minutes[rows], "by": np.arange(trials).repeat(size)}
    return outcomes(fe.evaluate(taken(rows), **keywords, progress=False), truths)


SCENARIOS = [
    Scenario(
        "KS and median, n = 1,000", partial(lognormal_weights, 0, 1000, **BOTH), ordinary=True
    ),
    Scenario("KS and median, n = 100", partial(lognormal_weights, 0, 100, **BOTH)),
    Scenario("KS and median, 50 equal days", partial(days_of, [40] * 50, **BOTH), ordinary=True),
    Scenario("KS and median, days with sizes 1/rank", partial(days_of, BY_RANK, **BOTH)),
    Scenario("KS and median, weights with σ = 1", partial(lognormal_weights, 1, 2000, **BOTH)),
    Scenario("KS and median, weights with σ = 2", partial(lognormal_weights, 2, 500, **BOTH), 92),
    Scenario("KS of a useless score, n = 1,000", partial(useless_score, 1000, 1)),
    Scenario("KS of a useless score, 50 days", partial(useless_score, 50, 40)),
    Scenario("Median of errors in whole minutes", partial(tied_errors, 500), ordinary=True),
]
