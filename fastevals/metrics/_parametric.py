"""Metrics that take a parameter."""

from dataclasses import replace
from functools import partial
from typing import Literal

from fastevals._errors import InputError, require_choice, require_whole
from fastevals._estimates import Method
from fastevals.binding.classes import HIT_OR_MISS
from fastevals.binding.inputs import CLASS_PROBABILITIES
from fastevals.kernels.means.terms import Term
from fastevals.metrics._areas import NO_POSITIVES, ONE_CLASS
from fastevals.metrics._classes import ACCURACY, AVERAGES, NO_CLASS, averaged
from fastevals.metrics._metric import SHARE, Loss, Metric, Proportion, Scale, Score, checked_number
from fastevals.metrics._numbers import deviance
from fastevals.summaries.base import Step
from fastevals.summaries.calibration_error import CalibrationError, GapsInBins
from fastevals.summaries.counts.class_statistics import PerClass
from fastevals.summaries.item_scores import among_top, top_class
from fastevals.summaries.moments.means import OfMeans
from fastevals.summaries.moments.sums import Feature
from fastevals.summaries.rankings.quantiles import AtCut
from fastevals.summaries.rankings.rank_statistics import PartialArea

_MOST_BINS = 1_000_000


def fbeta(beta: float, *, average: Literal["macro", "weighted", "micro"] | None = None) -> Metric:
    """The harmonic mean of precision and recall, with recall `beta` times as important.

    `average` is "macro", "weighted" or "micro", for one value over all the classes.

    >>> import fastevals as fe
    >>> f2 = fe.metrics.fbeta(2)
    >>> f2.name, fe.evaluate(y_true=[1, 1, 0], y_pred=[1, 0, 0], metrics=f2)[f2].value
    ('fbeta(beta=2)', 0.555...)
    """
    beta = checked_number("beta", beta, 0, 1e100)
    hit, miss = 1.0 + beta**2, float(beta**2)
    metric = Score(
        "fbeta",
        "(1 + β²) TP / ((1 + β²) TP + FP + β² FN), per class",
        PerClass(lambda tp, fp, fn, tn: hit * tp / (hit * tp + fp + miss * fn)),
        undefined=NO_CLASS,
        source="van Rijsbergen (1979)",
    )
    if average is not None:
        require_choice("average", average, AVERAGES)
        metric = averaged(metric, average)
    return Metric(replace(metric, name=f"{metric.name}(beta={beta})"))


def partial_auc(max_fpr: float, standardized: bool = True) -> Metric:
    """The area under the ROC curve up to `max_fpr`. If `standardized`, guessing gives 0.5.

    >>> import fastevals as fe
    >>> raw = fe.metrics.partial_auc(0.5, standardized=False)
    >>> fe.evaluate(y_true=[0, 1, 0, 1], y_score=[1, 2, 3, 4], metrics=raw)[raw].value
    0.25
    """
    if not isinstance(standardized, bool):
        raise InputError(f"standardized must be True or False, not {standardized!r}.")
    share = 1 if max_fpr == 1 else checked_number("max_fpr", max_fpr, 0, 1)
    scale = 1 / (share * (2 - share)) if standardized else 1.0
    floor = (1 - share) / (2 - share) if standardized else 0.0
    metric = Score(
        f"partial_auc(max_fpr={share}{'' if standardized else ', standardized=False'})",
        "The area under the ROC curve up to `max_fpr`; standardised, guessing gives 0.5",
        PartialArea(float(share), floor, scale),
        bounds=(floor, 1.0 if standardized else share),
        undefined=ONE_CLASS,
        source="McClish (1989)",
    )
    return Metric(metric)


def top_k_accuracy(k: int) -> Metric:
    """The share of rows whose class is among the `k` most probable. A tie goes to the later label.

    >>> import fastevals as fe
    >>> chances = {"a": [0.5, 0.1], "b": [0.3, 0.2], "c": [0.2, 0.7]}
    >>> top2 = fe.metrics.top_k_accuracy(2)
    >>> fe.evaluate(y_true=["b", "a"], y_proba=chances, metrics=top2)[top2].value
    0.5
    """
    k = require_whole("k", k, 1)
    step = Step(f"top {k}", partial(among_top, k), item_classes=HIT_OR_MISS)
    statistic = replace(ACCURACY.statistic, reads=CLASS_PROBABILITIES, reduce=step)
    about = "The share of rows whose class is among the k most probable"
    return Metric(Proportion(f"top_k_accuracy(k={k})", about, statistic))


def pinball(quantile: float) -> Metric:
    """The mean loss of predictions of a `quantile`. At 0.5 it is half the mean absolute error.

    >>> import fastevals as fe
    >>> fe.evaluate(y_true=[4.0, 0], y_pred=[0.0, 4], metrics="pinball(0.75)")["pinball"].value
    2.0
    """
    quantile = int(quantile) if quantile in (0, 1) else checked_number("quantile", quantile, 0, 1)
    name, about = f"pinball(quantile={quantile})", "The mean of q × shortfall + (1 − q) × excess"
    statistic = OfMeans((Feature(Term.PINBALL, quantile),))
    return Metric(Loss(name, about, statistic, source="Koenker and Bassett (1978)"))


