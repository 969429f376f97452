"""The words for an estimate's method and notes, a chosen threshold and a needed sample size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import numpy as np

from fastevals._estimates import (
    BOOTSTRAP_METHODS,
    Estimates,
    Likeness,
    Method,
    Remark,
    Resampling,
    Unit,
)
from fastevals._types import Array
from fastevals.results.rounding import percent

_METHODS = {
    Method.NONE: "none",
    Method.WALD: "wald",
    Method.WILSON: "wilson",
    Method.WILSON_OVER_RANGE: "wilson over the range",
    Method.HALL: "hall",
    Method.DELONG: "logit delong",
    Method.DELONG_AND_NEWCOMBE: "logit delong and newcombe",
    Method.DELTA: "delta",
    Method.LOG_DELTA: "log delta",
    Method.LOGIT_DELTA: "logit delta",
    Method.MCNEMAR: "mcnemar mid-p",
    Method.PAIRED_T: "paired t",
    Method.PAIRED_DELONG: "paired delong",
    Method.PAIRED_INFLUENCE: "paired influence t",
    Method.WALD_OF_REPLICATES: "wald, bootstrap standard error",
    Method.PERCENTILE: "percentile bootstrap",
    Method.BASIC: "basic bootstrap",
    Method.BCA: "bca bootstrap",
    Method.STUDENTIZED: "studentized bootstrap",
    Method.DEBIASED: "debiased influence",
    Method.WOODRUFF: "woodruff",
    Method.PLAIN_DELTA: "delta",
}
_WIDENED_FOR = {
    Likeness.NONE: "",
    Likeness.NEAR_DATES: ", widened for serial dependence",
    Likeness.EITHER_COLUMN: ", widened for crossed clusters",
}
_UNITS = dict.fromkeys(Unit, "cluster") | {Unit.ROW: "row"}
_METHOD_PREFIXES = {
    Unit.ROW: "",
    Unit.CLUSTER: "clustered ",
    Unit.CROSSED_CLUSTER: "two-way clustered ",
    Unit.SERIAL_CLUSTER: "serially clustered ",
}
_REMARKS = {
    Remark.NOT_STUDENTIZED: "no standard error per replicate is known, so it is not studentized",
    Remark.ONE_SIDED_REPLICATES: (
        "every replicate lies to one side of the value, so these are percentiles"
    ),
    Remark.UNDEFINED_REPLICATES: "undefined in {amount} of {replicates:,} replicates",
    Remark.CLOSED_FORM_FOR_UNDEFINED: "so this is the closed form",
    Remark.CLOSED_FORM_FOR_CONSTANT: "the replicates do not vary, so this is the closed form",
    Remark.CLOSED_FORM_FOR_UNBOUNDED: (
        "too many replicates have no spread, so this is the closed form"
    ),
    Remark.TOO_MANY_UNDEFINED: "too many for an interval",
    Remark.NO_VARIATION: "these rows show no variation, which does not make the value certain",
    Remark.HEAVY_TAILS: "a few large losses dominate, and the rows may lack still larger ones",
    Remark.WHOLE_RANGE: "the interval stops at the most extreme row, so it may be too narrow",
    Remark.TOO_FEW_ROWS: "too few rows for an interval",
    Remark.ONE_UNIT: "one {unit} gives no interval",
    Remark.LONE_GROUPS: "{amount} of the groups that the formula reads have only one {unit}",
    Remark.OVERFLOW: "the variance overflows float64",
    Remark.MAY_BE_CROSSED: "only rows that share all the cluster columns count as related",
    Remark.FEW_CLUSTERS: "only {amount} clusters, so the interval may be too narrow",
    Remark.UNEQUAL_UNITS: (
        "the {unit}s weigh so unequally that they count as about {amount}, so the interval may be "
        "too narrow"
    ),
    Remark.FEW_DATES: (
        "near dates are so alike that these count as few, so the interval may be too narrow"
    ),
    Remark.NO_VALID_INTERVAL: "no valid interval exists for a maximum",
    Remark.NO_VALID_TEST: "no valid test exists for a maximum",
    Remark.UNDEFINED: "undefined: {reason}",
    Remark.UNDEFINED_FOR_A_MODEL: "undefined for a model: {reason}",
    Remark.DEPENDS_ON_ORDER: (
        "the function's value changes with the rows' order, as if it used an array of its own, "
        "so this may be wrong"
    ),
    Remark.CLIPPED: "{amount} of the rows gave their class no chance and were clipped",
    Remark.CERTAIN: (
        "some probabilities are 0 or 1, and one such row that is wrong would cost 36, which only "
        "the default interval of one model allows for"
    ),
    Remark.ABSENT_CLASSES: "leaves out {amount} of the classes, which no target has",
    Remark.ZEROED_CLASSES: "undefined for {amount} of the classes, which count as 0",
    Remark.UNPAID_CLASSES: "{amount} of the classes appear in no payoff",
    Remark.ZEROED_LABELS: "undefined for {amount} of the labels, which count as 0",
    Remark.LEFT_OUT_LABELS: "leaves out {amount} of the labels, for which it is undefined",
    Remark.OTHER_LABELS: "not tested, since the other side has a value for other classes or labels",
    Remark.NO_LABELS: "{amount} of the rows have no label, true or predicted, and count as 0",
    Remark.NOTHING_RELEVANT: "{amount} of the queries have nothing relevant, and count as 0",
    Remark.ONE_CLASS_QUERIES: "leaves out {amount} of the queries, whose rows are all one class",
    Remark.INFINITE_LOGITS: "{amount} of the probabilities are 0 or 1, and were clipped",
    Remark.SMALL_CLASS: "tends to be too high when a class is this small",
    Remark.PROXY_WORTH: "the proxy was worth about {amount} more {unit}s with true labels",
    Remark.PROXY_WORTHLESS: "the proxy adds nothing to the true labels",
    Remark.BINNED: "scores are binned",
    Remark.BINS_MOVE_VALUE: "that moves this by at most {amount}",
    Remark.OLD_BINS: "the bins are those of a state of format 1, which can be far coarser",
    Remark.COARSE_UNITS: "the {unit}s' bins are too coarse for a variance, so the interval is wide",
    Remark.BINS_AS_EDGES: "this bin ends where the state's bins do",
    Remark.NO_BOUND: "how far that moves this is not known, so there is no interval",
    Remark.BINS_MOVE_DIFFERENCE: "that moves the difference by at most {amount}",
    Remark.IS_REFERENCE: "in the reference, so not tested",
    Remark.NO_REFERENCE: "the reference has no value",
    Remark.NO_REST: "the other rows have no value",
    Remark.EMPTY_PERIOD: "this period has no rows",
    Remark.NO_SAMPLE_SIZE: "no size follows from a spread or margin of 0",
    Remark.ROUGH_SAMPLE_SIZE: "so few that the normal approximation is rough",
    Remark.UNSURE_SAMPLE_SIZE: "the need may be far greater than these rows suggest",
    Remark.IDENTICAL_RUNS: "the results are identical",
    Remark.CONSTANT_RUNS: "there is no variation to judge the difference by",
    Remark.TOO_FEW_RANKS: "too few differences for a signed-rank interval at this level",
    Remark.NO_NORMALITY_TEST: "needs 3 to 5,000 values that are not all equal",
}
# What the programmer can do about a remark.
_ADVICE = {
    Remark.WHOLE_RANGE: "add {unit}s",
    Remark.MAY_BE_CROSSED: "if sharing one is enough, use fe.Crossed",
    Remark.UNEQUAL_UNITS: "sample more of the heavy kind",
    Remark.FEW_DATES: "use a longer span",
    Remark.DEPENDS_ON_ORDER: "use mean_of or sample_weight",
    Remark.CERTAIN: "smooth them, or use brier",
    Remark.UNSURE_SAMPLE_SIZE: "plan for rows_upper, and ask again with more rows",
}
gives_advice = ContextVar("gives_advice", default=True)
BINNED_THRESHOLDS = (
    "Only the edges of bins were tried. The value is exact there, but a threshold inside a bin "
    "may do better, and there is no bound on how much."
)


@contextmanager
def without_advice() -> Iterator[None]:
    """The words that are made meanwhile are for a reader who cannot change the call."""
    token = gives_advice.set(False)
    try:
        yield
    finally:
        gives_advice.reset(token)


def in_words(texts: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def method_texts(estimates: Estimates) -> Array:
    texts = _all_method_texts(estimates.unit, estimates.resampling)
    return np.asarray(texts[estimates.likeness, estimates.poisson.astype(int), estimates.method])


@lru_cache(maxsize=64)
def _all_method_texts(unit: Unit, resampling: Resampling | None) -> Array:
    """Likenesses by schemes by methods."""

    def text(method: Method, scheme: str) -> str:
        if method in (Method.NONE, Method.WALD_OF_REPLICATES):
            return _METHODS[method]
        name = _METHOD_PREFIXES[unit] + _METHODS[method]
        if method not in BOOTSTRAP_METHODS or resampling is None:
            return name
        replicates, stratified = resampling
        return f"{name} ({scheme}, {replicates} replicates{', stratified' if stratified else ''})"

    texts = [[text(method, scheme) for method in Method] for scheme in ("multinomial", "poisson")]
    return np.array([np.array(texts, object) + _WIDENED_FOR[likeness] for likeness in Likeness])


def unit_text(unit: Unit) -> str:
    return _UNITS[unit]


def remark_text(remark: Remark | None) -> str:
    """For a remark that shows no amount."""
    return "" if remark is None else _REMARKS[remark]


def note_texts(estimates: Estimates, reason: str) -> Array:
    """`reason` says why the metric can be undefined."""
    (texts := np.empty(estimates.value.shape, object)).fill("")
    for remark in sorted(estimates.notes):
        amounts = np.broadcast_to(estimates.notes[remark], texts.shape)
        applies = amounts != 0
        distinct, index = np.unique(amounts[applies], return_inverse=True)
        variants = [_note_text(estimates, remark, amount, reason) for amount in distinct.tolist()]
        added = np.array(variants, object)[index]
        texts[applies] += np.where(texts[applies] == "", added, "; " + added)
    return texts


def _note_text(estimates: Estimates, remark: Remark, amount: float, reason: str) -> str:
    text = _REMARKS[remark]
    if remark in _ADVICE and gives_advice.get():
        text = f"{text}; {_ADVICE[remark]}"
    return text.format(
        amount=f"{int(amount):,}" if amount == int(amount) else f"{amount:.2g}",
        reason=reason,
        unit=_UNITS[estimates.unit],
        replicates=estimates.resampling and estimates.resampling.replicates,
    )


def threshold_meaning(level: float, bootstrapped: bool) -> str:
    if not bootstrapped:
        return (
            "The value is optimistic, since these rows chose the threshold. "
            "It is corrected unless intervals are turned off."
        )
    return (
        f"The threshold chosen in {percent(level)} of resamples lies between threshold_lower "
        "and threshold_upper. corrected_value is what to expect on new rows."
    )


def constraint_meaning(confidence: float | None) -> str:
    if confidence is None:
        return "The constraints hold on these rows. A confidence of 0.95 holds a share on new ones."
    return f"Each constraint holds for its metric's one-sided {percent(confidence)} Wilson bound."


def threshold_note(units: int, failures: int, replicates: int) -> str:
    if units < 2:
        return "one row or cluster gives no interval"
    if failures:
        return f"no threshold qualified in {failures:,} of {replicates:,} replicates"
    return ""


def sample_size_meaning(level: float, power: float | None) -> str:
    """`power` is None where the size is for an interval rather than a test."""
    if power is None:
        return f"rows gives a {percent(level)} interval of about ± margin, on data like these."
    return (
        f"rows detects a difference of margin {percent(power)} of the time, "
        f"in one test at the {percent(level)} level."
    )
