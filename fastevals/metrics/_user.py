"""Four routes to a metric of the user's own, and what a state file keeps of any metric."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NoReturn

from fastevals import metrics
from fastevals._errors import InputError, require_choice
from fastevals._estimates import Method
from fastevals._types import Array
from fastevals.binding.inputs import AS_GIVEN
from fastevals.metrics._lookup import definition_of, formulas_among
from fastevals.metrics._metric import ANY, Definition, Metric, Takes
from fastevals.summaries.base import Statistic
from fastevals.summaries.counts.class_statistics import UserFormula
from fastevals.summaries.moments.means import mean_of_items, ratio_of_items
from fastevals.summaries.user import Losses, UserFunction

Better = Literal["higher", "lower"] | None
Bounds = tuple[float | None, float | None] | None


def mean_of(
    name: str,
    loss: Callable[..., Any],
    *,
    columns: Sequence[Any] = (),
    takes: Takes = None,
    direction: Better = None,
    bounds: Bounds = None,
) -> Metric:
    """The mean of your own `loss(y_true, y_pred)`, with intervals as fast as a built-in mean's.

    Args:
        name: What results call it.
        loss: It gets arrays and returns a number for each row. With scores, `y_true` is 1 for the
            positive class and 0 otherwise. Outcomes come with no `y_true`. The rows are in the
            order given, even with `by`, so it may use an array of its own.
        columns: Further ones, by name or as values, that `loss` gets next.
        takes: "scores" or "classes", where the rows offer both, as they do with a `threshold`. Of
            `y_proba` and `y_logits`, the scores are the positive class's probabilities if there are
            two classes, and otherwise the matrix.
        direction: Whether "higher" or "lower" is better.
        bounds: The range that intervals must keep to.

    >>> import fastevals as fe
    >>> close = fe.metrics.mean_of("close", lambda y, p: abs(y - p) < 1, bounds=(0, 1))
    >>> fe.evaluate(y_true=[1.0, 2, 3, 4], y_pred=[1.5, 2, 5, 4], metrics=close)["close"].value
    0.75
    """
    statistic = mean_of_items(AS_GIVEN, Losses(name, (loss,), _further(columns)))
    return _metric(name, loss, statistic, direction, bounds, Method.HALL, takes)


def ratio_of(
    name: str,
    numerator: Callable[..., Any],
    denominator: Callable[..., Any],
    *,
    columns: Sequence[Any] = (),
    takes: Takes = None,
    direction: Better = None,
    bounds: Bounds = None,
) -> Metric:
    """The sum of `numerator(y_true, y_pred)` over that of `denominator(y_true, y_pred)`.

    Args:
        numerator, denominator: Functions like the `loss` of `mean_of`.
        name, columns, takes, direction, bounds: As for `mean_of`.

    >>> import fastevals as fe
    >>> caught = fe.metrics.ratio_of(
    ...     "value_caught", lambda y, p, v: y * p * v, lambda y, p, v: y * v, columns=["value"]
    ... )
    >>> fraud = {"y": [1, 1, 0], "p": [1, 0, 1], "value": [90, 10, 50]}
    >>> round(fe.evaluate(fraud, y_true="y", y_pred="p", metrics=caught)[caught].value, 9)
    0.9
    """
    if not callable(denominator):
        raise InputError("ratio_of takes a name and then two functions.")
    statistic = ratio_of_items(AS_GIVEN, Losses(name, (numerator, denominator), _further(columns)))
    return _metric(name, numerator, statistic, direction, bounds, Method.DELTA, takes)


def _further(columns: Any) -> tuple[Any, ...]:
    if not isinstance(columns, str | list | tuple):
        raise InputError("columns takes a list, of the names of columns or of their values.")
    return (columns,) if isinstance(columns, str) else tuple(columns)


def from_counts(
    name: str,
    formula: Callable[[Array, Array, Array, Array], Any],
    *,
    direction: Better = None,
    bounds: Bounds = None,
) -> Metric:
    """Your own `formula(tp, fp, fn, tn)` of the positive class, or of each class.

    Args:
        formula: It works elementwise on arrays. Weighted counts are scaled to add up to the number
            of rows.
        name, direction, bounds: As for `mean_of`.

    >>> import fastevals as fe
    >>> jaccard = fe.metrics.from_counts("jaccard", lambda tp, fp, fn, tn: tp / (tp + fp + fn))
    >>> fe.evaluate(y_true=[1, 1, 0, 0], y_pred=[1, 0, 0, 0], metrics=jaccard)["jaccard"].value
    0.5
    """
    return _metric(name, formula, UserFormula(formula), direction, bounds, Method.DELTA)


def from_function(
    name: str,
    f: Callable[..., Any],
    *,
    takes: Takes = None,
    direction: Better = None,
    bounds: Bounds = None,
) -> Metric:
    """Any `f(y_true, y_pred) -> float`, bootstrapped by calling it on every resample.

    Args:
        f: Under weights, it must take `sample_weight`. It may be called from several threads, and
            rows on which it raises ValueError count as undefined.
        name, takes, direction, bounds: As for `mean_of`.

    >>> import fastevals as fe, numpy as np
    >>> p75 = fe.metrics.from_function("p75", lambda y, p: np.quantile(abs(y - p), 0.75))
    >>> fe.evaluate(y_true=[0.5] * 5, y_pred=[0.5, 1.5, 2.5, 3.5, 4.5], metrics=p75)["p75"].value
    3.0
    """
    return _metric(name, f, UserFunction(name, f), direction, bounds, Method.BCA, takes)


def _metric(
    name: str,
    function: Any,
    statistic: Statistic,
    direction: Better,
    bounds: Bounds,
    method: Method,
    takes: Takes = None,
) -> Metric:
    if not isinstance(name, str) or not name or not callable(function):
        raise InputError("A metric of your own takes a name and then a function.")
    if direction is not None:
        require_choice("direction", direction, ("higher", "lower"))
    if takes is not None:
        require_choice("takes", takes, ("scores", "classes"))
    definition = Definition(
        name,
        "",
        statistic,
        direction=direction,
        bounds=checked_bounds(bounds),
        method=method,
        undefined="its function gave no finite number",
        takes=takes,
    )
    return Metric(definition)


def checked_bounds(bounds: Any) -> tuple[float, float]:
    if bounds is None:
        return ANY
    if isinstance(bounds, tuple | list) and len(bounds) == 2:
        low, high = (limit if end is None else end for end, limit in zip(bounds, ANY, strict=True))
        if isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high):
            return float(low), float(high)
    raise InputError(f"bounds must be (low, high), with None for an open end, not {bounds!r}.")


@dataclass(frozen=True)
class _Lost:
    """In place of a user's function, which is never stored."""

    name: str

    def __call__(self, *_: Any) -> NoReturn:
        raise InputError(
            f"A saved state does not hold the function of {self.name!r}. Pass that metric again: "
            "in metrics= to evaluate, or to a new Accumulator that you merge this one with."
        )


