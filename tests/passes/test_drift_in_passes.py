"""Drift in files that are read in passes is that of their rows in memory."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.cli import main
from fastevals.passes import file_source
from fastevals.studies import _subject
from fastevals.studies.drift import shift
from tests.checks import assert_close
from tests.passes.test_passes import DESIGNS, MODELS, predictions

SIZE = 2400
SPAN = ("2013-01-10", "2013-02-14")


def _rows():
    random = np.random.default_rng(1)
    hours = random.integers(24 * 120, size=SIZE)
    hours[(hours >= 24 * 59) & (hours < 24 * 90)] += 24 * 62  # March is empty
    when = np.datetime64("2013-01-01", "us") + hours.astype("m8[h]")
    table = predictions(SIZE)
    added = {
        "when": pa.array(when),
        "day": pa.array(when.astype("M8[D]").astype(str)),
        "tick": pa.array(random.normal(size=SIZE).round(1)),
        "patchy": pa.array(when, mask=random.random(SIZE) < 0.1),
        "late": pa.array(table["y"].to_numpy(), mask=(hours < 24 * 31) | (np.arange(SIZE) < 900)),
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | added)


ROWS = _rows()
SCORES = {"y_true": "y", "y_score": "new", "metrics": ["roc_auc", "brier"]}
MONTHS = {"time": "when", "every": "month"}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 10)
    monkeypatch.setattr(file_source, "_ROWS_PER_BATCH", 800)
    monkeypatch.setattr(file_source.FileSource, "most_bytes", 100_000)
    monkeypatch.setattr(shift, "_ENTRIES_AT_ONCE", 400)
    pq.write_table(ROWS, tmp_path / "rows.parquet")
    return str(tmp_path / "rows.parquet")


def assert_same_table(streamed, in_memory):
    assert streamed._title == in_memory._title
    streamed, in_memory = streamed.to_arrow(), in_memory.to_arrow()
    assert streamed.schema == in_memory.schema
    for name in in_memory.column_names:
        if len(in_memory) and pa.types.is_floating(in_memory[name].type):
            expected = in_memory[name].to_numpy()
            assert_close(streamed[name], expected, 1e-7, 1e-10, undefined=np.isnan(expected))
        else:
            assert streamed[name].equals(in_memory[name]), name


def assert_as_in_memory(path, rows=ROWS, **keywords):
    in_memory = fe.drift(rows, **keywords)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(_subject, "dataset_of")
        streamed = fe.drift(path, **keywords)
    assert np.isfinite(in_memory.to_arrow()["p_value"]).any() or "y_true" not in keywords
    assert_same_table(streamed, in_memory)
    assert_same_table(streamed.shift, in_memory.shift)


@pytest.mark.slow
@pytest.mark.parametrize("design", ["rows", "counts", "all"])
@pytest.mark.parametrize("kind", MODELS)
def test_a_range_that_cuts_through_periods(path, kind, design):
    metrics = [m for m in MODELS[kind]["metrics"] if m not in ("sse", "r2", "pearson")]
    keywords = MODELS[kind] | DESIGNS[design] | {"metrics": metrics}
    assert_as_in_memory(path, **keywords, **MONTHS, reference=SPAN)


@pytest.mark.parametrize(
    "keywords",
    [
        {"time": "day", "every": "week", "tolerance": 0.01},
        {"time": "when", "every": "day", "cluster": "user"},
        {"every": 500, "by": ["site", "shift"]},
        {"time": "day", "every": 333},
        {"time": "tick", "every": 70, "reference": (-1, 0.5)},
        {"time": "patchy", "every": 500, "missing": "drop", "count": "count"},
        {"time": "patchy", "every": "month", "missing": "drop", "y_true": "late", "by": "site"},
        MONTHS
        | {"by": "site", "reference": fe.Predictions(ROWS[:1200], y_true="y", y_score="old")},
    ],
)
def test_every_kind_of_period_and_reference(path, keywords):
    assert_as_in_memory(path, **SCORES | keywords)


@pytest.mark.parametrize("models", [{"y_score": "old"}, {"y_pred": "guess"}, {"y_pred": "new"}])
def test_no_targets(path, models):
    assert_as_in_memory(path, **models, **DESIGNS["all"], time="patchy", every=900, missing="drop")


def test_text_files(path):
    pyarrow.csv.write_csv(ROWS, path := path.replace(".parquet", ".csv"))
    assert_as_in_memory(path, **SCORES, time="day", every="month", cluster="day")


@pytest.mark.parametrize("design", ["rows", "clusters"])
def test_a_bootstrap_has_the_same_changes_and_about_the_same_width(path, design):
    keywords = SCORES | MONTHS | DESIGNS[design] | {"reference": SPAN, "interval": fe.Bootstrap()}
    streamed, in_memory = (fe.drift(data, **keywords).to_pandas() for data in (path, ROWS))
    empty = in_memory["n"].to_numpy() == 0
    assert_close(streamed["change"], in_memory["change"], 1e-9, 1e-12, undefined=empty)
    widths = [each["change_upper"] - each["change_lower"] for each in (streamed, in_memory)]
    assert_close(*widths, 0.2, undefined=empty)


def test_an_error_names_the_file_and_the_row(path):
    days = ROWS["day"].to_pylist()
    days[1700] = "03/04/2013"
    pq.write_table(ROWS.append_column("bad", pa.array(days)), path)
    with pytest.raises(fe.InputError, match=r"(?s)not an ISO date.*rows\.parquet.*1,?700"):
        fe.drift(path, **SCORES, time="bad", every="month")
    with pytest.raises(fe.InputError, match="no usable rows"):
        fe.drift(path, **SCORES, **MONTHS, reference=("1999-01-01", "1999-02-01"))


@pytest.mark.parametrize("shown", [[], ["--shift"]])
def test_the_command_reads_in_passes(path, monkeypatch, capsys, shown):
    def printed():
        flags = ["--y-true", "y", "--y-score", "new", "--time", "when", "--every", "month"]
        with suppress(SystemExit):
            main(["drift", path, *flags, *shown])
        return capsys.readouterr().out

    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(_subject, "dataset_of")
        streamed = printed()
    monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", SIZE)
    assert "2013-04-01" in streamed
    assert streamed == printed()


def test_monitoring_a_long_file_with_groups_and_undated_rows(path):
    keywords = {"y_true": "y", "y_score": "new", "metrics": "brier", "missing": "drop"}
    assert_as_in_memory(path, **keywords, time="patchy", every="month", by="late", monitor=True)


@pytest.mark.parametrize("every", [700, "month"])
def test_batches_with_no_row_to_use_still_have_their_place(path, every):
    """The first has no targets, and the last has no predictions and the latest month."""
    in_order, batch = ROWS.sort_by("when"), np.arange(SIZE) // 800
    targets = pa.array(in_order["y"].to_numpy(), mask=batch == 0)
    scores = pa.array(in_order["new"].to_numpy(), mask=batch == 2)
    pq.write_table(rows := pa.table({"y": targets, "p": scores, "day": in_order["day"]}), path)
    keywords = {"y_true": "y", "y_score": "p", "metrics": "brier", "missing": "drop"}
    assert list(fe.drift(path, **keywords, time="day", every=every))[-1].n == 0
    assert_as_in_memory(path, rows, **keywords, time="day", every=every)


@pytest.mark.parametrize("time", [None, "day"])
def test_blocks_take_shuffled_items_as_they_came(path, time):
    random = np.random.default_rng(0)
    item = random.permutation(SIZE) // 3
    rows = pa.table({"item": item, "day": item % 5, "loss": random.normal(size=SIZE)})
    pq.write_table(rows, path)
    keywords = {"outcome": "loss", "direction": "lower", "item": "item", "time": time, "every": 90}
    assert_as_in_memory(path, rows, **keywords)
