"""What an accumulator decides, refuses and keeps safe."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.studies import _subject
from tests.batch.cases import MODELS, accumulated, table, thirds
from tests.samples import assert_same

ROWS = table()
SCORES, PREDICTED = {"y_true": "y", "y_score": "p"}, {"y_true": "y", "y_pred": "p"}


def batch(y, p, **more):
    return {"y": y, "p": p, **more}


@pytest.mark.parametrize(
    ("batches", "keywords"),
    [
        ([batch([1, 1], [0.2, 0.9]), batch([-1], [0.4])], SCORES),
        ([batch([1], [1]), batch([2, 3], [3, 3])], PREDICTED),
        ([batch([0, 1], [0.2, 0.9]), batch([0, 1], [-3.0, 0.1])], SCORES),
        ([batch(["a", "b"], [0.1, 0.7]), batch(["c"], [0.6])], SCORES | {"positive": "c"}),
        ([batch(["a"], [0.7]), batch(["c"], [0.6])], SCORES | {"positive": "c", "threshold": 0.65}),
        ([batch([0, 1], [0.5, 0.7]), batch([2, 5], [1.5, 3.0])], PREDICTED),
        ([batch([], []), batch([1, 0], [1, 1]), batch([], [])], PREDICTED),
        ([batch([1, None], [None, 1]), batch([1, 0], [1, 1])], PREDICTED | {"missing": "drop"}),
        ([batch([1], [1], w=[0]), batch([1], [0], w=[2])], PREDICTED | {"sample_weight": "w"}),
        ([batch([1], [1], g=[None]), batch([1], [0], g=["a"])], PREDICTED | {"by": "g"}),
        ([batch([1], [1], g=[2]), batch([1, 0], [0, 0], g=[2.0, None])], PREDICTED | {"by": "g"}),
        ([batch(["b"], ["b"]), batch(["a"], ["b"])], PREDICTED | {"labels": ["z", "b", "a"]}),
    ],
)
def test_the_whole_state_decides(batches, keywords):
    whole = {name: [value for own in batches for value in own[name]] for name in batches[0]}
    expected = fe.evaluate(whole, **keywords)
    assert any(np.isfinite(row.value) for row in expected)
    for order in (batches, batches[::-1]):
        report = fe.evaluate(accumulated(*order, **keywords))
        assert_same(report, expected, undefined=["undefined:", "too few rows"])


@pytest.mark.parametrize(
    ("batches", "keywords", "asked", "message"),
    [
        ([batch([0], [0.5]), batch([1], [0.7])], PREDICTED, {}, "targets are only 0 and 1"),
        ([batch(["a", "b"], [0.5, 1])], SCORES | {"positive": "c"}, {}, "not one of the classes"),
        ([batch([0], [0.5]), batch([1], [7])], SCORES, {"metrics": "brier"}, r"outside \[0, 1\]"),
        ([batch([2.5], [0.5])], PREDICTED, {"metrics": "bias"}, "what 'bias' needs"),
        ([batch([2.5], [0.5])], PREDICTED, {"metrics": "accuracy"}, "what 'accuracy' needs"),
        ([batch([2.5], [0.5])], PREDICTED, {"metrics": "spearman"}, "needs all the rows"),
        ([batch([2.5, 1], [0.5, 1])], PREDICTED, {"interval": "bootstrap"}, "same bootstrap"),
        ([batch([1], [1])], PREDICTED, {"by": "y"}, "not grouped"),
        ([batch([1], [1])], PREDICTED, {"y_true": "y"}, "already accumulated"),
        ([batch([], [])], PREDICTED, {}, "no rows"),
    ],
)
def test_what_a_state_cannot_answer(batches, keywords, asked, message):
    total = accumulated(*batches, **keywords)
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(total, **asked)


def test_verbs_that_need_the_rows():
    total = accumulated(ROWS, **MODELS["scores"])
    with pytest.raises(fe.InputError, match="rows themselves"):
        fe.subsample(total)
    assert_same(
        fe.sample_size(total, margin=0.01), fe.sample_size(ROWS, margin=0.01, **MODELS["scores"])
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (PREDICTED | {"metrics": "spearman"}, "needs all the rows"),
        (PREDICTED | {"metrics": fe.metrics.from_function("f", max)}, "needs all the rows"),
        (PREDICTED | {"metrics": "roc_auc"}, "needs scores"),
        (SCORES | {"interval": fe.Bootstrap(scheme="multinomial")}, "Poisson"),
        (SCORES | {"interval": fe.Bootstrap(strata="y")}, "strata"),
        (SCORES | {"max_scores": 0}, "max_scores"),
        (SCORES | {"task": "regression"}, "does not go with"),
        (SCORES | {"by": np.arange(3)}, "name of a column"),
        ({"y_score": "p"}, "y_true is needed"),
    ],
)
def test_settings_are_refused_at_creation(keywords, message):
    with pytest.raises(fe.InputError, match=message):
        fe.Accumulator(**keywords)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (batch([1, 0], [0.3, np.nan], g=[1, 1]), "missing values"),
        (batch([1, 0], [0.3, 0.4]), "no column 'g'"),
        (batch([1], [0.3], g=["a"]), "holds int64 in some rows and string in others"),
        (batch([-1], [0.3], g=[1]), "Pass positive="),
        (batch([1], [2**60], g=[1]), "past 2"),
        (batch([1] * 9, [0.3] * 9, g=range(9)), "larger max_scores"),
    ],
)
def test_a_failed_update_changes_nothing(bad, message):
    total = accumulated(batch([0, 1], [0.2, 0.7], g=[1, 1]), by="g", max_scores=8, **SCORES)
    before = fe.evaluate(total)
    with pytest.raises(fe.InputError, match=message):
        total.update(bad, key="tonight")
    assert_same(fe.evaluate(total), before, undefined=["too few rows"])
    total.update(batch([1], [0.1], g=[1]), key="tonight")
    assert (total.rows, total.keys) == (3, {"0", "tonight"})


def test_a_stream_that_breaks_adds_nothing(tmp_path):
    pq.write_table(pa.table(batch([0, 1], [0.2, 0.7])), tmp_path / "a.parquet")
    pq.write_table(pa.table(batch([0, 1], [0.2, None])), tmp_path / "b.parquet")
    total = fe.Accumulator(**SCORES)
    with pytest.raises(fe.InputError, match="missing"):
        total.update(tmp_path)
    assert total.rows == 0


@pytest.mark.parametrize(
    ("other", "message"),
    [(batch([1], [0.5]), "Give the Accumulator a task"), (batch(["a"], ["a"]), "Text")],
)
def test_batches_of_another_type(other, message):
    with pytest.raises(fe.InputError, match=message):
        accumulated(batch([2], [3]), other, **PREDICTED)


def test_nothing_counts_twice():
    keyed, unkeyed = accumulated(ROWS, **SCORES), fe.Accumulator(**SCORES)
    unkeyed.update(ROWS)
    with pytest.raises(fe.InputError, match="key '0' was already counted"):
        keyed.update(ROWS, key="0")
    with pytest.raises(fe.InputError, match="key '0' was already counted"):
        keyed.merge(accumulated(ROWS, **SCORES))
    with pytest.raises(fe.InputError, match="share a batch"):
        keyed.merge(unkeyed).merge(copy.copy(unkeyed))
    assert keyed.rows == unkeyed.rows == len(ROWS)


@pytest.mark.parametrize(
    "change",
    [
        {"y_score": "q"},
        {"by": "site"},
        {"cluster": "day"},
        {"threshold": 0.3},
        {"positive": False},
        {"missing": "drop"},
        {"metrics": "brier"},
        {"interval": "bootstrap"},
        {"max_scores": 99},
    ],
    ids=str,
)
def test_other_settings_do_not_merge(change):
    with pytest.raises(fe.InputError, match=f"differ in {next(iter(change))}"):
        fe.Accumulator(**SCORES).merge(fe.Accumulator(**SCORES | change))


def test_threads_may_share_an_accumulator():
    total = fe.Accumulator(**SCORES)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(total.update, ROWS.to_batches(10)))
    assert_same(fe.evaluate(total), fe.evaluate(ROWS, **SCORES))


def test_users_metrics_and_their_functions(tmp_path):
    cubed = fe.metrics.mean_of("cubed", lambda y, p: abs(y - p) ** 3, bounds=(0, None))
    hits = fe.metrics.from_counts("hits", lambda tp, fp, fn, tn: tp / (tp + fp + fn))
    keywords = SCORES | {"metrics": [cubed, hits]}
    first, *rest = thirds(ROWS)
    accumulated(first, **keywords).save(tmp_path / "state")
    loaded = fe.Accumulator.load(tmp_path / "state")
    assert_same(fe.evaluate(loaded, metrics=[cubed, hits]), fe.evaluate(first, **keywords))
    for use in (fe.evaluate, lambda total: total.update(ROWS)):
        with pytest.raises(fe.InputError, match="does not hold the function"):
            use(loaded)
    total = loaded.merge(fe.Accumulator(**keywords))
    total.update(pa.concat_tables(rest))
    assert_same(fe.evaluate(total), fe.evaluate(ROWS, **keywords))


@pytest.mark.parametrize("source", ["folder", "reader"])
@pytest.mark.parametrize(("metric", "streams"), [("r2", True), ("spearman", False)])
def test_long_input_is_read_whole_only_if_it_must_be(
    source, metric, streams, tmp_path, monkeypatch
):
    monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 100)
    pq.write_to_dataset(ROWS, tmp_path, partition_cols=["guess"])
    data = tmp_path if source == "folder" else ROWS.to_reader(50)
    keywords = MODELS["numbers"] | {"metrics": metric, "by": "guess"}
    read_whole, bind = [], _subject.dataset_of
    monkeypatch.setattr(
        _subject, "dataset_of", lambda *a, **k: read_whole.append(1) or bind(*a, **k)
    )
    report = fe.evaluate(data, **keywords)
    assert bool(read_whole) != streams
    assert_same(report, fe.evaluate(ROWS, **keywords))
