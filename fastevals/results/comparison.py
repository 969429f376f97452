"""The result of comparing models."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.results.call import derived
from fastevals.results.paper import Contender, best_of
from fastevals.results.plots.grids import plot_points
from fastevals.results.plots.style import text
from fastevals.results.report import Report
from fastevals.results.result import Row
from fastevals.results.rounding import Rounded
from fastevals.results.selection import distinct, matching
from fastevals.results.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ESTIMATE_COLUMNS = (
    dict.fromkeys(("metric", "label"), pa.string())
    | dict.fromkeys(("value", "std_error", "lower", "upper", "level"), pa.float64())
    | {"method": pa.string(), "n": pa.int64(), "note": pa.string()}
)
TEST_COLUMNS = {"p_value": pa.float64(), "p_adjusted": pa.float64(), "verdict": pa.string()}
_BASELINE_BY_NAME = "No baseline was named, so the model whose name sorts first stands as it."


class Differences(Report):
    """A `Report` of model minus baseline, plus baseline, p_value, p_adjusted and verdict."""

    _KEYS = ("model", "baseline", "metric", "label")
    _VALUE = "difference"
    _ESTIMATED = "the true difference"
    _NO_EFFECT = 0
    _IS_TESTED = True
    _CAPTION = "Each number is a difference: the model minus its baseline."

    def _best(self, rows: list[Row], numbers: list[Rounded], digits: int | None) -> list[bool]:
        """The baseline competes too. A difference does not show which is nearer to 0 or to 1."""
        models = [
            model if model.direction in ("higher", "lower") else model._replace(direction=None)
            for model in self._contenders(rows, numbers)
        ]
        baselines = [Contender(model.field, model.direction, 0.0, "") for model in models]
        is_best = best_of(models + baselines, digits)[: len(models)]
        # A loss may round to 0 and so tie with the baseline, but is never the best.
        return [
            best and model.merit(None) >= 0 for best, model in zip(is_best, models, strict=True)
        ]

    def _bold_meaning(self) -> str:
        return f"{super()._bold_meaning()} Where the baseline is best, nothing is bold."

    def _axis(self, metric: str | None) -> str:
        what = f"Difference in {metric}" if metric else "Difference"
        return f"{what} from {_baseline_of(self._table)}"

    def _view(self, most: int) -> View:
        view = super()._view(most)
        remarks = [_BASELINE_BY_NAME] if self._context.baseline_by_name else []
        return replace(view, footer=[*view.footer, *remarks])


class Agreement(Report):
    """How alike each model and its baseline behave: a `Report` with the column baseline.

    overlap_misclassifications, overlap_false_positives and overlap_false_negatives are the share
    of either model's mistakes that both make. pearson_predictions, pearson_errors and their
    Spearman counterparts are correlations. Models of scores count at their threshold.

    >>> import fastevals as fe
    >>> y, guesses = [0, 1] * 50, {"old": [0, 0, 1, 1] * 25, "new": [0, 1, 1, 1] * 25}
    >>> alike = fe.compare(y_true=y, y_pred=guesses).agreement
    >>> alike["overlap_misclassifications"].value
    0.5
    >>> axes = alike.plot("overlap_misclassifications")
    """

    _KEYS = Differences._KEYS

    def __init__(
        self, *report: Any, behaviour: Callable[[str], dict[str, Array]] | None, mass: Array | None
    ) -> None:
        """`behaviour` gives what a model did in each row, if the rows were kept."""
        super().__init__(*report)
        self._behaviour, self._mass = behaviour, mass

    def plot(
        self,
        metric: Any = None,
        *,
        ax: Any = None,
        model: str | None = None,
        baseline: str | None = None,
        bars: Literal["interval", "se"] = "interval",
    ) -> "Axes":
        """Draw two models' rows against each other, or a metric, and return the axes.

        Args:
            metric: "predictions" (the default), "errors", or one of the metrics.
            model, baseline: The pair, if there are several.
            bars, ax: As for `Report.plot`.
        """
        pair = {"model": model, "baseline": baseline}
        rows = matching(self._table, {key: name for key, name in pair.items() if name is not None})
        model, baseline = (self._table[key][rows[0]].as_py() for key in pair)
        x, y = (self._behaviour(name) if self._behaviour else {} for name in (baseline, model))
        kind = metric or "predictions"
        if kind not in ("predictions", "errors") or kind not in x or kind not in y:
            return super().plot(metric, bars=bars, ax=ax)
        if bars != "interval":
            raise InputError(f"A plot of {kind} has no bars. Plot a metric, or leave bars out.")
        names = f"{baseline}: {kind}", f"{model}: {kind}"
        return plot_points(x[kind].astype(float), y[kind].astype(float), self._mass, names, 1, ax)

    def _axis(self, metric: str | None) -> str:
        return f"{metric or 'Agreement'} with {_baseline_of(self._table)}"


def _baseline_of(table: pa.Table) -> str:
    first, *others = distinct(table["baseline"])
    return "each baseline" if others else text(first)


class Comparison(Differences):
    """What `compare` returns: a `Report` of each model minus its baseline, on the same rows.

    The added columns are baseline, p_value, p_adjusted and verdict. p_adjusted is Holm's, over all
    the rows of a metric.

    >>> import fastevals as fe
    >>> y, guesses = [0, 1] * 50, {"old": [0, 0, 1, 1] * 25, "new": [0, 1, 1, 1] * 25}
    >>> gain = fe.compare(y_true=y, y_pred=guesses)["accuracy"]
    >>> gain.baseline, gain.value, gain.verdict
    ('old', 0.25, 'better')
    """

    def __init__(self, *report: Any, agreement: Callable[[], Agreement]) -> None:
        super().__init__(*report)
        self._agreement = agreement
        self._footer = ["Verdicts follow the p-values after Holm's adjustment within each metric."]

    @lazy
    @derived
    def agreement(self) -> Agreement:
        """How alike the models' mistakes, predictions and errors are."""
        return self._agreement()
