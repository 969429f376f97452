"""Producing the folds and runs that training procedures are compared on."""

import math
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, optional_import, require_whole
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.inputs import AS_GIVEN, CLASSES, NUMBERS, SEVERAL_LABELS
from fastevals.columns.arrays import as_arrow, as_values, missing_rows
from fastevals.columns.column import Column
from fastevals.inference.plan import needed_by
from fastevals.metrics._lookup import Metrics, as_metrics, definitions_of
from fastevals.metrics._metric import plain_metrics
from fastevals.results.call import recorded
from fastevals.results.context import Context
from fastevals.results.paper import Layout
from fastevals.results.result import Result
from fastevals.results.view import View
from fastevals.studies.evaluate import evaluate
from fastevals.studies.predictions import Predictions
from fastevals.studies.procedures._fitting import (
    Fitter,
    HeldOut,
    dense,
    held_out,
    named_estimators,
    targets_of,
)
from fastevals.studies.procedures.splits import BootstrapSplit, Split, row_count, splits_of

_IN_BAG = 0.632
Scores = dict[tuple[str, int, int], dict[str, float]]
"""By model, run and fold, the value of each metric by the name of its column."""


@dataclass(kw_only=True)
class PooledContext(Context):
    """`rows` counts the predictions, and `distinct_rows` those that they are for."""

    caution = "They take the fitted models as fixed, so they are too narrow for the procedure."

    distinct_rows: int
    grouped: bool

    def title(self) -> str:
        pooled = f"{self.rows:,} held-out predictions for {self.distinct_rows:,} rows, pooled"
        positive = "" if self.positive is None else f" Positive class: {self.positive}."
        return f"{self.task.capitalize()}: {pooled}.{positive}"

    def meaning(self, level: float, of: str = "") -> str:
        unit = "group" if self.grouped else "row"
        return (
            f"The intervals count each {unit} once, however often it was predicted. They take the "
            "fitted models as fixed, so they are too narrow for the procedure: another training "
            "set would give other models. To compare procedures, use compare_runs on the folds."
        )


class CrossValidation(Result):
    """What `cross_validate` returns: the table of `folds`, which prints as its `report`.

    Attributes:
        folds: A row per model, run and fold, with a column per metric, for `compare_runs`.
        report: The metrics of all the held-out predictions together.
        held_out: Those predictions as a table, with their run, fold and row.
        point632: After a `BootstrapSplit`, the .632 estimates. Otherwise None.

    >>> import fastevals as fe
    >>> from sklearn.linear_model import Ridge
    >>> cv = fe.cross_validate(Ridge(), [[x] for x in range(20)], [x / 2 for x in range(20)], cv=4)
    >>> len(cv.folds), len(cv.held_out), cv.report["mae"].n
    (4, 20, 20)
    """

    def __init__(
        self, fitter: Fitter, splits: list[Split], metrics: Metrics, out_of_bag: bool
    ) -> None:
        leave_one_out = all(len(split.test) == 1 for split in splits)
        table, keywords = tested = held_out(fitter, splits, pooled=leave_one_out)
        scores = _scores(tested, metrics)
        super().__init__(_folds(scores, list(fitter.estimators), splits, leave_one_out))
        pooling = ["A fold of one row has no AUC or R², so the folds are pooled."] * leave_one_out
        self.folds = Result(self._table, "The results on each fold's test rows.", pooling)

        rows = table["row"].to_numpy()
        distinct_rows, grouped = _distinct(rows), fitter.groups is not None
        if fitter.groups is not None:
            table = table.add_column(3, "group", pa.array(fitter.groups[rows]))
        if grouped or distinct_rows < len(rows):  # predictions for one row are not independent
            keywords["cluster"] = "group" if grouped else "row"
        self.held_out = Result(table, "The predictions for the held-out rows.")
        self._bind = partial(Predictions, table, **keywords)
        self.report = evaluate(self._bind(), metrics=metrics)
        self.report._context = PooledContext(
            **vars(self.report._context), distinct_rows=distinct_rows, grouped=grouped
        )
        self.point632 = _point632(fitter, scores, metrics) if out_of_bag else None

    @lazy
    def predictions(self) -> Predictions:
        """The held-out predictions as a `Predictions`, for any verb."""
        return self._bind()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "predictions"}

    def _paper(self, layout: Layout) -> View:
        return self.report._paper(layout)

    def _view(self, most: int) -> View:
        return self.report._view(max(most, len(self.report)))


