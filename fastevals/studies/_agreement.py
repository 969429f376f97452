"""How alike two models behave."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS
from fastevals.binding.inputs import (
    CLASSES,
    NO_CLASSES,
    NUMBERS,
    PROBABILITIES,
    SCORES,
    Inputs,
    Reads,
)
from fastevals.binding.problem import Problem
from fastevals.design.design import Design
from fastevals.evidence.base import Groups
from fastevals.evidence.frame import Frame
from fastevals.inference.estimation import estimate
from fastevals.inference.measures import Derived, Deriving, Measure
from fastevals.inference.options import Request
from fastevals.metrics._catalogue import NAMED
from fastevals.results.comparison import Agreement
from fastevals.results.context import Context
from fastevals.results.result import Refusal
from fastevals.studies._running import running
from fastevals.studies._snapshot import Snapshot
from fastevals.studies._tidy import EstimateRows
from fastevals.summaries.base import Items
from fastevals.summaries.counts.class_statistics import PerClass

_RESERVED = ("p_value", "p_adjusted", "verdict")


class _Overlap(PerClass):
    """Of the rows where either model makes a mistake, the share where both do (Jaccard)."""

    def labels(self, classes: object) -> list[None]:
        return [None]


_OVERLAP = replace(
    NAMED["precision"],
    statistic=_Overlap(
        lambda tp, fp, fn, tn: tp / (tp + fp + fn), lambda tp, fp, fn, tn: tp + fp + fn
    ),
    undefined="neither model makes this mistake",
)
_OVERLAPS = [("overlap", _OVERLAP)]
_CORRELATIONS = [
    (name, replace(NAMED[name], undefined="one model's values are constant"))
    for name in ("pearson", "spearman")
]
_MISTAKES = ("misclassifications", "false_positives", "false_negatives")
_NEEDS_ROWS = (
    "Agreement needs the rows themselves, and a state does not keep them. Compare the rows."
)
_NEEDS_SOURCE = "Agreement reads the data again, so ask for it before pickling the comparison."

Aspects = dict[str, Reads]
"""What a model does in each row, as far as its columns tell, and the inputs that tell it."""


class _Compared(NamedTuple):
    """The rows of a comparison in memory."""

    design: Design
    inputs: dict[tuple[str, Reads], Inputs]

    def derived(self, derived: Sequence[Derived]) -> list[Measure]:
        return [
            Measure.of_items(model, metric, Items(make(lambda *key: self.inputs[key]), self.design))
            for model, metric, make in derived
        ]


def agreement_of(
    problem: Problem,
    groups: Groups,
    pairs: list[tuple[str, str]],
    context: Context,
    level: float,
    threads: int | None,
) -> Callable[[], Agreement]:
    """The work, and any refusal, wait until it is asked for."""
    if not isinstance(groups, Frame) and not isinstance(groups, Deriving):
        return Refusal(_NEEDS_ROWS)
    try:
        problem.require_one_target("Agreement")
        aspects = {model: _aspects_of(problem, context.task, model) for model in problem.models}
        rows = _copied(groups, aspects) if isinstance(groups, Frame) else groups
    except InputError as error:
        return Refusal(str(error))
    return _Question(rows, groups.keys, aspects, pairs, context, level, threads)


def _copied(frame: Frame, aspects: dict[str, Aspects]) -> Snapshot[_Compared]:
    read = [(model, reads) for model in aspects for reads in aspects[model].values()]
    return Snapshot(_Compared(frame.design, {key: frame.inputs(*key) for key in read}))


@dataclass(frozen=True)
class _Question:
    """Its `rows` were copied, or else are read again in passes."""

    rows: Snapshot[_Compared] | Deriving
    keys: dict[str, pa.Array]
    aspects: dict[str, Aspects]
    pairs: list[tuple[str, str]]
    context: Context
    level: float
    threads: int | None

    def __call__(self) -> Agreement:
        source = self.rows.restored() if isinstance(self.rows, Snapshot) else self.rows
        derived, baselines = zip(*self._likenesses(), strict=True)
        with running(self.threads):
            measures = source.derived(derived)
            rows = EstimateRows(measures, estimate(measures, Request("analytic", self.level)))
            columns = rows.keys(baselines) | rows.columns(self.level)
        table = rows.table(self.keys, columns, _RESERVED)
        report = table, self.context, rows.uncertainty(), rows.replicates()
        if isinstance(source, _Compared):
            return Agreement(*report, behaviour=self._behaviour, mass=source.design.mass)
        return Agreement(*report, behaviour=None, mass=None)

    def _behaviour(self, model: str) -> dict[str, Array]:
        assert isinstance(self.rows, Snapshot)
        inputs, aspects = self.rows.restored().inputs, self.aspects[model]
        return {name: _values_of(name, inputs[model, reads]) for name, reads in aspects.items()}

    def _likenesses(self) -> Iterator[tuple[Derived, str]]:
        """For each aspect that a pair has: the overlap of mistakes, or correlations of numbers."""
        for model, baseline in self.pairs:
            for aspect in [name for name in self.aspects[model] if name in self.aspects[baseline]]:
                sides = [(side, self.aspects[side][aspect]) for side in (model, baseline)]
                for name, metric in _OVERLAPS if aspect in _MISTAKES else _CORRELATIONS:
                    # Spearman's correlation needs all the rows at once.
                    if metric.statistic.mergeable or isinstance(self.rows, Snapshot):
                        named = replace(metric, name=f"{name}_{aspect}")
                        yield Derived(model, named, partial(_side_by_side, aspect, sides)), baseline

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        is_copied = isinstance(self.rows, Snapshot)
        return (_Question, tuple(vars(self).values())) if is_copied else (Refusal, (_NEEDS_SOURCE,))


def _aspects_of(problem: Problem, task: str, model: str) -> Aspects:
    if task == "regression":
        return {"predictions": NUMBERS, "errors": NUMBERS}
    offers, aspects = problem.offers(model, task, asked=False), {}
    if PROBABILITIES in offers or (SCORES in offers and model in problem.probabilistic):
        aspects = {"predictions": PROBABILITIES, "errors": PROBABILITIES}
    elif SCORES in offers:  # such as logits, which have no distance from the truth
        aspects = {"predictions": SCORES}
        if CLASSES not in offers:  # and no default threshold
            return aspects
    has_positive = problem.classes_in(model, CLASSES).positive is not None
    return aspects | dict.fromkeys(_MISTAKES if has_positive else _MISTAKES[:1], CLASSES)


def _values_of(aspect: str, inputs: Inputs) -> Array:
    truth, prediction = inputs.truth, inputs.prediction
    if aspect == "predictions":
        return prediction
    if aspect == "errors":
        return np.asarray(np.subtract(prediction, truth, dtype=float))
    wrong = truth != prediction
    if aspect != "misclassifications":
        wrong &= (prediction if aspect == "false_positives" else truth) == inputs.classes.positive
    return np.asarray(wrong.view(np.uint8))


def _side_by_side(
    aspect: str, sides: list[tuple[str, Reads]], inputs_of: Callable[[str, Reads], Inputs]
) -> Inputs:
    columns = (_values_of(aspect, inputs_of(*side)) for side in sides)
    return Inputs.of(*columns, classes=HIT_OR_MISS if aspect in _MISTAKES else NO_CLASSES)
