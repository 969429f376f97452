"""A judge and a few true labels."""

from functools import partial

import numpy as np

import fastevals as fe
from benchmarks.scenarios.trials import Scenario, outcomes

ROWS = 5000


def judged(share, errors, random, size):
    """The judge errs on these shares of the positives and of the negatives."""
    true = random.random(size) < share
    judge = true ^ (random.random(size) < np.where(true, *errors))
    old = random.normal(size=size) + 1.5 * true
    return {"true": true, "judge": judge, "old": old, "new": old + random.normal(0.3 * true, 0.5)}


def by_day(random, size):
    """Days of 10 rows differ in their pass rate, and in how lenient the judge is."""
    rate, leniency = (random.beta(*shape, size // 10).repeat(10) for shape in ((6, 3), (2, 6)))
    true = random.random(size) < rate
    return {
        "true": true,
        "judge": true | (random.random(size) < leniency),
        "day": np.arange(size) // 10,
    }


def graded(random, size):
    """Grades from 1 to 5, which the judge gives half a point too high."""
    merit = random.normal(3.3, 1, size)
    true, judge = (
        np.rint(merit + random.normal(shift, 0.4, size)).clip(1, 5) for shift in (0, 0.5)
    )
    return {"true": true, "judge": judge}


def covered(draw, metric, few, trials, verb=fe.evaluate, **options):
    random = np.random.default_rng(0)
    models = {"y_score": ["old", "new"] if verb is fe.compare else "old", "threshold": 0.8}
    keyword, models = ("outcome", {}) if metric == "mean" else ("y_true", models)
    named = {"metrics": metric, "progress": False, **models}
    truth = verb(draw(random, 2_000_000), interval=None, **{keyword: "true"}, **named)[metric].value
    rows = draw(random, trials * ROWS)
    trial, place = np.divmod(np.arange(trials * ROWS), ROWS)
    rows["human"] = np.where(place < few, rows["true"], np.nan)
    report = verb(rows, proxy="judge", by=trial, **{keyword: "human"}, **named, **options)
    return outcomes(report, {metric: truth})


def _scenario(title, metric, share, errors, few, **options):
    draw = partial(judged, share, errors)
    return Scenario(f"{title}, {few} labels", partial(covered, draw, metric, few, **options))


_RARE, _BY_CLASS = (0.02, 0.02), (0.05, 0.2)
SCENARIOS = [
    _scenario("Pass rate 0.6, the judge errs on 2%", "mean", 0.6, _RARE, 300),
    _scenario("Pass rate 0.95, 2%", "mean", 0.95, _RARE, 50),
    _scenario("Pass rate 0.95, 2%", "mean", 0.95, _RARE, 100),
    _scenario("The same, bootstrap", "mean", 0.95, _RARE, 100, interval=fe.Bootstrap(400)),
    _scenario("Pass rate 0.6, a judge that guesses", "mean", 0.6, (0.5, 0.5), 300),
    _scenario("5% and 20% by class", "f1", 0.3, _BY_CLASS, 100),
    _scenario("2%", "roc_auc", 0.3, _RARE, 100),
    _scenario("2%", "roc_auc", 0.3, _RARE, 300),
    _scenario("5% and 20% by class", "roc_auc", 0.3, _BY_CLASS, 100),
    _scenario("Two models, 2%", "accuracy", 0.3, _RARE, 100, verb=fe.compare),
    _scenario("Two models, 2%", "roc_auc", 0.3, _RARE, 100, verb=fe.compare),
    _scenario("Two models, 5% and 20% by class", "f1", 0.3, _BY_CLASS, 300, verb=fe.compare),
    _scenario("Pass rate 0.9, 5%, 20 rows without one", "mean", 0.9, (0.05, 0.05), ROWS - 20),
    Scenario("Grades from 1 to 5, 50 labels", partial(covered, graded, "mean", 50)),
    Scenario("20 labelled days of 500", partial(covered, by_day, "mean", 200, cluster="day")),
]
