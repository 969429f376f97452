"""Every function of `fastevals.sklearn` beside scikit-learn's own."""

from functools import partial

import numpy as np
import pytest
import sklearn.metrics

import fastevals.sklearn
from benchmarks import data
from benchmarks.sides import Peer, against

pytestmark = pytest.mark.drop_in


def _chances(rows):
    y, chance = data.chances(rows)
    return y.astype(np.int64), chance


def _class_chances(rows):
    return data.classes(rows)[0], np.random.default_rng(0).dirichlet(np.ones(10), rows)


def _amounts(rows):
    return [np.abs(column) + 0.5 for column in data.numbers(rows)]


def _lists(rows):
    run = data.ranking_run(rows // 100)
    return run["grade"].reshape(-1, 100), run["score"].reshape(-1, 100)


_MACRO = {"average": "macro"}
_OPTIONS = {
    "mean_tweedie_deviance": {"power": 1.5},
    "fbeta_score": {"beta": 2, **_MACRO},
    "classification_report": {"digits": 6},
    **dict.fromkeys(["precision_score", "recall_score", "f1_score"], _MACRO),
}
# By a function's name, or else by its module's.
_INPUTS = {
    **dict.fromkeys(["_agreement", "_precision_recall"], data.classes),
    **dict.fromkeys(["_ranking", "_probabilities"], _chances),
    "_regression": data.numbers,
    **dict.fromkeys(["dcg_score", "ndcg_score"], _lists),
    **{n: _amounts for n in fastevals.sklearn.__all__ if n.endswith(("_deviance", "_log_error"))},
    "top_k_accuracy_score": _class_chances,
}


def _answer(module, name, *columns):
    return getattr(module, name)(*columns, **_OPTIONS.get(name, {}))


@against(Peer("scikit-learn", partial(_answer, sklearn.metrics)))
@pytest.mark.parametrize("name", sorted(set(fastevals.sklearn.__all__) - {"scorer"}))
@pytest.mark.parametrize("rows", [100, data.MILLION], ids=["small", "large"])
def test_drop_in(measure, rows, name):
    module = getattr(fastevals.sklearn, name).__module__.rpartition(".")[2]
    columns = (_INPUTS.get(name) or _INPUTS[module])(rows)
    ours = partial(_answer, fastevals.sklearn, name, *columns)
    measure(
        f"{name}, {rows:,} rows", ours, name, *columns, rows=rows, rounds=50 if rows == 100 else 3
    )
