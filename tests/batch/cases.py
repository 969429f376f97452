"""One table, and the settings of every kind of state over it."""

import numpy as np
import pyarrow as pa

import fastevals as fe
from tests.samples import KINDS, METRICS


def table(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    y, amount = rng.random(rows) < 0.4, rng.normal(1e6, 2, rows)
    animal = rng.choice(["cat", "dog", "emu"], rows, p=[0.5, 0.3, 0.2])
    chances = rng.dirichlet([2, 2, 2], rows)
    return pa.table(
        {
            "y": y,
            "p": (1 / (1 + np.exp(-rng.normal(size=rows) - y + 0.7))).round(2).clip(0.01, 0.99),
            "q": rng.random(rows).astype(np.float32),
            "animal": animal,
            "guess": np.where(rng.random(rows) < 0.6, animal, rng.choice(["cat", "fox"], rows)),
            **dict(zip(["cat", "dog", "emu"], chances.T.copy(), strict=True)),
            "amount": amount,
            "estimate": amount + rng.normal(0.2, 1, rows),
            "weight": rng.lognormal(size=rows) * 1e3,
            "count": rng.integers(0, 4, rows),
            "day": rng.integers(0, 40, rows),
            "site": pa.array(rng.choice(["x", "y"], rows), mask=rng.random(rows) < 0.3),
        }
    )


def streamable(kind):
    """The calibration slope, which few rows or few bins leave undefined, has tests of its own."""
    names = [name for name in KINDS[kind] if name != "calibration_slope"]
    return [name for name in names if METRICS[name].statistic.mergeable]


MODELS = {
    "scores": {"y_true": "y", "y_score": ["p", "q"], "metrics": [*streamable("scores"), "f1"]},
    "classes": {"y_true": "animal", "y_pred": "guess", "metrics": streamable("classes")},
    "numbers": {"y_true": "amount", "y_pred": "estimate", "metrics": streamable("numbers")},
    "probabilities": {
        "y_true": "animal",
        "y_proba": {name: name for name in ("emu", "cat", "dog")},
        "metrics": ["roc_auc", "log_loss", "brier", "top_k_accuracy(2)", "f1"],
    },
}
# The notes of the class "fox", which is predicted but never true.
NEVER_TRUE = ["no row is of this class", "it needs rows both of this class"]
DESIGNS = {
    "plain": {},
    "grouped": {"by": "site"},
    "weighted": {"sample_weight": "weight"},
    "counted": {"count": "count", "by": "site"},
    "clustered": {"cluster": "day"},
    "everything": {"by": "site", "cluster": "day", "sample_weight": "weight", "count": "count"},
}


def accumulated(*batches, **settings):
    total = fe.Accumulator(**settings)
    for key, batch in enumerate(batches):
        total.update(batch, key=key)
    return total


def thirds(rows):
    return [
        rows.slice(start, len(rows) // 3 + 1) for start in range(0, len(rows), len(rows) // 3 + 1)
    ]
