"""Ranked queries against every order of their ties, trec_eval and scikit-learn."""

from itertools import permutations

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import fastevals as fe
from tests.checks import assert_close

METRICS = "ndcg({0}) mrr({0}) map({0}) precision_at({0}) recall_at({0}) hit_rate({0})"


def of_one_order(retrieved, grades, k):
    top, relevant = np.array(retrieved[:k], float), max(np.count_nonzero(grades), 1)
    ranks = np.flatnonzero(top) + 1

    def gain(ordered):
        return sum(grade / np.log2(rank + 2) for rank, grade in enumerate(ordered))

    return [
        gain(top) / (gain(sorted(grades)[::-1][:k]) or 1),
        1 / ranks[0] if len(ranks) else 0,
        sum((hit + 1) / rank for hit, rank in enumerate(ranks)) / relevant,
        len(ranks) / k,
        len(ranks) / relevant,
        len(ranks) > 0,
    ]


rows = st.tuples(
    st.sampled_from([0, 0, 1, 2.5]), st.sampled_from([-np.inf, -1.0, 0.0, -0.0, np.inf])
)


@given(st.lists(rows, min_size=1, max_size=6), st.integers(1, 7))
def test_ties_give_the_mean_over_their_orders(listed, k):
    grades, scores = map(list, zip(*listed, strict=True))
    orders = (sorted(order, key=lambda row: -row[1]) for order in permutations(listed))
    expected = [of_one_order([g for g, s in order if s > -np.inf], grades, k) for order in orders]
    metrics, query = METRICS.format(k).split(), [7] * len(grades)
    report = fe.evaluate(y_true=grades, y_score=scores, query=query, metrics=metrics)
    assert_close([row.value for row in report], np.mean(expected, axis=0), 1e-12, 1e-14)


@pytest.mark.parametrize(("queries", "longest"), [(200, 40), (4, 4000)])
def test_values_match_trec_eval(queries, longest):
    rng = np.random.default_rng(0)
    query = rng.permutation(np.arange(queries).repeat(rng.integers(1, longest, queries)))
    grade = rng.choice([0, 0, 0, 0, 1, 2, 3], len(query))
    score = rng.permutation(len(query)).astype(np.float32)
    score[(rng.random(len(query)) < 0.1) & (grade > 0)] = -np.inf
    judged, run = ({str(q): {} for q in range(queries)} for _ in range(2))
    for row, q in enumerate(query):
        judged[str(q)][str(row)] = int(grade[row])
        run[str(q)] |= {str(row): float(score[row])} if score[row] > -np.inf else {}
    names = {"ndcg": "ndcg", "ndcg(10)": "ndcg_cut_10", "mrr": "recip_rank", "map": "map"}
    names |= {"map(10)": "map_cut_10", "precision_at(5)": "P_5", "recall_at(5)": "recall_5"}
    names |= {"hit_rate(5)": "success_5"}
    theirs = pytrec_eval.RelevanceEvaluator(judged, set(names.values())).evaluate(run)
    expected = [sum(each[name] for each in theirs.values()) / queries for name in names.values()]
    report = fe.evaluate(y_true=grade, y_score=score, query=query, metrics=names)
    assert_close([row.value for row in report], expected, 1e-12)
    assert report.to_arrow()["n"].to_pylist() == [queries] * len(names)


@pytest.mark.parametrize("width", [8, 900])
def test_ties_match_scikit_learn(width):
    rng = np.random.default_rng(0)
    grades, scores = rng.integers(0, 3, (30, width)), rng.integers(0, 9, (30, width))
    grades[:2], grades[2] = 0, 1
    run = {
        "y_true": grades.ravel(),
        "y_score": scores.ravel(),
        "query": np.arange(30).repeat(width),
    }
    report = fe.evaluate(**run, metrics=["ndcg(5)", "query_auc"])
    areas = [
        sk.roc_auc_score(g > 0, s)
        for g, s in zip(grades, scores, strict=True)
        if 0 < (g > 0).mean() < 1
    ]
    assert_close(report["ndcg"].value, sk.ndcg_score(grades, scores, k=5), 1e-12)
    assert_close(report["query_auc"].value, np.mean(areas), 1e-12)
    assert "2 of the queries have nothing relevant" in report["ndcg"].note
    assert f"leaves out {30 - len(areas)} of the queries" in report["query_auc"].note
    assert "30 queries used" in str(report)


RUN = {"q": [1, 1, 2, 2], "g": [1, 0, 0, 2], "s": [0.5, 0.2, 0.1, 0.3], "m": list("abab")}


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"g": [1, -1, 0, 2]}, {}, "negative grades"),
        ({"s": [1, None, 0, 2]}, {}, "missing values.*-inf"),
        ({"q": [1, None, 2, 2]}, {}, "missing values"),
        ({}, {"by": "m"}, "varies within 2 of the 2 values of query: 1, 2"),
        ({}, {"model": "m"}, "different relevant rows.*-inf"),
        ({"m": list("aabb")}, {"item": "m"}, "repeat within a query"),
        ({}, {"y_pred": "g"}, "no other predictions"),
        ({}, {"threshold": 0.5}, "query does not go with threshold"),
        ({}, {"metrics": "roc_auc"}, "With query, ask for"),
        ({}, {"metrics": "ndcg(0)"}, "k must be"),
        ({}, {"query": None, "metrics": "mrr"}, "needs ranked queries"),
    ],
)
def test_bad_input_is_named(changes, options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(RUN | changes, **{"y_true": "g", "y_score": "s", "query": "q"} | options)
