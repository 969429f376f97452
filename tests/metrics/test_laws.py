"""Laws that hold for the whole catalogue."""

from itertools import product

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastevals as fe
from tests.checks import assert_close, nonempty
from tests.samples import (
    EVERY_KIND,
    METRICS,
    SMOOTH,
    assert_alike,
    columns,
    each_column,
    may_be_undefined,
    numbers,
    rows_of,
)

each_kind = pytest.mark.parametrize("kind", EVERY_KIND)
OPTIONS = ("sample_weight", "count", "cluster")
each_design = pytest.mark.parametrize(
    "design",
    [
        [option for option, on in zip(OPTIONS, mask, strict=True) if on]
        for mask in product((0, 1), repeat=3)
    ],
    ids="+".join,
)


def designed(kind, design, rows=120):
    rng = np.random.default_rng(2)
    extra = {
        "sample_weight": rng.exponential(size=rows),
        "count": rng.integers(0, 4, rows),
        "cluster": rng.integers(0, 15, rows),
    }
    return columns(kind, rows) | {option: extra[option] for option in design}


def assert_same_results(kind, a, b):
    assert_alike(*(fe.evaluate(**given, metrics=SMOOTH[kind]) for given in (a, b)))
    assert_alike(
        *(fe.evaluate(**given, metrics=EVERY_KIND[kind], interval=None) for given in (a, b))
    )


@each_kind
@each_design
def test_row_order_does_not_matter(kind, design):
    given = designed(kind, design)
    assert_same_results(kind, given, rows_of(given, np.random.default_rng(0).permutation(120)))


@each_kind
@pytest.mark.parametrize(
    "design", [[], ["sample_weight"], ["cluster"], ["sample_weight", "cluster"]], ids="+".join
)
def test_a_count_equals_repeated_rows(kind, design):
    counted = designed(kind, [*design, "count"])
    repeated = rows_of(designed(kind, design), np.repeat(np.arange(120), counted["count"]))
    assert_same_results(kind, counted, repeated)
    assert next(iter(fe.evaluate(**counted))).n == counted["count"].sum()


@each_kind
@pytest.mark.parametrize("scale", [1e-200, 0.1, 3, 1e200])
def test_the_scale_of_weights_changes_only_sse(kind, scale):
    given, names = designed(kind, OPTIONS), [name for name in EVERY_KIND[kind] if name != "sse"]
    scaled = given | {"sample_weight": given["sample_weight"] * scale}
    assert_alike(fe.evaluate(**given, metrics=names), fe.evaluate(**scaled, metrics=names))
    if kind == "numbers":
        sse = [fe.evaluate(**own, metrics="sse")["sse"].value for own in (given, scaled)]
        assert sse[1] / scale == pytest.approx(sse[0])


@each_kind
def test_equal_weights_are_no_weights_and_a_zero_weight_is_no_row(kind):
    given, names = columns(kind), [name for name in EVERY_KIND[kind] if name != "sse"]
    weight = np.where(np.arange(120) < 100, 0.1, 0)
    assert_alike(
        fe.evaluate(**given, sample_weight=weight, metrics=names),
        fe.evaluate(**rows_of(given, slice(100)), metrics=names),
    )


@each_kind
@each_design
def test_each_group_equals_that_group_alone(kind, design):
    given, group = designed(kind, design, 300), np.random.default_rng(3).integers(0, 3, 300)
    for options in ({"metrics": SMOOTH[kind]}, {"metrics": EVERY_KIND[kind], "interval": None}):
        alone = [numbers(fe.evaluate(**rows_of(given, group == g), **options)) for g in range(3)]
        together = fe.evaluate(**given, by=group, **options)
        undefined = may_be_undefined(together)
        assert_close(numbers(together), np.vstack(alone), 1e-9, 1e-12, undefined=undefined)


@each_kind
def test_clusters_of_one_row_approach_independent_rows(kind):
    def gap(rows):
        given = columns(kind, rows) | {"metrics": SMOOTH[kind]}
        errors = [
            numbers(fe.evaluate(**given, cluster=c), ["std_error"]) for c in (None, np.arange(rows))
        ]
        return np.abs(errors[1] / errors[0] - 1).max()

    assert gap(100) < 2e-2
    assert gap(10_000) < 2e-4


