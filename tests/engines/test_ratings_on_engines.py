"""Ratings from the frames of Dask and Spark."""

import pyarrow as pa
import pytest

import fastevals as fe
from tests.checks import assert_close
from tests.samples_of_battles import NAMED, battles

pytestmark = pytest.mark.slow
ROWS = battles(0).drop(columns="date")


@pytest.mark.parametrize(
    "options",
    [
        {"controls": "length", "sample_weight": "weight"},
        {"by": "topic", "cluster": fe.Crossed("prompt", "voter"), "interval": "bootstrap"},
    ],
    ids=["controls", "clusters"],
)
def test_a_frame_gives_what_its_rows_do(engine, options):
    frame = engine.frame(pa.table(ROWS), 3)
    ours, expected = (fe.ratings(data, **NAMED, **options).to_pandas() for data in (frame, ROWS))
    assert ours.model.equals(expected.model)
    numbers = ["value", "std_error", "lower", "upper", "n"]
    assert_close(ours[numbers], expected[numbers], rtol=1e-6)


def test_independent_rows_are_resampled_where_they_lie(engine):
    frame = engine.frame(pa.table(ROWS), 3)
    drawn = fe.ratings(frame, **NAMED, interval="bootstrap").to_pandas()
    assert_close(drawn.std_error, fe.ratings(ROWS, **NAMED).to_pandas().std_error, rtol=0.06)
