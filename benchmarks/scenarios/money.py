"""Costs by row."""

from functools import partial

import numpy as np

import fastevals as fe
from benchmarks.scenarios.trials import Scenario, outcomes

POSITIVES, NEGATIVES, FALSE_ALARMS = 80, 2000, 0.01
LOSS = fe.metrics.cost(fp=5, fn="amount")


def covered(recall, sigma, trials):
    """A second model misses half as often, and has the first one's luck on four rows in five."""
    random, rows = np.random.default_rng(0), POSITIVES + NEGATIVES
    fraud, luck = random.random(trials * rows) < POSITIVES / rows, random.random(trials * rows)
    other_luck = np.where(random.random(len(luck)) < 0.8, luck, random.random(len(luck)))
    payments = {
        "fraud": fraud,
        "old": luck < np.where(fraud, recall, FALSE_ALARMS),
        "new": other_luck < np.where(fraud, (1 + recall) / 2, FALSE_ALARMS),
        "amount": 100 * random.lognormal(0, sigma, len(luck)),
    }
    named = {"y_true": "fraud", "metrics": LOSS, "by": np.arange(len(luck)) // rows}
    missed = POSITIVES * 100 * np.exp(sigma**2 / 2) * (1 - recall) / rows
    cost = missed + 5 * NEGATIVES * FALSE_ALARMS / rows
    of_one = outcomes(fe.evaluate(payments, y_pred="old", **named), {LOSS.name: cost})
    of_two = outcomes(
        fe.compare(payments, y_pred=["old", "new"], **named), {LOSS.name: -missed / 2}
    )
    return {"cost": of_one[LOSS.name], "difference": of_two[LOSS.name]}


SCENARIOS = [
    Scenario(
        f"80 positives, recall {recall}, lognormal amounts with σ = {sigma}",
        partial(covered, recall, sigma),
        aim=92 if sigma == 1 else 91,  # like amounts make a difference a count of very few rows
    )
    for recall, sigma in [(0.5, 1), (0.8, 1), (0.95, 1), (0.98, 1), (0.8, 0.2), (0.95, 0.2)]
]
