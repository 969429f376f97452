"""Values keep their meaning on the way in: decimals, times, tensors and vectors."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import fastevals as fe
import fastevals.sklearn as drop_in
from fastevals.cli import main
from fastevals.columns.arrays import as_values
from fastevals.columns.column import Column
from fastevals.columns.hashing import stable_hashes


def listed(result, name="value"):
    return result.to_arrow()[name].to_pylist()


def decimals(values, precision=38, scale=9):
    kind = (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
    return pa.array([None if value is None else Decimal(value) for value in values], kind)


def hashes(values):
    return stable_hashes([Column("key", as_values(values, "key"))]).tolist()


@pytest.fixture(params=["whole", "in batches"])
def saved(request, tmp_path, monkeypatch):
    """Writes a table as Parquet, which is then read in one of the two ways."""
    if request.param == "in batches":
        monkeypatch.setattr("fastevals.studies._subject.MOST_ROWS_READ_WHOLE", 1)
        monkeypatch.setattr("fastevals.passes.file_source._ROWS_PER_BATCH", 3)

    def save(table):
        pq.write_table(pa.table(table), tmp_path / "rows.parquet")
        return str(tmp_path / "rows.parquet")

    return save


LONG_IDS = [10**17 + k for k in range(4)]


@pytest.mark.parametrize(("precision", "scale"), [(10, 6), (38, 18), (38, 30), (60, 40)])
def test_decimals_are_the_nearest_floats(precision, scale):
    texts = [f"{k}e-{3 + k % 4}" for k in range(-999, 1000)]
    column = Column("p", as_values(decimals(texts, precision, scale)[1:], "p")).rounded()
    assert column.numbers.tolist() == list(map(float, texts[1:]))


def test_a_decimal_score_meets_its_threshold(saved):
    path = saved({"y": [1, 0, 1], "p": decimals(["0.8", "0.1", None], 10, 6)})
    options = {"threshold": 0.8, "metrics": "recall", "missing": "drop"}
    assert listed(fe.evaluate(path, y_true="y", y_score="p", **options)) == [1]


@pytest.mark.parametrize(
    "ids", [decimals(LONG_IDS), decimals([1, 2, 10**30, 10**30 + 1], 38, 0)], ids=["9", "0"]
)
def test_decimal_ids_are_exact(saved, ids):
    path = saved({"y": [1, 0, 1, 0], "p": [1, 0, 0, 0], "id": ids})
    options = {"y_true": "y", "y_pred": "p", "metrics": "accuracy"}
    groups = fe.evaluate(path, by="id", **options)
    assert (listed(groups, "id"), listed(groups)) == (ids.to_pylist(), [1, 1, 0, 1])
    assert str(int(ids[3].as_py())) in str(groups)
    by_text = fe.evaluate(y_true=[1, 0, 1, 0], y_pred=[1, 0, 0, 0], cluster=list("abcd"))
    clustered = fe.evaluate(path, cluster="id", **options)
    assert clustered["accuracy"].lower == pytest.approx(by_text["accuracy"].lower)


def test_decimal_groups_merge_across_types(tmp_path):
    total = fe.Accumulator(metrics="accuracy")
    for groups in ([Decimal("0.8")], decimals(["0.8"], 10, 6), decimals(["0.8"], 10, 6), [0.8]):
        total.update(y_true=[1], y_pred=[1], by=groups)
        total.save(tmp_path / "state.arrow")
        assert listed(fe.evaluate(fe.Accumulator.load(tmp_path / "state.arrow")), "n") == [
            total.rows
        ]


def test_whole_decimals_merge_with_others():
    total, groups = (
        fe.Accumulator(metrics="accuracy"),
        [Decimal(1), Decimal("1.5"), Decimal(10**25)],
    )
    for group in groups:
        total.update(y_true=[1], y_pred=[1], by=[group])
    assert listed(fe.evaluate(total), "by") == groups


def test_decimal_labels_are_exact_or_refused():
    columns = {"y_true": decimals(LONG_IDS), "y_pred": decimals([*LONG_IDS[:3], LONG_IDS[0]])}
    assert listed(fe.evaluate(**columns, metrics="accuracy")) == [0.75]
    assert drop_in.accuracy_score(**columns) == 0.75
    long = decimals(["0.1", "0.10000000000000000001"], 38, 20)
    assert listed(fe.evaluate(y_true=long, y_pred=[0.1, 0.1], metrics="mae")) == [0]
    with pytest.raises(fe.InputError, match="too many digits"):
        fe.evaluate(y_true=long, y_pred=[0.1, 0.1], labels=[0.1])


def test_a_waiting_batch_of_decimals_is_checked():
    total = fe.Accumulator(metrics="brier")
    total.update(y_true=[0, 1], y_score=decimals(["0.1", "0.9"]))
    with pytest.raises(fe.InputError, match="outside"):
        total.update(y_true=[0, 1], y_score=decimals(["0.1", "9"]))


def test_decimals_hash_by_value():
    assert hashes(decimals([*LONG_IDS, 0, -70, None])) == hashes([*LONG_IDS, 0, -70, None])
    assert hashes(decimals(["0.8", "-1e-9"])) == hashes([0.8, -1e-9])
    long = [f"{10**20}.{k}" for k in range(4)]
    assert hashes(decimals(long)) == hashes(decimals(long, 50, 1))
    assert len(set(hashes(decimals(long)))) == 4


ACCURACY = {"y_true": "y", "y_pred": "p", "metrics": "accuracy"}
AUTUMN = pd.date_range("2024-11-03 04:00", periods=16, freq="15min", tz="UTC").tz_convert(
    "America/New_York"
)
ZONED = {
    "timestamps": pa.array(AUTUMN),
    "text": [time.isoformat() for time in AUTUMN],
    "short text": [time.strftime("%Y-%m-%d %H:%M%z")[:-2] for time in AUTUMN],
}


@pytest.mark.parametrize("kind", ZONED)
def test_blocks_follow_real_time(saved, kind):
    path = saved({"y": [1] * 16, "p": [1] * 8 + [0] * 8, "t": ZONED[kind]})
    assert listed(fe.drift(path, **ACCURACY, time="t", every=4)) == [1, 1, 0, 0]


@pytest.mark.parametrize("kind", ["timestamps", "text"])
@pytest.mark.parametrize(
    ("span", "blocks"),
    [
        ((AUTUMN[4].tz_convert("Asia/Tokyo"), AUTUMN[7].tz_convert("Asia/Tokyo")), [1]),
        (("2024-11-03T11:30+05:30", "2024-11-03T06:45:00Z"), [2]),
        (("2024-11-03T01:00", dt.datetime(2024, 11, 3, 1, 45)), [1, 2]),
    ],
)
def test_a_reference_with_a_zone_is_of_instants(saved, kind, span, blocks):
    path = saved({"y": [1] * 16, "p": [1] * 16, "t": ZONED[kind]})
    notes = listed(fe.drift(path, **ACCURACY, time="t", every=4, reference=span), "note")
    assert [block for block, note in enumerate(notes) if "in the reference" in note] == blocks


@pytest.mark.parametrize("frequency", ["M", "Q-MAR", "W", "Y"])
def test_periods_are_groups_and_times(saved, frequency):
    periods = pd.period_range("2024-01-01", periods=4, freq=frequency)
    frame = pd.DataFrame({"y": 1, "p": [1, 0, 1, 0], "t": periods})
    for data in (frame, frame.astype({"t": object}), saved(frame)):
        assert listed(fe.evaluate(data, **ACCURACY, by="t"), "t") == list(map(str, periods))
        days = fe.drift(data, **ACCURACY, time="t", every="day", reference=(periods[0], periods[1]))
        rows = [row for row in days.to_arrow().to_pylist() if row["n"]]
        assert [row["period"] for row in rows] == [period.start_time.date() for period in periods]
        assert ["in the reference" in row["note"] for row in rows] == [True, True, False, False]


def test_a_value_outside_all_bins_is_in_the_null_group():
    bins = pd.cut([1, 99], [0, 2])
    assert (
        listed(fe.evaluate(y_true=[0, 1], y_pred=[0, 1], by=bins, metrics="accuracy"), "by")[1]
        is None
    )


class Tensor:
    """Refuses NumPy as PyTorch's does, when it needs grad or is of a type that NumPy lacks."""

    __dlpack__ = None

    def __init__(self, values, dtype="torch.float32", requires_grad=False):
        self._values, self.dtype, self.requires_grad = np.asarray(values), dtype, requires_grad
        self.shape, self.ndim = self._values.shape, self._values.ndim

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad:
            raise RuntimeError("It requires grad.")
        if self.dtype == "torch.bfloat16":
            raise TypeError("It is a bfloat16.")
        return self._values

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (Tensor(value, self.dtype, self.requires_grad) for value in self._values)

    def detach(self):
        return Tensor(self._values, self.dtype)

    def cpu(self):
        return self

    def float(self):
        return Tensor(self._values, requires_grad=self.requires_grad)


