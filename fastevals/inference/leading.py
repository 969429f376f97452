"""The one metric that a verb shows unless it is asked for others."""

from fastevals._errors import InputError
from fastevals.binding.problem import Problem
from fastevals.inference.plan import Plan, Wanted
from fastevals.summaries.rankings.one_vs_rest import EachClass


def with_leading_metric(planned: Plan, problem: Problem) -> Plan:
    """Of the defaults, only the first that every model has and that is not given for each class."""
    by_name: dict[str, list[Wanted]] = {}
    for wanted in planned.wanted:
        if not isinstance(wanted.metric.statistic, EachClass):
            by_name.setdefault(wanted.metric.name, []).append(wanted)
    for wanted_of_models in by_name.values():
        if len(wanted_of_models) == len(problem.models):
            return planned._replace(wanted=wanted_of_models)
    raise InputError(
        "The models share none of the usual metrics, since some give scores and others classes. "
        'Ask for a class metric, such as metrics="accuracy".'
    )
