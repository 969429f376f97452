"""Any metric as a scorer for scikit-learn's searches.

`make_scorer` asks the estimator, so weights, metadata routing and tuned thresholds reach these
scorers as they do scikit-learn's own.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from fastevals._errors import InputError, listing, optional_import, require_choice
from fastevals._estimates import IDEALS
from fastevals._types import Array
from fastevals.binding import inputs
from fastevals.binding.classes import declared_labels, plain
from fastevals.columns.slots import is_matrix
from fastevals.inference.plan import needed_by
from fastevals.metrics._lookup import definition_of, further_columns, grouping_columns
from fastevals.metrics._metric import Definition, Metric
from fastevals.metrics._user import has_function
from fastevals.sklearn._arguments import argument, classes_in, warn_undefined
from fastevals.studies.evaluate import evaluate
from fastevals.summaries.user import UserFunction

# The estimator's methods that give these inputs, best first. `predict` gives any others.
_METHODS = {
    inputs.SCORES: ("decision_function", "predict_proba"),  # far out, probabilities tie
    inputs.PROBABILITIES: ("predict_proba",),
    inputs.CLASS_PROBABILITIES: ("predict_proba",),
    inputs.RANKED_LISTS: ("decision_function", "predict_proba", "predict"),
}
_SAME_FOR_EITHER_CLASS = ("roc_auc", "gini", "log_loss", "brier")


class Scorer(Protocol):
    """What `scorer` returns."""

    def __call__(
        self, estimator: Any, X: Any, y_true: Any, *, sample_weight: Any = None, **columns: Any
    ) -> float: ...

    def set_score_request(self, **requests: bool | str | None) -> "Scorer": ...


def scorer(
    metric: str | Metric,
    *,
    positive: Any = None,
    labels: Any = None,
    direction: Literal["higher", "lower"] | None = None,
) -> Scorer:
    """A metric for `scoring=`. Greater is better, so a loss is negated.

    A metric that is best at 0 or at 1 scores minus its distance from there. Further columns that
    the metric names, and a ranking's `query`, come by scikit-learn's metadata routing.

    Args:
        metric: A name, or an object from `fastevals.metrics`.
        positive: The positive class, unless the targets are booleans, {0, 1} or {-1, 1}.
        labels: All the classes, in case a fold lacks some.
        direction: Which is better, for a metric that does not say.

    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [2], [3]], ["ok", "fraud", "ok", "fraud"]
    >>> scorer("recall_at_fpr(0.25)", positive="fraud")(LogisticRegression().fit(X, y), X, y)
    0.5
    """
    sklearn = optional_import("sklearn", "scikit-learn", "scorer")
    from sklearn.metrics import make_scorer

    definition = definition_of(metric)
    if (needs := needed_by(definition)) in (inputs.OUTCOMES, inputs.SAMPLED_PASSES):
        raise InputError(
            f"{definition.name!r} is a metric of rows that are already scored, and an estimator "
            "gives predictions. Use a metric of those, or write one with fe.metrics.mean_of."
        )
    direction = _direction_of(definition, direction)
    methods = _METHODS.get(needs, ("predict",))
    if definition.takes == "scores":  # a user's function gets probabilities, as from `evaluate`
        methods = methods[::-1]
    labels = None if labels is None else sorted(declared_labels(labels))
    score = _Score(_picklable(definition), labels)
    made: Scorer = make_scorer(
        score,
        response_method=methods,
        greater_is_better=direction == "higher",
        **({} if positive is None else {"pos_label": plain(positive)}),
    )
    if columns := _columns_of(definition):
        with sklearn.config_context(enable_metadata_routing=True):
            made.set_score_request(**dict.fromkeys(columns, True), sample_weight=None)
    return made


def _direction_of(metric: Definition, direction: Any) -> Any:
    if direction is None and metric.direction is None:
        raise InputError(
            f"A search needs to know whether more of {metric.name!r} is better. Pass "
            'direction="higher" or direction="lower".'
        )
    if direction is not None:
        require_choice("direction", direction, ("higher", "lower"))
        if metric.direction not in (None, direction):
            raise InputError(f"{metric.name!r} has a direction of its own. Leave direction out.")
    return metric.direction or direction


def _picklable(metric: Definition) -> str | Metric:
    """Our own formulas are lambdas, so those metrics are kept as their text."""
    is_users = has_function(metric) or isinstance(metric.statistic, UserFunction)
    return Metric(metric) if is_users else metric.spelling or metric.name


def _columns_of(metric: Definition) -> list[str]:
    named = [*further_columns({}, [metric]).get("columns", {}), *grouping_columns([metric])]
    return ["query", *named] if needed_by(metric) == inputs.RANKED_LISTS else named


@dataclass(frozen=True, eq=False)
class _Score:
    """The function that `make_scorer` calls, with what the estimator answered."""

    metric: str | Metric
    labels: list[Any] | None

    @property
    def __name__(self) -> str:
        return definition_of(self.metric).name

    def __call__(
        self, y_true: Any, y_pred: Any, *, sample_weight: Any = None, pos_label: Any = None,
        **columns: Any,
    ) -> float:  # fmt: skip
        metric = definition_of(self.metric)
        if missing := [name for name in _columns_of(metric) if name not in columns]:
            raise InputError(
                f"{metric.name!r} needs the column {missing[0]!r}. Call sklearn.set_config("
                f"enable_metadata_routing=True), and pass {missing[0]}= to fit. If you call "
                f"set_score_request, include {missing[0]}=True."
            )
        keywords = {"y_true": y_true, "sample_weight": sample_weight, "positive": pos_label}
        keywords |= self._bound(metric, y_true, y_pred, pos_label)
        row, *others = evaluate(
            columns or None, metrics=Metric(metric), interval=None, progress=False, **keywords
        )
        if others:
            raise InputError(
                f"{metric.name!r} has a value for each class or output, and a search needs one. "
                "Pass positive= to the scorer, or use an average, such as 'f1_macro'."
            )
        if math.isnan(value := row.value):
            value = _in_place_of_nan(metric)
            warn_undefined(f"{metric.name} is undefined ({row.note}), and counts as {value:g}.")
        return abs(value - IDEALS[metric.direction]) if metric.direction in IDEALS else value

    def _bound(self, metric: Definition, y_true: Any, answer: Any, positive: Any) -> dict[str, Any]:
        """The estimator's answer, under the keywords that say what it is."""
        needs = needed_by(metric)
        if needs == inputs.RANKED_LISTS:
            return {"y_score": answer, "query": "query"}
        if needs == inputs.AS_GIVEN and np.asarray(answer).dtype.kind != "f":
            raise InputError(
                f"A classifier gives both classes and scores, and {metric.name!r} does not say "
                'which it takes. Make it with takes="scores" or takes="classes".'
            )
        if needs in (inputs.AS_GIVEN, inputs.NUMBERS):
            return {"y_pred": answer, "task": "regression"}
        if needs not in _METHODS:
            return {"y_pred": answer, "task": "classification", "labels": self.labels}
        if is_matrix(y_true):
            return {"y_score": answer}
        classes = self.labels or classes_in(argument("y_true", y_true))
        if answer.ndim == 1:
            return _of_two_classes(metric, answer, classes, positive)
        _require_classes(classes, answer.shape[1])
        if needs == inputs.SCORES and not metric.takes:
            if positive not in classes:
                raise InputError(
                    f"{metric.name!r} sets one class against the rest. Pass positive= to the "
                    f"scorer, one of {listing(classes)}, or use an average like 'roc_auc_macro'."
                )
            return {"y_score": answer[:, classes.index(positive)], "labels": classes}
        return {"y_proba": answer, "labels": classes}


