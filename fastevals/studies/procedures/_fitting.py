"""Fitting scikit-learn-style estimators, with seeds and groups for their nested parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, listing, warn
from fastevals._types import Array
from fastevals.binding.classes import classes_of, is_binary
from fastevals.binding.codings import look_mistaken
from fastevals.studies.procedures.splits import (
    DEFAULT_FOLDS,
    Split,
    is_splitter,
    seed_splitter,
    splits_of,
)

HeldOut = tuple[pa.Table, dict[str, Any]]
"""A row per run, fold and test row, and the keywords that bind its columns."""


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

    keywords: dict[str, Any] = {"y_true": added("y_true", targets.values[rows])}
    keywords["task"] = "regression" if targets.labels is None else "classification"
    if targets.labels and not targets.outputs and look_mistaken(targets.labels):
        keywords["labels"] = targets.labels  # since the models learned each
    if targets.positive is not None:
        keywords["positive"] = targets.positive
        # Averages count every listed class, even in a fold without it, so list them only at need.
        if len(targets.labels or ()) > 2 and targets.positive not in columns["y_true"]:
            keywords["labels"] = targets.labels
    for model, outputs in fitter.predict(splits).items():
        for keyword, values in outputs.items():
            keywords.setdefault(keyword, {})[model] = added(f"{model}.{keyword}", values)
    return pa.table(columns), keywords


def _parameters(part: Any) -> dict[str, Any]:
    is_estimator = hasattr(part, "get_params") and not isinstance(part, type)
    return dict(part.get_params(deep=False)) if is_estimator else {}


def _parts(value: Any) -> Iterator[Any]:
    """Every estimator and splitter in it, also the candidates in a search's grid."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)
    elif parameters := _parameters(value):
        yield from _parts(parameters)
        yield value
    elif is_splitter(value):
        yield value


class FreshCopy:
    """An unfitted copy of an estimator. `parts` leaves out what it shares with the original."""

    def __init__(self, original: Any) -> None:
        from sklearn.base import clone

        self.estimator = clone(original, safe=False)
        shared = {id(part): part for part in _parts(original)}  # as a frozen estimator is
        self.parts = [part for part in _parts(self.estimator) if id(part) not in shared]

    def seed(self, generator: np.random.Generator, replace: bool) -> None:
        """A seed each, or the members of an ensemble would be alike."""
        for part in self.parts:
            parameters = _parameters(part)
            if "random_state" in parameters and (replace or parameters["random_state"] is None):
                part.set_params(random_state=int(generator.integers(2**31)))
        for splitter in filter(is_splitter, self.parts):
            seed_splitter(splitter, int(generator.integers(2**31)), replace)

    def _cross_validators(self, with_all_rows: bool) -> list[Any]:
        reached = set(map(id, _fitted_on_all_rows(self.estimator)))
        return [
            part
            for part in self.parts
            if not isinstance(_parameters(part).get("cv", "prefit"), str)  # which splits nothing
            and (id(part) in reached and _takes_splits(part)) == with_all_rows
        ]

    def split_by_groups(self, X: Any, y: Array, groups: Array, stratified: bool, seed: int) -> None:
        """Draw each inner `cv` now, since pipelines and most estimators pass on no groups."""
        for part in self._cross_validators(with_all_rows=True):
            cv = DEFAULT_FOLDS if part.cv is None else part.cv
            if isinstance(cv, Integral):
                cv = min(int(cv), len(np.unique(groups)))
                if cv < 2:  # a lone group can only be cut
                    continue
            elif not is_splitter(cv):
                continue
            part.set_params(cv=list(map(tuple, splits_of(cv, X, y, groups, stratified, seed))))

    def warn_of_ungrouped(self, model: str) -> None:
        for part in self._cross_validators(with_all_rows=False):
            warn(
                f"groups cannot reach the {type(part).__name__} in the model {model!r}, so its "
                "own folds may cut through them. The outer folds are not affected."
            )


def _fitted_on_all_rows(estimator: Any) -> Iterator[Any]:
    """The estimator, and those of its parts that get the same rows in the same order."""
    from sklearn import compose, ensemble, feature_selection, pipeline

    yield estimator
    members = []
    if isinstance(estimator, pipeline.Pipeline):
        for _, step in estimator.steps:
            if hasattr(step, "fit_resample"):
                break
            members.append(step)
    elif isinstance(estimator, pipeline.FeatureUnion):
        members = [member for _, member in estimator.transformer_list]
    elif isinstance(estimator, compose.ColumnTransformer):
        members = [member for _, member, _ in estimator.transformers]
    elif isinstance(estimator, ensemble.VotingClassifier | ensemble.VotingRegressor):
        members = [member for _, member in estimator.estimators]
    elif isinstance(estimator, compose.TransformedTargetRegressor):
        members = [estimator.regressor]
    elif isinstance(estimator, feature_selection.SelectFromModel):
        members = [estimator.estimator]
    for member in members:
        yield from _fitted_on_all_rows(member)


def _takes_splits(estimator: Any) -> bool:
    """Whether (train, test) pairs can stand in for its `cv`."""
    from sklearn.linear_model import RidgeClassifierCV, RidgeCV

    if is_splitter(cv := _parameters(estimator)["cv"]):
        return True
    if isinstance(cv, float):  # the share of the rows to hold out, once
        return False
    if isinstance(estimator, RidgeCV | RidgeClassifierCV):
        return cv is not None  # None is leave-one-out in closed form
    is_search = hasattr(estimator, "refit")
    return is_search or type(estimator).__module__.startswith("sklearn.")
