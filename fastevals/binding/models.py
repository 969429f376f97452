"""The models' columns, and the inputs that they give."""

from contextlib import suppress
from functools import partial

import numpy as np

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.binding import Binding
from fastevals.binding.classes import Classes, distinct
from fastevals.binding.inputs import (
    CLASSES,
    LABELLED,
    NUMBERS,
    PROBABILITIES,
    Input,
    Inputs,
    Reads,
    at_or_above,
    inputs_of_numbers,
)
from fastevals.binding.probabilities import (
    Probabilities,
    ProbabilityInputs,
    as_probabilities,
    checked_logits,
    checked_probabilities,
    in_order_of,
)
from fastevals.binding.problem import Problem
from fastevals.columns.column import Column
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import MATRIX_KEYWORDS, Slot, columns_under
from fastevals.kernels.classes.confusion import Crossed


class Models:
    """`partial` rows are one batch of many."""

    def __init__(self, binding: Binding, keywords: Columns, partial: bool = False) -> None:
        self.facts = binding.shape.facts(binding.bound, keywords.get("labels"))
        if binding.gathered:
            self.facts.in_order_of_names = binding.gathered.gathering.models_by_name
        if keywords.get("proxy") is not None and keywords.get("y_true") is not None:
            (self.facts.other_targets,) = columns_under(binding.columns_by_row, "proxy")
        self.problem = Problem(binding.slots, keywords, self.facts, partial)
        self.predicted, self.scores = binding.under("y_pred"), binding.under("y_score")
        self.binding, self._partial = binding, partial

    @lazy
    def probabilities(self) -> dict[str, Probabilities]:
        return {model: self._checked(model) for model in self.problem.probabilistic}

    def _checked(self, model: str) -> Probabilities:
        keyword = "y_logits" if model in self.problem.of_logits else "y_proba"
        name = f"{keyword} {model!r}" if len(self.problem.models) > 1 else keyword
        columns = {s.label: c for s, c in self.facts.columns.items() if s[:2] == (keyword, model)}
        given = columns or self.facts.bound[Slot(keyword, model)]
        checked = checked_logits if keyword == "y_logits" else checked_probabilities
        return checked(in_order_of(self.problem.classes, given, name), self._true_codes, name)

    def require_present(self) -> None:
        checked: dict[str, Probabilities] = {}
        with suppress(InputError):  # a missing value is reported first
            checked = self.probabilities
        for slot, bound in self.binding.bound.items():
            if slot.keyword not in MATRIX_KEYWORDS or slot.name not in checked:
                bound.require_present()

    @lazy
    def _of_positive(self) -> dict[str, Column]:
        """The positive class's scores, among those of all the classes."""
        return {
            model: probabilities.scores_of(self.problem.require_positive())
            for model, probabilities in self.probabilities.items()
        }

    @lazy
    def _of_proxy(self) -> "Models":
        assert self.binding.of_proxy
        return Models(self.binding.of_proxy, self.problem.keywords, self._partial)

    def inputs(self, model: str, reads: Reads) -> Inputs:
        """Whatever can be checked without a pass over the rows is checked now."""
        if reads[-1] is Input.PROXY:
            return self._of_proxy.inputs(model, reads[:-1])
        if reads == LABELLED:
            from fastevals.binding.proxies import labelled

            return Inputs.of(labelled(self.binding, model))
        if not isinstance(reads[0], Input):
            from fastevals.binding.sums import summands

            return summands(self.binding, model, reads[0])
        threshold = partial(self.problem.threshold_in, model, reads)
        if of_shape := self.binding.shape.inputs(self.facts, model, reads, threshold):
            return of_shape
        if reads == NUMBERS:
            return inputs_of_numbers(self.facts.truth, self.predicted[model])
        classes = self._classes_of_rows
        if self.problem.reads_scores(model, reads):
            return self._against_rest(model, reads)
        if reads == CLASSES and (predicted := self.predicted.get(model)) is not None:
            crossed = self._crossed_codes(model)
            return Inputs(
                lambda: (self._true_codes, classes.codes_of(predicted)), classes, crossed=crossed
            )
        probabilities = self.probabilities[model]
        if reads == CLASSES:
            return Inputs(lambda: (self._true_codes, probabilities.compared.likeliest), classes)
        return ProbabilityInputs.of_all_rows(probabilities, classes)

    def _against_rest(self, model: str, reads: Reads) -> Inputs:
        """Whether each row is positive, beside its score or what a threshold makes of that."""
        scores = given = self.scores[model] if model in self.scores else self._of_positive[model]
        scores.require_present()
        if model in self.scores and scores.entry is not None:
            self._require_positive_second(scores)
        threshold = self.problem.threshold_in(model, reads)
        if reads == PROBABILITIES:
            if model in self.problem.of_logits and not scores.holds_probabilities:  # but margins
                scores = self.probabilities[model].matrix.column(self.problem.require_positive())
            else:
                scores = as_probabilities(scores)
        classes = self.problem.classes_in(model, reads)
        if threshold is None:
            return Inputs(lambda: (self._is_positive, scores.numbers), classes, given.extent)
        return Inputs(lambda: (self._is_positive, at_or_above(scores.numbers, threshold)), classes)

    def _require_positive_second(self, scores: Column) -> None:
        classes = self.problem.classes
        if len(classes) == 2 and classes.positive == 0:
            raise InputError(
                f"{scores.name} holds vectors, whose second entry is read, but the positive class "
                f"{classes.labels[0]!r} is the first. Pass them as y_proba, with labels in the "
                "order of the entries."
            )

    def _crossed_codes(self, model: str) -> Crossed | None:
        if (crossed := self.facts.crossed.get(Slot("y_pred", model))) is None:
            return None
        code_of = self.problem.classes.index
        true, predicted = (
            np.array([code_of[label] for label in labels.tolist()])
            for labels in (crossed.true, crossed.predicted)
        )
        return crossed._replace(true=true, predicted=predicted)

    @lazy
    def _classes_of_rows(self) -> Classes:
        """The classes, once no row is found to have another."""
        if self.problem.classes.declared:
            self.facts.require_among(self.problem.classes)
        return self.problem.classes

    @lazy
    def _true_codes(self) -> Array:
        return self._classes_of_rows.codes_of(self.facts.truth)

    @lazy
    def _is_positive(self) -> Array:
        positive = self.problem.classes.labels[self.problem.require_positive()]
        truth = self.facts.truth
        return truth.encoded.recoded([label == positive for label in distinct(truth)], 2)
