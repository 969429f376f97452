"""Dask and Spark give the numbers that the rows give in memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fastevals as fe
from tests.samples import assert_alike

pytestmark = pytest.mark.slow


def generated(rows):
    """Nearly every score is distinct, and the clusters differ in how well they are predicted."""
    rng = np.random.default_rng(0)
    user = rng.integers(0, rows // 5, rows)
    y, skill = rng.random(rows) < 0.3, rng.gamma(2, 0.6, rows // 5)[user]
    a, b = 1 / (1 + np.exp(1 - rng.normal(size=(2, rows)) - [[1], [0.9]] * (skill * y)))
    kind, amount = rng.integers(0, 3, rows), rng.normal(100, 20, rows)
    odds = rng.random((3, rows)) + 0.5 * (kind == np.arange(3)[:, None])
    return pa.table(
        {
            "row": np.arange(rows),
            "y": y,
            "a": a,
            "b": b,
            "gappy": pa.array(a, mask=rng.random(rows) < 0.1),
            "user": user,
            "site": rng.choice(["north", "south", "west"], rows),
            "w": rng.exponential(size=rows),
            "n": rng.integers(0, 4, rows),
            "kind": kind,
            **{f"p{label}": column for label, column in enumerate(odds / odds.sum(axis=0))},
            "amount": amount,
            "guess": amount + rng.normal(size=rows) * skill,
        }
    )


ROWS = generated(150_000)
SCORES = {"y_true": "y", "y_score": "a"}
CASES = {
    "models by group": SCORES | {"y_score": ["a", "b"], "by": "site"},
    "weights and clusters": SCORES | {"sample_weight": "w", "cluster": "user", "by": "site"},
    "counts and missing": SCORES | {"y_score": "gappy", "count": "n", "missing": "drop"},
    "probabilities": {"y_true": "kind", "y_proba": {0: "p0", 1: "p1", 2: "p2"}},
    "regression": {
        "y_true": "amount",
        "y_pred": "guess",
        "metrics": ["rmse", "mae", "r2"],
        "cluster": "user",
    },
}


@pytest.fixture
def frame(engine, tmp_path):
    return engine.read(ROWS, 3, tmp_path)


def assert_as_in_memory(report, rows, keywords):
    expected = fe.evaluate(rows, **keywords)
    assert_alike(report, expected, ["value", "std_error"])
    assert report.to_arrow()["n"] == expected.to_arrow()["n"]
    assert report.dropped == expected.dropped


@pytest.mark.parametrize("keywords", CASES.values(), ids=CASES)
def test_values_and_errors(engine, frame, keywords):
    assert_as_in_memory(engine.adapter.evaluate(frame, **keywords), ROWS, keywords)


def test_partitions_without_rows_or_with_one_class(engine, frame):
    some = engine.where(frame, "row >= 100000 or (row >= 50000 and a > 0.5 and y)")
    row = pc.field("row")
    kept = ROWS.filter((row >= 100_000) | (row >= 50_000) & (pc.field("a") > 0.5) & pc.field("y"))
    assert_as_in_memory(engine.adapter.evaluate(some, **SCORES), kept, SCORES)


def test_a_users_metric_beside_a_ranking(engine, frame):
    cubed = fe.metrics.mean_of("cubed", lambda y, p: abs(y - p) ** 3, direction="lower")
    keywords = SCORES | {"metrics": [cubed, "roc_auc"]}
    assert_as_in_memory(engine.adapter.evaluate(frame, **keywords), ROWS, keywords)


def test_a_frame_without_rows_is_refused(engine, frame):
    with pytest.raises(fe.InputError, match="no rows"):
        engine.adapter.evaluate(engine.where(frame, "row < 0"), **SCORES)


def test_a_frame_that_changes_between_passes_is_refused(engine, frame):
    with pytest.raises(fe.InputError, match="changed"):
        engine.adapter.evaluate(engine.with_random(frame, "a"), **SCORES)


def test_a_metric_that_needs_the_rows_is_refused(engine, frame):
    with pytest.raises(fe.InputError, match=r"spearman.*rows"):
        engine.adapter.evaluate(frame, y_true="amount", y_pred="guess", metrics="spearman")


def test_a_bad_row_is_named_by_its_partition(engine):
    table = pa.table({"y": [0, 1] * 3, "a": [0.1, 0.9, 0.2, None, 0.3, 7.0]})
    with pytest.raises(fe.InputError, match=r"in partition 1, first 7.0 at row 2 "):
        engine.adapter.evaluate(
            engine.frame(table, 2), metrics="log_loss", missing="drop", **SCORES
        )
