"""Order statistics of a source, however little of it fits."""

from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastevals.evidence.grouping import Source
from fastevals.evidence.order_statistics import order_statistics, ordered_keys


class Batches(Source):
    def __init__(self, batches, most_bytes):
        self.batches, self.most_bytes = batches, most_bytes

    def fold(self, of_batch, join, doing):
        return reduce(join, map(of_batch, self.batches))


@given(
    st.lists(st.floats(allow_nan=False) | st.integers(-3, 3).map(float), min_size=1, max_size=80),
    st.sampled_from([300, 2000, np.inf]),
    st.booleans(),
)
def test_they_are_those_of_the_sorted_rows(values, most_bytes, is_counted):
    values = np.array(values)
    counts = 1 + np.arange(len(values)) % 3 * is_counted
    batches = [
        (ordered_keys(values[rows]), counts[rows] if is_counted else None)
        for rows in np.array_split(np.arange(len(values)), 3)
    ]
    columns = [lambda batch: batch, lambda batch: (batch[0] % 2, None)]
    found, parities = order_statistics(
        Batches(batches, most_bytes), columns, lambda rows: np.arange(0, rows, 17), "Ordering"
    )
    assert found.tolist() == ordered_keys(np.sort(values.repeat(counts))[::17]).tolist()
    assert parities.tolist() == np.sort(ordered_keys(values) % 2)[::17].tolist()
