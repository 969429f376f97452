"""Matching metrics with the models that can give their inputs."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from enum import Enum
from typing import Any, NamedTuple

from fastevals._errors import InputError
from fastevals.binding import inputs
from fastevals.binding.inputs import Reads, is_sum
from fastevals.binding.problem import Problem
from fastevals.metrics._lookup import defaults_of, definitions_named
from fastevals.metrics._metric import Definition, OfEstimates, plain_metrics

# What a metric needs, and how to give it.
_NEEDS = {
    inputs.CLASSES: ("predicted classes", 'pass y_pred with task="classification", or y_score'),
    inputs.SCORES: ("scores", "pass them as y_score"),
    inputs.PROBABILITIES: ("probabilities", "pass them as y_score"),
    inputs.CLASS_PROBABILITIES: ("the probability of every class", "pass them as y_proba"),
    inputs.NUMBERS: (
        "predicted numbers",
        'pass y_pred with task="regression", and no class options',
    ),
    inputs.OUTCOMES: ("numbers that are already scored", "pass them as outcome, with no y_true"),
    inputs.SAMPLED_PASSES: ("outcomes that are all 0 or 1, with item", "pass them as outcome"),
    inputs.RANKED_LISTS: ("ranked queries", "pass y_true, y_score and query"),
    inputs.AS_GIVEN: ("one prediction a row, which a query does not have", "use a built-in metric"),
}

_TAKEN = {"scores": inputs.SCORES, "classes": inputs.CLASSES}

_OF_CLASSES_OR_SCORES = (
    inputs.CLASSES,
    inputs.SCORES,
    inputs.PROBABILITIES,
    inputs.CLASS_PROBABILITIES,
)


class Side(Enum):
    """The three estimates behind a metric that has a proxy, by their targets and their rows."""

    TRUE = "true"
    LABELLED = "proxy on the labelled"
    REST = "proxy on the rest"


class Wanted(NamedTuple):
    """A metric of a model, and the inputs that it will read: of one `label`, among several.

    A function of estimates has `operands`. Each is measured `within` the groups of further columns,
    or on one `side` of a proxy.
    """

    model: str
    metric: Definition
    reads: Reads
    label: Any = None
    operands: tuple["Wanted", ...] = ()
    within: tuple[str, ...] = ()
    side: Side | None = None

    @property
    def summary_key(self) -> Hashable:
        return self.model, self.reads, self.label, self.side, self.metric.statistic.summary_key

    @property
    def plain_parts(self) -> Iterator["Wanted"]:
        """Itself or, for a function of estimates, all that are read from the rows."""
        if not self.operands:
            yield self
        for operand in self.operands:
            yield from operand.plain_parts

    def of_model(self, model: str) -> "Wanted":
        return self._replace(model=model, operands=tuple(o.of_model(model) for o in self.operands))


class Plan(NamedTuple):
    task: str
    wanted: list[Wanted]


def plan(problem: Problem, metrics: list[Definition] | None) -> Plan:
    """Without `metrics`, those of the defaults that each model can serve."""
    named = list(plain_metrics(metrics or []))
    task, wanted = problem.task(_implied_task(named)), []
    _require_takes(problem, named)
    chosen = metrics or definitions_named(problem.shape.default_metrics) or defaults_of(task)
    matching = _Matching(problem)
    for model in problem.models:
        offers = problem.offers(model, task, asked=metrics is not None)
        for metric in chosen:
            wanted += matching.wanted(model, metric, offers)
    for metric in named:
        if metric not in matching.served:
            needs, fix = _NEEDS[needed_by(metric)]
            if metric.of_all_labels and not problem.outputs:
                needs, fix = "several labels or outputs a row", "give y_true a column for each"
            fault = f"The metric {metric.name!r} needs {needs}"
            if others := problem.shape.other_metrics:  # such rows would refuse the fix
                raise InputError(f"{fault}.{others}")
            raise problem.refusal(f"{fault}: {fix}.")
    return Plan(task, wanted)


class _Matching:
    """The models share each metric's form. `served` has the metrics that any model can give."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._forms: dict[Definition, Definition] = {}
        self.served: set[Definition] = set()

    def wanted(self, model: str, metric: Definition, offers: list[Reads]) -> list[Wanted]:
        """One for each label that it is given for, and none if the model cannot give it."""
        problem, case = self._problem, _special_case(metric, offers)
        form = self._forms.get(case) or self._forms.setdefault(case, _form_for(problem, case))
        if isinstance(form.statistic, OfEstimates):
            from fastevals.inference.formula import wanted_of_formula

            by_term = [self.wanted(model, term, offers) for term in form.statistic.metrics]
            return wanted_of_formula(form, by_term)
        if not (match := _match(model, form, offers)):
            return []
        self.served.add(metric)
        if problem.has_proxy and not is_sum(match.reads):
            from fastevals.inference.proxy import corrected

            return [corrected(match)]
        if problem.outputs and not form.of_all_labels and not is_sum(match.reads):
            return [match._replace(label=label) for label in problem.outputs]
        return [match]