@recorded
def cross_validate(
    estimators: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    runs: int = 1,
    metrics: Metrics = None,
    positive: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> CrossValidation:
    """Fit every estimator on the same splits, and score it on the rows that each held out.

    The result has `folds` for `compare_runs`, the `predictions`, and a `report` of them pooled.

    Args:
        estimators: A scikit-learn-style estimator, a list of them, or a dict by name.
        X: The features.
        y: The targets: one column, or a matrix or frame of several numbers or labels a row.
        cv: A scikit-learn splitter, a `BootstrapSplit`, (train, test) pairs of row numbers, or a
            number of shuffled folds, which are stratified for classifiers and keep groups whole.
            None is 5 folds. Leave-one-out is pooled into one fold.
        groups: Rows that share a value are not independent. They reach an inner `cv` too.
        runs: Refit on every split under this many seeds, which replace each `random_state`.
        metrics: As in `evaluate`.
        positive: The positive class, unless the targets are booleans, {0, 1} or {-1, 1}.
        seed: For the shuffle, the runs, and any `random_state` that is None, also a splitter's.
        n_jobs: The number of fits at a time, as in joblib.

    >>> import fastevals as fe
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import Ridge
    >>> X, y = [[x] for x in range(60)], [x + x % 7 for x in range(60)]
    >>> cv = fe.cross_validate({"mean": DummyRegressor(), "ridge": Ridge()}, X, y, cv=5)
    >>> len(cv.folds), fe.compare_runs(cv.folds, metrics="mae")["mae"].verdict
    (10, 'better')
    """
    sklearn = optional_import("sklearn.utils", "scikit-learn", "cross_validate")
    runs, seed = require_whole("runs", runs, 1), require_whole("seed", seed, 0)
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs={n_jobs!r} cannot be used. Give a count, or -1 for every CPU.")
    metrics = as_metrics(definitions_of(metrics))  # an iterator could be read only once
    named, size = named_estimators(estimators), row_count(X)
    targets = targets_of(named, *_targets(y, size), positive)
    _require_fitting(metrics, named, regression=targets.labels is None)
    groups = None if groups is None else _column("groups", groups, size)
    splits = splits_of(cv, X, targets.values, groups, targets.can_stratify, seed)
    fitter = Fitter(named, sklearn.indexable(X)[0], targets, groups, runs, seed, n_jobs)
    return CrossValidation(fitter, splits, metrics, isinstance(cv, BootstrapSplit))


def _require_fitting(metrics: Metrics, estimators: dict[str, Any], regression: bool) -> None:
    """So that a wrong metric does not wait for the fits."""
    gives_scores = not regression and any(
        hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
        for estimator in estimators.values()
    )
    for metric in plain_metrics(definitions_of(metrics) or []):
        if gives_scores and metric.statistic.reads == AS_GIVEN and metric.takes is None:
            raise InputError(
                f"A classifier gives both classes and scores, and {metric.name!r} does not say "
                'which it takes. Make it with takes="scores" or takes="classes".'
            )
        if (reads := metric.statistic.reads) and (reads == NUMBERS) != regression:
            kind, usual = ("regressors", "mse") if regression else ("classifiers", "log_loss")
            raise InputError(f"{metric.name!r} is no metric for {kind}. Use one like {usual!r}.")


def _targets(y: Any, size: int) -> tuple[Array, list[Any] | None]:
    """Their values and, if there are several a row, their names."""
    if isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple | np.ndarray):
        y = np.asarray(y)
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) != 2 or shape[1] == 1:
        return _column("y", y, size), None
    names = list(getattr(y, "column_names", getattr(y, "columns", range(shape[1]))))
    columns = [y[name] for name in names] if hasattr(y, "columns") else dense(y).T
    return np.column_stack([_column("y", column, size) for column in columns]), names


