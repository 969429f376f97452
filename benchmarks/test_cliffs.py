"""Other inputs and options, each beside our own time on the usual input."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

import fastevals as fe
from benchmarks import data
from benchmarks.data import MILLION

pytestmark = pytest.mark.ratios
_PERCENTILE = fe.Bootstrap(1000, method="percentile")
# Each task's data, its rows, the keyword of its model, and its options.
TASKS = {
    "AUC": (data.scores, MILLION, "y_score", {"metrics": "roc_auc"}),
    "Class report": (data.classes, 10 * MILLION, "y_pred", {}),
    "Regression": (data.numbers, 10 * MILLION, "y_pred", {}),
    "AUC replicates": (
        data.scores,
        MILLION,
        "y_score",
        {"metrics": "roc_auc", "interval": _PERCENTILE},
    ),
    "MSE replicates": (
        data.numbers,
        MILLION,
        "y_pred",
        {"metrics": "mse", "interval": _PERCENTILE},
    ),
}


def _both(change):
    return lambda y, p: (change(y), change(p), {})


def _scores(change):
    return lambda y, p: (y, change(p), {})


def _option(name, make):
    return lambda y, p: (y, p, {name: make(len(y))})


def _narrow(column):
    return column.astype({"f": np.float32, "i": np.int32, "b": bool}[column.dtype.kind])


def _sorted(y, p, step=1):
    order = np.argsort(p)[::step]
    return y[order], p[order], {}


def _rare(y, p):
    if y.dtype == bool:
        return *data.scores(len(y), 0.001), {}
    rare = data.codes(len(y), 1000) == 0
    return y % 2 * rare, p % 2 * rare, {}


def _few_rows(y, p):
    return y[:500], p[:500], {"interval": fe.Bootstrap(100_000, method="percentile")}


_ALL, _OF_SCORES = list(TASKS), ["AUC", "AUC replicates"]
CHANGES = {
    "usual": (lambda y, p: (y, p, {}), _ALL),
    "32 bits": (_both(_narrow), _ALL),
    "heavy ties": (_scores(lambda p: p.round(1)), _OF_SCORES),
    "0.1% positives": (_rare, [*_OF_SCORES, "Class report"]),
    "sorted": (_sorted, _ALL[:4]),
    "reversed": (partial(_sorted, step=-1), _ALL[:4]),
    "crowded at 0 and 1": (_scores(lambda p: expit(20 * p)), _OF_SCORES),
    "one far outlier": (_scores(lambda p: np.r_[1e300, p[1:]]), _OF_SCORES),
    "100 Arrow chunks": (_both(lambda column: pa.chunked_array(np.split(column, 100))), _ALL[:3]),
    "weights": (_option("sample_weight", data.weights), _ALL),
    "1,000 clusters": (_option("cluster", partial(data.codes, count=1000)), _ALL),
    "by 1,000 groups": (_option("by", partial(data.codes, count=1000)), _ALL[:4]),
    "two paired models": (lambda y, p: (y, {"a": p, "b": np.roll(p, 1)}, {}), _ALL),
    "BCa": (_option("interval", lambda _: fe.Bootstrap(1000)), _ALL[3:]),
    "500 rows x 100,000": (_few_rows, _ALL[3:]),
}


@pytest.mark.parametrize(
    ("task", "change"),
    [(task, name) for task in TASKS for name in CHANGES if task in CHANGES[name][1]],
)
def test_cliff(measure, task, change):
    make, rows, model, options = TASKS[task]
    y, p, changed = CHANGES[change][0](*make(rows))
    options, verb = options | changed, fe.compare if isinstance(p, dict) else fe.evaluate
    is_drawn = "interval" in options
    measure(
        f"{task}, {change}",
        partial(verb, y_true=y, **{model: p}, **options),
        rows=len(y),
        replicates=options["interval"].replicates if is_drawn else None,
        usual=None if change == "usual" else f"{task}, usual",
        rounds=3 if is_drawn else 7,
    )


@pytest.mark.parametrize("miss", ["100", "amount"])
def test_best_threshold(measure, miss):
    (y, p), amounts = data.scores(MILLION), 100 * data.weights(MILLION)
    kept, usual = {"columns": {"amount": amounts}} if miss == "amount" else {}, "Best threshold"

    def ours():
        return fe.sweep(y_true=y, y_score=p, **kept).best(f"cost(fp=5, fn={miss})")

    case = f"{usual}, {'a cost by row' if kept else 'usual'}"
    measure(case, ours, rows=MILLION, usual=f"{usual}, usual" if kept else None, rounds=7)


def _with_few_labels(y):
    return np.where(data.codes(len(y), 500) == 0, y, np.nan)


def _formulas_and_proxies():
    """Each case's call, and the usual one that it is set against."""
    (y, p), sums = data.scores(MILLION), {f"x{k}": data.weights(MILLION) + k for k in range(8)}
    two, eight = ["x0", "x1"], list(sums)
    product = " * ".join(f"sum(x{k}) / sum(x{k + 1})" for k in range(0, 8, 2))
    scored = {"y_score": p, "metrics": "roc_auc"}
    return {
        "A formula of 2 sums": ({"metrics": "x = sum(x0) / sum(x1)"}, {"outcome": two}, sums),
        "A formula of 8 sums": ({"metrics": f"x = {product}"}, {"outcome": eight}, sums),
        "AUC with a proxy": (
            {"y_true": _with_few_labels(y), "proxy": y, **scored},
            {"y_true": y, **scored},
            None,
        ),
        "A mean with a proxy": ({"outcome": _with_few_labels(p), "proxy": p}, {"outcome": p}, None),
    }


@pytest.mark.parametrize("is_usual", [True, False], ids=["usual", "itself"])
@pytest.mark.parametrize(
    "case",
    ["A formula of 2 sums", "A formula of 8 sums", "AUC with a proxy", "A mean with a proxy"],
)
def test_function_of_estimates(measure, case, is_usual):
    itself, usual, rows = _formulas_and_proxies()[case]
    ours = partial(fe.evaluate, rows, **(usual if is_usual else itself))
    name, against = (f"{case}, usual", None) if is_usual else (f"{case}, itself", f"{case}, usual")
    measure(name, ours, rows=MILLION, usual=against, rounds=7)
