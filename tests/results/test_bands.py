"""A plotted band holds its own curve, and is the interval at each point."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import fastevals as fe

RNG = np.random.default_rng(0)
Y = RNG.random(20_000) < 0.01
SCORE = RNG.normal(size=20_000) + 3 * Y
FEW = fe.Bootstrap(100)
SWEEPS = {
    "rare positives": {"y_true": Y, "y_score": SCORE},
    "tied scores": {"y_true": Y, "y_score": SCORE.round()},
    "weights": {"y_true": Y, "y_score": SCORE, "sample_weight": np.where(Y, 1, 50)},
    "groups": {"y_true": Y, "y_score": SCORE, "by": np.arange(20_000) % 2},
    "few rows": {"y_true": np.arange(30) % 2, "y_score": SCORE[:30]},
}


def ends_at(shading, x):
    (outline,) = shading.get_paths()
    places, place = np.unique(outline.vertices[:, 0], return_inverse=True)
    lower, upper = np.full(len(places), np.inf), np.full(len(places), -np.inf)
    np.minimum.at(lower, place, outline.vertices[:, 1])
    np.maximum.at(upper, place, outline.vertices[:, 1])
    return (np.interp(x, places, end, np.nan, np.nan) for end in (lower, upper))


@pytest.mark.parametrize("kind", ["roc", "pr"])
@pytest.mark.parametrize("rows", SWEEPS.values(), ids=SWEEPS)
def test_it_holds_the_line_that_is_drawn(rows, kind):
    ax = fe.sweep(**rows, interval=FEW).plot(kind, ax=Figure().subplots())
    curves = [line for line in ax.lines if len(line.get_xdata()) > 2]
    assert len(curves) == 1 + ("by" in rows)
    for line, shading in zip(curves, ax.collections, strict=True):
        points = line.get_xydata()
        x, y = points[~np.isnan(points[:, 1])].T
        lower, upper = ends_at(shading, x)
        assert ((lower <= y + 1e-12) & (y - 1e-12 <= upper)).all()
    assert "95% interval at each point" in ax.get_title()


def test_at_a_low_false_positive_rate_it_is_the_interval_there():
    sweep = fe.sweep(**SWEEPS["rare positives"], interval=FEW)
    (shading,) = sweep.plot(ax=Figure().subplots()).collections
    point = sweep.bands("roc", 501).to_arrow().to_pylist()[1]
    expected = pytest.approx([point["lower"], point["upper"]], abs=0.02)
    assert list(ends_at(shading, point["fpr"])) == expected


def test_precision_among_tied_scores_follows_the_counts():
    sweep = fe.sweep(y_true=[1] * 10 + [1] * 10 + [0] * 90, y_score=[1] * 10 + [0] * 100)
    recall, precision = sweep.plot("pr", ax=Figure().subplots()).lines[0].get_xydata().T
    assert np.interp(0.75, recall, precision) == pytest.approx(15 / (15 + 45), abs=0.005)
