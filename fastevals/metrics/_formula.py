"""Metrics that are formulas of other metrics and of sums."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fastevals._errors import InputError, require_choice
from fastevals._estimates import BOOTSTRAP_METHODS, Method
from fastevals._types import Array
from fastevals.binding.inputs import Inputs
from fastevals.expressions.expression import Bounds, Expression
from fastevals.expressions.parsing import Sum, parsed, refuse_at
from fastevals.kernels.means.terms import Term
from fastevals.metrics import _user
from fastevals.metrics._lookup import definition_of
from fastevals.metrics._metric import ANY, Definition, Direction, Metric, OfEstimates
from fastevals.summaries.base import Step
from fastevals.summaries.moments.means import OfMeans
from fastevals.summaries.moments.sums import Feature

_NAME = re.compile(r"[^][(<>]+")
_NEGATIVE_PART = Feature(Term.PINBALL, 1)
_PROBES, _MANY_ROWS = 64, 1e9


@dataclass(frozen=True, eq=False)
class Formula(OfEstimates):
    """`metrics` has one for each of the expression's terms. The user may have `stated` bounds."""

    text: str
    expression: Expression
    stated: tuple[Direction | None, Bounds]

    @property
    def summed_columns(self) -> list[str]:
        sums = (term.what for term in self.expression.terms if isinstance(term.what, Sum))
        return list(dict.fromkeys(column for total in sums for column in total.arithmetic.terms))

    @property
    def picks(self) -> list[tuple[str, str]]:
        picking = (t.what if isinstance(t.what, Sum) else t for t in self.expression.terms)
        return list(dict.fromkeys(pick for term in picking for pick in term.picks))

    @property
    def grouping_columns(self) -> list[str]:
        of_terms = (column for term in self.expression.terms for column in term.columns)
        return list(dict.fromkeys([*of_terms, *(column for column, _ in self.picks)]))

    @property
    def is_of_sums(self) -> bool:
        return all(isinstance(term.what, Sum) for term in self.expression.terms)


def formula(
    name: str, expression: str, *, direction: _user.Better = None, bounds: _user.Bounds = None
) -> Metric:
    """A metric that is arithmetic on other metrics and on sums of columns.

    `metrics="name = expression"` says the same, without `direction` and `bounds`.

    Args:
        name: What results call it.
        expression: Numbers, `+ - * / **`, `exp`, `log`, `sqrt`, `abs`, `min` and `max` of terms
            such as `f1`, `recall[site=north]`, `sum(words)` and `average(mean, over=task)`.
        direction: Whether "higher" or "lower" is better, unless the metrics in it settle that.
        bounds: The range that intervals must keep to, unless its terms' own ranges do.

    >>> import fastevals as fe
    >>> wer = fe.metrics.formula("wer", "sum(edits) / sum(words)", direction="lower")
    >>> fe.evaluate({"edits": [1, 0, 4], "words": [8, 2, 10]}, metrics=wer)["wer"].value
    0.25
    """
    if not isinstance(name, str) or not name or not isinstance(expression, str):
        raise InputError('formula takes a name and then its text, such as "sum(a) / sum(b)".')
    if direction is not None:
        require_choice("direction", direction, ("higher", "lower"))
    return Metric(_definition(name, expression.strip(), direction, _user.checked_bounds(bounds)))


def formula_spelled(text: str) -> Definition:
    name, _, expression = map(str.strip, text.partition("="))
    if not _NAME.fullmatch(name) or "=" not in text or expression.startswith("="):
        raise InputError(
            f"A formula starts with its name, but {text!r:.80} does not. Write it like "
            '"gap = recall[site=a] - recall[site=b]".'
        )
    return _definition(name, expression, None, ANY)


