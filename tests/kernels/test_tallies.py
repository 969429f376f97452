"""Tallies equal sums in a dict, whichever way they are made."""

from collections import defaultdict

import numpy as np
import pytest

from fastevals.kernels.ranking import score_tallies
from fastevals.kernels.ranking.score_tallies import coarsened, merge_tallies
from tests.checks import assert_close

ROWS = 30_000
OFFSETS = np.array([0, 9000, 9001, ROWS])


def rows_of(seed, spread):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=ROWS) * 10.0 ** rng.integers(-spread, spread + 1, ROWS)
    scores[::1000] = np.resize([0.0, -0.0, np.inf, -np.inf], 30)
    weight, count = rng.random(ROWS), rng.integers(1, 5, ROWS).astype(float)
    return scores, rng.integers(0, 2, ROWS, np.uint8), weight, count


def key_of(score, shift):
    def bits(number):
        return int(np.float64(abs(number)).view(np.int64)) * (-1 if number < 0 else 1)

    if not shift or score <= 0.5:
        return bits(score) >> shift
    return (2 * bits(0.5) - bits(1 - score) if score < 1 else bits(score) + 52 * 2**52) >> shift


@pytest.mark.parametrize("shift", [0, 1, 2, 30, 52, 53, 57, 63, 64])
def test_a_key_starts_at_its_least_score(shift):
    near_one = 1 - np.random.default_rng(0).random(500) * np.logspace(-17, 0, 500)
    special = [0.5, 1, 1e308, 5e-324, -5e-324, *np.nextafter([0.5, 0.5, 1, 1], [0, 1, 0, 2])]
    scores = np.sort(np.concatenate([rows_of(0, 99)[0][:4000], near_one, special]))
    keys = score_tallies.score_keys(scores, shift)
    assert keys.tolist() == sorted(keys) == [key_of(score, shift) for score in scores]
    least = score_tallies.least_scores(keys, shift)
    assert (score_tallies.score_keys(least, shift) == keys).all()
    below = score_tallies.score_keys(np.nextafter(least, -np.inf), shift)
    assert ((below < keys) | (least == -np.inf)).all()


def assert_holds(tally, shift, *samples):
    cells = defaultdict(lambda: np.zeros(tally.sums.shape[1:]))
    groups = OFFSETS.searchsorted(np.arange(ROWS), "right") - 1
    for scores, positive, weight, count in samples:
        keys = [key_of(score, shift) for score in scores]
        terms = np.ones((ROWS, 1)) if weight is None else weight[:, None] ** np.arange(4)
        terms = terms if count is None else terms * count[:, None]
        mass = terms[:, 0 if weight is None else 1]
        terms = np.column_stack([terms, mass * scores.clip(0, 1)])
        for group, key, side, term in zip(groups, keys, positive, terms, strict=True):
            cells[group, -key][side] += term
    order = sorted(cells)
    assert tally.keys.tolist() == [-key for _, key in order]
    assert np.diff(tally.offsets).tolist() == np.bincount([group for group, _ in order]).tolist()
    assert_close(tally.sums, [cells[cell] for cell in order])


@pytest.mark.parametrize(
    ("shift", "spread", "in_table"), [(0, 0, False), (45, 0, True), (45, 99, False), (60, 99, True)]
)
@pytest.mark.parametrize(("weighted", "counted"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_scores(shift, spread, in_table, weighted, counted):
    scores, positive, weight, count = rows_of(0, spread)
    weight, count = weight if weighted else None, count if counted else None
    arguments = scores, positive, shift, OFFSETS, weight, count
    assert (score_tallies._binned(*arguments) is not None) == in_table
    assert_holds(score_tallies.tally_scores(*arguments), shift, (scores, positive, weight, count))


def test_merging_and_coarsening():
    samples = rows_of(1, 0), rows_of(2, 1)
    a, b = (score_tallies.tally_scores(*sample[:2], 40, OFFSETS, *sample[2:]) for sample in samples)
    assert_holds(merge_tallies(a, b), 40, *samples)
    assert_holds(coarsened(merge_tallies(a, b), 7), 47, *samples)
