"""Tensors give what their flattened rows give, with each entry as a cluster."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax
from sklearn.metrics import accuracy_score, jaccard_score

import fastevals as fe
from fastevals.states import table
from tests import naive
from tests.columns.test_values import Tensor

OF_MASKS = ["jaccard_macro", "accuracy", "recall"]
OF_TOKENS = ["log_loss", "perplexity", "accuracy", "top_k_accuracy(2)", "brier"]
NOT_BY_ELEMENT = ("metrics", "ignore", "missing", "labels", "interval", "direction")


def masks(shape=(6, 40, 40), dtype=np.uint8, void=255, seed=0, classes=4):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=shape).astype(dtype)
    skill = rng.uniform(0.3, 0.9, shape[:1] + (1,) * (len(shape) - 1))
    p = np.where(rng.random(shape) < skill, y, rng.integers(classes, size=shape)).astype(dtype)
    y[rng.random(shape) < 0.1] = void
    return y, p


def tokens(shape=(6, 9), classes=5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=shape)
    logits = rng.normal(size=(*shape, classes)) + 2 * (y[..., None] == np.arange(classes))
    y[rng.random(shape) < 0.2] = -100
    return y, logits.astype(np.float32)


def flattened(**keywords):
    """The same call on rows, with its clusters written out. Any class axis is last."""
    targets = keywords["y_true"] if "y_true" in keywords else keywords["outcome"]

    def rows(values):
        if isinstance(values, dict):
            return {name: rows(part) for name, part in values.items()}
        return naive.elements(np.asarray(values), targets)

    keywords = {"cluster": np.arange(len(targets))} | keywords
    flat = {k: v if k in NOT_BY_ELEMENT else rows(v) for k, v in keywords.items()}
    for matrix in (flat[k] for k in ("y_logits", "y_proba") if k in flat):
        matrix = next(iter(matrix.values())) if isinstance(matrix, dict) else matrix
        flat.setdefault("labels", range(matrix.shape[1]))
    return flat


def assert_alike(ours, theirs):
    tables = (result.to_arrow().to_pandas() for result in (ours, theirs))
    pd.testing.assert_frame_equal(*tables, rtol=1e-7, atol=1e-12, check_dtype=False)
    assert getattr(ours, "dropped", None) == getattr(theirs, "dropped", None)


def check(verb=fe.evaluate, options=None, **keywords):
    ours = verb(dense=True, **keywords, **options or {})
    assert_alike(ours, verb(**flattened(**keywords), **options or {}))
    return ours


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.sampled_from([(5, 7), (3, 33, 37), (4, 2, 30, 20), (9,)]),
    st.sampled_from([(np.uint8, 255), (np.int64, -100), (np.int8, -1), (np.uint8, 4)]),
    st.sampled_from([None, "sample_weight", "cluster", "by", "count"]),
    st.booleans(),
    st.integers(0, 99),
)
def test_masks_are_their_rows(shape, coding, further, by_entry, seed):
    y, p = masks(shape, *coding, seed)
    column = np.random.default_rng(seed).integers(1, 4, shape[:1] if by_entry else shape)
    given = {further: column} if further else {}
    report = check(y_true=y, y_pred=p, ignore=coding[1], metrics=OF_MASKS, **given)
    if further in (None, "cluster"):
        kept = y != coding[1]
        expected = jaccard_score(y[kept], p[kept], average="macro")
        assert report["jaccard_macro"].value == pytest.approx(expected)
        assert report.dropped == np.count_nonzero(~kept)


def test_the_error_of_mean_iou_is_the_sandwich():
    y, p = masks((5, 6, 6), void=3, classes=3)
    kept, entry = y != 3, naive.elements(np.arange(5), y).reshape(y.shape)

    def mean_iou(y, p, w):
        return np.mean(
            [w[(y == k) & (p == k)].sum() / w[(y == k) | (p == k)].sum() for k in range(3)]
        )

    effects = naive.influence(mean_iou, y[kept], p[kept], np.ones(kept.sum()))
    report = fe.evaluate(y_true=y, y_pred=p, dense=True, ignore=3, metrics="jaccard_macro")
    expected = naive.clustered_error(effects, entry[kept])[0]
    assert report["jaccard_macro"].std_error == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(50)])
@pytest.mark.parametrize("verb", [fe.compare, fe.leaderboard])
def test_several_models_of_masks(verb, interval):
    y, p = masks(dtype=np.int16, void=-1)
    models = {"old": p - 1 * (p == 0), "new": np.where(p == 1, y.clip(0), p), "flat": p * 0}
    check(verb, y_true=y, y_pred=models, ignore=-1, metrics="jaccard_macro", interval=interval)


def test_later_questions_and_further_columns():
    y, p = masks()
    given = {"y_true": y, "y_pred": {"old": p, "new": p // 2}, "ignore": 255}
    ours, theirs = fe.compare(**given, dense=True), fe.compare(**flattened(**given))
    assert_alike(ours.agreement, theirs.agreement)
    check(**given, metrics=fe.metrics.mean_of("off", lambda y, p: y != p))
    check(**given, metrics="accuracy", cluster=np.arange(6) // 2, sample_weight=np.arange(6))
    strata = np.arange(6) % 2
    ours = fe.evaluate(**given, dense=True, interval=fe.Bootstrap(20, strata=strata))
    drawn = fe.Bootstrap(20, strata=naive.elements(strata, y))
    assert_alike(ours, fe.evaluate(**flattened(**given), interval=drawn))
    y, logits = tokens()
    top = fe.metrics.from_function("top", lambda y, p: p.max(axis=1).mean(), takes="scores")
    check(y_true=y, y_logits=logits, ignore=-100, metrics=top, by=strata, interval=None)


def test_other_verbs():
    y, p = masks()
    given = {"y_true": y, "y_pred": p, "ignore": 255}
    halves = np.broadcast_to(np.arange(40) < 20, y.shape)
    check(fe.confusion, **given)
    check(fe.sample_size, {"margin": 0.01}, **given, metrics="accuracy")
    check(fe.subsample, {"fractions": [0.5], "repeats": 5}, **given, metrics="accuracy")
    check(fe.slices, **given, metrics="accuracy", by={"left": halves, "site": list("aabbcc")})
    check(fe.drift, {"every": 4000}, **given, metrics="accuracy")
    days = np.datetime64("2024-01-01") + np.array([0, 1, 2, 40, 41, 42])
    check(fe.drift, {"every": "month"}, **given, metrics="accuracy", time=days)
    scores = np.random.default_rng(0).random(y.shape) * 0.7 + 0.3 * (p == 1)
    for verb in (fe.evaluate, fe.sweep, fe.calibration):
        check(verb, y_true=y == 1, y_score=scores)
    assert fe.report(**given, dense=True)


def test_predictions_serve_columns_by_element_too():
    y, p = masks()
    data = {"y": y, "p": p, "edge": np.broadcast_to(np.arange(40) < 3, y.shape)}
    bound = fe.Predictions(data, y_true="y", y_pred="p", dense=True, ignore=255)
    assert len(bound) == np.count_nonzero(y != 255)
    flat = flattened(y_true=y, y_pred={"p": p}, ignore=255, metrics=OF_MASKS)
    assert_alike(fe.evaluate(bound, metrics=OF_MASKS), fe.evaluate(**flat))
    by = {"edge": data["edge"].ravel()}
    assert_alike(fe.evaluate(bound, metrics=OF_MASKS, by="edge"), fe.evaluate(**flat, by=by))


def test_numbers_outcomes_and_booleans():
    rng = np.random.default_rng(0)
    depth = rng.gamma(3, size=(5, 8, 8)).astype(np.float32)
    guess = (depth + rng.normal(size=depth.shape)).astype(np.float16)
    depth[:, 0], guess[0, 1] = 0, np.nan
    check(y_true=depth, y_pred=guess, ignore=0, missing="drop", sample_weight=rng.random(5))
    check(outcome=depth > 2)
    check(y_true=depth > 2, y_pred=guess > 2)
    y, p = masks(void=0)
    check(y_true=y, y_pred=p, metrics=["mae", "median_ae"])
    check(y_true=np.array(list("abcd"))[y], y_pred=np.array(list("abcd"))[p])
    lone_channel = fe.evaluate(y_true=y.tolist(), y_pred=p[:, None], dense=True)
    assert_alike(lone_channel, fe.evaluate(y_true=y, y_pred=p, dense=True))


@pytest.mark.parametrize("keyword", ["y_logits", "y_proba"])
@pytest.mark.parametrize("shape", [(6, 9), (4, 3, 7), (30,)])
def test_a_class_axis_is_last_or_second(keyword, shape):
    y, logits = tokens(shape)
    last = logits if keyword == "y_logits" else softmax(logits, axis=-1)
    given = {"y_true": y, "ignore": -100, "metrics": [*OF_TOKENS, "roc_auc_macro", "ece(5)"]}
    report, kept = check(**given, **{keyword: last}), y != -100
    second = np.ascontiguousarray(np.moveaxis(last, -1, 1))
    assert_alike(fe.evaluate(**given, **{keyword: second}, dense=True), report)
    assert report["accuracy"].value == accuracy_score(y[kept], logits.argmax(-1)[kept])
    losses = -log_softmax(logits[kept].astype(float), axis=1)[np.arange(kept.sum()), y[kept]]
    assert report["perplexity"].value == pytest.approx(np.exp(losses.mean()))
    loss, perplexity = report["log_loss"], report["perplexity"]
    assert np.exp([loss.lower, loss.upper]) == pytest.approx([perplexity.lower, perplexity.upper])


def test_logits_of_several_models_with_gaps_and_names():
    y, logits = tokens()
    other = tokens(seed=1)[1].astype(np.float16)
    other[0, :3, 1] = np.nan
    given = {"y_true": y, "ignore": -100, "missing": "drop", "metrics": OF_TOKENS}
    comparison = check(fe.compare, **given, y_logits={"a": logits, "b": other})
    assert_alike(pickle.loads(pickle.dumps(comparison)), comparison)
    tags = np.array(list("edcba"))[y.clip(0)]
    check(y_true=tags, y_logits=logits, labels=list("edcba"), metrics=OF_TOKENS)
    y, logits = tokens(classes=2)
    check(fe.sweep, y_true=y, y_logits=logits, ignore=-100)


def test_tensors_of_other_libraries():
    y, logits = tokens()
    expected = fe.evaluate(y_true=y, y_logits=logits, dense=True, ignore=-100)
    assert expected.to_arrow()["metric"].to_pylist() == ["log_loss", "perplexity", "accuracy"]
    for tensor in (Tensor(logits, "torch.bfloat16"), [Tensor(entry) for entry in logits]):
        assert_alike(
            fe.evaluate(y_true=Tensor(y), y_logits=tensor, dense=True, ignore=-100), expected
        )


def _peak_bytes(call):
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_neither_masks_nor_logits_are_copied():
    y, p = masks((16, 512, 512))
    of_masks = {"y_true": y, "y_pred": p, "ignore": 255, "metrics": "jaccard_macro"}
    assert _peak_bytes(lambda: fe.evaluate(**of_masks, dense=True, threads=1)) < y.nbytes / 4
    y, logits = tokens((8, 1000), classes=1000)
    shifted = {"y_true": y[:, 1:], "y_logits": logits[:, :-1], "ignore": -100}
    assert _peak_bytes(lambda: fe.evaluate(**shifted, dense=True, threads=1)) < logits.nbytes / 2


def _together(batches, keyword, **keywords):
    """All the batches' rows, with no entry in two of them."""
    starts = np.cumsum([0] + [len(y) for y, _ in batches])
    parts = [
        flattened(y_true=y, cluster=start + np.arange(len(y)), **{keyword: p})
        for start, (y, p) in zip(starts, batches, strict=False)
    ]
    rows = {k: np.concatenate([part[k] for part in parts]) for k in ("y_true", keyword, "cluster")}
    return fe.evaluate(**parts[0] | rows, **keywords)


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(50)])
@pytest.mark.parametrize("keyword", ["y_pred", "y_logits"])
def test_each_update_and_each_state_has_new_entries(keyword, interval, tmp_path):
    make, void, metrics = (
        (masks, 255, OF_MASKS) if keyword == "y_pred" else (tokens, -100, OF_TOKENS)
    )
    batches = [make((4, 40, 40)), make((3, 7), seed=1), make((4, 40, 40))]
    batches[1][0][0] = void
    options = {"ignore": void, "metrics": metrics, "interval": interval}
    for job in "ab":
        total = fe.Accumulator(dense=True, **options)
        for y, p in batches:
            total.update(y_true=y, **{keyword: p})
        total.save(tmp_path / f"{job}.arrow")
    assert_alike(fe.evaluate(total), _together(batches, keyword, **options))
    both = fe.Accumulator.load(tmp_path / "*.arrow")
    both.update(y_true=y, **{keyword: p})
    assert_alike(fe.evaluate(both), _together([*batches, *batches, (y, p)], keyword, **options))


