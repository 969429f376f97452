"""Lazy frames, frames with a column for each model, and named indexes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import fastevals as fe
from tests.checks import assert_close

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=400)
OLD, NEW = (1 / (1 + np.exp(0.5 - Y - RNG.normal(size=400) * noise)) for noise in (2, 1))
ROWS = {"y": Y, "old": OLD, "new": NEW, "day": np.arange(400) // 100, "shop": np.arange(400) % 40}
ONE, TWO = {"y_true": "y", "y_score": "new"}, {"y_true": "y", "y_score": ["old", "new"]}
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def accumulated(rows):
    state = fe.Accumulator(**ONE, by="day")
    state.update(rows)
    return fe.evaluate(state)


VERBS = {
    "evaluate": lambda rows: fe.evaluate(rows, **ONE, by="day", cluster="shop"),
    "compare": lambda rows: fe.compare(rows, **TWO),
    "drift": lambda rows: fe.drift(rows, **ONE, time="day", every=1),
    "slices": lambda rows: fe.slices(rows, **ONE, by=["day"]),
    "sweep": lambda rows: fe.sweep(rows, **ONE),
    "subsample": lambda rows: fe.subsample(rows, **ONE, by="day", sizes=50, repeats=2),
    "bound first": lambda rows: fe.evaluate(fe.Predictions(rows, **ONE), by="day"),
    "accumulate": accumulated,
}


def never(_):
    raise AssertionError("A column that was not named was collected.")


def lazy():
    unused = pl.col("y").map_batches(never, pl.Int64, is_elementwise=True)
    return pl.LazyFrame(ROWS).with_columns(unused=unused)


def indexed():
    return pd.DataFrame(ROWS).set_index(["day", "shop"])


@pytest.mark.filterwarnings("error::polars.exceptions.PerformanceWarning")
@pytest.mark.parametrize("rows", [lazy, indexed])
@pytest.mark.parametrize("verb", VERBS)
def test_a_verb_gives_what_it_does_on_plain_columns(verb, rows):
    pd.testing.assert_frame_equal(VERBS[verb](rows()).to_pandas(), VERBS[verb](ROWS).to_pandas())


def test_a_query_in_no_fixed_order_is_run_once_or_refused():
    def shuffled(rows):
        return rows[RNG.permutation(len(rows))]

    query = pl.LazyFrame(ROWS).map_batches(shuffled)
    found = fe.evaluate(query, **ONE, by="day").get("roc_auc", 0)
    assert_close(found.value, roc_auc_score(Y[:100], NEW[:100]))
    with pytest.raises(fe.InputError, match=r"ran again.*collect"):
        fe.evaluate(fe.Predictions(query, **ONE), by="day")


def test_a_lazy_frames_names_are_not_patterns_and_a_wrong_one_is_named():
    rows = pl.LazyFrame({"y": Y, "other": OLD, "new": NEW}).rename({"new": "^o.*$"})
    found = fe.evaluate(rows, y_true="y", y_score="^o.*$")["roc_auc"]
    assert_close(found.value, roc_auc_score(Y, NEW))
    with pytest.raises(fe.InputError, match="Did you mean 'new'"):
        fe.evaluate(lazy(), y_true="y", y_score="neww")


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("keyword", "models", "targets"),
    [
        ("y_score", {"old": OLD, "new": NEW}, Y),
        ("y_score", {"old": OLD / 1e4, "new": NEW / 1e4}, Y),
        ("y_pred", {"old": OLD > 0.5, "new": NEW > 0.5}, Y == 1),
        ("y_pred", {"a": np.where(OLD > 0.5, "x", "y"), "b": ["x"] * 400}, np.where(Y, "x", "y")),
        ("y_pred", {"old": OLD, "new": NEW, "mean": np.full(400, 0.5)}, Y + OLD),
        ("outcome", {"won": Y, "lost": 1 - Y}, None),
    ],
)
def test_a_frames_columns_are_models(frame, keyword, models, targets):
    found = fe.evaluate(y_true=targets, **{keyword: frame(models)}).to_pandas()
    assert set(found["model"]) == set(models)
    pd.testing.assert_frame_equal(
        found, fe.evaluate(y_true=targets, **{keyword: models}).to_pandas()
    )


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("keyword", ["y_score", "y_pred"])
@pytest.mark.parametrize(
    "classes",
    [
        {"no": 1 - NEW, "yes": NEW},
        {"no": np.round(1 - NEW, 2), "yes": np.append(np.nan, NEW[1:])},
        {"no": np.full(400, 0.7), "yes": np.full(400, 0.3)},
        {"no": np.log(1 - NEW), "yes": np.log(NEW)},
        {"no": 100 - 100 * NEW, "yes": 100 * NEW},
        {"no": 0.5 - NEW, "yes": NEW - 0.5},
        {"a": NEW / 2, "b": NEW / 2, "c": 1 - NEW},
        {"no": NEW < 0.5, "yes": NEW >= 0.5},
        {"0": OLD, "1": NEW},
        {"column_0": OLD, "column_1": NEW},
    ],
)
def test_a_frame_of_classes_is_refused(frame, keyword, classes):
    with pytest.raises(fe.InputError, match=r"classes and not models.*y_proba"):
        fe.evaluate(y_true=Y, **{keyword: frame(classes)})


def test_logits_under_the_names_of_classes_are_refused():
    logits = pd.DataFrame({"ok": OLD, "fraud": NEW})
    with pytest.raises(fe.InputError, match="name of the positive class"):
        fe.evaluate(y_true=np.where(Y, "fraud", "ok"), y_score=logits, positive="fraud")


def test_a_frame_of_models_pairs_with_its_targets_or_is_refused():
    rows = pd.DataFrame(ROWS)
    with pytest.raises(fe.InputError, match="another order"):
        fe.evaluate(y_true=rows["y"], y_score=rows[["old", "new"]].sort_values("new"))
    with pytest.raises(fe.InputError, match="its own name"):
        fe.evaluate(y_true=rows["y"], y_score=rows[["new", "new"]])
    state = fe.Accumulator(metrics="brier")
    state.update(y_true=rows["y"], y_score=rows[["old", "new"]])
    assert_close(fe.evaluate(state).get("brier", model="old").value, np.mean((Y - OLD) ** 2))


def test_beside_several_labels_a_frames_columns_are_labels():
    marks, scores = np.c_[Y, 1 - Y], pd.DataFrame({"a": NEW, "b": OLD})
    for targets in (marks, pa.array(marks.tolist())):
        found = fe.evaluate(y_true=targets, y_score=scores.set_axis([0, 1], axis=1))
        assert_close(found["roc_auc_macro"].value, roc_auc_score(marks, scores))
