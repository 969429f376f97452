"""Runs from ranking among one class, against sorting every row with NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import fastevals as fe
from fastevals.kernels.means.scattering import Layout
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
    "clumps": lambda z: z.round(1) + 1e-13 * z,
    "a sample that misleads": lambda z: np.where(np.arange(len(z)) % 509, z, 7 + 1e-9 * z),
    "constant": np.zeros_like,
    "float32": lambda z: z.astype(np.float32),
}


def check_group(scores, is_positive, mass, side, curve, point_of_row):
    """The runs must step through the rows' curve, and stop at each score of the class `side`.

    `curve` is points by classes, from the group's origin, as `point_of_row` is.
    """
    order = np.argsort(-scores)
    ends_tie = np.append(scores[order][1:] != scores[order][:-1], True)
    by_class = mass[:, None] * (is_positive[:, None] == [0, 1])
    expected = np.vstack([[0, 0], by_class[order].cumsum(axis=0)[ends_tie]])
    at = expected.sum(axis=1).searchsorted(curve.sum(axis=1))
    assert_equal(curve, expected[at])
    assert at[0] == 0
    assert (np.diff(at) >= 0).all()
    moves = np.flatnonzero(np.diff(expected[:, side]))
    assert np.isin(np.r_[moves, moves + 1, len(expected) - 1], at).all()
    tie_of_row = np.empty(len(scores), int)
    tie_of_row[order] = np.append(1, ends_tie[:-1]).cumsum()
    assert (at[point_of_row - 1] < tie_of_row).all()
    assert (tie_of_row <= at[point_of_row]).all()


def check(scores, is_positive, group, side, weighted):
    """`group` has codes from 0, every one of which occurs."""
    mass = np.random.default_rng(1).integers(1, 5 if weighted else 2, len(scores)).astype(float)
    layout = Layout.of_codes(group.astype(np.uint32), group.max() + 1)
    arguments = scores, is_positive.view(np.uint8), layout, side, mass if weighted else None
    (tp, fp, offsets), point_of_row = runs_of(*arguments, with_rows=True)
    assert_equal(runs_of(*arguments).curve.tp, tp)
    assert len(offsets) == layout.size + 1
    for code, (origin, end) in enumerate(pairwise(offsets)):
        rows, curve = group == code, np.column_stack([fp, tp])[origin:end]
        columns = scores[rows], is_positive[rows], mass[rows]
        check_group(*columns, side, curve, point_of_row[rows] - origin)


@pytest.mark.parametrize(("side", "weighted"), [(0, False), (1, False), (1, True)])
@pytest.mark.parametrize("spread", SPREADS)
def test_long_columns_of_any_spread(spread, side, weighted):
    random = np.random.default_rng(0)
    is_positive = random.random(ROWS) < 0.3
    scores = SPREADS[spread](random.normal(size=ROWS) + is_positive)
    group = random.choice(3, ROWS, p=[0.3, 1e-4, 0.6999]) if side else np.zeros(ROWS, int)
    check(scores, is_positive, group, side, weighted)


@pytest.mark.parametrize(("side", "weighted"), [(1, False), (0, True)])
@pytest.mark.parametrize("spread", SPREADS)
def test_a_rare_class_of_any_spread(spread, side, weighted):
    random = np.random.default_rng(0)
    is_positive = (random.random(2 * ROWS) < 0.02) == side
    scores = SPREADS[spread](random.normal(size=2 * ROWS) + is_positive)
    check(scores, is_positive, np.zeros(2 * ROWS, int), side, weighted)


@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0]), st.booleans()),
        min_size=1,
        max_size=80,
    ),
    st.integers(1, 4),
    st.integers(0, 1),
    st.booleans(),
)
@settings(max_examples=400)
def test_any_short_column(rows, groups, side, weighted):
    scores, is_positive = map(np.array, zip(*rows, strict=True))
    check(scores, is_positive, np.arange(len(rows)) % groups, side, weighted)


@pytest.mark.parametrize("design", ["none", "sample_weight", "count", "by", "cluster"])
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
