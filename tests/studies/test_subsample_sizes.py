"""A size's draws do not depend on which other sizes a study has."""

import numpy as np
import pytest

import fastevals as fe
from tests.checks import assert_close

RNG, ROWS = np.random.default_rng(0), 6000
Y = RNG.normal(size=ROWS)
GUESS = Y + RNG.normal(size=ROWS)
NUMBERS = {"y_true": Y, "y_pred": GUESS, "metrics": "mse"}
CASES = {
    "rows": NUMBERS,
    "groups": NUMBERS | {"by": RNG.integers(3, size=ROWS)},
    "clusters": NUMBERS | {"cluster": RNG.integers(300, size=ROWS)},
    "clusters in groups": NUMBERS | {"cluster": np.arange(ROWS) // 20, "by": Y > 0},
    "counted rows": NUMBERS | {"count": RNG.integers(1, 5, ROWS)},
    "cells": {"y_true": Y > 0, "y_pred": GUESS > 0, "metrics": "f1", "by": np.arange(ROWS) % 2},
    "scores": {"y_true": Y > 0, "y_score": GUESS, "metrics": "roc_auc"},
    "written out": NUMBERS | {"metrics": "median_ae"},
}


def draws(case, fraction, **options):
    table = fe.subsample(**CASES[case], **options).to_pandas()
    return table[table["fraction"] == fraction][["value", "lower", "upper", "n"]].to_numpy(float)


@pytest.mark.parametrize("repeats", [5, 300])
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_other_sizes_and_their_order_change_no_draw(case, replace, repeats):
    options = {"replace": replace, "repeats": repeats}
    alone = draws(case, 0.3, fractions=0.3, threads=1, **options)
    assert len(np.unique(alone[:, 0])) > len(alone) // 2
    for fractions in ([0.1, 0.3], [0.3, 0.1], [0.7, 0.2, 0.3, 0.5]):
        assert_close(draws(case, 0.3, fractions=fractions, **options), alone, 1e-12)
    assert np.array_equal(draws(case, 0.3, fractions=0.3, threads=3, **options), alone)
    assert not np.array_equal(draws(case, 0.3, fractions=0.3, seed=1, **options), alone)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("case", ["rows", "clusters", "counted rows", "cells"])
def test_neighbouring_and_repeated_sizes_draw_independently(case, replace):
    given = {keyword: value for keyword, value in CASES[case].items() if keyword != "by"}
    study = fe.subsample(**given, sizes=[100, 101, 100], repeats=500, replace=replace)
    by_size = study.to_arrow()["value"].to_numpy().reshape(3, 500)
    assert np.abs(np.corrcoef(by_size)[np.triu_indices(3, 1)]).max() < 4 / np.sqrt(500)
