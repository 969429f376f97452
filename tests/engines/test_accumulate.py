"""Dask and Spark give what one `evaluate` gives."""

import doctest
import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fastevals as fe
import fastevals.dask
import fastevals.spark
from fastevals.passes import dask_source, spark_source, tasks
from fastevals.states.accumulator import Accumulator
from tests.samples import assert_same

pytestmark = pytest.mark.slow

FLIGHTS = fe.datasets.flights().sort_by("date")
SCORES = {
    "y_true": "late",
    "y_score": ["p_logistic", "p_boosted"],
    "cluster": "date",
    "missing": "drop",
}
CLASSES = {"y_true": "status", "y_pred": "status_boosted", "cluster": "date"}
DELAYS = {
    "y_true": "delay",
    "y_pred": "delay_boosted",
    "metrics": ["mse", "mae", "r2"],
    "cluster": "date",
    "missing": "drop",
}


@pytest.mark.parametrize("settings", [SCORES, CLASSES, DELAYS], ids=["scores", "classes", "delays"])
def test_flights_with_groups_and_clusters(engine, settings):
    total = engine.accumulate(engine.frame(FLIGHTS, 3), by="origin", **settings)
    assert_same(fe.evaluate(total), fe.evaluate(FLIGHTS, by="origin", **settings))


@pytest.mark.parametrize("targets", [{"y_true": "late"}, {}], ids=["targets", "none"])
def test_periods_serve_drift(engine, targets):
    settings = {"y_score": "p_boosted", "time": "date", "missing": "drop", **targets}
    total = engine.accumulate(engine.frame(FLIGHTS, 3), every="day", **settings)
    periods, expected = fe.drift(total, every="month"), fe.drift(FLIGHTS, every="month", **settings)
    assert len(periods) == len(expected) == 9 * 4 * len(targets)
    assert_same(periods.shift, expected.shift)


@pytest.mark.parametrize(
    "settings", [{"outcome": "late"}, {"y_true": "late", "y_score": "p_boosted", "query": "date"}]
)
def test_other_shapes_accumulate(engine, settings):
    frame, settings = engine.frame(FLIGHTS, 3), settings | {"missing": "drop"}
    assert_same(fe.evaluate(engine.accumulate(frame, **settings)), fe.evaluate(FLIGHTS, **settings))


def test_many_partitions_of_which_some_are_empty(engine):
    frame = engine.where(engine.frame(FLIGHTS, 18), "month != 4 and month != 8")
    kept = FLIGHTS.filter(~pc.field("month").isin([4, 8]))
    total = engine.accumulate(frame, by="month", **SCORES)
    assert_same(fe.evaluate(total), fe.evaluate(kept, by="month", **SCORES))


def test_a_frame_without_rows_gives_a_state_that_adds_nothing(engine):
    nothing = engine.accumulate(engine.where(engine.frame(FLIGHTS, 2), "month > 12"), **SCORES)
    everything = fe.Accumulator(**SCORES)
    everything.update(FLIGHTS)
    assert_same(fe.evaluate(nothing.merge(everything)), fe.evaluate(FLIGHTS, **SCORES))


@pytest.mark.parametrize("process_dies", [False, True], ids=["exception", "dead process"])
def test_a_task_that_fails_once_counts_once(engine, process_dies, tmp_path):
    def fail():
        if process_dies:
            os._exit(1)
        raise OSError("The disk is away.")

    marker = tmp_path / "failed"
    frame = engine.failing_once(engine.frame(FLIGHTS, 3), marker, fail)
    total = engine.accumulate(frame, by="origin", **SCORES)
    assert marker.exists()
    assert_same(fe.evaluate(total), fe.evaluate(FLIGHTS, by="origin", **SCORES))


def test_the_driver_gets_one_state_and_no_rows(engine, monkeypatch):
    received = []
    monkeypatch.setattr(Accumulator, "update", lambda *_, **__: pytest.fail("rows on the driver"))
    for source in (dask_source, spark_source):
        monkeypatch.setattr(
            source, "unpacked", lambda state: received.append(state) or tasks.unpacked(state)
        )
    total = engine.accumulate(engine.frame(FLIGHTS, 10), **CLASSES)
    assert len(received) == 1
    assert fe.evaluate(total)["accuracy"].n == len(FLIGHTS)


