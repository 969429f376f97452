"""Costs by row, budgets, and a threshold for each model, against brute force."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import fastevals as fe
from tests.checks import assert_close

LOSS = fe.metrics.cost(fp=5, fn="amount")


def payments(size=600, seed=0, digits=2):
    rng = np.random.default_rng(seed)
    fraud = rng.random(size) < 0.15
    return {
        "fraud": fraud,
        "old": expit(rng.normal(1.0 * fraud - 1)).round(digits),
        "new": expit(rng.normal(2.0 * fraud - 1)).round(digits),
        "amount": 40 * rng.lognormal(size=size),
        "review": rng.uniform(1, 9, size),
        "weight": rng.uniform(0.2, 3, size),
        "shop": rng.integers(3, size=size),
        "card": rng.integers(80, size=size),
    }


def paid(rows, called, fp=5, fn="amount"):
    fp, fn = (rows.get(cost, cost) for cost in (fp, fn))
    return np.where(rows["fraud"], fn * ~called, fp * called)


def brute_force(rows, weight, budget, **costs):
    """The least mean cost within the budget, and every threshold that has it."""
    thresholds = np.append(np.unique(rows["new"]), np.inf)
    called = rows["new"] >= thresholds[:, None]
    values = np.average(paid(rows, called, **costs), 1, weight)
    values[np.average(called, 1, weight) > budget * (1 + 1e-12)] = np.inf
    return values.min(), thresholds[values <= values.min() * (1 + 1e-12)]


@given(
    seed=st.integers(0, 10_000),
    size=st.integers(20, 300),
    digits=st.sampled_from([1, 2, 12]),
    budget=st.sampled_from([1, 0.3, 0.05]),
    weighted=st.booleans(),
    fp=st.sampled_from([0, 5, "review"]),
)
def test_the_best_threshold_is_that_of_brute_force(seed, size, digits, budget, weighted, fp):
    rows = payments(size, seed, digits)
    rows["fraud"][:2] = True, False
    weight = rows["weight"] if weighted else None
    sweep = fe.sweep(
        rows, y_true="fraud", y_score="new", columns=["amount", "review"], sample_weight=weight
    )
    rules = [f"flagged <= {budget}"] if budget < 1 else None
    best = sweep.best(fe.metrics.cost(fp=fp, fn="amount"), rules, interval=None)
    value, thresholds = brute_force(rows, weight, budget, fp=fp)
    assert best.value == pytest.approx(value, rel=1e-11, abs=1e-12)
    assert best.threshold in thresholds


def test_each_group_has_its_own_amounts():
    rows = payments()
    sweep = fe.sweep(rows, y_true="fraud", y_score="new", columns="amount", by="shop")
    at = sweep.at(0.4, LOSS)
    for shop in range(3):
        own = {name: column[rows["shop"] == shop] for name, column in rows.items()}
        value, thresholds = brute_force(own, None, 0.2)
        best = sweep.best(LOSS, "flagged <= 0.2", group=shop)
        assert (best.value, best.threshold in thresholds) == (pytest.approx(value), True)
        assert at.get(LOSS, shop).value == pytest.approx(paid(own, own["new"] >= 0.4).mean())


@pytest.mark.parametrize("design", [{}, {"sample_weight": "weight"}, {"cluster": "card"}])
def test_a_column_of_one_amount_is_that_number(design):
    rows = payments() | {"amount": np.full(600, 30.0)}
    sweep = fe.sweep(rows, y_true="fraud", y_score="new", columns="amount", **design)
    by_row, fixed = (sweep.best(fe.metrics.cost(fp=5, fn=fn)) for fn in ("amount", 30))
    for column in ("threshold", "value", "threshold_lower", "threshold_upper", "optimism"):
        assert getattr(by_row, column) == pytest.approx(getattr(fixed, column), rel=1e-9)
    assert fixed.optimism < 0


@pytest.mark.parametrize("design", [{}, {"sample_weight": "weight"}, {"cluster": "card"}])
def test_a_cost_by_row_is_the_mean_of_what_the_rows_pay(design):
    rows = payments()
    rows |= {f"{model} paid": paid(rows, rows[model] >= 0.4) for model in ("old", "new")}
    scored = {"y_true": "fraud", "y_score": ["old", "new"], "threshold": 0.4, **design}
    as_outcomes = {"outcome": ["old paid", "new paid"], "direction": "lower", **design}
    for verb in (fe.evaluate, fe.compare):
        ours, plain = verb(rows, metrics=LOSS, **scored), verb(rows, **as_outcomes)
        assert len(ours)
        for cost, mean in zip(ours, plain, strict=True):
            assert (cost.value, cost.std_error) == pytest.approx((mean.value, mean.std_error))
            assert cost.lower < cost.value < cost.upper
    at = fe.sweep(rows, y_true="fraud", y_score=["old", "new"], columns="amount", **design).at
    assert list(map(repr, at(0.4, LOSS))) == list(
        map(repr, fe.evaluate(rows, metrics=LOSS, **scored))
    )


def test_a_fixed_cost_beside_a_column_is_allowed_for_too():
    rows = {"y": [1, 0] * 20, "amount": [1] * 40}
    (cost,) = fe.evaluate(rows, y_true="y", y_pred="y", metrics="cost(fp=500, fn=amount)")
    assert cost.upper >= 500 / 40


def test_a_slice_is_set_against_what_the_other_rows_pay():
    rows = payments()
    gaps = fe.slices(
        rows, y_true="fraud", y_score="new", metrics=LOSS, by={"shop": rows["shop"].astype(str)}
    )
    cost, is_first = paid(rows, rows["new"] >= 0.5), rows["shop"] == 0
    assert gaps.get(LOSS, slice="shop=0").gap == pytest.approx(
        cost[is_first].mean() - cost[~is_first].mean()
    )


def test_with_no_miss_the_interval_allows_for_one():
    rows = {"y": [1] * 4 + [0] * 96, "amount": [10, 10, 10, 10] + [999] * 96}
    cost = fe.evaluate(rows, y_true="y", y_pred="y", metrics=LOSS)[LOSS]
    assert (cost.value, cost.lower) == (0, 0)
    assert cost.upper >= 10 / 100


def test_the_scale_of_the_weights_changes_nothing():
    rows, ends = payments(), []
    for scale in (1e-9, 1, 1e9):
        weights = {"sample_weight": rows["weight"] * scale, "threshold": 0.3}
        cost = fe.evaluate(rows, y_true="fraud", y_score="new", metrics=LOSS, **weights)[LOSS]
        ends.append((cost.lower, cost.upper))
    assert_close(ends, [ends[1]] * 3, rtol=1e-9)


def test_payoffs_by_row_of_text_classes_in_any_batches():
    rows = payments()
    rows["kind"] = np.where(rows["fraud"], "fraud", "ok")
    profit = fe.metrics.profit(
        {("fraud", "fraud"): "amount", ("fraud", "ok"): -3, ("ok", "fraud"): -5}
    )
    called = rows["new"] >= 0.5
    expected = np.where(rows["fraud"], np.where(called, rows["amount"], -3), -5 * called).mean()
    named = {"y_true": "kind", "y_score": "new", "positive": "fraud"}
    state, table = fe.Accumulator(metrics=profit, **named), pa.table(rows)
    for of_class in (rows["fraud"], ~rows["fraud"]):
        state.update(table.filter(of_class))
    sweep = fe.sweep(rows, columns="amount", **named)
    reports = fe.evaluate(rows, metrics=profit, **named), fe.evaluate(state), sweep.at(0.5, profit)
    assert [report["profit"].value for report in reports] == pytest.approx([expected] * 3)
    best = sweep.best(profit)
    assert sweep.at(best.threshold, profit)["profit"].value == pytest.approx(best.value)
    assert best.corrected_value < best.value > expected


def test_payoffs_by_row_of_three_classes():
    rows = {"y": [0, 1, 2, 2], "p": [0, 2, 2, 1], "a": [1.0, 20, 300, 4000]}
    profit = "profit({(2, 2): a, (1, 2): 'a', (2, 1): -8, (7, 7): a})"
    assert fe.evaluate(rows, y_true="y", y_pred="p", metrics=profit)["profit"].value == 78


def test_best_shows_each_constraint_as_at_does():
    sweep = fe.sweep(payments(), y_true="fraud", y_score="new", columns="amount", cluster="card")
    best = sweep.best(LOSS, ["flagged <= 0.1", "precision >= 0.3"])
    for name, estimate in (
        (e.metric, e) for e in sweep.at(best.threshold, ["flagged", "precision"])
    ):
        shown = [getattr(best, name + end) for end in ("", "_lower", "_upper")]
        assert shown == [estimate.value, estimate.lower, estimate.upper]
    assert best.flagged <= 0.1 < best.flagged_upper
    sure = sweep.best(LOSS, "flagged <= 0.1", confidence=0.975)
    assert sure.flagged_upper <= 0.1


def test_a_sweep_keeps_its_own_amounts():
    rows = payments()
    sweep = fe.sweep(rows, y_true="fraud", y_score="new", columns="amount")
    expected = brute_force(rows, None, 1)[0]
    rows["amount"][:] = 0
    assert pickle.loads(pickle.dumps(sweep)).best(LOSS).value == pytest.approx(expected)


def test_a_long_file_is_swept_with_its_amounts(tmp_path, monkeypatch):
    pq.write_table(pa.table(rows := payments()), path := tmp_path / "rows.parquet")
    monkeypatch.setattr("fastevals.studies._subject.MOST_ROWS_READ_WHOLE", 10)
    best = fe.sweep(path, y_true="fraud", y_score="new", columns="amount").best(LOSS)
    assert best.value == pytest.approx(brute_force(rows, None, 1)[0])


def test_at_several_thresholds():
    rows = payments()
    sweep = fe.sweep(rows, y_true="fraud", y_score=["old", "new"], columns="amount", by="shop")
    report = sweep.at(np.array([0.2, 0.6]), ["flagged", LOSS])
    assert len(report) == 3 * 2 * 2 * 2
    for row in report:
        alone = sweep.at(row.threshold, ["flagged", LOSS]).get(
            row.metric, row.shop, model=row.model
        )
        assert (row.value, row.upper) == (alone.value, alone.upper)
    flagged = report.get("flagged", shop=1, threshold=0.6, model="new").value
    assert flagged == pytest.approx((rows["new"][rows["shop"] == 1] >= 0.6).mean())


def test_a_threshold_for_each_model(tmp_path):
    rows, own = payments(), {"old": 0.25, "new": 0.6}
    named = {"y_true": "fraud", "y_score": ["old", "new"]}
    expected = [paid(rows, rows[model] >= own[model]).mean() for model in own]
    state = fe.Accumulator(threshold=own, metrics=LOSS, **named)
    state.update(rows)
    state.save(path := tmp_path / "state")
    long = {name: np.tile(rows[name], 2) for name in ("fraud", "amount")} | {
        "score": np.r_[rows["old"], rows["new"]],
        "model": np.repeat(list(own), 600),
        "item": np.tile(np.arange(600), 2),
    }
    of_long = {"y_true": "fraud", "y_score": "score", "model": "model", "item": "item"}
    for report in (
        fe.evaluate(rows, threshold=own, metrics=LOSS, **named),
        fe.evaluate(path),
        fe.evaluate(rows, threshold=pd.Series(own), metrics=LOSS, **named),
        fe.evaluate(long, threshold=own, metrics=LOSS, **of_long),
        fe.sweep(rows, columns="amount", **named).at(own, LOSS),
    ):
        assert [report.get(LOSS, model=model).value for model in own] == pytest.approx(expected)
        assert "0.25 for old" in repr(report)
        assert "0.6 for new" in repr(report)
    difference = fe.compare(rows, threshold=own, metrics=LOSS, **named)[LOSS].value
    assert difference == pytest.approx(expected[1] - expected[0])


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({}, {"threshold": {"old": 0.5}}, "none for 'new'"),
        ({}, {"threshold": {"old": 0.5, "neww": 0.4}}, "Did you mean 'new'"),
        ({}, {"threshold": {"old": 0.5, "new": np.nan}}, "must be a number"),
        ({}, {"threshold": np.array([0.3, 0.6])}, "must be a number"),
        ({"amount": -np.ones(600)}, {}, "For gains, use profit"),
        ({"amount": np.full(600, np.inf)}, {}, "infinite"),
        ({"amount": np.full(600, np.nan)}, {}, "missing"),
        ({"amount": ["$5"] * 600}, {}, "no numbers"),
        ({}, {"metrics": "cost(fp=1, fn=amuont)"}, "Did you mean 'amount'"),
        ({}, {"y_true": "shop", "y_score": None, "y_pred": "shop"}, "needs the positive class"),
        ({}, {"metrics": "profit({(1, 1): amount, (2, 1): 1})"}, "a threshold parts"),
    ],
)
def test_bad_amounts_and_thresholds_are_named(change, keywords, message):
    rows = payments() | change
    rows["fraud"] = rows["fraud"].astype(int)
    named = {"y_true": "fraud", "y_score": ["old", "new"], "metrics": LOSS} | keywords
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(rows, **named)


def test_a_sweep_says_how_to_get_its_amounts():
    named = {"y_true": "fraud", "y_score": "new"}
    with pytest.raises(fe.InputError, match=r"columns=\['amount'\]"):
        fe.sweep(payments(), **named).best(LOSS)
    (state := fe.Accumulator(columns="amount", **named)).update(payments())
    with pytest.raises(fe.InputError, match="keeps no amounts"):
        fe.sweep(state).best(LOSS)
