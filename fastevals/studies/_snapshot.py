"""What a result keeps for the questions that it answers later."""

import io
import pickle
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from fastevals.binding.binding import Binding
from fastevals.binding.inputs import Inputs
from fastevals.columns.column import Column
from fastevals.columns.keywords import Crossed, Serial
from fastevals.columns.matrix import Matrix
from fastevals.columns.slots import GATHERING_KEYWORDS
from fastevals.design.design import Design
from fastevals.evidence.base import Evidence
from fastevals.evidence.dataset import Dataset
from fastevals.runtime.memory import copied
from fastevals.runtime.pool import run
from fastevals.summaries.base import Items
from fastevals.summaries.rankings.summary import PlacedRanking, Ranking
from fastevals.summaries.rankings.tallied import TalliedRanking

_MANY_BYTES = 1 << 22

T = TypeVar("T")
Recipe = tuple[Callable[..., Any], tuple[Any, ...]]


class Snapshot(Generic[T]):
    """A value as it is now, though the engine reads the caller's arrays in place.

    It is held as a pickle, so it shares nothing with the caller, and whatever holds it pickles too.
    """

    def __init__(self, value: T) -> None:
        file, arrays = io.BytesIO(), list[pickle.PickleBuffer]()
        pickler = pickle.Pickler(file, protocol=5, buffer_callback=arrays.append)
        pickler.dispatch_table = _RECIPES
        pickler.dump(value)
        self._outline = file.getvalue()
        borrowed = [np.frombuffer(array.raw(), np.uint8) for array in arrays]
        self._arrays = run(copied, borrowed, in_parallel=sum(map(len, borrowed)) > _MANY_BYTES)

    def restored(self) -> T:
        """Its arrays are the snapshot's own, and are not copied again."""
        value: T = pickle.loads(self._outline, buffers=self._arrays)
        return value


def for_later(evidence: Evidence) -> Callable[[], Evidence]:
    """Only rows in memory need copying. A state never changes, and a pass notices any change."""
    return Snapshot(evidence).restored if isinstance(evidence, Dataset) else lambda: evidence


def _from_fields(instance: Any, **changes: Any) -> Recipe:
    """Without what it has cached."""
    values = {field.name: getattr(instance, field.name) for field in fields(instance)}
    kind: Callable[..., Any] = type(instance)
    return partial(kind, **values | changes), ()


def _matrix(matrix: Matrix) -> Recipe:
    names = {label: matrix.name_of(label) for label in matrix.labels}
    return _from_fields(matrix, name_of=names.get)


def _inputs(inputs: Inputs) -> Recipe:
    return partial(Inputs.of, classes=inputs.classes), inputs.columns


def _ranking(ranking: Ranking) -> Recipe:
    return Ranking, (Items(ranking.inputs, ranking.design), ranking.ordering)


def _dataset(dataset: Dataset) -> Recipe:
    """The binding has the columns, so a keyword need only say that it named some."""
    keywords: dict[str, Any] = dict(dataset._keywords)
    for keyword in {*GATHERING_KEYWORDS, *(slot.keyword for slot in dataset.binding.given)}:
        if isinstance(given := keywords.get(keyword), Serial | Crossed):
            keywords[keyword] = type(given)(*(field.name for field in fields(given)))
        elif given is not None:
            keywords[keyword] = keyword
    if keywords.get("labels") is not None:
        keywords["labels"] = list(keywords["labels"])
    return Dataset, (dataset.binding, keywords)


_RECIPES: dict[type, Callable[[Any], Recipe]] = {
    Binding: partial(_from_fields, source=None),
    Column: _from_fields,
    Dataset: _dataset,
    Design: _from_fields,
    Inputs: _inputs,
    Matrix: _matrix,
    PlacedRanking: _ranking,
    Ranking: _ranking,
    TalliedRanking: _from_fields,
}
