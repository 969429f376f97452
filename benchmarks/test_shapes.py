"""Queries, several labels, many models and slices."""

from functools import partial

import numpy as np
import pytest

import fastevals as fe
from benchmarks import by_hand, data
from benchmarks.data import MILLION
from benchmarks.sides import Peer, against

pytestmark = pytest.mark.ratios
SLICES = "Slices of 10 columns at depth 2, AUC, 1M rows"


def _values(table):
    return table["value"].to_numpy()


@against(Peer("NumPy on a dense matrix", by_hand.ranking))
@pytest.mark.parametrize("order", ["in order", "ours shuffled"])
def test_queries(measure, order):
    given = run = data.ranking_run()
    if order != "in order":
        shuffle = np.random.default_rng(1).permutation(MILLION)
        given = {name: column[shuffle] for name, column in run.items()}
    ours = partial(fe.evaluate, given, y_true="grade", y_score="score", query="query")
    case = f"NDCG@10, MRR and MAP, 10,000 queries x 100 rows, {order}"
    measure(case, ours, run["grade"], run["score"], rows=MILLION, read=_values)


@against(Peer("NumPy", by_hand.label_f1))
def test_label_f1(measure):
    y, scores = data.tags()
    ours = partial(fe.evaluate, y_true=y, y_pred=(predicted := scores > 2))
    measure("Micro and macro F1, 100,000 rows x 200 labels", ours, y, predicted, rows=len(y))


@against(Peer("NumPy", by_hand.label_areas, tolerance=1e-5))
def test_label_areas(measure):
    y, scores = data.tags()
    ours = partial(fe.evaluate, y_true=y, y_score=scores)
    case = "Macro AUC and average precision, 100,000 rows x 200 labels"
    measure(case, ours, y, scores, rows=len(y), read=_values)


@against(Peer("NumPy's t for each pair", lambda grades: by_hand.paired_t_of_all(grades)[0]))
def test_leaderboard(measure):
    rng, items = np.random.default_rng(0), 15_000
    grades = rng.normal(size=items) + rng.normal(size=(100, items)) + rng.normal(0, 0.05, (100, 1))
    models = {f"m{k}": row for k, row in enumerate(grades)}
    ours = partial(fe.leaderboard, outcome=models, direction="higher")
    measure("Leaderboard, 100 models x 15,000 items", ours, grades, rows=grades.size, read=_values)


@against(Peer("NumPy", by_hand.sliced_auc))
def test_slices(measure):
    rng, (y, score) = np.random.default_rng(0), data.scores()
    by = {f"c{k}": rng.integers(0, 2 + k, MILLION) for k in range(10)}
    ours = partial(fe.slices, y_true=y, y_score=score, metrics="roc_auc", by=by, depth=2)
    columns = y, score, list(by.values())
    measure(SLICES, ours, *columns, rows=MILLION, read=lambda t: np.sort(_values(t)), rounds=3)
