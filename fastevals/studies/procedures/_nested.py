"""Giving seeds and groups to an estimator's parts, however deeply they are nested."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from fastevals._errors import warn
from fastevals._types import Array
from fastevals.studies.procedures.splits import (
    DEFAULT_FOLDS,
    is_splitter,
    seed_splitter,
    splits_of,
)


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
