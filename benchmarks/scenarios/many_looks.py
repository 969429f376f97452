"""Looking many times."""

from functools import partial

import numpy as np

import fastevals as fe
from benchmarks.scenarios.trials import Outcome, Scenario, flights, outcome, taken, true_values

SCORES = {"y_true": "late", "y_score": "p_boosted"}


def without(alarms):
    share = 100 * np.mean(alarms)
    return Outcome(100 - share, share, 0, 0)


def drawn(random, shape):
    return random.integers(len(flights()["day"]), size=shape)


def gate(slices, trials):
    """Every slice sits exactly at its limit, which is the hardest way to truly pass."""
    keywords = SCORES | {"threshold": 0.35, "metrics": ["roc_auc", "accuracy", "brier"]}
    truths, random = true_values(fe.evaluate, keywords), np.random.default_rng(0)
    by, failed = np.arange(slices).repeat(200), {metric: [] for metric in truths}
    for _ in range(trials):
        rows = drawn(random, len(by))
        sample = {column: flights()[column][rows] for column in SCORES.values()}
        report = fe.evaluate(sample, **keywords, by=by, progress=False)
        for metric, truth in truths.items():
            rule = f"{metric} {'<=' if metric == 'brier' else '>='} {truth:.12f}"
            failed[metric].append(report.check(rule).verdict == "fail")
    return {metric: without(alarms) for metric, alarms in failed.items()}


def constrained(design, trials, confidence=0.95):
    """A miss is a threshold whose precision on all the flights is too low. Refusals don't count."""
    random, limit, size = np.random.default_rng(0), 0.35, 2000
    late, score = flights()["late"].astype(bool), flights()["p_boosted"]
    rows, keywords, weight = design(random, trials, size)
    truth = fe.sweep(y_true=late, y_score=score, sample_weight=weight).to_arrow()
    thresholds, precisions = (truth[name].to_numpy()[::-1] for name in ("threshold", "precision"))
    missed = []
    for trial in rows:
        sweep = fe.sweep(y_true=late[trial], y_score=score[trial], **keywords(trial))
        try:
            best = sweep.best("recall", f"precision >= {limit}", confidence=confidence)
        except fe.InputError:
            continue
        missed.append(precisions[thresholds.searchsorted(best.threshold)] < limit)
    assert len(missed) > trials / 2
    return {"precision": without(missed)}


def independent(random, trials, size):
    return drawn(random, (trials, size)), lambda rows: {}, None


def few_negatives(random, trials, size):
    chance = np.where(flights()["late"].astype(bool), 1, 1 / 5)
    rows = random.choice(len(chance), (trials, size), p=chance / chance.sum())
    return rows, lambda rows: {"sample_weight": 1 / chance[rows]}, None


def in_days(random, trials, size):
    day_sizes, cluster = np.bincount(flights()["day"]), np.arange(size) // 40
    day = random.integers(len(day_sizes), size=(trials, cluster[-1] + 1))[:, cluster]
    rows = (np.cumsum(day_sizes) - day_sizes)[day] + random.integers(day_sizes[day])
    return rows, lambda rows: {"cluster": cluster}, 1 / day_sizes[flights()["day"]]


def monitored(trials, days=60, size=100):
    """No verdict changes as days arrive, so the last look holds the alarms of all the earlier."""
    random, alarms = np.random.default_rng(0), []
    for _ in range(trials):
        rows = drawn(random, days * size)
        sample = {column: flights()[column][rows] for column in SCORES.values()}
        drift = fe.drift(sample, **SCORES, every=size, metrics="brier", monitor=True)
        alarms.append((drift.to_arrow()["verdict"].to_numpy() != "unclear").any())
    return {"brier": without(alarms)}


def twin_features(random, shape):
    """Two forecasts of the delay, swapped in a random half of the rows, are equally useful."""
    sample = taken(drawn(random, shape))
    pair = np.array([sample["delay_linear"], sample["delay_knn1"]], float)
    return np.where(random.random(shape) < 0.5, pair, pair[::-1]), sample["delay"].astype(float)


def line(x, y, new_x):
    """Least squares. The last axis has the rows."""
    mean_x, mean_y = x.mean(-1, keepdims=True), y.mean(-1, keepdims=True)
    slope = ((x - mean_x) * y).mean(-1, keepdims=True) / x.var(-1, keepdims=True)
    return mean_y + slope * (new_x - mean_x)


def nearest_neighbour(x, y, new_x):
    distances = np.abs(new_x.astype("f4")[..., None] - x.astype("f4")[..., None, :])
    return np.take_along_axis(y[None], distances.argmin(axis=-1), axis=-1)


def compared(errors, keys, test=None):
    """`errors` is two models by trials by results. Each trial goes in as a metric of its own."""
    trials = {f"trial_{k}": errors[:, k].ravel() for k in range(errors.shape[1])}
    table = {name: np.tile(key, 2) for name, key in keys.items()} | trials
    table["model"] = ["a"] * errors.shape[2] + ["b"] * errors.shape[2]
    rows = fe.compare_runs(table, metrics=list(trials), direction="lower", test=test).to_pandas()
    return outcome(rows["lower"], rows["upper"], 0, rows["note"])


def over_folds(model, repeats, folds, test, trials, size=100):
    random, errors = np.random.default_rng(0), []
    x, y = twin_features(random, (trials, size))
    for _ in range(repeats):
        for tested in random.permutation(size).reshape(folds, -1):
            trained = np.setdiff1d(np.arange(size), tested)
            predicted = model(x[..., trained], y[:, trained], x[..., tested])
            errors.append(np.abs(predicted - y[:, tested]).mean(axis=-1))
    run, fold = np.divmod(np.arange(repeats * folds), folds)
    return {"mae": compared(np.stack(errors, axis=-1), {"run": run, "fold": fold}, test)}


def over_runs(trials, runs=5):
    """Each run draws its own rows to train on and to test on."""
    x, y = twin_features(np.random.default_rng(0), (2, trials, runs, 200))
    x = x[0]
    errors = np.abs(line(x[..., :100], y[..., :100], x[..., 100:]) - y[..., 100:]).mean(axis=-1)
    return {"mae": compared(errors, {"run": np.arange(runs)})}


SCENARIOS = [
    Scenario("A gate on 20 slices at their limit", partial(gate, 20), 95),
    Scenario("`best(confidence=0.95)`", partial(constrained, independent)),
    Scenario("`confidence`, negatives kept 1 in 5", partial(constrained, few_negatives)),
    Scenario("`confidence`, 50 days as clusters", partial(constrained, in_days)),
    Scenario("`monitor=True` for 60 days", monitored, 95),
    Scenario("Corrected t, 10 folds, lines", partial(over_folds, line, 1, 10, None)),
    Scenario("Corrected t, 10 folds, 1-NN", partial(over_folds, nearest_neighbour, 1, 10, None)),
    Scenario("Corrected t, 5 x 5 folds, 1-NN", partial(over_folds, nearest_neighbour, 5, 5, None)),
    Scenario("Plain t, 5 x 5 folds", partial(over_folds, line, 5, 5, "t"), 72),
    Scenario("Wilcoxon, 5 x 5 folds", partial(over_folds, line, 5, 5, "wilcoxon"), 68),
    Scenario("Welch, 5 runs", over_runs),
]
