"""What a user's metric gets, where the rows offer scores and classes."""

import numpy as np
import pytest

import fastevals as fe

RNG = np.random.default_rng(3)
Y, P = RNG.integers(0, 2, 80), RNG.random(80)
GUESS = RNG.integers(0, 2, 80)
MAKERS = {
    "mean_of": lambda **said: fe.metrics.mean_of("gap", lambda y, p: abs(y - p), **said),
    "ratio_of": lambda **said: fe.metrics.ratio_of(
        "gap", lambda y, p: abs(y - p), lambda y, p: np.ones(len(y)), **said
    ),
    "from_function": lambda **said: fe.metrics.from_function(
        "gap", lambda y, p: abs(y - p).mean(), **said
    ),
}
BOTH = {
    "threshold": ({"y_score": P, "threshold": 0.3}, P >= 0.3),
    "y_pred": ({"y_score": P, "y_pred": GUESS}, GUESS),
    "y_proba": ({"y_proba": {0: 1 - P, 1: P}, "y_pred": GUESS}, GUESS),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.parametrize(("columns", "classes"), BOTH.values(), ids=BOTH)
def test_it_gets_what_it_says_and_must_say(make, columns, classes):
    def value(**said):
        return fe.evaluate(y_true=Y, metrics=make(**said), interval=None, **columns)["gap"].value

    assert value(takes="scores") == pytest.approx(abs(Y - P).mean())
    assert value(takes="classes") == pytest.approx((classes != Y).mean())
    with pytest.raises(fe.InputError, match='takes="scores"'):
        value()


def test_classes_come_from_probabilities_as_for_accuracy():
    report = fe.evaluate(y_true=Y, y_score=P, metrics=MAKERS["mean_of"](takes="classes"))
    assert report["gap"].value == pytest.approx(((P >= 0.5) != Y).mean())


def test_scores_of_many_classes_are_the_matrix():
    truth, chances = np.arange(30) % 3, RNG.dirichlet(np.ones(3), 30)
    top = fe.metrics.mean_of("top", lambda y, p: p.max(axis=1), takes="scores")
    report = fe.evaluate(y_true=truth, y_pred=truth, y_proba=chances, labels=range(3), metrics=top)
    assert report["top"].value == pytest.approx(chances.max(axis=1).mean())


def test_what_is_not_there_is_refused():
    with pytest.raises(fe.InputError, match="needs scores"):
        fe.evaluate(y_true=Y, y_pred=GUESS, metrics=MAKERS["mean_of"](takes="scores"))
    with pytest.raises(fe.InputError, match="takes"):
        MAKERS["mean_of"](takes="logits")


def test_a_saved_state_keeps_it(tmp_path):
    def state(takes):
        total = fe.Accumulator(threshold=0.3, metrics=MAKERS["mean_of"](takes=takes))
        total.update(y_true=Y, y_score=P)
        return total

    state("scores").save(tmp_path / "state.arrow")
    loaded = fe.Accumulator.load(tmp_path / "state.arrow")
    assert fe.evaluate(loaded)["gap"].value == pytest.approx(abs(Y - P).mean())
    with pytest.raises(fe.InputError, match="differ in metrics"):
        loaded.merge(state("classes"))
