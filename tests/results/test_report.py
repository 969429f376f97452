import json
import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv, feather

import fastevals as fe
from fastevals.results.rounding import plus_minus, with_interval
from tests.samples import columns

FLIGHTS = fe.Predictions(
    fe.datasets.flights(), y_true="late", y_score=["p_logistic", "p_boosted"], missing="drop"
)


def test_columns_and_exports(tmp_path):
    report = fe.evaluate(FLIGHTS, by="origin")
    table = report.to_arrow()
    assert (
        " ".join(table.column_names)
        == "origin model metric label value std_error lower upper level method n note"
    )
    assert len(report) == 3 * 2 * 4
    assert pa.table(report) == table
    assert report.to_polars().equals(pl.from_arrow(table))
    assert report.to_pandas()["upper"].tolist() == table["upper"].to_pylist()
    readers = {
        "parquet": pq.read_table,
        "arrow": feather.read_table,
        "csv": csv.read_csv,
        "json": lambda path: pa.Table.from_pylist(json.loads(path.read_text())),
    }
    for suffix, read in readers.items():
        report.write(tmp_path / f"report.{suffix}")
        assert read(tmp_path / f"report.{suffix}")["value"] == table["value"]
    assert len(list(tmp_path.iterdir())) == 4
    for path, message in [("report.xls", "End its name"), ("report.csv/below.csv", "Cannot write")]:
        with pytest.raises(fe.InputError, match=message):
            report.write(tmp_path / path)


def test_getting_one_row():
    report = fe.evaluate(FLIGHTS, by="origin", interval=fe.Bootstrap(200, method="percentile"))
    row = pickle.loads(pickle.dumps(report)).get("brier", "JFK", model="p_boosted")
    assert (row.origin, row.model, row.metric, float(row)) == (
        "JFK",
        "p_boosted",
        "brier",
        row.value,
    )
    assert row.std_error == pytest.approx(row.replicates.std(ddof=1))
    assert row.replicates.mean() == pytest.approx(row.value, rel=0.01)
    assert f"{row:.2f}" == f"{row.value:.2f}"
    for arguments, message in [
        (["brier"], "Choose one with group="),
        (["brier", "JFK"], "Choose one with model="),
        (["brier", "JKF"], "Did you mean 'JFK'"),
        (["f1"], "The choices are 'roc_auc'"),
        (["brier", ("JFK", 1)], "grouped by 'origin'"),
    ]:
        with pytest.raises(fe.InputError, match=message):
            report.get(*arguments)


def test_a_flat_dict():
    flat = fe.evaluate(FLIGHTS, by="origin").to_dict()
    assert flat["JFK/p_boosted/roc_auc.lower"] < flat["JFK/p_boosted/roc_auc"]
    per_class = fe.evaluate(y_true=list("aab"), y_pred=list("abb"), metrics="recall", interval=None)
    assert per_class.to_dict() == {"recall_a": 0.5, "recall_b": 1}


def test_the_printed_table():
    report = fe.evaluate(
        y_true=[0, 1, 1, None] * 50,
        y_pred=[0, 0, 0, 1] * 50,
        metrics=["accuracy", "precision"],
        missing="drop",
        level=0.9,
    )
    lines = [" ".join(line.split()) for line in str(report).splitlines()]
    assert (
        lines[0]
        == "Classification: 150 rows used, 50 dropped for missing values. Positive class: 1."
    )
    assert lines[2] == "metric value 90% interval note"
    assert lines[4:6] == ["accuracy 0.333 [0.273, 0.399]", "precision – – (1)"]
    assert lines[7] == "(1) Undefined: this class is never predicted."
    assert "in 90% of test sets" in lines[8]


def test_a_long_report_prints_its_start():
    text = str(fe.evaluate(**columns("numbers"), by=np.arange(120) // 2))
    assert "180 more rows" in text


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ((0.68915, 0.68666, 0.69164), ("0.689", "[0.687, 0.692]")),
        ((1904.14, 1863.0, 1948.2), ("1,900", "[1,860, 1,950]")),
        ((0.999931, 0.999912, 0.999946), ("0.999931", "[0.999912, 0.999946]")),
        ((-0.00001, -0.0502, 0.0501), ("0.000", "[-0.050, 0.050]")),
        ((3.21e-9, 3.0e-9, 3.5e-9), ("3.21e-9", "[3.00e-9, 3.50e-9]")),
        ((-1.02, -1202.9, 0.997), ("-1", "[-1,203, 1]")),
        ((2.0, 2.0, 2.0), ("2", "[2, 2]")),
        ((2.5, np.nan, np.nan), ("2.5", "")),
    ],
)
def test_rounding_follows_the_uncertainty(numbers, shown):
    assert with_interval(*numbers) == shown


def test_models_by_metrics_say_what_their_uncertainty_is():
    assert str(plus_minus(1.10412, 0.07531, 0.07531)) == "1.104 ± 0.075"
    report = fe.evaluate(y_true=[34, -6, 3, 9], y_pred={"a_1": [15, -9, 2, 8]}, metrics="mae")
    losses = np.array([19, 3, 1, 1])
    assert f"| a_1 | 6.0 ± {losses.std(ddof=1):.1f}" in report.format("sd")
    assert f"| a_1 | 6.0 ± {losses.std(ddof=1) / 2:.1f}" in report.format("se")
    for uncertainty, words in [
        ("se", "standard error"),
        ("sd", "standard deviation"),
        ("interval", "95% confidence"),
    ]:
        assert words in report.format(uncertainty)
    assert r"a\_1 & 6.0 $\pm$ 4.4" in report.format("se", style="latex")


def test_labels_stay_text(tmp_path):
    names = ["<script>", "a|b", "[red]x", "=1+1", "5%_$", "\x1b[2J", "-1"]
    report = fe.evaluate(y_true=names, y_pred=names, metrics="recall")
    assert "&lt;script&gt;" in report._repr_html_()
    assert "<script>" not in report._repr_html_()
    assert r"a\|b" in report.format()
    assert r"5\%\_\$" in report.format(style="latex")
    assert "[red]x" in str(report)
    assert "\x1b" not in str(report)
    report.write(tmp_path / "r.csv")
    report.write(tmp_path / "r.json")
    assert {"'=1+1", "-1"} < set(csv.read_csv(tmp_path / "r.csv")["label"].to_pylist())
    assert {row["label"] for row in json.loads((tmp_path / "r.json").read_text())} == set(names)


@pytest.mark.parametrize(
    "kind",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
)
def test_no_kind_of_group_or_name_becomes_a_formula(tmp_path, kind):
    groups = {"=g": pa.array(["=1+1", "@b"], kind)}
    report = fe.evaluate(y_true=[0, 1], y_pred={"+m": [0, 1]}, by=groups, metrics="accuracy")
    report.write(tmp_path / "r.csv")
    written = csv.read_csv(tmp_path / "r.csv").to_pydict()
    assert (written["'=g"], written["model"]) == (["'=1+1", "'@b"], ["'+m"] * 2)
