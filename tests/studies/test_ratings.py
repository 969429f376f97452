"""Ratings against evalica, and against a logistic regression that is written out in full."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm

import fastevals as fe
from fastevals.passes import file_source
from fastevals.studies import _subject
from fastevals.studies.ratings import influence, scores
from tests.checks import assert_close, assert_equal
from tests.samples_of_battles import NAMED, POINTS, battles

VOTES = Path(__file__).with_name("battles")
ROWS = battles(0)
NUMBERS = ["value", "std_error", "lower", "upper", "n", "rank", "rank_lower", "rank_upper"]
CLUSTERS = [None, "prompt", "date", ["prompt", "voter"], fe.Serial("date")]
CLUSTERS.append(fe.Crossed("prompt", "voter"))


def rated(rows=ROWS, **options):
    return fe.ratings(rows, **NAMED | options).to_pandas().set_index("model").sort_index()


def assert_alike(actual, expected):
    assert_close(actual[NUMBERS].to_numpy(float), expected[NUMBERS].to_numpy(float), rtol=1e-6)
    assert actual.index.equals(expected.index)
    assert actual[["method", "note"]].equals(expected[["method", "note"]])


def regression(rows, controls=(), weight=1.0):
    """The ratings in the order of the names, and each row's influence on them."""
    names = sorted({*rows.a, *rows.b})
    sides = np.array([(rows.a == name) * 1.0 - (rows.b == name) for name in names]).T
    summing_to_0 = np.vstack([np.eye(len(names) - 1), -np.ones(len(names) - 1)])
    x = np.column_stack([sides @ summing_to_0, *(rows[control] for control in controls)])
    slopes, weight = np.zeros(x.shape[1]), np.asarray(weight)
    for _ in range(30):
        chance = expit(x @ slopes)
        inverse = np.linalg.inv(x.T * (weight * chance * (1 - chance)) @ x)
        effects = (weight * (rows.vote.to_numpy() - chance))[:, None] * x @ inverse
        slopes += effects.sum(axis=0)
    to_points = POINTS * summing_to_0.T
    return 1000 + slopes[: len(to_points)] @ to_points, effects[:, : len(to_points)] @ to_points


def variance(effects, *keys):
    totals = pd.DataFrame(effects).groupby([np.asarray(key) for key in keys]).sum().to_numpy()
    return (totals**2).sum(axis=0) * len(totals) / (len(totals) - 1)


