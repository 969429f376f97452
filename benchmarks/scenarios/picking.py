"""Picking the best model and the worst slice."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import fastevals as fe
from benchmarks.scenarios.many_looks import drawn, without
from benchmarks.scenarios.trials import Scenario, flights, outcome

_OF_SCORES = {"y_true": "late", "y_score": "p_boosted", "metrics": ["roc_auc", "log_loss", "f1"]}
_OF_NUMBERS = {"y_true": "delay", "y_pred": "delay_boosted", "metrics": ["mse", "mae"]}


@cache
def like_models(trials, models=50, size=2000):
    """Each is the boosted model with noise of its own, and each trial is a group."""
    random, late = np.random.default_rng(0), flights()["late"].astype(bool)
    scores = expit(logit(flights()["p_boosted"]) + 0.3 * random.normal(size=(models, len(late))))
    ranked = []
    for metric in ("roc_auc", "brier", "accuracy"):
        board = fe.leaderboard(y_true=late, y_score=dict(enumerate(scores)), metrics=metric)
        truth, boards = {row.model: row.value for row in board}, []
        for start in range(0, trials, 100):
            rows = drawn(random, min(100, trials - start) * size)
            keywords = {"y_true": late[rows], "y_score": dict(enumerate(scores[:, rows]))}
            trial = start + np.arange(len(rows)) // size
            boards.append(
                fe.leaderboard(**keywords, by=trial, metrics=metric, progress=False).to_pandas()
            )
        ranked.append((metric, truth, boards))
    return ranked


def winners_interval(trials):
    outcomes = {}
    for metric, truth, boards in like_models(trials):
        winners = np.concatenate(
            [board.groupby("by").head(1)[["model", "lower", "upper", "note"]] for board in boards]
        )
        models, lower, upper, notes = winners.T
        outcomes[metric] = outcome(
            lower.astype(float), upper.astype(float), np.array([truth[m] for m in models]), notes
        )
    return outcomes


def all_intervals(trials):
    outcomes = {}
    for metric, truth, boards in like_models(trials):
        table = pd.concat(boards)
        missed = ~table["model"].map(truth).between(table["lower"], table["upper"])
        outcomes[metric] = without(missed.groupby(table["by"]).any().to_numpy())
    return outcomes


def best_is_tied(trials):
    outcomes = {}
    for metric, truth, boards in like_models(trials):
        best = next(iter(truth))
        tied = np.concatenate([board["tied_for_best"][board["model"] == best] for board in boards])
        outcomes[metric] = without(~tied)
    return outcomes


def _sample(random, size, keywords):
    """Real rows, with the real columns to slice by taken from other rows."""
    rows, others = drawn(random, (2, size))
    names = [name for keyword, name in keywords.items() if keyword.startswith("y_")]
    by = {name: flights()[name][others] for name in ("carrier", "origin", "month")}
    return {name: flights()[name][rows] for name in names} | by, list(by)


def chance_slices(keywords, depth, trials, size=5000):
    random, alarms = np.random.default_rng(0), {metric: [] for metric in keywords["metrics"]}
    for _ in range(trials):
        sample, by = _sample(random, size, keywords)
        gaps = fe.slices(sample, by=by, depth=depth, progress=False, **keywords).to_arrow()
        judged = gaps["metric"].to_numpy()[gaps["verdict"].to_numpy() != "unclear"]
        for metric, raised in alarms.items():
            raised.append(metric in judged)
    return {metric: without(raised) for metric, raised in alarms.items()}


def spoilt_slice(trials, size=10_000):
    """One carrier's scores are shuffled. A miss is a trial that does not call it worse."""
    random, missed = np.random.default_rng(0), []
    for _ in range(trials):
        sample, by = _sample(random, size, _OF_SCORES)
        spoilt = sample["carrier"] == "DL"
        sample["p_boosted"][spoilt] = random.permutation(sample["p_boosted"][spoilt])
        gaps = fe.slices(sample, by=by, y_true="late", y_score="p_boosted", progress=False)
        missed.append(gaps.get("roc_auc", slice="carrier=DL").verdict != "worse")
    return {"roc_auc": without(missed)}


SCENARIOS = [
    Scenario("The winner of 50 like models: its interval", winners_interval, 95),
    Scenario("All 50 intervals at once", all_intervals),
    Scenario("The truly best of them is tied for best", best_is_tied, 95),
    Scenario("Chance slices of scores, 3 columns", partial(chance_slices, _OF_SCORES, 1), 95),
    Scenario("Chance slices of numbers, 3 columns", partial(chance_slices, _OF_NUMBERS, 1), 95),
    Scenario("Chance slices of scores, at depth 2", partial(chance_slices, _OF_SCORES, 2), 95),
    Scenario("Chance slices of numbers, at depth 2", partial(chance_slices, _OF_NUMBERS, 2), 95),
    Scenario("A spoilt carrier is called worse", spoilt_slice),
]
