"""Every drop-in function gives what scikit-learn's does, across its options."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.metrics
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import sparse

import fastevals.sklearn as ours
from tests.checks import assert_close

pytestmark = pytest.mark.skipif(
    tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9),
    reason="the conventions are those of scikit-learn 1.9",
)
thorough = settings(max_examples=60)
one_of = st.sampled_from
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
sizes = one_of([1, 2, 3, 8, 30, 200])
NAMES = {
    "small": np.arange(5),
    "signed": np.array([-1, 1, 7, 300, 10**12]),
    "float": np.arange(5.0),
    "text": np.array(["ash", "elm", "fir", "oak", "yew"]),
    "object": np.array(["ash", "elm", "fir", "oak", "yew"], object),
}


gave_numbers = []  # for each call of `agree` in the running test


@pytest.fixture(autouse=True)
def enough_numbers():
    """The two libraries also agree when both refuse, or both give NaN."""
    gave_numbers.clear()
    yield
    assert sum(gave_numbers) >= 0.15 * len(gave_numbers)


def assert_same(actual, expected):
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = tuple(actual.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        assert type(actual) is tuple
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, str | None):
        assert actual == expected
    else:
        assert type(actual) is (np.ndarray if isinstance(expected, np.ndarray) else float)
        # Where scikit-learn gives NaN, so must we. `enough_numbers` limits how often that is.
        assert_close(actual, expected, 1e-9, 1e-12, undefined=True)
        gave_numbers[-1] |= bool(np.isfinite(expected).any())
        assert np.shape(actual) == np.shape(expected)


def outcome(module, name, *columns, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            actual = getattr(module, name)(*columns, **options)
        except (ValueError, TypeError, NotImplementedError) as error:
            return error, None
    return actual, any(issubclass(warning.category, UserWarning) for warning in caught)


def agree(name, *columns, **options):
    expected, warned = outcome(sklearn.metrics, name, *columns, **options)
    actual, warns = outcome(ours, name, *columns, **options)
    gave_numbers.append(isinstance(expected, str))
    if isinstance(expected, Exception):
        assert isinstance(actual, ValueError), expected
    else:
        assert_same(actual, expected)
        assert warns == warned or name in (
            "matthews_corrcoef",
            "balanced_accuracy_score",
            "cohen_kappa_score",
        )
    return actual, expected


def weights_for(data, rng, rows):
    kind = data.draw(one_of([None, None, "whole", "quarters", "zeros"]), label="weights")
    if kind is None:
        return None
    weights = rng.integers(kind != "zeros", 9 if kind != "zeros" else 3, rows)
    weights[0] += not weights.any()
    return weights / 4 if kind == "quarters" else weights


def holder(data):
    """Some way to hold a column or a matrix."""
    frame = lambda v: pd.Series(v) if v.ndim == 1 else pd.DataFrame(v)  # noqa: E731
    return data.draw(
        one_of([np.asarray, np.asfortranarray, np.ndarray.tolist, frame]), label="holder"
    )


def classes_for(data, rng, rows):
    names, count = (
        NAMES[data.draw(one_of(list(NAMES)), label="names")],
        data.draw(one_of([1, 2, 2, 4])),
    )
    hold = holder(data)
    return [hold(names[rng.integers(0, count, rows)]) for _ in range(2)], names


def some_labels(data, names):
    places = data.draw(
        st.none() | st.lists(st.integers(0, len(names) - 1), min_size=1, unique=True)
    )
    return places and names[places].tolist()


def label_matrices(data, rng, rows):
    hold = data.draw(one_of([holder(data), sparse.csr_array, sparse.csc_matrix]))
    return [hold(rng.integers(0, 2, (rows, 3))) for _ in range(2)], np.arange(3)


def either(data, rng, rows):
    return data.draw(one_of([classes_for, classes_for, label_matrices]))(data, rng, rows)


@pytest.mark.parametrize("name", sorted(set(ours.__all__) - {"scorer"}))
def test_signatures(name):
    mine, theirs = (inspect.signature(getattr(m, name)).parameters for m in (ours, sklearn.metrics))
    assert [(p.name, p.kind) for p in mine.values()] == [(p.name, p.kind) for p in theirs.values()]
    # scikit-learn puts "warn" in the place of a default that it is going to change.
    settled = [key for key in theirs if key == "zero_division" or theirs[key].default != "warn"]
    assert [repr(mine[k].default) for k in settled] == [repr(theirs[k].default) for k in settled]


@thorough
@given(st.data(), seeds, sizes, st.booleans())
def test_accuracy(data, rng, rows, normalize):
    columns, _ = either(data, rng, rows)
    weights = weights_for(data, rng, rows)
    agree("accuracy_score", *columns, normalize=normalize, sample_weight=weights)


@thorough
@given(st.data(), seeds, sizes)
def test_the_whole_matrix(data, rng, rows):
    columns, names = classes_for(data, rng, rows)
    common, labels = {"sample_weight": weights_for(data, rng, rows)}, some_labels(data, names)
    normalize = data.draw(one_of([None, "true", "pred", "all"]))
    actual, expected = agree(
        "confusion_matrix", *columns, labels=labels, normalize=normalize, **common
    )
    assert getattr(actual, "dtype", None) == getattr(expected, "dtype", None)
    agree("balanced_accuracy_score", *columns, adjusted=data.draw(st.booleans()), **common)
    agree("matthews_corrcoef", *columns, **common)
    common["weights"] = data.draw(one_of([None, "linear", "quadratic"]))
    agree("cohen_kappa_score", *columns, labels=labels, replace_undefined_by=0.25, **common)


@pytest.mark.parametrize(
    "name",
    [
        "precision_score",
        "recall_score",
        "f1_score",
        "fbeta_score",
        "precision_recall_fscore_support",
    ],
)
@thorough
@given(st.data(), seeds, sizes)
def test_precision_and_recall(name, data, rng, rows):
    columns, names = either(data, rng, rows)
    options = {
        "average": data.draw(one_of([None, "binary", "micro", "macro", "weighted", "samples"])),
        "labels": some_labels(data, names),
        "sample_weight": weights_for(data, rng, rows),
        "zero_division": data.draw(one_of(["warn", 0, 1.0, np.nan])),
    }
    if options["average"] == "binary":
        options["pos_label"] = data.draw(one_of(names[:3].tolist()))
    if name in ("fbeta_score", "precision_recall_fscore_support"):
        options["beta"] = data.draw(one_of([0, 0.5, 1, 3, np.inf]))
    # There, scikit-learn forgets to warn, or warns of rows that have no weight.
    if options.get("beta") in (0, np.inf) or options["average"] == "samples":
        options["zero_division"] = data.draw(one_of([0, 1, np.nan]))
    agree(name, *columns, **options)


@thorough
@given(st.data(), seeds, one_of([30, 200]), st.booleans(), st.integers(0, 14))
def test_the_report(data, rng, rows, output_dict, digits):
    columns, names = either(data, rng, rows)
    labels = some_labels(data, names)
    options = {"sample_weight": weights_for(data, rng, rows), "zero_division": 1}
    if labels and data.draw(st.booleans()):
        options["target_names"] = [f"the class called {label}" for label in labels]
    agree(
        "classification_report",
        *columns,
        labels=labels,
        output_dict=output_dict,
        digits=digits,
        **options,
    )


def scores_for(data, rng, shape):
    return data.draw(
        one_of([rng.normal(size=shape), rng.integers(0, 4, shape), rng.random(shape).round(1)])
    )


def chances_for(data, rng, rows, count):
    raw = data.draw(one_of([rng.random((rows, count)), rng.integers(0, 3, (rows, count)) + 0.0]))
    raw[:, 0] += ~raw.any(axis=1)
    return raw / raw.sum(axis=1, keepdims=True)


@thorough
@given(st.data(), seeds, sizes, st.booleans())
def test_binary_ranking(data, rng, rows, drop):
    names, hold = NAMES[data.draw(one_of(list(NAMES)))], holder(data)
    columns = hold(names[rng.integers(0, 2, rows)]), hold(scores_for(data, rng, rows))
    common = {"sample_weight": weights_for(data, rng, rows)}
    agree("roc_auc_score", *columns, **common)
    if not np.isnan(outcome(ours, "roc_auc_score", *columns, **common)[0]):
        agree("roc_auc_score", *columns, max_fpr=data.draw(one_of([0.01, 0.25, 0.5, 1])), **common)
    common["pos_label"] = data.draw(one_of(names[:2].tolist()))
    agree("average_precision_score", *columns, **common)
    common["pos_label"] = data.draw(one_of([None, common["pos_label"]]))
    agree("roc_curve", *columns, drop_intermediate=drop, **common)
    agree("precision_recall_curve", *columns, drop_intermediate=drop, **common)


@thorough
@given(st.data(), seeds, one_of([4, 30]), one_of([None, "micro", "macro", "weighted", "samples"]))
def test_ranking_several_labels(data, rng, rows, average):
    hold = holder(data)
    columns = hold(rng.integers(0, 2, (rows, 5))), hold(scores_for(data, rng, (rows, 5)))
    weights = weights_for(data, rng, rows)
    assume(weights is None or weights.all() or average != "samples")
    agree("roc_auc_score", *columns, average=average, sample_weight=weights)
    agree(
        "average_precision_score",
        np.array(columns[0]),
        columns[1],
        average=average,
        sample_weight=weights,
    )


@thorough
@given(st.data(), seeds, one_of([6, 60]), one_of([None, "micro", "macro", "weighted", "samples"]))
def test_ranking_several_classes(data, rng, rows, average):
    names = NAMES[data.draw(one_of(list(NAMES)))][:4]
    columns = names[rng.integers(0, 4, rows)], chances_for(data, rng, rows, 4)
    common = {"average": average, "sample_weight": weights_for(data, rng, rows)}
    labels, how = (
        data.draw(one_of([None, names])),
        data.draw(one_of(["ovr", "ovo", "ovo", "raise"])),
    )
    agree("roc_auc_score", *columns, labels=labels, multi_class=how, **common)
    assume(len(set(columns[0])) > 2)
    agree("average_precision_score", *columns, **common)


@pytest.mark.parametrize("average", ["macro", "weighted"])
@pytest.mark.parametrize("names", ["small", "text"])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("shares", [[0.5, 0.3, 0.15, 0.05], [0.6, 0, 0.3, 0.1], [0, 0.7, 0, 0.3]])
def test_one_against_one(shares, tied, names, average):
    rng, labels = np.random.default_rng(0), NAMES[names][:4]
    codes = rng.choice(4, 200, p=shares)
    raw = rng.integers(1, 4, (200, 4)) if tied else rng.random((200, 4))
    raw = raw + (codes[:, None] == np.arange(4)) * (rng.random((200, 1)) < 0.3)
    columns = labels[codes], raw / raw.sum(axis=1, keepdims=True)
    options = {"labels": labels, "multi_class": "ovo", "average": average}
    _, expected = agree("roc_auc_score", *columns, **options)
    assert 0.5 < expected < 1


@thorough
@given(st.data(), seeds, sizes, one_of([2, 2, 4]), st.booleans())
def test_probabilities(data, rng, rows, count, normalize):
    names, hold = NAMES[data.draw(one_of(list(NAMES)))][:count], holder(data)
    true, chances = names[rng.integers(0, count, rows)], chances_for(data, rng, rows, count)
    single = count == 2 and data.draw(st.booleans())
    columns = hold(true), hold(chances[:, 1] if single else chances)
    common = {
        "sample_weight": weights_for(data, rng, rows),
        "labels": data.draw(one_of([None, names])),
    }
    agree("log_loss", *columns, normalize=normalize, **common)
    halving, positive = (
        data.draw(one_of(["auto", True, False])),
        data.draw(one_of([None, names[0]])),
    )
    agree("brier_score_loss", *columns, scale_by_half=halving, pos_label=positive, **common)
    if single or count > 2:
        scores = data.draw(one_of([columns[1], scores_for(data, rng, np.shape(columns[1]))]))
        k = data.draw(st.integers(1, 4))
        agree("top_k_accuracy_score", true, scores, k=k, normalize=normalize, **common)
    if count > 2:
        agree(
            "log_loss",
            (true[:, None] == names).astype(int),
            chances,
            sample_weight=common["sample_weight"],
        )


def test_log_loss_clips_at_the_epsilon_of_the_type():
    chances = np.float32([0, 0.5, 1])
    assert ours.log_loss([1, 0, 1], chances) == pytest.approx(
        sklearn.metrics.log_loss([1, 0, 1], chances), rel=1e-6
    )


REGRESSION = [
    name for name in ours.__all__ if getattr(ours, name).__module__.endswith("regression")
]


@pytest.mark.parametrize("name", REGRESSION)
@given(st.data(), seeds, sizes, one_of([(), (1,), (3,)]))
def test_regression(name, data, rng, rows, outputs):
    hold, shape = holder(data), (rows, *outputs)
    true = data.draw(one_of([scores_for(data, rng, shape), np.full(shape, 2.0)]))
    predicted = data.draw(one_of([true, true + 2, scores_for(data, rng, shape)]))
    modes = ["raw_values", "uniform_average", "variance_weighted", [1, 0, 2.5]]
    every = {
        "sample_weight": weights_for(data, rng, rows),
        "multioutput": data.draw(one_of(modes)),
        "alpha": data.draw(one_of([0, 0.1, 0.5, 1])),
        "force_finite": data.draw(st.booleans()),
    }
    options = {
        k: v for k, v in every.items() if k in inspect.signature(getattr(ours, name)).parameters
    }
    if "force_finite" in options:
        # There, rounding in scikit-learn's mean makes a constant target vary.
        kept = true if every["sample_weight"] is None else true[every["sample_weight"] > 0]
        assume(np.ptp(kept, axis=0).all() or (kept % 1 == 0).all())
        assume(rows > 1 or options["multioutput"] in modes[:3])
    agree(name, hold(true), hold(predicted), **options)


@pytest.mark.parametrize("rows", [40_000, 300_001])
@pytest.mark.parametrize("pattern", ["random", "tied", "sorted", "misleading"])
def test_the_median_of_many_rows(rows, pattern):
    errors = np.random.default_rng(0).normal(size=rows)
    errors = {"tied": errors.round(), "sorted": np.sort(errors)}.get(pattern, errors)
    if pattern == "misleading":
        errors[:: rows // 8192 | 1] = 50  # every row of the sample
    assert ours.median_absolute_error(np.zeros(rows), errors) == np.median(np.abs(errors))
    errors[-2] = np.nan
    with pytest.raises(ValueError, match="missing"):
        ours.median_absolute_error(np.zeros(rows), errors)


@thorough
@given(seeds, sizes, one_of([None, 1, 3, 50]), st.booleans(), one_of([2, 5, 400]))
def test_discounted_gains(rng, queries, k, weighted, width):
    grades = rng.integers(0, 4, (queries, width))
    scores = rng.normal(size=grades.shape).round(int(rng.choice([0, 6])))
    options = {"k": k, "sample_weight": rng.random(queries) if weighted else None}
    agree("ndcg_score", grades, scores, **options)
    agree("dcg_score", grades - 1.5, scores, log_base=10, **options)


@thorough
@given(seeds, sizes, one_of([-1, 0, 0.5, 1, 1.5, 2, 3]), one_of([-2, 0, 0.1, 0.1]), st.booleans())
def test_deviances_and_logarithmic_errors(rng, rows, power, least, weighted):
    y, p = rng.integers(0, 5, rows) + least, rng.exponential(size=rows)
    options = {"sample_weight": rng.random(rows) if weighted else None}
    agree("mean_tweedie_deviance", y, p, power=power, **options)
    for name in ("mean_poisson_deviance", "mean_gamma_deviance", "mean_squared_log_error"):
        agree(name, y, p, **options)
    both = np.column_stack([y, p]), np.column_stack([p, p + 1])
    agree("root_mean_squared_log_error", *both, multioutput="raw_values", **options)
