"""Tables keep the digits that matter."""

import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastevals as fe
from fastevals.results.result import Result
from fastevals.results.rounding import p_value
from tests.checks import nonempty


def printed(result):
    """The cells of a table's Markdown, by heading."""
    lines = [line for line in result._as("markdown").splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def read(cells):
    return np.array([float(cell.replace(",", "")) for cell in cells])


@given(
    centre=st.sampled_from([-2500.0, 1e-7, 0.3, 1.0, 999.9, 123456.0, 4e13]),
    steps=st.lists(st.integers(-50, 50), min_size=2, max_size=8),
    scale=st.integers(2, 9),
)
def test_numbers_that_differ_print_in_their_order(centre, steps, scale):
    numbers = centre * (1 + np.array(steps) * 1.0137 * 10.0**-scale)
    column = read(printed(Result(pa.table({"x": numbers})))["x"])
    as_row = pa.table({f"x{k}": [number] for k, number in enumerate(numbers)})
    row = read(cell for (cell,) in printed(Result(as_row)).values())
    for shown in (column, row):
        assert (np.sign(shown - shown[:, None]) == np.sign(numbers - numbers[:, None])).all()


def test_other_numbers_keep_four_digits_and_none_rounds_to_a_limit():
    table = pa.table({"x": [0.123456, 0.999972, 0.619981, 12345.678, np.nan, None]})
    shown = printed(Result(table, limits=[0.62]))["x"]
    assert shown == ("0.1235", "0.99997", "0.61998", "12,346", "–", "")


def test_values_without_intervals_are_told_apart():
    report = fe.evaluate(outcome={"a": [1500.21] * 2, "b": [1500.24] * 2}, interval=None)
    assert printed(report)["value"] == ("1,500.21", "1,500.24")
    assert all("1,500.24" in report.format(way) for way in ("interval", "se", "sd"))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_printed_threshold_flags_the_rows_that_its_line_counts(dtype):
    rng = np.random.default_rng(0)
    score, y = (1 - rng.random(50) ** 9 / 7).astype(dtype), rng.random(50) < 0.5
    sweep = fe.sweep(y_true=y, y_score=score)
    for table in map(printed, (sweep, sweep.thinned(10))):
        flagged = (score >= read(table["threshold"])[:, None]).sum(axis=1)
        assert flagged.tolist() == (read(table["tp"]) + read(table["fp"])).tolist()
    best = sweep.best("f1")
    for name in ("threshold", "threshold_lower", "threshold_upper"):
        assert float(re.search(rf"^{name} +(\S+)", str(best), re.M)[1]) == getattr(best, name)
    title = re.search(r"Threshold: (\S+)\.", str(sweep.at(best.threshold)))
    assert float(title[1]) == best.threshold


@pytest.mark.parametrize("style", ["markdown", "latex"])
def test_a_wide_deviation_leaves_the_value_its_digits(style):
    outcome = np.tile([-5000.0, 5000.0], 50_000) + 123.4  # a standard error of 16
    table = fe.evaluate(outcome=outcome).format("sd", style=style)
    assert nonempty(re.findall(r"([\d,.]+) \S+ 5,000", table)) == ["123"]


@pytest.mark.parametrize(
    ("p", "level", "shown"),
    [
        (0.04996, 0.95, "0.04996"),
        (0.0503, 0.95, "0.0503"),
        (0.0503, 0.99, "0.050"),
        (0.31, np.nan, "0.31"),
        (1e-9, 0.95, "< 0.0001"),
    ],
)
def test_a_p_value_shows_its_side_of_the_level(p, level, shown):
    assert p_value(p, level) == shown
