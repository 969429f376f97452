"""A matrix of probabilities is bound whole, and answers as its columns would."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastevals as fe
from fastevals.kernels.classes import matrices
from fastevals.kernels.classes.probabilities import compare_rows, judge_rows
from tests.checks import assert_close
from tests.samples import assert_alike

METRICS = ["top_k_accuracy(2)", "log_loss", "brier", "accuracy"]
NARROW, WIDE = 4, 70


def drawn(rows, width, dtype=np.float64, seed=0):
    """With ties and zeros in some rows."""
    rng = np.random.default_rng(seed)
    odds = rng.integers(0, 4, (rows, width)) + rng.random((rows, width)) * (
        rng.random((rows, 1)) < 0.5
    )
    odds[:, 1] += 1
    return rng.integers(0, width, rows), (odds / odds.sum(axis=1, keepdims=True)).astype(dtype)


def as_lists(matrix):
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def as_columns(matrix):
    return dict(enumerate(matrix.T))


FORMS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda matrix: matrix.repeat(2, axis=1)[:, ::2],
    "big-endian": lambda matrix: matrix.astype(">f8"),
    "lists": as_lists,
    "frame": pd.DataFrame,
    "reversed frame": lambda matrix: pd.DataFrame(matrix).iloc[:, ::-1],
}


def evaluate(truth, y_proba, width, **options):
    options = {"metrics": METRICS} | options
    return fe.evaluate(y_true=truth, y_proba=y_proba, labels=range(width), **options)


def assert_kernels_match_numpy(truth, matrix):
    rows, codes = np.arange(len(truth)), truth.astype(np.uint32)
    judged, compared = judge_rows(matrix, codes, 1e-5), compare_rows(matrix, codes)
    descending = np.argsort(matrix, axis=1, kind="stable")[:, ::-1]
    assert judged.are_distributions
    assert np.array_equal(judged.chance, matrix[rows, truth])
    assert np.array_equal(judged.rank, (descending == truth[:, None]).argmax(axis=1))
    assert np.array_equal(judged.rules_out, (matrix == 0).any(axis=1))
    assert np.array_equal(compared.likeliest, matrix.argmax(axis=1))
    gaps = matrix - np.eye(matrix.shape[1])[truth]
    assert_close(compared.distance, (gaps**2).sum(axis=1), rtol=1e-13)
    assert np.array_equal(matrices.transposed(matrix), matrix.T)


@settings(max_examples=40)
@given(
    st.sampled_from([1, 2, 37, 1025, 2100]),
    st.integers(2, 140),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from("CF"),
    st.integers(0, 99),
)
def test_kernels_match_numpy(rows, width, dtype, order, seed):
    truth, matrix = drawn(rows, width, dtype, seed)
    matrix[::3][matrix[::3] == 0] = -0.0
    assert_kernels_match_numpy(truth, np.asarray(matrix, order=order))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [20, WIDE])
def test_a_matrix_of_several_tasks(width, order):
    truth, matrix = drawn(2_200_000 // width, width, np.float32)
    matrix = np.asarray(matrix, order=order)
    assert len(matrices.row_slices(matrix)) > 1
    assert_kernels_match_numpy(truth, matrix)
    matrix[-1, -1] = np.nan
    assert not judge_rows(matrix, truth.astype(np.uint32), 1e-5).are_distributions
    assert np.flatnonzero(matrices.rows_with_nan(matrix)).tolist() == [len(matrix) - 1]


@pytest.mark.parametrize("width", [NARROW, WIDE])
@pytest.mark.parametrize("form", FORMS)
def test_groups_weights_and_dropped_rows(form, width):
    truth, matrix = drawn(300, width)
    row = np.arange(300)
    design = {"by": row % 2, "sample_weight": row % 7, "cluster": row % 31}
    matrix[row % 50 == 1, 2], kept = np.nan, row % 50 != 1
    metrics = [*METRICS, "roc_auc_weighted", "roc_auc_micro"]
    report = evaluate(truth, FORMS[form](matrix), width, metrics=metrics, missing="drop", **design)
    design = {keyword: values[kept] for keyword, values in design.items()}
    expected = evaluate(truth[kept], as_columns(matrix[kept]), width, metrics=metrics, **design)
    assert_alike(report, expected)
    odd = design["by"] == 1
    chances = matrix[row, truth][kept][odd].clip(np.finfo(float).eps)
    loss = np.average(-np.log(chances), weights=design["sample_weight"][odd])
    assert [r.value for r in report if r.metric == "log_loss"][1] == pytest.approx(loss)


@pytest.mark.parametrize("width", [NARROW, WIDE])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "y_proba '2' has missing values .* first nan"),
        (-0.001, "y_proba '2' has values outside .* first -0.001"),
        (1.001, "y_proba '2' has values outside .* first 1.001"),
        (np.inf, "y_proba '2' has values outside .* first inf"),
        (0.5, "y_proba has a total other than 1 in 1 of 29 rows, first 1.5"),
    ],
)
def test_errors_name_the_class_and_the_row(value, message, form, width):
    truth, matrix = drawn(30, width)
    matrix[17] = 0
    matrix[17, 1:3] = value < 1, value
    with pytest.raises(fe.InputError, match=f"{message} at row 17 "):
        evaluate(truth, FORMS[form](matrix), width, sample_weight=np.arange(30))


@pytest.mark.parametrize(("miss", "passes"), [(0.009999, True), (0.010003, False)])
def test_the_limit_on_totals_is_not_blurred_by_float32(miss, passes):
    matrix = np.full((2, 50_000), (1 + miss) / 50_000, np.float32)
    assert judge_rows(matrix, np.zeros(2, np.uint32), 0.010001).are_distributions == passes


@pytest.mark.parametrize("form", ["C", "Fortran", "lists"])
def test_states_take_a_matrix_in_small_and_keyed_updates(form):
    truth, matrix = drawn(300, NARROW)
    metrics = [*METRICS, "roc_auc"]
    total = fe.Accumulator(labels=range(NARROW), metrics=metrics)
    for part, key in zip(np.split(np.arange(300), 3), [None, None, "last"], strict=True):
        total.update(y_true=truth[part], y_proba=FORMS[form](matrix[part]), key=key)
    assert_alike(fe.evaluate(total), evaluate(truth, matrix, NARROW, metrics=metrics))


@pytest.mark.parametrize("form", ["C", "Fortran", "lists", "frame"])
def test_the_matrix_is_not_copied(form):
    truth, matrix = drawn(4000, 250, np.float32)
    y_proba, by = FORMS[form](matrix), np.arange(4000) % 2
    evaluate(truth, y_proba, 250, by=by)  # compiles
    pool = pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    tracemalloc.start()
    try:
        evaluate(truth, y_proba, 250, by=by)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak + pool.total_bytes_allocated() - before < matrix.nbytes / 2
