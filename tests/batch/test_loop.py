"""Updates by value, and small updates that wait in a buffer."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastevals as fe
from fastevals.columns.matrix import Entry
from fastevals.states import accumulator, buffer, pile
from tests.batch.cases import DESIGNS, MODELS, NEVER_TRUE, table
from tests.batch.test_merging import without_advice
from tests.samples import assert_same

ROWS = table()
OPTIONS = ("metrics", "labels", "positive", "missing")
UNDEFINED = [*NEVER_TRUE, "undefined:", "too few"]
Y, P = np.array([0, 1, 1, 0]), np.array([0.2, 0.9, 0.4, 0.5])
GOOD = {"y_true": Y, "y_score": P}


def options_of(keywords):
    return {name: value for name, value in keywords.items() if name in OPTIONS}


def values_of(rows, keywords):
    """The keywords with values in place of names, under the same names where those are shown."""

    def values(keyword, names):
        if isinstance(names, dict):
            return {label: rows[name] for label, name in names.items()}
        if keyword in ("y_true", "sample_weight", "count"):
            return rows[names]
        return {name: rows[name] for name in ([names] if isinstance(names, str) else names)}

    return {key: values(key, names) for key, names in keywords.items() if key not in OPTIONS}


def fed(*batches, **options):
    total = fe.Accumulator(**options)
    for batch in batches:
        total.update(**batch)
    return total


def assert_equals_the_rows(total, rows, keywords):
    report, expected = fe.evaluate(total), fe.evaluate(rows, **keywords)
    if keywords["y_true"] == "amount":
        report, expected = without_advice(report), without_advice(expected)
    assert_same(report, expected, 1e-7, UNDEFINED)


@pytest.fixture
def summarised(monkeypatch):
    """Gains an entry whenever rows are summarised."""
    calls, state_of = [], accumulator.state_of
    monkeypatch.setattr(accumulator, "state_of", lambda *a: calls.append(1) or state_of(*a))
    return calls


@pytest.mark.slow
@pytest.mark.parametrize("by_value", [True, False])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", MODELS)
def test_small_updates_wait_and_equal_the_rows(model, design, by_value, summarised):
    keywords = MODELS[model] | DESIGNS[design]
    if model == "numbers":  # a metric with a domain checks every batch at once
        keywords["metrics"] = [
            m for m in keywords["metrics"] if "deviance" not in m and m != "rmsle"
        ]
    rows = ROWS.drop_null()
    total = fe.Accumulator(**(options_of(keywords) if by_value else keywords))
    for batch in map(pa.table, rows.to_batches(10)):
        total.update(**values_of(batch, keywords)) if by_value else total.update(batch)
    assert total.rows == (sum(rows["count"].to_pylist()) if "count" in keywords else len(rows))
    assert len(summarised) <= 3
    assert_equals_the_rows(total, rows, keywords)


STEPS = st.lists(
    st.one_of(
        st.tuples(st.sampled_from(["update"] * 4 + ["keyed", "merge"]), st.integers(0, 30)),
        st.tuples(st.sampled_from(["read", "reset", "pickle", "copy"]), st.just(0)),
    ),
    max_size=14,
)


@pytest.mark.slow
@settings(max_examples=40, deadline=None)
@given(STEPS, st.sampled_from(list(MODELS)), st.sampled_from(list(DESIGNS)), st.booleans())
def test_any_mix_of_steps_equals_the_rows(steps, model, design, with_gaps):
    keywords = MODELS[model] | DESIGNS[design] | {"missing": "drop"}
    rows, target = table(520), keywords["y_true"]
    if with_gaps:
        gappy = pa.array(rows[target].to_numpy(), mask=np.arange(len(rows)) % 47 == 9)
        rows = rows.set_column(rows.column_names.index(target), target, gappy)
    else:
        rows = rows.set_column(len(rows.columns) - 1, "site", rows["site"].fill_null("z"))
    total, start, end = fe.Accumulator(**options_of(keywords)), 0, 0
    for step, size in [*steps, ("update", 50), ("update", 50)]:
        values = values_of(rows[end : end + size], keywords)
        end += size
        if step in ("update", "keyed"):
            total.update(**values, key=len(total.keys) if step == "keyed" else None)
        elif step == "merge":
            total = fed(values, **options_of(keywords)).merge(total)
        elif step == "reset":
            total.reset()
            start = end
        elif step == "read":
            rows_before = total.rows
            assert total.merge().rows == total.rows == rows_before
        else:
            total = copy.copy(total) if step == "copy" else pickle.loads(pickle.dumps(total))
    at_once = fe.Accumulator(**keywords)
    at_once.update(rows[start:end], key="all")
    assert (total.rows, total.dropped) == (at_once.rows, at_once.dropped)
    assert_equals_the_rows(total, rows[start:end], keywords)


CLASSES = {"y_true": ["a", "b", "b", "a"], "y_pred": ["a", "b", "a", "a"]}
MATRIX = {"y_true": Y, "y_proba": np.column_stack([1 - P, P])}
NUMBERS = {"y_true": P * 3, "y_pred": P}
BOUNDED = fe.metrics.mean_of("bounded", lambda y, p: abs(y - p) if p.max() < 9 else None)


@pytest.mark.parametrize(
    ("options", "good", "change", "message"),
    [
        ({}, GOOD, {"y_score": P * [1, np.nan, 1, 1]}, "y_score has missing values.*at row 1"),
        ({}, GOOD, {"y_true": [0, None, 1, 1]}, "y_true has missing values"),
        ({}, GOOD, {"y_score": np.ma.array(P, mask=Y)}, "missing values"),
        ({}, GOOD, {"y_score": P[:3]}, "has 3 rows"),
        ({}, GOOD, {"y_score": np.ones((4, 2))}, "must be one column"),
        ({}, GOOD, {"y_score": 0.5}, "must be a column"),
        ({}, GOOD, {"y_true": Y * 2}, "Pass positive="),
        ({}, GOOD, {"y_score": "p"}, "names a column"),
        ({}, GOOD, {"y_true": None}, "y_true is needed"),
        ({}, GOOD, {"y_score": {"new": P}}, r"adds 'y_score\[new\]' and lacks 'y_score'"),
        ({}, GOOD, {"sample_weight": P}, "adds 'sample_weight'"),
        ({}, GOOD, {"threshold": 0.2}, "give it to the Accumulator"),
        ({}, GOOD, {"batch": {"y": Y}}, "no column names"),
        ({}, GOOD | {"y_true": Y * 1.0}, {"y_true": P}, "continuous values"),
        ({}, GOOD | {"y_score": Y}, {"y_score": Y << 60}, "past 2"),
        ({"metrics": "brier"}, GOOD, {"y_score": P * 2}, r"outside \[0, 1\]"),
        ({"metrics": "f1"}, GOOD, {"y_score": -P}, "no default threshold"),
        ({}, GOOD | {"sample_weight": P}, {"sample_weight": P - 0.3}, "negative"),
        ({}, GOOD | {"sample_weight": P}, {"sample_weight": P * np.inf}, "infinite"),
        ({}, GOOD | {"count": Y + 1.0}, {"count": P}, "fractional"),
        ({}, GOOD | {"count": Y + 1}, {"count": Y << 52}, "2\\*\\*53"),
        ({}, GOOD | {"cluster": P}, {"cluster": P * np.nan}, "missing values"),
        ({}, GOOD | {"by": Y}, {"by": list("abab")}, "one type"),
        ({"max_scores": 4}, GOOD | {"by": Y}, {"by": np.arange(2, 6)}, "max_scores"),
        ({}, CLASSES, {"y_true": Y, "y_pred": Y}, "Text cannot match"),
        ({"labels": ["a", "b"]}, CLASSES, {"y_pred": list("abca")}, "not in labels"),
        ({"labels": [0, 2]}, {"y_true": Y * 2, "y_pred": Y * 2}, {"y_pred": Y}, "not in labels"),
        ({"labels": [0, 1]}, MATRIX, {"y_proba": np.column_stack([P, P])}, "total other than 1"),
        ({"labels": [0, 1]}, MATRIX, {"y_proba": np.column_stack([-P, 1 + P])}, "outside"),
        ({}, NUMBERS, {"y_pred": P * np.inf}, "infinite"),
        ({}, NUMBERS, {"y_true": Y, "y_pred": Y}, "Give the Accumulator a task"),
        ({"metrics": BOUNDED}, NUMBERS, {"y_pred": P * 99}, "one number per row"),
    ],
)
def test_a_bad_batch_is_refused_at_once_and_changes_nothing(options, good, change, message):
    total, untouched = fed(good, good, **options), fed(good, good, good, **options)
    with pytest.raises(fe.InputError, match=message):
        total.update(**good | change)
    total.update(**good)
    assert total.rows == untouched.rows
    assert_same(fe.evaluate(total), fe.evaluate(untouched), undefined=UNDEFINED)


def test_labels_that_pass_only_apart_are_refused_together():
    total = fed(GOOD, GOOD)
    with pytest.raises(fe.InputError, match="Pass positive="):
        total.update(y_true=-Y * 2 + 1, y_score=P)
    assert fe.evaluate(total)["roc_auc"].value == fe.evaluate(**GOOD)["roc_auc"].value


def test_a_failed_first_update_settles_nothing():
    total = fe.Accumulator()
    with pytest.raises(fe.InputError, match="missing"):
        total.update(y_true=Y, y_pred=P * np.nan)
    total.update(**GOOD)
    assert total.models == ["model"]


def test_names_and_values_do_not_mix():
    named = fe.Accumulator(y_true="y_true", y_score={"model": "y_score"})
    with pytest.raises(fe.InputError, match="was given column names"):
        named.update(**GOOD)
    with pytest.raises(fe.InputError, match="differ in takes_values"):
        named.merge(fed(GOOD))
    with pytest.raises(fe.InputError, match="differ in y_score"):
        fed(GOOD).merge(fed(GOOD | {"y_score": {"new": P}}))
    with pytest.raises(TypeError, match="y_score"):
        fe.Accumulator().update(y_true=Y, y_scores=P)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"metrics": "spearman"}, "needs all the rows"), ({"task": "ranking"}, "task")],
)
def test_options_are_refused_before_any_values(options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.Accumulator(**options)


@pytest.mark.parametrize(
    "wrap",
    [np.asarray, np.ndarray.tolist, pa.array, lambda a: pd.Series(a, copy=False), pd.Categorical],
)
def test_the_caller_may_refill_its_arrays(wrap, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_BYTES", 3000)
    names = {"y_true": "y", "y_score": "q", "by": "animal", "cluster": "day"}
    whole = {keyword: ROWS[name].to_numpy() for keyword, name in names.items()}
    reused, total = {keyword: a[:8].copy() for keyword, a in whole.items()}, fe.Accumulator()
    for start in range(0, len(ROWS), 8):
        for keyword, array in reused.items():
            array[:] = whole[keyword][start : start + 8]
        total.update(**{keyword: wrap(array) for keyword, array in reused.items()})
    assert_same(fe.evaluate(total), fe.evaluate(**whole), undefined=UNDEFINED)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["z", "b", "a"])], ids=str)
def test_polars_text_waits_too(kind, summarised):
    frame = pl.DataFrame(CLASSES, schema=dict.fromkeys(CLASSES, kind))
    total = fed(*[frame.to_dict()] * 3)
    assert len(summarised) == 1
    assert_same(fe.evaluate(total), fe.evaluate(**frame.to_dict(), count=[3] * 4))


def test_models_may_share_a_name_across_keywords_and_change_order():
    first = {"y_true": Y, "y_pred": {"a": Y, "b": 1 - Y}, "y_score": {"a": P, "b": 1 - P}}
    second = first | {"y_score": {"b": 1 - P, "a": P}}
    expected = fe.evaluate(**first, count=[3] * 4)
    assert_same(fe.evaluate(fed(first, second).merge(fed(second))), expected, undefined=UNDEFINED)


def test_an_empty_state_saves_loads_and_merges(tmp_path):
    fe.Accumulator(metrics="brier", threshold=0.3).save(tmp_path / "empty")
    empty = fe.Accumulator.load(tmp_path / "empty")
    with pytest.raises(fe.InputError, match="no rows"):
        fe.evaluate(empty)
    with pytest.raises(fe.InputError, match="differ in metrics"):
        empty.merge(fed(GOOD, threshold=0.3))
    total = empty.merge(copy.deepcopy(empty), fed(GOOD, metrics="brier", threshold=0.3), empty)
    total.update(**GOOD)
    assert fe.evaluate(total)["brier"].value == pytest.approx(np.mean((Y - P) ** 2))
    assert (total.rows, empty.rows) == (8, 0)


def test_reset_forgets_rows_keys_and_keywords():
    total = fed(GOOD | {"key": "a"}, GOOD | {"y_score": P * np.nan}, GOOD, GOOD, missing="drop")
    before = copy.copy(total)
    total.reset()
    assert (total.rows, total.dropped, total.keys, total.models) == (0, 0, set(), [])
    total.update(**GOOD)
    assert total.merge(before).rows == 16
    total.reset()
    total.update(**NUMBERS, key="a")
    assert_same(fe.evaluate(total), fe.evaluate(**NUMBERS), undefined=UNDEFINED)


def test_updates_without_keys_leave_one_mark_that_copies_share():
    total = fed(GOOD)
    for _ in range(5):
        earlier = total
        total = pickle.loads(pickle.dumps(total))
        total.update(**GOOD)
        total.update(**GOOD)
    assert len(total._state.ids) == 1
    with pytest.raises(fe.InputError, match="share a batch"):
        total.merge(earlier)


def test_a_keyed_bootstrap_ignores_when_the_state_was_read():
    def bounds(reads):
        total = fe.Accumulator(metrics="brier", interval=fe.Bootstrap(200, seed=3))
        for key, batch in enumerate(ROWS.to_batches(40)):
            total.update(y_true=batch["y"], y_score=batch["p"], key=key)
            if key in reads:
                fe.evaluate(total)
        with pytest.raises(fe.InputError, match="already counted"):
            total.update(y_true=batch["y"], y_score=batch["p"], key=key)
        estimate = fe.evaluate(total)["brier"]
        return estimate.lower, estimate.upper

    assert bounds([]) == pytest.approx(bounds([1, 4]), rel=1e-12)


def test_threads_may_update_and_read():
    total = fe.Accumulator()

    def work(batch):
        total.update(y_true=batch["y"], y_score=batch["p"])
        return total.merge() if batch["day"][0].as_py() % 4 == 0 else None

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, ROWS.to_batches(3)))
    assert_same(fe.evaluate(total), fe.evaluate(y_true=ROWS["y"], y_score=ROWS["p"]))


@pytest.mark.parametrize("files", [1, 3, 9, 14])
def test_a_folder_merges_in_piles(files, tmp_path, monkeypatch):
    monkeypatch.setattr(pile, "_LEAST_SIZE_TO_MERGE", 12_000)
    rows = ROWS[: 15 * files]
    for number, batch in enumerate(rows.to_batches(15)):
        fed({"y_true": batch["y"], "y_score": batch["p"]}).save(tmp_path / f"{number}.arrow")
    expected = fe.evaluate(y_true=rows["y"], y_score=rows["p"])
    assert_same(fe.evaluate(fe.Accumulator.load(tmp_path)), expected)


def test_a_bad_row_of_a_file_is_named_after_small_updates(tmp_path):
    pq.write_table(pa.table({"y": Y, "p": P}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": Y, "p": P * [1, 1, np.nan, 1]}), tmp_path / "b.parquet")
    total = fed(*[{"batch": {"y": Y, "p": P}}] * 2, y_true="y", y_score="p")
    with pytest.raises(fe.InputError, match=r"b\.parquet, first nan at row 2"):
        total.update(tmp_path)
    assert total.rows == 8


@pytest.mark.parametrize("keyword", ["y_logits", "y_proba"])
def test_a_matrix_of_many_classes_is_never_cut_into_columns(keyword, monkeypatch):
    random = np.random.default_rng(0)
    logits, y = random.normal(size=(20, 1100)), random.integers(1100, size=20)
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    matrix = logits if keyword == "y_logits" else chances
    total = fe.Accumulator(metrics="log_loss", labels=range(1100))
    monkeypatch.delattr(Entry, "values")
    for half in (slice(10), slice(10, 20)):
        total.update(y_true=y[half], **{keyword: matrix[half]})
    expected = -np.log(chances[np.arange(20), y]).mean()
    assert fe.evaluate(total)["log_loss"].value == pytest.approx(expected)


def test_refusals_name_their_cause(tmp_path):
    fed(GOOD).save(tmp_path / "state.arrow")
    with pytest.raises(fe.InputError, match="threshold cannot be set here"):
        fe.evaluate(tmp_path / "state.arrow", threshold=0.3)
