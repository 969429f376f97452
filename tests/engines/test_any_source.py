"""Whatever the source, a verb gives what it gives on the same rows in memory."""

import itertools
import os
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.passes import file_source
from fastevals.studies import _subject
from fastevals.studies.predictions import dataset_of
from fastevals.studies.report import inquiry
from fastevals.studies.report.sections import Sections
from tests.checks import assert_close
from tests.engines.grid import (
    DEPENDENCE,
    FILES,
    PAGE,
    QUESTIONS,
    SHAPES,
    SOURCES,
    SPARK,
    STATE,
    STREAM,
    VERBS,
    page,
)

PARTS = 3
WITH_AVERAGES = "class probabilities", "several labels", "several outputs"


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

        # A cluster of other tests may be running, whose shuffle would need its own scheduler.
        in_process = dask.config.set({"scheduler": "sync", "dataframe.shuffle.method": "tasks"})
        self._request.addfinalizer(lambda: in_process.__exit__(None, None, None))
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


def assert_same_but_for_draws(actual, expected):
    """Buckets or replicates were drawn, so the errors are memory's only to within chance."""
    exact = [
        name
        for name in ("model", "baseline", "metric", "label", "value", "n")
        if name in expected.column_names
    ]
    assert_same_table(actual.select(exact), expected.select(exact))
    # From 256 buckets the error varies by 4.4%, and an end, which also takes their skew, by 3.2% of
    # the width. Some thousands are checked, so each may be off by four and a half times that.
    assert_close(actual["std_error"], expected["std_error"], rtol=0.2)
    for end in {"lower", "upper"} & set(expected.column_names):
        width = np.subtract(expected["upper"], expected["lower"])
        assert_close(np.subtract(actual[end], expected[end]) / width, 0 * width, atol=0.145)


def rests_on_buckets(verb, source, shape, dependence):
    """Without clusters, a state relates its models or its labels through random buckets of rows."""
    has_pairs = verb in ("compare", "leaderboard")
    has_labels = verb not in ("confusion", "calibration") and shape in WITH_AVERAGES
    return source == STATE and (has_pairs or has_labels) and "cluster" not in DEPENDENCE[dependence]


def cells():
    """Spark, and the quick tests, take a diagonal, on which every value of each axis occurs."""
    for places in itertools.product(
        *(enumerate(axis) for axis in (VERBS, SOURCES, SHAPES, DEPENDENCE))
    ):
        (v, s, _, d), cell = zip(*places, strict=True)
        verb, source, shape, dependence = cell
        shapes = VERBS[verb][2]
        if shape not in shapes or (verb, dependence) == ("sample_size", "Crossed"):
            continue
        on_diagonal = (shapes.index(shape) - v - s) % len(shapes) == 0 and (d - v - s) % len(
            DEPENDENCE
        ) == 0
        if (
            source in (SPARK, STREAM)
            and not on_diagonal
            and not os.environ.get("FASTEVALS_EVERY_CELL")
        ):
            continue
        name = "-".join(part.removeprefix("a ").replace(" ", "_") for part in cell)
        is_quick = on_diagonal and source in (FILES, STATE)
        yield pytest.param(*cell, id=name, marks=[] if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("verb", "source", "shape", "dependence"), list(cells()))
def test_a_cell_equals_the_rows_in_memory(verb, source, shape, dependence, as_source):
    (call, kept, _), (table, keywords, metrics) = VERBS[verb], SHAPES[shape]
    keywords = keywords | DEPENDENCE[dependence] | {"metrics": metrics}
    expected = call(table, **keywords)
    data, keywords = as_source(source, table, keywords, kept)
    actual = call(data, **keywords)
    if rests_on_buckets(verb, source, shape, dependence):
        assert_same_but_for_draws(actual.to_arrow(), expected.to_arrow())
    else:
        assert_same_table(actual.to_arrow(), expected.to_arrow())
    if verb == "drift" and shape != "queries":
        assert_same_table(actual.shift.to_arrow(), expected.shift.to_arrow())


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("question", QUESTIONS)
def test_only_what_needs_all_the_rows_is_refused(question, source, as_source, monkeypatch):
    shape, asked, needs_rows = QUESTIONS[question]
    table, keywords, metrics = SHAPES[shape]
    keywords = keywords | {"metrics": metrics, "by": "site"} | asked

    def answer():
        data, given = as_source(source, table, keywords, {})
        if needs_rows:
            monkeypatch.setattr(_subject, "dataset_of", dataset_of)
        return fe.evaluate(data, **given).to_arrow()

    expected = fe.evaluate(table, **keywords).to_arrow()
    if needs_rows and source not in (FILES, STREAM):
        with pytest.raises(fe.InputError, match="rows"):
            answer()
    elif "interval" in asked and not needs_rows:
        assert_same_but_for_draws(answer(), expected)
    else:
        assert_same_table(answer(), expected)


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_a_subsample_needs_the_rows(source, as_source):
    table, keywords, metrics = SHAPES["numbers"]
    keywords = keywords | {"metrics": metrics}
    study = partial(fe.subsample, fractions=[0.5], repeats=5)
    data, given = as_source(source, table, keywords, {})
    if source in (FILES, STREAM):
        assert_same_table(study(data, **given).to_arrow(), study(table, **keywords).to_arrow())
    else:
        with pytest.raises(fe.InputError, match="needs the rows"):
            study(fe.Accumulator.load(data) if source == STATE else data, **given)


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("shape", ["scores", "a long table"])
def test_a_report_has_the_tables_of_the_rows(shape, source, as_source, monkeypatch):
    monkeypatch.setattr(Sections, "_pictures", lambda *_: [])
    monkeypatch.setattr(inquiry, "_MOST_DESCRIBED", 2)
    monkeypatch.setattr(inquiry, "_LEAST_RANKED", 2)
    table, keywords, metrics = SHAPES[shape]
    keywords = keywords | {"metrics": metrics[:1], "cluster": "user"}
    asked = {"by": "site", "time": "date"}
    require = [f"{rule} > 0" for rule in (metrics[0], f"{metrics[0]}[baseline=b]")]
    expected = fe.report(table, **keywords, **asked, require=require)
    data, given = as_source(source, table, keywords, asked | {"every": "day"})
    found = fe.report(data, **given, **asked, require=require)
    *sections, subject = found._sections
    assert (found._answer, found._requirements) == (expected._answer, expected._requirements)
    assert sections == expected._sections[:-1]
    assert {"Leaderboard", "Comparison", "Worst slices", "Drift"} < {s.heading for s in sections}
    assert "of a and b alone" in subject.lines[-1]


def test_the_manual_has_this_table():
    assert "<!-- sources -->" in page() == PAGE.read_text()
