"""The calls that `fastevals warmup` is to prepare. Between them they use every kernel.

`python -m tests.embedding.usual_calls` makes them, and writes the list of their signatures.
"""

import json
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

import fastevals as fe
from fastevals.passes.file_source import FileSource
from fastevals.runtime import entries
from fastevals.runtime.blocks import LEAST_TASK_ROWS
from fastevals.sklearn import log_loss, median_absolute_error

_DESIGNS: list[dict[str, Any]] = [
    {},
    {"sample_weight": "weight"},
    {"cluster": "day"},
]
_REGRESSOR = {"y_true": "amount", "y_pred": "chance"}
_NARROW_MODELS = [
    {"y_true": "yes", "y_score": "chance32"},
    {"y_true": "amount32", "y_pred": "chance32"},
]
_MODELS: list[dict[str, Any]] = [
    {"y_true": "yes", "y_score": "chance"},
    {"y_true": "code", "y_pred": "guess"},
    {"y_true": "name", "y_pred": "name"},
    _REGRESSOR,
    {"y_true": "count", "y_proba": {1: "chance", 2: "rest"}},
]


def _columns(rows: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    chance, amount, code = rng.random(rows), rng.random(rows), rng.integers(0, 3, rows)
    return {
        "yes": amount < chance,
        "chance": chance,
        "chance32": chance.astype(np.float32),
        "rest": 1 - chance,
        "amount": amount,
        "amount32": amount.astype(np.float32),
        "code": code,
        "guess": code[::-1].copy(),
        "name": pa.array(["a", "b", "c"]).take(code),
        "weight": amount + 1,
        "count": code % 2 + 1,
        "day": np.arange(rows) % 300,
    }


def _evaluate_in_passes(columns: dict[str, Any], keywords: Any) -> None:
    """As a file that is too long to read whole is."""
    from pyarrow import feather

    with TemporaryDirectory() as folder:
        feather.write_feather(pa.table(columns), path := str(Path(folder, "rows.arrow")))
        for by in (None, "name"):
            source = FileSource([path], keywords, by)
            fe.evaluate(source, metrics=["roc_auc", "average_precision"], by=by, **keywords)


def _evaluate_other_shapes(columns: dict[str, Any]) -> None:
    rows = len(columns["code"])
    tags = np.column_stack([columns["yes"], ~columns["yes"]])
    for query in (columns["day"], np.zeros(rows, int)):  # short lists, and one that is sorted
        fe.evaluate(columns, y_true="code", y_score="chance", query=query)
    fe.evaluate(y_true=tags, y_score=np.column_stack([columns["chance"]] * 2))
    for true, predicted in (("u1", "u1"), ("u1", "i8"), ("i8", "i8")):
        masks = columns["yes"].reshape(2, -1)
        fe.evaluate(y_true=masks.astype(true), y_pred=masks.astype(predicted), dense=True)
    fe.slices(columns, y_true="yes", y_score="chance", by="name")
    for weight in (None, columns["weight"]):
        fe.evaluate(y_true=tags, y_pred=tags, sample_weight=weight, interval=fe.Bootstrap(16))
    fe.leaderboard(columns, outcome=["chance", "amount", "rest"], direction="higher")
    fe.calibration(columns, y_true="yes", y_score="chance")
    few = np.where(columns["day"] % 4, np.nan, columns["amount"])
    fe.evaluate(columns, outcome=few, proxy="amount")
    for cluster in (None, "day"):
        battles = {"left": "day", "right": "name", "outcome": "chance"}
        days = columns | {"day": columns["day"] % 7}
        fe.ratings(days, **battles, controls="amount", cluster=cluster, interval=fe.Bootstrap(16))
    uneven = (20 * columns["amount"] ** 8).astype(int)
    fe.compare(columns, outcome=["chance", "rest"], direction="higher", cluster=uneven)


def _evaluate_long_files():
    """As a batch job does. A million rows take other kernels than `many`."""
    from pyarrow import parquet

    columns = _columns(1_000_000)
    labels = {
        name: columns["yes"].astype(name) for name in ("bool", "int8", "int32", "int64", "float64")
    }
    labels["rare"] = columns["amount"] < 0.01
    with TemporaryDirectory() as folder:
        parquet.write_table(pa.table(columns | labels), path := Path(folder, "rows.parquet"))
        for name in labels:
            for interval in ("analytic", fe.Bootstrap(64)):
                fe.evaluate(path, y_true=name, y_score="chance", interval=interval)
        fe.evaluate(path, y_true="int64", y_score="chance", threshold=0.5, by="name")
    fe.evaluate(
        fe.datasets.flights(), y_true="late", y_score="p_boosted", cluster="date", missing="drop"
    )


def make_usual_calls():
    _evaluate_long_files()
    # Short and long columns take different kernels.
    many, few = _columns(LEAST_TASK_ROWS), _columns(600)
    _evaluate_other_shapes(few)
    median_absolute_error(many["amount"], many["chance"])
    for classes, dtype in product((3, 64, 300), (np.float32, np.float64)):
        chances = np.full((600, classes), 1 / classes, dtype)
        log_loss(few["code"], chances, labels=np.arange(classes))
        for matrix in (chances, np.asfortranarray(chances)):
            given: Any = {"y_true": few["code"], "y_proba": matrix, "labels": range(classes)}
            fe.evaluate(**given, metrics=["log_loss", "brier"])
    for model in _NARROW_MODELS:
        for rows in (many, few):
            fe.evaluate(rows, **model)
        fe.evaluate(many, by="name", interval=fe.Bootstrap(16), **model)
    for model, design in product(_MODELS, _DESIGNS):
        rows = fe.Predictions(many, **model, **design)
        fe.evaluate(rows)
        fe.evaluate(rows, by="name", interval=fe.Bootstrap(16, scheme="poisson"))
        fe.evaluate(few, interval=fe.Bootstrap(16), **model, **design)
        total = fe.Accumulator(by="name", **model, **design)
        total.update(many)
        total.update(few)
        fe.evaluate(total)
        fe.subsample(few, fractions=[0.5], repeats=2, **model, **design)
        fe.evaluate(few, **model, **design)
        for keyword in model.keys() & {"y_pred", "y_score"}:
            twice: dict[str, Any] = model | {keyword: dict.fromkeys("ab", model[keyword])}
            fe.compare(many, **twice, **design)
        if "y_score" in model:
            fe.evaluate(
                few, metrics=["ks", "partial_auc(0.5)", "calibration_slope"], **model, **design
            )
            _evaluate_in_passes(few, model | design)
            binned = fe.Accumulator(max_scores=2000, **model, **design)
            for key in "ab":  # with a key, a batch does not wait in the buffer
                binned.update(many, key=key)
            fe.sweep(few, **model, **design).bands(interval=fe.Bootstrap(16))
        if model == _REGRESSOR:
            ranks = ["spearman", "max_error", "median_ae", "rmsle", "poisson_deviance"]
            fe.evaluate(few, metrics=ranks, interval=fe.Bootstrap(16), **model, **design)


def signatures_so_far():
    """As the lines of the list."""
    return sorted(
        json.dumps([f"{function.__module__}.{function.__name__}", *signature]) + "\n"
        for function, signature in entries.addresses
    )


if __name__ == "__main__":
    from fastevals.runtime.warmup import USUAL_SIGNATURES

    make_usual_calls()
    USUAL_SIGNATURES.write_text("".join(signatures_so_far()))
