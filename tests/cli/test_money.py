"""Costs by row, budgets and thresholds by model, from the command."""

import io
import json

import pyarrow as pa
import pytest
from pyarrow import csv

from tests.studies.test_money import brute_force, paid, payments

ROWS = payments()
COLUMNS = "rows.csv --y-true fraud --y-score old --y-score new --format json"
LOSS = "cost(fp=5, fn=amount)"


@pytest.fixture
def run(command):
    csv.write_csv(pa.table(ROWS), "rows.csv")

    def rows_of(line, *more, status=0):
        found, out, error = command(line, *more)
        assert found == status, error
        return json.loads(out) if out else error

    return rows_of


def test_the_best_threshold_within_a_budget(run):
    _, best = run(f"sweep {COLUMNS} --best", LOSS, "--subject-to", "flagged <= 0.1")
    value, thresholds = brute_force(ROWS, None, 0.1)
    assert (best["value"], best["threshold"] in thresholds) == (pytest.approx(value), True)
    assert best["flagged"] == pytest.approx((ROWS["new"] >= best["threshold"]).mean())


def test_each_model_at_its_own_threshold(run):
    old, new = (
        paid(ROWS, ROWS[model] >= cut).mean() for model, cut in [("old", 0.3), ("new", 0.6)]
    )
    (row,) = run(f"compare {COLUMNS} --threshold old=0.3 --threshold new=0.6 --metric", LOSS)
    assert row["value"] == pytest.approx(new - old)
    rows = run(f"sweep {COLUMNS} --at old=0.3 --at new=0.6 --metric", LOSS)
    assert [row["value"] for row in rows] == pytest.approx([old, new])


def test_several_thresholds_and_a_negative_one(run):
    rows = run(f"sweep {COLUMNS} --at -1 --at 2 --metric flagged")
    assert [(row["threshold"], row["value"]) for row in rows] == [(-1, 1), (-1, 1), (2, 0), (2, 0)]
    assert run(f"evaluate {COLUMNS} --threshold -inf --metric flagged")[0]["value"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--threshold 0.3 --threshold 0.6", "once for all models"),
        ("--threshold old=0.3 --threshold 0.6", "once for each model"),
        ("--threshold old=high", "MODEL=NUMBER"),
    ],
)
def test_thresholds_that_cannot_be_read(run, flags, message):
    assert message in run(f"evaluate {COLUMNS} {flags}", status=2)


@pytest.mark.parametrize("rule", [f"{LOSS} <= 900", "cost(fp=5, fn='amount')[model=new] <= 900"])
def test_a_rule_has_its_metric_computed_beside_the_usual_ones(run, rule):
    usual = {row["metric"] for row in run(f"evaluate {COLUMNS}")}
    assert {row["metric"] for row in run(f"evaluate {COLUMNS} --require", rule)} == {*usual, LOSS}


def test_a_rule_has_its_metric_computed_beside_those_named(run, monkeypatch):
    with open("rows.csv", "rb") as file:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(file.read())))
    line = f"evaluate {COLUMNS.replace('rows.csv', '-')} --metric f1 --require"
    rows = run(line, "flagged >= 0.9", status=1)
    assert [row["metric"] for row in rows] == ["f1", "flagged"] * 2


@pytest.mark.parametrize("verb", ["compare", "leaderboard", "slices --by shop"])
def test_any_gate_computes_its_metric(run, verb):
    assert "ks" in {row["metric"] for row in run(f"{verb} {COLUMNS} --require", "ks <= 2")}


def test_a_rule_on_no_metric_suggests_one(run):
    assert "Did you mean 'roc_auc'" in run(f"evaluate {COLUMNS} --require", "rocauc > 0", status=2)


def test_a_rule_adds_its_metric_to_a_state_that_has_a_formula(run):
    run("accumulate rows.csv --y-true fraud --y-score new -o state --metric", "r = recall / fpr")
    rows = run("evaluate state --format json --require", "f1 >= 0")
    assert [row["metric"] for row in rows] == ["r", "f1"]
