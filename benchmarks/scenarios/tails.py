"""Heavy tails, few units and few replicates."""

from functools import partial

import numpy as np

import fastevals as fe
from benchmarks.scenarios.trials import Scenario, outcomes

# Each draws errors or grades, and has their true mean and mean square.
LAWS = {
    "normal": (lambda random, size: random.normal(size=size), 0, 1),
    "t5": (lambda random, size: random.standard_t(5, size), 0, 5 / 3),
    "lognormal": (lambda random, size: random.lognormal(size=size), np.exp(0.5), np.exp(2)),
    "grades": (lambda random, size: random.choice([1, 0.5, 0], size, p=[0.8, 0.1, 0.1]), 0.85, 0),
}


def of_rows(law, rows, metric, trials, **options):
    draw, mean, mean_square = LAWS[law]
    values, trial = draw(np.random.default_rng(0), trials * rows), np.arange(trials).repeat(rows)
    columns = {"outcome": values} if metric == "mean" else {"y_true": 0 * values, "y_pred": values}
    report = fe.evaluate(**columns, metrics=metric, by=trial, progress=False, **options)
    return outcomes(report, {"mean": mean, "mse": mean_square})


def of_clusters(sizes, trials, **options):
    """Half the variance is common to a cluster. Trials that shared one would share draws."""
    random = np.random.default_rng(0)
    cluster = np.arange(trials * len(sizes)).repeat(np.tile(sizes, trials))
    values = random.normal(size=trials * len(sizes))[cluster] + random.normal(size=len(cluster))
    keywords = {"outcome": values, "cluster": cluster, "by": cluster // len(sizes)}
    return outcomes(fe.evaluate(**keywords, **options, progress=False), {"mean": 0})


def rarely_different(rows, trials):
    """The new model gets 1 grade in 500 wrong that the old one had right, so many trials tie."""
    random = np.random.default_rng(0)
    old = random.choice([0.1, 0.5, 0.9], trials * rows)
    new = np.where(random.random(len(old)) < 0.002, 0.1, old)
    options = {"direction": "higher", "by": np.arange(trials).repeat(rows), "progress": False}
    return outcomes(fe.compare(outcome={"old": old, "new": new}, **options), {"mean": -0.0008})


def recall_beside_heavy_negatives(trials):
    random, positive = np.random.default_rng(0), np.tile(np.arange(400) < 200, trials)
    flagged = random.random(len(positive)) < np.where(positive, 0.9, 0.01)
    report = fe.evaluate(
        y_true=positive,
        y_pred=flagged,
        sample_weight=np.where(positive, 1, 1000),
        metrics=["recall", "precision"],
        by=np.arange(trials).repeat(400),
        progress=False,
    )
    return outcomes(report, {"recall": 0.9, "precision": 0.9 / (0.9 + 10)})


DRAWN = {"interval": fe.Bootstrap(1000)}
BY_RANK = np.rint(400 / np.arange(1, 51)).astype(int)
SCENARIOS = [
    Scenario(
        "MSE of normal errors, n = 200", partial(of_rows, "normal", 200, "mse"), ordinary=True
    ),
    Scenario("Normal outcomes, n = 10", partial(of_rows, "normal", 10, "mean"), ordinary=True),
    Scenario(
        "Bootstrap of 50 equal clusters", partial(of_clusters, [10] * 50, **DRAWN), ordinary=True
    ),
    Scenario("Errors from t on 5 degrees, n = 200", partial(of_rows, "t5", 200, "mse")),
    Scenario("Lognormal errors, n = 200", partial(of_rows, "lognormal", 200, "mse")),
    Scenario("Lognormal errors, n = 2,000", partial(of_rows, "lognormal", 2000, "mse")),
    Scenario("Ten grades from 0 to 1", partial(of_rows, "grades", 10, "mean")),
    Scenario("Grades that rarely differ, n = 300", partial(rarely_different, 300)),
    Scenario("Negatives kept 1 in 1,000", recall_beside_heavy_negatives),
    *(
        Scenario(f"Bootstrap of {count} clusters", partial(of_clusters, [20] * count, **DRAWN))
        for count in (3, 5, 10)
    ),
    Scenario("Bootstrap of 50 clusters of sizes 1/rank", partial(of_clusters, BY_RANK, **DRAWN)),
    Scenario("20 replicates", partial(of_rows, "normal", 200, "mean", interval=fe.Bootstrap(20))),
]
