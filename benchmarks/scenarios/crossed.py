"""Rows that share a day or a route."""

from functools import cache, partial

import numpy as np

import fastevals as fe
from benchmarks.scenarios.trials import Scenario, flights, outcome, outcomes, taken, true_values

DAYS, ROUTES, ROWS = 60, 35, 2000
SCORES = {"y_true": "late", "y_score": "p_boosted", "threshold": 0.35}
MEASURED = [
    SCORES | {"metrics": ["roc_auc", "brier", "accuracy", "f1"]},
    {"y_true": "delay", "y_pred": "delay_boosted", "metrics": ["mae"]},
]
COMPARED = [SCORES | {"y_score": ["p_logistic", "p_boosted"], "metrics": ["roc_auc", "brier"]}]


@cache
def grid():
    """The flights in order of cell, and each cell's size as days by routes.

    A route is a carrier at an airport.
    """
    route = np.unique(flights()["carrier"] + flights()["origin"], return_inverse=True)[1]
    shape = flights()["day"].max() + 1, route.max() + 1
    cell = np.ravel_multi_index((flights()["day"], route), shape)
    return np.argsort(cell, stable=True), np.bincount(cell, None, np.prod(shape)).reshape(shape)


@cache
def every_cell_alike():
    order, sizes = grid()
    weights = np.empty(len(order))
    weights[order] = 1 / sizes.ravel().repeat(sizes.ravel())
    return weights


def drawn(trials, related=True):
    """Days and routes are drawn alike, then cells of those, and a flight of each cell with any."""
    random, (order, sizes) = np.random.default_rng(0), grid()
    trial = np.arange(trials).repeat(ROWS)
    day, route = (random.integers(count, size=len(trial)) for count in (DAYS, ROUTES))
    if related:
        true_day = random.integers(sizes.shape[0], size=(trials, DAYS))[trial, day]
        true_route = random.integers(sizes.shape[1], size=(trials, ROUTES))[trial, route]
        cell = np.ravel_multi_index((true_day, true_route), sizes.shape)
    else:
        cell = random.integers(sizes.size, size=len(trial))
    flown = sizes.ravel()[cell] > 0
    cell, first = cell[flown], sizes.cumsum() - sizes.ravel()
    sample = taken(order[first[cell] + random.integers(sizes.ravel()[cell])])
    labels = {"trial": trial, "day": day + DAYS * trial, "route": route + ROUTES * trial}
    return sample | {name: column[flown] for name, column in labels.items()}


def days_by_routes(trials, verb=fe.evaluate, measured=MEASURED, cluster=None, related=True, **how):
    sample, results = drawn(trials, related), {}
    how |= {"cluster": cluster or fe.Crossed("day", "route"), "by": "trial", "progress": False}
    for keywords in measured:
        truths = true_values(verb, keywords, sample_weight=every_cell_alike())
        results |= outcomes(verb(sample, **keywords, **how), truths)
    return results


def steady_halves(trials):
    """The later days against the earlier, which share their routes and truly do not differ."""
    sample = drawn(trials)
    sample["month"] = (sample["day"] % DAYS // (DAYS // 2)).astype("M8[M]").astype("M8[D]")
    how = {"cluster": fe.Crossed("day", "route"), "by": "trial", "time": "month", "every": "month"}
    table = fe.drift(sample, **MEASURED[0], **how, progress=False).to_pandas()
    return {
        metric: outcome(rows["change_lower"], rows["change_upper"], 0, rows["note"])
        for metric, rows in table.dropna(subset="p_value").groupby("metric", sort=False)
    }


def days_in_weeks(trials):
    """Nested columns mean the inner one."""
    sample = drawn(trials, related=False)
    truths = true_values(fe.evaluate, MEASURED[0], sample_weight=every_cell_alike())
    how = {"cluster": ["week", "day"], "by": "trial", "progress": False}
    return outcomes(
        fe.evaluate(sample | {"week": sample["day"] // 6}, **MEASURED[0], **how), truths
    )


COMPARE = {"verb": fe.compare, "measured": COMPARED}
BOOTSTRAP = {"interval": fe.Bootstrap(500), "measured": MEASURED[:1]}
SCENARIOS = [
    Scenario("Days within weeks, `cluster=[week, day]`", days_in_weeks, ordinary=True),
    Scenario("60 days x 35 routes, `fe.Crossed`", days_by_routes),
    Scenario("Days x routes, `compare`", partial(days_by_routes, **COMPARE)),
    Scenario("Days x routes, bootstrap", partial(days_by_routes, **BOOTSTRAP)),
    Scenario(
        "Days x routes, `compare` by bootstrap", partial(days_by_routes, **BOOTSTRAP | COMPARE)
    ),
    Scenario("Days x routes, steady `drift`", steady_halves),
    Scenario("Days x routes that do not matter", partial(days_by_routes, related=False)),
    Scenario(
        "Days x routes, `cluster=[day, route]`", partial(days_by_routes, cluster=["day", "route"])
    ),
]
