"""Finding the metrics that a call asks for.

A usual metric is found in its own family, so that a job loads neither the whole catalogue nor the
summaries of the other families.
"""

import re
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from fastevals._errors import InputError
from fastevals.columns.keywords import UNNAMED_MODEL, Columns, named_columns
from fastevals.columns.slots import gives_values
from fastevals.metrics._metric import Definition, Metric, OfEstimates, plain_metrics

if TYPE_CHECKING:
    from fastevals.metrics._formula import Formula

Metrics = str | Metric | Iterable[str | Metric] | None

# Each task's default metrics, by the module that defines them.
USUAL: dict[str, dict[str, tuple[str, ...]]] = {
    "classification": {
        "_areas": ("roc_auc", "average_precision"),
        "_scores": ("log_loss", "brier"),
        "_classes": ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "mcc"),
    },
    "regression": {"_numbers": ("mse", "rmse", "mae", "r2")},
}
_FAMILY_OF = {
    name: family for task in USUAL.values() for family, names in task.items() for name in names
} | {"mean": "_outcomes"}
_UNNAMED_FORMULA = re.compile(r"\s*(sum|average)\(|\w+\s*[*/+[]|\w+ - ")


@cache
def defaults_of(task: str) -> list[Definition]:
    return [definition_of(name) for names in USUAL[task].values() for name in names]


@cache
def definitions_named(names: tuple[str, ...]) -> list[Definition]:
    return list(map(definition_of, names))


def definition_of(metric: Any) -> Definition:
    if isinstance(metric, Metric):
        return metric._definition
    if not isinstance(metric, str):
        raise InputError(
            f"A metric is a name or an object from fe.metrics, not {metric!r}. "
            "Wrap a function with fe.metrics.from_function(name, f)."
        )
    if metric in _FAMILY_OF and (usual := _family(_FAMILY_OF[metric]).get(metric)):
        return usual
    if "=" in metric.partition("(")[0] or _UNNAMED_FORMULA.match(metric):
        from fastevals.metrics._formula import formula_spelled

        return formula_spelled(metric)
    from fastevals.metrics._catalogue import definition_spelled

    return definition_spelled(metric)


@cache
def _family(module: str) -> dict[str, Definition]:
    return {metric.name: metric for metric in import_module(f"fastevals.metrics.{module}").METRICS}


def definitions_of(metrics: Metrics) -> list[Definition] | None:
    if metrics is None:
        return None
    several = isinstance(metrics, Iterable) and not isinstance(metrics, str)
    listed: Any = metrics if several else [metrics]
    definitions = list(dict.fromkeys(map(definition_of, listed)))
    if not definitions:
        raise InputError("metrics is empty. Name at least one, or leave it out for the defaults.")
    names = [metric.name for metric in definitions]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two metrics are called {repeated[0]!r}. Give each its own name.")
    return definitions


def as_metrics(definitions: list[Definition] | None) -> list[Metric] | None:
    """To hand them on to a verb."""
    return list(map(Metric, definitions)) if definitions else None


def formulas_among(metrics: list[Definition] | None) -> list["Formula"]:
    statistics = (metric.statistic for metric in metrics or [])
    return [cast("Formula", one) for one in statistics if isinstance(one, OfEstimates)]


def grouping_columns(metrics: list[Definition] | None) -> list[str]:
    """Those that formulas pick rows by, or average over."""
    return list(dict.fromkeys(c for one in formulas_among(metrics) for c in one.grouping_columns))


def are_of_sums_alone(keywords: Columns, metrics: list[Definition] | None) -> bool:
    """Whether all are formulas of sums of columns, and come with no targets or predictions."""
    formulas = formulas_among(metrics)
    are_of_sums = len(formulas) == len(metrics or []) and all(one.is_of_sums for one in formulas)
    return (
        are_of_sums and any(one.summed_columns for one in formulas) and not gives_values(keywords)
    )


def further_columns(keywords: Columns, metrics: list[Definition] | None) -> Columns:
    """The keywords that bind the columns which metrics name, if there are any.

    Formulas of sums alone need no predictions, so one of their columns stands as the outcome.
    """
    steps = (metric.statistic.reduce for metric in plain_metrics(metrics or []))
    named = {c: c for step in steps if step for c in step.further_columns if isinstance(c, str)}
    summed = {c: c for formula in formulas_among(metrics) for c in formula.summed_columns}
    if not named and not summed:
        return {}
    given = named_columns("columns", keywords.get("columns"), "columns", has_data=True)
    further: Columns = {"columns": named | summed | given}
    if are_of_sums_alone(keywords, metrics):
        further["outcome"] = {UNNAMED_MODEL: next(iter(summed))}
    return further
