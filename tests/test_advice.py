"""Errors and notes use the manual's words, and their advice works on the source that gave it."""

import ast
import re
import shlex
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fastevals as fe
from fastevals.cli import main
from fastevals.cli.wording import with_flags
from fastevals.studies import _subject

LOGS = Path(__file__).parent / "logs"
ROWS = pd.DataFrame(
    {
        "y": [0, 1] * 20,
        "kind": ["ok", "fraud"] * 20,
        "p": np.linspace(0.1, 0.9, 40),
        "s": np.linspace(-2, 2, 40),
        "amount": [None, 5.0] * 20,
        "site": ["a", "a", "b", "b"] * 10,
    }
)
SCORES = {"y_true": "y", "y_score": "p"}
COST = fe.metrics.cost(fp=1, fn="amount")
AGAIN = "accumulating its rows again"


@pytest.fixture(params=["memory", "file", "long file", "dask"])
def source_of(request, tmp_path, monkeypatch):
    if request.param == "long file":
        monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 10)

    def source(rows):
        if request.param == "dask":
            return dd.from_pandas(rows, npartitions=2)
        rows.to_parquet(path := tmp_path / "rows.parquet")
        return rows if request.param == "memory" else path

    return source


def state_of(**settings):
    state = fe.Accumulator(**settings)
    state.update(ROWS)
    return state


def refusal(verb, *data, **keywords):
    with pytest.raises(fe.InputError) as caught:
        verb(*data, **keywords)
    return str(caught.value)


def test_no_error_has_a_private_word():
    private = re.compile(r"\b(segment|slot|operand|evidence|bind|binding)s?\b", re.I)
    texts = [
        part.value
        for path in Path(fe.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Raise)
        for part in ast.walk(node)
        if isinstance(part, ast.Constant) and isinstance(part.value, str)
    ]
    assert len(texts) > 500
    assert not list(filter(private.search, texts))


SETTLED = [
    (fe.leaderboard, {"outcome": ["p", "s"]}, None, {"direction": "higher"}),
    (fe.evaluate, {"y_true": "y", "y_score": "s"}, "f1", {"threshold": 0}),
    (fe.report, {"y_true": "y", "y_score": "s"}, "f1", {"threshold": 0}),
    (fe.evaluate, {"y_true": "y", "y_pred": "p"}, None, {"task": "regression"}),
]


@pytest.mark.parametrize(("verb", "columns", "metrics", "fix"), SETTLED)
def test_a_verb_takes_the_keyword_that_it_advises(source_of, verb, columns, metrics, fix):
    message = refusal(verb, source_of(ROWS), **columns, metrics=metrics)
    assert f"{min(fix)}=" in message
    assert AGAIN not in message
    assert "Predictions" not in message
    verb(source_of(ROWS), **columns, **fix, metrics=metrics)


@pytest.mark.parametrize(("verb", "columns", "metrics", "fix"), SETTLED)
@pytest.mark.parametrize(
    ("make", "advice"),
    [(state_of, AGAIN), (lambda **columns: fe.Predictions(ROWS, **columns), "a new Predictions")],
)
def test_what_is_settled_is_made_again(make, advice, verb, columns, metrics, fix):
    assert advice in refusal(verb, make(**columns), metrics=metrics)
    verb(make(**columns, **fix), metrics=metrics)


def test_tensors_are_accumulated_again_as_they_came():
    def state(**fix):
        total = fe.Accumulator(dense=True, **fix)
        total.update(y_true=np.eye(4, dtype=int), y_score=4 * np.eye(4) - 2)
        return total

    assert AGAIN in refusal(fe.evaluate, state(), metrics="f1")
    assert fe.evaluate(state(threshold=0), metrics="f1")["f1"].value == 1


def test_only_a_state_is_accumulated_again_for_a_cluster(source_of):
    assert AGAIN in " ".join(str(fe.evaluate(state_of(**SCORES))).split())
    assert "accumulating" not in str(fe.calibration(source_of(ROWS), **SCORES))
    assert "accumulating" not in str(fe.evaluate(state_of(**SCORES, cluster="site")))


@pytest.mark.parametrize("rule", ["change(brier) < 1", "gap(brier) < 1"])
def test_a_rule_that_a_state_cannot_serve(rule):
    assert AGAIN in refusal(fe.report, state_of(**SCORES), require=rule)


