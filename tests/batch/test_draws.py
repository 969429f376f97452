"""The random draws of updates that have no key."""

import numpy as np
import pytest
from scipy import stats

import fastevals as fe

A, B = np.random.default_rng(0).normal(size=(2, 600))


def fed(times, size=600, **options):
    total = fe.Accumulator(direction="lower", **options)
    for start in np.tile(np.arange(0, 600, size), times):
        total.update(outcome={"a": A[start : start + size], "b": B[start : start + size]})
    return total


@pytest.mark.parametrize("size", [50, 600])
def test_the_same_updates_give_the_same_intervals(size):
    def ends():
        (gap,) = fe.compare(fed(2, size), baseline="a")
        of_a, _ = fe.evaluate(fed(2, size, interval=fe.Bootstrap(100)))
        return gap.lower, gap.upper, of_a.lower, of_a.upper

    assert np.isfinite(first := ends()).all()
    assert ends() == first


def in_one(folder, **options):
    total = fed(0, **options)
    for _ in range(8):
        total.update(outcome={"a": A, "b": B})
        fe.evaluate(total)  # so that each is summarised alone
    return total


def at_once(folder, **options):
    return fed(1, **options).merge(*(fed(1, **options) for _ in range(7)))


def as_a_tree(folder, depth=3, **options):
    if not depth:
        return fed(1, **options)
    return as_a_tree(folder, depth - 1, **options).merge(as_a_tree(folder, depth - 1, **options))


def from_files(folder, **options):
    for number in range(8):
        fed(1, **options).save(folder / f"{number}.arrow")
    return fe.Accumulator.load(folder)


@pytest.mark.parametrize("joined", [in_one, at_once, as_a_tree, from_files])
def test_equal_batches_are_different_units(joined, tmp_path):
    """Had they drawn alike, the errors would be √8 times these."""
    (gap,) = fe.compare(joined(tmp_path), baseline="a")
    assert gap.std_error == pytest.approx(stats.sem(np.tile(B - A, 8)), rel=0.25)
    of_a, _ = fe.evaluate(joined(tmp_path, interval=fe.Bootstrap(300)))
    assert of_a.std_error == pytest.approx(stats.sem(np.tile(A, 8)), rel=0.25)
