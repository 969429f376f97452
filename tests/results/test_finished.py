"""A finished result never changes when the caller refills an array, and it pickles."""

import copy
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LogisticRegression

import fastevals as fe
from fastevals.results.report import Report
from fastevals.results.result import Result

ROWS = 240
SCORES = {"y_true": "y", "y_score": ["a", "b"]}
MONTHLY = {"time": "day", "every": "month"}
FEW = fe.Bootstrap(64)
OWN = fe.metrics.from_counts("own", lambda tp, fp, fn, tn: tp - 2 * fp, direction="higher")


def columns(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, ROWS)
    a, b = (1 / (1 + np.exp(1 - 2 * y - rng.normal(size=ROWS))) for _ in range(2))
    return {
        "y": y,
        "a": a,
        "b": b,
        "amount": rng.normal(size=ROWS),
        "weight": rng.uniform(0.5, 1, ROWS),
        "copies": rng.integers(1, 3, ROWS).astype(float),
        "site": rng.integers(0, 2, ROWS),
        "user": rng.integers(0, 40, ROWS).astype(np.uint32),
        "day": np.datetime64("2024-01-01", "us") + rng.integers(0, 90, ROWS).astype("m8[D]"),
    }


def state_of(data, **options):
    state = fe.Accumulator(**SCORES, **options)
    state.update(data, key="all")
    return state


def file_of(data):
    pq.write_table(pa.table(data), "rows.parquet")
    return "rows.parquet"


def matrices(data):
    """Views of the caller's arrays, as a matrix of probabilities is."""
    data["matrix"] = np.column_stack([1 - data["a"], data["a"]])
    y_proba = {"a": data["matrix"], "b": np.column_stack([1 - data["b"], data["b"]])}
    return {"y_true": data["y"], "y_proba": y_proba, "labels": [0, 1]}


def outside(data):
    return fe.Predictions({name: column[:100] for name, column in data.items()}, **SCORES)


def folds(data):
    models = {"loose": LogisticRegression(), "tight": LogisticRegression(C=0.01)}
    return fe.cross_validate(models, data["a"][:, None], data["y"], cv=3, groups=data["user"])


CALLS = {
    "evaluate": lambda d: fe.evaluate(d, **SCORES, by="site", count="copies"),
    "evaluate, resampled": lambda d: fe.evaluate(d, **SCORES, metrics=OWN, interval=FEW),
    "compare": lambda d: fe.compare(d, **SCORES, metrics=OWN, count="copies"),
    "compare numbers": lambda d: fe.compare(d, y_true="amount", y_pred=["a", "b"], by="site"),
    "compare matrices": lambda d: fe.compare(**matrices(d), metrics="brier"),
    "compare outcomes": lambda d: fe.compare(d, outcome=["a", "b"], direction="higher"),
    "compare a state": lambda d: fe.compare(state_of(d, metrics=[OWN])),
    "compare a file": lambda d: fe.compare(file_of(d), **SCORES, metrics="brier"),
    "compare serial": lambda d: fe.compare(d, **SCORES, metrics="brier", cluster=fe.Serial("day")),
    "sweep": lambda d: fe.sweep(d, **SCORES, count="copies"),
    "sweep a frame": lambda d: fe.sweep(pd.DataFrame(d, copy=False), **SCORES, by="site"),
    "sweep Arrow": lambda d: fe.sweep(pa.table(d), **SCORES, sample_weight="weight"),
    "sweep bound rows": lambda d: fe.sweep(fe.Predictions(d, **SCORES, cluster="user")),
    "sweep crossed": lambda d: fe.sweep(d, **SCORES, cluster=fe.Crossed("user", "day")),
    "sweep strata": lambda d: fe.sweep(d, **SCORES, interval=fe.Bootstrap(64, strata="site")),
    "sweep a state": lambda d: fe.sweep(state_of(d, cluster="user", max_scores=64)),
    "drift": lambda d: fe.drift(d, **SCORES, **MONTHLY, metrics=OWN, sample_weight="weight"),
    "drift of matrices": lambda d: fe.drift(**matrices(d), every=80, cluster=fe.Serial(d["user"])),
    "drift of items": lambda d: fe.drift(
        outcome=d["a"], item=np.arange(ROWS), direction="higher", time=d["day"], every="month"
    ),
    "drift without targets": lambda d: fe.drift(d, y_score="a", **MONTHLY),
    "drift from outside": lambda d: fe.drift(
        d, **SCORES, **MONTHLY, by="site", reference=outside(d)
    ),
    "drift of a state": lambda d: fe.drift(state_of(d, **MONTHLY), every="month"),
    "slices": lambda d: fe.slices(d, **SCORES, by="site", metrics=OWN),
    "leaderboard": lambda d: fe.leaderboard(d, **SCORES, metrics=OWN, interval=FEW),
    "confusion": lambda d: fe.confusion(d, y_true="y", y_pred="site"),
    "calibration": lambda d: fe.calibration(d, **SCORES),
    "subsample": lambda d: fe.subsample(d, **SCORES, metrics=OWN, sizes=50, repeats=4),
    "sample_size": lambda d: fe.sample_size(d, **SCORES, metrics="brier", margin=0.01),
    "gate": lambda d: fe.evaluate(d, **SCORES, metrics=OWN).check("own > 0"),
    "cross_validate": folds,
    "compare_runs": lambda d: fe.compare_runs(folds(d).folds, metrics="accuracy"),
}
QUESTIONS = {
    "agreement": lambda result: [result.agreement],
    "shift": lambda result: [result.shift],
    "disparity": lambda result: [result.disparity],
    "summary": lambda result: [result.summary],
    "per_class": lambda result: [result.per_class],
    "diagnostics": lambda result: [result.diagnostics, result.distribution],
    "predictions": lambda result: [fe.evaluate(result.predictions, by="fold", metrics="f1")],
    "thinned": lambda result: [
        result.thinned(10),
        result.at(0.4),
        result.bands("pr", 5, interval=FEW),
        result.best(OWN, model="a", group=0 if result._context.by else None),
    ],
}


