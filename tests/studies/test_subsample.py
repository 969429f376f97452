import numpy as np
import pytest

import fastevals as fe
from fastevals.design.sampler import Sampler
from fastevals.evidence.dataset import Dataset
from fastevals.kernels.resampling.draws import weights_of
from fastevals.summaries.rankings import summary as ranking
from tests.checks import assert_close, assert_equal
from tests.samples import KINDS, NUMBERS, columns, may_be_undefined, numbers, rows_of

RNG = np.random.default_rng(5)
DESIGNS = {
    "plain": {},
    "weights": {"sample_weight": RNG.uniform(0.2, 3, 120)},
    "clusters": {"cluster": RNG.integers(0, 30, 120), "count": RNG.integers(1, 3, 120)},
}


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_draw_equals_evaluating_its_rows(kind, design, replace):
    given, names = columns(kind) | DESIGNS[design], [n for n in KINDS[kind] if n != "sse"]
    study = fe.subsample(
        **given, metrics=names, fractions=0.6, repeats=3, replace=replace, seed=11
    ).to_pandas()
    rows = Dataset(None, given).grouped().design
    sizes = np.full((1, 3), study["size"][0])
    drawn = weights_of(
        Sampler(rows, 3, 11, sizes=sizes, replace=replace).draws(0, 16), rows.units.of_row
    )
    for repeat in range(3):
        copies = drawn[:, repeat]
        own = rows_of(given, np.repeat(np.arange(120), copies))
        if "cluster" in own:
            own["cluster"] = own["cluster"] * 10 + np.concatenate([np.arange(n) for n in copies])
        expected, found = fe.evaluate(**own, metrics=names), study[study["repeat"] == repeat]
        assert_close(found[["value", "n"]], numbers(expected, ["value", "n"]), atol=1e-12)
        wanted, undefined = numbers(expected), may_be_undefined(expected)
        assert_close(found[NUMBERS], wanted, 1e-8, atol=1e-15, undefined=undefined)


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("metric", ["mse", "error_rate"])
def test_the_spread_matches_the_finite_population_formula(metric, replace, counted):
    given = columns("numbers" if metric == "mse" else "classes", 200 if counted else 3000)
    count = RNG.integers(1, 9, 200) if counted else None
    loss = np.subtract(*given.values()) ** 2
    loss = np.repeat(loss if metric == "mse" else loss > 0, count if counted else 1)
    study = fe.subsample(
        **given,
        count=count,
        metrics=metric,
        fractions=[0.1, 0.5, 0.9],
        repeats=3000,
        replace=replace,
    )
    summary = study.summary.to_pandas()
    fresh = loss.std(ddof=1) / np.sqrt(summary["size"])
    overlap = 1 if replace else np.sqrt(1 - summary["size"] / len(loss))
    assert_close(summary["spread"], fresh * overlap, rtol=0.05)
    assert_close(summary[["corrected_spread", "mean_std_error"]].T, [fresh] * 2, rtol=0.05)
    assert (abs(summary["mean"] - loss.mean()) < 4 * fresh / np.sqrt(3000)).all()
    values = numbers(study, ["value"]).reshape(3, -1)
    assert np.abs(np.corrcoef([*values[:, 1:], *values[:, :-1]]) - np.eye(6)).max() < 0.07


def test_the_default_study_and_its_summary():
    study = fe.subsample(**columns("numbers", 1000), metrics="mse", seed=1)
    draws, summary = study.to_pandas(), study.summary.to_pandas()
    assert (len(draws), summary["size"].tolist()) == (2000, list(range(50, 1001, 50)))
    full = fe.evaluate(**columns("numbers", 1000))["mse"]
    shrunk = np.sqrt(1 - draws["size"] / 1000)
    lower, upper = ((draws[end] - draws["value"]) * shrunk for end in ("lower", "upper"))
    held = (full.value - draws["value"]).between(lower, upper).groupby(draws["size"]).mean()
    assert_close(summary["coverage"][:-1], held.to_numpy()[:-1])
    assert summary["coverage"][:-1].between(0.88, 0.99).all()
    last = summary.iloc[-1]
    assert (last["spread"], last["mean"], last["mean_std_error"]) == (
        0,
        pytest.approx(full.value),
        pytest.approx(full.std_error),
    )
    assert last[["corrected_spread", "coverage"]].isna().all()
    assert "corrected_spread" in str(study)


def test_draws_without_an_interval_count_against_coverage():
    rng, y = np.random.default_rng(0), np.arange(2000) < 40
    rows = {"y_true": y, "y_score": rng.normal(size=2000) + y, "metrics": "roc_auc", "sizes": 50}
    study = fe.subsample(**rows, replace=True)
    draws, (summary,) = study.to_pandas(), study.summary.to_arrow().to_pylist()
    assert summary["no_interval"] == draws["lower"].isna().sum() > 20
    held = (draws["lower"] <= summary["full_value"]) & (summary["full_value"] <= draws["upper"])
    assert summary["coverage"] == held.sum() / 100
    assert fe.subsample(**rows, interval=None).summary.to_pandas()["coverage"].isna().all()


@pytest.mark.parametrize("kind", KINDS)
def test_models_share_draws_and_threads_change_nothing(kind):
    (_, y), (keyword, prediction) = columns(kind, 5000).items()
    given = {"y_true": y, keyword: {"a": prediction, "b": prediction.copy()}, "repeats": 30}
    one, two = (numbers(fe.subsample(**given, threads=threads)) for threads in (1, 2))
    assert one.tobytes() == two.tobytes()
    assert_equal(*np.split(one, 2))


def test_scores_are_sorted_once(monkeypatch):
    sorts, sort = [], ranking.order_descending
    monkeypatch.setattr(ranking, "order_descending", lambda *a: sorts.append(1) or sort(*a))
    fe.subsample(**columns("scores"), cluster=np.arange(120) // 3, repeats=5)
    assert len(sorts) == 1


def test_groups_are_drawn_apart_and_too_small_ones_skip_a_size():
    given = columns("numbers") | {"by": np.arange(120) >= 10, "metrics": "mae", "repeats": 2}
    summary = fe.subsample(**given, fractions=[0.05, 0.5]).summary.to_pandas()
    assert summary[["by", "size"]].to_numpy().tolist() == [[False, 5], [True, 5], [True, 55]]


def test_a_function_of_the_rows_can_be_subsampled():
    own = fe.metrics.from_function("own", lambda y, p: np.mean(np.abs(y - p)))
    study = fe.subsample(**columns("numbers"), metrics=[own, "mae"], sizes=[60], repeats=4)
    slow, fast = np.split(numbers(study), 2)
    assert_close(slow[:, 0], fast[:, 0])
    assert_close(slow[:, 1], fast[:, 1], rtol=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fractions": [0.5, 1.5]}, r"\(0, 1\]"),
        ({"fractions": 0}, r"\(0, 1\]"),
        ({"fractions": [float("nan")]}, r"\(0, 1\]"),
        ({"fractions": [0.001]}, "draws none"),
        ({"sizes": [121]}, "there are 120"),
        ({"sizes": [5], "fractions": [1]}, "not both"),
        ({"repeats": 10**9}, "limit is 5,000,000"),
        ({"metrics": "sse"}, "grows with"),
        ({"interval": "bootstrap"}, "analytic"),
        ({"count": [10**8] * 120}, "replace=True"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.subsample(**columns("numbers"), **options)
