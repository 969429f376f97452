"""Missing values in a query's list or a long table flatter no model, and hide none."""

import numpy as np
import pytest

import fastevals as fe

RANKED = {"y_true": "grade", "y_score": "score", "query": "query", "missing": "drop"}


def reciprocal_rank(grades, scores):
    retrieved = sorted((-s, g) for g, s in zip(grades, scores, strict=True) if not np.isnan(s))
    return next((1 / rank for rank, (_, grade) in enumerate(retrieved, 1) if grade > 0), 0)


def test_unjudged_rows_keep_their_place_and_unscored_rows_were_not_retrieved():
    random = np.random.default_rng(3)
    grades, scores = random.choice([0, 2, np.nan], (30, 6)), random.random((30, 6))
    grades[:, 0], scores[:, 1:][random.random((30, 5)) < 0.4] = 0, np.nan
    rows = {"grade": grades.ravel(), "score": scores.ravel(), "query": np.arange(180) // 6}
    report = fe.evaluate(rows, **RANKED, metrics="mrr")
    assert report["mrr"].value == pytest.approx(np.mean(list(map(reciprocal_rank, grades, scores))))
    assert report.dropped == 0
    with pytest.raises(fe.InputError, match=r"'grade'.*grade of 0.*missing=\"drop\""):
        fe.evaluate(rows, **RANKED | {"missing": "error"})


@pytest.mark.parametrize(
    "gap",
    [
        {"grade": [None, None, 0, 1, 1, 0]},
        {"score": [None, None, 2, 1, 2, 1]},
        {"shop": [None, "a", "b", "b", "c", "c"]},
    ],
)
def test_a_list_that_cannot_be_scored_is_dropped_whole(gap):
    rows = {"grade": [0, 1, 0, 1, 1, 0], "score": [2, 1] * 3, "query": [*"xxyyzz"]}
    report = fe.evaluate(rows | {"shop": [*"aabbcc"]} | gap, **RANKED, cluster="shop")
    assert (report["mrr"].value, report["mrr"].n, report.dropped) == (0.75, 2, 2)


@pytest.mark.parametrize(
    "shape",
    [
        {"outcome": "score", "item": "query"},
        {"y_true": "grade", "y_score": "score", "item": "query"},
        {"y_true": "grade", "y_score": "score", "query": "query"},
    ],
)
def test_a_model_with_nothing_left_is_refused_by_name(shape):
    rows = {"system": [*"aabbcc"], "query": [1, 2] * 3, "grade": [0, 1] * 3}
    rows["score"] = [0.1, 0.9, None, None, 0.3, 0.4]
    with pytest.raises(fe.InputError, match="Every row of 'b' in model 'system'"):
        fe.evaluate(rows, **shape, model="system", missing="drop")


@pytest.mark.parametrize("names", [["Q1", "q1"], ["\u00c5", "A\u030a"], ["\ufb01t", "fit"]])
def test_queries_and_items_that_look_alike_draw_a_warning(names):
    keys = [*names, "other", "Another"]
    with pytest.warns(UserWarning, match="The queries") as caught:
        fe.evaluate(y_true=[1] * 4, y_score=[0.5] * 4, query=keys, metrics="mrr")
    assert "other" not in str(caught[0].message)
    with pytest.warns(UserWarning, match="The items"):
        fe.evaluate(outcome=[1, 0, 1, 1], item=keys)