@pytest.mark.parametrize(
    "names", [["c", "a", "b"], [-7, 10**15, 3], [2.0, 0.0, 1.0], [2**63 + 5, 2**63 + 4, 1]]
)
def test_relabelling_changes_nothing(names):
    given, lookup = (
        columns("classes"),
        np.array(names, np.uint64 if names[-1] == 1 and names[0] > 9 else None),
    )
    renamed = {keyword: lookup[codes] for keyword, codes in given.items()}
    assert_same_results("classes", given, renamed | {"labels": names})
    given = columns("probabilities")
    renamed = {
        "y_true": lookup[given["y_true"]],
        "y_proba": dict(zip(names, given["y_proba"].values(), strict=True)),
    }
    assert_same_results("probabilities", given, renamed | {"labels": names})


@pytest.mark.parametrize(
    ("names", "positive"), [([False, True], None), ([-1, 1], None), (["y", "n"], "n"), ([1, 0], 0)]
)
def test_naming_the_positive_class_changes_nothing(names, positive):
    given = columns("scores")
    renamed = given | {"y_true": np.array(names)[given["y_true"]], "positive": positive}
    assert_same_results("scores", given, renamed)


def chunked(values):
    whole = pa.concat_arrays([pa.nulls(3, pa.array(values).type), pa.array(values)])
    return pa.chunked_array([whole[3:10], whole[10:10], whole[10:]])


CONTAINERS = {
    "list": np.ndarray.tolist,
    "pandas": lambda values: pd.Series(values, index=np.arange(len(values))[::-1]),
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas categorical": lambda values: pd.Series(values, dtype="category"),
    "pandas frame": pd.DataFrame,
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow slices": chunked,
    "arrow dictionaries": lambda values: pa.chunked_array(
        [c.dictionary_encode() for c in chunked(values).chunks]
    ),
    "big-endian, strided": lambda values: np.repeat(values, 2).astype(
        values.dtype.newbyteorder(">")
    )[::2],
    "column": lambda values: values[:, None],
    "masked": np.ma.masked_array,
    "objects": lambda values: values.astype(object),
}


@pytest.mark.slow
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", [*EVERY_KIND, "text"])
def test_the_container_does_not_matter(kind, container):
    given = designed("classes" if kind == "text" else kind, OPTIONS)
    if kind == "text":
        kind, names = "classes", np.array(["ash", "a rather long name", "élm"])
        given |= {keyword: names[given[keyword]] for keyword in ("y_true", "y_pred")}
    assert_same_results(kind, given, each_column(CONTAINERS[container], given))


FRAMES = {
    "dict": lambda table: {name: table[name] for name in table.column_names},
    "pandas": lambda table: table.to_pandas().assign(unused=[object()] * len(table)),
    "polars": pl.from_arrow,
    "duckdb": duckdb.from_arrow,
    "reader": lambda table: table.to_reader(17),
}


@each_kind
@pytest.mark.parametrize("frame", FRAMES)
def test_the_frame_does_not_matter(kind, frame):
    given = designed(kind, OPTIONS)
    table = {}

    def name_in_table(values):
        table[name := f"column_{len(table)}"] = values
        return name

    names = each_column(name_in_table, given)
    named = fe.evaluate(FRAMES[frame](pa.table(table)), **names)
    assert_alike(named, fe.evaluate(**given))


@pytest.mark.slow
@each_kind
@pytest.mark.parametrize("design", [[], ["sample_weight", "cluster"]], ids="+".join)
def test_any_number_of_threads_gives_the_same_bits(kind, design):
    given = designed(kind, design, 270_000) | {
        "metrics": [n for n in EVERY_KIND[kind] if n != "spearman"]
    }
    for options in (
        {"metrics": SMOOTH[kind], "by": np.arange(270_000) % 3},
        {"metrics": SMOOTH[kind]},
        {"interval": fe.Bootstrap(72)},
        {"interval": fe.Bootstrap(72, scheme="multinomial")},
    ):
        one, *others = (fe.evaluate(**given | options, threads=n) for n in (1, 2, 3))
        assert np.isfinite(numbers(one)[~may_be_undefined(one)]).all()
        assert [numbers(report).tobytes() for report in others] == [numbers(one).tobytes()] * 2


@pytest.mark.slow
@each_kind
@given(rows=st.integers(1, 12), seed=st.integers(0, 10**6), resample=st.booleans())
def test_tiny_data_gives_ordered_ends_in_range_or_a_note(kind, rows, seed, resample):
    interval = fe.Bootstrap(64) if resample else "analytic"
    for row in nonempty(
        fe.evaluate(**columns(kind, rows, seed), metrics=EVERY_KIND[kind], interval=interval)
    ):
        low, high = METRICS[row.metric].bounds
        if (kind, row.metric) == ("probabilities", "brier"):
            high = 2  # it is summed over the classes
        if np.isnan(row.value + row.lower + row.upper) or row.lower == row.upper:
            assert row.note, row.metric
        else:
            assert low <= row.lower < row.upper <= high, row.metric
