"""Columns of pandas, Polars and Arrow keep their values, their order and their rows."""

import datetime as dt
import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
import fastevals.dask
from fastevals.studies import _subject

SIZES = ["small", "medium", "large", "huge"]
RANDOM = np.random.default_rng(5)
PLACES = RANDOM.integers(0, 4, 240)
NAMES = np.array(SIZES)[PLACES].tolist()
LOSSES = PLACES + RANDOM.random(240)
MEANS = [LOSSES[place == PLACES].mean() for place in range(4)]
DECLARED = ["tiny", *SIZES]
ORDERED = {
    "pandas": pd.Series(pd.Categorical(NAMES, DECLARED, ordered=True)),
    "bare categorical": pd.Categorical(NAMES, DECLARED, ordered=True),
    "polars": pl.Series(NAMES, dtype=pl.Enum(DECLARED)),
    "arrow": pa.DictionaryArray.from_arrays(PLACES + 1, DECLARED, ordered=True),
}


def column(result, name):
    return result.to_arrow()[name].to_pylist()


def assert_means_in_order(report, names=SIZES):
    assert column(report, "size") == names
    assert column(report, "value") == pytest.approx(MEANS)


@pytest.mark.parametrize("sizes", ORDERED.values(), ids=ORDERED)
def test_groups_and_classes_come_in_their_declared_order(sizes):
    assert_means_in_order(fe.evaluate(outcome=LOSSES, by={"size": sizes}, metrics="mean"))
    confusion = fe.confusion(y_true=sizes, y_pred=NAMES[::-1])
    assert list(confusion.labels) == SIZES
    expected = np.bincount(PLACES * 4 + PLACES[::-1], minlength=16).reshape(4, 4)
    assert confusion.matrix.tolist() == expected.tolist()


@pytest.mark.parametrize("most_rows", [10**6, -1])
def test_a_file_keeps_the_declared_order(tmp_path, monkeypatch, most_rows):
    monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", most_rows)
    table = pa.table({"loss": LOSSES, "size": ORDERED["arrow"]})
    pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=50)
    assert_means_in_order(fe.evaluate(path, outcome="loss", by="size", metrics="mean"))


@pytest.mark.parametrize("cluster", [None, "size", "shop"])
def test_a_saved_state_keeps_the_declared_order_until_plain_text_joins_it(tmp_path, cluster):
    rows = pd.DataFrame({"loss": LOSSES, "size": ORDERED["pandas"], "shop": np.arange(240) % 30})
    state = fe.Accumulator(outcome="loss", by="size", cluster=cluster, metrics="mean")
    for name in reversed(SIZES):
        state.update(rows[rows["size"] == name])
    state.save(tmp_path / "state.arrow")
    state = fe.Accumulator.load(tmp_path / "state.arrow")
    assert_means_in_order(fe.evaluate(state))
    state.update(rows.astype({"size": str}))
    report = fe.evaluate(state)
    assert column(report, "size") == sorted(SIZES)
    assert column(report, "value") == pytest.approx([MEANS[k] for k in np.argsort(SIZES)])


def test_a_saved_state_keeps_the_order_of_its_classes(tmp_path):
    rows = pd.DataFrame({"y": ORDERED["pandas"], "p": NAMES[::-1], "shop": np.arange(240) % 30})
    call = {"y_true": "y", "y_pred": "p", "cluster": "shop", "metrics": "recall"}
    state = fe.Accumulator(**call)
    for name in reversed(SIZES):
        state.update(rows[rows["y"] == name])
    state.save(tmp_path / "state.arrow")
    report = fe.evaluate(fe.Accumulator.load(tmp_path / "state.arrow"))
    recalls = [(PLACES[::-1][place == PLACES] == place).mean() for place in range(4)]
    assert (column(report, "label"), column(report, "value")) == (SIZES, pytest.approx(recalls))
    assert column(report, "std_error") == pytest.approx(
        column(fe.evaluate(rows, **call), "std_error")
    )


def test_missing_categories_come_last():
    sizes = pd.Categorical([None, "large", "small"] * 2, SIZES, ordered=True)
    report = fe.evaluate(outcome=[1.0, 2, 3] * 2, by={"size": sizes}, metrics="mean")
    assert [(row.size, row.value) for row in report] == [("small", 3), ("large", 2), (None, 1)]


@pytest.mark.parametrize("as_given", [lambda c: c, pa.array, lambda c: pd.IntervalIndex(c)])
def test_intervals_come_from_the_lowest(as_given):
    bands = pd.cut(np.array([1, 7, 30, 500])[PLACES], [0, 5, 10, 100, 1000])
    report = fe.evaluate(outcome=LOSSES, by={"size": as_given(bands)}, metrics="mean")
    assert [name.replace(".0", "") for name in column(report, "size")] == list(
        map(str, bands.categories)
    )
    assert column(report, "value") == pytest.approx(MEANS)


STEPS = RANDOM.permutation(240) // 6
WAVES = np.sin(STEPS / 4) + RANDOM.random(240)
STEP_NAMES = [f"step {step}" for step in range(40)]


