"""Fitting scikit-learn-style estimators, and scoring what they predict for held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, listing
from fastevals._types import Array
from fastevals.binding.classes import classes_of, is_binary
from fastevals.binding.codings import look_mistaken
from fastevals.binding.inputs import AS_GIVEN, CLASSES, NUMBERS, SEVERAL_LABELS
from fastevals.inference.plan import needed_by
from fastevals.metrics._lookup import Metrics, definitions_of
from fastevals.studies.evaluate import evaluate
from fastevals.studies.procedures._nested import FreshCopy
from fastevals.studies.procedures.splits import Split


@dataclass(frozen=True)
class Targets:
    """`labels` is None for regression. With several targets a row, `outputs` names them."""

    values: Array
    labels: list[Any] | None
    positive: Any
    outputs: list[Any] | None = None

    @property
    def can_stratify(self) -> bool:
        return self.labels is not None and self.outputs is None


def named_estimators(estimators: Any) -> dict[str, Any]:
    if isinstance(estimators, Mapping):
        named = {str(name): estimator for name, estimator in estimators.items()}
    else:
        estimators = estimators if isinstance(estimators, list | tuple) else [estimators]
        named = {type(estimator).__name__: estimator for estimator in estimators}
    if not named or len(named) < len(estimators):
        raise InputError("estimators needs one or more, each with its own name. Give a dict.")
    for name, model in named.items():
        # A stack with the default final estimator has no predict until it is fitted.
        predicts = hasattr(model, "predict") or hasattr(model, "final_estimator")
        if isinstance(model, type) or not (hasattr(model, "fit") and predicts):
            raise InputError(
                f"The model {name!r} is not an estimator. Give an instance with fit and predict."
            )
    return named


def targets_of(
    estimators: dict[str, Any], y: Array, outputs: list[Any] | None, positive: Any
) -> Targets:
    classifies = [_classifies(estimator, y) for estimator in estimators.values()]
    if any(classifies) and not all(classifies):
        raise InputError("estimators mixes classifiers and regressors. Validate them apart.")
    if not any(classifies):
        if positive is not None:
            raise InputError("positive names a class, but these are regressors. Leave it out.")
        return Targets(y, None, None, outputs)
    if y.dtype.kind == "f" and (y != y.round()).any():
        raise InputError("y holds fractions, which are not classes. Use regressors, or bin y.")
    labels = np.unique(y).tolist()
    if outputs:
        if positive is not None or not is_binary(labels):
            raise InputError(
                "Several classes a row must each be 0 or 1, with no positive. Otherwise validate "
                "one column of y at a time."
            )
        return Targets(y, labels, None, outputs)
    if positive is None and len(labels) == 2:
        implied = classes_of([("y", labels)], None, None, ()).positive
        positive = None if implied is None else labels[implied]
    if positive is not None and positive not in labels:
        raise InputError(f"positive={positive!r} is not in y. Use one of {listing(labels)}.")
    return Targets(y, labels, positive)


def _classifies(estimator: Any, y: Array) -> bool:
    """As the estimator declares or, if it does not, as its methods and the targets suggest."""
    from sklearn.base import BaseEstimator, is_classifier, is_regressor

    if isinstance(estimator, BaseEstimator) and (
        is_classifier(estimator) or is_regressor(estimator)
    ):
        return bool(is_classifier(estimator))
    return hasattr(estimator, "predict_proba") or y.dtype.kind != "f"


def has_scores(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")


def _features(estimator: Any, X: Any, rows: Array, train: Array) -> Any:
    """A precomputed kernel or table of distances also keeps only the columns of training rows."""
    from sklearn.base import BaseEstimator
    from sklearn.utils import _safe_indexing
    from sklearn.utils.metaestimators import _safe_split

    if not isinstance(estimator, BaseEstimator):  # it has no tags to ask
        return _safe_indexing(X, rows)
    return _safe_split(estimator, X, None, rows, train)[0]


def _outputs(estimator: Any, X: Any, targets: Targets, split: Split) -> dict[str, Array]:
    """What the estimator predicts for the test rows, by the keyword that takes it."""
    y_train, X_test = targets.values[split.train], _features(estimator, X, split.test, split.train)
    estimator.fit(_features(estimator, X, split.train, split.train), y_train)
    y_pred = dense(estimator.predict(X_test)).reshape(len(split.test), *y_train.shape[1:])
    outputs: dict[str, Array] = {"y_pred": y_pred}
    if (labels := targets.labels) is None:
        return outputs
    if strays := set(np.unique(y_pred).tolist()) - set(labels):
        raise InputError(
            f"{type(estimator).__name__} predicts {listing(strays)}, but the classes in y are "
            f"{listing(labels)}. Give a classifier of those, or y as floats for a regressor."
        )
    if targets.outputs:
        return outputs | _scores_by_label(estimator, X_test)
    binary = len(labels) == 2 and targets.positive is not None
    if hasattr(estimator, "predict_proba"):
        trained_on = getattr(estimator, "classes_", None)
        trained_on = np.unique(y_train) if trained_on is None else np.asarray(trained_on)
        # [row, class]. A class unseen in training has no chance.
        probabilities = np.zeros((len(split.test), len(labels)))
        columns = [labels.index(label) for label in trained_on.tolist()]
        probabilities[:, columns] = estimator.predict_proba(X_test)
        if binary:
            outputs["y_score"] = probabilities[:, labels.index(targets.positive)]
        else:
            outputs["y_proba"] = probabilities
    elif binary and hasattr(estimator, "decision_function"):
        sign = 1 if targets.positive == max(labels) else -1  # it favours the greater label
        outputs["y_score"] = sign * np.ravel(estimator.decision_function(X_test))
    return outputs


def dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def _scores_by_label(estimator: Any, X: Any) -> dict[str, Array]:
    """Rows by labels, for a classifier of several labels that gives any."""
    if hasattr(estimator, "predict_proba"):
        scores = estimator.predict_proba(X)
        if isinstance(scores, list):  # for each label, rows by the classes seen in training
            of_labels = zip(scores, estimator.classes_, strict=True)
            scores = np.column_stack([chances @ (seen == 1) for chances, seen in of_labels])
        return {"y_score": dense(scores)}
    if hasattr(estimator, "decision_function"):
        return {"y_score": dense(estimator.decision_function(X))}
    return {}


@dataclass(frozen=True)
class Fitter:
    estimators: dict[str, Any]
    features: Any
    targets: Targets
    groups: Array | None
    runs: int
    seed: int
    n_jobs: int | None

    def __post_init__(self) -> None:
        if self.groups is not None:
            for model, estimator in self.estimators.items():
                FreshCopy(estimator).warn_of_ungrouped(model)

    def _prepared(self, estimator: Any, run: int, train: Array) -> Any:
        """A single run keeps the seeds that the estimator was given."""
        from sklearn.utils import _safe_indexing

        copy, generator = FreshCopy(estimator), np.random.default_rng([self.seed, run])
        copy.seed(generator, replace=self.runs > 1)
        if self.groups is not None:
            copy.split_by_groups(
                _safe_indexing(self.features, train),
                self.targets.values[train],
                self.groups[train],
                stratified=self.targets.can_stratify,
                seed=int(generator.integers(2**31)),
            )
        return copy.estimator

    def predict(self, splits: Sequence[Split]) -> dict[str, dict[str, Array]]:
        """Each model's outputs for the test rows, by run and then by split."""
        from sklearn.utils.parallel import Parallel, delayed  # joblib's, with sklearn's settings

        outputs = Parallel(n_jobs=self.n_jobs)(
            delayed(_outputs)(
                self._prepared(estimator, run, split.train), self.features, self.targets, split
            )
            for estimator in self.estimators.values()
            for run in range(self.runs)
            for split in splits
        )
        fits = self.runs * len(splits)
        return {
            model: _joined(outputs[index * fits : (index + 1) * fits])
            for index, model in enumerate(self.estimators)
        }