def test_empty_amounts_are_filled_before_they_are_dropped(source_of):
    message = refusal(fe.evaluate, source_of(ROWS), **SCORES, metrics=COST)
    assert re.match(r"column 'amount' has missing .* such as 0, fill them in.*drop\"\.$", message)
    assert fe.evaluate(source_of(ROWS.fillna(0)), **SCORES, metrics=COST)[COST].n == 40


@pytest.mark.parametrize("metric", [COST, "mean_amount = sum(amount) / sum(p)"])
def test_dropping_needs_a_later_column_to_be_named(metric):
    late = fe.Predictions(ROWS, **SCORES, missing="drop")
    assert "in columns=" in refusal(fe.evaluate, late, metrics=metric)
    named = fe.Predictions(ROWS, **SCORES, missing="drop", columns=["amount"])
    assert fe.evaluate(named, metrics=metric).dropped == 20


@pytest.mark.parametrize("formula", ["r = sum(site) / sum(p)", "r = sum(p) / sum(site)"])
def test_a_formulas_column_is_not_called_by_a_keyword(source_of, formula):
    assert refusal(fe.evaluate, source_of(ROWS), metrics=formula).startswith("column 'site' has")


@pytest.mark.parametrize("formula", ["r = recall[site=a]", "r = sum(site)"])
def test_a_formula_that_names_a_column_needs_data(formula):
    message = refusal(fe.evaluate, y_true=ROWS.y, y_score=ROWS.p, metrics=formula)
    assert re.search("[^=]'site'.* no data was given", f" {message}")


def test_a_formula_of_sums_goes_straight_to_the_verb():
    assert "straight to the verb" in refusal(fe.Predictions, ROWS)
    assert fe.evaluate(ROWS, metrics="r = sum(y) / sum(p)")["r"].value == pytest.approx(1)


@pytest.mark.parametrize("asked", [{"metrics": "spearman"}, {"interval": fe.Bootstrap(strata="y")}])
def test_dask_is_sent_to_rows_in_memory(asked):
    frame, columns = dd.from_pandas(ROWS, npartitions=2), {"y_true": "s", "y_pred": "p"}
    assert "a frame in memory" in refusal(fe.evaluate, frame, **columns, **asked)
    assert len(fe.evaluate(frame.compute(), **columns, **asked))


def test_logs_are_not_asked_for_other_columns():
    logs = fe.Predictions.from_inspect(LOGS / "inspect" / "pair")
    message = refusal(fe.evaluate, logs, metrics="accuracy")
    assert "y_pred" not in message
    assert "ask for mean" in message


@pytest.mark.parametrize(
    ("command", "advice", "fix"),
    [
        ("evaluate rows.parquet --outcome amount", "--missing drop", ""),
        ("evaluate rows.parquet --y-true y --y-pred p", "--task regression", ""),
        ("leaderboard rows.parquet --outcome p --outcome s", "--direction higher", ""),
        ("evaluate rows.parquet --y-true kind --y-score p", "--positive", "fraud"),
        ("evaluate rows.parquet --y-true y --y-score s --metric f1", "--threshold", "0"),
        ("evaluate rows.parquet --y-true y", "--y-score", "p"),
        (f"evaluate --from inspect '{LOGS}/inspect/errors'", "--missing drop", ""),
        (f"evaluate --from inspect '{LOGS}/inspect/reducers'", "--filter", "mean"),
    ],
)
def test_the_command_advises_its_own_flags(command, advice, fix, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.to_parquet("rows.parquet")
    assert main(shlex.split(command)) == 2
    assert advice in capsys.readouterr().err
    assert main(shlex.split(f"{command} {advice} {fix}")) == 0


def test_a_state_file_is_known_for_one_without_predictions(tmp_path):
    state_of(**SCORES).save(path := tmp_path / "state.arrow")
    assert "already accumulated" in refusal(fe.evaluate, path, cluster="site")
    assert "a state does not keep them" in refusal(fe.subsample, path)


@pytest.mark.parametrize(
    "message",
    [
        "There is no column 'y_true' or 'the y_score here' in runs/y_pred/y_true.csv.",
        "A formula picks task=3, which no row has. No row has task='add'.",
        "Cannot read the formula:\n    r = sum( y_true +\n    ^",
    ],
)
def test_the_users_own_words_do_not_become_flags(message):
    assert with_flags(message) == message
