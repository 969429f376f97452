"""Arrays made from buffers, beside those that Arrow makes itself."""

from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastevals._arrow import numbers_in, text_array, times_in
from fastevals.binding.classes import label_array


@given(st.lists(st.text("a é日😀\0"), max_size=40))
def test_text(texts):
    assert text_array(texts) == pa.array(texts, pa.string())


@pytest.mark.parametrize("labels", [[None, True, False], [3, None], [None, "é", None, "b"], [0.5]])
def test_labels_with_nulls(labels):
    assert label_array(labels) == pa.array(labels)


@pytest.mark.parametrize("values", [[True, False, False] * 7, list(range(21)), [0.5, -1.0] * 9])
def test_numbers_in_slices_and_chunks(values):
    whole = pa.array(values)
    assert numbers_in(whole[9:]).tolist() == values[9:]
    assert numbers_in(pa.chunked_array([whole[3:10], whole[10:]])).tolist() == values[3:]


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.date64(), pa.timestamp("s"), pa.timestamp("us", "UTC")]
)
def test_times(kind):
    day = date if pa.types.is_date(kind) else datetime
    column = pa.chunked_array([[day(1950, 3, 1), None], [day(2031, 12, 31)]], kind)
    assert (times_in(column) == np.array(["1950-03-01", "2031-12-31"], "M8[D]")).all()
