"""Rows are added to their groups and clusters wherever they lie, and chunks are not joined."""

import tracemalloc
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as sklearn

import fastevals as fe
from fastevals.design import design
from fastevals.evidence.frame import Frame
from fastevals.kernels.coding import chunks
from fastevals.kernels.means.scattering import PROBES, Layout, probe_rows, tally
from fastevals.summaries.counts import class_statistics, confusion
from tests.checks import assert_close, assert_equal

RNG, ROWS = np.random.default_rng(0), 150_000
# Mixed groups, then a long run of one, and a group of a single row.
GROUP = np.r_[RNG.integers(0, 5, ROWS - 9001), np.full(9000, 5), 6]
AMOUNT = RNG.normal(size=ROWS) + 1e9 * GROUP
GUESS = AMOUNT + RNG.standard_t(5, ROWS) * (1 + GROUP)
CLASS = RNG.integers(0, 4, ROWS)
CALLED = np.where(RNG.random(ROWS) < 0.7, CLASS, RNG.integers(0, 4, ROWS))
OPTIONS = {
    "plain": {},
    "weights": {"sample_weight": RNG.lognormal(size=ROWS)},
    "counts": {"count": RNG.integers(1, 4, ROWS), "sample_weight": RNG.lognormal(size=ROWS)},
    "clusters": {"cluster": RNG.integers(0, 300, ROWS), "sample_weight": RNG.lognormal(size=ROWS)},
}
TASKS = {
    "usual numbers": (AMOUNT, GUESS, None),
    "other numbers": (AMOUNT, GUESS, ["pearson", "explained_variance", "pinball(0.3)"]),
    "classes": (CLASS, CALLED, ["accuracy", "f1_macro", "recall"]),
}
NUMBERS = ["value", "std_error", "lower", "upper", "n"]


def numbers_of(result, columns=NUMBERS):
    table = result.to_arrow()
    return np.array([table[column].to_numpy() for column in columns], float)


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: pytest.fail(f"{name} was called"))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("option", OPTIONS)
def test_scattered_groups_give_what_each_gives_alone_with_no_sort(task, option, monkeypatch):
    (y, p, metrics), options = TASKS[task], OPTIONS[option]
    forbid(monkeypatch, design, "group_rows")
    grouped = fe.evaluate(y_true=y, y_pred=p, metrics=metrics, by=GROUP, **options)
    by_group = numbers_of(grouped).reshape(len(NUMBERS), 7, -1)
    for group in (0, 5):
        own = {name: column[group == GROUP] for name, column in options.items()}
        alone = fe.evaluate(
            y_true=y[group == GROUP], y_pred=p[group == GROUP], metrics=metrics, **own
        )
        assert_close(by_group[:, group], numbers_of(alone), 1e-9)


def test_weighted_groups_far_from_zero_match_scikit_learn():
    weight = OPTIONS["weights"]["sample_weight"]
    report = fe.evaluate(y_true=AMOUNT, y_pred=GUESS, by=GROUP, sample_weight=weight).to_pandas()
    for metric, score in {"r2": sklearn.r2_score, "mse": sklearn.mean_squared_error}.items():
        expected = [
            score(AMOUNT[k == GROUP], GUESS[k == GROUP], sample_weight=weight[k == GROUP])
            for k in range(6)
        ]
        assert_close(report[report.metric == metric].value.to_numpy()[:6], expected, 1e-9)


@pytest.mark.parametrize("task", TASKS)
def test_neither_threads_nor_chunks_change_a_bit(task, monkeypatch):
    y, p, metrics = TASKS[task]
    edges = {"y_true": [40_001, 40_001, 99_999], "y_pred": [8192, 8200], "by": [70_000]}
    for whole in ({"y_true": y, "y_pred": p}, {"y_true": y, "y_pred": p, "by": GROUP % 6}):
        expected = numbers_of(fe.evaluate(**whole, metrics=metrics, threads=1))
        chunked = {k: pa.chunked_array(np.split(column, edges[k])) for k, column in whole.items()}
        with monkeypatch.context() as patch:
            forbid(patch, chunks, "concatenated")
            assert_equal(numbers_of(fe.evaluate(**chunked, metrics=metrics, threads=3)), expected)


def test_a_bad_value_in_a_chunk_is_named_by_its_row():
    guess = np.where(np.arange(ROWS) == 100_123, np.inf, GUESS)
    with pytest.raises(fe.InputError, match=r"100,?123"):
        fe.evaluate(y_true=AMOUNT, y_pred=pa.chunked_array(np.split(guess, 3)), by=GROUP)


@pytest.mark.parametrize("task", ["usual numbers", "classes"])
def test_pairs_and_resamples_of_scattered_groups_are_those_of_sorted_ones(task):
    (y, p, metrics), order = TASKS[task], np.argsort(GROUP[:600], kind="stable")
    weight, results = OPTIONS["weights"]["sample_weight"], []
    for rows in (np.arange(600), order):
        given = {"y_true": y[rows], "by": GROUP[rows], "sample_weight": weight[rows]}
        models = {"a": p[rows], "b": np.where(rows % 3, p[rows], y[rows])}
        drawn = fe.evaluate(**given, y_pred=p[rows], metrics=metrics, interval=fe.Bootstrap(64))
        paired = fe.compare(**given, y_pred=models, metrics=metrics)
        results.append([numbers_of(drawn), numbers_of(paired, ["lower", "upper"])])
    for scattered, in_order in zip(*results, strict=True):
        assert_close(scattered, in_order, 1e-9)