def test_no_two_partitions_or_calls_share_bootstrap_weights(engine):
    # Copies that shared their weights would make the standard error at least √2 times too large.
    rows = FLIGHTS.select(["delay", "delay_boosted"]).drop_null().slice(0, 1024)
    later = rows.set_column(0, "delay", pc.add(rows["delay"].cast("float64"), 1e-9))
    settings = {"y_true": "delay", "y_pred": "delay_boosted", "metrics": ["mae"]}
    first, second = (
        engine.accumulate(
            engine.frame(pa.concat_tables([each] * 2), 2), interval=fe.Bootstrap(2000), **settings
        )
        for each in (rows, later)
    )
    found = fe.evaluate(first.merge(second))["mae"]
    expected = fe.evaluate(pa.concat_tables([rows] * 4), **settings)["mae"]
    assert found.value == pytest.approx(expected.value)
    assert found.std_error == pytest.approx(expected.std_error, rel=0.12)


def test_a_users_metric_reaches_the_workers_and_comes_back(engine):
    cubed = fe.metrics.mean_of("cubed", lambda y, p: abs(y - p) ** 3, direction="lower")
    settings = DELAYS | {"metrics": [cubed]}
    total = engine.accumulate(engine.frame(FLIGHTS, 2), **settings)
    assert_same(fe.evaluate(total), fe.evaluate(FLIGHTS, **settings))


def test_awkward_names_and_labels_given_as_an_iterator(engine):
    table = pa.table({"y": ["a", "b", "b", "a"], "Y": ["a", "b", "a", "a"], "x.`z": [1, 1, 2, 2]})
    settings = {"y_true": "y", "y_pred": "Y", "by": "x.`z", "positive": "b"}
    total = engine.accumulate(engine.frame(table, 2), labels=iter("ba"), **settings)
    assert_same(
        fe.evaluate(total),
        fe.evaluate(table, labels=["b", "a"], **settings),
        undefined=["undefined:"],
    )


def test_bad_rows_on_a_worker_raise_an_input_error(engine):
    table = pa.table({"y": [0, 1, 0, 1], "p": [0.1, 0.9, 0.2, None]})
    with pytest.raises(fe.InputError, match=r"in partition 1, first \w+ at row 1 .*missing="):
        engine.accumulate(engine.frame(table, 2), y_true="y", y_score="p")


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        ({"by": "orign"}, fe.InputError, "no column 'orign'.*Did you mean 'origin'"),
        ({"metrics": ["roc_aux"]}, fe.InputError, "roc_aux"),
        ({"clusters": "date"}, TypeError, "Did you mean 'cluster'"),
    ],
)
def test_mistakes_are_refused_before_any_task_runs(engine, mistake, error, message, tmp_path):
    marker = tmp_path / "read"
    frame = engine.failing_once(engine.frame(FLIGHTS.slice(0, 10), 2), marker, lambda: None)
    with pytest.raises(error, match=message):
        engine.accumulate(frame, **SCORES | mistake)
    assert not marker.exists()


def test_a_local_table_is_refused(engine):
    with pytest.raises(fe.InputError, match=r"DataFrame, not Table.*Accumulator\.update"):
        engine.accumulate(FLIGHTS, **SCORES)


@pytest.mark.parametrize(
    ("adapter", "module", "package"),
    [
        (fastevals.dask, "dask.dataframe", r"dask\[dataframe\]"),
        (fastevals.spark, "pyspark.sql", "pyspark"),
    ],
    ids=["dask", "spark"],
)
def test_a_missing_engine_names_its_package(adapter, module, package, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"pip install {package}$"):
        adapter.accumulate(FLIGHTS, **SCORES)


@pytest.mark.parametrize("name", ["accumulate", "evaluate"])
def test_the_example_holds(engine, name):
    text = getattr(engine.adapter, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


def test_a_seeded_bootstrap_on_dask_repeats():
    import dask.dataframe as dd

    def state(seed, shift=0):
        rows = {"y": np.zeros(400), "p": np.random.default_rng(0).normal(size=400) + shift}
        keywords = {"y_true": "y", "y_pred": "p", "interval": fe.Bootstrap(200, seed=seed)}
        return fastevals.dask.accumulate(dd.from_dict(rows, 4), **keywords, metrics="bias")

    states = state(0), state(0), state(1), state(0, shift=1)
    first, again, reseeded, other_rows = (fe.evaluate(each)["bias"].replicates for each in states)
    assert np.array_equal(first, again)
    for unrelated in (reseeded, other_rows):
        assert abs(np.corrcoef(first, unrelated)[0, 1]) < 0.3
