"""Which column was given for which use."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals.columns.column import Column
from fastevals.columns.keywords import ONLY_ARRAYS, OR_DENSE, UNNAMED_MODEL, is_dense, named_columns
from fastevals.columns.matrix import Entry
from fastevals.columns.tensors import without_tensors
from fastevals.columns.vectors import matrix_of, vectors_in

NUMBER_OR_LABEL_KEYWORDS = {"y_true", "y_pred", "outcome", "proxy"}
MATRIX_KEYWORDS = ("y_proba", "y_logits")
MODEL_KEYWORDS = ("y_pred", "y_score", *MATRIX_KEYWORDS, "outcome")
NUMERIC_KEYWORDS = {"y_score", *MATRIX_KEYWORDS, "sample_weight", "count"}
# With any of these, several rows make one item.
GATHERING_KEYWORDS = ("query", "item", "model")
# These may have a column for each of several labels or outputs.
OUTPUT_KEYWORDS = ("y_true", "y_pred", "y_score")
_OF_ONE_COLUMN = ("y_true", "sample_weight", "count", "model")
_IN_ORDER = (
    *("y_true", *MODEL_KEYWORDS, "cluster", "sample_weight", "count"),
    *("model", "item", "query", "columns", "proxy"),
)
ONE_ENTRY_A_LABEL = "Give each row a value for every class in labels, in that order."


class Slot(NamedTuple):
    """Where a column was given: under which keyword and, among several, under which name."""

    keyword: str
    name: str = ""
    label: Any = None

    def title(self, argument: Any = None) -> str:
        """What messages call the column, which was given as this `argument`."""
        name = self.name if self.label is None else str(self.label)
        name = argument if isinstance(argument, str) else name
        is_nameless = name in ("", UNNAMED_MODEL, self.keyword)
        # A metric may have named it, and a formula's column may stand in for the outcome.
        is_further = self.keyword in ("by", "columns") or self[:2] == ("outcome", UNNAMED_MODEL)
        return (
            self.keyword if is_nameless else f"{'column' if is_further else self.keyword} {name!r}"
        )


TARGETS, WEIGHTS, COUNTS = Slot("y_true"), Slot("sample_weight"), Slot("count")
# Among several labels, the matrix that is true where a label of a row is ignored.
MASK = Slot("ignore")


def columns_under(bound: Mapping[Slot, Any], *keywords: str) -> list[Column]:
    return [c for slot, c in bound.items() if slot.keyword in keywords and isinstance(c, Column)]


def of_each_model(slots: Iterable[Slot], models: Sequence[str]) -> list[Slot]:
    """The slots once a long table's predictions are split among its `models`, if it has any."""
    return [
        Slot(slot.keyword, name, slot.label)
        for slot in slots
        for name in (models if models and slot.keyword in MODEL_KEYWORDS else [slot.name])
    ]


def of_each_class(slots: Iterable[Slot], labels: Iterable[Any]) -> list[Slot]:
    """The slots once the tensors that have an axis of classes are split along it."""
    return [
        Slot(slot.keyword, slot.name, label)
        for slot in slots
        for label in (labels if slot.keyword in MATRIX_KEYWORDS else [slot.label])
    ]


def keywords_of(slots: Mapping[Slot, Any]) -> dict[str, Any]:
    """The keywords that have these slots, and any `by` among them."""
    has_labels = any(slot.keyword in OUTPUT_KEYWORDS and slot.label is not None for slot in slots)
    by_label = OUTPUT_KEYWORDS if has_labels else ()
    keywords: dict[str, Any] = {}
    for (keyword, name, label), column in slots.items():
        if keyword in _OF_ONE_COLUMN:
            is_keyed = keyword in by_label
            keywords[keyword] = keywords.get(keyword, {}) | {label: column} if is_keyed else column
        elif keyword in by_label or label is not None:
            keywords.setdefault(keyword, {}).setdefault(name, {})[label] = column
        else:
            keywords.setdefault(keyword, {})[name] = column
    return keywords