TARGETS, SCORES = [0, 1, 1, 0], [0.125, 0.875, 0.5, 0.75]
HOLDERS = {
    "grad": lambda values: Tensor(values, requires_grad=True),
    "bfloat16": lambda values: Tensor(values, "torch.bfloat16"),
    "list of tensors": lambda values: list(Tensor(values, "torch.bfloat16", True)),
    "number, then tensors": lambda values: [values[0], *Tensor(values[1:], requires_grad=True)],
    "list of 0-d arrays": lambda values: list(map(np.array, values)),
    "sparse": lambda values: pd.Series(pd.arrays.SparseArray(values)),
    "runs": lambda values: pc.run_end_encode(pa.array([values[1], *values]))[1:],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_holders_of_numbers(holder):
    columns = {"y_true": HOLDERS[holder](TARGETS), "y_score": HOLDERS[holder](SCORES)}
    total = fe.Accumulator(metrics="roc_auc")
    total.update(**columns)
    total.update(**columns)
    assert listed(fe.evaluate(**columns, metrics="roc_auc")) == listed(fe.evaluate(total)) == [0.75]
    assert drop_in.roc_auc_score(**columns) == 0.75


def test_any_byte_but_zero_is_true_in_bool8():
    truth = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, 2, -1], pa.int8()))
    assert drop_in.accuracy_score(truth, [False, True, True, True]) == 1


