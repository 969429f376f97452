"""Files can be read again, and an error names the file and the row in it."""

import os
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv, feather

import fastevals as fe
from fastevals.evidence.dataset import Dataset
from fastevals.passes import file_source
from fastevals.passes.file_source import FileSource
from fastevals.passes.source import Scan
from fastevals.reading import text
from fastevals.runtime.progress import reporting_to

pytestmark = pytest.mark.slow

NAMED = {"y_true": "y", "y_score": "p"}
ROWS = pa.table({"y": np.arange(100) % 2, "p": np.arange(100) / 128, "g": np.arange(100) % 3})
WRITERS = {"parquet": pq.write_table, "csv": csv.write_csv, "arrow": feather.write_feather}


class Collect(Scan):
    def __init__(self, on_batch=len):
        self.on_batch = on_batch

    def of_partition(self, number, batches):
        tables = []
        for batch in batches:
            self.on_batch(batch)
            tables.append(batch)
        return self.merge(tables)

    def merge(self, results):
        return pa.concat_tables(results)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(file_source, "_ROWS_PER_BATCH", 32)


@pytest.fixture(params=WRITERS)
def suffix(request):
    return request.param


def written(table, suffix):
    """Files that start at rows 0, 10, 10 and 25, so that the first batch spans several."""
    parts = {"a": table[:10], "b": table[:0], "c": table[10:25], "d": table[25:]}
    for name, part in parts.items():
        WRITERS[suffix](part, f"{name}.{suffix}")
    return [f"*.{suffix}"]


def with_scores(changes):
    scores = ROWS["p"].to_pylist()
    for row, value in changes.items():
        scores[row] = value
    return ROWS.set_column(1, "p", pa.array(scores))


def test_every_pass_has_the_named_columns_and_reports_its_rows(suffix):
    source, jobs = FileSource(written(ROWS, suffix), NAMED, "g"), {}

    def listener(title, total):
        jobs[title] = total, (steps := [])
        return steps.append

    with reporting_to(listener):
        assert source.scan(Collect(), ["y", "p", "g"], "First") == ROWS
        assert source.scan(Collect(), ["p"], "Second") == ROWS.select(["p"])
    assert [(jobs[title][0], sum(jobs[title][1])) for title in ("First", "Second")] == [
        (100, 100)
    ] * 2


def test_files_are_listed_and_typed_once(monkeypatch):
    source = FileSource(written(ROWS, "csv"), NAMED, None)
    first = source.scan(Collect(), ["y", "p"], "")
    csv.write_csv(ROWS, "e.csv")
    monkeypatch.setattr(text, "types_of_batches", lambda *_: pytest.fail("typed again"))
    assert source.scan(Collect(), ["y", "p"], "") == first


@pytest.mark.parametrize("during", [False, True], ids=["between passes", "during a pass"])
@pytest.mark.parametrize(
    "change",
    [lambda path: os.utime(path, (1, 1)), lambda path: os.truncate(path, 9), os.remove],
    ids=["touched", "cut", "removed"],
)
def test_a_file_that_changes_is_named(suffix, change, during):
    source = FileSource(written(ROWS, suffix), NAMED, None)
    source.scan(Collect(), ["y", "p"], "")
    waiting = [Path(f"c.{suffix}")]

    def change_once(_batch=None):
        if waiting:
            change(waiting.pop())

    if not during:
        change_once()
    with pytest.raises(fe.InputError, match=f"^c.{suffix} changed while"):
        source.scan(Collect(change_once), ["y", "p"], "")


@pytest.mark.parametrize(
    ("row", "name", "row_in_file"), [(9, "a", 9), (10, "c", 0), (24, "c", 14), (99, "d", 74)]
)
def test_a_bad_row_is_named_by_its_file(suffix, row, name, row_in_file):
    paths = written(with_scores({3: None, 60: None, row: 7.0}), suffix)
    keywords = NAMED | {"missing": "drop"}
    message = rf"not probabilities, in {name}.{suffix}, first 7.0 at row {row_in_file} \("
    with pytest.raises(fe.InputError, match=message):
        fe.Accumulator(metrics="log_loss", by="g", **keywords).update(paths)

    def check(batch):
        Dataset(batch, keywords).models.scores["p"].require_probabilities()

    with pytest.raises(fe.InputError, match=message) as raised:
        FileSource(paths, keywords, "g").scan(Collect(check), ["y", "p", "g"], "")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_stray_text_is_named_by_its_file():
    Path("a.csv").write_text("y,p\n" + "1,0.5\n" * 50)
    Path("b.csv").write_text("y,p\n" + "1,0.5\n" * 40 + "0,oops\n")
    with pytest.raises(fe.InputError, match=r"in b\.csv, first 'oops' at row 40 "):
        FileSource(["*.csv"], NAMED, None).scan(Collect(), ["y", "p"], "")


def test_rows_in_memory_are_still_counted():
    with pytest.raises(fe.InputError, match="in 2 of 100 rows, first nan at row 3 "):
        fe.Accumulator(**NAMED).update(with_scores({3: np.nan, 60: np.nan}))
