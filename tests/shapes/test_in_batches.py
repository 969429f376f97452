"""Items, queries and several labels from states and passes, where batches are unlike the whole."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics as sk

import fastevals as fe
from fastevals.passes.file_source import SpilledSource
from fastevals.states import item_keys
from tests.checks import assert_close

RNG = np.random.default_rng(5)
SIZE, LABELS = 240, ["x", "y", "z"]
CLUSTER = RNG.integers(30, size=SIZE)
MARKS = RNG.random((SIZE, 3)) < [0.5, 0.3, 0.3]
MARKS[: SIZE // 2, 2] = False  # so that a batch lacks a label
SCORES = (0.3 * MARKS + 0.7 * RNG.random((SIZE, 3))).round(2)
HALVES = slice(SIZE // 2), slice(SIZE // 2, None)
AVERAGES = [
    f"{name}_{average}"
    for name in ("roc_auc", "average_precision", "f1", "brier")
    for average in ("macro", "weighted", "micro")
]
OF_LABELS = [*AVERAGES, "recall", "hamming_loss", "subset_accuracy", "jaccard"]

GRADED = pd.DataFrame(
    {
        "question": np.arange(60).repeat(6),
        "system": np.tile(["a", "b", "c"], 120),
        "passed": (RNG.random(360) < 0.6).astype(int),
        "grade": np.repeat(RNG.integers(3, size=120) * (RNG.random(120) < 0.7), 3),
        "score": RNG.random(360),
        "topic": np.arange(60).repeat(6) % 15,
    }
)
LONG = {"outcome": "passed", "model": "system", "item": "question", "direction": "higher"}
RANKED = {"y_true": "grade", "y_score": "score", "model": "system", "query": "question"}


class InBatches(SpilledSource):
    """Each of these tables is a partition of one batch."""

    notices_changes = False

    def __init__(self, *tables):
        self._tables = [pa.table(table) for table in tables]

    def scan(self, scan, names, doing):
        def batch(table):
            absent = set(names).difference(table.column_names)  # the order of arrival
            for name in absent:
                table = table.append_column(name, [np.arange(len(table))])
            return table

        return scan.merge(scan.of_partition(k, [batch(t)]) for k, t in enumerate(self._tables))


def assert_same(actual, expected):
    ours, theirs = actual.to_pandas(), expected.to_pandas()
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-7)
    assert actual.dropped == expected.dropped
    assert theirs.std_error.gt(0).any()


def saved_and_merged(batches, tmp_path, **keywords):
    for number, batch in enumerate(batches):
        state = fe.Accumulator(**keywords)
        state.update(**batch) if isinstance(batch, dict) else state.update(batch)
        state.save(tmp_path / f"{number}.arrow")
    return fe.Accumulator.load(tmp_path)


def from_source(source, batches, tmp_path, verb=fe.evaluate, **keywords):
    if source == "passes":
        return verb(InBatches(*batches), **keywords)
    return verb(saved_and_merged(batches, tmp_path, **keywords))


SOURCES = pytest.mark.parametrize("source", ["state", "passes"])


@SOURCES
@pytest.mark.parametrize("keywords", [LONG | {"metrics": ["mean", "pass_at(2)"]}, RANKED])
def test_batches_that_lack_a_model_are_dropped_as_in_memory(source, keywords, tmp_path):
    question, system = GRADED.question, GRADED.system
    lacks = ((question < 10) & (system == "c")) | (question.between(10, 19) & (system == "a"))
    rows = GRADED[~lacks & ~((question == 45) & (system == "b"))]
    batches = [part for _, part in rows.groupby(np.digitize(rows.question, [10, 20, 40]))]
    keywords = keywords | {"missing": "drop", "cluster": "topic"}
    expected = fe.evaluate(rows, **keywords)
    assert expected.dropped == 21 * 4
    assert_same(from_source(source, batches, tmp_path, **keywords), expected)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.permutations(range(5)))
def test_the_order_of_merges_does_not_decide_which_items_are_kept(seed, order):
    rng = np.random.default_rng(seed)
    batch, system = GRADED.question // 12, GRADED.system.map({"a": 0, "b": 1, "c": 2})
    has_model = (rng.random((5, 3)) < 0.7) | (np.arange(5) == 0)[:, None]
    rows = GRADED[has_model[batch, system] & (rng.random(len(GRADED)) < 0.8)]
    states = [fe.Accumulator(**LONG, missing="drop") for _ in order]
    for number, state in zip(order, states, strict=True):
        state.update(rows[batch[rows.index] == number])
    report = fe.evaluate(states[0].merge(states[1]).merge(states[2].merge(*states[3:])))
    by_item = rows.pivot_table("passed", "question", "system").dropna()
    assert_close([row.value for row in report], by_item.mean().to_numpy())
    assert report.dropped == (~rows.question.isin(by_item.index)).sum()


@SOURCES
def test_a_batch_that_lacks_a_model_is_refused_as_in_memory(source, tmp_path):
    batches = GRADED[:180].query("system != 'b'"), GRADED[180:]
    with pytest.raises(fe.InputError, match=r"model 'b' has no row.*missing=\"drop\""):
        from_source(source, batches, tmp_path, **LONG)


@SOURCES
def test_a_model_counts_though_its_only_batch_has_no_complete_item(source, tmp_path):
    batches = GRADED[:180].query("system != 'b'"), GRADED[180:].copy()
    batches[1]["passed"] = batches[1].passed.where(batches[1].system != "b")
    with pytest.raises(fe.InputError, match="no rows to evaluate: 300 were dropped"):
        from_source(source, batches, tmp_path, missing="drop", **LONG)


@SOURCES
def test_samples_in_one_batch_settle_the_interval_of_all(source, tmp_path):
    batches = GRADED[:180].drop_duplicates(["question", "system"]), GRADED[180:]
    keywords = LONG | {"cluster": "topic", "verb": fe.compare}
    expected = fe.compare(pd.concat(batches), cluster="topic", **LONG)
    actual = from_source(source, batches, tmp_path, **keywords)
    pd.testing.assert_frame_equal(actual.to_pandas(), expected.to_pandas(), rtol=1e-7)


@pytest.mark.parametrize("keywords", [LONG, RANKED])
@pytest.mark.parametrize("missing", ["error", "drop"])
def test_a_split_item_is_refused_and_leaves_the_state_as_it_was(keywords, missing):
    state = fe.Accumulator(**keywords, missing=missing)
    for start in (0, 60, 120):  # the later ones wait to be merged
        state.update(GRADED[start : start + 60])
    for earlier in (3, 150):
        with pytest.raises(fe.InputError, match=r"1 of the values of \w+ have rows in more than"):
            state.update(pd.concat([GRADED[180:], GRADED[earlier : earlier + 3]]))
    assert state.rows == 30
    state.update(GRADED[180:])
    assert_close(
        *([r.value for r in fe.evaluate(*a, **k)] for a, k in [([state], {}), ([GRADED], keywords)])
    )


def test_a_split_item_is_refused_by_a_merge_whatever_type_its_key_has(tmp_path):
    batches = GRADED[:183], GRADED[183:].astype({"question": str})
    with pytest.raises(fe.InputError, match="1 of the values of item"):
        saved_and_merged(batches, tmp_path, **LONG)


def test_an_update_for_each_model_is_refused():
    state = fe.Accumulator(**LONG, missing="drop")
    state.update(GRADED.query("system == 'a'"))
    with pytest.raises(fe.InputError, match=r"60 of the values of item.*from every model"):
        state.update(GRADED.query("system == 'b'"))


def test_one_update_may_have_a_file_for_each_model(tmp_path):
    for system, rows in GRADED.groupby("system"):
        pq.write_table(pa.table(rows), tmp_path / f"{system}.parquet")
    (state := fe.Accumulator(**LONG)).update(tmp_path)
    assert state.models == ["a", "b", "c"]
    assert_same(fe.evaluate(state), fe.evaluate(GRADED, **LONG))


def test_past_its_budget_a_state_checks_where_batches_were_cut_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(item_keys, "MOST_KEYS", 2)
    state = saved_and_merged([GRADED[:120], GRADED[120:243]], tmp_path, **LONG)
    assert len(state._state.items.hashes) <= 2 + 4
    with pytest.raises(fe.InputError, match="1 of the values of item"):
        state.update(GRADED[243:])
    with pytest.warns(UserWarning, match="only some were checked"):
        fe.evaluate(state)


def test_queries_by_values_keep_their_note(tmp_path):
    rows = GRADED.query("system == 'a'")
    values = {"y_true": rows.grade, "y_score": rows.score, "query": rows.question}
    batches = [
        {k: v.to_numpy()[part] for k, v in values.items()} for part in (slice(50), slice(50, None))
    ]
    expected = fe.evaluate(**values)
    assert expected.to_pandas().note.str.contains("relevant").all()
    assert_same(fe.evaluate(saved_and_merged(batches, tmp_path)), expected)


def _by_label(matrix):
    return dict(zip(LABELS, matrix.T, strict=True))


@pytest.mark.parametrize(
    ("true", "scored"),
    [(np.asarray, np.asarray), (_by_label, _by_label), (sparse.csr_array, _by_label)],
)
def test_several_labels_by_values(true, scored, tmp_path):
    def values(rows):
        return {
            "y_true": true(MARKS[rows]),
            "y_score": scored(SCORES[rows]),
            "cluster": CLUSTER[rows],
        }

    options = {"metrics": OF_LABELS} | ({} if true is _by_label else {"labels": LABELS})
    report = fe.evaluate(saved_and_merged(map(values, HALVES), tmp_path, **options))
    assert_same(report, fe.evaluate(**values(slice(None)), **options))
    for average in ("macro", "weighted", "micro"):
        expected = sk.roc_auc_score(MARKS, SCORES, average=average)
        assert report[f"roc_auc_{average}"].value == pytest.approx(expected)


def _lists(marks, rows):
    columns = {"tags": marks.tolist(), "p": SCORES.tolist(), "user": CLUSTER, "n": 1 + CLUSTER % 3}
    return pa.table(columns)[rows]


@pytest.mark.parametrize(
    ("source", "design"),
    [("state", {"cluster": "user"}), ("passes", {}), ("passes", {"count": "n", "by": "n"})],
)
@pytest.mark.parametrize("masks", [False, True])
def test_several_labels_in_columns_of_lists(source, design, masks, tmp_path):
    marks = MARKS.astype(int)
    if masks:
        marks[-40:, 0] = -1  # in one batch only
        design = design | {"ignore": -1}
    keywords = {"y_true": "tags", "y_score": "p", "metrics": [*AVERAGES, "roc_auc"], **design}
    actual = from_source(source, [_lists(marks, rows) for rows in HALVES], tmp_path, **keywords)
    assert_same(actual, fe.evaluate(_lists(marks, slice(None)), **keywords))


@SOURCES
def test_a_batch_may_have_no_list_of_targets(source, tmp_path):
    rows = _lists(MARKS, slice(None))
    rows = rows.set_column(0, "tags", pa.array([None] * 120 + MARKS[120:].tolist()))
    keywords = {"y_true": "tags", "y_score": "p", "cluster": "user", "missing": "drop"}
    report = from_source(source, [rows[half] for half in HALVES], tmp_path, **keywords)
    assert_same(report, fe.evaluate(rows, **keywords))
    assert report.dropped == 120
    expected = sk.roc_auc_score(MARKS[120:], SCORES[120:])
    assert report["roc_auc_macro"].value == pytest.approx(expected)


def test_a_state_of_several_labels_shows_their_shift(tmp_path):
    rows = _lists(MARKS, slice(None)).append_column("day", [(np.arange(SIZE) % 3).astype("M8[D]")])
    keywords = {"y_true": "tags", "y_score": "p", "time": "day", "every": "day"}
    state = saved_and_merged([rows[half] for half in HALVES], tmp_path, **keywords)
    ours, theirs = fe.drift(state, every="day").shift, fe.drift(rows, **keywords).shift
    assert len(theirs) > 0
    pd.testing.assert_frame_equal(ours.to_pandas(), theirs.to_pandas())


def test_batches_with_other_labels_are_refused():
    state = fe.Accumulator()
    state.update(y_true=MARKS[:9], y_score=SCORES[:9])
    with pytest.raises(fe.InputError, match="same labels"):
        state.update(y_true=MARKS[:9, :2], y_score=SCORES[:9, :2])


def test_small_matrices_wait_as_copies_and_bad_ones_do_not():
    state, marks, scores = fe.Accumulator(), np.empty((20, 3), int), np.empty((20, 3))
    for start in range(0, SIZE, 20):
        marks[:], scores[:] = MARKS[start : start + 20], SCORES[start : start + 20]
        state.update(y_true=marks, y_score=scores)
    assert state._buffer.rows == SIZE - 20
    with pytest.raises(fe.InputError, match="other than 0 and 1"):
        state.update(y_true=2 * marks, y_score=scores)
    ours, theirs = (
        r.to_pandas() for r in (fe.evaluate(state), fe.evaluate(y_true=MARKS, y_score=SCORES))
    )
    assert_close(ours.value, theirs.value)
    assert_close(ours.std_error, theirs.std_error, 0.2)  # from random buckets of the rows


@SOURCES
@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(replicates=100)])
def test_averages_over_one_vs_rest_classes(source, interval, tmp_path):
    truth = np.where(MARKS[:, 2], 2, MARKS[:, 0])
    chances = (SCORES + 0.01) / (SCORES + 0.01).sum(axis=1, keepdims=True)
    rows = pd.DataFrame({"class": truth, "user": CLUSTER, **_by_label(chances)})
    keywords = {"y_true": "class", "y_proba": dict(enumerate(LABELS)), "cluster": "user"}
    keywords |= {"metrics": AVERAGES[:6], "interval": interval}
    report = from_source(source, [rows[half] for half in HALVES], tmp_path, **keywords)
    assert_same(report, fe.evaluate(rows, **keywords))
    expected = sk.roc_auc_score(truth, chances, multi_class="ovr", average="weighted")
    assert report["roc_auc_weighted"].value == pytest.approx(expected)


@SOURCES
def test_averages_over_labels_are_resampled_by_cluster(source, tmp_path):
    keywords = {"y_true": "tags", "y_score": "p", "cluster": "user", "metrics": AVERAGES}
    keywords["interval"] = fe.Bootstrap(replicates=100)
    actual = from_source(source, [_lists(MARKS, rows) for rows in HALVES], tmp_path, **keywords)
    assert_same(actual, fe.evaluate(_lists(MARKS, slice(None)), **keywords))
