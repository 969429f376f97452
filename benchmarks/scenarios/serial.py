"""Days that resemble their neighbours."""

from functools import cache, partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

import fastevals as fe
from benchmarks.scenarios.trials import Scenario, flights, outcome, outcomes, taken, true_values

SCORES = {"y_true": "late", "y_score": "p_boosted", "threshold": 0.35}
MEASURED = SCORES | {"metrics": ["brier", "accuracy", "roc_auc"]}
COMPARED = SCORES | {"y_score": ["p_logistic", "p_boosted"], "metrics": ["brier"]}
FIRST_DATE = np.datetime64("2013-01-01")


@cache
def day_sizes():
    return np.bincount(flights()["day"])


def autoregressive(correlation, random, shape):
    """Real days, trials by days, whose ranks by Brier score follow a steady AR(1)."""
    losses = (flights()["p_boosted"] - flights()["late"]) ** 2
    by_loss = np.argsort(np.bincount(flights()["day"], losses) / day_sizes())
    shocks = random.normal(size=shape)
    shocks[:, 1:] *= np.sqrt(1 - correlation**2)
    return by_loss[(ndtr(lfilter([1], [1, -correlation], shocks)) * len(by_loss)).astype(int)]


def consecutive(random, shape):
    """The last day is followed by the first, so that every day is as likely."""
    (trials, days), all_days = shape, len(day_sizes())
    return (random.integers(all_days, size=(trials, 1)) + np.arange(days)) % all_days


def drawn(choose_days, trials, days, rows_a_day):
    """The rows of every trial, with the columns `trial` and `date`."""
    random, sizes = np.random.default_rng(0), day_sizes()
    day = choose_days(random, (trials, days)).repeat(rows_a_day)
    rows = taken((np.cumsum(sizes) - sizes)[day] + random.integers(sizes[day]))
    trial, place = np.divmod(np.arange(len(day)) // rows_a_day, days)
    return rows | {"trial": trial, "date": FIRST_DATE + place}


def clustering(serial):
    return fe.Serial("date") if serial else "date"


def judged(choose_days, trials, serial=True, verb=fe.evaluate, measured=MEASURED, **options):
    truths = true_values(verb, measured, sample_weight=1 / day_sizes()[flights()["day"]])
    rows, cluster = drawn(choose_days, trials, 60, 40), clustering(serial)
    result = verb(rows, **measured, **options, cluster=cluster, by="trial", progress=False)
    return outcomes(result, truths)


def without_false_alarms(trials, reference=None):
    """Of six steady months. The width is that of a month's change."""
    rows, cluster = drawn(ALIKE, trials, 181, 20), clustering(serial=True)
    options = {"time": "date", "every": "month", "reference": reference, "by": "trial"}
    table = fe.drift(rows, **SCORES, **options, metrics="brier", cluster=cluster).to_pandas()
    # The verdicts allow for all the trials at once, so Holm's first step is taken for each here.
    p_values = table.groupby("trial")["p_value"]
    alarmed = p_values.min() * p_values.count() < 0.05
    tally = outcome(np.zeros(trials), np.zeros(trials), alarmed.to_numpy(int), [""] * trials)
    return {"brier": tally._replace(width=(table["change_upper"] - table["change_lower"]).median())}


UNRELATED, ALIKE = partial(autoregressive, 0), partial(autoregressive, 0.5)
SCENARIOS = [
    Scenario(
        "60 independent days, `cluster=date`",
        partial(judged, UNRELATED, serial=False),
        ordinary=True,
    ),
    Scenario("60 independent days, `fe.Serial`", partial(judged, UNRELATED)),
    Scenario("60 AR(1) days, `cluster=date`", partial(judged, ALIKE, serial=False), 92),
    Scenario("60 AR(1) days, `fe.Serial`", partial(judged, ALIKE), 92),
    Scenario(
        "AR(1) days, `compare`", partial(judged, ALIKE, verb=fe.compare, measured=COMPARED), 92
    ),
    Scenario("AR(1) days, block bootstrap", partial(judged, ALIKE, interval=fe.Bootstrap(400)), 92),
    Scenario("AR(1) days, monthly drift: no false alarm", without_false_alarms),
    Scenario(
        "The same, with a reference that ends inside a month",
        partial(without_false_alarms, reference=("2013-01-01", "2013-02-20")),
    ),
    # No interval covers seasons that the rows do not span.
    Scenario(
        "60 real days in a row, `cluster=date`",
        partial(judged, consecutive, serial=False),
        60,
    ),
    Scenario("60 real days in a row, `fe.Serial`", partial(judged, consecutive), 60),
]