def test_like_batches_fall_into_other_buckets(monkeypatch):
    monkeypatch.setattr(table, "MOST_UNITS", 1100)
    y, p = masks((1200, 8), void=0)
    jobs = [fe.Accumulator(dense=True, metrics="accuracy") for _ in range(2)]
    for total in jobs * 3:
        total.update(y_true=y, y_pred=p)
    merged = fe.evaluate(jobs[0].merge(jobs[1]))["accuracy"]
    exact = _together([(y, p)] * 6, "y_pred", metrics="accuracy")["accuracy"]
    assert merged.std_error == pytest.approx(exact.std_error, rel=0.1)
    assert merged.std_error != pytest.approx(exact.std_error, rel=1e-6)


def test_named_tensors_keep_their_clusters_and_groups_across_updates():
    y, logits = tokens((12, 9))
    data = {
        "y": y,
        "z": logits,
        "author": np.arange(12) % 5,
        "late": np.tile(np.arange(9) > 3, (12, 1)),
    }
    names = {"y_true": "y", "y_logits": "z", "cluster": "author", "by": "late"}
    total = fe.Accumulator(**names, dense=True, ignore=-100)
    for rows in (slice(7), slice(7, None)):
        total.update({name: column[rows] for name, column in data.items()})
    assert_alike(fe.evaluate(total), fe.evaluate(data, **names, dense=True, ignore=-100))


