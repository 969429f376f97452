"""A proxy that a few true labels correct, against the textbook and ppi_py's values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv
from sklearn.metrics import f1_score, roc_auc_score

import fastevals as fe
from fastevals.cli import main
from tests.checks import assert_close

FEW, SIZE = 300, 5000


def graded(seed=0, wrong=(0.05, 0.3)):
    """A judge that passes too much. The first rows have true labels."""
    rng = np.random.default_rng(seed)
    true = rng.random(SIZE) < 0.7
    judge = true ^ (rng.random(SIZE) < np.where(true, *wrong))
    human = np.where(np.arange(SIZE) < FEW, true, np.nan)
    scores = {name: rng.normal(gap * true) for name, gap in (("old", 1), ("new", 1.5))}
    return {"true": true, "human": human, "judge": judge, "day": np.arange(SIZE) // 10, **scores}


ROWS = graded()
JUDGED = {"outcome": "human", "proxy": "judge"}


def test_a_mean_is_that_of_the_textbook():
    y, f, rest = ROWS["human"][:FEW], 1.0 * ROWS["judge"][:FEW], ROWS["judge"][FEW:]
    of_gap = f.var() / FEW + rest.var() / len(rest)
    trust = np.cov(y, f, ddof=0)[0, 1] / FEW / of_gap
    value = y.mean() - trust * (f.mean() - rest.mean())
    variance = (y - trust * f).var() / FEW + trust**2 * rest.var() / len(rest)
    ours = fe.evaluate(ROWS, **JUDGED)["mean"]
    assert (ours.value, ours.std_error) == pytest.approx((value, np.sqrt(variance)))
    with_unseen = variance + 1 / FEW**2
    assert ours.upper - ours.value == pytest.approx(1.968 * np.sqrt(with_unseen), rel=1e-3)
    worth = FEW * (y.var() / FEW / with_unseen - 1)
    assert ours.note == f"the proxy was worth about {worth:.0f} more rows with true labels"
    assert ours.lower < 0.7 < ours.upper
    assert fe.evaluate(ROWS, outcome="judge")["mean"].lower > 0.73


def test_a_mean_is_that_of_ppi_py():
    """From ppi_mean_pointestimate and ppi_mean_ci of ppi-python 0.2.3, at a level of 95%."""
    ours = fe.evaluate(ROWS, interval="wald", **JUDGED)["mean"]
    with_our_trust = [0.667217058, 0.629456216, 0.704977901]  # as lam=0.748377645
    assert_close([ours.value, ours.lower, ours.upper], with_our_trust, atol=1e-8)
    # Its own trust takes the proxy's variance over all the rows, and so differs by chance.
    assert_close(ours.value, 0.672094, atol=0.3 * ours.std_error)
    assert_close(ours.upper - ours.lower, 0.710154 - 0.634034, rtol=0.01)


@pytest.mark.parametrize(
    ("metric", "by_hand"),
    [("roc_auc", roc_auc_score), ("f1", lambda y, s: f1_score(y, s >= 0.5))],
)
def test_any_metric_is_corrected_by_the_trust_of_least_variance(metric, by_hand):
    """With clusters, whose influence a small change in their weights shows."""
    named = {"y_score": "new", "threshold": 0.5, "metrics": metric, "cluster": "day"}
    ours = fe.evaluate(ROWS, y_true="human", proxy="judge", **named)[metric]
    few, rest = slice(FEW), slice(FEW, None)
    sides = ("true", few), ("judge", few), ("judge", rest)
    true, labelled, unlabelled = (by_hand(ROWS[y][rows], ROWS["new"][rows]) for y, rows in sides)
    trust = (true - ours.value) / (labelled - unlabelled)
    assert 0.1 < trust < 1

    # The three as models of a long table would pair by day. Their errors give the covariance.
    def variance(y, rows):
        taken = {name: column[rows] for name, column in ROWS.items()}
        clusters = len(np.unique(taken["day"]))
        return fe.evaluate(taken, y_true=y, **named)[metric].std_error ** 2 * (1 - 1 / clusters)

    of_true, of_labelled, of_rest = (variance(*side) for side in sides)
    least = of_true - trust**2 * (of_labelled + of_rest)
    assert ours.std_error**2 * (1 - 10 / SIZE) == pytest.approx(least, rel=1e-6)


def test_a_judge_that_guesses_leaves_the_true_labels_alone():
    rows = ROWS | {"judge": ~ROWS["true"]}
    ours = fe.evaluate(rows, **JUDGED)["mean"]
    alone = fe.evaluate(rows, outcome="human", missing="drop")["mean"]
    assert (ours.value, ours.std_error) == pytest.approx((alone.value, alone.std_error))
    assert ours.note == "the proxy adds nothing to the true labels"


@pytest.mark.parametrize("rest", [1, 3, 10])
def test_a_few_rows_without_true_labels_do_not_decide(rest):
    rows = {"human": [1, 0] * 200 + [None] * rest, "judge": [1, 0] * 200 + [1] * rest}
    ours, used = fe.evaluate(rows, **JUDGED)["mean"], rest * (rest >= 5)
    assert ours.value == pytest.approx((200 + used) / (400 + used))
    assert ours.upper - ours.value == pytest.approx(1.97 * 0.5 / (400 + used) ** 0.5, rel=0.01)


def test_with_every_row_labelled_it_is_the_metric():
    named = {"y_true": "true", "y_score": "new", "metrics": "roc_auc"}
    ours, plain = fe.evaluate(ROWS, proxy="judge", **named), fe.evaluate(ROWS, **named)
    assert ours["roc_auc"].value == pytest.approx(plain["roc_auc"].value)
    assert ours["roc_auc"].std_error == pytest.approx(plain["roc_auc"].std_error)


@pytest.mark.parametrize("interval", ["analytic", "bootstrap"])
def test_a_judge_that_shows_no_error_may_still_have_one(interval):
    rows = ROWS | {
        "judge": ROWS["true"],
        "human": np.where(np.arange(SIZE) < 50, ROWS["true"], np.nan),
    }
    ours = fe.evaluate(rows, interval=interval, **JUDGED)["mean"]
    assert ours.std_error < 0.01
    assert min(ours.upper - ours.value, ours.value - ours.lower) > 1.7 / 50


def test_a_difference_is_that_of_the_corrected_values():
    named = {"y_true": "human", "proxy": "judge", "y_score": ["old", "new"], "metrics": "roc_auc"}
    old, new = fe.evaluate(ROWS, **named)
    closed, drawn = (
        fe.compare(ROWS, interval=i, **named)["roc_auc"] for i in ("analytic", "bootstrap")
    )
    assert closed.value == pytest.approx(new.value - old.value)
    assert drawn.std_error == pytest.approx(closed.std_error, rel=0.1)


def test_text_labels_and_nullable_types_give_the_same(tmp_path, capsys):
    names = np.array(["bad", "good"], object)
    frame = pd.DataFrame({"judge": names[1 * ROWS["judge"]], "new": ROWS["new"]})
    frame["human"] = pd.Series(names[1 * ROWS["true"]]).where(frame.index < FEW)
    named = {"y_true": "human", "proxy": "judge", "y_score": "new", "metrics": "roc_auc"}
    expected = fe.evaluate(ROWS, **named)["roc_auc"].value
    nullable = pd.DataFrame(ROWS).astype({"human": "boolean"})
    assert fe.evaluate(nullable, **named)["roc_auc"].value == pytest.approx(expected)
    for rows in (frame, frame.astype({"human": "category", "judge": "category"})):
        assert fe.evaluate(rows, positive="good", **named)["roc_auc"].value == pytest.approx(
            expected
        )
    csv.write_csv(pa.table(nullable), path := tmp_path / "rows.csv")
    gate = ["evaluate", str(path), "--require", "mean >= 0.745"]
    assert main([*gate, "--outcome", "judge"]) == 0
    assert main([*gate, "--outcome", "human", "--proxy", "judge"]) != 0
    assert "The proxy was worth" in capsys.readouterr().out


def test_a_class_that_only_the_proxy_of_a_labelled_row_has():
    y = np.array([0, 1, 0, 1, 1, 0] + [np.nan] * 6)
    proxy, predicted = [2, 1, 0, 1, 1, 0] + [0, 1] * 3, [0, 1, 1, 1, 0, 0] * 2
    report = fe.evaluate(y_true=y, proxy=proxy, y_pred=predicted, metrics="recall")
    assert [row.label for row in report] == [0, 1, 2]


def test_a_group_without_true_labels_has_no_value():
    report = fe.evaluate(ROWS, by={"half": ROWS["day"] < 250}, **JUDGED)
    assert "too few rows here have true labels" in report.get("mean", False).note
    half = fe.evaluate({name: column[:2500] for name, column in ROWS.items()}, **JUDGED)
    assert repr(report.get("mean", True)) == repr(half["mean"])


def test_rows_without_a_proxy_are_dropped_only_if_asked():
    rows = ROWS | {"judge": np.where(ROWS["day"] % 7, ROWS["judge"], np.nan)}
    with pytest.raises(fe.InputError, match="proxy 'judge' has missing values"):
        fe.evaluate(rows, **JUDGED)
    kept = {name: column[ROWS["day"] % 7 > 0] for name, column in rows.items()}
    assert repr(fe.evaluate(rows, missing="drop", **JUDGED)["mean"]) == repr(
        fe.evaluate(kept, **JUDGED)["mean"]
    )


def test_updates_by_value():
    state = fe.Accumulator()
    for rows in np.array_split(np.arange(SIZE), 20):
        state.update(
            outcome=ROWS["human"][rows], proxy=ROWS["judge"][rows], cluster=ROWS["day"][rows]
        )
    ours, whole = fe.evaluate(state)["mean"], fe.evaluate(ROWS, cluster="day", **JUDGED)["mean"]
    assert (ours.value, ours.std_error) == pytest.approx((whole.value, whole.std_error))
    assert ours.upper - ours.lower == pytest.approx(whole.upper - whole.lower, rel=0.05)


@pytest.mark.parametrize(
    ("verb", "keywords", "message"),
    [
        (fe.evaluate, JUDGED | {"metrics": "median"}, "no influence values"),
        (fe.evaluate, JUDGED | {"outcome": np.full(SIZE, np.nan)}, "has no true value"),
        (
            fe.evaluate,
            {
                "y_true": np.where(ROWS["day"] < 9, "a", ""),
                "proxy": np.full(SIZE, "a"),
                "y_pred": np.full(SIZE, "a"),
            },
            "Make it null",
        ),
        (fe.evaluate, JUDGED | {"outcome": ["human", "old"]}, "its own proxy"),
        (fe.evaluate, JUDGED | {"proxy": ["a"] * SIZE}, "columns|Text cannot match"),
        (fe.evaluate, JUDGED | {"item": np.arange(SIZE) // 7}, "Only some rows have a true value"),
        (
            fe.sweep,
            {"y_true": "human", "proxy": "judge", "y_score": "new"},
            "corrects only metrics",
        ),
        (
            fe.evaluate,
            {"y_true": ["human", "true"], "proxy": "judge", "y_pred": ["true", "judge"]},
            "each label",
        ),
        (fe.confusion, {"y_true": "human", "proxy": "judge", "y_pred": "true"}, "only metrics"),
        (fe.calibration, {"y_true": "human", "proxy": "judge", "y_score": "true"}, "only metrics"),
    ],
)
def test_what_a_proxy_cannot_do_is_named(verb, keywords, message):
    with pytest.raises(fe.InputError, match=message):
        verb(ROWS, **keywords)
