"""The components of a metric, each of which is read from one of a state's summaries."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fastevals.binding.problem import Problem
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Wanted
from fastevals.states.settings import NeedsRows
from fastevals.summaries.base import Statistic, Summary
from fastevals.summaries.composites import Composite, Part
from fastevals.summaries.merging import Mergeable
from fastevals.summaries.rankings.one_vs_rest import EachClass, of_each_class


class SummaryName(NamedTuple):
    """A summary's name in a state and its file. `detail` tells a model's of one kind apart.

    Where rows have several labels, each `label` has summaries of its own.
    """

    model: str
    kind: str
    detail: str | int = ""
    label: Any = None

    @classmethod
    def of(cls, component: Wanted) -> "SummaryName":
        reduce, kind = component.metric.statistic.reduce, summary_type(component).kind
        detail = "" if reduce is None else reduce.key
        detail = f"{detail} ({component.side.value})" if component.side else detail
        return cls(component.model, kind, detail, component.label)


def summary_type(component: Wanted) -> type[Mergeable[Statistic]]:
    if (mergeable := component.metric.statistic.mergeable) is None:
        raise NeedsRows(
            f"{component.metric.name!r} needs all the rows at once, which a state, Dask and Spark "
            "do not give. Leave it out, or pass a file or a frame in memory."
        )
    return mergeable


def components_of(wanted: Wanted, problem: Problem) -> list[Wanted]:
    """Itself, or one for each class's own scores, or those of all its parts."""
    statistic = wanted.metric.statistic
    if wanted.operands:
        return [part for plain in wanted.plain_parts for part in components_of(plain, problem)]
    if isinstance(statistic, Composite):
        needs = statistic.needs(problem.outputs, problem.classes_in(wanted.model, wanted.reads))
        return [_asking(wanted, part)._replace(label=label) for part, label in needs]
    if isinstance(statistic, EachClass):
        return [_asking(wanted, part) for part in of_each_class(statistic.inner, problem.classes)]
    return [wanted]


def measures_of(
    wanted: Wanted, problem: Problem, summaries: Sequence[tuple[Wanted, Summary[Any]]]
) -> list[Measure]:
    """Given its components, each with a summary, all in the same groups and units."""
    model, statistic = wanted.model, wanted.metric.statistic
    if isinstance(statistic, Composite):
        parts = [Part(c.metric.statistic, summary, partial(_asking, c)) for c, summary in summaries]
        return [Measure(model, wanted.metric, statistic.composed(parts))]
    labels: Sequence[Any] = [wanted.label]
    if isinstance(statistic, EachClass):
        labels = statistic.labels(problem.classes)
    return [
        Measure(model, component.metric, summary, label)
        for (component, summary), label in zip(summaries, labels, strict=True)
    ]


def _asking(wanted: Wanted, statistic: Statistic) -> Wanted:
    return wanted._replace(metric=replace(wanted.metric, statistic=statistic))