def _joined(fits: list[dict[str, Array]]) -> dict[str, Array]:
    """The outputs that every fit has. A search may pick another kind of estimator each time."""
    shared = [keyword for keyword in fits[0] if all(keyword in fit for fit in fits)]
    return {keyword: np.concatenate([fit[keyword] for fit in fits]) for keyword in shared}


class Fit(NamedTuple):
    model: str
    run: int
    fold: int


Scores = dict[Fit, dict[str, float]]
"""Each fit's value of each metric, by the name of its column."""


@dataclass(frozen=True)
class HeldOut:
    """A row per run, fold and test row. `keywords` bind its columns."""

    table: pa.Table
    keywords: dict[str, Any]
    targets: Targets

    def scores(self, metrics: Metrics) -> Scores:
        self._require_scores(metrics)
        report = evaluate(
            self.table, metrics=metrics, by=["run", "fold"], interval=None, **self.keywords
        )
        rows, scores = report.to_arrow().to_pylist(), Scores()
        for row in rows:
            column, value = row["metric"], row["value"]
            if row["label"] is not None and self.targets.positive is None:
                column = f"{column}[{row['label']}]"
            scores.setdefault(Fit(row["model"], row["run"], row["fold"]), {})[column] = value
        return scores

    def _require_scores(self, metrics: Metrics) -> None:
        scored = {*self.keywords.get("y_score", ()), *self.keywords.get("y_proba", ())}
        unscored = [model for model in self.keywords["y_pred"] if model not in scored]
        for metric in definitions_of(metrics) or []:
            if unscored and needed_by(metric) not in (AS_GIVEN, CLASSES, NUMBERS, SEVERAL_LABELS):
                raise InputError(
                    f"{metric.name!r} needs scores, and the model {unscored[0]!r} gives none. It "
                    "needs predict_proba or, for two classes, decision_function and positive=."
                )


