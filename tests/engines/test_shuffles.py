"""The rows of one key come in one batch, and no frame is ever collected."""

import errno
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.passes import file_source, spark_source
from fastevals.passes.file_source import FileSource, SpilledSource
from fastevals.passes.source import ARRIVAL
from fastevals.studies import _subject
from tests.engines.test_sources import listing

rng = np.random.default_rng(0)
ROWS = pa.table(
    {
        "row": np.arange(3000),
        "text": pa.array(rng.choice(["a", "A", "b", "B", "é"], 3000), mask=rng.random(3000) < 0.01),
        "number": rng.integers(40, size=3000),
    }
)
KEY = ["text", "number"]


def assert_whole_keys(source):
    scan = listing(lambda _, tables: [np.array([t["row"], t[ARRIVAL]]) for t in tables])
    partitions = source.scan(scan, ["row", ARRIVAL], "")
    batches, arrivals = zip(*(table for tables in partitions for table in tables), strict=True)
    assert len(batches) > 2
    in_order = np.concatenate(batches)[np.concatenate(arrivals).argsort()]
    assert in_order.tolist() == ROWS["row"].to_pylist()
    keys = [ROWS.take(rows).drop_null().group_by(KEY).aggregate([]) for rows in batches]
    assert sum(map(len, keys)) == len(pa.concat_tables(keys).group_by(KEY).aggregate([])) == 200


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.dictionary("int8", "string")])
def test_a_temporary_file_keeps_each_key_together(kind, monkeypatch):
    monkeypatch.setattr(file_source, "_ROWS_PER_BATCH", 500)
    rows = ROWS.set_column(1, "text", ROWS["text"].cast(kind))
    assert_whole_keys(SpilledSource([rows[:1234], rows[1234:]], KEY))


def test_files_keep_each_key_together(tmp_path, monkeypatch):
    monkeypatch.setattr(file_source, "_ROWS_PER_BATCH", 500)
    pq.write_table(ROWS, path := str(tmp_path / "rows.parquet"))
    assert_whole_keys(FileSource([path], {"outcome": "row", "item": KEY}, None).shuffled(KEY))


@pytest.mark.slow
def test_an_engine_keeps_each_key_together(engine):
    frame = engine.frame(ROWS, 4)
    assert_whole_keys(engine.source(frame, KEY))


def test_sorted_tables_are_cut_between_keys():
    rows = ROWS.drop_null().sort_by([(name, "ascending") for name in KEY])
    tables = (rows[start : start + 7] for start in range(0, len(rows), 7))
    cut = list(spark_source._cut_between_keys(tables, KEY))
    assert pa.concat_tables(cut) == rows
    assert sum(len(table.group_by(KEY).aggregate([])) for table in cut) == 200 < 2 * len(cut)


@pytest.mark.slow
def test_a_collation_of_spark_does_not_mix_keys(spark_engine):
    from pyspark.sql.functions import collate

    frame = spark_engine.frame(ROWS.drop_null(), 2)
    source = spark_engine.source(frame.withColumn("text", collate("text", "UTF8_LCASE")), ["text"])
    scan = listing(lambda _, batches: [t for batch in batches for t in batch["text"].to_pylist()])
    texts = np.concatenate(source.scan(scan, ["text"], ""))
    assert np.count_nonzero(texts[1:] != texts[:-1]) == 4


def test_a_stream_keeps_its_order_and_names_a_bad_row(monkeypatch):
    monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 0)
    monkeypatch.setattr(file_source, "_ROWS_PER_BATCH", 500)
    rows = pa.table({"y": np.arange(3000) % 2, "p": np.where(np.arange(3000) == 2345, np.nan, 0.5)})
    with pytest.raises(fe.InputError, match=r"in the stream, first .* at row 2,345 "):
        fe.evaluate(rows.to_reader(77), y_true="y", y_score="p")


def test_a_full_disk_names_the_way_round(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(file_source.tempfile, "TemporaryFile", lambda **_: Full())
    with pytest.raises(fe.InputError, match=r"No space left.*TMPDIR"):
        SpilledSource([ROWS], KEY)


@pytest.mark.slow
@pytest.mark.parametrize(
    "collecting",
    [
        fe.Predictions,
        fe.subsample,
        lambda frame, **keywords: fe.Accumulator(**keywords).update(frame),
    ],
)
def test_what_needs_the_rows_refuses_to_collect_them(engine, collecting):
    with pytest.raises(fe.InputError, match=r"never collected.*frame\.(compute|toArrow)\(\)"):
        collecting(engine.frame(ROWS, 2), outcome="number")
