"""Every named metric."""

from functools import lru_cache

from fastevals._errors import InputError, listing, suggestion
from fastevals.metrics import _areas, _classes, _labels, _numbers, _outcomes, _queries, _scores
from fastevals.metrics._classes import AVERAGES, PER_CLASS, averaged
from fastevals.metrics._labels import over_labels
from fastevals.metrics._metric import Definition
from fastevals.metrics._scores import on_class_probabilities
from fastevals.metrics._spelling import EXAMPLES, UNAVERAGED_EXAMPLES, parse_metric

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