def held_out(fitter: Fitter, splits: Sequence[Split], pooled: bool = False) -> HeldOut:
    """If `pooled`, the splits count as one fold."""
    targets, sizes = fitter.targets, [len(split.test) for split in splits]
    rows = np.tile(np.concatenate([split.test for split in splits]), fitter.runs)
    folds = np.ones(len(splits), int) if pooled else np.arange(1, len(splits) + 1)
    columns = {
        "run": np.arange(1, fitter.runs + 1).repeat(sum(sizes)),
        "fold": np.tile(folds.repeat(sizes), fitter.runs),
        "row": rows,
    }

    def added(name: str, values: Array) -> str | dict[Any, str]:
        """Adds a column, or one for each output or class, and returns what binds it."""
        if values.ndim == 1:
            columns[name] = values
            return name
        names = {label: f"{name}[{label}]" for label in targets.outputs or targets.labels or ()}
        columns.update(zip(names.values(), values.T, strict=True))
        return names

    keywords: dict[str, Any] = {
        "y_true": added("y_true", targets.values[rows]),
        "task": "regression",
    }
    if targets.labels is not None:
        keywords["task"] = "classification"
        if not targets.outputs and look_mistaken(targets.labels):  # the models learned each
            keywords["labels"] = targets.labels
    if targets.positive is not None:
        keywords["positive"] = targets.positive
        # Averages count every listed class, even in a fold without it, so list them only at need.
        if len(targets.labels or ()) > 2 and targets.positive not in columns["y_true"]:
            keywords["labels"] = targets.labels
    for model, outputs in fitter.predict(splits).items():
        for keyword, values in outputs.items():
            keywords.setdefault(keyword, {})[model] = added(f"{model}.{keyword}", values)
    return HeldOut(pa.table(columns), keywords, targets)
