"""How the predictions and the classes have moved, with or without targets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.classes import distinct, label_array
from fastevals.binding.ignored import MASK
from fastevals.binding.output_matrices import OUTPUT_KEYWORDS
from fastevals.columns.column import Column
from fastevals.columns.slots import MODEL_KEYWORDS, Slot
from fastevals.design.design import Design
from fastevals.evidence.dataset import Dataset
from fastevals.inference.shift import NumericShift, Sample, shares, stability_index
from fastevals.runtime.blocks import segment_of_each
from fastevals.studies.drift.changes import in_every_slot
from fastevals.studies.drift.timeline import RowTimeline, Timeline
from fastevals.summaries.label_totals import heeding

_MOST_SHARES = 1000


class Samples(NamedTuple):
    periods: Sample
    reference: Sample


class Distributions(ABC):
    """Of the columns in the occupied `slots`, which have so many `rows`, and in their references.

    `shared_slots` pairs each column of predictions with the reference's, wherever both have one.
    """

    shared_slots: list[tuple[Slot, Slot]]
    slots: Array
    rows: Array
    reference_of: Array
    has_reference: Array

    @abstractmethod
    def of_classes(self, slot: Slot, reference_slot: Slot) -> tuple[list[Any], Samples]:
        """The labels of either column, and both columns as codes into them."""

    @abstractmethod
    def of_numbers(self, slot: Slot, reference_slot: Slot) -> tuple[Array, Array]:
        """PSI and the Kolmogorov-Smirnov distance."""


def sorted_labels(labels: Iterable[Any]) -> list[Any]:
    """Numbers before text."""
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


class RowDistributions(Distributions):
    def __init__(self, timeline: RowTimeline, dataset: Dataset, with_targets: bool) -> None:
        outside = timeline.outside
        if not with_targets:
            dataset, outside = dataset.without_targets(), outside and outside.without_targets()
        layout = timeline.lay_out(dataset, outside)
        self.dataset, self.reference = dataset, outside or dataset
        self.shared_slots = list(shared_slots(self.dataset, self.reference))
        self._designs = layout.periods.design, layout.reference.design
        self.slots, self.rows = layout.slots, layout.periods.design.rows_per_group
        self.reference_of, self.has_reference = layout.reference_of, layout.has_reference

    def _columns(self, slot: Slot, reference_slot: Slot) -> list[Column]:
        return [self.dataset.binding.columns[slot], self.reference.binding.columns[reference_slot]]

    def _samples(self, columns: Iterable[Array], designs: Iterable[Design]) -> Samples:
        def sample(design: Design, column: Array) -> Sample:
            groups = segment_of_each(design.offsets)
            return Sample(groups, design.mass, _rows_with_weight(design), design.arranged(column))

        return Samples._make(map(sample, designs, columns))

    def of_classes(self, slot: Slot, reference_slot: Slot) -> tuple[list[Any], Samples]:
        columns = self._columns(slot, reference_slot)
        labels = sorted_labels({label for column in columns for label in distinct(column)})
        code_of = {label: code for code, label in enumerate(labels)}

        def codes(side: Column) -> Array:
            return side.encoded.recoded([code_of[label] for label in distinct(side)], len(labels))

        return labels, self._samples(map(codes, columns), self._designs)

    def of_numbers(self, slot: Slot, reference_slot: Slot) -> tuple[Array, Array]:
        sides = zip(self._designs, (self.dataset, self.reference), strict=True)
        designs = [_for_label(design, dataset, slot.label) for design, dataset in sides]
        numbers = (column.numbers for column in self._columns(slot, reference_slot))
        samples = self._samples(numbers, designs)
        mass, reference_mass = (design.group_totals(design.mass) for design in designs)
        shift = NumericShift(mass, reference_mass, self.reference_of)
        shift.add(*samples)
        return shift.stability_index(samples.periods.rows, samples.reference.rows), shift.distance


def _for_label(design: Design, dataset: Dataset, label: Any) -> Design:
    masked = dataset.binding.columns.get(MASK._replace(label=label))
    return design if masked is None else heeding(design, ~design.arranged(masked.values))


def _rows_with_weight(design: Design) -> Array:
    return design.rows_per_group if design.weight is None else design.rows_in(design.weight > 0)


class _Shift(NamedTuple):
    """One measure of shift, with a value for each occupied slot of its `distributions`."""

    model: str | None
    metric: str
    label: Any
    values: Array
    distributions: Distributions


def shift_columns(
    timeline: Timeline, distributions: Callable[[bool], Distributions], task: str, has_targets: bool
) -> tuple[Array, dict[str, Any]]:
    """Each row's slot, and the other columns. `distributions` is told whether rows need targets."""
    # Predictions count even where their targets have not arrived.
    if task == "ranking":
        raise InputError(
            "Shift is of one prediction a row, which queries do not have. For that of the scores "
            "themselves, leave out query and y_true."
        )
    shifts = list(_prediction_shifts(of_predictions := distributions(False), task))
    outside, predicted = timeline.outside, [slot for slot, _ in of_predictions.shared_slots]
    has_several_labels = any(
        s.keyword in OUTPUT_KEYWORDS and s.label is not None for s in predicted
    )
    has_targets = has_targets and (not outside or outside.problem.has_targets)
    if task == "classification" and has_targets and not has_several_labels:
        of_targets = distributions(True)
        labels, samples = of_targets.of_classes(Slot("y_true"), Slot("y_true"))
        shifts += _share_changes(None, "true_share_change", of_targets, labels, samples)
    values, sizes = [], []
    for shift in shifts:
        sides = shift.distributions
        compared = np.where(sides.has_reference, shift.values, np.nan)
        values.append(in_every_slot(timeline.size, sides.slots, compared, np.nan))
        sizes.append(in_every_slot(timeline.size, sides.slots, sides.rows, 0))
    slot, index = np.divmod(np.arange(timeline.size * len(shifts)), len(shifts))
    return slot, {
        "model": pa.array([shift.model for shift in shifts], pa.string()).take(index),
        "metric": pa.array([shift.metric for shift in shifts]).take(index),
        "label": label_array([shift.label for shift in shifts]).take(index),
        "value": np.column_stack(values).ravel(),
        "n": np.column_stack(sizes).ravel().astype(np.int64),
    }


