"""The headline cases, each beside the fastest peer that we know of.

Ours always goes through the public call, from raw columns to a result with its default interval.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import scors
from foostrap import foostrap

import fastevals as fe
from benchmarks import data, floors
from benchmarks.case import Contender, Race, case
from benchmarks.data import MILLION
from benchmarks.processes import FILE_TO_AUC, run_python

LABELS = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
CASES = {}
headline = partial(case, CASES)


@headline("AUC, 1M rows", MILLION, 5, 12)
def auc():
    y, score = data.scores()
    return Race(
        lambda: fe.evaluate(y_true=y, y_score=score, metrics="roc_auc"),
        Contender("scors", lambda: scors.roc_auc(y.view(np.uint8), score)),
        floors.sort(score),
    )


@headline("Class report, 10M int64 labels", 10 * MILLION, 2, 5)
def class_report():
    true, predicted = data.classes(10 * MILLION)
    return Race(
        lambda: fe.evaluate(y_true=true, y_pred=predicted),
        Contender("np.bincount", lambda: np.bincount(true * 10 + predicted)),
        floors.read(true, predicted),
    )


@headline("Class report, 1M Arrow strings", MILLION, 1.5, 3)
def text_report():
    names = pa.array(LABELS)
    true, predicted = (names.take(codes) for codes in data.classes(MILLION))
    frame = pl.DataFrame({"true": true, "predicted": predicted})
    return Race(
        lambda: fe.evaluate(y_true=true, y_pred=predicted),
        Contender("Polars group_by", lambda: frame.group_by("true", "predicted").len()),
        floors.read(*true.buffers()[1:], *predicted.buffers()[1:]),
    )


@headline("MSE, RMSE, MAE, R², 10M rows", 10 * MILLION, 5, 10)
def regression():
    true, predicted = data.numbers(10 * MILLION)

    def by_hand():
        error = predicted - true
        mse = error @ error / len(error)
        return mse, mse**0.5, np.abs(error, out=error).mean(), 1 - mse / true.var()

    return Race(
        lambda: fe.evaluate(y_true=true, y_pred=predicted),
        Contender("NumPy by hand", by_hand),
        floors.read(true, predicted),
    )


def _auc_replicates(scheme):
    y, score = data.scores()
    order = np.argsort(score)[::-1]
    sorted_y, sorted_score = y[order].view(np.uint8), score[order]
    rng = np.random.default_rng(0)

    def weighted_loop():
        for _ in range(20):
            weights = np.bincount(rng.integers(0, MILLION, MILLION), minlength=MILLION)
            scors.roc_auc(
                sorted_y, sorted_score, weights=weights.astype(float), order=scors.Order.DESCENDING
            )

    interval = fe.Bootstrap(1000, method="percentile", scheme=scheme)
    return Race(
        lambda: fe.evaluate(y_true=y, y_score=score, metrics="roc_auc", interval=interval),
        Contender("presorted scors loop", weighted_loop, 20 / 1000),
        floors.draw(1000 * MILLION),
    )


@headline("1,000 AUC replicates, 1M rows", 1000 * MILLION, 25, 70)
def auc_bootstrap():
    return _auc_replicates("auto")


@headline("The same, multinomial", 1000 * MILLION, 8, 20)
def auc_multinomial():
    return _auc_replicates("multinomial")


@headline("1,000 MSE replicates, 1M rows", 1000 * MILLION, 12, 30)
def mse_bootstrap():
    true, predicted = data.numbers(MILLION)
    interval = fe.Bootstrap(1000, method="percentile")
    return Race(
        lambda: fe.evaluate(y_true=true, y_pred=predicted, metrics="mse", interval=interval),
        Contender(
            "foostrap",
            lambda: foostrap((predicted - true) ** 2, boot_samples=1000, ci_method="percentile"),
        ),
        floors.draw(1000 * MILLION),
    )


def _f1_replicates(count, metric):
    true, predicted = data.classes(MILLION, count)
    cells, rng = true * count + predicted, np.random.default_rng(0)

    def indexed_loop():
        for _ in range(20):
            drawn = cells[rng.integers(0, MILLION, MILLION)]
            matrix = np.bincount(drawn, minlength=count**2).reshape(count, count)
            np.mean(2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1)))

    interval = fe.Bootstrap(10_000)
    return Race(
        lambda: fe.evaluate(y_true=true, y_pred=predicted, metrics=metric, interval=interval),
        Contender("NumPy loop", indexed_loop, 20 / 10_000),
        floors.read(true, predicted),
    )


@headline("10,000 F1 replicates, 1M rows", 10_000 * MILLION, 2000, 10_000)
def f1_bootstrap():
    return _f1_replicates(2, "f1")


@headline("The same, macro F1 of 10 classes", 10_000 * MILLION)
def macro_f1_bootstrap():
    return _f1_replicates(10, "f1_macro")


@headline("AUC by 1,000 groups, 1M rows", MILLION, 15, 40)
def grouped_auc():
    import polars_ds

    (y, score), group = data.scores(), data.codes(MILLION, 1000)
    frame = pl.DataFrame({"y": y.astype(np.uint32), "score": score, "group": group})
    return Race(
        lambda: fe.evaluate(y_true=y, y_score=score, metrics="roc_auc", by=group),
        Contender(
            "polars-ds", lambda: frame.group_by("group").agg(polars_ds.query_roc_auc("y", "score"))
        ),
        floors.sort(score),
    )


@headline("Spearman, 1M rows, no interval", MILLION, 2, 5)
def spearman():
    true, predicted = data.numbers(MILLION)
    frame = pl.DataFrame({"true": true, "predicted": predicted})
    return Race(
        lambda: fe.evaluate(y_true=true, y_pred=predicted, metrics="spearman", interval=None),
        Contender("Polars", lambda: frame.select(pl.corr("true", "predicted", method="spearman"))),
        floors.sort(true, predicted),
    )


@headline("AUC, 1,000 rows", 1000, 2, 6)
def small_auc():
    from sklearn.metrics import roc_auc_score

    y, score = data.scores(1000)
    return Race(
        lambda: fe.evaluate(y_true=y, y_score=score, metrics="roc_auc"),
        Contender("scikit-learn", lambda: roc_auc_score(y, score)),
        floors.sort(score),
    )


@headline("Subsampled MSE, 20 sizes x 100 repeats, 1M rows", 2000 * MILLION, 40, 100)
def subsampled_mse():
    true, predicted = data.numbers(MILLION)
    losses, rng = (predicted - true) ** 2, np.random.default_rng(0)

    def choice_loop():
        for size in range(MILLION // 20, MILLION + 1, MILLION // 20):
            drawn = rng.choice(losses, size, replace=False, shuffle=False)
            drawn.mean(), drawn.std()

    return Race(
        lambda: fe.subsample(y_true=true, y_pred=predicted, metrics="mse"),
        Contender("Generator.choice loop", choice_loop, 1 / 100),
        floors.draw(2000 * MILLION),
    )


@headline("AUC, average precision and the full sweep, 1M rows", MILLION, 15, 30)
def sweep():
    from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

    y, score = data.scores()

    def ours():
        rows = fe.Predictions(y_true=y, y_score=score)
        return fe.evaluate(rows, metrics=["roc_auc", "average_precision"]), fe.sweep(rows)

    def three_calls():
        curve = roc_curve(y, score, drop_intermediate=False)
        return roc_auc_score(y, score), average_precision_score(y, score), curve

    return Race(ours, Contender("scikit-learn", three_calls), floors.sort(score))


@headline("Comparing two models' AUC, 1M rows", 2 * MILLION, 1)
def paired_auc():
    (y, a), (_, b) = data.scores(), data.scores(seed=1)
    return Race(
        lambda: fe.compare(y_true=y, y_score={"a": a, "b": b}, metrics="roc_auc"),
        Contender("scors, twice", lambda: [scors.roc_auc(y.view(np.uint8), s) for s in (a, b)]),
        floors.sort(a, b),
    )


@headline("A new process, Parquet to AUC, 1M rows", MILLION, 1.2, 2)
def new_process():
    folder = tempfile.TemporaryDirectory()
    pq.write_table(pa.table(data.scores(), names=["y", "score"]), Path(folder.name, "rows.parquet"))
    usual = (
        "import pandas, sklearn.metrics; rows = pandas.read_parquet('rows.parquet'); "
        "sklearn.metrics.roc_auc_score(rows.y, rows.score)"
    )
    bare = "import numba, pyarrow.parquet; pyarrow.parquet.ParquetFile('rows.parquet').read()"
    return Race(
        lambda: run_python(FILE_TO_AUC, folder.name),
        Contender("pandas and scikit-learn", lambda: run_python(usual, folder.name)),
        Contender("import and read", lambda: run_python(bare, folder.name)),
    )
