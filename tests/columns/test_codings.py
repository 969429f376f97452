"""Targets and predictions that cannot be the same classes, and those that only seem so."""

import numpy as np
import pytest

import fastevals as fe
import fastevals.sklearn

RNG = np.random.default_rng(11)


def drawn(size, classes, accuracy=0.8, rng=RNG, shares=None):
    truth, other = rng.choice(classes, (2, size), p=shares)
    return truth, np.where(rng.random(size) < accuracy, truth, other)


def in_memory(true, predicted, **options):
    return fe.evaluate(y_true=true, y_pred=predicted, interval=None, **options)


def in_a_state(true, predicted, **options):
    state = fe.Accumulator(**options)
    for part in np.array_split(np.arange(len(true)), 3):
        state.update(y_true=np.asarray(true)[part], y_pred=np.asarray(predicted)[part])
    return fe.evaluate(state, interval=None)


SOURCES = pytest.mark.parametrize("evaluate", [in_memory, in_a_state])
MISCODED = {
    "signs": ([-1, 1], [0, 1]),
    "signed predictions": ([False, True], [-1, 1]),
    "from one": ([1, 2], [0, 1]),
    "ten from one": (range(1, 11), range(10)),
    "predictions from one": (range(4), range(1, 5)),
    "masks": ([0, 255], [0, 1]),
    "other words": (["yes", "no"], ["true", "false"]),
    "abbreviations": (["positive", "negative", "neutral"], ["pos", "neg", "neutral"]),
    "case": (["Cat", "dog"], ["cat", "dog"]),
    "spacing": (["New York", "Rome"], ["New\u00a0York ", "Rome"]),
    "accents": (["caf\u00e9", "tea"], ["cafe\u0301", "tea"]),
    "invisible": (["\ufeffa", "b"], ["a", "b"]),
    "padding": ([-100, 0, 1], [-100, 0, 1]),
}


@SOURCES
@pytest.mark.parametrize(("targets", "predictions"), MISCODED.values(), ids=MISCODED)
def test_other_codings_are_refused_unless_listed(targets, predictions, evaluate):
    true, predicted = drawn(120, len(targets))
    true, predicted = np.array(targets)[true], np.array(predictions)[predicted]
    with pytest.raises(fe.InputError, match="labels"):
        evaluate(true, predicted, metrics="accuracy")
    labels = np.union1d(true, predicted)
    report = evaluate(true, predicted, metrics="accuracy", labels=labels)
    assert report["accuracy"].value == pytest.approx((true == predicted).mean())
    drop_in = fastevals.sklearn.accuracy_score(true, predicted)
    assert drop_in == pytest.approx((true == predicted).mean())


@SOURCES
@pytest.mark.parametrize("coding", ["signs", "from one", "other words"])
def test_six_rows_that_all_fit_another_coding_are_enough(coding, evaluate):
    true, predicted = (list(side) * 3 for side in MISCODED[coding])
    with pytest.raises(fe.InputError, match="labels"):
        evaluate(true, predicted, metrics="accuracy")


@SOURCES
@pytest.mark.parametrize(("mark", "classes"), [(255, 19), (-1, 2), (-1, 5)])
def test_a_mark_that_is_never_predicted_is_padding_or_listed(mark, classes, evaluate):
    true, predicted = drawn(400, classes, rng=np.random.default_rng(classes))
    padded = np.where(is_padding := np.arange(400) % 5 == 0, mark, true)
    with pytest.raises(fe.InputError, match=f"ignore={mark} .* labels"):
        evaluate(padded, predicted)
    hits = padded == predicted
    ignoring = evaluate(padded, predicted, ignore=mark)
    listing = evaluate(padded, predicted, labels=[*range(classes), mark])
    assert ignoring["accuracy"].value == pytest.approx(hits[~is_padding].mean())
    assert listing["accuracy"].value == pytest.approx(hits.mean())


def test_255_among_more_classes_is_a_class():
    true = np.arange(3000) % 300
    assert in_memory(true, true * (true != 255))["accuracy"].value == pytest.approx(299 / 300)


def test_counted_and_long_columns_are_judged():
    with pytest.raises(fe.InputError, match="labels"):
        in_memory([-1, -1, 1, 1], [0, 1, 0, 1], count=[40, 5, 6, 50])
    true, predicted = drawn(100_000, 3)
    with pytest.raises(fe.InputError, match="labels"):
        in_memory(true + 1, predicted)


@SOURCES
@pytest.mark.parametrize("spread", [3, 12])
def test_whole_quantities_need_a_task(evaluate, spread):
    ages = RNG.integers(18, 80, 400)
    guesses = (ages + RNG.normal(0, spread, 400)).round().astype(int).clip(18, 79)
    with pytest.raises(fe.InputError, match="task"):
        evaluate(ages, guesses)
    report = evaluate(ages, guesses, task="regression")
    assert report["mae"].value == pytest.approx(abs(ages - guesses).mean())


@pytest.mark.parametrize("accuracy", [0, 0.7])
@pytest.mark.parametrize(
    ("classes", "shares"), [(3, None), (3, [0.05, 0.9, 0.05]), (10, None), (1000, None)]
)
def test_small_batches_keep_working(classes, shares, accuracy):
    rng = np.random.default_rng(classes)
    for size in [1, 2, 4, 8, 16, 32] * 15:
        true, predicted = drawn(size, classes, accuracy, rng, shares)
        report = in_memory(true, predicted, metrics="accuracy")
        assert report["accuracy"].value == pytest.approx((true == predicted).mean())


@SOURCES
def test_a_model_may_skip_a_class_or_abstain(evaluate):
    true, predicted = drawn(300, 4)
    true, skipping = true + 1, np.minimum(predicted + 1, 3)
    abstaining = np.where(RNG.random(300) < 0.2, 0, skipping)
    for guess in (skipping, abstaining, np.ones(300, int)):
        assert evaluate(true, guess)["accuracy"].value == pytest.approx((true == guess).mean())


@SOURCES
def test_many_classes_with_a_poor_model_are_still_classes(evaluate):
    true, predicted = drawn(300, 100, accuracy=0.2)
    assert evaluate(true, predicted)["accuracy"].value == pytest.approx((true == predicted).mean())