ROWS = [[0.75, 0.25, 0.0], [0.0, 1.0, 0.0], [0.25, 0.25, 0.5], [0.5, 0.0, 0.5]]
CLASSES = [0.0, 1.0, 2.0, 2.0]
LOG_LOSS = pytest.approx([-np.log([0.75, 1, 0.5, 0.5]).mean()])
SPARK_ROWS = [
    {"type": 1, "size": None, "indices": None, "values": ROWS[0]},
    {"type": 0, "size": 3, "indices": [1], "values": [1.0]},
    {"type": 1, "size": None, "indices": None, "values": ROWS[2]},
    {"type": 0, "size": 3, "indices": [0, 2], "values": [0.5, 0.5]},
]
STORED_VECTORS = {
    "list": pa.array(ROWS),
    "large": pa.array(ROWS, pa.large_list(pa.float32())),
    "fixed": pa.array([ROWS[1], *ROWS], pa.list_(pa.float64(), 3))[1:],
    "spark": pa.array(SPARK_ROWS),
}
VECTORS = STORED_VECTORS | {
    "pandas lists": pd.Series(ROWS),
    "pandas arrays": pd.Series(list(np.array(ROWS)), index=[3, 2, 1, 0]),
    "pandas structs": pa.array(SPARK_ROWS).to_pandas(),
    "pandas arrow": pd.Series(ROWS, dtype=pd.ArrowDtype(pa.list_(pa.float64()))),
    "polars": pl.Series(ROWS),
}
BY_NAME = {"y_true": "y", "y_proba": "v", "labels": [0, 1, 2], "metrics": "log_loss"}


@pytest.mark.parametrize("kind", VECTORS)
def test_vectors_in_memory(kind, tmp_path):
    data = {"y": CLASSES, "v": VECTORS[kind]}
    values = {"y_true": CLASSES, "y_proba": VECTORS[kind]}
    named, unnamed = fe.Accumulator(**BY_NAME), fe.Accumulator(labels=[0, 1, 2], metrics="log_loss")
    for _ in range(2):
        named.update(data)
        unnamed.update(**values)
        named.save(tmp_path / "state.arrow")
        named = fe.Accumulator.load(tmp_path / "state.arrow")
    assert listed(fe.evaluate(data, **BY_NAME)) == LOG_LOSS
    assert listed(fe.evaluate(**BY_NAME | values)) == LOG_LOSS
    assert listed(fe.evaluate(named)) == LOG_LOSS
    assert listed(fe.evaluate(unnamed)) == LOG_LOSS


@pytest.mark.parametrize("kind", STORED_VECTORS)
def test_vectors_in_files(saved, kind):
    if kind == "fixed" and int(pa.__version__.split(".")[0]) < 26:
        pytest.skip("Before version 26, Arrow cannot read a null list of fixed size from Parquet.")
    vectors = pa.concat_arrays([VECTORS[kind], pa.nulls(3, VECTORS[kind].type)])
    path = saved({"y": [*CLASSES, 0, 0, 0], "v": vectors})
    result = fe.evaluate(path, **BY_NAME, missing="drop")
    assert (listed(result), result.dropped) == (LOG_LOSS, 3)


def test_labels_give_the_order_of_entries_for_each_model():
    data = {"y": [2, 1, 0, 0], "v": pa.array(ROWS), "w": pa.array(SPARK_ROWS)}
    for y_proba in (["v", "w"], {"a": "v", "b": "w"}, {"a": data["v"], "b": data["w"]}):
        result = fe.evaluate(data, **BY_NAME | {"y_proba": y_proba, "labels": [2, 1, 0]})
        assert (listed(result, "model"), listed(result)[1:]) == (list(y_proba), LOG_LOSS)


