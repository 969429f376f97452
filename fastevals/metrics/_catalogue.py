"""Every named metric, and those written as text, such as "cost(fp=1, fn=4)", which is never run."""

import ast
import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from fastevals._errors import InputError, listing, suggestion
from fastevals.metrics import (
    _areas,
    _classes,
    _labels,
    _numbers,
    _outcomes,
    _parametric,
    _queries,
    _scores,
)
from fastevals.metrics._classes import AVERAGES, PER_CLASS, averaged
from fastevals.metrics._labels import over_labels
from fastevals.metrics._metric import Definition, Metric
from fastevals.metrics._scores import on_class_probabilities

NAMED = {
    metric.name: metric
    for family in (_classes, _labels, _areas, _scores, _numbers, _outcomes, _queries)
    for metric in family.METRICS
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
    "ndcg": "ndcg(10)",
    "mrr": "mrr(10)",
    "map": "map(10)",
    "precision_at": "precision_at(10)",
    "recall_at": "recall_at(10)",
    "hit_rate": "hit_rate(10)",
}
EXAMPLES = UNAVERAGED_EXAMPLES | {f"fbeta_{name}": f"fbeta_{name}(2)" for name in AVERAGES}


def definition_spelled(metric: str) -> Definition:
    if metric in CATALOGUE:
        return CATALOGUE[metric]
    name = metric.partition("(")[0].strip()
    if name in EXAMPLES:
        return parse_metric(name, metric.strip())._definition
    stem, _, average = name.rpartition("_")
    if average in AVERAGES and (stem in NAMED or stem in EXAMPLES):
        return _over_labels(stem + metric.strip().removeprefix(name), average)
    names = [*NAMED, *UNAVERAGED_EXAMPLES.values()]
    raise InputError(
        f"There is no metric {metric!r:.80}.{suggestion(name[:80], [*CATALOGUE, *EXAMPLES])} "
        f"The names are {listing(names, len(names))}."
    )


@lru_cache(maxsize=256)  # so that a name asked for twice is one metric
def _over_labels(spelling: str, average: str) -> Definition:
    return over_labels(definition_spelled(spelling), average)


def _constructor(name: str) -> Callable[..., Metric]:
    if name.startswith("fbeta_"):
        return partial(_parametric.fbeta, average=name.removeprefix("fbeta_"))  # type: ignore[arg-type]
    module = next(each for each in (_parametric, _outcomes, _queries) if hasattr(each, name))
    constructor: Callable[..., Metric] = getattr(module, name)
    return constructor


def _arguments(text: str) -> tuple[list[Any], dict[Any, Any]]:
    """The positional and the keyword arguments of the call that `text` spells."""
    call = ast.parse(text, mode="eval").body if len(text) <= MOST_CHARACTERS else None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise ValueError("not a call")
    keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return [ast.literal_eval(argument) for argument in call.args], keywords


def parse_metric(name: str, text: str) -> Metric:
    """`text` spells the metric `name`, one of EXAMPLES, with literals as its arguments."""
    try:
        arguments, keywords = _arguments(text)
        inspect.signature(_constructor(name)).bind(*arguments, **keywords)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
        raise InputError(
            f"Cannot read the metric {text!r:.80}. Write it like {EXAMPLES[name]}, with plain "
            "numbers and quoted labels."
        ) from error
    return _constructor(name)(*arguments, **keywords)
