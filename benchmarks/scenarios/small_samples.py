"""Small samples, rare classes and unseen large losses."""

from functools import cache, partial

import numpy as np

import fastevals as fe
from benchmarks.populations import draw
from benchmarks.scenarios.trials import Scenario, outcomes

POPULATION = 2_000_000


def judged(rows_of, metrics, size, trials):
    """`rows_of(trials, size, random)` gives the keywords of so many test sets in a row."""
    sample = rows_of(trials, size, np.random.default_rng(0))
    trial = np.arange(trials).repeat(size)
    result = fe.evaluate(**sample, metrics=metrics, by=trial, progress=False)
    return outcomes(result, true_values(rows_of, metrics))


@cache
def true_values(rows_of, metrics):
    population = rows_of(1, POPULATION, np.random.default_rng(1))
    whole = fe.evaluate(**population, metrics=metrics, interval=None, progress=False)
    return {estimate.metric: estimate.value for estimate in whole}


@cache
def simulated(kind, setting):
    return partial(draw, kind, setting)


def decisions(prevalence, recall, false_alarms, trials, size, random):
    truth = random.random(trials * size) < prevalence
    flagged = random.random(len(truth)) < np.where(truth, recall, false_alarms)
    return {"y_true": truth, "y_pred": flagged}


def votes(trees, trials, size, random):
    """The share of a forest's trees that vote for the class, which is often exactly 0 or 1."""
    chance = 1 / (1 + np.exp(-2 * random.normal(size=trials * size)))
    truth = random.random(len(chance)) < chance
    return {"y_true": truth, "y_score": random.binomial(trees, chance) / trees}


def scenario(title, rows_of, metrics, size, **goal):
    return Scenario(f"{title}, n = {size:,}", partial(judged, rows_of, metrics, size), **goal)


SCORES = ("precision_top(0.1)", "calibration_slope")
AGREEMENT, FIT = ("mcc", "kappa"), ("pearson", "r2", "explained_variance")
SCENARIOS = [
    scenario("Balanced scores", simulated("scores", "balanced"), SCORES, 200, ordinary=True),
    scenario("Balanced scores", simulated("scores", "balanced"), SCORES, 30),
    scenario("Tied scores", simulated("scores", "tied"), SCORES, 30),
    scenario("Weighted scores", simulated("scores", "weighted"), SCORES, 30),
    scenario("Scores, 5% positives", simulated("scores", "rare class"), SCORES, 30),
    scenario("Overconfident scores", simulated("scores", "heavy tails"), SCORES, 30),
    scenario("Balanced classes", simulated("binary", "balanced"), AGREEMENT, 30, ordinary=True),
    scenario("Balanced classes", simulated("binary", "balanced"), AGREEMENT, 200, ordinary=True),
    scenario("5% positives", simulated("binary", "rare class"), AGREEMENT, 200),
    scenario("1% positives, half found", partial(decisions, 0.01, 0.5, 0.1), AGREEMENT, 1000),
    scenario("20% positives, a tenth found", partial(decisions, 0.2, 0.1, 0.02), AGREEMENT, 200),
    scenario("Votes of 100 trees", partial(votes, 100), ("log_loss",), 500),
    scenario("Votes of 100 trees", partial(votes, 100), ("log_loss",), 2000),
    scenario("Votes of 10 trees", partial(votes, 10), ("log_loss",), 100),
    scenario("Normal errors", simulated("numbers", "balanced"), FIT, 30, aim=91, ordinary=True),
    scenario("Normal errors", simulated("numbers", "balanced"), FIT, 200, ordinary=True),
    scenario("Lognormal errors", simulated("numbers", "heavy tails"), FIT, 200),
    scenario("Lognormal errors", simulated("numbers", "heavy tails"), FIT, 2000),
]