def test_a_state_has_periods_of_entries():
    y, logits = tokens((12, 9))
    data = {"y": y, "z": logits, "day": np.datetime64("2024-01-01") + 5 * np.arange(12)}
    given = {"y_true": "y", "y_logits": "z", "time": "day", "every": "month", "ignore": -100}
    total = fe.Accumulator(**given, dense=True)
    total.update(data)
    ours, theirs = fe.drift(total, every="month"), fe.drift(data, **given, dense=True)
    assert_alike(ours, theirs)
    assert_alike(ours.shift, theirs.shift)


Y, LOGITS = tokens()
MASK, GUESS = masks()
SQUARE = tokens((6, 5))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"y_true": MASK, "y_pred": GUESS[:, :-1]}, r"shape \(6, 39, 40\), but y_true has"),
        ({"y_true": Y, "y_pred": Y.T}, "a value for each element"),
        ({"y_true": Y, "y_pred": LOGITS}, "as y_logits"),
        ({"y_true": Y, "y_pred": Y[:, 0]}, "a value for each element"),
        ({"y_true": Y, "y_pred": Y, "by": np.arange(9)}, "or one for each entry"),
        ({"y_true": Y, "y_logits": LOGITS[:, 1:]}, "last or second"),
        ({"y_true": Y, "y_logits": LOGITS[..., :1]}, "y_score"),
        ({"y_true": Y, "y_logits": LOGITS, "labels": range(4)}, "labels has 4"),
        ({"y_true": Y, "y_logits": LOGITS}, "ignore"),
        ({"y_logits": LOGITS}, "y_true is needed"),
        ({"y_true": [[0, 1], [1]], "y_pred": [[0, 1], [1]]}, "differ in size"),
        ({"y_true": Y[:0], "y_pred": Y[:0]}, "no rows"),
        ({"y_true": Y, "y_pred": 1}, "must be a tensor"),
        ({"y_true": MASK, "y_pred": GUESS}, "255.*ignore"),
        ({"y_true": MASK, "y_pred": GUESS, "labels": range(4)}, "of 9,600 rows, first 255"),
        ({"y_true": Y, "y_score": Y, "query": Y}, "does not go with query"),
        ({"y_true": Y, "y_pred": Y, "dense": "yes"}, "True or False"),
        ({"y_true": MASK, "y_pred": GUESS, "dense": False}, "dense=True"),
        ({"y_true": MASK[0], "y_pred": GUESS[0], "dense": False}, "dense=True"),
        ({"y_true": Y, "y_logits": LOGITS, "dense": False}, "dense=True"),
        ({"y_true": MASK, "y_logits": LOGITS, "dense": False}, "dense=True"),
        ({"y_true": MASK, "y_pred": GUESS, "metrics": "mIoU"}, "mean 'jaccard_macro'"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(**{"dense": True} | keywords)


def test_an_axis_of_length_one_tells_which_has_the_classes():
    y, logits = SQUARE
    given = {"ignore": -100, "metrics": OF_TOKENS}
    expected = fe.evaluate(**flattened(y_true=y, y_logits=logits, **given))
    for index, tensor in ((np.s_[:, None], logits), (np.s_[..., None], logits.swapaxes(1, 2))):
        assert_alike(
            fe.evaluate(y_true=y[index], y_logits=tensor[index], dense=True, **given), expected
        )


def test_states_refuse_what_does_not_fit():
    total = fe.Accumulator(dense=True, ignore=-100)
    total.update(y_true=Y, y_logits=LOGITS)
    with pytest.raises(fe.InputError, match="5 classes in some rows, and 6 in others"):
        total.update(y_true=Y, y_logits=tokens(classes=6)[1])
    assert total.rows == np.count_nonzero(Y != -100)
    with pytest.raises(fe.InputError, match="differ in dense"):
        total.merge(fe.Accumulator(ignore=-100))


@pytest.mark.parametrize("source", ["frame", "file", "dask"])
def test_only_arrays_are_taken(source, tmp_path):
    data, names = pd.DataFrame({"y": [0, 1], "p": [0, 1]}), {"y_true": "y", "y_pred": "p"}
    calls = [fe.evaluate, fe.confusion]
    if source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=1)
        calls.append(pytest.importorskip("fastevals.dask").accumulate)
    else:
        calls.append(lambda data, **keywords: fe.Accumulator(**keywords).update(data))
    if source == "file":
        data.to_parquet(data := tmp_path / "rows.parquet")
    for call in calls:
        with pytest.raises(fe.InputError, match="takes arrays in memory"):
            call(data, **names, dense=True)


