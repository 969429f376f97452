"""`fe.Serial` and `fe.Crossed` never turn into plain clusters on the way to the engine."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.cli.flags import Columns
from fastevals.studies import _subject

NAMES = {"y_true": "y", "y_pred": "p"}
DAY = np.arange(300) // 5
ROWS = pa.table({"y": np.sin(DAY / 9), "p": np.zeros(300), "day": DAY, "user": np.arange(300) % 15})


def error(data, **keywords):
    return fe.evaluate(data, metrics="mae", **keywords)["mae"].std_error


@pytest.mark.parametrize("names", [("day",), ("day", "user")])
@pytest.mark.parametrize("source", ["named columns", "values", "a long file"])
def test_every_source_keeps_them(names, source, tmp_path, monkeypatch):
    kind = fe.Serial if len(names) == 1 else fe.Crossed
    if source == "named columns":
        (state := fe.Accumulator(**NAMES, cluster=kind(*names))).update(ROWS)
        found = error(state)
    elif source == "values":
        cluster = kind(*ROWS.select(names).columns)
        (state := fe.Accumulator()).update(y_true=ROWS["y"], y_pred=ROWS["p"], cluster=cluster)
        found = error(state)
    else:
        pq.write_table(ROWS, tmp_path / "rows.parquet")
        monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 10)
        found = error(tmp_path / "rows.parquet", **NAMES, cluster=kind(*names))
    assert found == pytest.approx(error(ROWS, **NAMES, cluster=kind(*names)), rel=1e-9)
    assert found > 1.5 * error(ROWS, **NAMES, cluster="day" if kind is fe.Serial else None)


@pytest.mark.parametrize(
    "cluster", [fe.Serial(["y", "p"]), fe.Serial(None), fe.Crossed(fe.Serial("y"), "p")]
)
def test_each_argument_is_one_column(cluster):
    with pytest.raises(fe.InputError, match="is one column"):
        fe.evaluate({"y": [0, 1], "p": [0, 1]}, **NAMES, cluster=cluster)


def test_the_flags_become_one_keyword():
    assert Columns(serial="day").keywords()["cluster"].column == "day"
    assert vars(Columns(crossed=("a", "b")).keywords()["cluster"]) == {"first": "a", "second": "b"}
    with pytest.raises(fe.InputError, match="only one of"):
        Columns(cluster="a", serial="day").keywords()
