"""Measuring functions of estimates, for any source that can measure their operands."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fastevals.design.design import Design
from fastevals.inference.combining import Hooks, Operand
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Side, Wanted


class Split(NamedTuple):
    """How an operand's rows differ from its function's.

    They are in the groups of further `columns`, or are those that have a `model`'s true values, or
    those that do not.
    """

    columns: tuple[str, ...] = ()
    model: str | None = None
    is_labelled: bool = False

    @classmethod
    def of(cls, operand: Wanted) -> "Split":
        if operand.side:
            return cls((), operand.model, operand.side is not Side.REST)
        return cls(operand.within)


def operands_by_split(wanted: Iterable[Wanted]) -> dict[Split, list[Wanted]]:
    """Those that can be measured together."""
    by_split: dict[Split, list[Wanted]] = {}
    for operand in dict.fromkeys(operand for one in wanted for operand in one.operands):
        by_split.setdefault(Split.of(operand), []).append(operand)
    return by_split


def combined(
    wanted: Wanted, design: Design, measured: Mapping[Wanted, Sequence[Operand]], hooks: Hooks
) -> list[Measure]:
    """One, or one for each class if the operands are `measured` so."""
    if wanted.operands[0].side:
        from fastevals.inference.proxy import corrected_measure as measure_of
    else:
        from fastevals.inference.formula import formula_measure as measure_of

    by_class = zip(*(measured[operand] for operand in wanted.operands), strict=True)
    return [measure_of(wanted, design, operands, hooks) for operands in by_class]