@pytest.mark.parametrize(
    "times",
    [
        pd.period_range("1999-12-01", periods=40, freq="W")[STEPS],
        pd.Series(pd.period_range("1995Q3", periods=40, freq="Q")[STEPS]).astype("category"),
        pd.Categorical.from_codes(STEPS, STEP_NAMES, ordered=True),
        pd.to_datetime(STEPS * 7, unit="ns", utc=True),
        [
            f"{day.year}/{day.month}/{day.day}"
            for day in pd.date_range("2024-09-25", periods=40)[STEPS]
        ],
    ],
)
def test_serial_clusters_follow_any_ordered_column(times):
    found, expected = (fe.evaluate(outcome=WAVES, cluster=fe.Serial(t)) for t in (times, STEPS))
    assert found["mean"].std_error == pytest.approx(expected["mean"].std_error)


IDS = [uuid.UUID(bytes=RANDOM.bytes(16)) for _ in range(3)]


@pytest.mark.parametrize(
    "held",
    [
        list,
        pd.Series,
        lambda ids: pl.Series(ids, dtype=pl.Object),
        lambda ids: pa.array([i and i.bytes for i in [None, *ids]], pa.binary(16)).cast(pa.uuid())[
            1:
        ],
    ],
)
def test_uuids_are_told_apart_and_named_by_value(held):
    ids = [each and uuid.UUID(str(each)) for each in [*IDS, None] * 2]
    report = fe.evaluate(outcome=np.arange(8.0), by={"id": held(ids)}, metrics="mean")
    expected = {str(each): place + 2 for place, each in enumerate(IDS)} | {None: 5}
    assert {row.id: row.value for row in report} == expected


def test_keys_that_are_not_text_are_written_in_hexadecimal(tmp_path):
    report = fe.evaluate(outcome=[1.0, 2, 3, 4], by={"key": [b"a", b"\xff\0"] * 2}, metrics="mean")
    report.write(tmp_path / "a.csv"), report.write(tmp_path / "a.json")
    assert pd.read_csv(tmp_path / "a.csv")["key"].tolist() == ["a", "0xff00"]
    assert [row["key"] for row in json.loads((tmp_path / "a.json").read_text())] == ["a", "0xff00"]


@pytest.mark.parametrize(
    ("numbers", "mean"),
    [
        ([2, np.float16(0.5), None, np.int8(2)], 1.5),
        (np.array([np.float16(0.25), 1], object), 0.625),
        ([True, 0, False, 3], 1),
    ],
)
def test_numbers_of_several_types_keep_their_values(numbers, mean):
    assert fe.evaluate(outcome=numbers, missing="drop", metrics="mean")["mean"].value == mean


@pytest.mark.parametrize(
    "days",
    [pa.array([0, 1 - 2**31], pa.date32()), pa.array([0, 2**63 - 1], pa.timestamp("us", "UTC"))],
)
def test_a_date_that_cannot_be_printed_names_no_group(days):
    with pytest.raises(fe.InputError, match="years 1 to 9999"):
        fe.evaluate(outcome=[1.0, 2.0], by=days)


def test_the_first_and_last_dates_name_groups():
    days = [dt.date.min, dt.date.max, None]
    assert column(fe.evaluate(outcome=[1.0, 2, 3], by={"day": days}, metrics="mean"), "day") == days


def test_a_named_index_is_a_column_unless_a_column_has_its_name():
    index = pd.MultiIndex.from_arrays([NAMES, -LOSSES], names=["size", "loss"])
    rows = pd.DataFrame({"loss": LOSSES}, index)
    report = fe.evaluate(rows, outcome="loss", by="size", metrics="mean")
    assert {row.size: row.value for row in report} == pytest.approx(
        dict(zip(SIZES, MEANS, strict=True))
    )


def test_the_named_index_of_a_dask_frame_is_a_column():
    dataframes = pytest.importorskip("dask.dataframe")
    rows = dataframes.from_pandas(pd.DataFrame({"loss": LOSSES}, pd.Index(PLACES, name="size")), 2)
    report = fastevals.dask.evaluate(rows, outcome="loss", by="size", metrics="mean")
    assert_means_in_order(report, [0, 1, 2, 3])


TRUE, SCORES = pd.Series([0, 1, 1, 0]), pd.Series([0.1, 0.8, 0.7, 0.3])
SORTED = SCORES.sort_values()


@pytest.mark.parametrize(
    "call",
    [
        lambda: fe.evaluate(y_true=TRUE, y_score={"a": SCORES, "b": SORTED}),
        lambda: fe.evaluate(TRUE.to_frame("y"), y_true="y", y_score=SORTED),
        lambda: fe.evaluate({"y": TRUE, "p": SORTED}, y_true="y", y_score="p"),
        lambda: fe.evaluate(y_true=TRUE, y_proba=pd.DataFrame({0: 1 - SORTED, 1: SORTED})),
        lambda: fe.evaluate(y_true=TRUE, y_score=SCORES, cluster=fe.Serial(SORTED)),
        lambda: fe.evaluate(fe.Predictions(y_true=TRUE, y_score=SCORES), by=SORTED > 0.5),
        lambda: fe.Accumulator().update(y_true=TRUE, y_score=SORTED),
    ],
)
def test_one_index_in_two_orders_is_refused(call):
    with pytest.raises(fe.InputError, match=r"another order.*sort_index.*to_numpy"):
        call()


def test_indexes_with_other_labels_pair_by_position():
    held_out = TRUE.set_axis([7, 2, 9, 0])
    assert fe.evaluate(y_true=held_out, y_score=SCORES, metrics="roc_auc")["roc_auc"].value == 1


def test_a_table_may_export_only_an_array():
    class Batch:
        __arrow_c_array__ = pa.record_batch({"loss": [1.0, 4.0]}).__arrow_c_array__

    assert fe.evaluate(Batch(), outcome="loss")["mean"].value == 2.5