def answers(result):
    """All that a result tells, with the parts that it works out only when asked."""
    told = [repr(result), str(result.to_arrow().to_pylist())]
    if isinstance(result, Report):
        told += [str(np.array(row.replicates).tolist()) for row in result]
    for name, ask in QUESTIONS.items():
        if name in dir(result):
            try:
                told += map(answers, ask(result))
            except fe.InputError as refusal:
                if name != "agreement":  # which only rows of one target have
                    raise
                told.append(str(refusal))
    return told


def refill(data):
    for name, column in columns(seed=1).items():
        data[name][:] = column
    data.get("matrix", np.empty(0))[:] = 0.5


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_it_outlasts_its_arrays_and_pickles(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = answers(call(columns(seed=0)))
    result = call(data := columns(seed=0))
    assert isinstance(result, Result)
    refill(data)
    unread = pickle.dumps(result)
    assert answers(result) == expected
    assert answers(pickle.loads(unread)) == expected
    assert answers(copy.deepcopy(result)) == expected  # now with all that it has cached


def test_what_is_worked_out_later_is_of_the_first_rows():
    data = columns(seed=0)
    y, a, b = (data[name].copy() for name in "yab")
    sweep, comparison = fe.sweep(data, y_true="y", y_score="a"), fe.compare(data, **SCORES)
    refill(data)
    assert sweep.at(0.4)["recall"].value == pytest.approx(np.mean(a[y == 1] >= 0.4))
    correlation = comparison.agreement["pearson_errors"].value
    assert correlation == pytest.approx(np.corrcoef(a - y, b - y)[0, 1])


def test_a_page_pickles(monkeypatch):
    monkeypatch.setattr("fastevals.studies.report.verb.find_spec", lambda name: None)
    with pytest.warns(UserWarning, match="no pictures"):
        page = fe.report(columns(seed=0), **SCORES, metrics=OWN)
    assert pickle.loads(pickle.dumps(page))._repr_html_() == page._repr_html_()


def test_only_the_first_sweep_can_read_new_strata():
    sweep = fe.sweep(columns(seed=0), y_true="y", y_score="a")
    stratified = fe.Bootstrap(64, strata="site")
    assert "stratified" in sweep.at(0.5, interval=stratified)["f1"].method
    with pytest.raises(fe.InputError, match="strata"):
        pickle.loads(pickle.dumps(sweep)).at(0.5, interval=stratified)
