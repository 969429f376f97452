"""Few rows where it matters."""

from functools import cache, partial
from operator import itemgetter

import numpy as np

import fastevals as fe
from benchmarks.scenarios.trials import Scenario, flights, outcome, outcomes, taken
from benchmarks.scenarios.unequal import BY_RANK

SCORES = {"y_true": "late", "y_score": "p_boosted"}
POINTS = {
    "roc": ("fpr", "tpr", [0.01, 0.1, 0.5, 0.9]),
    "pr": ("recall", "precision", [0.05, 0.2, 0.5, 0.95]),
}
MACRO = ["f1_macro", "precision_macro", "recall_macro", "f1_weighted"]


def trial_of(rows):
    """`rows` is trials by rows."""
    return np.arange(len(rows)).repeat(rows.shape[1])


def fewer(trials):
    """For scenarios whose trials are slow."""
    return max(trials // 4, 100)


def drawn(chance, trials, size):
    return np.random.default_rng(0).choice(len(chance), (trials, size), p=chance / chance.sum())


# Each of these gives the trials' rows, their design, and the flights' weights in the population.
def any_rows(size, trials):
    return drawn(np.ones(len(flights()["day"])), trials, size), {}, None


def rare_positives(size, trials):
    late = flights()["late"].astype(bool)
    chance = np.where(late, 0.025 / late.mean(), 0.975 / (1 - late.mean()))
    return drawn(chance, trials, size), {}, chance


def few_negatives(trials):
    chance = np.where(flights()["late"], 1, 1 / 50)
    rows = drawn(chance, trials, 1000)
    return rows, {"sample_weight": 1 / chance[rows.ravel()]}, None


def unequal_days(trials):
    random, day_sizes = np.random.default_rng(0), np.bincount(flights()["day"])
    cluster = np.arange(len(BY_RANK)).repeat(BY_RANK)
    day = random.integers(len(day_sizes), size=(trials, len(BY_RANK)))[:, cluster]
    rows = (np.cumsum(day_sizes) - day_sizes)[day] + random.integers(day_sizes[day])
    return rows, {"cluster": np.tile(cluster, trials)}, 1 / day_sizes[flights()["day"]]


def true_curve(kind, weight, at):
    points = fe.sweep(flights(), **SCORES, sample_weight=weight, progress=False).to_arrow()
    x, y = ("fpr", "tpr") if kind == "roc" else ("tpr", "precision")
    return np.interp(at, points[x].to_numpy()[1:], points[y].to_numpy()[1:])


def bands(sampling, trials):
    (rows, design, weight), results = sampling(fewer(trials)), {}
    sweep = fe.sweep(taken(rows.ravel()), **SCORES, **design, by=trial_of(rows), progress=False)
    for kind, (x, y, grid) in POINTS.items():
        table = sweep.bands(kind, interval=fe.Bootstrap(128)).to_pandas()
        for at, truth in zip(grid, true_curve(kind, weight, grid), strict=True):
            point = table[np.isclose(table[x], at)]
            no_notes = [""] * len(point)
            results[f"{y} at {x} {at}"] = outcome(point["lower"], point["upper"], truth, no_notes)
    return results


def judged(population, rows, keywords, weight=None, **design):
    whole = fe.evaluate(population, **keywords, sample_weight=weight, interval=None)
    sample = {name: column[rows.ravel()] for name, column in population.items()}
    result = fe.evaluate(sample, **keywords, **design, by=trial_of(rows), progress=False)
    return outcomes(result, {estimate.metric: estimate.value for estimate in whole})


def of_scores(metrics, sampling, trials, scores=np.positive):
    rows, design, weight = sampling(trials)
    population = {"late": flights()["late"], "p_boosted": scores(flights()["p_boosted"])}
    return judged(population, rows, SCORES | {"metrics": metrics}, weight, **design)


@cache
def long_tail(classes):
    """Rarer classes are recalled less often, and mistakes favour the common ones."""
    random, chance = np.random.default_rng(1), np.arange(1, classes + 1) ** -1.2
    truth, mistake = random.choice(classes, (2, 1_000_000), p=chance / chance.sum())
    right = random.random(len(truth)) < np.linspace(0.85, 0.45, classes)[truth]
    return {"truth": truth, "prediction": np.where(right, truth, mistake)}


def macro_averages(classes, size, trials):
    rows = np.random.default_rng(0).integers(1_000_000, size=(fewer(trials), size))
    keywords = {"y_true": "truth", "y_pred": "prediction", "metrics": MACRO}
    return judged(long_tail(classes), rows, keywords)


def sizes(keywords, trials):
    rows, _, _ = any_rows(1000, trials)
    needed = partial(fe.sample_size, **keywords, margin=0.001, progress=False)
    truths = needed(flights()).to_pandas().set_index("metric")["rows"]
    table = needed(taken(rows.ravel()), by=trial_of(rows)).to_pandas()
    return {
        metric: outcome(each["rows_lower"], each["rows_upper"], truths[metric], each["note"])
        for metric, each in table.groupby("metric", sort=False)
    }


def compared(metrics, size, rival, trials):
    """`rival` makes the second model's scores from the flights."""
    population = {name: flights()[name] for name in SCORES.values()} | {"rival": rival(flights())}
    keywords = {"y_true": "late", "y_score": ["p_boosted", "rival"], "metrics": metrics}
    truths = {each.metric: each.value for each in fe.compare(population, **keywords, interval=None)}
    rows, _, _ = any_rows(size, trials)
    sample = {name: column[rows.ravel()] for name, column in population.items()}
    return outcomes(fe.compare(sample, **keywords, by=trial_of(rows), progress=False), truths)


def nudged(columns):
    return columns["p_boosted"] * 0.95


def partly_shuffled(share, columns):
    random, scores = np.random.default_rng(1), columns["p_boosted"]
    return np.where(random.random(len(scores)) < share, random.permutation(scores), scores)


def some_zeros(probability):
    return np.where(probability < np.quantile(probability, 0.04), 0, probability)


precision = partial(of_scores, ["average_precision"])
DELAYS = {"y_true": "delay", "y_pred": "delay_boosted", "metrics": ["mse", "mae"]}
SHARES = SCORES | {"metrics": ["roc_auc", "brier", "accuracy"]}
PAIRED = SHARES | {"y_score": ["p_logistic", "p_boosted"], "baseline": "p_logistic"}
DECISIONS = ["precision", "f1", "mcc"]
logistic = itemgetter("p_logistic")
SCENARIOS = [
    Scenario("Bands, n = 1,000", partial(bands, partial(any_rows, 1000)), ordinary=True),
    Scenario("Bands, 2.5% positives, n = 1,000", partial(bands, partial(rare_positives, 1000))),
    Scenario("Bands, 50 days with sizes 1/rank", partial(bands, unequal_days)),
    Scenario("Bands, negatives kept 1 in 50", partial(bands, few_negatives)),
    Scenario(
        "Scores of independent rows, n = 500",
        partial(of_scores, ["average_precision", "log_loss"], partial(any_rows, 500)),
        ordinary=True,
    ),
    Scenario("2.5% positives, n = 500", partial(precision, partial(rare_positives, 500))),
    Scenario("Precision with negatives kept 1 in 50", partial(precision, few_negatives)),
    Scenario("5 classes, n = 500", partial(macro_averages, 5, 500), ordinary=True),
    Scenario("100 classes of sizes 1/rank^1.2, n = 6,000", partial(macro_averages, 100, 6000)),
    Scenario("300 classes of sizes 1/rank^1.2, n = 18,000", partial(macro_averages, 300, 18000)),
    Scenario(
        "4% of probabilities are 0, n = 500",
        partial(of_scores, ["log_loss"], partial(any_rows, 500), scores=some_zeros),
    ),
    Scenario(
        "`compare`, n = 2,000",
        partial(compared, [*DECISIONS, "roc_auc"], 2000, logistic),
        ordinary=True,
    ),
    Scenario(
        "`compare` AUC, n = 200", partial(compared, ["roc_auc"], 200, logistic), ordinary=True
    ),
    Scenario("`compare`, n = 200", partial(compared, DECISIONS, 200, logistic)),
    Scenario("`compare` with scores 5% lower, n = 200", partial(compared, DECISIONS, 200, nudged)),
    Scenario(
        "`compare`, 1% of scores differ, n = 1,000",
        partial(compared, ["roc_auc"], 1000, partial(partly_shuffled, 0.01)),
    ),
    Scenario(
        "`compare`, 5% of scores differ, n = 1,000",
        partial(compared, ["roc_auc"], 1000, partial(partly_shuffled, 0.05)),
    ),
    Scenario("`sample_size` for scores, pilot of 1,000", partial(sizes, SHARES)),
    Scenario("`sample_size` against a baseline", partial(sizes, PAIRED)),
    Scenario("`sample_size` for delays, pilot of 1,000", partial(sizes, DELAYS)),
]