def with_leading_metric(planned: Plan, problem: Problem) -> Plan:
    """Of the defaults, only the first that every model has and that is not given for each class."""
    from fastevals.summaries.rankings.one_vs_rest import EachClass

    by_name: dict[str, list[Wanted]] = {}
    for wanted in planned.wanted:
        if not any(isinstance(part.metric.statistic, EachClass) for part in wanted.plain_parts):
            by_name.setdefault(wanted.metric.name, []).append(wanted)
    for wanted_of_models in by_name.values():
        if len(wanted_of_models) == len(problem.models):
            return planned._replace(wanted=wanted_of_models)
    raise InputError(
        "The models share none of the usual metrics, since some give scores and others classes. "
        'Ask for a class metric, such as metrics="accuracy".'
    )


def _require_takes(problem: Problem, metrics: list[Definition]) -> None:
    """A saved state's sums were settled when they were made."""
    for metric in metrics if problem.offers_classes_and_scores else []:
        if needed_by(metric) != inputs.AS_GIVEN:
            continue
        from fastevals.metrics._user import has_lost_function

        if not has_lost_function(metric):
            raise InputError(
                f"These rows offer both scores and predicted classes, and {metric.name!r} does "
                'not say which it takes. Make it with takes="scores" or takes="classes".'
            )


def needed_by(metric: Definition) -> Reads:
    """For a formula, inputs from which those of all its terms follow."""
    if isinstance(metric.statistic, OfEstimates):
        needs = {reads for m in plain_metrics([metric]) if not is_sum(reads := needed_by(m))}
        if len(needs) <= 1:
            return next(iter(needs), inputs.NUMBERS)
        return (
            inputs.CLASS_PROBABILITIES
            if inputs.CLASS_PROBABILITIES in needs
            else inputs.PROBABILITIES
        )
    return _TAKEN[metric.takes] if metric.takes else metric.statistic.reads


def _special_case(metric: Definition, offers: list[Reads]) -> Definition:
    for reads, case in metric.special_cases:
        if reads in offers:
            return case
    return metric


def _form_for(problem: Problem, metric: Definition) -> Definition:
    if problem.outputs and metric.average_of:
        from fastevals.metrics._catalogue import over_labels

        metric = over_labels(*metric.average_of)
    if metric.direction is None and problem.direction:
        return replace(metric, direction=problem.direction)
    return metric


def _match(model: str, metric: Definition, offers: list[Reads]) -> Wanted | None:
    reads = needed_by(metric) or offers[0]
    if metric.takes == "scores" and inputs.CLASS_PROBABILITIES in offers:
        reads = (
            inputs.PROBABILITIES if inputs.PROBABILITIES in offers else inputs.CLASS_PROBABILITIES
        )
    is_users_of_lists = reads == inputs.RANKED_LISTS and not metric.statistic.reads
    if is_users_of_lists or (metric.of_all_labels and inputs.SEVERAL_LABELS not in offers):
        return None
    if reads in offers or is_sum(reads):
        return Wanted(model, metric, reads)
    of_one_class = reads in (inputs.SCORES, inputs.PROBABILITIES)
    if of_one_class and inputs.CLASS_PROBABILITIES in offers:
        from fastevals.metrics._scores import extends_to_all_classes, on_class_probabilities

        if extends_to_all_classes(metric):
            return Wanted(model, on_class_probabilities(metric), inputs.CLASS_PROBABILITIES)
    return None


def _implied_task(metrics: list[Definition]) -> str | None:
    example_of = {
        "regression" if metric.statistic.reads == inputs.NUMBERS else "classification": metric.name
        for metric in metrics
        if needed_by(metric) in (*_OF_CLASSES_OR_SCORES, inputs.NUMBERS)
    }
    if len(example_of) > 1:
        raise InputError(
            f"{example_of['regression']!r} is a metric of numbers and "
            f"{example_of['classification']!r} one of classes or scores. "
            "Ask for them in separate calls."
        )
    return next(iter(example_of), None)


def require_per_row(planned: Plan, verb: str) -> None:
    for wanted in planned.wanted:
        if wanted.metric.grows_with_rows:
            raise InputError(
                f"{wanted.metric.name!r} grows with the number of rows, so {verb} cannot use it. "
                "Ask for a mean, such as 'mse'."
            )