def test_vectors_on_the_command_line(saved, capsys, monkeypatch):
    path = saved({"y": CLASSES, "v": STORED_VECTORS["spark"]})
    flags = "--y-true y --y-proba v --labels 0 1 2 --metric log_loss --format json"
    monkeypatch.setattr("sys.argv", ["fastevals", "evaluate", path, *flags.split()])
    assert main() == 0
    assert [row["value"] for row in json.loads(capsys.readouterr().out)] == LOG_LOSS


def test_rows_of_tensors_are_a_matrix():
    for rows in (Tensor(ROWS, requires_grad=True), list(Tensor(ROWS, "torch.bfloat16"))):
        assert listed(fe.evaluate(**BY_NAME | {"y_true": CLASSES, "y_proba": rows})) == LOG_LOSS
        assert [drop_in.log_loss(CLASSES, rows)] == LOG_LOSS


def test_a_score_is_the_second_of_two(saved):
    path = saved({"y": TARGETS, "v": [[1 - score, score] for score in SCORES]})
    assert listed(fe.evaluate(path, y_true="y", y_score="v", metrics="roc_auc")) == [0.75]
    with pytest.raises(fe.InputError, match="second entry"):
        fe.evaluate(path, y_true="y", y_score="v", positive=0)


@pytest.mark.parametrize(
    ("vectors", "options", "cause"),
    [
        (ROWS, {"labels": None}, "labels must list"),
        ([*ROWS[:3], [0.5, 0.5]], {}, "length is not 3"),
        (ROWS, {"y_proba": None, "y_score": "v", "positive": 2}, "as y_proba"),
        (SCORES, {}, "as y_score"),
        (list(map(str, ROWS)), {}, "turned into text"),
        ([["a", "b", "c"]] * 4, {}, "lists of numbers"),
        ([{**SPARK_ROWS[1], "indices": [3]}] * 4, {}, "indices"),
        ([[2.0, -1.0, 0.0]] * 4, {}, "softmax"),
    ],
)
def test_bad_vectors(vectors, options, cause):
    with pytest.raises(fe.InputError, match=cause):
        fe.evaluate({"y": CLASSES, "v": pa.array(vectors)}, **BY_NAME | options)


@pytest.mark.parametrize("unit", ["10s", "100ms", "2D", "15m"])
def test_numpy_times_keep_the_multiple_of_their_unit(unit):
    times = np.array([1, 2], f"M8[{unit}]")
    assert as_values(times, "time").to_pylist() == times.tolist()


@pytest.mark.parametrize("ids", [[b"a\0b", b"a\0c", b"\0d", b""], ["a\0b", "a\0c", "a"]])
def test_numpy_strings_do_not_end_at_a_zero(ids):
    assert as_values(np.array(ids), "cluster").to_pylist() == ids


@pytest.mark.parametrize(
    "first", [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.UTC), 1_700_000_000]
)
def test_times_of_two_kinds_are_not_forced_into_one(first):
    times = [first, None, dt.datetime(2024, 1, 1, 5)]
    for column in (times, times[::-1], np.array(times, object)):
        with pytest.raises(fe.InputError, match="mixes"):
            as_values(column, "time")
    assert as_values(times[1:], "time").to_pylist() == times[1:]


@pytest.mark.parametrize("plain", [dt.datetime(2024, 1, 1, 5), dt.timedelta(hours=5)])
def test_the_times_of_pandas_mix_with_those_of_python(plain):
    of_pandas = pd.Series([plain])[0]
    assert as_values([plain, of_pandas, pd.NaT], "time").to_pylist() == [plain, plain, None]


def test_pysparks_own_vectors_in_a_pandas_column():
    vectors = pytest.importorskip("pyspark.ml.linalg").Vectors
    rows = pd.Series([vectors.dense([0.5, 0.25, 0.25]), vectors.sparse(3, {1: 0.75, 2: 0.25})])
    result = fe.evaluate(y_true=[0, 2], y_proba=rows, labels=[0, 1, 2], metrics="log_loss")
    assert listed(result) == [pytest.approx(np.log(2 * 4) / 2)]


@pytest.mark.parametrize("state", [False, True])
def test_the_advice_for_logits_works(state):
    def log_loss(scores):
        columns = {"y_true": [0, 1], "y_score": scores}
        if not state:
            return fe.evaluate(**columns, metrics="log_loss")["log_loss"].value
        total = fe.Accumulator(y_true="y_true", y_score="y_score", metrics="log_loss")
        total.update(columns)
        return fe.evaluate(total)["log_loss"].value

    logits = np.array([-3.0, 3.0])
    with pytest.raises(fe.InputError, match="logits need a sigmoid") as caught:
        log_loss(logits)
    assert "as y_score" not in str(caught.value)
    assert log_loss(1 / (1 + np.exp(-logits))) == pytest.approx(np.log1p(np.exp(-3)))
