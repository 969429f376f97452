"""Settling the problem: the task, the classes, and which inputs each model can give.

That follows from the options and a few facts about the values, which rows and states both supply.
"""

import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from numbers import Integral, Real
from typing import Any, Literal

from fastevals._errors import (
    ACCUMULATE_AGAIN,
    InputError,
    listing,
    require_between,
    require_choice,
    suggestion,
)
from fastevals._lazy import lazy
from fastevals.binding import codings, inputs
from fastevals.binding.classes import Classes, classes_of, ignored_values
from fastevals.binding.facts import Facts
from fastevals.binding.inputs import Input, Reads
from fastevals.binding.shape import shape_of
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import MATRIX_KEYWORDS, TARGETS, Slot, of_each_class, of_each_model

_MOST_UNASKED_CLASSES = 1000

Threshold = float | dict[str, float]
"""One for all the models, or each one's own."""


class Problem:
    """`partial` facts are of one batch of many, so nothing follows from values that they lack."""

    held_by: Literal["call", "Predictions", "state"] = "call"  # whatever was given the keywords

    def __init__(
        self, slots: Iterable[Slot], keywords: Columns, facts: Facts, partial: bool = False
    ) -> None:
        self._facts, self._partial, slots = facts, partial, of_each_model(slots, facts.models)
        if facts.class_axis:
            slots = of_each_class(slots, keywords.get("labels") or range(facts.class_axis))
        self._slots, self.keywords = slots, keywords
        self.outputs, self.in_order_of_names = facts.outputs, facts.in_order_of_names
        self.shape = shape = shape_of(keywords, bool(self.outputs))
        given = dict.fromkeys(slot[:2] for slot in slots)
        self.predicted = [model for keyword, model in given if keyword == "y_pred"]
        self.scored = [model for keyword, model in given if keyword == "y_score"]
        self.probabilistic = [model for keyword, model in given if keyword in MATRIX_KEYWORDS]
        self.of_logits = [model for keyword, model in given if keyword == "y_logits"]
        self.outcomes = [model for keyword, model in given if keyword == "outcome"]
        of_predictions = [*self.predicted, *self.scored, *self.probabilistic]
        self.models = list(dict.fromkeys([*of_predictions, *self.outcomes]))
        self.has_targets = bool(shape.task) or TARGETS[:2] in given
        self.direction, self.noun = keywords.get("direction"), shape.key(keywords) or "row"
        self._task, self.has_proxy = keywords.get("task"), keywords.get("proxy") is not None
        self._positive, self._labels = keywords.get("positive"), keywords.get("labels")
        self._labels = None if shape.classes else self._labels  # there they name the columns
        self.threshold = checked_threshold(keywords.get("threshold"))
        self.ignored = ignored_values(keywords.get("ignore"))
        self._check_options()

    @lazy
    def slots(self) -> list[Slot]:
        """That of each column, with each model and label spelled out."""
        tables = self.shape.takes_tables
        return [
            slot._replace(label=label)
            for slot in self._slots
            for label in (
                self.outputs if slot.keyword in tables and slot.label is None else [slot.label]
            )
        ]

    def of_models(self, models: Collection[str]) -> "Problem":
        """With the same rows and classes, and without the other models."""
        problem = copy(self)
        for kind in ("models", "predicted", "scored", "probabilistic", "of_logits", "outcomes"):
            setattr(problem, kind, [model for model in getattr(self, kind) if model in models])
        return problem

    @property
    def has_one_target(self) -> bool:
        return not self.shape.name

    def refusal(self, message: str) -> InputError:
        """For a message that advises other keywords, which the verb itself may not take."""
        how = {"Predictions": " That takes a new Predictions.", "state": ACCUMULATE_AGAIN}
        return InputError(message + how.get(self.held_by, ""))

    def require_no_proxy(self, verb: str) -> None:
        if self.has_proxy:
            raise self.refusal(
                f"{verb} needs the true value of every row, and a proxy corrects only metrics. "
                'Leave proxy out, and pass missing="drop" to use the rows that have true values.'
            )

    def require_one_target(self, verb: str) -> None:
        self.require_no_proxy(verb)
        if not self.has_one_target:
            raise InputError(
                f"{verb} needs one target and one prediction a row, which {self.shape.name} "
                f"do not have. {self.shape.other_verbs}"
            )

    def _check_options(self) -> None:
        for keyword in self.shape.excluded:
            if self.keywords.get(keyword) is not None:
                raise InputError(
                    f"{self.shape.chosen_by} does not go with {keyword}. Leave one out."
                    f"{self.shape.other_keywords}"
                )
        if both := set(self.scored) & set(self.probabilistic):
            raise InputError(
                f"The model {both.pop()!r} has both y_score and y_proba. Give each its own name."
            )
        if len(set(self.probabilistic)) < len(self.probabilistic):
            raise InputError("A model has both y_proba and y_logits. Give each its own name.")
        if self.direction is not None:
            require_choice("direction", self.direction, ("higher", "lower"))
        if self._task is not None:
            require_choice("task", self._task, ("classification", "regression"))
        if self._task == "regression" and self._class_options:
            raise InputError(
                f'task="regression" does not go with {self._class_options[0]}. Leave one out.'
            )
        if self.threshold is not None and not self.scored and not self.probabilistic:
            raise InputError("threshold applies to scores. Pass them as y_score, not y_pred.")
        # Until it has rows, a long table has no models.
        if isinstance(self.threshold, dict) and not (self._partial and self.noun != "row"):
            of_scores = [*self.scored, *self.probabilistic]
            require_each_model(self.threshold, [m for m in of_scores if m not in self.predicted])

    @property
    def _class_options(self) -> list[str]:
        options = {
            "y_score": self.scored or None,
            "y_proba": self.probabilistic or None,
            "positive": self._positive,
            "labels": self._labels,
        }
        return [option for option, value in options.items() if value is not None]

    @property
    def _float_predictions(self) -> list[Slot]:
        slots = [Slot("y_pred", model) for model in self.predicted]
        return list(filter(self._facts.holds_floats, slots))

    def task_without_targets(self) -> str:
        numeric = self._float_predictions and not self._class_options
        return self.shape.task or self._task or ("regression" if numeric else "classification")

    def task(self, implied: str | None) -> str:
        """The task as given, or as the named metrics imply it, or by the columns' types."""
        if self.shape.task or self._task or self._class_options:
            return self.shape.task or self._task or "classification"
        if implied:
            return implied
        if self._partial:
            return self.task_without_targets()
        if floats := self._float_predictions:
            if self._facts.has_binary_targets():
                raise self.refusal(
                    f"{self._facts.name(floats[0])} holds floats, but the targets are only 0 and "
                    "1. Pass probabilities or scores as y_score; otherwise say "
                    'task="classification" or task="regression".'
                )
            return "regression"
        for slot, labels in self._facts.labels().items():
            if len(labels) > _MOST_UNASKED_CLASSES and not isinstance(labels[0], str):
                raise self.refusal(
                    f"{self._facts.name(slot)} has {len(labels):,} distinct numbers, which are "
                    'unlikely to be classes. Say task="regression" or task="classification".'
                )
        for slot, labels in self._predicted_labels().items():
            targets, pairs_of = (
                self._facts.labels()[TARGETS],
                functools.partial(self._facts.pairs, slot),
            )
            if codings.are_quantities(targets, labels, pairs_of):
                raise self.refusal(
                    f"{self._facts.name(slot)} holds whole numbers that look like quantities, "
                    'not classes. Say task="regression" or task="classification".'
                )
        return "classification"

    def _predicted_labels(self) -> dict[Slot, Sequence[Any]]:
        return {slot: labels for slot, labels in self._facts.labels().items() if slot != TARGETS}

    @lazy
    def classes(self) -> Classes:
        if self.shape.classes:
            return self.shape.classes
        expected = [slot.label for slot in self._slots if slot.keyword in MATRIX_KEYWORDS]
        if self._partial and self._positive is not None and self._labels is None:
            expected.append(self._positive)
        order = () if self._partial else self._facts.order()
        seen = [(self._facts.name(slot), values) for slot, values in self._facts.labels().items()]
        classes = classes_of(seen, self._labels, self._positive, expected, self.ignored, order)
        are_listed = classes.declared or len(set(expected)) == len(classes)
        if not self._partial and not are_listed:
            self._require_same_classes(classes)
        return classes

    def _require_same_classes(self, classes: Classes) -> None:
        """Of classes that the user has not listed, as `labels` or as columns of probabilities."""
        self._require_no_padding()
        codings.require_one_spelling(classes.labels)
        for slot, labels in self._predicted_labels().items():
            targets, predicted = set(self._facts.labels()[TARGETS]), set(labels) - classes.ignored
            sides = targets, predicted, functools.partial(self._facts.pairs, slot)
            codings.require_one_coding(self._facts.name(slot), *sides)
            codings.require_no_unpredicted_padding(self._facts.name(TARGETS), *sides)

    def _require_no_padding(self) -> None:
        if self._labels is None:
            codings.require_no_padding(self._facts.name(TARGETS), self._facts.labels()[TARGETS])

    def require_positive(self) -> int:
        if self.classes.positive is None:
            self._require_no_padding()  # the likelier cause, even in one batch of many
            raise self.refusal(
                f"Scores need to know the positive class. Pass positive=, one of "
                f"{listing(self.classes.labels)}."
            )
        return self.classes.positive

    def offers(self, model: str, task: str, asked: bool) -> list[Reads]:
        """What a model can be measured on, its column as it is first.

        For metrics that were `asked` for, that includes what its values may yet rule out.
        """
        if self.shape.task:
            return self._offers_of_shape
        if task == "regression":
            return [inputs.NUMBERS, *self._offers_of_shape]
        offers = [inputs.CLASSES] if model in self.predicted or self.threshold is not None else []
        if model in self.scored:
            offers.append(inputs.SCORES)
            if asked or self._facts.holds_probabilities(Slot("y_score", model)):
                offers.append(inputs.PROBABILITIES)
            if asked:
                offers.append(inputs.CLASSES)
        if model in self.probabilistic:
            offers += [inputs.CLASS_PROBABILITIES, inputs.CLASSES]
            if model in self.of_logits:
                offers.append(inputs.LOGITS)
            if self.classes.positive is not None:
                offers.append(inputs.SCORES)
                if len(self.classes) == 2:
                    offers.append(inputs.PROBABILITIES)
        return offers + self._offers_of_shape

    @property
    def offers_classes_and_scores(self) -> bool:
        has_classes = bool(self.predicted) or self.threshold is not None
        return has_classes and bool(self.scored or self.probabilistic)

    @lazy
    def _offers_of_shape(self) -> list[Reads]:
        return self.shape.offers(self._facts, self.models)

    def is_thresholded(self, model: str) -> bool:
        """Whether the model's predicted classes come from its scores."""
        return model not in self.predicted and (model in self.scored or self.threshold is not None)

    def threshold_for(self, model: str) -> float:
        if self.threshold is not None:
            return threshold_of(self.threshold, model)
        if not self._facts.holds_probabilities(slot := Slot("y_score", model)):
            raise self.refusal(
                f"{self._facts.name(slot)} lies outside [0, 1], so there is no default threshold "
                "to turn it into classes. Give one with threshold=."
            )
        return 0.5

    def threshold_in(self, model: str, reads: Reads) -> float | None:
        """None unless these inputs are classes that come from the model's scores."""
        thresholded = Input.PREDICTED_CLASS in reads and self.is_thresholded(model)
        return self.threshold_for(model) if thresholded else None

    def reads_scores(self, model: str, reads: Reads) -> bool:
        """Whether these inputs set the positive class against the rest."""
        thresholded = Input.PREDICTED_CLASS in reads and self.is_thresholded(model)
        return thresholded or Input.IS_POSITIVE in reads

    def classes_in(self, model: str, reads: Reads) -> Classes:
        """The classes that these inputs of a model speak of."""
        if self.reads_scores(model, reads):
            self.require_positive()
            return self.classes.against_rest()
        return self.classes if Input.TRUE_CLASS in reads else inputs.NO_CLASSES

    def settled_options(self, task: str) -> Columns:
        """The keywords with which any batch of these rows has this task and these classes."""
        if self.shape.task:
            return {}
        if task == "regression":
            return {"task": "regression"}
        labels: Columns = {} if self.shape.classes else {"labels": list(self.classes.labels)}
        return labels | {"task": "classification"}

    def counterpart(self, model: str, reference: "Problem") -> str:
        """The reference's model of the same name or, where each has only one, that one."""
        if model in reference.models:
            return model
        if len(self.models) == len(reference.models) == 1:
            return reference.models[0]
        raise InputError(
            f"The reference has no model {model!r}, only {listing(reference.models)}. "
            "Name them alike."
        )


