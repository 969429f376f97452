"""The drop-in inside scikit-learn and without it, and where the two differ."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import fastevals as fe
import fastevals.sklearn as ours
from tests.checks import assert_close


@pytest.mark.slow
def test_a_parallel_grid_search_gives_the_same_scores():
    def scorers(module):
        return {
            "f1": sklearn.metrics.make_scorer(module.f1_score, pos_label=0),
            "auc": sklearn.metrics.make_scorer(
                module.roc_auc_score, response_method="predict_proba"
            ),
            "loss": sklearn.metrics.make_scorer(
                module.log_loss, response_method="predict_proba", greater_is_better=False
            ),
        }

    def search(module, jobs):
        grid = GridSearchCV(
            LogisticRegression(),
            {"C": [0.01, 1]},
            scoring=scorers(module),
            refit=False,
            n_jobs=jobs,
        )
        results = grid.fit(*make_classification(300, random_state=0)).cv_results_
        return [results[f"mean_test_{name}"] for name in scorers(module)]

    assert_close(search(ours, 2), search(sklearn.metrics, 1), rtol=1e-12)


def test_it_works_without_scikit_learn():
    code = (
        "import sys; sys.modules['sklearn'] = None; from fastevals.sklearn import *;"
        "print(precision_score([0, 1], [0, 0]))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "0.0\n"
    assert "<string>:1: UserWarning: Precision is ill-defined" in done.stderr


def test_warnings_have_scikit_learns_category_and_the_callers_line():
    with pytest.warns(UndefinedMetricWarning) as caught:
        ours.recall_score([0, 0], [0, 1])
    assert caught[0].filename == __file__


def test_wide_sparse_labels_stay_sparse():
    true = sparse.eye(200_000, format="csr")
    assert ours.f1_score(true, true[::-1], average="micro") == 0
    assert ours.accuracy_score(true, true) == 1


def test_infinite_scores_rank():
    assert ours.roc_auc_score([0, 1, 0, 1], [-np.inf, 0, 1, np.inf]) == 0.75


def test_integer_scores_past_float_keep_their_order():
    assert ours.roc_auc_score([0, 1], [2**60, 2**60 + 1]) == 1


@pytest.mark.parametrize(
    ("name", "columns", "options", "message"),
    [
        ("accuracy_score", ([0, 1], [0, 1]), {"sample_weight": [1, -1]}, "negative"),
        ("accuracy_score", ([0, 1], [0, 1]), {"sample_weight": [1]}, "has 1 rows"),
        ("accuracy_score", ([[0, 2]], [[0, 1]]), {}, "0 and 1"),
        ("accuracy_score", ([[0, 1], [1]], [0, 1]), {}, "differ in length"),
        ("accuracy_score", ([[0, 1], [1, 1]], [0, 1]), {}, "shape"),
        ("f1_score", (["a", "b"], ["a", "b"]), {}, "pos_label=1"),
        ("f1_score", ([0, 1], [0, 1]), {"labels": ["0"], "average": None}, "Text cannot match"),
        ("f1_score", ([0, 1], [0, 1]), {"zero_division": 2}, "zero_division"),
        ("f1_score", ([0, 1], [0.3, 1]), {}, "Apply a threshold"),
        ("roc_auc_score", ([0, 0.5], [0.3, 1]), {}, "Apply a threshold"),
        ("log_loss", ([0, 1], [0.3, 2]), {}, "predict_proba"),
        ("accuracy_score", (["a", None], ["a", "b"]), {}, r"leave those rows out\.$"),
        ("roc_curve", ([0, 1], [0.3, 1]), {"pos_label": 2}, "pos_label=2"),
        ("roc_auc_score", ([0, 1], [[0.3, 0.7], [1, 0]]), {}, r"\[:, 1\]"),
        ("log_loss", ([[1, 1], [0, 1]], [[0.3, 0.7], [1, 0]]), {}, "exactly one class"),
        (
            "r2_score",
            ([[1, 2], [3, 4]], [[1, 2], [3, np.nan]]),
            {},
            r"at row 1 .* leave those rows out\.$",
        ),
        ("max_error", ([2**60], [2**60 + 1]), {}, r"past 2\*\*53"),
        ("confusion_matrix", (np.arange(10_001),) * 2, {}, "limit of 10,000"),
    ],
)
def test_refusals(name, columns, options, message):
    with pytest.raises(fe.InputError, match=message):
        getattr(ours, name)(*columns, **options)


@pytest.mark.parametrize("true_type", [bool, int, float])
@pytest.mark.parametrize("predicted_type", [bool, int, float])
@pytest.mark.parametrize("true", [[0, 1, 1], [1, 1, 1]])
@pytest.mark.parametrize("labels", [None, [0, 1.0]])
@pytest.mark.filterwarnings("ignore:.*ill-defined")
def test_a_report_spells_classes_as_scikit_learn_does(true_type, predicted_type, true, labels):
    columns = np.array(true, true_type), np.array([0, 1, 0], predicted_type)
    keys, expected = (
        list(module.classification_report(*columns, labels=labels, output_dict=True))
        for module in (ours, sklearn.metrics)
    )
    assert keys == expected


@pytest.mark.parametrize("name", ["roc_auc_score", "mean_squared_error"])
def test_a_frame_may_have_booleans_beside_numbers(name):
    true = pd.DataFrame({"a": [True, False, True], "b": [0, 1, 1]})
    scores = [[0.1, 0.2], [0.4, 0.9], [0.8, 0.3]]
    assert_close(getattr(ours, name)(true, scores), getattr(sklearn.metrics, name)(true, scores))


@pytest.mark.parametrize(
    ("name", "columns", "options", "message"),
    [
        ("brier_score_loss", ([0, 1], [0.2, 0.9]), {"pos_label": 2}, "not a valid label"),
        ("f1_score", (["a"], ["a"]), {}, "not a valid label"),
        ("f1_score", ([0, 1], [0, 1]), {"labels": [0, 0], "average": None}, "each class once"),
        ("accuracy_score", ([[-1, 1]], [[1, 1]]), {}, "with 0 and 1"),
        ("accuracy_score", [np.array([0], "M8[D]")] * 2, {}, "holds date values"),
        ("max_error", [np.array([0], "m8[s]")] * 2, {}, "numbers are needed"),
    ],
)
def test_what_only_scikit_learn_takes(name, columns, options, message):
    with pytest.raises(fe.InputError, match=message):
        getattr(ours, name)(*columns, **options)
