"""Every named metric, and those written as text, such as "cost(fp=1, fn=4)", which is never run."""

import ast
import inspect
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any, cast

from fastevals import metrics
from fastevals._cut_offs import as_calls
from fastevals._errors import InputError, listing, suggestion
from fastevals._estimates import Method
from fastevals.binding import inputs
from fastevals.binding.classes import HIT_OR_MISS
from fastevals.metrics import _areas, _classes, _numbers, _outcomes, _queries, _scores
from fastevals.metrics._classes import ACCURACY, AVERAGES, ERROR_RATE, PER_CLASS, averaged
from fastevals.metrics._metric import Definition, Metric
from fastevals.metrics._scores import on_class_probabilities
from fastevals.summaries.base import Statistic, Step
from fastevals.summaries.counts.class_statistics import PerClass, Pooled
from fastevals.summaries.item_scores import all_labels_right
from fastevals.summaries.label_averages import OverLabels
from fastevals.summaries.label_pairs import OfAllLabels
from fastevals.summaries.label_totals import OverLabelCounts

_ALL_RIGHT = Step("all labels", all_labels_right, item_classes=HIT_OR_MISS)
_OF_ONE_LABEL = (inputs.CLASSES, inputs.SCORES, inputs.PROBABILITIES, inputs.NUMBERS)
# The interval of an average, where it is not the delta method's.
_METHOD_OF_AVERAGE = {
    Method.NONE: Method.NONE,
    Method.DEBIASED: Method.NONE,
    Method.WOODRUFF: Method.PERCENTILE,
}


def _name_of_average(name: str, average: str) -> str:
    stem, bracket, arguments = name.partition("(")
    return f"{stem}_{average}{bracket}{arguments}"


def over_labels(metric: Definition, average: str) -> Definition:
    """A metric of one label or output, averaged over several."""
    reads, is_average = metric.statistic.reads, metric.average_of or metric.of_all_labels
    has_average = reads in _OF_ONE_LABEL and (reads != inputs.NUMBERS or average == "macro")
    if not has_average or is_average or metric.name == "hamming_loss":
        raise InputError(f"{metric.name!r} has no {average} average. Ask for it by its own name.")
    inner, method = metric.statistic, _METHOD_OF_AVERAGE.get(metric.method, Method.DELTA)
    statistic: Statistic = OverLabels(inner, average == "weighted", reads=reads)
    if average == "micro":
        statistic = OfAllLabels(inner, reads=reads)
    if isinstance(inner, PerClass | Pooled):
        statistic = OverLabelCounts(inner.formula, average, reads=reads)
    if metric.method is Method.HALL and average != "weighted" and metric.scale is None:
        method = Method.HALL
    return Definition(
        _name_of_average(metric.name, average),
        metric.about,
        statistic,
        direction=metric.direction,
        bounds=metric.bounds,
        method=method,
        undefined=metric.undefined,
        grows_with_rows=metric.grows_with_rows,
        spelling=metric.spelling and _name_of_average(metric.spelling, average),
        of_all_labels=True,
        rises_with_noise=metric.rises_with_noise,
    )