def checked_threshold(threshold: Any) -> Threshold | None:
    """As plain numbers. A whole one stays whole, since a float could round it."""
    if is_by_model(threshold):
        return {str(model): one_threshold(number) for model, number in threshold.items()}
    return None if threshold is None else one_threshold(threshold)


def is_by_model(threshold: Any) -> bool:
    """Whether it is a dict, or a Series that has names for its index."""
    if isinstance(threshold, Mapping):
        return True
    return hasattr(threshold, "keys") and all(isinstance(k, str) for k in threshold.keys())  # noqa: SIM118


def one_threshold(threshold: Any) -> float:
    if not isinstance(threshold, Real) or threshold not in (math.inf, -math.inf):
        require_between("threshold", threshold, -math.inf, math.inf)
    return int(threshold) if isinstance(threshold, Integral) else float(threshold)


def threshold_of(threshold: Threshold, model: str) -> float:
    if not isinstance(threshold, dict):
        return threshold
    if model not in threshold:
        raise InputError(f"threshold has none for {model!r}. Give each model of scores its own.")
    return threshold[model]


def require_each_model(thresholds: dict[str, float], models: Sequence[str]) -> None:
    for name in thresholds:
        if name not in models:
            raise InputError(
                f"threshold names {name!r}, which is no model of scores."
                f"{suggestion(name, models)} Those are {listing(models)}."
            )
    for model in models:
        threshold_of(thresholds, model)
