"""Targets and predictions that cannot be the same classes.

A few rows can lack any class by chance, and a model need not predict them all. So a class on one
side only is no fault in itself: it takes enough rows that fit another reading better.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn
from unicodedata import normalize

import numpy as np

from fastevals._errors import InputError, listing
from fastevals._types import Array

_PADDING = -100  # what PyTorch's losses skip
_VOID, _UNLABELLED = 255, -1  # in masks of pixels, and in scikit-learn
_SPACING = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]")
_ENOUGH_ROWS = 8
_ROWS_A_CLASS = 3
_ENOUGH_HITS, _NEARLY_ALL = 6, 0.75
_LEAST_NUMBERS, _LEAST_SPAN = 6, 20
_LEAST_CORRELATION = 0.5
_BEYOND_CHANCE = 3.5  # standard errors
_LIST_THEM = "If they really are different classes, list them all in labels."


class Pairs(NamedTuple):
    """So many `rows` have each target and prediction. A pair may come more than once."""

    true: Array
    predicted: Array
    rows: Array

    def rows_where(self, chosen: Array) -> float:
        return float(self.rows[chosen].sum())


def lookalikes(values: Iterable[Any]) -> list[str]:
    """The texts that differ from another only in case, spacing or the form of a character."""
    spellings: dict[str, list[str]] = {}
    for value in values:
        if isinstance(value, str):
            folded = _SPACING.sub("", normalize("NFKC", value)).casefold()
            spellings.setdefault(folded, []).append(value)
    return [value for forms in spellings.values() if len(forms) > 1 for value in forms]


def look_mistaken(classes: Sequence[Any]) -> bool:
    """Whether some could be refused as padding or as misspelt, unless they are listed."""
    has_marks = not {_PADDING, str(_PADDING), _VOID, _UNLABELLED}.isdisjoint(classes)
    return (has_marks and set(classes) != {-1, 1}) or bool(lookalikes(classes))


def require_one_spelling(classes: Sequence[Any]) -> None:
    if alike := lookalikes(classes):
        raise InputError(
            f"The classes {listing(alike)} differ only in letter case, spacing or the form of a "
            f"character. Spell each one way. {_LIST_THEM}"
        )


def require_no_padding(name: str, targets: Sequence[Any]) -> None:
    negatives = [t for t in targets if (t == str(_PADDING) if isinstance(t, str) else t < -1)]
    if negatives in ([_PADDING], [str(_PADDING)]):
        _refuse_padding(name, _PADDING)


def require_no_unpredicted_padding(
    name: str, targets: set[Any], predicted: set[Any], pairs_of: Callable[[], Pairs]
) -> None:
    """255 and -1 can be classes, so they are doubted only outside a numbering, if never predicted.

    `name` is that of the targets.
    """
    for mark in sorted({_VOID, _UNLABELLED} & (targets - predicted)):
        others = (targets | predicted) - {_VOID, _UNLABELLED}
        are_numbered = all(label in range(_VOID - 1) for label in others)
        if are_numbered and len(others & targets & predicted) > 1:
            pairs = pairs_of()
            if pairs.rows_where(pairs.true == mark) >= _ENOUGH_ROWS:
                _refuse_padding(name, mark)


def _refuse_padding(name: str, mark: int) -> NoReturn:
    raise InputError(
        f"{name} holds {mark}, which usually marks padding. Leave those rows out with "
        f"ignore={mark} or, if it is a class, list it in labels."
    )


def require_one_coding(
    name: str, targets: set[Any], predicted: set[Any], pairs_of: Callable[[], Pairs]
) -> None:
    """`name` is that of the predictions. Their pairs are counted only if there is a doubt."""
    if len(targets) < 2 or predicted <= targets or targets <= predicted:
        return
    pairs = pairs_of()
    if (
        _share_no_class(targets, predicted, pairs)
        or _name_a_class_apart(targets, predicted, pairs)
        or any(_fits(way, targets, predicted, pairs) for way in _recodings(targets, predicted))
    ):
        raise InputError(
            f"{name} seems to code the classes otherwise than the targets: only it has "
            f"{listing(sorted(predicted - targets))}, and only they have "
            f"{listing(sorted(targets - predicted))}. Code both alike. {_LIST_THEM}"
        )


def _share_no_class(targets: set[Any], predicted: set[Any], pairs: Pairs) -> bool:
    are_repeated = pairs.rows.sum() >= _ROWS_A_CLASS * len(targets)
    return are_repeated and len(predicted) > 1 and targets.isdisjoint(predicted)


def _name_a_class_apart(targets: set[Any], predicted: set[Any], pairs: Pairs) -> bool:
    """Whether a class of the targets alone and one of the predictions alone share most rows."""
    if len(predicted) < 2:
        return False
    (trues, true), (guesses, guess) = (np.unique(side, return_inverse=True) for side in pairs[:2])
    cells, cell = np.unique(true * len(guesses) + guess, return_inverse=True)
    of_true, of_guess = np.divmod(cells, len(guesses))
    rows = np.bincount(cell, pairs.rows)
    either = (
        np.bincount(true, pairs.rows)[of_true] + np.bincount(guess, pairs.rows)[of_guess] - rows
    )
    are_strays = _among(trues, targets - predicted)[of_true]
    are_strays &= _among(guesses, predicted - targets)[of_guess]
    return bool((are_strays & (rows >= _ENOUGH_ROWS) & (2 * rows > either)).any())


def _recodings(targets: set[Any], predicted: set[Any]) -> list[Callable[[Any], Any]]:
    """The usual ways from one numbering of classes to another."""
    if not all(isinstance(label, int) for label in targets | predicted):
        return []
    recodings: list[Callable[[Any], Any]] = [lambda code: code + 1, lambda code: code - 1]
    if targets == {-1, 1} and predicted <= {0, 1}:
        recodings.append(lambda code: 2 * code - 1)
    if targets == {0, 1} and predicted <= {-1, 1}:
        recodings.append(lambda code: (code + 1) // 2)
    return recodings


def _fits(
    recode: Callable[[Any], Any], targets: set[Any], predicted: set[Any], pairs: Pairs
) -> bool:
    """It mends many rows, or leaves no stray class and either fits nearly all or costs no hits."""
    true, guess = pairs.true.astype(float), pairs.predicted.astype(float)
    was_hit, is_hit = true == guess, true == recode(guess)
    mended, broken = pairs.rows_where(is_hit & ~was_hit), pairs.rows_where(was_hit & ~is_hit)
    gain = (mended - broken) / max(mended + broken, 1) ** 0.5  # in a sign test's standard errors
    if gain > _BEYOND_CHANCE or (mended >= _ENOUGH_ROWS and 2 * mended > pairs.rows.sum()):
        return True
    strays = pairs.rows_where(_among(true, targets - predicted))
    strays += pairs.rows_where(_among(guess, predicted - targets))
    is_complete = len(predicted) > 1 and set(map(recode, predicted)) == targets
    fits_nearly_all = pairs.rows_where(is_hit) >= max(_ENOUGH_HITS, _NEARLY_ALL * pairs.rows.sum())
    costs_nothing = strays >= 2 * _ENOUGH_ROWS and gain > -_BEYOND_CHANCE
    return is_complete and (fits_nearly_all or costs_nothing)


def _among(values: Array, labels: set[Any]) -> Array:
    return np.isin(values, list(labels))


def are_quantities(
    targets: Sequence[Any], predicted: Sequence[Any], pairs_of: Callable[[], Pairs]
) -> bool:
    """Whether whole numbers look like a regression's: far apart, mostly missed, but not by much."""
    numbers = {*targets, *predicted}
    if (
        len(numbers) < _LEAST_NUMBERS
        or isinstance(targets[0], str)
        or isinstance(predicted[0], str)
    ):
        return False
    are_numbered = min(targets) in (0, 1) and max(targets) - min(targets) + 1 == len(targets)
    if max(numbers) - min(numbers) < _LEAST_SPAN or (are_numbered and len(numbers) == len(targets)):
        return False
    pairs = pairs_of()
    missed = pairs.true != pairs.predicted
    if 2 * pairs.rows_where(missed) <= pairs.rows.sum():
        return False
    if any(number < -1 and number != _PADDING for number in numbers):
        return True
    misses = np.array([pairs.true[missed], pairs.predicted[missed]], float)
    (true, both), (_, guess) = np.cov(misses, aweights=pairs.rows[missed], bias=True)
    least = _LEAST_CORRELATION
    if not set(targets).isdisjoint(predicted):  # as a small batch of many classes may be
        least = max(least, _BEYOND_CHANCE / pairs.rows_where(missed) ** 0.5)
    return bool(both > least * (true * guess) ** 0.5)
