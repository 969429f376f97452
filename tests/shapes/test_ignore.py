"""Ignored targets give what the data would without them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics as sk

import fastevals as fe

RNG = np.random.default_rng(5)
SIZE = 240
TRUTH = RNG.integers(0, 2, SIZE)
IS_PADDING = RNG.random(SIZE) < 0.3
ROWS = pd.DataFrame(
    {
        "y": np.where(IS_PADDING, -100, TRUTH),
        "old": np.where(IS_PADDING, np.nan, 0.2 * TRUTH + 0.8 * RNG.random(SIZE)),
        "new": 0.4 * TRUTH + 0.6 * RNG.random(SIZE),
        "site": RNG.integers(0, 2, SIZE),
        "day": np.datetime64("2024-01-01") + np.arange(SIZE) // 80,
    }
)
COLUMNS = {"y_true": "y", "y_score": ["old", "new"]}
VERBS = {
    "evaluate": lambda rows, **said: fe.evaluate(rows, by="site", **said),
    "compare": fe.compare,
    "sweep": fe.sweep,
    "confusion": fe.confusion,
    "slices": lambda rows, **said: fe.slices(rows, by="site", **said),
    "shift": lambda rows, **said: fe.drift(rows, time="day", every="day", **said).shift,
}


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
def test_verbs_leave_the_rows_out(verb):
    expected = verb(ROWS[~IS_PADDING], **COLUMNS).to_pandas()
    assert len(expected)
    pd.testing.assert_frame_equal(verb(ROWS, ignore=-100, **COLUMNS).to_pandas(), expected)


def test_a_state_counts_them_and_is_stored_with_them(tmp_path):
    state = fe.Accumulator(ignore=[-100, 255], metrics="roc_auc")
    for start in range(0, SIZE, 4):
        state.update(y_true=ROWS.y.values[start:][:4], y_score=ROWS.new.values[start:][:4])
    assert (state.dropped, state.rows) == (IS_PADDING.sum(), (~IS_PADDING).sum())
    state.save(tmp_path / "state.arrow")
    state = fe.Accumulator.load(tmp_path / "state.arrow")
    state.update(y_true=[255], y_score=[0.5])
    report = fe.evaluate(state)
    assert report.dropped == IS_PADDING.sum() + 1
    expected = sk.roc_auc_score(TRUTH[~IS_PADDING], ROWS.new[~IS_PADDING])
    assert report["roc_auc"].value == pytest.approx(expected)


def test_the_command_takes_negative_numbers(tmp_path, capsys):
    from fastevals.cli import main

    ROWS.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = ["--ignore", "-100", "--ignore", "7", "--y-true", "y", "--y-score", "old"]
    assert main(["evaluate", str(path), *flags]) == 0
    assert f"{IS_PADDING.sum()} dropped" in capsys.readouterr().out


def test_text_numbers_queries_and_long_tables():
    tags = fe.evaluate(y_true=["a", "<pad>", "b"], y_pred=["a", "a", "a"], ignore="<pad>")
    assert (tags["accuracy"].value, tags.dropped) == (0.5, 1)
    assert fe.evaluate(y_true=[1, -999, 3], y_pred=[2.0, 0, 5], ignore=-999)["mae"].value == 1.5
    ranked = {"y_true": [0, -1, 1], "y_score": [3, 2, 1], "query": [7, 7, 7]}
    assert fe.evaluate(**ranked, ignore=-1)["mrr"].value == 0.5
    long = {"model": list("aabb"), "item": [1, 2, 1, 2], "y_pred": [1, None, 0, 0]}
    report = fe.evaluate(y_true=[1, -1, 1, -1], **long, ignore=-1, metrics="accuracy")
    assert ([row.value for row in report], report.dropped) == ([1, 0], 2)


@pytest.mark.parametrize("ignore", [np.nan, [None], [[1]]])
def test_what_cannot_be_a_target_is_refused(ignore):
    with pytest.raises(fe.InputError, match="ignore takes"):
        fe.evaluate(y_true=[0, 1], y_pred=[0, 1], ignore=ignore)


@pytest.mark.parametrize("in_a_state", [False, True])
def test_a_prediction_of_it_is_wrong_but_makes_no_class(in_a_state):
    truth, logits = RNG.integers(0, 4, 200), RNG.normal(size=(200, 4))
    options = {"labels": range(4), "ignore": 1}
    asked = ["accuracy", "f1", "f1_macro", "precision_micro", "roc_auc"]
    if in_a_state:
        state = fe.Accumulator(metrics=asked, **options)
        state.update(y_true=truth, y_logits=logits)
        report = fe.evaluate(state)
    else:
        report = fe.evaluate(y_true=truth, y_logits=logits, metrics=asked, **options)
    true, guess, real = truth[truth != 1], logits[truth != 1].argmax(axis=1), [0, 2, 3]
    assert [row.label for row in report if row.metric in ("f1", "roc_auc")] == 2 * real
    by_class = sk.f1_score(true, guess, labels=real, average=None)
    assert [row.value for row in report if row.metric == "f1"] == pytest.approx(by_class)
    assert report["f1_macro"].value == pytest.approx(by_class.mean())
    assert report["accuracy"].value == pytest.approx((true == guess).mean())
    pooled = sk.precision_score(true, guess, labels=real, average="micro")
    assert report["precision_micro"].value == pytest.approx(pooled)


MARKS = RNG.integers(0, 2, (SIZE, 3))
SCORES = 0.3 * MARKS + 0.7 * RNG.random((SIZE, 3))
MASK = RNG.random((SIZE, 3)) < 0.3
MASKED = {"y_true": np.where(MASK, -1, MARKS), "y_score": np.where(MASK, np.nan, SCORES)}
OF_ONE_LABEL = {
    "f1": lambda y, p: sk.f1_score(y, p >= 0.5),
    "mcc": lambda y, p: sk.matthews_corrcoef(y, p >= 0.5),
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "log_loss": sk.log_loss,
}


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(200)], ids=["closed", "drawn"])
@pytest.mark.parametrize("name", OF_ONE_LABEL)
def test_among_several_labels_it_masks_one(name, interval):
    asked = [name, f"{name}_macro", f"{name}_weighted", f"{name}_micro"]
    report = fe.evaluate(**MASKED, ignore=-1, metrics=asked, interval=interval)
    reference, heeded = OF_ONE_LABEL[name], ~MASK
    by_label = [reference(MARKS[heeded[:, k], k], SCORES[heeded[:, k], k]) for k in range(3)]
    weighted = np.average(by_label, weights=(MARKS * heeded).sum(axis=0))
    expected = [*by_label, np.mean(by_label), weighted, reference(MARKS[heeded], SCORES[heeded])]
    assert [row.value for row in report] == pytest.approx(expected)
    assert all(row.lower < row.value < row.upper for row in report)
    assert report.dropped == MASK.all(axis=1).sum() > 0


@pytest.mark.parametrize("name", ["recall", "roc_auc", "brier"])
def test_a_masked_label_has_the_interval_of_its_own_rows(name):
    heeded, site = ~MASK[:, 1], ROWS.site.values
    report = fe.evaluate(**MASKED, ignore=-1, metrics=name, by=site)
    alone = fe.evaluate(
        y_true=MARKS[heeded, 1], y_score=SCORES[heeded, 1], metrics=name, by=site[heeded]
    )
    found = [(row.lower, row.upper) for row in report if row.label == 1]
    assert np.array(found) == pytest.approx(np.array([(r.lower, r.upper) for r in alone]), abs=4e-3)


def test_masks_of_sparse_labels_and_of_numbers():
    targets, guess = sparse.csr_array(MASKED["y_true"]), SCORES >= 0.5
    report = fe.evaluate(
        y_true=targets, y_pred=guess, ignore=-1, metrics=["hamming_loss", "subset_accuracy"]
    )
    wrong = (guess != MARKS) & ~MASK
    assert report["hamming_loss"].value == pytest.approx(wrong.sum() / (~MASK).sum())
    right = ~wrong.any(axis=1)[~MASK.all(axis=1)]
    assert report["subset_accuracy"].value == pytest.approx(right.mean())
    true = 5 + SCORES
    report = fe.evaluate(
        y_true=np.where(MASK, -999, true), y_pred=5.0 + MARKS, ignore=-999, metrics="r2"
    )
    expected = [sk.r2_score(true[~MASK[:, k], k], 5 + MARKS[~MASK[:, k], k]) for k in range(3)]
    assert [row.value for row in report] == pytest.approx(expected)


def test_a_function_never_sees_a_masked_label():
    middle = fe.metrics.from_function("middle", lambda y, p: np.median(p))
    report = fe.evaluate(**MASKED, ignore=-1, metrics=middle, interval=None)
    assert [row.value for row in report] == pytest.approx(np.nanmedian(MASKED["y_score"], axis=0))


def test_the_shift_of_a_label_is_that_of_its_own_rows():
    heeded, days = ~MASK[:, 1], ROWS.day.values
    shift = fe.drift(**MASKED, ignore=-1, time=days, every="day").shift.to_pandas()
    alone = fe.drift(y_score=SCORES[heeded, 1], time=days[heeded], every="day").shift.to_pandas()
    assert list(shift.value[shift.label == 1]) == pytest.approx(list(alone.value))


def test_an_ignored_prediction_has_a_column_in_the_matrix_but_no_counts_of_its_own():
    cells = fe.confusion(y_true=[0, 1, 2, 2], y_pred=[1, 0, 2, 1], ignore=0)
    assert cells.matrix.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 1]]
    assert cells.per_class.to_arrow()["label"].to_pylist() == [1, 2]