@lru_cache(maxsize=256)  # so that one asked for twice is one metric
def _definition(name: str, text: str, direction: Direction | None, bounds: Bounds) -> Definition:
    expression, places = parsed(text)
    measured: dict[str | Sum, Definition] = {}
    for term, place in places.items():
        try:
            if (what := term.what) not in measured:
                measured[what] = _of_sum(what) if isinstance(what, Sum) else definition_of(what)
        except InputError as error:
            refuse_at(text, place, f"{error} A column goes in a sum, as in sum(words)")
    metrics = tuple(measured[term.what] for term in expression.terms)
    return Definition(
        name,
        "",
        Formula(metrics, text, expression, (direction, bounds), reads=()),
        direction=direction or _implied_direction(expression, metrics),
        bounds=bounds,
        method=_method_of(metrics),
        undefined="a term has no rows or no value, or the arithmetic has none, as in 0 / 0",
        grows_with_rows=_grows_with_rows(expression, metrics),
        spelling=f"{name} = {text}",
    )


def _of_sum(total: Sum) -> Definition:
    step = Step(total.text, _as_they_are, takes_any_number=False)
    features, beside = (Feature(Term.ERROR),), (_NEGATIVE_PART,)
    statistic = OfMeans(features, summed=True, beside=beside, reads=(total,), reduce=step)
    return Definition(
        total.text, "", statistic, direction=None, bounds=ANY, method=Method.HALL,
        grows_with_rows=True,
    )  # fmt: skip


def _as_they_are(inputs: Inputs) -> Inputs:
    return inputs


def negative_part(total: Definition) -> OfMeans | None:
    """For a sum, the statistic that its summary also serves, and that is 0 if no row is below."""
    statistic = total.statistic
    if not isinstance(statistic, OfMeans) or _NEGATIVE_PART not in statistic.beside:
        return None
    return replace(statistic, features=statistic.beside)


def _method_of(metrics: Sequence[Definition]) -> Method:
    if any(metric.method is Method.NONE for metric in metrics):
        return Method.NONE
    lack_influence = (m.is_order_statistic or m.method in BOOTSTRAP_METHODS for m in metrics)
    return Method.PERCENTILE if any(lack_influence) else Method.DELTA


def with_ranges(metric: Definition, ranges: Sequence[Bounds]) -> Definition:
    """The formula, once the ranges of its terms are known. Its scale follows from its own."""
    statistic = metric.statistic
    assert isinstance(statistic, Formula)
    (low, high), (_, (least, most)) = statistic.expression.bounds(ranges), statistic.stated
    bounds = max(low, least), min(high, most)
    bounds = bounds if bounds[0] <= bounds[1] else (least, most)  # which the value then breaks
    is_plain = metric.method is Method.DELTA and statistic.expression.turns_back(ranges)
    return replace(metric, bounds=bounds, method=Method.PLAIN_DELTA if is_plain else metric.method)


def _probes(metrics: Sequence[Definition], rows: float) -> list[Array]:
    """Values that the terms may have, at which to see how the formula behaves."""
    shares = np.random.default_rng(0).uniform(0.05, 0.95, (len(metrics), _PROBES))
    return [s * (rows if m.grows_with_rows else 1) for m, s in zip(metrics, shares, strict=True)]


@np.errstate(all="ignore")
def _grows_with_rows(expression: Expression, metrics: Sequence[Definition]) -> bool:
    few, many = (expression.value(_probes(metrics, rows)) for rows in (_MANY_ROWS, 2 * _MANY_ROWS))
    return bool((np.abs(many - few) > 1e-6 * np.abs(few)).any())


@np.errstate(all="ignore")
def _implied_direction(expression: Expression, metrics: Sequence[Definition]) -> Direction | None:
    """That in which it moves whenever any of its terms gets better, if that is always one."""
    signs = [{"higher": 1, "lower": -1}.get(metric.direction or "") for metric in metrics]
    if None in signs:
        return None
    gains = np.array(expression.slopes(_probes(metrics, 1))) * np.array(signs)[:, None]
    rises, falls = (gains > 0).any(), (gains < 0).any()
    return None if rises == falls else "higher" if rises else "lower"
