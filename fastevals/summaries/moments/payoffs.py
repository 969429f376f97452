"""Costs and payoffs that differ by row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError, listing
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import Inputs
from fastevals.design.influence import by_group
from fastevals.kernels.means.terms import Term
from fastevals.summaries.base import Items, Reduce
from fastevals.summaries.counts.class_statistics import require_comparable
from fastevals.summaries.moments.means import OfMeans
from fastevals.summaries.moments.sums import WEIGHT, Feature, Sums

PAID = Feature(Term.PLAIN_TRUTH)
OF_STAKES = tuple(map(Feature, (Term.PLAIN_PREDICTION, Term.PREDICTION, Term.SQUARED_PREDICTION)))


class Payment(NamedTuple):
    """What a row of one `true` and one `predicted` class pays: a number, or its own in a column."""

    true: Any
    predicted: Any
    amount: float | str


@dataclass(frozen=True)
class Payments(Reduce):
    """Each row's payment, beside the square of its stake: the weighted amount that it could pay.

    If they `are_costs`, their classes are True for the positive one and False for any other.
    """

    payments: tuple[Payment, ...]
    are_costs: bool

    in_given_order = True
    takes_any_number = False

    @property
    def further_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(p.amount for p in self.payments if isinstance(p.amount, str)))

    @property
    def key(self) -> str:
        return f"{'costs' if self.are_costs else 'payoffs'} {list(map(tuple, self.payments))}"

    def coded(self, classes: Classes, has_negatives: bool = True) -> Iterator[Payment]:
        """With codes for classes, and without the payments of classes that these rows lack."""
        if self.are_costs:
            return iter(self.payments)
        listed = dict.fromkeys(label for payment in self.payments for label in payment[:2])
        require_comparable(listed, classes)
        code = dict(classes.index)
        if classes.by_place and classes.labels[0] not in listed:
            others = [label for label in listed if label not in code]
            if len(others) > (0 if has_negatives else 1):
                raise InputError(
                    f"The payoffs name {listing(others)}, but a threshold parts "
                    f"{classes.labels[1]!r} from {classes.labels[0]!r}. Give payoffs for those two."
                )
            code |= dict.fromkeys(others, 0)  # a batch of positives cannot know the other's name
        return (
            Payment(code[true], code[predicted], amount)
            for true, predicted, amount in self.payments
            if true in code and predicted in code
        )

    def checked(self, name: str, amounts: Array) -> Array:
        if amounts.dtype.kind not in "biuf":
            raise InputError(f"The column {name!r} must hold amounts of money, but has no numbers.")
        least, most = amounts.min(), amounts.max()
        if not np.isfinite([least, most]).all():
            raise InputError(f"The column {name!r} has an infinite amount. Give it a finite one.")
        if self.are_costs and least < 0:
            raise InputError(
                f"Costs must be 0 or more, but the column {name!r} has {least:g}. "
                "For gains, use profit."
            )
        return amounts

    def __call__(self, rows: Items) -> Items:
        (truth, called, *columns), design = rows.inputs.columns, rows.design
        classes = rows.inputs.classes
        if self.are_costs:
            _require_positive(classes)
            truth, called = truth == classes.positive, called == classes.positive
        by_name = dict(zip(self.further_columns, columns, strict=True))
        paid, stake = np.zeros((2, len(truth)))
        for true, predicted, amount in self.coded(classes, has_negatives=not truth.all()):
            of_class = truth == true
            if isinstance(amount, str):
                amounts = self.checked(amount, by_name[amount])
                np.maximum(stake, np.abs(amounts * of_class), out=stake)
            else:
                amounts = np.array(amount)
            paid += amounts * (of_class & (called == predicted))
        if design.weight is not None:
            stake *= design.weight * design.weight_scale
        return Items(Inputs.of(paid, np.square(stake, out=stake)), design)


def _require_positive(classes: Classes) -> None:
    if classes.positive is None:
        raise InputError(
            f"A cost by row needs the positive class. Pass positive=, one of "
            f"{listing(classes.labels)}, or give each pair of classes its payoff in profit."
        )


@dataclass(frozen=True, eq=False)
class MeanPayment(OfMeans):
    """The mean of `Payments`."""

    @property
    def payments(self) -> Payments:
        assert isinstance(self.reduce, Payments)
        return self.reduce

    def unseen_effects(self, sums: Sums) -> Array:
        """The few rows that go wrong seldom include a large stake, though new ones will.

        So, as Fay and Feuer (1997) do for a weighted count, one more is allowed for. Its stake is
        √(Σs⁴ / Σs²), which many small ones do not dilute, or a fixed amount if that is more.
        """
        square, centred, centred_square = map(sums.mean, OF_STAKES)
        stake = np.sqrt((centred_square - centred**2) / square + square)
        total = sums.products[WEIGHT] * sums.design.weight_scale
        fixed = [abs(p.amount) for p in self.payments.payments if not isinstance(p.amount, str)]
        of_fixed = max(fixed, default=0) / by_group(sums.design.rows_per_group)
        effect = np.maximum(np.nan_to_num(stake / total, posinf=0), of_fixed)
        return np.array([0 * effect if self.payments.are_costs else -effect, effect])

    def of_tables(self, classes: Classes, tables: Mapping[str | None, Array]) -> Array:
        """From the (tn, fp, fn, tp) of the rows' weights, under None, and of each column's sums."""
        paid = np.zeros(tables[None].shape[1:])
        for true, called, amount in self.payments.coded(classes):
            cell = 2 * true + called
            paid += tables[amount][cell] if isinstance(amount, str) else amount * tables[None][cell]
        return np.asarray(paid / tables[None].sum(axis=0))