def slots_of(keywords: Mapping[str, Any], has_data: bool) -> dict[Slot, Any]:
    """Each slot's column as the user gave it: its name, its values or an `Entry` of a matrix.

    A model's classes all have the name of its column of vectors, in the order of the entries.
    A tensor stays whole, with no label.
    """
    labels, dense = keywords.get("labels"), is_dense(keywords)
    of_outputs = not dense and has_outputs(keywords.get("y_true"), has_data)
    slots = _output_slots(keywords, has_data) if of_outputs else {}
    for keyword in _IN_ORDER:
        if (given := keywords.get(keyword)) is None or (of_outputs and keyword in OUTPUT_KEYWORDS):
            continue
        if dense and keyword in GATHERING_KEYWORDS:
            raise InputError(f"dense=True does not go with {keyword}. Leave one out.")
        if keyword in _OF_ONE_COLUMN:
            slots[Slot(keyword)] = given
        elif keyword in MATRIX_KEYWORDS and not dense:
            for model, table in _by_model(keyword, given, labels).items():
                by_class = _by_class(keyword, table, labels).items()
                slots |= {Slot(keyword, model, label): column for label, column in by_class}
        elif keyword in MODEL_KEYWORDS and not dense and _is_frame_of_models(given, keywords):
            from fastevals.columns.model_frames import columns_by_model

            by_model = columns_by_model(keyword, given, keywords.get("positive"))
            slots |= {Slot(keyword, model): column for model, column in by_model.items()}
        else:
            unnamed = UNNAMED_MODEL if keyword in MODEL_KEYWORDS else keyword
            for name, column in named_columns(keyword, given, unnamed, has_data).items():
                slots[Slot(keyword, name)] = column
    if {slot.keyword for slot in slots}.isdisjoint(MODEL_KEYWORDS):
        raise InputError(
            "No predictions were given. Pass y_pred, y_score or y_proba or, for numbers that are "
            "already scored, outcome. For a formula of sums alone, give the data straight to the "
            "verb, with that formula as its metric."
        )
    return slots


def _is_frame_of_models(given: Any, keywords: Mapping[str, Any]) -> bool:
    """Beside targets that are lists, a frame's columns are labels."""
    y_true = keywords.get("y_true")
    is_frame = hasattr(type(given), "columns") and is_matrix(given)
    return is_frame and (isinstance(y_true, str | None) or vectors_in(y_true, "y_true") is None)


def gives_values(keywords: Mapping[str, Any]) -> bool:
    """Whether there are any targets or predictions."""
    return any(keywords.get(keyword) is not None for keyword in ("y_true", *MODEL_KEYWORDS))


def has_outputs(y_true: Any, has_data: bool) -> bool:
    """Whether y_true plainly has several labels or outputs a row, as a column of lists may too."""
    return isinstance(y_true, Mapping) or is_matrix(y_true) or (has_data and _are_names(y_true))


def _are_names(columns: Any) -> bool:
    is_listed = isinstance(columns, list | tuple) and len(columns) > 1
    return is_listed and all(isinstance(name, str) for name in columns)


def _output_slots(keywords: Mapping[str, Any], has_data: bool) -> dict[Slot, Any]:
    """Those of the targets and of the predictions. A matrix stays whole, with no label."""

    def by_label(whole: Slot, given: Any, labels: list[Any]) -> dict[Slot, Any]:
        if hasattr(given, "tocsr"):  # SciPy's DOK format is a dict too
            return {whole: given}
        given = _frame_as_dict(given)
        if has_data and _are_names(given):
            if labels and len(labels) != len(given):
                raise InputError(
                    f"{whole.keyword} names {len(given)} columns, but y_true has {len(labels)}. "
                    "Name one for each label, in order, or use {label: column}."
                )
            given = dict(zip(labels or given, given, strict=True))
        if isinstance(given, Mapping) and given:
            return {whole._replace(label=label): column for label, column in given.items()}
        return {whole: given}

    if of_one := [keyword for keyword in MATRIX_KEYWORDS if keywords.get(keyword) is not None]:
        raise InputError(
            f"y_true has several labels a row, but {of_one[0]} is for one class a row. Pass each "
            f"label's scores as y_score or, if y_true is one-hot, pass its argmax. {OR_DENSE}"
        )
    slots = by_label(TARGETS, keywords["y_true"], [])
    labels = [slot.label for slot in slots if slot.label is not None]
    listed = keywords["labels"] if _is_listed(keywords.get("labels")) else ()
    for keyword in ("y_pred", "y_score"):
        if (given := keywords.get(keyword)) is None:
            continue
        is_keyed = isinstance(given, Mapping) and not hasattr(given, "tocsr")
        is_by_label = is_keyed and set(given) == set(labels or listed)  # each may be a pair
        if not is_keyed or is_by_label or not all(has_outputs(t, has_data) for t in given.values()):
            given = {UNNAMED_MODEL: given}
        for model, table in given.items():
            slots |= by_label(Slot(keyword, str(model)), table, labels)
    return slots


def _frame_as_dict(given: Any) -> Any:
    """Whatever is not a frame stays as it is."""
    names = getattr(given, "column_names", None) or getattr(given, "columns", None)
    return given if names is None else {name: given[name] for name in names}


