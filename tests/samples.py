"""Small data for every kind of metric, and helpers for comparing reports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fastevals.metrics._catalogue import CATALOGUE, definition_of

REFERENCE = Path(__file__).with_name("reference")
R = json.loads((REFERENCE / "expected.json").read_text())
NUMBERS = ["value", "std_error", "lower", "upper"]

PARAMETRIC = [
    *("fbeta(beta=2)", "fbeta_macro(beta=0.5)", "cost(fp=1, fn=4)"),
    *("partial_auc(max_fpr=0.31)", "partial_auc(max_fpr=0.83, standardized=False)"),
    "pinball(quantile=0.8)",
]
METRICS = CATALOGUE | {name: definition_of(name) for name in PARAMETRIC}
KINDS = {
    kind: [name for name, metric in METRICS.items() if metric.reads in reads]
    for kind, reads in {
        "classes": ["classes"],
        "scores": ["scores", "probabilities"],
        "numbers": ["numbers"],
    }.items()
}
RESAMPLED = {"ks", "median_ae"}
SMOOTH = {
    kind: [n for n in names if n not in {*RESAMPLED, "max_error"}] for kind, names in KINDS.items()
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
    y = rng.normal(10, 2, rows).round(1)
    return {"y_true": y, "y_pred": (y + noise.normal(0.2, 1, rows)).round(1)}


def rows_of(keywords, rows):
    return {keyword: values[rows] for keyword, values in keywords.items()}


def numbers(report, names=NUMBERS):
    return np.column_stack([report.to_arrow()[name].to_numpy() for name in names])


def assert_alike(a, b, names=NUMBERS, rtol=1e-9):
    np.testing.assert_allclose(numbers(a, names), numbers(b, names), rtol=rtol, atol=1e-12)


def assert_same(result, expected, rtol=1e-8):
    """Every column: floats to rounding, and the rest exactly."""
    found, wanted = result.to_arrow(), expected.to_arrow()
    assert found.column_names == wanted.column_names
    for name in wanted.column_names:
        if pa.types.is_floating(wanted[name].type):
            np.testing.assert_allclose(found[name], wanted[name], rtol, 1e-10, err_msg=name)
        else:
            assert found[name].to_pylist() == wanted[name].to_pylist(), name
    assert getattr(result, "dropped", 0) == getattr(expected, "dropped", 0)
