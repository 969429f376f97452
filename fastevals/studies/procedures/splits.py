"""Splitting rows into training and test sets."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError, explained, require_whole
from fastevals._types import Array

DEFAULT_FOLDS = 5  # what scikit-learn means by cv=None
_WHAT_CV_TAKES = (
    "Give a number of folds, a splitter or (train, test) pairs of row numbers that fit the data."
)


class Split(NamedTuple):
    """Row numbers."""

    train: Array
    test: Array


@dataclass(frozen=True)
class BootstrapSplit:
    """A scikit-learn splitter that trains on a resample and tests on the rows left out of it.

    A resample that leaves nothing out is drawn again.

    Args:
        n_splits: The number of resamples.
        seed: The same seed gives the same ones. In `cross_validate`, 0 gives way to that
            function's.

    >>> import fastevals as fe
    >>> train, test = next(fe.BootstrapSplit(100).split(range(50)))
    >>> len(train), set(train) & set(test), len(set(train)) + len(test)
    (50, set(), 50)
    >>> fe.BootstrapSplit(100).get_n_splits()
    100
    """

    __module__ = "fastevals"

    n_splits: int
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("n_splits", self.n_splits, 1)
        require_whole("seed", self.seed, 0)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of resamples. `X`, `y` and `groups` are ignored."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """The numbers of the training rows, with repeats, and of the test rows.

        Args:
            X, y: The features and the targets. Only the number of rows in `X` matters.
            groups: Rows that share a value are resampled together.
        """
        rows = np.arange(row_count(X))
        unit_of = rows if groups is None else np.unique(groups, return_inverse=True)[1]
        if len(unit_of) != len(rows):
            raise InputError(
                f"groups has {len(unit_of):,} rows but X has {len(rows):,}. Give one for each row."
            )
        if (units := int(unit_of.max(initial=0)) + 1) < 2:
            raise InputError("A resample can leave nothing out. Give two or more rows or groups.")
        generator = np.random.default_rng(self.seed)
        for _ in range(self.n_splits):
            times_drawn = np.ones(units, int)
            while times_drawn.all():
                times_drawn = np.bincount(generator.integers(units, size=units), minlength=units)
            copies = times_drawn[unit_of]
            # Shuffled, or an estimator that holds out its last rows would see them in order.
            yield generator.permutation(rows.repeat(copies)), rows[copies == 0]


def row_count(table: Any) -> int:
    try:
        return int(table.shape[0]) if hasattr(table, "shape") else len(table)
    except (TypeError, IndexError) as error:
        raise InputError(
            f"X must be a matrix or a frame of features, not {type(table).__name__}."
        ) from error


def is_splitter(value: Any) -> bool:
    return hasattr(value, "split") and not isinstance(value, str | bytes | type)


def seed_splitter(splitter: Any, seed: int, replace: bool = False) -> None:
    """In place. A seed that it already has stays, unless `replace`."""
    if isinstance(splitter, BootstrapSplit):
        if replace or splitter.seed == 0:
            object.__setattr__(splitter, "seed", seed)
    elif hasattr(splitter, "random_state") and (replace or splitter.random_state is None):
        splitter.random_state = seed


def splits_of(
    cv: Any, X: Any, y: Array, groups: Array | None, stratified: bool, seed: int
) -> list[Split]:
    """Drawn once, so that all models share them."""
    from sklearn.model_selection import check_cv

    if cv is None or isinstance(cv, Integral):
        folds = DEFAULT_FOLDS if cv is None else require_whole("cv", cv, 2)
        cv = _k_fold(folds, stratified, groups, seed)
    elif is_splitter(cv):
        seed_splitter(cv := copy(cv), seed)
    with explained("cv cannot split these rows", _WHAT_CV_TAKES, ValueError, TypeError, IndexError):
        rows, pairs = np.arange(len(y)), check_cv(cv).split(X, y, groups)
        splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if not splits:
        raise InputError("cv gave no splits. If it is a generator, it may have been used up.")
    for fold, (train, test) in enumerate(splits, 1):
        if not len(train) or not len(test) or np.isin(test, train).any():
            raise InputError(
                f"Fold {fold} needs training rows and test rows, with none in both. Check cv."
            )
    return splits


def _group_folds(folds: int, groups: Array, seed: int) -> Iterator[tuple[Array, Array]]:
    """`GroupKFold` would shuffle the groups into other folds for the same seed."""
    names, codes = np.unique(groups, return_inverse=True)
    if len(names) < folds:
        raise ValueError(f"{folds} folds need as many groups, and there are {len(names)}")
    fold_of_row = np.random.default_rng(seed).permutation(len(names))[codes] % folds
    for fold in range(folds):
        yield np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)


def _k_fold(folds: int, stratified: bool, groups: Array | None, seed: int) -> Any:
    from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold

    if groups is None:
        return (StratifiedKFold if stratified else KFold)(folds, shuffle=True, random_state=seed)
    if not stratified:
        return _group_folds(folds, groups, seed)
    return StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
