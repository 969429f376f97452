"""Every verb on a small and a large input, through Python and through the command."""

import subprocess
import sys
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.dummy import DummyClassifier

import fastevals as fe
from benchmarks import data

sizes = pytest.mark.parametrize("rows", [1000, data.MILLION], ids=["small", "large"])
_ONE = {"y_true": "y", "y_score": "old"}
_TWO = {"y_true": "y", "y_score": ["old", "new"]}
VERBS = {
    "evaluate": _ONE,
    "compare": _TWO,
    "leaderboard": _TWO,
    "confusion": _ONE,
    "sweep": _ONE,
    "calibration": _ONE,
    "slices": _ONE | {"by": "site"},
    "drift": _ONE | {"time": "date", "every": "month"},
    "sample_size": _ONE | {"margin": 0.01},
    "subsample": _ONE | {"metrics": "brier", "repeats": 10},
}


@cache
def _predictions(rows):
    (y, old), (_, new) = data.chances(rows), data.chances(rows, seed=1)
    date = np.datetime64("2024-01-01") + np.arange(rows) * 180 // rows
    return pa.table({"y": y, "old": old, "new": new, "site": data.codes(rows, 5), "date": date})


def _folds(rows):
    """Two procedures' scores, on a fold for each 200 rows."""
    folds = np.arange(rows // 200)
    scores = np.random.default_rng(0).normal(0.8, 0.01, 2 * len(folds))
    models = np.repeat(["old", "new"], len(folds))
    return pa.table({"model": models, "fold": np.tile(folds, 2), "accuracy": scores})


@pytest.mark.verbs
@sizes
class TestPython:
    @pytest.mark.parametrize("verb", VERBS)
    def test_verb(self, measure, verb, rows):
        ours = partial(getattr(fe, verb), _predictions(rows), **VERBS[verb])
        measure(f"fe.{verb}, {rows:,} rows", ours, rows=rows, rounds=5)

    def test_report(self, measure, rows, tmp_path):
        def ours():
            fe.report(_predictions(rows), **_TWO).write(tmp_path / "report.html")

        measure(f"fe.report, {rows:,} rows", ours, rows=rows, rounds=1)

    def test_compare_runs(self, measure, rows):
        ours = partial(fe.compare_runs, folds := _folds(rows), metrics="accuracy")
        measure(f"fe.compare_runs, {len(folds):,} rows", ours, rows=len(folds))

    def test_cross_validate(self, measure, rows):
        """The estimator costs next to nothing, which leaves our own time."""
        y, score = data.scores(rows)

        def ours():
            return fe.cross_validate({"prior": DummyClassifier()}, score[:, None], y, cv=5).folds

        measure(f"fe.cross_validate, {rows:,} rows", ours, rows=rows, rounds=3)


@pytest.mark.ratios
@pytest.mark.parametrize("kind", ["plain", "weights", "1,000 clusters"])
@pytest.mark.parametrize("metric", ["f1", "brier", "roc_auc"])
def test_slices_by_design(measure, metric, kind):
    """Two columns of 5 and 6 values, and their pairs."""
    rows, rng = data.MILLION, np.random.default_rng(0)
    (y, chance), by = data.chances(rows), {f"c{k}": rng.integers(0, k, rows) for k in (5, 6)}
    designs = {
        "weights": {"sample_weight": data.weights(rows)},
        "1,000 clusters": {"cluster": data.codes(rows, 1000)},
    }
    options = {"metrics": metric, "by": by, "depth": 2, **designs.get(kind, {})}
    ours, case = partial(fe.slices, y_true=y, y_score=chance, **options), f"41 slices, {metric}"
    usual = f"{case}, plain" if kind in designs else None
    measure(f"{case}, {kind}", ours, rows=rows, usual=usual, rounds=3)


def _flags(options):
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            yield from ["--" + name.replace("_", "-").replace("metrics", "metric"), str(value)]


COMMANDS = {
    **{v.replace("_", "-"): ["rows.parquet", *_flags(options)] for v, options in VERBS.items()},
    "report": ["rows.parquet", *_flags(_TWO), "--output", "report.html"],
    "accumulate": ["rows.parquet", *_flags(_ONE), "--output", "state.arrow"],
    "merge": ["0.arrow", "1.arrow", "--output", "state.arrow"],
    "compare-runs": ["folds.parquet", "--metric", "accuracy"],
}


@pytest.mark.commands
@sizes
@pytest.mark.parametrize("command", COMMANDS)
def test_command(measure, command, rows, tmp_path):
    table = _folds(rows) if command == "compare-runs" else _predictions(rows)
    if command == "merge":
        for number in range(2):
            state = fe.Accumulator(**_ONE)
            state.update(table.slice(number * rows // 2, rows // 2))
            state.save(tmp_path / f"{number}.arrow")
    else:
        pq.write_table(table, tmp_path / COMMANDS[command][0])

    def ours():
        (tmp_path / "state.arrow").unlink(missing_ok=True)
        words = [sys.executable, "-m", "fastevals", command, *COMMANDS[command]]
        subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)

    measure(f"fastevals {command}, {len(table):,} rows", ours, rows=len(table), rounds=3)
