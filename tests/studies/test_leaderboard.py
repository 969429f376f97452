"""Ranking many models."""

import numpy as np
import pytest
from scipy import stats

import fastevals as fe
from tests.checks import assert_close, nonempty
from tests.samples import assert_alike
from tests.shapes.cases import SHAPES

RNG = np.random.default_rng(0)
ROWS, MODELS = 600, 9
Y = RNG.random(ROWS) < 0.4
SCORES = {
    f"m{k}": 1 / (1 + np.exp(1 - 0.3 * k * Y - RNG.normal(size=ROWS)))
    for k in RNG.permutation(MODELS)
}
DAY, ROUTE = np.arange(ROWS) // 4, RNG.integers(0, 40, ROWS)
DESIGNS = {
    "rows": {},
    "weights": {"sample_weight": RNG.lognormal(0, 0.5, ROWS)},
    "counts": {"count": RNG.integers(1, 4, ROWS)},
    "clusters": {"cluster": DAY},
    "serial": {"cluster": fe.Serial(DAY)},
    "crossed": {"cluster": fe.Crossed(DAY, ROUTE)},
}


def ranges(board):
    return {row.model: (row.rank_lower, row.rank_upper) for row in board}


def ranges_from(beats, models):
    return {
        model: (
            1 + sum(b == model for _, b in beats),
            len(models) - sum(a == model for a, _ in beats),
        )
        for model in models
    }


def test_ranks_follow_scipys_paired_tests():
    grades = dict(
        zip(SCORES, RNG.normal(np.arange(MODELS)[:, None] / 12, 1, (MODELS, ROWS)), strict=True)
    )
    pairs = [(a, b) for a in grades for b in grades if grades[a].mean() < grades[b].mean()]
    p_values = [stats.ttest_rel(grades[a], grades[b]).pvalue for a, b in pairs]
    beats = []
    for step, place in enumerate(np.argsort(p_values)):
        if p_values[place] * (len(pairs) - step) >= 0.05:
            break
        beats.append(pairs[place])
    board = fe.leaderboard(outcome=grades, direction="lower")
    assert 0 < len(beats) < len(pairs)
    assert ranges(board) == ranges_from(beats, grades)
    assert [row.model for row in board] == sorted(grades, key=lambda model: grades[model].mean())
    assert [row.rank for row in board] == list(range(1, MODELS + 1))
    assert [row.tied_for_best for row in board] == [row.rank_lower == 1 for row in board]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "brier", "f1", "accuracy"])
def test_ranks_follow_the_comparison_of_all_pairs(metric, design):
    options = {"y_true": Y, "y_score": SCORES, "metrics": metric, **DESIGNS[design]}
    beats = nonempty(
        (row.model, row.baseline)[:: 1 if row.verdict == "better" else -1]
        for row in fe.compare(**options, all_pairs=True)
        if row.verdict != "unclear"
    )
    assert ranges(fe.leaderboard(**options)) == ranges_from(beats, SCORES)


@pytest.mark.parametrize(
    "own_parts", [[1] * 8, [0.5] * 8, [0.1] * 8, [0.05] * 6 + [1] * 2], ids=str
)
def test_intervals_take_the_quantile_of_the_largest_of_the_correlated_statistics(own_parts):
    random, own = np.random.default_rng(1), np.array(own_parts)[:, None]
    grades = np.sqrt(1 - own**2) * random.normal(size=4000) + own * random.normal(size=(8, 4000))
    draws = random.multivariate_normal(np.zeros(8), np.corrcoef(grades), 40_000)
    exact = np.quantile(np.abs(draws).max(axis=1), 0.95)
    for row in nonempty(fe.leaderboard(outcome=dict(enumerate(grades)), direction="higher")):
        quantile = (row.upper - row.lower) / 2 / row.std_error
        assert exact - 0.02 < quantile < exact * (1.04 if len(set(own_parts)) == 1 else 1.12)


@pytest.mark.parametrize("options", [{"interval": fe.Bootstrap(500)}, {"metrics": "ks"}])
def test_resampled_metrics_are_ranked_too(options):
    best, *_, worst = fe.leaderboard(y_true=Y, y_score=SCORES, **options)
    assert (best.model, best.tied_for_best, worst.model, worst.tied_for_best) == (
        "m8",
        True,
        "m0",
        False,
    )
    assert best.rank_upper < 5 < worst.rank_lower
    if "interval" in options:
        assert abs(np.mean(best.replicates) - best.value) < 0.03


def test_each_group_and_class_is_ranked_on_its_own():
    y = RNG.integers(0, 3, ROWS)
    guesses = {f"m{k}": np.where(RNG.random(ROWS) < k / 4, y, 0) for k in (1, 4, 2)}
    options, site = {"metrics": ["recall", "accuracy"]}, np.arange(ROWS) % 2
    board = fe.leaderboard(y_true=y, y_pred=guesses, by=site, **options).to_arrow()
    alone = fe.leaderboard(
        y_true=y[1::2], y_pred={m: g[1::2] for m, g in guesses.items()}, **options
    )
    assert board.slice(len(alone)).drop_columns("by").equals(alone.to_arrow())
    assert [row.rank for row in alone][:6] == [1, 1, 1, 1, 2, 3]


def test_a_state_ranks_as_its_rows_do():
    total = fe.Accumulator(y_true="y", y_score=list(SCORES), cluster="day")
    total.update(table := {"y": Y, "day": DAY, **SCORES})
    expected = fe.leaderboard(table, y_true="y", y_score=list(SCORES), cluster="day")
    assert_alike(
        fe.leaderboard(total), expected, ["value", "lower", "upper", "rank_lower", "rank_upper"]
    )


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_has_a_leaderboard(name):
    table, columns, _ = SHAPES[name]
    first, second = fe.leaderboard(table, **columns)
    assert (first.rank, second.rank, first.tied_for_best) == (1, 2, True)
    assert_close(
        first.value, fe.evaluate(table, **columns).get(first.metric, model=first.model).value
    )


def test_a_model_without_a_value_has_no_rank():
    guesses = {"never": [0] * 8, "right": [0, 1] * 4}
    board = fe.leaderboard(y_true=[0, 1] * 4, y_pred=guesses, metrics="precision")
    assert [(row.model, row.rank, row.tied_for_best) for row in board] == [
        ("right", 1, True),
        ("never", None, False),
    ]


def test_copies_of_a_model_tie_and_one_model_is_refused():
    assert set(
        ranges(fe.leaderboard(y_true=Y, y_score=dict.fromkeys("ab", SCORES["m3"]))).values()
    ) == {(1, 2)}
    with pytest.raises(fe.InputError, match="pass it as model"):
        fe.leaderboard(y_true=Y, y_score=SCORES["m3"], by=DAY % 3)


def test_the_plot_names_the_models_in_order():
    board = fe.leaderboard(y_true=Y, y_score=SCORES)
    assert [tick.get_text() for tick in board.plot().get_yticklabels()] == [r.model for r in board]


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(200)])
def test_the_nearer_of_two_opposite_biases_wins(interval):
    noise = np.random.default_rng(0).normal(size=ROWS)
    guesses = {
        name: noise - noise.mean() + bias
        for name, bias in zip("abcd", [0.3, -0.31, 2, -5], strict=True)
    }
    board = fe.leaderboard(y_true=np.zeros(ROWS), y_pred=guesses, metrics="bias", interval=interval)
    assert ranges(board) == {"a": (1, 2), "b": (1, 2), "c": (3, 3), "d": (4, 4)}
