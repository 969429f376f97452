"""Figures that can go in a paper as they are."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import fastevals as fe
from fastevals.results.plots import style
from fastevals.results.plots.curves import plot_curve
from tests.checks import assert_close
from tests.samples import numbers

RNG = np.random.default_rng(0)
MODELS = [f"m{k}" for k in range(12)]
Y = RNG.random(3000) < 0.4
ROWS = {"y": Y, "g": RNG.choice(["u", "v"], 3000)}
ROWS |= {model: (RNG.random(3000) + Y * k / 20) / 2 for k, model in enumerate(MODELS)}


def of(models, **options):
    return {"y_true": "y", "y_score": MODELS[:models]} | options


def drawn(result, *kind, **options):
    return result.plot(*kind, **options, ax=Figure().subplots())


def bars_of(ax):
    """[bar, end, x and y]"""
    return np.concatenate([bars.get_segments() for drawn in ax.containers for bars in drawn[2]])


def ticks(ax):
    return [tick.get_text() for tick in ax.get_yticklabels()]


@pytest.mark.parametrize("models", [1, 3, 12])
def test_each_bar_lies_beside_its_models_name(models):
    report = fe.evaluate(ROWS, **of(models), metrics="roc_auc")
    assert ticks(drawn(report)) == MODELS[:models]
    report = fe.evaluate(ROWS, **of(models), metrics="roc_auc", by="g")
    ax = drawn(report)
    names = ticks(ax)
    assert ax.get_legend() is None
    assert len(bars_of(ax)) == len(report)
    for (lower, line), (upper, _) in bars_of(ax):
        above = names[int(line) :: -1]
        model, group = (next(n for n in above if n in kind) for kind in (MODELS, ["u", "v"]))
        row = report.get("roc_auc", group, model=model)
        assert_close([lower, upper], [row.lower, row.upper])


def test_a_plot_that_is_cut_says_so():
    ax = drawn(fe.evaluate(ROWS, **of(2), metrics="brier", by=np.arange(3000) % 100))
    assert ax.get_title() == f"The first {len(bars_of(ax))} of 200"


def test_differences_from_several_baselines_name_each():
    ax = drawn(fe.compare(ROWS, **of(3), metrics="brier", all_pairs=True))
    assert ticks(ax) == ["against m0", "m1", "m2", "against m1", "m2"]
    assert ax.get_xlabel().startswith("Difference in brier from each baseline")


@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare, fe.leaderboard, fe.calibration])
def test_bars_can_be_one_standard_error(verb):
    result = verb(ROWS, **of(3), **{} if verb is fe.calibration else {"metrics": "brier"})
    ax, along = drawn(result, bars="se"), int(verb is fe.calibration)
    value, error = numbers(result, ["value", "std_error"]).T
    assert_close(bars_of(ax)[..., along], np.c_[value - error, value + error])
    assert (ax.get_xlabel(), ax.get_ylabel())[along].endswith("± 1 standard error")


@pytest.mark.parametrize(
    ("sizes", "scale"), [([500, 1000, 1500], "linear"), ([3000, 30, 300], "log")]
)
@pytest.mark.parametrize("kind", ["one", "mean"])
def test_bars_of_one_size_stand_side_by_side(kind, sizes, scale):
    ax = drawn(fe.subsample(ROWS, **of(12), metrics="brier", sizes=sizes, repeats=3), kind)
    assert ax.get_xscale() == scale
    places = bars_of(ax)[:, 0, 0].reshape(12, 3)[:, np.argsort(sizes)]
    assert (np.diff(places.T.ravel()) > 0).all()  # by size, and then in the legend's order
    assert (places[0] < sorted(sizes)).all()
    assert (places[-1] > sorted(sizes)).all()


def test_the_mean_of_draws_has_their_spread():
    study = fe.subsample(ROWS, **of(1), metrics="brier", repeats=9)
    ax, (mean, spread) = (
        drawn(study, "mean", bars="sd"),
        numbers(study.summary, ["mean", "spread"]).T,
    )
    assert_close(bars_of(ax)[..., 1], np.c_[mean - spread, mean + spread])
    assert (ax.get_ylabel(), ax.get_xscale()) == ("brier, ± 1 standard deviation", "linear")


@pytest.mark.parametrize(
    ("make", "bars", "message"),
    [
        (lambda: fe.evaluate(ROWS, **of(1)), "sd", "'interval', 'se'"),
        (lambda: fe.evaluate(ROWS, **of(1), interval=None), "se", "No value here has"),
        (lambda: fe.subsample(ROWS, **of(1), repeats=2), "se", '"mean" or "one"'),
        (lambda: fe.slices(ROWS, **of(1), by="g"), "se", "no one standard error"),
    ],
)
def test_bars_that_cannot_be_drawn_are_refused(make, bars, message):
    with pytest.raises(fe.InputError, match=message):
        drawn(make(), bars=bars)


def test_twelve_curves_have_twelve_colours_and_twice_as_many_differ():
    lines = drawn(fe.sweep(ROWS, **of(12))).lines
    assert len({line.get_color() for line in lines[:12]}) == 12
    for look in (style.line, style.point):
        assert len({str(look(index)) for index in range(style.MOST_SERIES)}) == 24


def test_a_legend_gives_each_curve_its_own_area():
    points = fe.sweep(ROWS, **of(2), by="g").to_arrow()
    report = fe.evaluate(ROWS, **of(2), by="g", metrics="roc_auc", level=0.9)
    ax = plot_curve("roc", points, None, ["g", "model"], Figure().subplots(), report.to_arrow())
    assert [entry.get_text() for entry in ax.get_legend().get_texts()] == [
        f"{group}, {model}: {report.get('roc_auc', group, model=model)}"
        for model in MODELS[:2]
        for group in points["g"].unique().to_pylist()
    ]
    assert ax.get_legend().get_title().get_text() == "AUC, with 90% interval"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("models", [1, 3, 13])
def test_on_the_page_no_legend_covers_the_data_or_leaves_its_picture(models, monkeypatch):
    from matplotlib.figure import Figure

    rng, saved, save = np.random.default_rng(0), [], Figure.savefig
    y, names = rng.random(600) < 0.5, [f"{'a long name ' * 4}{k}" for k in range(models)]
    rows = {name: (rng.random(600) + y * k / 20) / 2 for k, name in enumerate(names)}
    rows |= {"y": y, "a column with a long name": np.repeat(["and a long value", "b"], 300)}

    def checked(figure, *arguments, **keywords):
        save(figure, *arguments, **keywords)
        figure.draw_without_rendering()
        ax = figure.axes[0]
        assert ax.get_window_extent().width > 2 * figure.dpi
        if legend := ax.get_legend():
            box = legend.get_window_extent()
            assert 0 <= box.y0 < box.y1 <= ax.xaxis.label.get_window_extent().y0
            assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
            saved.append(figure)

    monkeypatch.setattr(Figure, "savefig", checked)
    fe.report(rows, y_true="y", y_score=names, by="a column with a long name", every=200)
    fe.report(rows, y_score=names, every=200)
    assert len(saved) >= 6