def _prediction_shifts(sides: Distributions, task: str) -> Iterator[_Shift]:
    for slot, reference_slot in sides.shared_slots:
        keyword, model, label = slot
        if task == "classification" and keyword == "y_pred" and label is None:
            labels, samples = sides.of_classes(slot, reference_slot)
            psi = stability_index(*samples, sides.reference_of, len(labels))
            yield _Shift(model, "psi", None, psi, sides)
            yield from _share_changes(model, "predicted_share_change", sides, labels, samples)
        else:
            psi, ks = sides.of_numbers(slot, reference_slot)
            label = label if label is None or type(label) in (int, bool) else str(label)
            yield _Shift(model, "psi", label, psi, sides)
            yield _Shift(model, "ks", label, ks, sides)


def shared_slots(dataset: Dataset, reference: Dataset) -> Iterator[tuple[Slot, Slot]]:
    for model in dataset.problem.models:
        counterpart = dataset.problem.counterpart(model, reference.problem)
        for slot in dataset.binding.slots:
            facing = slot._replace(name=counterpart)
            is_its_column = slot.keyword in MODEL_KEYWORDS and slot.name == model
            if is_its_column and facing in reference.binding.columns:
                yield slot, facing


def _share_changes(
    model: str | None, metric: str, sides: Distributions, labels: list[Any], samples: Samples
) -> Iterator[_Shift]:
    if len(labels) <= _MOST_SHARES:
        reference_shares = shares(samples.reference, len(labels))[sides.reference_of]
        changes = shares(samples.periods, len(labels)) - reference_shares
        for label, change in zip(labels, changes.T, strict=True):
            yield _Shift(model, metric, label, change, sides)