def _functions(metric: Definition) -> tuple[Callable[..., Any], ...]:
    """Those of the user's, in a metric that a state can keep."""
    statistic = metric.statistic
    if isinstance(statistic, UserFormula):
        return (statistic.formula,)
    return statistic.reduce.functions if isinstance(statistic.reduce, Losses) else ()


def has_function(metric: Definition) -> bool:
    return bool(_functions(metric)) and not has_lost_function(metric)


def has_lost_function(metric: Definition) -> bool:
    return any(isinstance(function, _Lost) for function in _functions(metric))


def record_of(metric: Definition) -> Any:
    """The metric as plain data."""
    for formula in formulas_among([metric]):
        return ["formula", metric.name, formula.stated[0], *formula.stated[1], formula.text]
    if not (functions := _functions(metric)):
        return metric.spelling or metric.name
    of_losses = "mean_of" if len(functions) == 1 else "ratio_of"
    maker = "from_counts" if isinstance(metric.statistic, UserFormula) else of_losses
    return [maker, metric.name, metric.direction, *metric.bounds, *filter(None, [metric.takes])]


def from_record(record: Any) -> Metric:
    if isinstance(record, str):
        return Metric(definition_of(record))
    maker, name, direction, low, high, *takes = record
    if maker == "formula":
        return metrics.formula(name, *takes, direction=direction, bounds=(low, high))
    makers: dict[str, Callable[..., Metric]] = {
        make.__name__: make for make in (mean_of, ratio_of, from_counts)
    }
    lost, said = [_Lost(name)] * (1 + (maker == "ratio_of")), {"takes": takes[0]} if takes else {}
    return makers[maker](name, *lost, direction=direction, bounds=(low, high), **said)
