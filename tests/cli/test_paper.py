"""Tables and figures for a paper, from the command."""

from pathlib import Path

import pytest

import fastevals as fe

LATE = "FLIGHTS --y-true late --y-score p_logistic --y-score p_boosted --missing drop"
MODELS = {"y_true": "late", "y_score": ["p_logistic", "p_boosted"], "missing": "drop"}


def test_the_flags_are_those_of_format(command):
    report = fe.evaluate(fe.datasets.flights(), **MODELS)
    assert command(f"evaluate {LATE} --format latex")[1] == report.format(style="latex") + "\n"
    assert command(f"evaluate {LATE} --digits 0")[1] == report.format(digits=0) + "\n"
    assert command(f"evaluate {LATE} --uncertainty se --digits 2 --bold-best -o t.tex")[0] == 0
    table = report.format("se", style="latex", digits=2, bold_best=True)
    assert Path("t.tex").read_text(encoding="utf-8") == table + "\n"


@pytest.mark.parametrize("verb", ["compare", "evaluate", "subsample --repeats 3 --plot-kind mean"])
def test_bars_reach_the_plot(command, verb):
    assert command(f"{verb} {LATE} --plot p.svg --bars se")[0] == 0
    assert "1 standard error" in Path("p.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"evaluate {LATE} --digits 2 --format json", "json is not one"),
        (f"evaluate {LATE} --bold-best -o t.parquet", ".parquet is not one"),
        (f"evaluate {LATE} --digits 99", "at most 17"),
        (f"evaluate {LATE} --bars se", "--plot"),
        (f"confusion {LATE} --plot p.png --bars se", "no error bars"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(command, line, message):
    status, _, error = command(line)
    assert status == 2
    assert message in " ".join(error.split())
