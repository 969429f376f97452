"""Runs from sorting one class, against sorting every row with NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import fastevals as fe
from fastevals.kernels.ranking.runs import runs_of
from tests.checks import assert_close, assert_equal
from tests.samples import numbers

ROWS = 140_000
SPREADS = {
    "normal": lambda z: z,
    "sorted": np.sort,
    "reversed": lambda z: np.sort(z)[::-1].copy(),
    "crowded at 0 and 1": lambda z: expit(25 * z),
    "crowded between outliers": lambda z: np.r_[-1e308, 1e308, 0.3 + 1e-12 * z[2:]],
    "infinities": lambda z: np.where(np.abs(z) > 2, np.inf * z, z),
    "tiny": lambda z: 1e-320 * z,
    "ties": lambda z: z.round(1),
    "constant": np.zeros_like,
    "float32": lambda z: z.astype(np.float32),
}


def check_group(scores, is_positive, sums, side, runs, group):
    """The runs must step through the rows' curve, and stop at each score of the sorted class.

    `sums` is rows by powers of the weight, from 0.
    """
    order = np.argsort(-scores)
    ends_tie = np.append(scores[order][1:] != scores[order][:-1], True)
    by_class = sums[order, :, None] * (is_positive[order, None, None] == [0, 1])
    expected = by_class.cumsum(axis=0)[ends_tie]  # ties by powers by classes
    curve, weight_sums = runs
    origin, end = curve.offsets[group : group + 2]
    traced = np.array([[curve.fp[origin:end], curve.tp[origin:end]]])
    if len(weight_sums):
        rows, squares, cubes = weight_sums[..., origin:end].cumsum(axis=2)
        traced = np.array([rows, *traced, squares, cubes])
    assert not traced[..., 0].any()
    points = traced.transpose(2, 0, 1)[1:]
    at = expected[:, 0].sum(axis=1).searchsorted(points[:, 0].sum(axis=1))
    assert_close(points, expected[at], 1e-10)
    assert (np.diff(at) > 0).all()
    moves_sorted_class = np.flatnonzero(np.diff(expected[:, 0, side], prepend=0))
    needed = np.r_[moves_sorted_class, moves_sorted_class - 1, len(expected) - 1]
    assert np.isin(needed[needed >= 0], at).all()


def check(scores, is_positive, offsets, side, mass):
    values = np.random.default_rng(1).integers(1, 5, len(scores)).astype(float)
    runs = runs_of(scores, is_positive, offsets, side, **dict.fromkeys(mass, values))
    powers = {"": [0], "count": [1], "weight": range(4)}["".join(mass)]
    for group, rows in enumerate(map(slice, offsets[:-1], offsets[1:])):
        sums = values[rows, None] ** np.array(powers)
        check_group(scores[rows], is_positive[rows], sums, side, runs, group)


@pytest.mark.parametrize(("side", "mass"), [(0, []), (1, []), (1, ["weight"]), (0, ["count"])])
@pytest.mark.parametrize("spread", SPREADS)
def test_long_columns_of_any_spread(spread, side, mass):
    random = np.random.default_rng(0)
    is_positive = (random.random(ROWS) < 0.3).view(np.uint8)
    scores = SPREADS[spread](random.normal(size=ROWS) + is_positive)
    check(scores, is_positive, np.array([0, 7, 50_000, ROWS] if mass else [0, ROWS]), side, mass)


@pytest.mark.parametrize(("side", "mass"), [(1, []), (0, ["weight"])])
@pytest.mark.parametrize("spread", SPREADS)
def test_a_rare_class_of_any_spread(spread, side, mass):
    random = np.random.default_rng(0)
    is_positive = ((random.random(2 * ROWS) < 0.02) == side).view(np.uint8)
    scores = SPREADS[spread](random.normal(size=2 * ROWS) + is_positive)
    check(scores, is_positive, np.array([0, 2 * ROWS]), side, mass)


@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0]), st.booleans()),
        min_size=1,
        max_size=80,
    ),
    st.integers(1, 4),
    st.integers(0, 1),
    st.sampled_from([[], ["weight"], ["count"]]),
)
def test_any_short_column(rows, groups, side, mass):
    scores, is_positive = map(np.array, zip(*rows, strict=True))
    offsets = np.unique(np.linspace(0, len(rows), groups + 1).astype(np.int64))
    check(scores, is_positive.view(np.uint8), offsets, side, mass)


@pytest.mark.parametrize("design", ["none", "sample_weight", "count", "by"])
@pytest.mark.parametrize("prevalence", [0.02, 0.7])
def test_runs_give_the_estimates_of_sorted_rows_on_any_threads(prevalence, design):
    random = np.random.default_rng(2)
    y = random.random(ROWS) < prevalence
    whole = np.rint(20_000 * (random.normal(size=ROWS) + y))  # integers are sorted whole
    options = {"y_true": y, "metrics": ["roc_auc", "average_precision", "ks", "partial_auc(0.2)"]}
    if design != "none":
        options[design] = random.integers(1, 4, ROWS)
    on_one, on_three = (numbers(fe.evaluate(y_score=whole, **options, threads=n)) for n in (1, 3))
    assert_equal(on_one, on_three)
    assert_close(on_one, numbers(fe.evaluate(y_score=whole.astype(int), **options)), 1e-9)