def _of_two_classes(
    metric: Definition, scores: Array, classes: list[Any], positive: Any
) -> dict[str, Any]:
    """The scores are those of `positive` or, without one, of the greater class."""
    if needed_by(metric) == inputs.CLASS_PROBABILITIES:
        _require_classes(classes, 2)
        sides = (scores, 1 - scores) if positive == classes[0] else (1 - scores, scores)
        return {"y_proba": np.column_stack(sides), "labels": classes}
    if len(classes) > 2:
        _require_classes(classes, 2)
    if positive is None and len(classes) == 2 and metric.name in _SAME_FOR_EITHER_CLASS:
        positive = classes[1]
    return {"y_score": scores, "positive": positive}


def _require_classes(classes: list[Any], learned: int) -> None:
    if len(classes) != learned:
        raise InputError(
            f"The estimator knows {learned} classes, but the scorer has {len(classes)}: "
            f"{listing(classes)}. Use stratified folds, or give the scorer all of them as labels=."
        )


def _in_place_of_nan(metric: Definition) -> float:
    """A tuned threshold would take NaN for the best, so classes score 0, as in scikit-learn."""
    low, high = metric.bounds
    worst = {"higher": max(low, 0.0) if low > -math.inf else low, "lower": high}
    score = worst.get(str(metric.direction), math.nan)
    return score if needed_by(metric) == inputs.CLASSES and math.isfinite(score) else math.nan
