"""Settling the problem: the task, the classes, and which inputs each model can give.

That follows from the options and a few facts about the values, which rows and states both supply.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from fastevals._errors import InputError, listing, require_between, require_choice
from fastevals._lazy import lazy
from fastevals.binding import codings, inputs
from fastevals.binding.classes import Classes, classes_of
from fastevals.binding.ignored import ignored_values
from fastevals.binding.inputs import Input, Reads
from fastevals.columns.keywords import Columns
from fastevals.columns.slots import MATRIX_KEYWORDS, MODEL_KEYWORDS, Slot

_MOST_UNASKED_CLASSES = 1000
_TARGETS = Slot("y_true")


class Facts(Protocol):
    """What is known of the values of the targets and the models' columns."""

    def name(self, slot: Slot) -> str:
        """What messages call the column."""

    def holds_floats(self, slot: Slot) -> bool: ...

    def holds_probabilities(self, slot: Slot) -> bool: ...

    def has_binary_targets(self) -> bool:
        """Whether the targets are all 0 or 1."""

    def passes_or_fails(self, model: str) -> bool:
        """Whether the model's outcomes are all 0 or 1, before any are averaged."""

    def holds_shares(self, model: str) -> bool:
        """Whether the model's outcomes all lie between 0 and 1."""

    def is_averaged(self, model: str) -> bool:
        """Whether any of the model's outcomes of 0 or 1 are several samples of one item."""

    def distinct_numbers(self) -> Mapping[Slot, int]:
        """How many values there are in each numeric column of true or predicted classes."""

    def labels(self) -> Mapping[Slot, Sequence[Any]]:
        """The distinct values of the targets, and then of each column of predicted classes."""

    def pairs(self, slot: Slot) -> codings.Pairs:
        """The targets beside a column of predicted classes, in all the rows or an even sample."""

    def order(self) -> Sequence[Any]:
        """The targets' categories, if they are ordered."""


