"""The table of every class's precision, recall and F1."""

from typing import Any

from fastevals._errors import InputError, require_whole, warn
from fastevals.sklearn._arguments import quietly
from fastevals.sklearn._averaging import F1, PRECISION, RECALL, choose, listed, supports_of
from fastevals.sklearn._tallies import SeveralLabels, tallied

_HEADERS = ("precision", "recall", "f1-score", "support")
Line = tuple[str, Any]


@quietly
def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """Each class's precision, recall, F1 and support, and their averages, as text or a dict.

    >>> classification_report(["a", "b", "b"], ["a", "b", "a"], output_dict=True)["b"]
    {'precision': 1.0, 'recall': 0.5, 'f1-score': 0.666..., 'support': 2.0}
    """
    found = tallied(y_true, y_pred, sample_weight)
    classes, several = listed(found, labels), isinstance(found, SeveralLabels)
    if target_names is not None and len(target_names) != len(classes):
        mismatch = f"There are {len(classes)} classes but {len(target_names)} target_names."
        if labels is None:
            raise InputError(f"{mismatch} Say which classes they name with labels.")
        warn(mismatch)
    if target_names is None:
        target_names = map(str, found.spelled() if labels is None else labels)

    def values(average: str | None) -> list[Any]:
        chosen = choose(found, classes, None, average)
        return [chosen.value(measure, zero_division) for measure in (PRECISION, RECALL, F1)]

    supports = supports_of(found, choose(found, classes, None, None))
    each = list(zip(target_names, zip(*values(None), supports, strict=True), strict=False))
    averages: list[Line] = [
        (f"{average} avg", [*values(average), supports.sum()])
        for average in ["micro", "macro", "weighted", *["samples"] * several]
    ]
    if not several and set(classes) >= set(found.labels):
        averages[0] = ("accuracy", [None, None, *averages[0][1][2:]])
    if not output_dict:
        return _text(each, averages, require_whole("digits", digits, 0))
    return {
        name: row[2] if row[0] is None else dict(zip(_HEADERS, map(float, row), strict=True))
        for name, row in each + averages
    }


def _text(each: list[Line], averages: list[Line], digits: int) -> str:
    width = max(digits, *(len(name) for name, _ in each + averages))

    def line(name: str, cells: Any) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def block(lines: list[Line]) -> str:
        return "".join(
            line(name, [*("" if v is None else f"{v:.{digits}f}" for v in row[:3]), row[3]])
            for name, row in lines
        )

    return "\n".join([line("", _HEADERS), block(each), block(averages)])