@pytest.fixture
def in_passes(monkeypatch, tmp_path):
    def written(rows):
        monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 0)
        monkeypatch.setattr(file_source, "_ROWS_PER_BATCH", len(rows) // 4)
        rows.to_parquet(path := tmp_path / "battles.parquet")
        return path

    return written


def test_real_votes_get_the_strengths_of_evalica():
    expected = json.loads((VOTES / "strengths.json").read_text())
    board = fe.ratings(VOTES / "votes.parquet", left="left", right="right", outcome="vote")
    assert [row.model for row in board] == sorted(expected, key=expected.get, reverse=True)
    strengths = [(row.value - 1000) / POINTS for row in board]
    assert_close(strengths, [expected[row.model] for row in board], atol=1e-8)


@given(st.integers(0, 10**6), st.integers(2, 7), st.integers(0, 2), st.booleans(), st.booleans())
def test_values_and_errors_are_a_logistic_regressions(seed, models, controls, weighted, clustered):
    rows, controls = battles(seed, models), ["length", "style"][:controls]
    weight, cluster = "weight" if weighted else None, "prompt" if clustered else None
    board = rated(rows, controls=controls, sample_weight=weight, cluster=cluster)
    values, effects = regression(rows, controls, rows.weight if weighted else 1.0)
    assert_close(board.value, values)
    units = rows.prompt if clustered else rows.index
    assert_close(board.std_error**2, variance(effects, units), rtol=1e-5)
    assert_equal(board.n, pd.concat([rows.a, rows.b]).value_counts().sort_index())


def test_crossed_and_serial_clusters():
    effects, keys = regression(ROWS)[1], (ROWS.prompt, ROWS.voter)
    first, second = (variance(effects, key) for key in keys)
    expected = np.max([first + second - variance(effects, *keys), first, second], axis=0)
    assert_close(rated(cluster=fe.Crossed("prompt", "voter")).std_error ** 2, expected, rtol=1e-5)
    by_day = pd.DataFrame(effects).groupby(ROWS.date).sum().to_numpy()
    days, waves = len(by_day), np.arange(1, int(0.4 * len(by_day) ** (2 / 3)) + 1)
    cosines = 2**0.5 * np.cos(np.pi * np.outer(waves, np.arange(days) + 0.5) / days)
    expected = ((cosines @ by_day) ** 2).mean(axis=0)
    assert_close(rated(cluster=fe.Serial("date")).std_error ** 2, expected, rtol=1e-5)


def test_ranges_of_ranks_follow_holms_tests_of_every_two():
    values, effects = regression(rows := battles(1, models=9))
    later, earlier = np.tril_indices(9, -1)
    errors = np.sqrt(variance(effects[:, later] - effects[:, earlier], rows.index))
    p_values = 2 * norm.sf(np.abs(values[later] - values[earlier]) / errors)
    beats = np.zeros((9, 9), bool)
    for tested, pair in enumerate(np.argsort(p_values)):
        if p_values[pair] * (len(later) - tested) >= 0.05:
            break
        beats[*sorted([later[pair], earlier[pair]], key=lambda model: -values[model])] = True
    board = rated(rows, interval="wald")
    assert 0 < beats.sum() < len(later)
    assert_equal(board.rank_lower, 1 + beats.sum(axis=0))
    assert_equal(board.rank_upper, 9 - beats.sum(axis=1))
    reach = (board.upper - board.value) / board.std_error
    assert reach.between(norm.isf(0.025 / 6), norm.isf(0.025 / 9) + 1e-9).all()


@pytest.mark.parametrize("controls", [None, "length"])
@pytest.mark.parametrize("cluster", [None, "prompt"])
def test_counts_are_repeated_rows_and_weights_have_no_scale(controls, cluster):
    options = {"controls": controls, "cluster": cluster, "sample_weight": "weight"}
    repeated = ROWS.loc[ROWS.index.repeat(ROWS.times)].assign(weight=lambda r: r.weight * 1e200)
    assert_alike(rated(count="times", **options), rated(repeated, **options))


@pytest.mark.parametrize("cluster", CLUSTERS, ids=str)
def test_each_group_is_rated_on_its_own_with_its_own_models(cluster):
    rows = ROWS[(ROWS.topic == "code") | ((ROWS.a != "m0") & (ROWS.b != "m0"))]
    board = rated(rows, by="topic", controls="length", cluster=cluster)
    for topic, alone in rows.groupby("topic"):
        ours, expected = (
            board[board.topic == topic],
            rated(alone, controls="length", cluster=cluster),
        )
        assert_close(ours.lower, expected.lower, atol=0.1)  # the joint quantile is interpolated
        assert_alike(ours.assign(lower=0, upper=0), expected.assign(lower=0, upper=0))


@pytest.mark.parametrize("cluster", CLUSTERS, ids=str)
@pytest.mark.parametrize("controls", [None, ["length", "style"]])
def test_passes_give_what_memory_does(in_passes, cluster, controls):
    rows = ROWS.sort_values(["topic", "a"]).assign(weight=lambda r: r.weight * 1e9)
    rows.loc[rows.index[:400], "vote"] = np.nan  # more than a batch
    options = {"cluster": cluster, "controls": controls, "by": "topic", "missing": "drop"}
    options |= {"sample_weight": "weight", "count": "times"}
    assert_alike(rated(in_passes(rows), **options), rated(rows, **options))
    assert fe.ratings(in_passes(rows), **NAMED, missing="drop").dropped == 400


@pytest.mark.parametrize(
    "cluster", ["pair", fe.Serial("pair"), fe.Crossed("pair", "voter")], ids=str
)
def test_passes_join_clusters_that_are_too_many(in_passes, monkeypatch, cluster):
    monkeypatch.setattr(scores, "MOST_ENTRIES", 0)
    rows = battles(2, size=6000).assign(pair=np.arange(6000) // 2)
    board = fe.ratings(in_passes(rows), **NAMED, cluster=cluster)
    assert "of clusters" in str(board)
    errors = board.to_pandas().set_index("model").sort_index().std_error
    assert_close(errors, rated(rows, cluster=cluster).std_error, rtol=0.35)


@pytest.mark.parametrize("cluster", CLUSTERS, ids=str)
@pytest.mark.parametrize("passes", [False, True])
def test_the_bootstrap_agrees_with_the_closed_form(in_passes, cluster, passes):
    options = {"cluster": cluster, "controls": "length", "by": "topic", "count": "times"}
    drawn = rated(in_passes(ROWS) if passes else ROWS, **options, interval="bootstrap")
    closed = rated(**options)
    assert drawn.method.str.contains("bca bootstrap").all()
    assert_close(drawn.value, closed.value)
    is_serial = isinstance(cluster, fe.Serial)  # whose few blocks and cosines are noisy
    assert_close((drawn.std_error / closed.std_error).mean(), 1, rtol=0.2 if is_serial else 0.04)


def test_replicates_are_near_those_of_refits_and_repeat_on_any_threads():
    rng, interval = np.random.default_rng(0), fe.Bootstrap(500, strata="topic")
    refits = [regression(ROWS, weight=rng.poisson(1, len(ROWS)))[0][0] for _ in range(150)]
    boards = [fe.ratings(ROWS, **NAMED, interval=interval, threads=n) for n in (1, 3)]
    assert boards[0].to_arrow().equals(boards[1].to_arrow())
    row = pickle.loads(pickle.dumps(boards[0])).get("rating", model="m0")
    assert_close(np.std(row.replicates), np.std(refits), rtol=0.15)
    assert_close(np.mean(row.replicates), row.value, atol=row.std_error / 5)


@pytest.mark.parametrize(
    "words",
    [("a", "b", "tie (bothbad)"), ("Left", "right", "TIE"), (ROWS.a, ROWS.b, "tied")],
    ids=["columns", "sides", "names"],
)
@pytest.mark.parametrize("kind", [str, "category"])
def test_outcomes_may_be_text(words, kind):
    text = np.where(ROWS.vote == 1, words[0], np.where(ROWS.vote == 0, words[1], words[2]))
    assert_alike(rated(ROWS.assign(vote=text).astype({"vote": kind, "a": kind})), rated())


def test_outcomes_may_be_booleans_with_gaps_and_models_numbers():
    won = pa.array([True, True, None, True, False])
    board = fe.ratings(left=[1] * 5, right=[2.0] * 5, outcome=won, missing="drop")
    assert_close([row.value for row in board], 1000 + POINTS * np.log([3, 1 / 3]) / 2)
    assert ([row.model for row in board], board.dropped) == (["1", "2"], 1)


def test_a_name_that_starts_with_tie_is_no_tie():
    board = fe.ratings(
        left=["tiger", "tier"] * 2, right=["tier", "tiger"] * 2, outcome=["tier"] * 3 + ["tiger"]
    )
    assert_close(board.get("rating", model="tier").value, 1000 + POINTS * np.log(3) / 2)


@pytest.mark.parametrize("most_rows", [-1, 100])
def test_names_in_a_text_file_stay_as_written(tmp_path, monkeypatch, most_rows):
    monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", most_rows)
    lines = ["1.10,1.1,left,1.50", "1.10,1.1,right,1.5", "1.10,1.1,tie,-1", "1.10,1.1,1.10,NA"]
    (path := tmp_path / "battles.csv").write_text("\n".join(["a,b,vote,x", *lines]))
    assert [row.model for row in fe.ratings(path, **NAMED)] == ["1.10", "1.1"]
    assert_close(rated(path, controls="x", missing="drop").value, [1000, 1000])


def test_a_long_shot_has_its_exact_odds():
    board = fe.ratings(left=["a", "a"], right=["b", "b"], outcome=[1, 0], count=[10**12, 1])
    assert_close([row.value for row in board], [1000 + 2400, 1000 - 2400], rtol=1e-5)


@pytest.mark.parametrize("interval", ["analytic", "bootstrap"])
def test_a_newcomer_has_only_its_own_battles_to_go_by(interval):
    newcomer = ROWS.iloc[:4].assign(a="new", b="m1", vote=0.5, prompt=0)
    rows = pd.concat([ROWS, newcomer])
    of_ties = rated(rows, interval=interval).loc["new"]
    assert of_ties.upper - of_ties.lower > 600
    assert (of_ties.rank_lower, of_ties.rank_upper) == (1, 6)
    board = rated(rows, cluster="prompt", interval=interval)
    assert board.lower.isna().tolist() == [False] * 5 + [True]
    assert board.note.tolist() == [""] * 5 + ["one cluster gives no interval"]


def test_the_result_is_a_leaderboard():
    board = fe.ratings(ROWS, **NAMED, cluster="prompt")
    best, *_, worst = board
    usual = fe.leaderboard(outcome={"a": [0, 1], "b": [1, 1]}, direction="higher")
    assert board.to_arrow().schema.equals(usual.to_arrow().schema)
    assert board.check(f"rating[model={best.model}] > 1000").verdict == "pass"
    assert board.check(f"rating[model={worst.model}] > 1000").verdict == "fail"
    assert "**" in board.format(bold_best=True)
    assert "joint intervals" in board.plot().get_xlabel()
    assert "1,500 rows used, in 60 clusters" in str(board)
    assert rated(interval=None).lower.isna().all()
    assert (rated(level=0.5).lower > rated().lower).all()


def between(*lines):
    a, b, vote = zip(*lines, strict=True)
    return pd.DataFrame({"a": a, "b": b, "vote": vote})


_TWO_CAMPS = ("a", "b", 0.5), ("c", "d", 0.5), ("d", "e", 0.5)
_STRENGTH_GAP = ROWS.a.str[1].astype(int) - ROWS.b.str[1].astype(int)
_MANY = np.arange(1002)
REFUSALS = {
    "No chain of battles links 'a', 'b' to": (between(*_TWO_CAMPS), {}),
    "'a', 'b' won every battle": (between(*_TWO_CAMPS, ("c", "a", 0)), {}),
    "'z' lost every battle": (between(("a", "b", 0.5), ("a", "z", 1)), {}),
    "every battle .* where topic is 'y'": (
        between(("a", "b", 0.5), ("a", "b", 1)).assign(topic=["x", "y"]),
        {"by": "topic"},
    ),
    "left 'a' has a model that meets itself .* row 1": (between("abb", "bbb"), {}),
    "neither a winner nor a tie .* 'draw'": (between(("a", "b", "draw")), {}),
    "neither a winner nor a tie .* 'tiefighter' at row 0": (
        between(("x", "y", "tiefighter"), ("x", "tiefighter", "x")),
        {},
    ),
    "both a side and the model": (between(("right", "x", "right")), {}),
    r"outcome 'vote' has numbers outside \[0, 1\]": (between(("a", "b", 2)), {}),
    "outcome 'vote' has missing": (between(("a", "b", np.nan)), {}),
    "right 'b' has missing": (between(("a", "b", 1), ("a", None, 1)), {}),
    "'x' is constant": (ROWS.assign(x=0.1), {"controls": ["length", "x"]}),
    "'x' follows from": (ROWS.assign(x=ROWS.length / 3), {"controls": ["length", "x"]}),
    "'gap' follows from": (ROWS.assign(gap=_STRENGTH_GAP), {"controls": "gap"}),
    "tell for certain who wins": (ROWS.assign(x=ROWS.vote - 0.5), {"controls": "x"}),
    "No finite ratings fit": (
        ROWS.assign(x=(ROWS.vote == 1) & (ROWS.voter == 0)),
        {"controls": "x"},
    ),
    "too large or too small": (ROWS.assign(x=ROWS.length * 1e200), {"controls": "x"}),
    "controls 'topic' has text": (ROWS, {"controls": "topic"}),
    "controls 'x' has infinite": (ROWS.assign(x=np.inf), {"controls": "x"}),
    "at least 1,003 models": ({"a": _MANY, "b": _MANY + 1, "vote": _MANY % 2}, {}),
    "A state does not keep": (fe.Accumulator(outcome="vote"), {}),
    "need left, right and outcome": (ROWS, {"outcome": None}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    rows, options = REFUSALS[message]
    with pytest.raises(fe.InputError, match=message):
        rated(rows, **options)


def test_a_series_past_the_limit_is_refused_and_plain_dates_go_unchecked(monkeypatch):
    monkeypatch.setattr(influence, "MOST_IN_SERIES", 10)
    with pytest.raises(fe.InputError, match="Round the times"):
        rated(cluster=fe.Serial("date"))
    assert_alike(rated(cluster="date"), rated(ROWS.astype({"date": int}), cluster="date"))


def coverage(trials, size=1800, **options):
    """How often all the intervals hold, and all the ranges of ranks, where prompts matter."""
    models, held = 8, []
    truth = rated(battles(0, models, 2_000_000, 200_000, prompt_effect=1.0), interval=None)
    for seed in range(1, trials + 1):
        board = rated(battles(seed, models, size, size // 45, prompt_effect=1.0), **options)
        in_range = truth["rank"].between(board.rank_lower, board.rank_upper)
        held.append([truth.value.between(board.lower, board.upper).all(), in_range.all()])
    return np.mean(held, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("interval", ["analytic", "bootstrap"])
def test_intervals_and_ranks_hold_with_clustered_prompts(interval):
    intervals, ranks = coverage(1000, cluster="prompt", interval=interval)
    assert 0.92 <= intervals <= 0.99
    assert ranks >= 0.95


@pytest.mark.slow
def test_those_prompts_are_too_alike_to_pass_for_independent_rows():
    assert coverage(200)[0] < 0.8
