"""A formatted table, and a plot's axis, say what their numbers are."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import fastevals as fe

RNG = np.random.default_rng(0)
ROWS = {"y": RNG.random(200) < 0.5, "a": RNG.random(200), "b": RNG.random(200), "g": [1, 2] * 100}
TWO = {"y_true": "y", "y_score": ["a", "b"], "metrics": "brier"}
RUNS = {"model": ["old"] * 3 + ["new"] * 3, "mae": [3.0, 3.2, 3.1, 2.0, 2.4, 2.1]}
SAYINGS = {
    "the model minus its baseline": lambda: fe.compare(ROWS, **TWO),
    "is a difference": lambda: fe.compare_runs(RUNS, metrics="mae"),
    "not its change": lambda: fe.drift(ROWS, **TWO, every=100),
    "not its gap": lambda: fe.slices(ROWS, **TWO, by="g"),
    "largest gap": lambda: fe.slices(ROWS, **TWO, by="g").disparity,
    "Threshold: 0.25.": lambda: fe.sweep(ROWS, y_true="y", y_score="a").at(0.25),
}


@pytest.mark.parametrize("saying", SAYINGS)
def test_every_style_says_it(saying):
    result = SAYINGS[saying]()
    for uncertainty in ("interval", "se", "sd"):
        for style in ("markdown", "latex"):
            assert saying in result.format(uncertainty, style=style)
    assert saying not in fe.evaluate(ROWS, **TWO).format()


def test_only_a_leaderboards_brackets_are_joint():
    board = fe.leaderboard(ROWS, **TWO)
    assert "all the models at once" in board.format()
    assert "at once" not in board.format("se")
    assert "at once" not in fe.leaderboard(ROWS, **TWO, interval=None).format()


def test_a_caption_promises_no_errors_that_are_not_there():
    assert "±" not in fe.slices(ROWS, **TWO, by="g").disparity.format("se")


def test_the_deviation_of_a_sum_is_that_of_its_terms():
    rows = {"y_true": ROWS["a"], "y_pred": ROWS["b"]}
    assert "is a sum" in fe.evaluate(**rows, metrics="sse").format("sd")
    assert "is a sum" not in fe.evaluate(**rows, metrics="mse").format("sd")


@pytest.mark.parametrize(
    ("verb", "options", "label"),
    [
        (fe.compare, {}, "Difference in brier from a, with 95% intervals"),
        (fe.leaderboard, {"level": 0.9}, "brier, with 90% joint intervals"),
        (fe.slices, {"by": "g"}, "Gap in brier from all the other rows, with 95% intervals"),
        (fe.drift, {"every": 100}, "brier, with 95% intervals"),
        (fe.evaluate, {"interval": None}, "brier"),
    ],
)
def test_an_axis_says_what_is_drawn(verb, options, label):
    ax = verb(ROWS, **TWO, **options).plot(ax=Figure().subplots())
    assert label in (ax.get_xlabel(), ax.get_ylabel())


def test_a_title_says_why_rows_were_dropped():
    report = fe.evaluate(y_true=[0, 1, 1, -100], y_pred=[0, 1, 0, 0], ignore=-100)
    assert "1 dropped as missing or ignored" in str(report)