def tweedie_deviance(power: float) -> Metric:
    """The mean Tweedie deviance. A `power` of 0 gives `mse`, 1 Poisson's and 2 the gamma's.

    >>> import fastevals as fe
    >>> tweedie = fe.metrics.tweedie_deviance(1.5)
    >>> fe.evaluate(y_true=[0.0, 4], y_pred=[1.0, 4], metrics=tweedie)[tweedie].value
    2.0
    """
    if 0 < (power := checked_number("power", power)) < 1:
        raise InputError("No Tweedie distribution has a power between 0 and 1. Use another.")
    name = f"tweedie_deviance(power={power})"
    return Metric(deviance(name, "The mean Tweedie deviance of this power", power))


def ece(bins: int = 10) -> Metric:
    """The expected calibration error: the gap between probability and rate, averaged over bins.

    The `bins` are of equal width. With three or more classes, it is that of each row's top class.

    >>> import fastevals as fe
    >>> fe.evaluate(y_true=[0, 1, 1, 1], y_score=[0.5] * 4, metrics="ece(10)")["ece"].value
    0.25
    """
    if (bins := require_whole("bins", bins, 1)) > _MOST_BINS:
        raise InputError(f"{bins:,} bins are past the limit of {_MOST_BINS:,}. Use fewer.")
    of_top_class = GapsInBins(bins, Step("top class", top_class))
    metric = Loss(
        f"ece(bins={bins})",
        "The mean gap between probability and rate in equal bins; of several, the top class",
        CalibrationError(reduce=GapsInBins(bins)),
        bounds=SHARE,
        method=Method.DELTA,
        of_all_classes=(CalibrationError(reads=CLASS_PROBABILITIES, reduce=of_top_class), SHARE),
        rises_with_noise=True,
        source="Naeini, Cooper and Hauskrecht (2015)",
    )
    return Metric(metric)


def _at_cut(name: str, about: str, statistic: AtCut, undefined: str = NO_POSITIVES) -> Metric:
    most = statistic.factor
    to_share = Scale(lambda lift: lift / most, lambda share: share * most, lambda _: 1 / most)
    scale = None if most == 1 else to_share
    metric = Proportion(
        name, about, statistic, bounds=(0.0, most), undefined=undefined, scale=scale
    )
    return Metric(metric)


def recall_at_fpr(rate: float) -> Metric:
    """The recall at the threshold that raises a false alarm on this `rate` of the negatives.

    >>> import fastevals as fe
    >>> recall = fe.metrics.recall_at_fpr(0.25)
    >>> fe.evaluate(y_true=[0, 1, 0, 1], y_score=[1, 2, 3, 4], metrics=recall)[recall].value
    0.5
    """
    rate = checked_number("rate", rate, 0, 1)
    about, statistic = "Recall at this false positive rate", AtCut(rate, of_all_rows=False)
    return _at_cut(f"recall_at_fpr(rate={rate})", about, statistic, ONE_CLASS)


def precision_top(share: float) -> Metric:
    """The share of positives among this `share` of the rows, those with the highest scores.

    >>> import fastevals as fe
    >>> precision = fe.metrics.precision_top(0.5)
    >>> fe.evaluate(y_true=[0, 1, 0, 1], y_score=[1, 2, 3, 4], metrics=precision)[precision].value
    0.5
    """
    share = checked_number("share", share, 0, 1)
    statistic = AtCut(share, of_all_rows=True, as_precision=True)
    about = "Precision in this top share of rows"
    return _at_cut(f"precision_top(share={share})", about, statistic)


def recall_top(share: float) -> Metric:
    """The share of the positives that this `share` of the rows, with the highest scores, holds.

    >>> import fastevals as fe
    >>> recall = fe.metrics.recall_top(0.75)
    >>> fe.evaluate(y_true=[0, 1, 0, 1], y_score=[1, 2, 3, 4], metrics=recall)[recall].value
    1.0
    """
    share = checked_number("share", share, 0, 1)
    statistic = AtCut(share, of_all_rows=True)
    return _at_cut(f"recall_top(share={share})", "Recall in this top share of rows", statistic)


def lift(share: float) -> Metric:
    """How many times as common positives are in this top `share` of the rows as in all.

    >>> import fastevals as fe
    >>> lift = fe.metrics.lift(0.25)
    >>> fe.evaluate(y_true=[0, 1, 0, 1], y_score=[1, 2, 3, 4], metrics=lift)[lift].value
    2.0
    """
    share = checked_number("share", share, 0, 1)
    statistic = AtCut(share, of_all_rows=True, factor=1 / share)
    about = "Precision in this top share of rows, over the share of positives in all"
    return _at_cut(f"lift(share={share})", about, statistic)