_HAMMING = replace(over_labels(ERROR_RATE, "micro"), name="hamming_loss")
_OF_LABELS = [
    replace(
        ACCURACY,
        name="subset_accuracy",
        about="The share of rows that have every label right",
        statistic=replace(ACCURACY.statistic, reduce=_ALL_RIGHT),
        of_all_labels=True,
    ),
    replace(
        ERROR_RATE,
        name="hamming_loss",
        about="The share of labels that are wrong, over all the rows",
        special_cases=((inputs.SEVERAL_LABELS, _HAMMING),),
    ),
]
_FAMILIES = (_areas, _scores, _numbers, _outcomes, _queries)
NAMED = {
    metric.name: metric
    for metric in chain(_classes.METRICS, _OF_LABELS, *(family.METRICS for family in _FAMILIES))
}
CATALOGUE = NAMED | {
    f"{metric.name}_{average}": averaged(metric, average)
    for metric in PER_CLASS
    for average in AVERAGES
}
CATALOGUE |= {
    f"{name}_{average}": on_class_probabilities(NAMED[name], average)
    for name in ("roc_auc", "average_precision")
    for average in AVERAGES
}
# What other fields call them.
_KNOWN_AS = dict.fromkeys(["miou", "mean_iou"], "jaccard_macro") | {
    "iou": "jaccard",
    "dice": "f1",
    "ppl": "perplexity",
}
MOST_CHARACTERS = 100_000
UNAVERAGED_EXAMPLES = {
    "fbeta": "fbeta(2)",
    "cost": "cost(fp=1, fn=4)",
    "profit": "profit({(1, 1): 5, (0, 1): -1})",
    "partial_auc": "partial_auc(0.1)",
    "top_k_accuracy": "top_k_accuracy(2)",
    "recall_at_fpr": "recall_at_fpr(0.1)",
    "precision_top": "precision_top(0.1)",
    "recall_top": "recall_top(0.1)",
    "lift": "lift(0.1)",
    "ece": "ece(10)",
    "pinball": "pinball(0.9)",
    "tweedie_deviance": "tweedie_deviance(1.5)",
    "quantile": "quantile(0.9)",
    "pass_at": "pass_at(1)",
    "pass_all": "pass_all(2)",
    "ndcg": "ndcg(10)",
    "mrr": "mrr(10)",
    "map": "map(10)",
    "precision_at": "precision_at(10)",
    "recall_at": "recall_at(10)",
    "hit_rate": "hit_rate(10)",
    "judged": "judged(10)",
}
EXAMPLES = UNAVERAGED_EXAMPLES | {f"fbeta_{name}": f"fbeta_{name}(2)" for name in AVERAGES}


def definition_spelled(metric: str) -> Definition:
    if metric in CATALOGUE:
        return CATALOGUE[metric]
    metric = metric if "(" in metric else as_calls(metric)
    name = metric.partition("(")[0].strip()
    if name in EXAMPLES:
        return _parsed(name, metric.strip())._definition
    stem, _, average = name.rpartition("_")
    if average in AVERAGES and (stem in NAMED or stem in EXAMPLES):
        return _over_labels(stem + metric.strip().removeprefix(name), average)
    names = [*NAMED, *UNAVERAGED_EXAMPLES.values()]
    near = suggestion(_KNOWN_AS.get(name.casefold(), name[:80]), [*CATALOGUE, *EXAMPLES])
    raise InputError(
        f"There is no metric {metric!r:.80}.{near} The names are {listing(names, len(names))}."
    )


@lru_cache(maxsize=256)  # so that a name asked for twice is one metric
def _over_labels(spelling: str, average: str) -> Definition:
    return over_labels(definition_spelled(spelling), average)


def _arguments(text: str) -> tuple[list[Any], dict[Any, Any]]:
    """The positional and the keyword arguments of the call that `text` spells."""
    call = ast.parse(text, mode="eval").body if len(text) <= MOST_CHARACTERS else None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise ValueError("not a call")
    _NamesAsText().visit(call)
    keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return [ast.literal_eval(argument) for argument in call.args], keywords


class _NamesAsText(ast.NodeTransformer):
    """A column or a class needs no quotes, which a shell would take off."""

    def visit_Name(self, name: ast.Name) -> ast.Constant:
        return ast.Constant(name.id)


def _parsed(name: str, text: str) -> Metric:
    """`text` spells the metric `name`, one of EXAMPLES, with literals as its arguments."""
    stem, _, average = name.partition("_")
    make = getattr(metrics, name, None) or partial(getattr(metrics, stem), average=average)
    try:
        arguments, keywords = _arguments(text)
        inspect.signature(make).bind(*arguments, **keywords)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
        raise InputError(
            f"Cannot read the metric {text!r:.80}. Write it like {EXAMPLES[name]}, with plain "
            "numbers and quoted labels."
        ) from error
    return cast(Metric, make(*arguments, **keywords))
