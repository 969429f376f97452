"""Which of a state's summaries a metric is read from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fastevals.binding.problem import Problem
from fastevals.inference.measures import Measure
from fastevals.inference.plan import Wanted
from fastevals.states.settings import NeedsRows
from fastevals.summaries.base import Statistic, Summary
from fastevals.summaries.class_probabilities import OneClass
from fastevals.summaries.composites import Composite, Part
from fastevals.summaries.merging import Mergeable
from fastevals.summaries.rankings.one_vs_rest import EachClass, of_each_class


class Role(NamedTuple):
    """A summary's name in a state and its file. `detail` tells a model's of one kind apart.

    Where rows have several labels, each `label` has summaries of its own.
    """

    model: str
    kind: str
    detail: str | int = ""
    label: Any = None


class Kept(NamedTuple):
    """A metric in the form that a state can serve, and its class if it is that of just one."""

    wanted: Wanted
    summary_type: type[Mergeable[Statistic]]
    label: Any = None

    @property
    def role(self) -> Role:
        model, metric, _, label = self.wanted
        reduce = metric.statistic.reduce
        return Role(model, self.summary_type.kind, "" if reduce is None else reduce.key, label)

    def sharers(self, problem: Problem) -> int:
        """How many of a model's labels or classes have such a summary, and so share its room."""
        if isinstance(self.wanted.metric.statistic.reduce, OneClass):
            return len(problem.classes)
        return 1 if self.wanted.label is None else len(problem.outputs)


def is_composite(wanted: Wanted) -> bool:
    """Whether it is read from several summaries, so that its variance needs them by unit."""
    return isinstance(wanted.metric.statistic, Composite)


def kept_forms(wanted: Wanted, problem: Problem) -> list[Kept]:
    """One, or one for each class's own scores, or one for each part of a composite."""
    statistic = wanted.metric.statistic
    if isinstance(statistic, Composite):
        needs = statistic.needs(problem.outputs, problem.classes_in(wanted.model, wanted.reads))
        return [_kept(_asking(wanted, part)._replace(label=label), label) for part, label in needs]
    if isinstance(statistic, EachClass):
        labels, classes = statistic.labels(problem.classes), problem.classes
        of_classes = (_asking(wanted, part) for part in of_each_class(statistic.inner, classes))
        return list(map(_kept, of_classes, labels))
    return [_kept(wanted, wanted.label)]


def measures_of(
    wanted: Wanted, forms: Sequence[Kept], summaries: Sequence[Summary[Any]]
) -> list[Measure]:
    """Given its `kept_forms` and a summary of each, all in the same groups and units."""
    model, metric, found = wanted.model, wanted.metric, zip(forms, summaries, strict=True)
    if not isinstance(metric.statistic, Composite):
        return [Measure(model, kept.wanted.metric, summary, kept.label) for kept, summary in found]
    parts = [
        Part(kept.wanted.metric.statistic, summary, partial(_asking, kept.wanted))
        for kept, summary in found
    ]
    return [Measure(model, metric, metric.statistic.composed(parts))]


def _asking(wanted: Wanted, statistic: Statistic) -> Wanted:
    return wanted._replace(metric=replace(wanted.metric, statistic=statistic))


def _kept(wanted: Wanted, label: Any) -> Kept:
    if (summary_type := wanted.metric.statistic.mergeable) is None:
        raise NeedsRows(
            f"{wanted.metric.name!r} needs all the rows at once, and a state does not keep them. "
            "Evaluate the rows themselves, or leave it out."
        )
    return Kept(wanted, summary_type, label)