def _column(name: str, column: Any, size: int) -> Array:
    values = as_values(column, name)
    if len(values) != size:
        raise InputError(f"{name} has {len(values):,} rows but X has {size:,}. Give one for each.")
    if (missing := missing_rows(values)) is not None:
        Column(name, values).refuse(missing, "missing values", "Fill them in, or drop those rows.")
    values = Column(name, values).rounded().values if name == "y" else values  # groups stay exact
    return np.asarray(as_arrow(values).to_numpy(zero_copy_only=False))


def _scores(tested: HeldOut, metrics: Metrics) -> Scores:
    (table, keywords), scores = tested, Scores()
    scored = {*keywords.get("y_score", ()), *keywords.get("y_proba", ())}
    unscored = [model for model in keywords["y_pred"] if model not in scored]
    for metric in plain_metrics(definitions_of(metrics) or []):
        if unscored and needed_by(metric) not in (AS_GIVEN, CLASSES, NUMBERS, SEVERAL_LABELS):
            raise InputError(
                f"{metric.name!r} needs scores, and the model {unscored[0]!r} gives none. It "
                "needs predict_proba or, for two classes, decision_function and positive=."
            )
    report = evaluate(table, metrics=metrics, by=["run", "fold"], interval=None, **keywords)
    for row in report.to_arrow().to_pylist():
        per_class = row["label"] is not None and "positive" not in keywords
        column = f"{row['metric']}[{row['label']}]" if per_class else row["metric"]
        scores.setdefault((row["model"], row["run"], row["fold"]), {})[column] = row["value"]
    return scores


def _distinct(rows: Array) -> int:
    """How many there are. `np.unique` would take far longer than a quick model does to fit."""
    return int(np.count_nonzero(np.bincount(rows)))


def _folds(scores: Scores, models: list[str], splits: list[Split], pooled: bool) -> pa.Table:
    """`split_id` tells `compare_runs` that the runs share their splits."""
    sizes = {
        fold: {"n_train": _distinct(train), "n_test": len(splits) if pooled else len(test)}
        for fold, (train, test) in enumerate(splits, 1)
    }
    fits = sorted(scores, key=lambda fit: (models.index(fit[0]), fit))
    table = pa.Table.from_pylist(
        [
            {"model": model, "run": run, "fold": fold, "split_id": fold} | sizes[fold]
            for model, run, fold in fits
        ]
    )
    for metric in dict.fromkeys(metric for values in scores.values() for metric in values):
        if metric in table.column_names:
            raise InputError(f"A metric is called {metric!r}, as is a column of folds. Rename it.")
        column = pa.array([scores[fit].get(metric) for fit in fits], pa.float64())
        table = table.append_column(metric, column)
    return table


def _point632(fitter: Fitter, test_scores: Scores, metrics: Metrics) -> Result:
    """Efron's (1983) blend of the score on the training rows with the score out of bag."""
    all_rows = np.arange(len(fitter.targets.values))
    training_scores = _scores(held_out(fitter, [Split(all_rows, all_rows)]), metrics)
    rows = []
    for model in fitter.estimators:
        for metric in training_scores[model, 1, 1]:
            apparent = _mean(training_scores, model, metric)
            out_of_bag = _mean(test_scores, model, metric)
            rows.append(
                {"model": model, "metric": metric, "apparent": apparent, "out_of_bag": out_of_bag}
                | {"value": (1 - _IN_BAG) * apparent + _IN_BAG * out_of_bag}
            )
    title = "The .632 estimates: 0.368 × apparent + 0.632 × out_of_bag."
    caution = "They are optimistic for a model that memorises its training rows."
    return Result(pa.Table.from_pylist(rows), title, [caution])


def _mean(scores: Scores, model: str, metric: str) -> float:
    """Over the fits where the metric is defined."""
    values = [scores[fit].get(metric, math.nan) for fit in scores if fit[0] == model]
    defined = [value for value in values if not math.isnan(value)]
    return math.fsum(defined) / len(defined) if defined else math.nan
