"""The share that is judged, exponential gains, and the spelling ndcg@10."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastevals as fe
from tests import naive
from tests.checks import assert_close

RUN = {"y_true": [0, 3, None, 1, 2], "y_score": [5, 4, 3, 2, 1], "query": [1, 1, 1, 2, 2]}
rows = st.tuples(st.sampled_from([None, 0, 1, 2.5]), st.sampled_from([-np.inf, 0.0, 1.0]))


@given(st.lists(rows, max_size=5), st.sampled_from([0, 3]), st.integers(1, 7))
def test_ties_give_the_mean_over_their_orders(listed, grade, k):
    grades, scores = map(list, zip(*(listed := [*listed, (grade, 0.0)]), strict=True))
    expected = []
    for order in permutations(listed):
        top = [g for g, score in sorted(order, key=lambda row: -row[1]) if score > -np.inf]
        gains, all_gains = ([g or 0 for g in of_rows] for of_rows in (top, grades))
        expected.append([naive.judged(top, k), naive.exponential_ndcg(gains, all_gains, k)])
    metrics = [f"judged({k})", f"ndcg({k}, gain=exponential)"]
    run = {"y_true": grades, "y_score": scores, "query": [7] * len(grades), "missing": "drop"}
    report = fe.evaluate(**run, metrics=metrics)
    assert_close([row.value for row in report], np.mean(expected, axis=0), 1e-12, 1e-14)


def test_exponential_gains_do_not_overflow():
    run = {"y_true": [4999, 5000, 1, 2], "y_score": [2, 1, 2, 1], "query": [1, 1, 2, 2]}
    report = fe.evaluate(**run, metrics=fe.metrics.ndcg(1, gain="exponential"))
    assert_close(report["ndcg"].value, (1 / 2 + 1 / 3) / 2)


def test_a_state_keeps_them(tmp_path):
    metrics = ["judged(3)", "ndcg(2)", "ndcg(2, gain='exponential')"]
    total = fe.Accumulator(**{name: name for name in RUN}, missing="drop", metrics=metrics)
    for part in (slice(3), slice(3, None)):
        total.update({name: column[part] for name, column in RUN.items()})
    total.save(tmp_path / "state.arrow")
    kept, whole = (
        fe.evaluate(tmp_path / "state.arrow"),
        fe.evaluate(**RUN, missing="drop", metrics=metrics),
    )
    assert_close([row.value for row in kept], [row.value for row in whole])


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("nDCG@10", "ndcg(k=10)"),
        ("precision@2", "precision_at(k=2)"),
        ("recall_at@2", "recall_at(k=2)"),
        *((f"{name}@3", f"{name}(k=3)") for name in ("mrr", "map", "hit_rate", "judged")),
    ],
)
def test_a_cut_off_may_follow_an_at_sign(spelling, name):
    report = fe.evaluate(**RUN, missing="drop", metrics=spelling)
    assert report.to_arrow()["metric"].to_pylist() == [name]
    assert report[spelling].value == report[name].value


@pytest.mark.parametrize("metric", ["ndcg@0", "ndcg@", "map@2.5", "f1@3", "ndcg(3, gain=cubic)"])
def test_bad_spellings(metric):
    with pytest.raises(fe.InputError):
        fe.evaluate(**RUN, missing="drop", metrics=metric)
