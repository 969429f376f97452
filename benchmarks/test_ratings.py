"""Ratings from battles."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import fastevals as fe
from benchmarks.data import MILLION
from benchmarks.sides import Peer, against

pytestmark = pytest.mark.ratios
MODELS = 200


def _points(strengths):
    """Best first."""
    return 1000 + 400 / np.log(10) * np.sort(strengths - strengths.mean())[::-1]


def _with_winners(left, right, vote):
    winner = pytest.importorskip("evalica").Winner
    return left, right, [(winner.Y, winner.Draw, winner.X)[int(2 * share)] for share in vote]


def _as_lists(left, right, vote):
    return _with_winners(left.tolist(), right.tolist(), vote)


def _evalica(left, right, winners):
    import evalica

    return _points(np.log(evalica.bradley_terry(left, right, winners).scores.to_numpy()))


def _by_hand(left, right, vote):
    """Newton's method on the table of pairs, with no checks and no intervals."""
    codes, names = pd.factorize(pd.concat([left, right]))
    size = len(names)
    pair = codes[: len(left)] * size + codes[len(left) :]
    wins, games = (np.bincount(pair, w, size**2).reshape(size, size) for w in (vote, None))
    wins, games = (wins + (games - wins).T).sum(axis=1), games + games.T
    strengths, step = np.zeros(size), np.ones(size)
    while np.abs(step).max() > 1e-7:
        chance = 1 / (1 + np.exp(strengths - strengths[:, None]))
        links = games * chance * (1 - chance)
        curvature = np.diag(links.sum(axis=1)) - links + 1
        strengths += (step := np.linalg.solve(curvature, wins - (games * chance).sum(axis=1)))
    return _points(strengths)


@against(
    Peer("evalica", _evalica, _with_winners, tolerance=1e-5),
    Peer("evalica on lists", _evalica, _as_lists, tolerance=1e-5),
    Peer("NumPy", _by_hand),
)
def test_ratings(measure):
    rng, names = np.random.default_rng(0), np.array([f"model-{k}" for k in range(MODELS)])
    strengths, left = rng.normal(0, 0.5, MODELS), rng.integers(0, MODELS, MILLION)
    right = (left + rng.integers(1, MODELS, MILLION)) % MODELS
    won = rng.logistic(size=MILLION) < strengths[left] - strengths[right]
    vote = np.where(rng.random(MILLION) < 0.1, 0.5, won)
    rows = pd.DataFrame({"left": names[left], "right": names[right], "vote": vote})
    ours = partial(fe.ratings, rows, left="left", right="right", outcome="vote")
    case, columns = "Ratings of 200 models from 1M battles, by name", (rows.left, rows.right, vote)
    measure(case, ours, *columns, rows=MILLION, read=lambda table: table["value"].to_numpy())
