"""Changing an array after binding it may change the answer, but cannot crash a kernel.

These run with bounds checks too, which turn a stray access into an IndexError.
"""

import threading
from contextlib import suppress

import numpy as np
import pytest

import fastevals as fe
from fastevals.kernels.ranking import ordering
from tests.embedding import hosts

RNG = np.random.default_rng(0)


def fill_with_noise(column):
    column.view(np.uint8)[:] = np.frombuffer(RNG.bytes(column.nbytes), np.uint8)


def fill_with_extremes(column):
    if column.dtype.kind == "f":
        column[:] = RNG.choice([np.nan, np.inf, -np.inf, 0], len(column))
    elif column.dtype.kind == "i":
        column[:] = RNG.choice([-(2**63), -1, 2**63 - 1], len(column))


def fill_with_zeros(column):
    column[:] = 0


def answered(rows):
    """How many of the calls gave a result. The others refused their input."""
    results = 0
    for index in range(len(hosts.CALLS)):
        with suppress(fe.InputError):
            results += bool(hosts.answer(rows, index))
    return results


@pytest.mark.parametrize("change", [fill_with_noise, fill_with_extremes, fill_with_zeros])
@pytest.mark.parametrize("used", [False, True], ids=["just bound", "already evaluated"])
def test_new_values(change, used):
    data = hosts.columns()
    rows = hosts.bound(data)
    for own in rows.values() if used else ():
        fe.evaluate(own)
    for name in data.keys() - {"day"}:
        change(data[name])
    data["class"] = hosts.columns()["class"]  # the one that the calls group by
    assert answered(rows)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_new_shape_or_type_changes_nothing():
    data = hosts.columns()
    expected, rows = hosts.answers(data), hosts.bound(data)
    data["score"].shape, data["other"].dtype, data["guess"].dtype = (2, -1), np.float64, np.int8
    assert [hosts.answer(rows, index) for index in range(len(expected))] == expected


def test_a_change_between_the_passes_of_a_sort_is_refused(monkeypatch):
    data, plan = hosts.columns(), ordering._plan_buckets

    def plan_and_change(*arguments):
        data["score"][::2] = 0.5
        return plan(*arguments)

    monkeypatch.setattr(ordering, "_plan_buckets", plan_and_change)
    with pytest.raises(fe.InputError, match="changed while"):
        fe.sweep(data, y_true="yes", y_score="score")


def test_a_new_cell_among_counted_classes_is_refused():
    true, predicted = np.arange(hosts.ROWS) % 2, np.arange(hosts.ROWS) % 2
    rows = fe.Predictions(y_true=true, y_pred={"a": predicted, "b": true})
    fe.evaluate(rows)
    predicted[::3] = 1
    with pytest.raises(fe.InputError, match="changed while"):
        fe.compare(rows, metrics="f1")


def test_changes_from_another_thread_during_the_calls():
    data, done = hosts.columns(), threading.Event()
    rows = hosts.bound(data)

    def keep_changing():
        while not done.is_set():
            for name in ("score", "other", "amount", "guess"):
                RNG.random(out=data[name], dtype=data[name].dtype)

    changer = threading.Thread(target=keep_changing)
    changer.start()
    try:
        assert answered(rows)
    finally:
        done.set()
        changer.join()
