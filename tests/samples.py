"""Small data for every kind of metric, and helpers for comparing reports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fastevals.binding import inputs
from fastevals.metrics._catalogue import CATALOGUE
from fastevals.metrics._lookup import definition_of
from tests.checks import assert_close

REFERENCE = Path(__file__).with_name("reference")
R = json.loads((REFERENCE / "expected.json").read_text())
INTERVAL = ["std_error", "lower", "upper"]
NUMBERS = ["value", *INTERVAL]

# Their variance rests on a slope that is smoothed, so no numerical derivative matches it.
AT_A_CUT = ["recall_at_fpr(rate=0.23)", "precision_top(share=0.23)"]
AT_A_CUT += ["recall_top(share=0.31)", "lift(share=0.31)"]
PARAMETRIC = [
    *("fbeta(beta=2)", "fbeta_macro(beta=0.5)", "cost(fp=1, fn=4)"),
    *("partial_auc(max_fpr=0.31)", "partial_auc(max_fpr=0.83, standardized=False)"),
    *("pinball(quantile=0.8)", "top_k_accuracy(k=2)", "ece(bins=4)"),
    "tweedie_deviance(power=1.5)",
    *AT_A_CUT,
]
# Those of one target a row. `tests/shapes` has the others.
METRICS = {
    name: metric
    for name, metric in CATALOGUE.items()
    if metric.statistic.reads not in (inputs.OUTCOMES, inputs.RANKED_LISTS)
    and not metric.of_all_labels
} | {name: definition_of(name) for name in PARAMETRIC}
KINDS = {
    kind: [name for name, metric in METRICS.items() if metric.statistic.reads in reads]
    for kind, reads in {
        "classes": [inputs.CLASSES],
        "scores": [inputs.SCORES, inputs.PROBABILITIES],
        "numbers": [inputs.NUMBERS],
    }.items()
}
# With `y_proba`, which serves the metrics of scores and of classes too.
_NOT_OF_CLASSES = {*KINDS["numbers"], "calibration_slope", "observed_to_expected"}
EVERY_KIND = KINDS | {"probabilities": [name for name in METRICS if name not in _NOT_OF_CLASSES]}
ORDER_STATISTICS = {"ks", "median_ae"}
SMOOTH = {
    kind: [name for name in names if name not in {*ORDER_STATISTICS, "max_error"}]
    for kind, names in EVERY_KIND.items()
}
# Those whose closed form and bootstrap agree closely already on a thousand rows.
STEADY = {
    kind: [name for name in names if name not in (*AT_A_CUT, "ece(bins=4)")]
    for kind, names in SMOOTH.items()
}


def reference(name):
    return pd.read_csv(REFERENCE / f"{name}.csv")


def columns(kind, rows=120, seed=0, noise_seed=None):
    """Targets and predictions with ties, as keywords."""
    rng = np.random.default_rng(seed)
    noise = np.random.default_rng([seed, noise_seed or 0, 1])
    if kind == "classes":
        y = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
        return {
            "y_true": y,
            "y_pred": np.where(noise.random(rows) < 0.6, y, noise.integers(0, 3, rows)),
        }
    if kind == "scores":
        y = (rng.random(rows) < 0.4).astype(int)
        score = 1 / (1 + np.exp(-noise.normal(size=rows) - y + 0.7))
        return {"y_true": y, "y_score": score.round(2).clip(0.01, 0.99)}
    if kind == "probabilities":
        y = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
        odds = noise.integers(1, 9, (3, rows)) + 2 * (y == np.arange(3)[:, None])
        return {"y_true": y, "y_proba": dict(enumerate(odds / odds.sum(axis=0)))}
    y = rng.normal(10, 2, rows).round(1).clip(0.1)
    return {"y_true": y, "y_pred": (y + noise.normal(0.2, 1, rows)).round(1).clip(0.1)}


def each_column(change, keywords):
    """The keywords with `change` applied to every column, those in a `y_proba` included."""
    return {
        keyword: each_column(change, values) if isinstance(values, dict) else change(values)
        for keyword, values in keywords.items()
    }


def rows_of(keywords, rows):
    return each_column(lambda values: values[rows], keywords)


def numbers(report, names=NUMBERS):
    return np.column_stack([report.to_arrow()[name].to_numpy() for name in names])


def may_be_undefined(result, names=NUMBERS, undefined=()):
    """Where NaN is expected, by row and column.

    That is in intervals that were not asked for, in those of `max_error`, and in what
    `undefined` names: columns, or reasons that a row's note gives.
    """
    rows = result.to_arrow().to_pylist()

    def expected(row, column):
        no_interval = row.get("metric") == "max_error" or np.isnan(row.get("level", 0))
        named = any(name == column or name in row.get("note", "") for name in undefined)
        return named or (no_interval and column in (*INTERVAL, "level"))

    return np.array([[expected(row, column) for column in names] for row in rows])


def assert_alike(a, b, names=NUMBERS, rtol=1e-9, undefined=()):
    allowed = may_be_undefined(b, names, undefined)
    assert_close(numbers(a, names), numbers(b, names), rtol, 1e-12, undefined=allowed)


def assert_same(result, expected, rtol=1e-8, undefined=()):
    """Every column: floats to rounding, and the rest exactly."""
    actual, wanted = result.to_arrow(), expected.to_arrow()
    assert actual.column_names == wanted.column_names
    allowed = may_be_undefined(expected, wanted.column_names, undefined)
    for name, nan_allowed in zip(wanted.column_names, allowed.T, strict=True):
        if pa.types.is_floating(wanted[name].type):
            assert actual[name].is_null().equals(wanted[name].is_null()), name
            floats = (table[name].fill_null(0) for table in (actual, wanted))
            assert_close(*floats, rtol, 1e-10, undefined=nan_allowed, err_msg=name)
        else:
            assert actual[name].to_pylist() == wanted[name].to_pylist(), name
    assert getattr(result, "dropped", 0) == getattr(expected, "dropped", 0)
