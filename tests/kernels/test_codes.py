from collections import Counter

import numba
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastevals.columns.encoding import encode
from fastevals.kernels.classes.confusion import cross_integers
from fastevals.kernels.coding.codes import compact, group_rows, joined, narrow_codes, sum_by, take
from fastevals.runtime.pool import using_threads
from tests.checks import assert_equal


def decoded(encoded):
    value_of = dict(zip(encoded.used.tolist(), encoded.values.tolist(), strict=True))
    return [value_of[code] for code in encoded.codes.tolist()]


@given(st.one_of(st.lists(st.integers(-most, most - 1), min_size=1) for most in (30, 400, 2**63)))
def test_integers_survive_encoding(values):
    assert decoded(encode(np.array(values))) == values


@pytest.mark.parametrize("values", [[0.0, 0.5], [0.0, np.nan], [0.0, np.inf], [0, 64], [0, 2**62]])
def test_only_near_whole_numbers_are_narrow(values):
    assert narrow_codes(np.array(values)) is None


TEXT = st.text("ab\0é", max_size=10) | st.text("ab", min_size=1, max_size=3).map(
    lambda s: "x" * 9 + s + "y" * 9
)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
@given(labels=st.lists(TEXT, min_size=1, max_size=20), start=st.integers(0, 9))
def test_long_text_columns_survive_encoding(kind, labels, start):
    rows = [labels[k] for k in np.random.default_rng(0).integers(0, len(labels), 9000)]
    whole = pa.array(rows, kind)
    encoded = encode(pa.chunked_array([whole[start:4500], whole[4500:]]))
    assert decoded(encoded) == rows[start:]
    assert len(encoded.values) == len(set(rows[start:]))


@pytest.mark.parametrize("values", [700, 5000])
def test_text_with_many_values_survives_encoding(values):
    rows = [f"user {k % values}" for k in range(140_000)]
    assert decoded(encode(pa.chunked_array([rows[:70_001], rows[70_001:]]))) == rows


@pytest.mark.parametrize(("late", "fits"), [(5, True), (-9, True), (200, False), (-(2**63), False)])
def test_crossing_counts_or_declines(late, fits):
    true, predicted = np.random.default_rng(0).integers(-3, 9, (2, 200_000))
    predicted[-1] = late
    crossed = cross_integers(true, predicted)
    assert (crossed is not None) == fits
    if fits:
        counts = {(t, p): n for t, p, n in zip(*crossed[:2], crossed.rows.ravel(), strict=True)}
        assert counts == Counter(zip(true, predicted, strict=True))


@given(st.lists(st.integers(0, 20), min_size=1), st.sampled_from([21, 10**9]))
def test_compacting_grouping_and_summing(keys, size):
    keys = np.array(keys)
    distinct, ranks = compact(keys, size)
    assert distinct.tolist() == sorted(set(keys))
    assert np.array_equal(distinct[ranks], keys)
    order, offsets = group_rows(ranks, len(distinct))
    assert np.array_equal(order, np.argsort(keys, kind="stable"))
    sums = sum_by(ranks, np.column_stack([np.ones(len(keys)), keys]), len(distinct))
    assert np.array_equal(sums.T, [np.diff(offsets), np.diff(offsets) * distinct])


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checks_reach_the_kernels():
    with pytest.raises(IndexError):
        take(np.zeros(10), np.full(5000, 10))


@pytest.mark.parametrize("sizes", [(3, 5, 7), (2**20, 2**20, 3)])
@pytest.mark.parametrize("rows", [10, 300_000])
def test_joined_codes_count_in_mixed_radix(sizes, rows):
    rng = np.random.default_rng(0)
    kinds = (np.int64, np.uint32, np.uint8)
    codes = [rng.integers(0, size, rows, kind) for size, kind in zip(sizes, kinds, strict=True)]
    keys, size = joined((None, 1), *zip(codes, sizes, strict=True))
    assert size == np.prod(sizes)
    assert np.array_equal(keys, np.ravel_multi_index(codes, sizes))


@pytest.mark.parametrize("threads", [1, 3])
def test_long_columns_are_grouped_in_stable_order_and_gathered(threads):
    rng = np.random.default_rng(0)
    codes, values = rng.integers(0, 50, 600_001).astype(np.uint32), rng.random(600_001)
    codes[-1] = 51
    with using_threads(threads):
        order, offsets = group_rows(codes, 52)
        assert_equal(order, np.argsort(codes, kind="stable"))
        assert_equal(np.diff(offsets), np.bincount(codes))
        assert_equal(take(values, order), values[order])
        assert_equal(compact(codes, 52)[0], np.unique(codes))