class Problem:
    """`partial` facts are of one batch of many, so nothing follows from values that they lack."""

    def __init__(
        self, slots: Iterable[Slot], keywords: Columns, facts: Facts, partial: bool = False
    ) -> None:
        self._facts, self._partial, slots = facts, partial, list(slots)

        def models_of(*kinds: str) -> list[str]:
            return list(dict.fromkeys(slot.name for slot in slots if slot.keyword in kinds))

        self.predicted, self.scored = models_of("y_pred"), models_of("y_score")
        self.probabilistic, self.of_logits = models_of(*MATRIX_KEYWORDS), models_of("y_logits")
        self._of_classes = [slot for slot in slots if slot.keyword in MATRIX_KEYWORDS]
        self.outcomes, self.ranks_queries = models_of("outcome"), keywords.get("query") is not None
        of_predictions = [*self.predicted, *self.scored, *self.probabilistic]
        self.models = list(dict.fromkeys([*of_predictions, *self.outcomes]))
        targets = [slot.label for slot in slots if slot.keyword == "y_true"]
        self.outputs = [label for label in targets if label is not None]
        self.has_targets = bool(targets or self.outcomes or self.ranks_queries)
        self.direction = keywords.get("direction")
        gathering = (each for each in ("query", "item") if keywords.get(each) is not None)
        self.noun = next(gathering, "row")
        self._task = keywords.get("task")
        self._positive, self._labels = keywords.get("positive"), keywords.get("labels")
        self._labels = None if self.outputs else self._labels  # there they name the columns
        self.threshold = keywords.get("threshold")
        self.ignored = ignored_values(keywords.get("ignore"))
        self._check_shape(keywords)
        self._check_options()

    def _check_shape(self, keywords: Mapping[str, Any]) -> None:
        of_classes = ("task", "positive", "labels", "threshold")
        shape = ""
        excluded: tuple[str, ...] = ()
        if self.outcomes:
            shape, excluded = "outcome", ("y_true", *MODEL_KEYWORDS[:-1], *of_classes, "ignore")
        elif self.ranks_queries:
            shape, excluded = "query", of_classes
        elif self.outputs:
            shape, excluded = "y_true with several labels", (*MATRIX_KEYWORDS, "positive")
        for keyword in excluded:
            if keywords.get(keyword) is not None:
                instead = " Each label's probabilities go in y_score." * bool(self.outputs)
                raise InputError(f"{shape} does not go with {keyword}. Leave one out.{instead}")

    @property
    def shape(self) -> str | None:
        """What a message calls the data, unless each row has one target."""
        if self.outcomes or self.ranks_queries:
            return "outcomes" if self.outcomes else "queries"
        return "several labels or outputs" if self.outputs else None

    def require_one_target(self, verb: str) -> None:
        if self.shape:
            instead = "Pass one label's columns." if self.outputs else "Use evaluate or compare."
            raise InputError(
                f"{verb} needs one target and one prediction a row, which {self.shape} do not "
                f"have. {instead}"
            )

    def _check_options(self) -> None:
        if both := set(self.scored) & set(self.probabilistic):
            raise InputError(
                f"The model {both.pop()!r} has both y_score and y_proba. Name them apart in dicts."
            )
        if self.of_logits and len({slot[:2] for slot in self._of_classes}) > len(
            self.probabilistic
        ):
            raise InputError("A model has both y_proba and y_logits. Name them apart in dicts.")
        if self.direction is not None:
            require_choice("direction", self.direction, ("higher", "lower"))
        if self._task is not None:
            require_choice("task", self._task, ("classification", "regression"))
        if self._task == "regression" and self._class_options:
            raise InputError(
                f'task="regression" does not go with {self._class_options[0]}. Leave one out.'
            )
        if self.threshold is not None:
            require_threshold(self.threshold)
            if not self.scored and not self.probabilistic:
                raise InputError("threshold applies to scores. Pass them as y_score, not y_pred.")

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

    @property
    def _task_of_shape(self) -> str | None:
        return "outcome" if self.outcomes else "ranking" if self.ranks_queries else None

    def task_without_targets(self) -> str:
        numeric = self._float_predictions and not self._class_options
        return self._task_of_shape or self._task or ("regression" if numeric else "classification")

    def task(self, implied: str | None) -> str:
        """The task as given, or as the named metrics imply it, or by the columns' types."""
        if self._task_of_shape or self._task or self._class_options:
            return self._task_of_shape or self._task or "classification"
        if implied:
            return implied
        if self._partial:
            return self.task_without_targets()
        if floats := self._float_predictions:
            if self._facts.has_binary_targets():
                raise InputError(
                    f"{self._facts.name(floats[0])} holds floats, but the targets are only 0 and "
                    "1. Pass probabilities or scores as y_score; otherwise say "
                    'task="classification" or task="regression".'
                )
            return "regression"
        for slot, distinct in self._facts.distinct_numbers().items():
            if distinct > _MOST_UNASKED_CLASSES:
                raise InputError(
                    f"{self._facts.name(slot)} has {distinct:,} distinct numbers, which are "
                    'unlikely to be classes. Say task="regression" or task="classification".'
                )
        if quantities := list(filter(self._holds_quantities, self._predictions)):
            raise InputError(
                f"{self._facts.name(quantities[0])} holds whole numbers that look like quantities, "
                'not classes. Say task="regression" or task="classification".'
            )
        return "classification"

    @property
    def _predictions(self) -> list[Slot]:
        """The columns of predicted classes."""
        return [slot for slot in self._facts.labels() if slot != _TARGETS]

    def _holds_quantities(self, slot: Slot) -> bool:
        labels = self._facts.labels()
        return codings.are_quantities(
            labels[_TARGETS], labels[slot], lambda: self._facts.pairs(slot)
        )

    @lazy
    def classes(self) -> Classes:
        expected = [slot.label for slot in self._of_classes]
        if self._partial and self._positive is not None and self._labels is None:
            expected.append(self._positive)
        order = () if self._partial else self._facts.order()
        seen = [(self._facts.name(slot), values) for slot, values in self._facts.labels().items()]
        ignored = () if self.outputs else self.ignored
        classes = classes_of(seen, self._labels, self._positive, expected, ignored, order)
        are_listed = classes.declared or self.outputs or len(set(expected)) == len(classes)
        if not self._partial and not are_listed:
            self._require_same_classes(classes)
        return classes

    def _require_same_classes(self, classes: Classes) -> None:
        """Of classes that the user has not listed, as `labels` or as columns of probabilities."""
        self._require_no_padding()
        codings.require_one_spelling(classes.labels)
        for slot in self._predictions:
            self._require_one_coding(slot, classes)

    def _require_no_padding(self) -> None:
        if self._labels is None:
            codings.require_no_padding(self._facts.name(_TARGETS), self._facts.labels()[_TARGETS])

    def _require_one_coding(self, slot: Slot, classes: Classes) -> None:
        name, labels = self._facts.name(slot), self._facts.labels()
        targets, predicted = set(labels[_TARGETS]), set(labels[slot]) - classes.ignored
        sides = targets, predicted, lambda: self._facts.pairs(slot)
        codings.require_one_coding(name, *sides)
        codings.require_no_unpredicted_padding(self._facts.name(_TARGETS), *sides)

    def require_positive(self) -> int:
        if self.classes.positive is None:
            self._require_no_padding()  # the likelier cause, even in one batch of many
            raise InputError(
                f"Scores need to know the positive class. Pass positive=, one of "
                f"{listing(self.classes.labels)}."
            )
        return self.classes.positive

    def offers(self, model: str, task: str, asked: bool) -> list[Reads]:
        """What a model can be measured on, its column as it is first.

        For metrics that were `asked` for, that includes what its values may yet rule out.
        """
        if task == "regression":
            return [inputs.NUMBERS]
        if task == "ranking":
            return [inputs.RANKED_LISTS]
        if task == "outcome":
            return self._offers_of_outcomes
        offers = [inputs.CLASSES] if model in self.predicted or self.threshold is not None else []
        if model in self.scored:
            offers.append(inputs.SCORES)
            if asked or self._facts.holds_probabilities(Slot("y_score", model)):
                offers.append(inputs.PROBABILITIES)
            if asked:
                offers.append(inputs.CLASSES)
        if model in self.probabilistic:
            offers += [inputs.CLASS_PROBABILITIES, inputs.CLASSES]
            offers += [inputs.LOGITS] * (model in self.of_logits)
            if self.classes.positive is not None:
                offers.append(inputs.SCORES)
                if len(self.classes) == 2:
                    offers.append(inputs.PROBABILITIES)
        return offers

    @property
    def offers_classes_and_scores(self) -> bool:
        has_classes = bool(self.predicted) or self.threshold is not None
        return has_classes and bool(self.scored or self.probabilistic)

    @lazy
    def _offers_of_outcomes(self) -> list[Reads]:
        """Alike for all the models, so that they get one kind of interval."""
        if not all(map(self._facts.passes_or_fails, self.outcomes)):
            are_shares = all(map(self._facts.holds_shares, self.outcomes))
            return [inputs.OUTCOMES] + [inputs.SHARES] * are_shares
        is_averaged = any(map(self._facts.is_averaged, self.outcomes))
        return [inputs.OUTCOMES, inputs.SAMPLED_PASSES] + [inputs.PASS_OR_FAIL] * (not is_averaged)

    def is_thresholded(self, model: str) -> bool:
        """Whether the model's predicted classes come from its scores."""
        return model not in self.predicted and (model in self.scored or self.threshold is not None)

    def threshold_for(self, model: str) -> float:
        if self.threshold is not None:
            return self.threshold
        if not self._facts.holds_probabilities(slot := Slot("y_score", model)):
            raise InputError(
                f"{self._facts.name(slot)} lies outside [0, 1], so there is no default threshold "
                "to turn it into classes. Pass threshold= along with the scores."
            )
        return 0.5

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


def require_threshold(threshold: Any) -> None:
    if threshold not in (math.inf, -math.inf):
        require_between("threshold", threshold, -math.inf, math.inf)
