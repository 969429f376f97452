import sqlite3
import threading
from contextlib import closing
from itertools import product
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv, feather

import fastevals as fe
from fastevals.binding.binding import bind
from fastevals.columns.arrays import as_arrow
from fastevals.reading import text
from fastevals.reading.batches import batches_of
from fastevals.reading.sources import beyond

ROWS = pa.table({"s": [i / 100 for i in range(100)], "other": ["x"] * 100, "y": [0, 1] * 50})
NAMED = {"y_true": "y", "y_score": "s"}
USED = ROWS.select(["y", "s"])


def write_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, 7)


WRITERS = {
    "a.parquet": lambda table, path: pq.write_table(table, path, row_group_size=7),
    "a.feather": feather.write_feather,
    "a.arrows": write_stream,
    "a.arrow": write_stream,
    "a.csv": csv.write_csv,
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
def test_batches_hold_the_named_columns_of_every_row(name):
    WRITERS[name](ROWS, name)
    batches = list(batches_of(name, NAMED, None, 30))
    assert pa.concat_tables(batches) == USED
    assert [len(batch) for batch in batches] in ([30, 30, 30, 10], [28, 28, 28, 16])
    assert [beyond(name, NAMED, None, most) for most in (99, 100)] == [(name, True), (name, False)]
    assert fe.evaluate(name, **NAMED).to_dict() == fe.evaluate(ROWS, **NAMED).to_dict()


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_without_rows_gives_one_empty_batch(name):
    WRITERS[name](ROWS[:0], name)
    (batch,) = batches_of(name, NAMED, "other")
    assert (batch.column_names, len(batch)) == (["y", "s", "other"], 0)


@pytest.mark.parametrize("name", WRITERS)
def test_unknown_columns_and_cut_files_are_bad_input(name):
    WRITERS[name](ROWS, name)
    with pytest.raises(fe.InputError, match="no column 'others'"):
        list(batches_of(name, NAMED, "others"))
    Path(name).write_bytes(Path(name).read_bytes()[:-8])
    with pytest.raises(fe.InputError, match=f"Cannot read {name}"):
        list(batches_of(name, NAMED, None))


def test_small_files_are_joined_in_one_type():
    pq.write_table(pa.table({"y": pa.array([1], pa.int8()), "s": [1]}), "a.parquet")
    pq.write_table(pa.table({"s": [0.5], "y": [0]}), "b.parquet")
    assert list(batches_of("*.parquet", NAMED, None)) == [pa.table({"y": [1, 0], "s": [1, 0.5]})]


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
@pytest.mark.parametrize("path", ["t", "t/", "t/day=*", "URI"])
def test_folders_give_their_partitions_as_columns(name, path):
    null = "__HIVE_DEFAULT_PARTITION__"
    for folder in ("day=1/at=7", "day=2/at=a%2Fb", f"day={null}/at=7", "_temporary", ".cache"):
        Path("t", folder).mkdir(parents=True)
        WRITERS[name](ROWS[:2], f"t/{folder}/{name}")
    Path("t/_SUCCESS").touch()
    path = Path("t").absolute().as_uri() if path == "URI" else path
    (batch,) = batches_of(path, NAMED, ["day", "at"])
    assert batch["day"].to_pylist() == [1, 1, 2, 2, None, None]
    assert batch["at"].to_pylist() == ["7", "7", "a/b", "a/b", "7", "7"]
    assert fe.evaluate(path, by="day", metrics="accuracy", **NAMED).get("accuracy", group=2).n == 2


def test_a_pattern_reads_each_file_once():
    Path("t/u").mkdir(parents=True)
    pq.write_table(ROWS, "t/u/a.parquet")
    Path("t/_SUCCESS").touch()
    assert list(batches_of("t/**", NAMED, None)) == [USED]


def test_paths_without_data_are_bad_input():
    Path("t").mkdir()
    for path in ("t", Path("absent.csv").absolute().as_uri()):
        with pytest.raises(fe.InputError, match="no file"):
            list(batches_of(path, NAMED, None))


TEXTS = [
    ["1", "2", "3", "4"],
    ["1", "2", "3", "4.5"],
    ["1", "2", "NA", "4.0"],
    ["1", "2", "3", "01"],
    ["1", "NA", "", "cat"],
    ["true", "", "False", "true"],
    ["10", "2", "+3", "1e1"],
    ["1.0", "2", "3", "9007199254740993"],
    ["1", "2", "3", "9223372036854775808"],
]


@pytest.mark.parametrize("most", [1, 100])
def test_text_is_typed_as_the_whole_file_is(most, monkeypatch):
    monkeypatch.setattr(text, "_MOST_OUTCOMES", most)
    named = {"y_true": "y", "y_pred": "p", "y_score": "s", "cluster": "c"}
    for first, second in product(TEXTS, TEXTS[1:5:3] + TEXTS[7:8]):
        table = pa.table({"y": first, "p": second, "s": TEXTS[1], "c": first})
        csv.write_csv(table, "a.csv")
        whole = [as_arrow(column.values) for column in bind("a.csv", named).given.values()]
        batches = pa.concat_tables(batches_of("a.csv", named, None, 2))
        assert batches == pa.table(whole, table.column_names)


def test_stray_text_is_reported_with_its_row_in_the_file():
    Path("a.csv").write_text("y,s\n" + "1,0.5\n" * 9 + "0,oops\n")
    with pytest.raises(fe.InputError, match=r"'s' has text .* 'oops' at row 9 "):
        list(batches_of("a.csv", NAMED, None, 4))


@pytest.mark.parametrize("data", [ROWS, ROWS.to_pandas(), ROWS.to_pydict(), None])
def test_data_in_memory_comes_as_it_is(data):
    (batch,) = batches_of(data, NAMED, None, 10)
    same, long = beyond(data, NAMED, None, 10)
    assert batch is same is data
    assert not long


@pytest.mark.parametrize(("most", "expected"), [(20, True), (99, True), (100, False)])
def test_a_reader_loses_no_rows_to_being_measured(most, expected):
    data, long = beyond(ROWS.to_reader(7), NAMED, None, most)
    assert long == expected
    assert pa.concat_tables(batches_of(data, NAMED, None, 30)) == USED


def test_a_reader_may_be_bound_to_its_thread():
    with closing(sqlite3.connect(":memory:")) as database:
        rows = database.execute("select 1, 0.5")
        batches = (pa.record_batch({"y": [y], "s": [s]}) for y, s in rows)
        reader = pa.RecordBatchReader.from_batches(USED.schema, batches)
        assert list(batches_of(reader, NAMED, None)) == [pa.table({"y": [1], "s": [0.5]})]


def test_values_cannot_be_paired_with_batches():
    pq.write_table(ROWS, "a.parquet")
    assert beyond("a.parquet", NAMED, ROWS["other"], 1) == ("a.parquet", False)
    with pytest.raises(fe.InputError, match="by holds values"):
        list(batches_of("a.parquet", NAMED, ROWS["other"]))


def test_stopping_early_leaves_no_thread():
    pq.write_table(ROWS, "a.parquet")
    with batches_of("a.parquet", NAMED, None, 10) as batches:
        assert next(batches) == USED[:10]
    assert not [thread for thread in threading.enumerate() if "fastevals-reader" in thread.name]
