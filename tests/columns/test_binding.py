import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastevals as fe
from fastevals.summaries.rankings import summary as ranking
from tests.checks import nonempty
from tests.samples import KINDS, assert_alike, columns, rows_of

NAN = float("nan")
FRAME = {"y": [0, 1, 1], "score": [0.1, 0.6, 0.4], "name": ["a", "b", "b"]}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"y_true": [0, 1], "y_pred": [1]}, "y_pred has 1 rows but y_true has 2"),
        ({"y_true": [0, 1], "y_pred": [1, 1], "by": [1]}, "by has 1 rows"),
        ({"y_true": [], "y_pred": []}, "no rows"),
        ({"y_pred": [1]}, "y_true is needed"),
        ({"y_true": [1]}, "No predictions"),
        ({"y_true": 1, "y_pred": 1}, "must be a column"),
        ({"y_true": "y", "y_pred": "p"}, "no data was given"),
        ({"data": np.ones(3), "y_true": "y", "y_pred": "p"}, "data must be a frame"),
        ({"data": FRAME, "y_true": "y", "y_score": "Scor"}, "Did you mean 'score'"),
        ({"data": FRAME, "y_true": "y", "y_score": ["score", "score"]}, "each once"),
        ({"data": FRAME, "y_true": "y", "y_score": "name"}, "y_score 'name' has text"),
        ({"data": FRAME, "y_true": "y", "y_pred": "name"}, "Text cannot match numbers"),
        ({"data": FRAME, "y_true": "y", "y_pred": "score"}, "as y_score"),
        (
            {"data": FRAME, "y_true": "y", "y_pred": "score", "metrics": "f1"},
            "continuous values.*y_score",
        ),
        ({"data": FRAME, "y_true": "y", "y_pred": "y", "metrics": "roc_auc"}, "needs scores"),
        (
            {"data": FRAME, "y_true": "y", "y_score": "score", "metrics": "mse"},
            "needs predicted numbers",
        ),
        (
            {"data": FRAME, "y_true": "y", "y_score": "score", "metrics": "roc_acu"},
            "Did you mean 'roc_auc'",
        ),
        ({"data": FRAME, "y_true": "y", "y_pred": "y", "metrics": ["mse", "f1"]}, "separate calls"),
        ({"data": FRAME, "y_true": "name", "y_score": "score"}, "Pass positive=, one of 'a', 'b'"),
        (
            {"data": FRAME, "y_true": "name", "y_score": "score", "positive": "B"},
            "not one of the classes",
        ),
        (
            {"data": FRAME, "y_true": "name", "y_pred": "name", "labels": ["a"]},
            "not in labels.*'b' at row 1",
        ),
        (
            {"data": FRAME, "y_true": "name", "y_pred": "name", "labels": ["a", "b", "a"]},
            "each class once",
        ),
        ({"data": FRAME, "y_true": "y", "y_pred": "y", "threshold": 0.5}, "applies to scores"),
        ({"data": FRAME, "y_true": "y", "y_pred": "y", "task": "ranking"}, "classification"),
        ({"data": FRAME, "y_true": "y", "y_pred": "y", "missing": "skip"}, "drop"),
        ({"y_true": range(2000), "y_pred": range(2000)}, "2,000 distinct"),
        ({"y_true": [0, 1], "y_score": np.ones((2, 2))}, r"shape \(2, 2\)"),
        ({"y_true": [0, 1], "y_score": [[0.2, 0.8], [0.6, 0.4]]}, r"shape \(2, 2\)"),
        ({"y_true": ["a", 1], "y_pred": ["a", "a"]}, "mixes values"),
        (
            {"y_true": [0, 1], "y_score": [-2.0, 0.4], "metrics": "log_loss"},
            r"outside \[0, 1\].*-2.0 at row 0",
        ),
        ({"y_true": [0, 1], "y_score": [-2.0, 0.4], "metrics": "f1"}, "with threshold="),
        ({"y_true": [0, 1], "y_pred": [0, 1], "sample_weight": [1, -1]}, "negative.*row 1"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "sample_weight": [0, 0]}, "zero in every row"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "sample_weight": [1, np.inf]}, "infinite"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "count": [1, 0.5]}, "fractional"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "count": [1, 2**60]}, "limit"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "cluster": ["a", None]}, "cluster has missing"),
        ({"y_true": [0, None], "y_pred": [None, 1], "missing": "drop"}, "No rows are left"),
    ],
)
def test_bad_input_names_the_cause(keywords, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(**keywords)


HOLES = {
    "nan": lambda values, hole: np.where(hole, NAN, values),
    "masked": lambda values, hole: np.ma.masked_array(values, hole),
    "arrow": lambda values, hole: pa.array(values, mask=hole),
    "pandas": lambda values, hole: pd.Series(values).convert_dtypes().mask(hole),
    "polars": lambda values, hole: pl.Series(pa.array(values, mask=hole)),
}


@pytest.mark.parametrize("hole", HOLES)
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_missing_values_are_refused_by_every_metric_or_dropped(kind, side, hole):
    keywords, gone = columns(kind), np.isin(np.arange(120), [17, 90])
    keyword = list(keywords)[side]
    holed = keywords | {keyword: HOLES[hole](keywords[keyword], gone)}
    message = f"{keyword} has missing values.* 2 of 120 rows.* row 17"
    for name in KINDS[kind]:
        with pytest.raises(fe.InputError, match=message):
            fe.evaluate(**holed, metrics=name)
    with pytest.raises(fe.InputError, match=message):
        fe.Predictions(**holed)
    report = fe.evaluate(**holed, metrics=KINDS[kind], missing="drop")
    assert report.dropped == 2
    assert_alike(report, fe.evaluate(**rows_of(keywords, ~gone), metrics=KINDS[kind]))


@pytest.mark.parametrize("metric", KINDS["numbers"])
def test_an_infinite_number_is_refused_at_its_original_row(metric):
    with pytest.raises(fe.InputError, match=r"infinite.*row 2"):
        fe.evaluate(y_true=[NAN, 2, 3, 4], y_pred=[1, 2, np.inf, 3], missing="drop", metrics=metric)


def test_a_row_is_dropped_for_every_model_and_from_the_groups():
    report = fe.evaluate(
        y_true=[1.0, 2, 3],
        y_pred={"a": [1.0, NAN, 4], "b": [2.0, 9, 3]},
        by=["x", "y", "x"],
        missing="drop",
    )
    assert {(row.by, row.n) for row in report} == {("x", 2)}
    assert report.get("mae", model="b").value == 0.5


def test_text_categories_are_matched_by_value_and_unused_ones_ignored():
    true = pd.Categorical(list("abcab"), categories=list("abcz"))
    predicted = pl.Series(list("abcac"), dtype=pl.Enum(list("cab")))
    cells = fe.confusion(y_true=true, y_pred=predicted)
    assert (cells.labels, cells.matrix.tolist()) == (
        ["a", "b", "c"],
        [[2, 0, 0], [0, 1, 1], [0, 0, 1]],
    )


@pytest.mark.parametrize(
    ("keywords", "task", "names"),
    [
        ({"y_true": [1, 2, 4], "y_pred": [1.0, 2, 3]}, "regression", "mse rmse mae r2"),
        (
            {"y_true": [0, 1], "y_pred": [0, 0]},
            "classification",
            "accuracy balanced_accuracy precision recall f1 mcc",
        ),
        ({"y_true": [0, 1], "y_pred": [0, 0], "metrics": "mae"}, "regression", "mae"),
        (
            {"y_true": [0, 1], "y_pred": [0.2, 0], "task": "regression"},
            "regression",
            "mse rmse mae r2",
        ),
        (
            {"y_true": [0, 1], "y_score": [0.2, 0]},
            "classification",
            "roc_auc average_precision log_loss brier",
        ),
        ({"y_true": [0, 1], "y_score": [2.0, 0]}, "classification", "roc_auc average_precision"),
    ],
)
def test_the_task_and_its_default_metrics(keywords, task, names):
    report = fe.evaluate(**keywords)
    assert (report.task, [row.metric for row in report]) == (task, names.split())


@pytest.mark.parametrize(
    ("scores", "threshold", "predicted"),
    [
        ([0.4, 0.5, 0.6], None, 2),
        (np.float32([0.6, 0.7, 0.8]), 0.7, 1),  # float32's 0.7 is a little less than 0.7
        (2**60 + np.arange(3), 2**60 + 1, 2),
        ([1, 2, 3], 1.5, 2),
        ([1, 2, 3], -np.inf, 3),
    ],
)
def test_thresholds_compare_exactly(scores, threshold, predicted):
    assert (
        fe.confusion(y_true=[1, 1, 1], y_score=scores, threshold=threshold).matrix[1, 1]
        == predicted
    )


def test_a_positive_class_among_several_stands_against_the_rest():
    rows = fe.Predictions(
        y_true=list("abcc"), y_pred=list("accb"), y_score=[1, 3, 4, 2], positive="c"
    )
    report = fe.evaluate(rows)
    assert (report["roc_auc"].value, report["accuracy"].value) == (0.75, 0.5)
    assert (report["precision"].value, report["precision"].label) == (0.5, "c")


def test_bound_predictions_are_sorted_once(monkeypatch):
    sorts, sort = [], ranking.order_descending
    monkeypatch.setattr(ranking, "order_descending", lambda *a: sorts.append(1) or sort(*a))
    rows = fe.Predictions(FRAME, y_true="y", y_score="score")
    fe.evaluate(rows)
    fe.evaluate(rows, metrics=["ks", "roc_auc"], interval="bootstrap")
    assert (len(sorts), len(rows), rows.models) == (1, 3, ["score"])
    with pytest.raises(fe.InputError, match="the data is a Predictions"):
        fe.evaluate(rows, cluster="name")
    with pytest.raises(TypeError, match="y_score"):
        fe.evaluate(y_true=[1], y_scores=[1])


def test_bound_predictions_serve_new_metrics_of_the_same_summary():
    rows = fe.Predictions(**columns("numbers"))
    for name in ("mae", "r2", "pearson", "mae"):
        assert_alike(
            fe.evaluate(rows, metrics=name), fe.evaluate(**columns("numbers"), metrics=name)
        )


def test_groups_of_several_columns_with_nulls_clashes_and_a_lone_row():
    frame = {
        "y": [1.0, 2, 3, 4, 5],
        "p": [2.0, 4, 3, 7, 9],
        "model": ["b", "b", None, None, "a"],
        "k": [1.0, 1, NAN, NAN, 2],
    }
    report = fe.evaluate(frame, y_true="y", y_pred="p", by=["model", "k"], metrics="mae")
    assert [(row.by_model, row.k, row.value) for row in report] == [
        ("a", 2, 4),
        ("b", 1, 1.5),
        (None, None, 1.5),
    ]
    assert "too few rows" in report.get("mae", ("a", 2)).note
    assert report.get("mae", {"model": None}).std_error == pytest.approx(1.5)


def test_few_clusters_are_noted_and_one_has_no_interval():
    for interval in ("analytic", "bootstrap"):
        keywords = columns("scores") | {"interval": interval}
        assert all(
            "only 8 clusters" in row.note
            for row in nonempty(fe.evaluate(**keywords, cluster=np.arange(120) % 8))
        )
        for row in nonempty(fe.evaluate(**keywords, cluster=np.zeros(120), threshold=0.5)):
            assert np.isnan(row.lower)
            assert "one cluster" in row.note


@pytest.mark.parametrize("rows", [4, 20_000])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view(), "category"])
def test_null_text_is_missing_and_not_the_empty_label(kind, rows):
    values = ["a", "", None, "a"] * (rows // 4)
    text = pl.Series(values, dtype=pl.Categorical) if kind == "category" else pa.array(values, kind)
    with pytest.raises(fe.InputError, match=r"missing.*row 2"):
        fe.evaluate(y_true=text, y_pred=["a"] * rows)
    report = fe.evaluate(y_true=[1] * rows, y_pred=[1] * rows, by=text, metrics="accuracy")
    assert [(row.by, row.n * 4 / rows) for row in report] == [("", 1), ("a", 2), (None, 1)]


HALVES = np.arange(120) // 60


@pytest.mark.parametrize(
    "key",
    [
        pd.Series(pd.qcut(np.arange(120), 2)),
        pd.Series(pd.period_range("2013-01", periods=2, freq="M")[HALVES]),
        pd.Series(pd.date_range("2013", periods=2, tz="Asia/Tokyo")[HALVES]),
        pa.array([bytes([half] * 16) for half in HALVES], pa.uuid()),
        pl.Series([bytes([half]) for half in HALVES]),
        HALVES.astype("M8[M]"),
        HALVES.astype("M8[h]"),
    ],
    ids=["bins", "periods", "zoned", "uuid", "binary", "months", "hours"],
)
def test_any_kind_of_key_makes_groups_and_clusters(key):
    for keyword in ("by", "cluster"):
        assert_alike(
            *(fe.evaluate(**columns("numbers"), **{keyword: column}) for column in (key, HALVES))
        )


def test_clusters_may_take_several_columns():
    frame = columns("numbers") | {"a": np.arange(120) % 5, "b": np.arange(120) % 8}
    names = {"y_true": "y_true", "y_pred": "y_pred"}
    assert_alike(
        *(fe.evaluate(frame, **names, cluster=c) for c in (["a", "b"], np.arange(120) % 40))
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"y_true": [2**60, 1], "y_pred": [2**60 + 1, 1], "metrics": "mae"}, "past 2..53"),
        ({"y_true": pl.Series([0, 1], dtype=pl.Int128), "y_pred": [0, 1]}, "cannot be read"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "positive": np.array([0, 1])}, "one class"),
        ({"y_true": [0, 1], "y_score": [0, 1], "threshold": 10**400}, "threshold"),
    ],
)
def test_odd_input_is_refused(keywords, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(**keywords)


@pytest.mark.parametrize("twin", ["CAFÉ AU LAIT", "cafe\u0301 au lait", "café\u00a0au lait"])
def test_groups_that_look_alike_draw_a_warning(twin):
    with pytest.warns(UserWarning, match="groups .* counted apart"):
        report = fe.evaluate(y_true=[0, 1], y_pred=[0, 1], by=["café au lait", twin], metrics="f1")
    assert len(report) == 2
