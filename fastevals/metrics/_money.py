"""What a model's decisions cost or earn."""

import keyword
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from fastevals._errors import InputError
from fastevals._estimates import Method
from fastevals.binding.classes import plain
from fastevals.binding.inputs import CLASSES
from fastevals.metrics._metric import ANY, Loss, Metric, Score, checked_number
from fastevals.summaries.counts.class_statistics import Payoff, PerClass
from fastevals.summaries.moments.payoffs import OF_STAKES, PAID, MeanPayment, Payment, Payments


def cost(*, fp: float | str, fn: float | str) -> Metric:
    """The mean cost per row, when a false alarm costs `fp` and a miss `fn`.

    Each is a number, or the name of a column that has each row's own cost.

    >>> import fastevals as fe
    >>> rows = {"fraud": [1, 1, 0, 0], "alert": [1, 0, 1, 0], "amount": [50, 39, 20, 10]}
    >>> costs = [fe.metrics.cost(fp=1, fn=4), fe.metrics.cost(fp=1, fn="amount")]
    >>> [row.value for row in fe.evaluate(rows, y_true="fraud", y_pred="alert", metrics=costs)]
    [1.25, 10.0]
    """
    alarm, miss = _amount("fp", fp), _amount("fn", fn)
    numbers = [float(amount) for amount in (alarm, miss) if not isinstance(amount, str)]
    if min(numbers, default=0) < 0 or numbers == [0, 0]:
        raise InputError("Costs must be 0 or more, and not both 0. For gains, use profit.")
    name = f"cost(fp={_spelled(alarm)}, fn={_spelled(miss)})"
    about = "The mean cost of mistakes per row, per class"
    if len(numbers) < 2:
        payments = Payment(False, True, alarm), Payment(True, False, miss)
        return Metric(Loss(name, about, _by_row(Payments(payments, are_costs=True))))
    of_fp, of_fn = numbers
    statistic = PerClass(
        lambda tp, fp, fn, tn: (of_fp * fp + of_fn * fn) / (tp + fp + fn + tn), is_mean=True
    )
    return Metric(Loss(name, about, statistic, bounds=(0, max(numbers))))


def profit(payoffs: Mapping[tuple[Any, Any], float | str]) -> Metric:
    """The mean payoff per row.

    Args:
        payoffs: `{(true, predicted): payoff}`. A payoff is a number, or the name of a column that
            has each row's own. Pairs that are left out pay 0, and classes that these rows lack may
            be listed.

    >>> import fastevals as fe
    >>> profit = fe.metrics.profit({("ok", "ok"): 2, ("bad", "ok"): -5, ("lost", "ok"): -9})
    >>> fe.evaluate(y_true=["ok", "ok", "bad"], y_pred=["ok"] * 3, metrics=profit)["profit"].value
    -0.333...
    """
    table = {}
    for cell, payoff in payoffs.items() if isinstance(payoffs, Mapping) else ():
        labels = tuple(map(plain, cell)) if isinstance(cell, tuple) else ()
        if len(labels) != 2 or not all(isinstance(label, str | Real) for label in labels):
            raise InputError(
                f"A payoff's key is a pair of classes, (true, predicted), not {cell!r}."
            )
        table[labels] = _amount(f"The payoff of {cell!r}", payoff)
    if not any(table.values()):
        raise InputError("profit takes {(true, predicted): payoff}, with some payoff other than 0.")
    metric = Score(
        "profit",
        "The mean payoff per row, from {(true, predicted): payoff}",
        Payoff(table),
        method=Method.HALL,
        spelling=f"profit({table!r})",
    )
    if any(isinstance(payoff, str) for payoff in table.values()):
        payments = tuple(Payment(*cell, payoff) for cell, payoff in table.items())
        statistic = _by_row(Payments(payments, are_costs=False))
        return Metric(replace(metric, statistic=statistic, bounds=ANY))
    return Metric(replace(metric, bounds=(min(0, *table.values()), max(0, *table.values()))))


def _amount(name: str, amount: Any) -> Any:
    return str(amount) if isinstance(amount, str) else checked_number(name, amount)


def _spelled(amount: Any) -> str:
    is_word = isinstance(amount, str) and amount.isascii() and amount.isidentifier()
    return amount if is_word and not keyword.iskeyword(amount) else repr(amount)


def _by_row(payments: Payments) -> MeanPayment:
    return MeanPayment((PAID,), beside=OF_STAKES, reads=CLASSES, reduce=payments)