@pytest.mark.parametrize("k", [1, 2, 4])
def test_pass_all(k):
    passed = np.random.default_rng(0).random((20, 5)) < 0.7
    given = {"outcome": passed.ravel(), "item": np.arange(20).repeat(5)}
    found = fe.evaluate(**given, metrics=[f"pass_all({k})", f"pass_at({k})"])["pass_all"]
    assert found.value == pytest.approx(np.mean([naive.pass_all(item, k) for item in passed]))
    with pytest.raises(fe.InputError, match=r"pass_all\(6\) needs 6"):
        fe.evaluate(**given, metrics="pass_all(6)")


def test_perplexity_allows_for_a_certain_row_that_is_wrong():
    scores = np.tile([0.0, 0.3, 0.6, 0.8], 50)
    report = fe.evaluate(y_true=scores > 0.5, y_score=scores, metrics=["log_loss", "perplexity"])
    assert report["perplexity"].upper == pytest.approx(np.exp(report["log_loss"].upper), rel=0.03)


def test_where_both_axes_fit_the_classes_are_last():
    logits = np.random.default_rng(0).normal(size=(6, 5, 5))
    with pytest.warns(UserWarning, match="last axis is read as the classes"):
        report = fe.evaluate(y_true=logits.argmax(axis=2), y_logits=logits, dense=True)
    assert report["accuracy"].value == 1
