"""The commands of each shape of data, of the three questions, and of the gate's files."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from tests.checks import assert_close
from tests.cli.test_report import LATE, Page
from tests.shapes.cases import SHAPES

BY_LABEL = [f"--y-true {k}=y{k} --y-score a::{k}=a{k} --y-score b::{k}=b{k}" for k in range(3)]
FLAGS = {
    "samples": "--outcome ok --direction higher --model model --item unit",
    "queries": "--y-true grade --y-score score --query unit --model model",
    "labels": " ".join(BY_LABEL),
    "logits": "--y-true best "
    + " ".join(f"--y-logits {m}::{k}={m}{k}" for m in "ab" for k in range(3)),
}


def values(out):
    return [row["value"] for row in json.loads(out)]


@pytest.mark.parametrize("name", FLAGS)
def test_each_shape_goes_from_a_file_to_every_answer(command, name):
    table, columns, _ = SHAPES[name]
    table.to_csv("rows.csv", index=False)
    for verb, more in {
        "evaluate": {},
        "compare": {},
        "leaderboard": {},
        "slices": {"by": "site"},
    }.items():
        status, out, _ = command(
            f"{verb} rows.csv {FLAGS[name]} --format json" + " --by site" * bool(more)
        )
        assert status == 0
        assert_close(
            values(out), getattr(fe, verb)(table, **columns, **more).to_arrow()["value"], 1e-9
        )
    assert command(f"report rows.csv {FLAGS[name]} --by site --time day")[0] == 0
    assert {"Metrics", "Comparison", "Worst slices", "Drift"} <= set(Page().under("b"))


def test_columns_of_lists_are_matrices(command):
    y, scores = (SHAPES["labels"].table[[f"{c}{k}" for k in range(3)]].to_numpy() for c in "ya")
    pq.write_table(
        pa.table({"tags": y.tolist(), "a": scores.tolist(), "b": (1 - scores).tolist()}),
        "t.parquet",
    )
    _, out, _ = command("evaluate t.parquet --y-true tags --y-score a --y-score b --format json")
    expected = fe.evaluate(y_true=y, y_score={"a": scores, "b": 1 - scores})
    assert_close(values(out), expected.to_arrow()["value"], 1e-12)


def test_states_of_days_are_gated_on_their_change(command):
    assert command(f"accumulate FLIGHTS {LATE} --time date --every day -o days.arrow")[0] == 0
    rule = "change(brier)[model=p_boosted] <= {}"
    line = "drift days.arrow --every month --verdicts verdicts.csv --require"
    assert command(line, rule.format(0.2))[0] == 0
    assert command(line, rule.format(-0.4))[0] == 1
    verdicts = pd.read_csv("verdicts.csv")
    assert (len(verdicts), set(verdicts["verdict"]), set(verdicts["model"])) == (
        8,
        {"fail"},
        {"p_boosted"},
    )
    assert command("report days.arrow")[0] == 0
    assert Page().under("b")[:-1] == [
        *("Metrics", "Comparison", "Curves", "Calibration", "Confusion", "Drift", "Shift")
    ]


def test_verdicts_need_a_rule_and_never_replace_an_input(command):
    SHAPES["outcomes"].table.to_csv("rows.csv")
    assert "Give a rule too" in command("evaluate rows.csv --outcome a --verdicts v.csv")[2]
    status, _, err = command("evaluate rows.csv --outcome a --verdicts rows.csv --require mean>0")
    assert (status, "would replace an input" in err) == (2, True)


CONFIG = """
y_true = "late"
y-score = ["p_logistic", "p_boosted"]
missing = "drop"
crossed = ["date", "carrier"]
format = "json"
level = 0.9

[compare]
all-pairs = true
metric = "brier"

[drift]
every = "month"
"""


def test_a_config_gives_what_its_flags_do_and_typed_ones_win(command):
    Path("eval.toml").write_text(CONFIG)
    flags = f"{LATE} --crossed date carrier --format json"
    typed = command(f"compare FLIGHTS {flags} --level 0.9 --metric brier")
    assert typed[0] == 0
    assert command("compare --config eval.toml FLIGHTS") == typed
    assert command("evaluate FLIGHTS --level=0.8 --config=eval.toml") == command(
        f"evaluate FLIGHTS {flags} --level 0.8"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'y_ture = "late"',
            "has the key 'y_ture', which is not a flag of evaluate. Did you mean 'y-true'",
        ),
        ('every = "day"', "in a table of its name"),
        ("y_true = {a = 1}", "must be a text"),
        ("y_true = late", "as TOML"),
    ],
)
def test_a_bad_config_is_named(command, text, message):
    Path("eval.toml").write_text(text)
    status, _, err = command("evaluate FLIGHTS --config eval.toml")
    assert (status, message in err) == (2, True), err


def test_the_page_of_many_models_keeps_users_text_as_text(tmp_path):
    rng, markup = np.random.default_rng(0), '"><script>alert($1$)</script>'
    table = {f"{markup}{k}": rng.normal(k / 3, size=300) for k in range(12)}
    names = list(table)
    table["site"] = np.array([markup, "b", "c"]).repeat(100)
    page = fe.report(table, outcome=names, direction="higher", by="site", title=markup)
    page.write(tmp_path / "page.html")
    parsed = Page(tmp_path / "page.html")
    assert parsed.under("b")[:-1] == [
        "Leaderboard",
        "Metrics",
        "Comparison",
        "Worst slices",
        "By site",
    ]
    assert "script" not in parsed.tags
    assert f"{markup}11" in parsed.under("td")
    assert parsed.under("td").count(f"{markup}0") == 2  # after the metrics, only the leaders
    framed = page._repr_html_()
    assert (framed.count("<"), framed.count('"')) == (2, 4)
    assert "<b>Leaderboard</b>" in html.unescape(framed)
