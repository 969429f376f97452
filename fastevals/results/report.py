"""The result of an evaluation."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_in, taken
from fastevals._errors import InputError
from fastevals._lazy import deferrable, lazy
from fastevals._rules import Rule, parse_rule, parse_subject
from fastevals._types import Array
from fastevals.results import rounding
from fastevals.results.call import derived
from fastevals.results.context import Context
from fastevals.results.estimate import Estimate
from fastevals.results.export import add_numbers, metric_key, path_of
from fastevals.results.gate import Check, Gate
from fastevals.results.joint import Uncertainty
from fastevals.results.paper import Contender, Entry, Footnotes, Layout, best_of, bold_meaning, grid
from fastevals.results.result import Evaluation, Row
from fastevals.results.selection import (
    Spelled,
    distinct,
    group_keys,
    matching,
    require_one,
    rows_of_metric,
)
from fastevals.results.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ReplicatesOfRow = Callable[[int], Array | None]
"""The bootstrap's values for a row, by its number."""
_NEAREST = "gap to the nearest value"  # what a row that is being printed holds besides its columns


class Report(Evaluation):
    """Metrics with their intervals: a row per group, model, metric and class.

    The columns are the `by` columns, then model, metric, label, value, std_error, lower, upper,
    level, method, n and note. An undefined value is NaN, with the reason in note.

    >>> import fastevals as fe
    >>> report = fe.evaluate(y_true=[34.0, -6, 3, 9], y_pred=[15.0, -9, 2, 8])
    >>> report.task, report["mse"].value, report.get("mae", model="model").value
    ('regression', 93.0, 6.0)
    >>> report.check("mae <= 100").verdict, report.to_dict()["mae"]
    ('pass', 6.0)
    >>> axes = report.plot("mae")
    """

    __module__ = "fastevals"
    _KEYS: ClassVar[tuple[str, ...]] = ("model", "metric", "label")
    _VALUE: ClassVar[str] = "value"
    _ESTIMATED: ClassVar[str] = "the metric's true value"
    _CAPTION: ClassVar[str] = ""  # what the numbers of `format` are, unless the metrics themselves
    _SCOPE: ClassVar[str] = ""  # what its intervals hold for, unless each for its own value
    _NO_EFFECT: ClassVar[float | None] = None
    _CONTRAST: ClassVar[str | None] = None  # a further column with an interval of its own
    _IS_TESTED: ClassVar[bool] = False  # whether it has p-values and verdicts
    # Making the table is a fifth of a small call, so these may wait until they are read.
    _table = deferrable[pa.Table]()
    _uncertainty = deferrable[Uncertainty]()

    def __init__(
        self,
        table: pa.Table | Callable[[], pa.Table],
        context: Context,
        uncertainty: Uncertainty | Callable[[], Uncertainty],
        replicates: ReplicatesOfRow | None = None,
    ) -> None:
        self._table, self._context = table, context
        self._uncertainty, self._replicates = uncertainty, replicates

    @property
    def task(self) -> str:
        """One of "classification", "regression", "outcome" and "ranking"."""
        return self._context.task

    @property
    def _keys(self) -> list[str]:
        return [*self._context.by, *self._KEYS]

    @property
    def _subject_keys(self) -> list[str]:
        """The keys that say whose metric a row holds."""
        return [key for key in self._keys if key not in ("metric", "label")]

    @property
    def _metric_names(self) -> list[str]:
        return distinct(self._table["metric"])

    @lazy
    def _level(self) -> float:
        """NaN if no intervals were asked for."""
        return float(self._table["level"][0].as_py())

    def get(self, metric: Any, group: Any = None, **where: Any) -> Estimate:
        """One row, as an `Estimate`. `report[metric]` is short for `report.get(metric)`.

        Args:
            metric: Its name, or the object that was asked for.
            group: Its value in `by` or, with several such columns, a tuple or a dict.
            **where: The values of other columns, such as `model` or `label`.
        """
        keys = {"metric": self._full_name(metric), **group_keys(group, self._context.by)}
        rows = matching(self._table, keys | where)
        require_one(self._table, rows, self._keys, self._context.by)
        return self._estimate(int(rows[0]))

    @derived
    def check(self, *rules: str, group: Any = None, **where: Any) -> Gate:
        """Hold the intervals to rules like "roc_auc >= 0.62". The `Gate` is truthy on a pass.

        Its `.verdict` is "pass" if every interval meets its rule, "fail" if any lies wholly outside
        even when widened for the number of estimates checked, and otherwise "inconclusive", as it
        is for NaN or a value without an interval.

        Args:
            *rules: Each applies to every row of its metric, unless it picks some, as
                "roc_auc[model=new] >= 0.62" does. "change(brier)" is a drift's change from its
                reference, and "gap(brier)" a slice's gap.
            group, where: Narrow the rows for all the rules, as for `get`.
        """
        if not rules:
            raise InputError('check needs at least one rule, like "roc_auc >= 0.62".')
        if not len(self):
            raise InputError("There are no estimates to check, as there are none without targets.")
        where = group_keys(group, self._context.by) | where
        return Gate([self._check(parse_rule(rule), where) for rule in rules], self._keys)

    def _check(self, rule: Rule, where: dict[str, Any]) -> Check:
        metric, contrast, picks = parse_subject(rule.metric, self.__contains__)
        spelled = {
            name: Spelled(text) for name, text in group_keys(picks, self._context.by).items()
        }
        rows = matching(self._table, {"metric": self._full_name(metric), **where}, spelled)
        if self._context.baseline_by_name and "baseline" not in where | spelled:
            raise InputError(
                f"A gate needs to know which model is the baseline. The models are in the order "
                f"of their names, which puts {self._table['baseline'][0].as_py()!r} first. Name it "
                "when you compare, with baseline= (--baseline), or in the rule, as in "
                "metric[baseline=name]."
            )
        if contrast is None:
            return Check(rule, None, rows, taken(self._table, rows), self._uncertainty.take(rows))
        if contrast != self._CONTRAST:
            verb = {"change": "drift", "gap": "slices"}[contrast]
            raise InputError(f"{contrast}(...) is for the result of {verb}. Name the metric alone.")
        rows = self._contrasted(rows)
        uncertainty = self._uncertainty.take(rows)._replace(least=-np.inf, most=np.inf)
        return Check(rule, contrast, rows, self._as_contrast(taken(self._table, rows)), uncertainty)

    def _contrasted(self, rows: Array) -> Array:
        """Those of these rows that were set against something."""
        return rows

    def _as_contrast(self, table: pa.Table) -> pa.Table:
        """With the contrast and its ends in the place of the value and its own."""
        for name, suffix in {"value": "", "lower": "_lower", "upper": "_upper"}.items():
            column = table[f"{self._CONTRAST}{suffix}"]
            table = table.set_column(table.column_names.index(name), name, column)
        return table

    def _full_name(self, metric: Any) -> Any:
        """A metric with parameters also answers to its bare name, and to its values alone."""
        name, names = getattr(metric, "name", metric), self._metric_names
        if isinstance(name, str) and name.partition("=")[0].strip() in names:  # a whole formula
            return name if name in names else name.partition("=")[0].strip()
        fitting = [full for full in names if _tight(str(name)) in _short_names(full)]
        return fitting[0] if len(fitting) == 1 and name not in names else name

    def __getitem__(self, metric: Any) -> Estimate:
        return self.get(metric)

    def __contains__(self, metric: Any) -> bool:
        return self._full_name(metric) in self._metric_names

    def __iter__(self) -> Iterator[Estimate]:
        return map(self._estimate, range(len(self)))

    def _estimate(self, index: int) -> Estimate:
        replicates = self._replicates(index) if self._replicates else None
        return Estimate(self._table.slice(index, 1).to_pylist()[0], replicates)

    def to_dict(self) -> dict[str, float]:
        """Flat numbers for an experiment tracker, under keys like "p_boosted/roc_auc.lower".

        A key joins the group, the model unless it is unnamed, the metric with its class, and any
        column but `value`, such as std_error, change, gap, rank or p_adjusted, where it is defined.
        """
        flat: dict[str, float] = {}
        unsaid = {*self._keys, "value", "level", "n"}
        for row in self._table.to_pylist():
            path = path_of(row, self._subject_keys)
            row["metric"] = metric_key(row["metric"])
            key = "/".join([*path, self._context.metric_title(row, "{}_{}")])
            numbers = {key: row["value"]} | {
                f"{key}.{column}": float(number)
                for column, number in row.items()
                if column not in unsaid and isinstance(number, int | float)
                if not math.isnan(number)
            }
            add_numbers(flat, numbers)
        return flat

    def _paper(self, layout: Layout) -> View:
        rows, keys = self._first_rows(len(self)), self._subject_keys
        title = self._context.metric_title
        with_deviations = zip(rows, self._uncertainty.deviation.tolist(), strict=True)
        numbers = [layout.written(row, spread, row[_NEAREST]) for row, spread in with_deviations]
        best = self._best(rows, numbers, layout.digits) if layout.bold_best else [False] * len(rows)
        entries = (
            Entry(tuple(map(row.get, keys)), title(row), number, is_best, row["note"])
            for row, number, is_best in zip(rows, numbers, best, strict=True)
        )
        caption = [self._CAPTION, self._legend(layout.uncertainty, rows)]
        if layout.uncertainty == "interval" and not _all_undefined(rows, "lower"):
            caption += [self._SCOPE, self._context.caution]
        if any(best):
            caption.append(self._bold_meaning())
        return grid(keys, entries, caption + self._context.class_facts())

    def _best(
        self, rows: list[Row], numbers: list[rounding.Rounded], digits: int | None
    ) -> list[bool]:
        """Which rows are to be bold."""
        return best_of(self._contenders(rows, numbers), digits)

    def _contenders(self, rows: list[Row], numbers: list[rounding.Rounded]) -> list[Contender]:
        """Models compete where all their other keys agree."""
        keys, direction = (
            [key for key in self._keys if key != "model"],
            self._context.directions.get,
        )
        return [
            Contender(tuple(map(row.get, keys)), direction(row["metric"]), row["value"], printed)
            for row, (printed, _) in zip(rows, numbers, strict=True)
        ]

    def _bold_meaning(self) -> str:
        return bold_meaning([key for key in self._subject_keys if key != "model"])

    def plot(
        self, metric: Any = None, *, bars: Literal["interval", "se"] = "interval", ax: Any = None
    ) -> "Axes":
        """Draw each model's value by group, and return the axes.

        Args:
            metric: By default, all the metrics if they are shares, or else the first.
            bars: The "interval", or ± one standard error ("se").
            ax: The Matplotlib axes to draw on. By default, new ones.
        """
        from fastevals.results.plots.estimates import plot_intervals
        from fastevals.results.plots.style import text, with_bars

        table = self._table
        beyond_shares = (np.abs(numbers_in(table["value"])) > 1).any()
        if metric is not None or beyond_shares or self._context.by:
            table = rows_of_metric(table, self._full_name(metric))
        first, *others = distinct(table["metric"])
        table, xlabel = with_bars(table, bars, self._axis(None if others else text(first, 40)))
        keys = [key for key in self._keys if key != "model"]
        return plot_intervals(table, keys, xlabel, self._NO_EFFECT, ax)

    def _axis(self, metric: str | None) -> str:
        """What a plot of one `metric`, or of several, measures."""
        return metric or "Value"

    def _first_rows(self, most: int) -> list[Row]:
        rows = super()._first_rows(most)
        gaps = rounding.nearest_gaps(np.array([row["value"] for row in rows], float)[:, None])
        return [row | {_NEAREST: gap} for row, (gap,) in zip(rows, gaps.tolist(), strict=True)]

    def _legend(self, uncertainty: str, rows: list[Row]) -> str:
        units = self._context.units
        if _all_undefined(rows, "lower"):
            return "Values only: there are no intervals."
        if uncertainty != "interval" and _all_undefined(rows, "std_error"):
            return "Values only: there are no standard errors."
        if uncertainty != "sd":
            return f"{self._context.legend(uncertainty, self._level)}."
        has_sums = (self._uncertainty.deviation < numbers_in(self._table["std_error"])).any()
        of_sums = ", of the mean where the metric is a sum" if has_sums else ""
        return (
            f"± is one standard deviation between {units} (the standard error × √{units}{of_sums})."
            " It is not the uncertainty of the value."
        )

    def _cells(self, row: Row) -> dict[str, str]:
        """What is printed between a row's keys and its size, by heading."""
        value, interval = Layout().written(row, gap=row[_NEAREST])
        cells = {self._VALUE: value}
        if not math.isnan(self._level):
            cells[f"{rounding.percent(self._level)} interval"] = interval or rounding.UNDEFINED
        if name := self._CONTRAST:
            ends = row[f"{name}_lower"], row[f"{name}_upper"]
            cells[name] = str(rounding.with_interval(row[name], *ends))
        if self._IS_TESTED:
            cells["adjusted p"] = rounding.p_value(row["p_adjusted"], row["level"])
            cells["verdict"] = row["verdict"]
        return cells

    def _view(self, most: int) -> View:
        rows, notes, lines = self._first_rows(most), Footnotes(), []
        keys = [key for key in self._keys if not self._goes_unsaid(key, rows)]
        noted, sized = any(row["note"] for row in rows), self._context.by or self._CONTRAST
        for row in rows:
            cells = self._cells(row) | ({"n": f"{row['n']:,}"} if sized else {})
            mark = [notes.mark(row["note"])] if noted else []
            lines.append([*(_key_cell(row, key) for key in keys), *cells.values(), *mark])
        footer = [*self._cut_notice(most), *notes.lines()]
        if not math.isnan(self._level):
            footer += [self._context.meaning(self._level, self._ESTIMATED), *_methods(rows)]
        return View(
            [*keys, *cells, *(["note"] if noted else [])],
            lines,
            numeric=range(len(keys), len(keys) + len(cells)),
            keys=len(keys) - ("label" in keys),
            title=self._context.title(),
            footer=[*footer, *self._footer],
        )

    def _goes_unsaid(self, key: str, rows: list[Row]) -> bool:
        usual: dict[str, list[Any]] = {
            "model": [rounding.UNNAMED_MODEL],
            "label": [None, self._context.positive],
        }
        return key in usual and all(row[key] in usual[key] for row in rows)


