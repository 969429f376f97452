"""How alike two models behave."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import HIT_OR_MISS
from fastevals.binding.inputs import CLASSES, NUMBERS, PROBABILITIES, SCORES, Inputs, Reads
from fastevals.design.design import Design
from fastevals.evidence.base import Evidence, Groups
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.frame import Frame
from fastevals.inference.estimation import estimate
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.metrics._catalogue import NAMED
from fastevals.metrics._metric import Definition
from fastevals.results.comparison import Agreement
from fastevals.results.context import Context
from fastevals.results.result import Refusal
from fastevals.studies._running import running
from fastevals.studies._snapshot import Snapshot
from fastevals.studies._tidy import EstimateRows, with_keys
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


class _Compared(NamedTuple):
    """The rows of a comparison. `inputs` are by model."""

    design: Design
    keys: dict[str, pa.Array]
    inputs: dict[str, dict[Reads, Inputs]]


def agreement_of(
    evidence: Evidence,
    groups: Groups,
    pairs: list[tuple[str, str]],
    context: Context,
    level: float,
    threads: int | None,
) -> Callable[[], Agreement]:
    """The work, and any refusal, wait until it is asked for."""
    if not isinstance(evidence, Dataset) or not isinstance(groups, Frame):
        return Refusal("Agreement needs the rows themselves, and a state does not keep them.")
    try:
        evidence.problem.require_one_target("Agreement")
        inputs = {
            model: {
                reads: groups.inputs(model, reads)
                for reads in _readings(evidence, context.task, model)
            }
            for model in evidence.problem.models
        }
        rows = Snapshot(_Compared(groups.design, groups.keys, inputs))
    except InputError as error:
        return Refusal(str(error))
    return partial(_agreement, rows, pairs, context, level, threads)


def _readings(dataset: Dataset, task: str, model: str) -> list[Reads]:
    """The inputs that tell what a model does in each row."""
    if task == "regression":
        return [NUMBERS]
    models, problem = dataset.models, dataset.problem
    if model not in models.scores and (
        model not in models.class_columns or problem.classes.positive is None
    ):
        return [CLASSES]
    if models.gives_probabilities(model):
        return [PROBABILITIES, CLASSES]
    # Such as logits, which have neither a distance from the truth nor a default threshold.
    has_classes = model in models.predicted or problem.threshold is not None
    return [SCORES, CLASSES] if has_classes else [SCORES]


def _agreement(
    snapshot: Snapshot[_Compared],
    pairs: list[tuple[str, str]],
    context: Context,
    level: float,
    threads: int | None,
) -> Agreement:
    design, keys, _ = snapshot.restored()
    behaviour = partial(_behaviour, snapshot)
    with running(threads):
        measures, baselines = [], []
        for model, baseline in pairs:
            for metric, inputs in _likenesses(behaviour(model), behaviour(baseline)):
                measures.append(Measure.of_items(model, metric, Items(inputs, design)))
                baselines.append(baseline)
        rows = EstimateRows(measures, estimate(measures, Request("analytic", level)))
        columns = rows.keys(baselines) | rows.columns(level)
        table = with_keys(keys, rows.index(0).ravel(), columns, _RESERVED)
        uncertainty, replicates = rows.uncertainty(), rows.replicates()
        return Agreement(table, context, uncertainty, replicates, behaviour, design.mass)


def _behaviour(snapshot: Snapshot[_Compared], model: str) -> dict[str, Array]:
    """What a model does in each row, as far as its columns tell, by aspect."""
    aspects = {}
    for reads, inputs in snapshot.restored().inputs[model].items():
        if reads == CLASSES:
            aspects["misclassifications"] = wrong = inputs.truth != inputs.prediction
            if (positive := inputs.classes.positive) is not None:
                aspects["false_positives"] = wrong & (inputs.prediction == positive)
                aspects["false_negatives"] = wrong & (inputs.truth == positive)
        else:
            aspects["predictions"] = inputs.prediction
        if reads in (NUMBERS, PROBABILITIES):
            aspects["errors"] = np.subtract(inputs.prediction, inputs.truth, dtype=float)
    return aspects


def _likenesses(
    model: dict[str, Array], baseline: dict[str, Array]
) -> Iterator[tuple[Definition, Inputs]]:
    """For each aspect that both have: the overlap of mistakes, or the correlations of numbers."""
    for aspect in [aspect for aspect in model if aspect in baseline]:
        x, y = model[aspect], baseline[aspect]
        if x.dtype == bool:
            mistakes = Inputs.of(x.view(np.uint8), y.view(np.uint8), classes=HIT_OR_MISS)
            yield replace(_OVERLAP, name=f"overlap_{aspect}"), mistakes
        else:
            for name in ("pearson", "spearman"):
                metric = replace(NAMED[name], undefined="a model's are constant")
                yield replace(metric, name=f"{name}_{aspect}"), Inputs.of(x, y)
