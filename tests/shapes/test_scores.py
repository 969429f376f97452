"""What ranks the rows: logits' margins, rounded probabilities, pairs and ordered grades."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp, softmax
from sklearn import metrics as sk

import fastevals as fe

RNG = np.random.default_rng(8)
SIZE = 300
Y = RNG.integers(0, 2, SIZE)
P = 0.3 * Y + 0.7 * RNG.random(SIZE)


def in_a_state(metrics, labels=None, **values):
    state = fe.Accumulator(metrics=metrics, labels=labels)
    for part in np.array_split(np.arange(SIZE), 3):
        state.update(**{keyword: column[part] for keyword, column in values.items()})
    return fe.evaluate(state)


SOURCES = pytest.mark.parametrize("evaluate", [fe.evaluate, in_a_state])


def margins_of(logits):
    others = [logsumexp(np.delete(logits, k, axis=1), axis=1) for k in range(logits.shape[1])]
    return logits - np.column_stack(others)


@SOURCES
@pytest.mark.parametrize("scale", [1, 40, 2000])
@pytest.mark.parametrize("classes", [2, 4])
def test_logits_rank_by_their_margin(classes, scale, evaluate):
    truth = RNG.integers(0, classes, SIZE)
    logits = scale * (RNG.normal(size=(SIZE, classes)) + np.eye(classes)[truth])
    asked = ["roc_auc", "average_precision"]
    report = evaluate(y_true=truth, y_logits=logits, labels=range(classes), metrics=asked)
    margins, shown = margins_of(logits), [1] if classes == 2 else range(classes)
    references = sk.roc_auc_score, sk.average_precision_score
    expected = [score(truth == k, margins[:, k]) for score in references for k in shown]
    assert [row.value for row in report] == pytest.approx(expected, abs=1e-12)


def test_averages_over_classes_rank_by_the_margin_too():
    truth, weights = RNG.integers(0, 3, SIZE), RNG.exponential(size=SIZE)
    logits = 90 * (RNG.normal(size=(SIZE, 3)) + np.eye(3)[truth])
    for average in ("macro", "weighted", "micro"):
        (row,) = fe.evaluate(
            y_true=truth,
            y_logits=logits,
            labels=range(3),
            sample_weight=weights,
            metrics=f"roc_auc_{average}",
        )
        expected = sk.roc_auc_score(
            np.eye(3)[truth], margins_of(logits), average=average, sample_weight=weights
        )
        assert row.value == pytest.approx(expected, abs=1e-12)


def test_thresholds_of_confident_logits_can_be_used_again():
    margin = 50 + 10 * Y + 6 * RNG.normal(size=SIZE)
    margin[:3] = -np.inf, np.inf, 0.5
    logits = np.column_stack([np.minimum(-margin, 0), np.minimum(margin, 0)])
    given = {"y_true": Y, "y_logits": logits, "labels": [0, 1]}
    curve = fe.sweep(**given)
    assert len(curve) == SIZE + 1
    assert curve.at(0.6)["recall"].value == pytest.approx(sk.recall_score(Y, expit(margin) >= 0.6))
    best = curve.best("accuracy")
    assert best.value == pytest.approx(max(((margin >= cut) == Y).mean() for cut in margin))
    again = fe.evaluate(**given, threshold=best.threshold, metrics=["accuracy", "brier"])
    assert again["accuracy"].value == pytest.approx(best.value)
    assert again["brier"].value == pytest.approx(sk.brier_score_loss(Y, expit(margin)))


def test_calibration_of_confident_logits_is_that_of_their_softmax():
    logits = 30 * RNG.normal(size=(SIZE, 2))
    of_logits, of_softmax = (
        fe.calibration(y_true=Y, labels=[0, 1], strategy="uniform", **given).to_pandas()
        for given in ({"y_logits": logits}, {"y_proba": softmax(logits, axis=1)})
    )
    pd.testing.assert_frame_equal(of_logits, of_softmax, atol=1e-9)


@SOURCES
def test_a_hair_outside_the_range_is_still_a_probability(evaluate):
    scores = P.copy()
    scores[[np.argmax(Y), np.argmin(Y)]] = 1 + 1e-6, -1e-7
    asked = ["log_loss", "accuracy"]
    expected = [sk.log_loss(Y, scores.clip(0, 1)), ((scores >= 0.5) == Y).mean()]
    for given in ({"y_score": scores}, {"y_proba": np.c_[1 - scores, scores], "labels": [0, 1]}):
        report = evaluate(y_true=Y, metrics=asked, **given)
        assert [row.value for row in report] == pytest.approx(expected)


def test_tiny_scores_around_zero_are_not_probabilities():
    with pytest.raises(fe.InputError, match="not probabilities"):
        fe.evaluate(y_true=Y, y_score=(P - 0.5) / 1e4, metrics="brier")


def test_only_bfloat16_gets_its_slack():
    exact = softmax(RNG.normal(size=(SIZE, 3)), axis=1).astype(np.float32)
    truncated = (exact.view(np.uint32) & 0xFFFF0000).view(np.float32)
    given = {"y_true": np.arange(SIZE) % 3, "labels": range(3), "metrics": "log_loss"}
    loss = -np.log(truncated[np.arange(SIZE), given["y_true"]].astype(float)).mean()
    assert fe.evaluate(y_proba=truncated, **given)["log_loss"].value == pytest.approx(loss)
    with pytest.raises(fe.InputError, match="total other than 1"):
        fe.evaluate(y_proba=exact * 0.996, **given)
    for rounded in (truncated, exact.round(2)):
        with pytest.raises(fe.InputError, match="probabilities already"):
            fe.evaluate(y_logits=rounded, **given)


def test_the_second_of_a_pair_is_read_only_if_it_ranks_the_rows():
    def area(pairs):
        table = pa.table({"y": Y, "pair": pairs.tolist()})
        return fe.evaluate(table, y_true="y", y_score="pair", metrics="roc_auc")["roc_auc"].value

    for pairs in (np.c_[1 - P, P], np.c_[-P, P], np.c_[20 - 20 * P, 20 * P]):
        assert area(pairs) == pytest.approx(sk.roc_auc_score(Y, P))
    with pytest.raises(fe.InputError, match="y_logits"):
        area(np.c_[RNG.normal(size=SIZE), P])


def test_each_label_may_have_a_pair():
    targets, scores = {"a": Y, "b": 1 - Y}, {"b": P**2, "a": P}
    pairs = {label: np.c_[1 - score, score] for label, score in scores.items()}
    report = fe.evaluate(y_true=targets, y_score=pairs, metrics="roc_auc")
    expected = {label: sk.roc_auc_score(targets[label], scores[label]) for label in targets}
    assert {row.label: row.value for row in report} == pytest.approx(expected)


def test_ordered_grades_rank_in_their_order(tmp_path):
    order, rank = ["poor", "fair", "good", "best"], (4 * P).astype(int)
    grades = pd.Categorical.from_codes(rank, order, ordered=True)
    frame = pd.DataFrame({"y": Y, "grade": grades})
    frame.to_parquet(path := tmp_path / "grades.parquet", row_group_size=7)
    sources = [
        frame,
        path,
        {"y": Y, "grade": grades},
        frame.assign(grade=pd.cut(P, [0, 0.25, 0.5, 0.75, 1])),
        pl.DataFrame({"y": Y, "grade": pl.Series(list(grades), dtype=pl.Enum(order))}),
    ]
    for source in sources:
        report = fe.evaluate(source, y_true="y", y_score="grade", metrics="roc_auc")
        assert report["roc_auc"].value == pytest.approx(sk.roc_auc_score(Y, rank))
    with pytest.raises(fe.InputError, match="text where numbers"):
        fe.evaluate(y_true=Y, y_score=grades.as_unordered())


@pytest.mark.parametrize("form", [sparse.dok_array, sparse.dok_matrix, sparse.csc_array])
def test_sparse_labels_by_group(form):
    (true, guess), group = RNG.random((2, SIZE, 4)) < 0.3, RNG.integers(0, 2, SIZE)
    report = fe.evaluate(y_true=form(true), y_pred=form(guess), by=group, metrics="f1")
    expected = [sk.f1_score(true[group == g], guess[group == g], average=None) for g in (0, 1)]
    assert [row.value for row in report] == pytest.approx(np.concatenate(expected))
