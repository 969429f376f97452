"""Metrics of ranked queries. A row is relevant if its grade is above 0."""

from dataclasses import replace
from functools import partial
from typing import Literal

from fastevals._errors import require_choice, require_whole
from fastevals._estimates import Method
from fastevals.binding.inputs import RANKED_LISTS
from fastevals.kernels.ranking.lists import NO_CUT_OFF, Gain
from fastevals.metrics._metric import Metric, Score
from fastevals.summaries.base import Step
from fastevals.summaries.moments.means import mean_of_items, ratio_of_items
from fastevals.summaries.query_scores import ExponentialScore, QueryScore, query_area, share_judged

_KINDS = {
    "ndcg": (Gain.DISCOUNTED, "The sum of grade / log2(rank + 1), over that of the best order"),
    "mrr": (Gain.RECIPROCAL_RANK, "1 / the rank of the first relevant row"),
    "map": (Gain.PRECISIONS, "The mean over relevant rows of the precision at their rank"),
    "precision_at": (Gain.HITS, "The relevant rows among the first k, over k"),
    "recall_at": (Gain.HITS, "The share of the relevant rows that are among the first k"),
    "hit_rate": (Gain.ANY_HIT, "Whether any of the first k rows is relevant"),
}


def _of_queries(name: str, k: int | None, per_rank: bool = False) -> Metric:
    (gain, about), cut_off = _KINDS[name], NO_CUT_OFF if k is None else require_whole("k", k, 1)
    score = QueryScore(gain, min(cut_off, NO_CUT_OFF), per_rank)
    statistic = mean_of_items(RANKED_LISTS, score, is_share=True)
    method = Method.WILSON if gain is Gain.ANY_HIT else Method.HALL
    name = name if k is None else f"{name}(k={cut_off})"
    return Metric(Score(name, about, statistic, method=method, source="McSherry and Najork (2008)"))


def ndcg(k: int | None = None, *, gain: Literal["linear", "exponential"] = "linear") -> Metric:
    """Normalised discounted cumulative gain over the first `k` rows of each query, or over all.

    A row's `gain` is its grade or, if exponential, 2^grade - 1.

    >>> import fastevals as fe
    >>> run = {"y_true": [0, 3, 0], "y_score": [0.9, 0.1, 0.5], "query": ["a"] * 3}
    >>> fe.evaluate(**run, metrics=fe.metrics.ndcg(10))["ndcg"].value
    0.5
    """
    require_choice("gain", gain, ("linear", "exponential"))
    linear = _of_queries("ndcg", k)
    if gain == "linear":
        return linear
    score = ExponentialScore(Gain.DISCOUNTED, min(int(k or NO_CUT_OFF), NO_CUT_OFF))
    definition = replace(
        linear._definition,
        name="ndcg(gain='exponential')" if k is None else f"ndcg(k={k}, gain='exponential')",
        about="The sum of (2^grade − 1) / log2(rank + 1), over that of the best order",
        statistic=mean_of_items(RANKED_LISTS, score, is_share=True),
    )
    return Metric(definition)


def mrr(k: int | None = None) -> Metric:
    """The mean reciprocal rank of each query's first relevant row, which is 0 past `k`.

    >>> import fastevals as fe
    >>> run = {"y_true": [0, 1, 1], "y_score": [0.9, 0.5, 0.1], "query": ["a"] * 3}
    >>> fe.evaluate(**run, metrics=fe.metrics.mrr(2))["mrr"].value
    0.5
    """
    return _of_queries("mrr", k)


def map(k: int | None = None) -> Metric:
    """Mean average precision. A relevant row past `k` adds 0, and still counts in the divisor.

    >>> import fastevals as fe
    >>> run = {"y_true": [0, 1, 1], "y_score": [0.9, 0.5, 0.1], "query": ["a"] * 3}
    >>> fe.evaluate(**run, metrics=fe.metrics.map(2))["map"].value
    0.25
    """
    return _of_queries("map", k)


def precision_at(k: int) -> Metric:
    """The relevant rows among each query's first `k`, over `k` even where it has fewer rows.

    >>> import fastevals as fe
    >>> run = {"y_true": [0, 1, 1], "y_score": [0.9, 0.5, 0.1], "query": ["a"] * 3}
    >>> fe.evaluate(**run, metrics=fe.metrics.precision_at(4))["precision_at"].value
    0.5
    """
    return _of_queries("precision_at", require_whole("k", k, 1), per_rank=True)


def recall_at(k: int) -> Metric:
    """The share of each query's relevant rows that are among its first `k`.

    >>> import fastevals as fe
    >>> run = {"y_true": [0, 1, 1], "y_score": [0.9, 0.5, 0.1], "query": ["a"] * 3}
    >>> fe.evaluate(**run, metrics=fe.metrics.recall_at(2))["recall_at"].value
    0.5
    """
    return _of_queries("recall_at", require_whole("k", k, 1))


def hit_rate(k: int) -> Metric:
    """The share of queries that have a relevant row among their first `k`.

    >>> import fastevals as fe
    >>> run = {"y_true": [0, 1, 1, 0], "y_score": [0.9, 0.5, 0.9, 0.5], "query": [1, 1, 2, 2]}
    >>> fe.evaluate(**run, metrics=fe.metrics.hit_rate(1))["hit_rate"].value
    0.5
    """
    return _of_queries("hit_rate", require_whole("k", k, 1))


def judged(k: int) -> Metric:
    """The share of each query's first `k` rows that have a grade, or of all if it has fewer.

    >>> import fastevals as fe
    >>> run = {"y_true": [0, None, 1], "y_score": [0.9, 0.5, 0.1], "query": ["a"] * 3}
    >>> fe.evaluate(**run, missing="drop", metrics=fe.metrics.judged(2))["judged"].value
    0.5
    """
    k = require_whole("k", k, 1)
    step = Step(f"judged at {k}", partial(share_judged, min(k, NO_CUT_OFF)))
    statistic = mean_of_items(RANKED_LISTS, step, is_share=True)
    about = "The share of the first k rows that have a grade"
    return Metric(Score(f"judged(k={k})", about, statistic, method=Method.HALL))


METRICS = [
    *(metric()._definition for metric in (ndcg, mrr, map)),
    Score(
        "query_auc",
        "The mean AUC of the queries that have both relevant rows and others",
        replace(ratio_of_items(RANKED_LISTS, Step("query_auc", query_area)), is_share=True),
        undefined="no query has both relevant rows and others",
    ),
]