def test_an_outlier_in_the_first_row_of_a_group_costs_no_digits():
    weight, guess = np.r_[1e-40, np.ones(ROWS - 1)], np.r_[1e12, GUESS[1:]]
    report = fe.evaluate(y_true=AMOUNT, y_pred=guess, by=GROUP, sample_weight=weight, metrics="mse")
    expected = np.bincount(GROUP, weight * (guess - AMOUNT) ** 2) / np.bincount(GROUP, weight)
    assert_close(report.to_arrow()["value"].to_numpy(), expected, 1e-12)


def test_every_probe_is_a_row_of_its_cell():
    rows = probe_rows(Layout.of_codes(GROUP.astype(np.uint32), 7))
    assert_equal(GROUP[rows], np.arange(7).repeat(PROBES).reshape(7, PROBES))


@pytest.mark.parametrize("in_order", [False, True])
def test_tallies_match_a_counter(in_order):
    group = np.sort(GROUP) if in_order else GROUP
    layout = Layout.of_codes(group.astype(np.uint32), 7)
    layout = Layout.of_offsets(layout.sorted_offsets()) if in_order else layout
    counts = Counter(((group * 4 + CLASS) * 4 + CALLED).tolist())
    twos, threes = np.full((2, ROWS), [[2.0], [3.0]])
    table = tally(layout, twos, threes, True, (CLASS.astype(np.uint8), CALLED.astype(np.uint8)), 4)
    assert_equal(table, np.outer([counts[key] for key in range(7 * 16)], [3, 6, 12, 24]))


@pytest.mark.parametrize("kind", [np.int8, np.int16, np.int64])
def test_groups_whose_least_value_comes_late_keep_their_keys(kind):
    group = np.r_[RNG.integers(-50, 100, ROWS - 1), -128].astype(kind)
    table = fe.evaluate(y_true=AMOUNT, y_pred=GUESS, by=group, metrics="mae").to_arrow()
    keys, sizes = np.unique(group, return_counts=True)
    assert_equal([table["by"].to_numpy(), table["n"].to_numpy()], [keys, sizes])


@pytest.mark.parametrize("late", [2, 9, -(2**63)])
def test_classes_counted_by_group_as_they_are_found_allow_for_a_late_one(late):
    called, labels = np.r_[CALLED[:-2], late, 0], list(dict.fromkeys([3, 1, 2, 0, late]))
    given = {"y_true": CLASS, "y_pred": called, "labels": labels, "metrics": "recall"}
    table = fe.evaluate(**given, by=GROUP % 6).to_pandas()
    for group in (0, 5):
        rows = group == GROUP % 6
        expected = sklearn.recall_score(CLASS[rows], called[rows], labels=labels[:4], average=None)
        assert_close(table[table.by == group].value.to_numpy()[:4], expected, 1e-12)


def test_classes_counted_for_one_grouping_are_counted_again_for_another():
    weight = OPTIONS["weights"]["sample_weight"]
    rows = fe.Predictions(y_true=CLASS, y_pred=CALLED, sample_weight=weight)
    for group in (GROUP % 2, GROUP // 4, np.zeros(ROWS, int)):
        values = fe.evaluate(rows, metrics="accuracy", by=group).to_arrow()["value"].to_numpy()
        hits = np.bincount(group, weight * (CLASS == CALLED))
        assert_close(values, hits / np.bincount(group, weight), 1e-12)


def test_too_many_replicates_are_refused_before_any_sum(monkeypatch):
    forbid(monkeypatch, Frame, "measures")
    with pytest.raises(fe.InputError, match="the limit is"):
        fe.evaluate(y_true=AMOUNT, y_pred=GUESS, by=GROUP, interval=fe.Bootstrap(10**7))


def weighted_classes(classes, rows):
    rng = np.random.default_rng(1)
    true = rng.integers(0, classes, rows)
    called = np.where(rng.random(rows) < 0.75, true, rng.integers(0, classes, rows))
    weight = rng.lognormal(size=rows)
    return {"y_true": true, "y_pred": called, "sample_weight": weight, "task": "classification"}


def test_the_memory_of_weighted_classes_follows_their_cells():
    given = weighted_classes(600, 6000)
    fe.evaluate(**weighted_classes(40, 400))
    tracemalloc.start()
    try:
        fe.evaluate(**given)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 600 * 6 * 600 * 8 * 2  # two arrays of classes by alternatives


def test_the_strongest_heavy_rows_give_the_interval_of_them_all(monkeypatch):
    given = weighted_classes(60, 1500) | {"metrics": ["accuracy", "f1_macro", "mcc"]}
    screened = numbers_of(fe.evaluate(**given))
    monkeypatch.setattr(confusion, "FEW_CLASSES", 60)
    assert_close(screened, numbers_of(fe.evaluate(**given)), 1e-12)
    monkeypatch.setattr(confusion, "_MOST_TABLE_ENTRIES", 0)
    assert (numbers_of(fe.evaluate(**given))[2] > screened[2]).all()


def test_each_of_many_weighted_classes_has_the_interval_of_its_own_table():
    given = weighted_classes(class_statistics.FEW_CLASSES + 1, 1500)
    of_all = numbers_of(fe.evaluate(**given, metrics="recall"))
    two_classes = given | {side: given[side] == 7 for side in ("y_true", "y_pred")}
    assert_close(of_all[:, 7], numbers_of(fe.evaluate(**two_classes, metrics="recall"))[:, 0], 1e-9)
