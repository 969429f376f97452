"""Exports carry the call that made them, and none of its data."""

import gc
import json
import pickle
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import fastevals as fe

RNG = np.random.default_rng(0)
ROWS = {"y": RNG.random(90) < 0.5, "a": RNG.random(90), "b": RNG.random(90), "g": [1, 2, 3] * 30}
TWO = {"y_true": "y", "y_score": ["a", "b"]}
SEEDED = fe.Bootstrap(50, seed=7)


def record(result):
    return json.loads(result.to_arrow().schema.metadata[b"fastevals"], parse_constant=pytest.fail)


def test_files_have_the_settings_the_seed_and_the_version(tmp_path):
    study = fe.subsample(ROWS, **TWO, sizes=np.array([9, 30]), seed=np.int64(3), threads=1)
    study.write(tmp_path / "s.parquet")
    study.write(tmp_path / "s.arrow")
    tables = pq.read_table(tmp_path / "s.parquet"), feather.read_table(tmp_path / "s.arrow")
    for table in (*tables, pa.table(study), pickle.loads(pickle.dumps(study)).summary.to_arrow()):
        assert json.loads(table.schema.metadata[b"fastevals"]) == {
            "version": fe.__version__,
            "function": "subsample",
            "settings": TWO | {"metrics": None, "by": None, "fractions": None, "sizes": [9, 30]}
            | {"repeats": 100, "replace": False, "seed": 3, "interval": "analytic", "level": 0.95},
            "seed": 3,
            "then": [],
        }  # fmt: skip


@pytest.mark.parametrize(
    ("verb", "options", "part"),
    [
        (fe.evaluate, {}, lambda result: result.check("brier < 1")),
        (fe.compare, {"baseline": "b"}, lambda result: result.agreement),
        (fe.leaderboard, {"by": ["g"]}, lambda result: result),
        (fe.slices, {"by": "g", "min_rows": 5}, lambda result: result.disparity),
        (fe.drift, {"every": 45}, lambda result: result.shift),
        (fe.calibration, {"bins": 2}, lambda result: result),
        (fe.confusion, {"normalize": "true"}, lambda result: result.select("a").per_class),
        (fe.sample_size, {"margin": 0.1}, lambda result: result),
    ],
)
def test_each_verb_and_its_parts_know_the_call(verb, options, part):
    found = record(part(verb(fe.Predictions(ROWS, **TWO), **options)))
    assert found["function"] == verb.__name__
    assert (TWO | options).items() <= found["settings"].items()


def test_a_further_step_is_recorded_and_leaves_the_first_result_alone():
    report = fe.evaluate(ROWS, **TWO, interval=SEEDED, metrics=[fe.metrics.fbeta(2), "brier"])
    found = record(report.check("brier < 1"))
    assert found["then"] == [{"method": "check", "settings": {"rules": ["brier < 1"]}}]
    assert found["settings"]["metrics"] == ["fbeta(beta=2)", "brier"]
    assert (found["seed"], found["settings"]["interval"]["replicates"]) == (7, 50)
    assert record(report)["then"] == []


def test_a_state_brings_its_own_seed(tmp_path):
    state = fe.Accumulator(**TWO, metrics="brier", interval=SEEDED)
    state.update(ROWS)
    state.save(tmp_path / "state.arrow")
    assert record(fe.evaluate(tmp_path / "state.arrow"))["seed"] == 7
    assert record(fe.evaluate(state, interval="wald"))["settings"]["interval"] == "wald"


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pa.array])
def test_no_value_of_a_column_is_recorded(kind):
    secrets = kind(["secret one", "secret two"] * 20)
    rows = fe.Predictions(y_true=secrets, y_pred={"m": secrets}, cluster=fe.Serial(range(40)))
    by_values = fe.evaluate(y_true=secrets, y_pred=secrets, interval=fe.Bootstrap(strata=secrets))
    for result in (fe.evaluate(rows, by=secrets, metrics="accuracy"), by_values):
        assert "secret" not in json.dumps(record(result))


def test_no_path_is_recorded_and_the_json_is_strict(tmp_path):
    pq.write_table(pa.table(ROWS), file := tmp_path / "private.parquet")
    found = record(fe.evaluate(data=str(file), **TWO, threshold=np.inf, metrics="recall"))
    assert "private" not in json.dumps(found)
    assert found["settings"]["threshold"] == "inf"


def test_a_report_does_not_keep_its_columns_alive():
    values, groups = RNG.random(50), np.arange(50) % 2
    watched = weakref.ref(values), weakref.ref(groups)
    report = fe.evaluate(outcome={"a": values}, by=groups)
    del values, groups
    gc.collect()
    assert [column() for column in watched] == [None, None]
    assert record(report)["settings"]["outcome"] == {"a": "<values>"}
