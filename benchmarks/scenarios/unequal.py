"""Clusters of unequal size, and heavy weights."""

from functools import partial

import numpy as np

import fastevals as fe
from benchmarks.scenarios.trials import Scenario, flights, outcomes, taken, true_values

SCORES = {"y_true": "late", "y_score": "p_boosted", "threshold": 0.35}
MEASURED = [
    SCORES | {"metrics": ["roc_auc", "average_precision", "brier", "accuracy", "f1", "mcc"]},
    {"y_true": "delay", "y_pred": "delay_boosted", "metrics": ["mae"]},
]
COMPARED = [SCORES | {"y_score": ["p_logistic", "p_boosted"], "metrics": ["roc_auc", "brier"]}]


def judged(rows, verb, measured, population_weight=None, **design):
    """`rows` is trials by rows."""
    sample, trial = taken(rows.ravel()), np.arange(len(rows)).repeat(rows.shape[1])
    results = {}
    for keywords in measured:
        truths = true_values(verb, keywords, sample_weight=population_weight)
        results |= outcomes(verb(sample, **keywords, **design, by=trial, progress=False), truths)
    return results


def days_of(sizes, trials, verb=fe.evaluate, measured=MEASURED):
    """Days are drawn alike, and then so many rows of each."""
    random, day_sizes = np.random.default_rng(0), np.bincount(flights()["day"])
    cluster = np.arange(len(sizes)).repeat(sizes)
    day = random.integers(len(day_sizes), size=(trials, len(sizes)))[:, cluster]
    rows = (np.cumsum(day_sizes) - day_sizes)[day] + random.integers(day_sizes[day])
    every_day_alike = 1 / day_sizes[flights()["day"]]
    return judged(rows, verb, measured, every_day_alike, cluster=np.tile(cluster, trials))


def lognormal_weights(sigma, size, trials, verb=fe.evaluate, measured=MEASURED):
    random = np.random.default_rng(0)
    rows = random.integers(len(flights()["day"]), size=(trials, size))
    weights = random.lognormal(0, sigma, rows.size) if sigma else None
    return judged(rows, verb, measured, sample_weight=weights)


def few_negatives(trials):
    late = flights()["late"].astype(bool)
    chance = np.where(late, 1, 1 / 50)
    rows = np.random.default_rng(0).choice(len(late), (trials, 1000), p=chance / chance.sum())
    metrics = ["precision", "mcc", "f1", "accuracy", "roc_auc", "brier"]
    measured = [SCORES | {"threshold": 0.6, "metrics": metrics}]
    return judged(rows, fe.evaluate, measured, sample_weight=1 / chance[rows.ravel()])


BY_RANK = np.rint(2000 / np.arange(1, 51) / np.sum(1 / np.arange(1, 51))).astype(int)
ONE_LARGE = [600] + [14] * 99
COMPARE = {"verb": fe.compare, "measured": COMPARED}
SCENARIOS = [
    Scenario("Independent rows, n = 500", partial(lognormal_weights, 0, 500), ordinary=True),
    Scenario("50 equal days, n = 2,000", partial(days_of, [40] * 50), ordinary=True),
    Scenario("Weights lognormal with σ = 0.5", partial(lognormal_weights, 0.5, 500), ordinary=True),
    Scenario("50 days with sizes 1/rank", partial(days_of, BY_RANK), 92),
    Scenario("Sizes 1/rank, `compare`", partial(days_of, BY_RANK, **COMPARE), 92),
    Scenario("One of 100 days holds 30%", partial(days_of, ONE_LARGE), 94),
    Scenario("Weights lognormal with σ = 2", partial(lognormal_weights, 2, 500), 92),
    Scenario("σ = 2, `compare`", partial(lognormal_weights, 2, 500, **COMPARE), 91),
    Scenario("Negatives kept 1 in 50", few_negatives, 95),
]