def slots_with_groups(keywords: Mapping[str, Any], by: Any) -> dict[Slot, Any]:
    """Of data that is not in memory."""
    if is_dense(keywords):
        raise InputError(ONLY_ARRAYS)
    return slots_of(keywords, has_data=True) | {
        Slot("by", name): column
        for group in (by if isinstance(by, list | tuple) else [by])
        for name, column in named_columns("by", group, "by", has_data=True).items()
    }


def named_slots(keywords: Mapping[str, Any], by: Any) -> dict[Slot, str]:
    """Each slot's name in data that is read in batches."""
    slots = slots_with_groups(keywords, by)
    if unnamed := [slot.keyword for slot, column in slots.items() if not isinstance(column, str)]:
        given = "time or by" if unnamed[0] == "by" else unnamed[0]  # the slots of both are by's
        raise InputError(
            f"{given} holds values, but data that is read in batches can only have its columns "
            "named. Put the values in the data, and give the column's name."
        )
    return slots


def column_names(slots: Mapping[Slot, str]) -> list[str]:
    return list(dict.fromkeys(slots.values()))


def _by_model(keyword: str, given: Any, labels: Any) -> dict[str, Any]:
    """A dict is keyed by model if its values are tables, and by class if they are columns.

    A name may be of either, so a dict of names is keyed by model if no key is among the `labels`.
    """
    if isinstance(given, list | tuple) and given and isinstance(given[0], str):
        return named_columns(keyword, given, UNNAMED_MODEL, has_data=True)
    if not isinstance(given, Mapping) or not given:
        return {UNNAMED_MODEL: given}

    def is_of_a_model(key: Any, entry: Any) -> bool:
        if isinstance(entry, str):
            return isinstance(key, str) and _is_listed(labels) and key not in map(str, labels)
        is_table = isinstance(entry, Mapping) or is_matrix(entry)
        return is_table or vectors_in(entry, keyword) is not None

    if all(is_of_a_model(key, entry) for key, entry in given.items()):
        return {str(model): probabilities for model, probabilities in given.items()}
    return {UNNAMED_MODEL: given}


def _is_listed(labels: Any) -> bool:
    return isinstance(labels, Collection) and not isinstance(labels, str) and len(labels) > 1


def _by_class(keyword: str, probabilities: Any, labels: Any) -> dict[Any, Any]:
    """A dict or a frame names the class of each column. `labels` does so for matrix and vectors."""
    labels = labels.tolist() if hasattr(labels, "tolist") else without_tensors(labels)
    vectors = vectors_in(probabilities, keyword)
    if vectors is not None or isinstance(probabilities, str):
        if not _is_listed(labels):
            raise InputError(
                f"{keyword} is one column, so it must hold vectors, and labels must list the "
                "class of each entry, in order. Pass one column of probabilities as y_score."
            )
        if vectors is None:
            return dict.fromkeys(labels, probabilities)
        probabilities = matrix_of(vectors, keyword, len(labels), ONE_ENTRY_A_LABEL)
    if _is_frame_of_floats(probabilities):
        labels, probabilities = list(probabilities.columns), probabilities.to_numpy()
    probabilities = _frame_as_dict(probabilities)
    if isinstance(probabilities, Mapping) and len(probabilities) > 1:
        return dict(probabilities)
    if not is_matrix(probabilities):
        raise InputError(
            f"{keyword} takes {{class: column}} for every class, or a matrix of rows by classes. "
            f"Pass one column of probabilities as y_score. {OR_DENSE}"
        )
    try:
        matrix = np.asanyarray(without_tensors(probabilities))  # rows by classes
    except ValueError as error:
        raise InputError(
            f"The rows of {keyword} differ in length. Give each a value per class."
        ) from error
    if labels is None or len(labels) != matrix.shape[1]:
        raise InputError(
            f"{keyword} is a matrix of {matrix.shape[1]} columns, so labels must list the class "
            "of each, in order: for scikit-learn, labels=model.classes_."
        )
    return {label: Entry(matrix, place) for place, label in enumerate(labels)}


def _is_frame_of_floats(frame: Any) -> bool:
    """Whether it is a pandas frame that holds one matrix, and names each column once."""
    if not hasattr(frame, "iloc") or not is_matrix(frame) or not frame.columns.is_unique:
        return False
    first, *others = set(frame.dtypes)
    return not others and isinstance(first, np.dtype) and first.kind == "f"


def is_matrix(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return bool(values) and np.ndim(values[0]) == 1 and len(values[0]) > 1
    shape: Any = getattr(values, "shape", ())
    return len(shape) == 2 and shape[1] > 1
