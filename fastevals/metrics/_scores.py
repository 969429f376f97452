"""Further metrics of scores and probabilities."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fastevals._estimates import Method
from fastevals.binding.inputs import CLASS_PROBABILITIES, LOGITS, PROBABILITIES
from fastevals.kernels.means.terms import Term
from fastevals.metrics._areas import ONE_CLASS
from fastevals.metrics._metric import ANY, LOSS, SHARE, Correlation, Definition, Loss, Scale, Score
from fastevals.summaries.base import Statistic, Step
from fastevals.summaries.calibration_slope import CalibrationSlope
from fastevals.summaries.item_scores import chance_of_truth, loss_of_logits, squared_distance
from fastevals.summaries.moments.means import OfMeans, mean_of_items, ratio_of_items
from fastevals.summaries.moments.sums import Feature
from fastevals.summaries.rankings.rank_statistics import Gini, RankStatistic, WidestGap

_LOG_LOSS = OfMeans((Feature(Term.LOG_LOSS),), reads=PROBABILITIES)
_CHANCE = Step("log_loss", chance_of_truth)
_OF_CHANCE = replace(_LOG_LOSS, reads=CLASS_PROBABILITIES, reduce=_CHANCE)
_OF_LOGITS = mean_of_items(CLASS_PROBABILITIES, Step("log_loss of logits", loss_of_logits))
_DISTANCE = mean_of_items(CLASS_PROBABILITIES, Step("brier", squared_distance))
# Its interval is that of the log loss, with both ends raised.
_FROM_ONE = (1.0, math.inf)
_Perplexity = partial(
    Loss,
    "perplexity",
    "e to the power of `log_loss`",
    bounds=_FROM_ONE,
    scale=Scale(np.log, np.exp, np.reciprocal),
)

METRICS = [
    Loss(
        "log_loss",
        "The mean of −ln(probability of the true class), clipped at 2.2e-16",
        _LOG_LOSS,
        of_all_classes=(_OF_CHANCE, LOSS),
        special_cases=((LOGITS, Loss("log_loss", "", _OF_LOGITS)),),
    ),
    _Perplexity(
        replace(_LOG_LOSS, formula=np.exp),
        of_all_classes=(replace(_OF_CHANCE, formula=np.exp), _FROM_ONE),
        special_cases=((LOGITS, _Perplexity(replace(_OF_LOGITS, formula=np.exp))),),
    ),
    Loss(
        "brier",
        "The mean of (probability − outcome)², summed over three or more classes",
        OfMeans((Feature(Term.SQUARED_ERROR),), reads=PROBABILITIES),
        bounds=SHARE,
        of_all_classes=(_DISTANCE, (0.0, 2.0)),
        source="Brier (1950)",
    ),
    Score(
        "ks",
        "The largest gap between TPR and FPR, either way round",
        WidestGap(),
        method=Method.DEBIASED,
        undefined=ONE_CLASS,
    ),
    Correlation(
        "gini",
        "2 × `roc_auc` − 1",
        Gini(),
        method=Method.DELONG,
        undefined=ONE_CLASS,
        scale=Scale(lambda gini: (gini + 1) / 2, lambda area: 2 * area - 1, lambda _: 0.5),
    ),
    Score(
        "calibration_slope",
        "The slope of a logistic regression of the outcome on the logit of its probability",
        CalibrationSlope(),
        direction="one",
        bounds=ANY,
        undefined="the probabilities of the two classes do not overlap",
        source="Cox (1958)",
    ),
    Score(
        "observed_to_expected",
        "The number of positives over the sum of the probabilities",
        ratio_of_items(PROBABILITIES),
        direction="one",
        bounds=LOSS,
        undefined="every probability is 0",
    ),
]


def extends_to_all_classes(metric: Definition) -> bool:
    return isinstance(metric.statistic, RankStatistic) or bool(metric.of_all_classes)


def on_class_probabilities(metric: Definition, average: str | None = None) -> Definition:
    """A metric of one class's scores, extended to all the classes."""
    if metric.of_all_classes:
        statistic, bounds = metric.of_all_classes
        return replace(metric, statistic=statistic, bounds=bounds)
    assert isinstance(metric.statistic, RankStatistic)
    from fastevals.summaries.label_pairs import OfAllLabels
    from fastevals.summaries.rankings.one_vs_rest import EachClass, OverClasses

    if average is None:
        undefined = "no row, or every row, is of this class"
        return replace(metric, statistic=EachClass(metric.statistic), undefined=undefined)
    averaged: Statistic = OverClasses(metric.statistic, average == "weighted")
    if average == "micro":
        averaged = OfAllLabels(metric.statistic, reads=CLASS_PROBABILITIES)
    name, base = f"{metric.name}_{average}", (metric, average)
    of_all = replace(metric, statistic=averaged, name=name, average_of=base)
    return replace(of_all, method=Method.DELTA, undefined=ONE_CLASS)
