"""Metrics at a cut in the ranking. A tie across the cut gives the mean over its orders."""

from fastevals._estimates import Method
from fastevals.metrics._metric import Definition, Metric, Scale
from fastevals.metrics._parametric import checked_number
from fastevals.summaries.rankings.operating_points import AtCut

_NO_POSITIVES = "no row is positive"


def _at_cut(name: str, about: str, statistic: AtCut, undefined: str = _NO_POSITIVES) -> Metric:
    most = statistic.factor
    return Metric(
        Definition(
            name,
            about,
            statistic,
            direction="higher",
            bounds=(0.0, most),
            method=Method.WILSON,
            undefined=undefined,
            scale=None
            if most == 1
            else Scale(lambda lift: lift / most, lambda share: share * most),
        )
    )


def recall_at_fpr(rate: float) -> Metric:
    """The recall at the threshold that raises a false alarm on this `rate` of the negatives.

    >>> import fastevals as fe
    >>> recall = fe.metrics.recall_at_fpr(0.25)
    >>> fe.evaluate(y_true=[0, 1, 0, 1], y_score=[1, 2, 3, 4], metrics=recall)[recall].value
    0.5
    """
    rate = checked_number("rate", rate, 0, 1)
    about, statistic = "Recall at this false positive rate", AtCut(rate, of_all_rows=False)
    return _at_cut(f"recall_at_fpr(rate={rate})", about, statistic, "the targets are all one class")


def precision_top(share: float) -> Metric:
    """The share of positives among this `share` of the rows, those with the highest scores.

    >>> import fastevals as fe
    >>> precision = fe.metrics.precision_top(0.5)
    >>> fe.evaluate(y_true=[0, 1, 0, 1], y_score=[1, 2, 3, 4], metrics=precision)[precision].value
    0.5
    """
    share = checked_number("share", share, 0, 1)
    statistic = AtCut(share, of_all_rows=True, as_precision=True)
    return _at_cut(
        f"precision_top(share={share})", "Precision in this top share of rows", statistic
    )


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