def _all_undefined(rows: list[Row], column: str) -> bool:
    return all(math.isnan(row[column]) for row in rows)


def _tight(name: str) -> str:
    """Spaces and quotes are optional in a metric's name, and ndcg@10 is ndcg(10)."""
    if "@" in name:
        from fastevals._cut_offs import as_calls

        name = as_calls(name)
    return re.sub("[ '\"]", "", name)


def _short_names(metric: str) -> list[str]:
    """For "fbeta(beta=2)": itself, "fbeta" and "fbeta(2)"."""
    tight = _tight(metric)
    return [tight, tight.partition("(")[0], re.sub(r"\(\w+=", "(", tight)]


def _key_cell(row: Row, key: str) -> str:
    """A null label is blank, as its metric has no class. A null group is a group like any other."""
    return rounding.cell(row[key]) if key == "label" else rounding.key_text(row[key])


def _methods(rows: Sequence[Row]) -> list[str]:
    """The line that names the intervals' methods, if there are any."""
    metrics_by_method: dict[str, list[str]] = {}
    for row in rows:
        if not math.isnan(row["lower"]):
            metrics_by_method.setdefault(row["method"], []).append(row["metric"])
    if len(metrics_by_method) <= 1:
        return [f"Method: {method}." for method in metrics_by_method]
    uses = (
        f"{method} for {', '.join(dict.fromkeys(metrics))}"
        for method, metrics in metrics_by_method.items()
    )
    return [f"Methods: {'; '.join(uses)}."]
