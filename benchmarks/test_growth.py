"""Time and memory at ten times the work, threads, and files too long to be read whole."""

from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit

import fastevals as fe
from benchmarks import data
from benchmarks.data import MILLION
from benchmarks.sides import Peer, against

pytestmark = pytest.mark.long


def _interval(replicates):
    return fe.Bootstrap(replicates, method="percentile") if replicates else "analytic"


def _auc(rows, replicates=0, groups=0):
    (y, score), by = data.scores(rows), data.codes(rows, groups) if groups else None
    options = {"metrics": "roc_auc", "interval": _interval(replicates), "by": by}
    return partial(fe.evaluate, y_true=y, y_score=score, **options)


def _class_report(rows, classes=10):
    true, predicted = data.classes(rows, classes)
    return partial(fe.evaluate, y_true=true, y_pred=predicted, task="classification")


def _regression(rows, replicates=0):
    true, predicted = data.numbers(rows)
    options = {"metrics": "mse" if replicates else None, "interval": _interval(replicates)}
    return partial(fe.evaluate, y_true=true, y_pred=predicted, **options)


def _subsample(rows):
    true, predicted = data.numbers(rows)
    return partial(fe.subsample, y_true=true, y_pred=predicted, metrics="mse")


TASKS = {
    "AUC": _auc,
    "Class report": _class_report,
    "Regression": _regression,
    "1,000 AUC replicates": partial(_auc, replicates=1000),
    "1,000 MSE replicates": partial(_regression, replicates=1000),
    "Subsampled MSE": _subsample,
}
GROWTH = [
    *((task, "rows", MILLION) for task in TASKS),
    ("AUC", "replicates", 1000),
    ("AUC", "groups", 1000),
    ("Class report", "classes", 100),
]


@pytest.mark.parametrize("times", [1, 10])
@pytest.mark.parametrize(("task", "option", "size"), GROWTH)
def test_growth(measure, task, option, size, times):
    sizes = {"rows": MILLION, option: size * times}
    measure(
        f"Growth of {task}: {size * times:,} {option}",
        TASKS[task](**sizes),
        rows=sizes["rows"],
        usual=f"Growth of {task}: {size:,} {option}" if times > 1 else None,
        rounds=3,
        memory=True,
    )


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("task", list(TASKS)[3:])
def test_threads(measure, task, threads):
    ours = partial(TASKS[task](MILLION), threads=threads)
    usual = f"{task}, threads=1" if threads > 1 else None
    measure(f"{task}, threads={threads}", ours, rows=MILLION, usual=usual, rounds=3)


@pytest.fixture(scope="module", params=[10, 100], ids="{}M".format)
def long_file(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "rows.parquet"
    with pq.ParquetWriter(path, pa.schema({"y": pa.bool_(), "p": pa.float64()})) as writer:
        for seed in range(request.param):
            y, score = data.scores.__wrapped__(seed=seed)  # not kept
            writer.write_table(pa.table({"y": y, "p": expit(score)}))
    yield path, request.param
    path.unlink()


@against(Peer("PyArrow, only reading", lambda path: len(pq.read_table(path)), tolerance=None))
@pytest.mark.parametrize(
    "metrics", ["roc_auc", "roc_auc log_loss accuracy precision recall f1 mcc"]
)
def test_long_file(measure, long_file, metrics):
    (path, millions), names = long_file, metrics.split()
    ours = partial(fe.evaluate, path, y_true="y", y_score="p", metrics=names, progress=False)
    case = f"{millions}M rows of Parquet, {'AUC' if len(names) == 1 else 'seven metrics'}"
    measure(case, ours, path, rows=millions * MILLION, rounds=2, memory=True)
