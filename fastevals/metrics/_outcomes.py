"""Metrics of numbers that were already scored."""

from dataclasses import replace
from functools import partial

from fastevals._errors import require_whole
from fastevals._estimates import Method
from fastevals.binding import inputs
from fastevals.metrics._metric import ANY, SHARE, Definition, Metric, Proportion, checked_number
from fastevals.summaries.base import Step
from fastevals.summaries.item_scores import passes_among
from fastevals.summaries.moments.means import mean_of_items
from fastevals.summaries.rankings.quantiles import Quantile, outcomes_as_positives

# It is for the user to say which way is better.
_OfOutcomes = partial(Definition, direction=None, bounds=ANY, method=Method.HALL)
_MEAN = _OfOutcomes(
    "mean",
    "The mean outcome. For pass or fail, the share that pass",
    mean_of_items(inputs.OUTCOMES),
)
_SHARE = mean_of_items(inputs.OUTCOMES, is_share=True)
_MEAN_SHARE = replace(_MEAN, statistic=_SHARE, bounds=SHARE)
_MEAN_PASS_RATE = replace(_MEAN_SHARE, method=Method.WILSON)
_SHARE_PASSED = replace(
    _MEAN_PASS_RATE, statistic=replace(_SHARE, is_proportion=True), right_or_wrong=True
)


def _quantile(name: str, about: str, share: float) -> Definition:
    step = Step("outcomes", outcomes_as_positives)
    statistic = Quantile(share=share, reads=inputs.OUTCOMES, reduce=step)
    return _OfOutcomes(name, about, statistic, method=Method.WOODRUFF, source="Woodruff (1952)")


METRICS = [
    replace(
        _MEAN,
        special_cases=(
            (inputs.PASS_OR_FAIL, _SHARE_PASSED),
            (inputs.SAMPLED_PASSES, _MEAN_PASS_RATE),
            (inputs.SHARES, _MEAN_SHARE),
        ),
    ),
    _quantile("median", "The median outcome", 0.5),
]


def quantile(q: float) -> Metric:
    """The outcome with a share `q` of the rows below it. Exactly between two, it is their mean.

    >>> import fastevals as fe
    >>> fe.evaluate(outcome=[12, 15, 11, 90, 14], metrics="quantile(0.9)")["quantile"].value
    90.0
    """
    q = checked_number("q", q, 0, 1)
    return Metric(_quantile(f"quantile(q={q})", "The outcome with a share q below it", q))


def pass_at(k: int) -> Metric:
    """The chance that at least one of `k` samples of an item passes, estimated without bias.

    >>> import fastevals as fe
    >>> graded = {"task": ["a"] * 4 + ["b"] * 4, "ok": [1, 0, 0, 0, 0, 0, 0, 0]}
    >>> fe.evaluate(graded, outcome="ok", item="task", metrics="pass_at(2)")["pass_at"].value
    0.25
    """
    about = "The chance that one or more of k samples of an item pass"
    return _of_samples("at", k, about, source="Chen et al. (2021)")


def pass_all(k: int) -> Metric:
    """The chance that all of `k` samples of an item pass, estimated without bias.

    >>> import fastevals as fe
    >>> graded = {"task": ["a"] * 4 + ["b"] * 4, "ok": [1, 1, 1, 0, 0, 0, 0, 1]}
    >>> fe.evaluate(graded, outcome="ok", item="task", metrics="pass_all(2)")["pass_all"].value
    0.25
    """
    return _of_samples("all", k, "The chance that all of k samples of an item pass")


def _of_samples(kind: str, k: int, about: str, source: str = "") -> Metric:
    k = require_whole("k", k, 1)
    step = Step(f"pass {kind} {k}", partial(passes_among, kind, k), takes_any_number=False)
    statistic = mean_of_items(inputs.SAMPLED_PASSES, step, is_share=True)
    name = f"pass_{kind}(k={k})"
    return Metric(Proportion(name, about, statistic, direction=None, source=source))
