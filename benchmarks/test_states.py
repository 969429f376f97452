"""States: many small updates, merges and loads of many states, and the sizes of their files."""

from functools import cache, partial

import numpy as np
import pyarrow as pa
import pytest

import fastevals as fe
from benchmarks import by_hand, data
from benchmarks.data import MILLION
from benchmarks.sides import Peer, against

pytestmark = pytest.mark.states
BATCH_ROWS = 256


def _batches(count, rows=BATCH_ROWS):
    y, score = data.scores(count * rows)
    return list(zip(np.split(y, count), np.split(score, count), strict=True))


@cache
def _states(count, rows=BATCH_ROWS):
    states = [fe.Accumulator(metrics=["roc_auc"]) for _ in range(count)]
    for key, (state, (y, score)) in enumerate(zip(states, _batches(count, rows), strict=True)):
        state.update(y_true=y, y_score=score, key=key)
    return states


def _saved(states, folder):
    for number, state in enumerate(states):
        state.save(folder / f"{number}.arrow")
    return folder


def _appended(batches):
    kept = [(y.copy(), score.copy()) for y, score in batches]
    return by_hand.auc(*map(np.concatenate, zip(*kept, strict=True)))


@against(Peer("lists, then NumPy", _appended, tolerance=1e-6))
def test_small_updates(measure):
    batches = _batches(2000)

    def ours():
        total = fe.Accumulator(metrics=["roc_auc"])
        for y, score in batches:
            total.update(y_true=y, y_score=score)
        return fe.evaluate(total)

    case = "2,000 updates of 256 rows, then the AUC"
    measure(case, ours, batches, rows=2000 * BATCH_ROWS, rounds=5)


@pytest.mark.parametrize("count", [100, 1000])
@pytest.mark.parametrize("verb", ["Merging", "Loading"])
def test_many_states(measure, verb, count, tmp_path):
    states = _states(1000)[:count]
    if verb == "Merging":
        ours = partial(states[0].merge, *states[1:])
    else:
        ours = partial(fe.Accumulator.load, _saved(states, tmp_path))
    usual = f"{verb} 100 states" if count > 100 else None
    measure(f"{verb} {count:,} states", ours, rows=count * BATCH_ROWS, usual=usual, rounds=3)


def _read_files(folder):
    return [pa.ipc.open_file(path).read_all() for path in folder.iterdir()]


def _monitored_days(days, rows):
    """As a daily job keeps them: two models' usual metrics by site, with periods for drift."""
    y, new = data.chances(days * rows)
    columns = {"y": y, "new": new, "old": new[::-1].copy(), "site": data.codes(len(y), 3)}
    table = pa.table(columns | {"date": np.arange(days).repeat(rows).astype("M8[D]")})
    for day, batch in enumerate(table.to_batches(rows)):
        state = fe.Accumulator(
            y_true="y", y_score=["new", "old"], by="site", time="date", every="day"
        )
        state.update(batch, key=day)
        yield state


@against(Peer("PyArrow, only reading", _read_files, tolerance=None))
@pytest.mark.parametrize("kind", ["", " of two models by site"])
def test_daily_states(measure, kind, tmp_path):
    days, rows = 275, 200 if kind else 4000
    states = _monitored_days(days, rows) if kind else _states(days, rows)
    ours, case = partial(fe.Accumulator.load, _saved(states, tmp_path)), "275 daily states"
    measure(f"Loading and merging {case}{kind}", ours, tmp_path, rows=days * rows, rounds=3)


@pytest.mark.parametrize("count", [200, 2000])
def test_keyed_updates(measure, count):
    batches = _batches(count)

    def ours():
        total = fe.Accumulator(metrics=["roc_auc"])
        for key, (y, score) in enumerate(batches):
            total.update(y_true=y, y_score=score, key=key)
        return fe.evaluate(total)

    usual = "200 updates with keys" if count > 200 else None
    measure(f"{count:,} updates with keys", ours, rows=count * BATCH_ROWS, usual=usual, rounds=3)


_METRICS = ["log_loss", "accuracy", "precision", "recall", "f1", "mcc"]
SETTINGS = {
    "class metrics and log loss": {},
    "by 1,000 groups": {"by": "group"},
    "with 2,000 replicates": {"interval": "bootstrap"},
    "with AUC": {"metrics": ["roc_auc", *_METRICS]},
    "with AUC, max_scores=100_000": {"metrics": ["roc_auc", *_METRICS], "max_scores": 100_000},
}


@pytest.mark.parametrize("kind", SETTINGS)
def test_size(measure, benchmark, kind, tmp_path):
    y, chance = data.chances(10 * MILLION)
    rows, path = pa.table({"y": y, "p": chance, "group": data.codes(len(y), 1000)}), tmp_path / "s"

    def ours():
        total = fe.Accumulator(y_true="y", y_score="p", **{"metrics": _METRICS} | SETTINGS[kind])
        total.update(rows)
        total.save(path)

    measure(f"A state of 10M rows, {kind}", ours, rows=len(y), rounds=1)
    benchmark.extra_info["file_kilobytes"] = path.stat().st_size / 1000
