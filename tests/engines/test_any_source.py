"""Whatever the source, a verb gives what it gives on the same rows in memory."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.passes import file_source
from fastevals.studies import _subject
from tests.checks import assert_close
from tests.engines.grid import DEPENDENCE, SHAPES, SOURCES, VERBS

PARTS = 3
NOT_YET = pytest.mark.xfail(reason="the sources are being brought to one fold", strict=False)


def parts_of(table):
    return [table.take(rows) for rows in np.array_split(np.arange(len(table)), PARTS)]


class Sources:
    """Each method gives a table as that source, and the keywords that a verb then takes."""

    def __init__(self, request, folder, monkeypatch):
        self._request, self._folder, self._monkeypatch = request, folder, monkeypatch

    def _count_as_long(self, table):
        self._monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 0)
        self._monkeypatch.setattr(_subject, "dataset_of", lambda *_: pytest.fail("read whole"))
        self._monkeypatch.setattr(file_source, "_ROWS_PER_BATCH", len(table) // PARTS)

    def files(self, table, keywords, kept):
        self._count_as_long(table)
        for number, part in enumerate(parts_of(table)):
            pq.write_table(part, self._folder / f"{number}.parquet")
        return self._folder, keywords

    def stream(self, table, keywords, kept):
        self._count_as_long(table)
        return table.to_reader(100), keywords

    def state(self, table, keywords, kept):
        """Of jobs that each saved the rows of some items."""
        job = np.unique(table["item"], return_inverse=True)[1] % PARTS
        for number in range(PARTS):
            state = fe.Accumulator(**keywords, **kept)
            state.update(table.filter(job == number))
            state.save(self._folder / f"{number}.arrow")
        return self._folder, {"metrics": keywords["metrics"]}

    def dask(self, table, keywords, kept):
        import dask.config
        import dask.dataframe as dd

        self._monkeypatch.setitem(dask.config.config, "scheduler", "sync")
        return dd.from_pandas(table.to_pandas(date_as_object=False), PARTS), keywords

    def spark(self, table, keywords, kept):
        return self._request.getfixturevalue("spark_engine").frame(table, PARTS), keywords


@pytest.fixture
def as_source(request, tmp_path, monkeypatch):
    sources = Sources(request, tmp_path, monkeypatch)
    return lambda source, *given: getattr(sources, source.split()[-1].lower())(*given)


def assert_same_table(actual, expected):
    assert actual.column_names == expected.column_names
    assert len(actual) == len(expected) > 0
    for name in expected.column_names:
        ours, theirs = actual[name], expected[name]
        if pa.types.is_floating(theirs.type):
            undefined = np.isnan(theirs.to_numpy())
            assert_close(
                ours.to_numpy(), theirs.to_numpy(), 1e-6, 1e-12, undefined=undefined, err_msg=name
            )
        elif pa.types.is_temporal(theirs.type):
            assert ours.cast(theirs.type).equals(theirs), name
        else:
            assert ours.to_pylist() == theirs.to_pylist(), name


def cells():
    for verb, source, shape, dependence in itertools.product(VERBS, SOURCES, SHAPES, DEPENDENCE):
        if shape in VERBS[verb][2] and (verb, dependence) != ("sample_size", "Crossed"):
            cell = verb, source, shape, dependence
            name = "-".join(part.removeprefix("a ").replace(" ", "_") for part in cell)
            yield pytest.param(*cell, id=name, marks=[pytest.mark.slow, NOT_YET])


@pytest.mark.parametrize(("verb", "source", "shape", "dependence"), list(cells()))
def test_a_cell_equals_the_rows_in_memory(verb, source, shape, dependence, as_source):
    (call, kept, _), (table, keywords, metrics) = VERBS[verb], SHAPES[shape]
    keywords = keywords | DEPENDENCE[dependence] | {"metrics": metrics}
    expected = call(table, **keywords)
    data, keywords = as_source(source, table, keywords, kept)
    assert_same_table(call(data, **keywords).to_arrow(), expected.to_arrow())
