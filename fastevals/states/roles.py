"""Which of a state's summaries a metric is read from."""

from dataclasses import replace
from typing import Any, NamedTuple

from fastevals.binding.problem import Problem
from fastevals.inference.plan import Wanted
from fastevals.states.settings import NeedsRows
from fastevals.summaries.base import Statistic
from fastevals.summaries.class_probabilities import OneClass
from fastevals.summaries.merging import Mergeable
from fastevals.summaries.rankings.one_vs_rest import EachClass


class Role(NamedTuple):
    """A summary's name in a state and its file. `detail` tells a model's of one kind apart."""

    model: str
    kind: str
    detail: str | int = ""


class Kept(NamedTuple):
    """A metric in the form that a state can serve, and its class if it is that of just one."""

    wanted: Wanted
    summary_type: type[Mergeable[Statistic]]
    label: Any = None

    @property
    def role(self) -> Role:
        reduce = self.wanted.metric.statistic.reduce
        return Role(self.wanted.model, self.summary_type.kind, "" if reduce is None else reduce.key)


def kept_forms(wanted: Wanted, problem: Problem) -> list[Kept]:
    """One, or one for each class's own scores."""
    metric, statistic = wanted.metric, wanted.metric.statistic
    if statistic.mergeable:
        return [Kept(wanted, statistic.mergeable)]
    if isinstance(statistic, EachClass) and statistic.average is None:
        forms = []
        for code in problem.classes.real.tolist():
            of_class = replace(statistic.inner, reads=wanted.reads, reduce=OneClass(code))
            (form,) = kept_forms(
                wanted._replace(metric=replace(metric, statistic=of_class)), problem
            )
            forms.append(form._replace(label=problem.classes.labels[code]))
        return forms
    way_out = "ask for it per class" if isinstance(statistic, EachClass) else "leave it out"
    raise NeedsRows(
        f"{metric.name!r} needs all the rows at once, and a state does not keep them. "
        f"Evaluate the rows themselves, or {way_out}."
    )
