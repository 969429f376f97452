"""The result of an evaluation."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, require_choice
from fastevals._rules import parse_rule
from fastevals._types import Array
from fastevals.results.context import Context
from fastevals.results.estimate import Estimate
from fastevals.results.gate import Gate
from fastevals.results.plots.estimates import plot_intervals
from fastevals.results.plots.style import text
from fastevals.results.result import Result
from fastevals.results.rounding import UNDEFINED, cell, percent, plus_minus, with_interval
from fastevals.results.selection import group_keys, matching, require_one
from fastevals.results.view import View

Row = dict[str, Any]


class Report(Result):
    """Metrics with their intervals: a row per group, model, metric and class.

    The columns are the `by` columns, then model, metric, label, value, std_error, lower, upper,
    level, method, n and note. An undefined value is NaN, with the reason in note.

    >>> import fastevals as fe
    >>> report = fe.evaluate(y_true=[34.0, -6, 3, 9], y_pred=[15.0, -9, 2, 8])
    >>> report.task, report["mse"].value, report.get("mae", model="model").value
    ('regression', 93.0, 6.0)
    """

    __module__ = "fastevals"
    _KEYS: ClassVar[tuple[str, ...]] = ("model", "metric", "label")
    _VALUE: ClassVar[str] = "value"
    _ESTIMATED: ClassVar[str] = "the metric's true value"

    def __init__(
        self,
        table: pa.Table,
        context: Context,
        deviations: Array,
        replicates: Callable[[int], Array | None],
    ) -> None:
        super().__init__(table)
        self._context, self._deviations, self._replicates = context, deviations, replicates

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return self._context.task

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._context.dropped

    @property
    def _keys(self) -> list[str]:
        return [*self._context.by, *self._KEYS]

    def get(self, metric: Any, group: Any = None, **where: Any) -> Estimate:
        """The one row for `metric`, narrowed by group and by columns such as `model` or `label`.

        With several `by` columns, `group` is a tuple or a dict.
        """
        keys = {"metric": self._full_name(metric), **group_keys(group, self._context.by)}
        rows = matching(self._table, keys | where)
        require_one(self._table, rows, self._keys, self._context.by)
        return self._estimate(int(rows[0]))

    def check(self, *rules: str, group: Any = None, **where: Any) -> Gate:
        """Hold the intervals to rules like "roc_auc >= 0.62". The result is truthy on a pass.

        A rule applies to every row of its metric, unless narrowed as for `get`. The `.verdict` is
        "pass" if every interval meets its rule, "fail" if any lies wholly outside, and otherwise
        "inconclusive", as it is for NaN or a value without an interval.
        """
        if not rules:
            raise InputError('check needs at least one rule, like "roc_auc >= 0.62".')
        where = group_keys(group, self._context.by) | where
        checked = []
        for rule in map(parse_rule, rules):
            rows = matching(self._table, {"metric": self._full_name(rule.metric), **where})
            checked.append((rule, self._table.take(rows)))
        return Gate(checked, self._keys)

    def _full_name(self, metric: Any) -> Any:
        """A metric with parameters also answers to its bare name, and to its values alone."""
        name = getattr(metric, "name", metric)
        names = self._table["metric"].unique().to_pylist()
        fitting = [own for own in names if str(name).replace(" ", "") in _short_names(own)]
        return fitting[0] if len(fitting) == 1 and name not in names else name

    def __getitem__(self, metric: Any) -> Estimate:
        return self.get(metric)

    def __contains__(self, metric: Any) -> bool:
        return self._full_name(metric) in self._table["metric"].unique().to_pylist()

    def __iter__(self) -> Iterator[Estimate]:
        return map(self._estimate, range(len(self)))

    def _estimate(self, index: int) -> Estimate:
        return Estimate(self._table.slice(index, 1).to_pylist()[0], self._replicates(index))

    def _metric_title(self, row: Row, joined: str) -> str:
        """The metric's name, and its class unless that is the positive one."""
        per_class = row["label"] is not None and self._context.positive is None
        return joined.format(row["metric"], row["label"]) if per_class else str(row["metric"])

    def to_dict(self) -> dict[str, float]:
        """Flat numbers for an experiment tracker, under keys like "p_boosted/roc_auc.lower".

        A key joins the group, the model unless it is unnamed, and the metric with its class.
        """
        flat: dict[str, float] = {}
        for row in self._table.to_pylist():
            path = [
                _key_text(row[name])
                for name in self._keys[:-2]
                if (name, row[name]) != ("model", "model")
            ]
            row["metric"] = re.sub(r"[(),= ]+", "_", row["metric"]).rstrip(
                "_"
            )  # trackers refuse these
            key = "/".join([*path, self._metric_title(row, "{}_{}")])
            own = {key: row["value"]}
            if not math.isnan(row["lower"]):
                own |= {
                    f"{key}.{column}": row[column] for column in ("std_error", "lower", "upper")
                }
            if own.keys() & flat.keys():
                raise InputError(f"Two rows would share the key {key!r}. Use to_arrow() instead.")
            flat |= own
        return flat

    def format(
        self,
        uncertainty: Literal["interval", "se", "sd"] = "interval",
        *,
        style: Literal["markdown", "latex"] = "markdown",
    ) -> str:
        """A table of models by metrics, with a line that says what its uncertainty is."""
        require_choice("uncertainty", uncertainty, ("interval", "se", "sd"))
        require_choice("style", style, ("markdown", "latex"))
        rows, keys, notes = self._table.to_pylist(), self._keys[:-2], _Footnotes()
        grid: dict[tuple[Any, ...], dict[str, str]] = {}
        for row, deviation in zip(rows, self._deviations, strict=True):
            if uncertainty == "interval":
                value, interval = with_interval(row["value"], row["lower"], row["upper"])
                written = value if interval == UNDEFINED else f"{value} {interval}"
            else:
                written = plus_minus(
                    row["value"], row["std_error"] if uncertainty == "se" else deviation
                )
            own = grid.setdefault(tuple(row[key] for key in keys), {})
            own[self._metric_title(row, "{} ({})")] = f"{written} {notes.mark(row['note'])}".strip()
        metrics = list(dict.fromkeys(metric for own in grid.values() for metric in own))
        view = View(
            [*keys, *metrics],
            [
                [*map(_key_text, key), *(own.get(m, "") for m in metrics)]
                for key, own in grid.items()
            ],
            range(len(keys), len(keys) + len(metrics)),
            footer=[self._legend(uncertainty, rows), *notes.lines()],
        )
        return view.markdown() if style == "markdown" else view.latex()

    def plot(self, metric: Any = None, *, ax: Any = None) -> Any:
        """Draw the intervals by model and group, and return the axes.

        Without `metric`, all the metrics if they share the scale of a share, or else the first.
        """
        table = self._table
        alike = not (np.abs(table["value"].to_numpy()) > 1).any() and not self._context.by
        if metric is not None or not alike:
            table = table.take(
                matching(table, {"metric": self._full_name(metric or table["metric"][0].as_py())})
            )
        names = table["metric"].unique().to_pylist()
        keys = [key for key in self._keys if key != "model"]
        return plot_intervals(
            table, keys, text(names[0], 40) if len(names) == 1 else self._VALUE.capitalize(), ax
        )

    def _legend(self, uncertainty: str, rows: list[Row]) -> str:
        unit = "cluster" if self._context.clusters else "row"
        if all(math.isnan(row["lower"]) for row in rows):
            return "Values only: there are no intervals."
        if uncertainty == "interval":
            return f"Brackets hold {percent(rows[0]['level'])} confidence intervals, over {unit}s."
        if uncertainty == "se":
            return f"± is one standard error, over {unit}s."
        return (
            f"± is one standard deviation between {unit}s (the standard error × √{unit}s). "
            "It is not the uncertainty of the value."
        )

    def _extra_cells(self, row: Row) -> dict[str, str]:
        return {}

    def _view(self, most: int) -> View:
        rows, more = self._shown(most)
        keys = [key for key in self._keys if not self._goes_unsaid(key, rows)]
        notes, level, table = _Footnotes(), rows[0]["level"], []
        for row in rows:
            value, interval = with_interval(row["value"], row["lower"], row["upper"])
            cells = {self._VALUE: value}
            cells |= {} if math.isnan(level) else {f"{percent(level)} interval": interval}
            cells |= self._extra_cells(row) | (
                {"n": f"{row['n']:,}"} if self._context.by or "period" in row else {}
            )
            named = [cell(row[key]) if key == "label" else _key_text(row[key]) for key in keys]
            table.append([*named, *cells.values(), notes.mark(row["note"])])
        headers, width = [*keys, *cells, "note"], None if notes.lines() else -1
        meaning = (
            []
            if math.isnan(level)
            else [self._context.meaning(level, self._ESTIMATED), _methods(rows)]
        )
        return View(
            headers[:width],
            [row[:width] for row in table],
            range(len(keys), len(headers) - 1),
            len(keys) - ("label" in keys),
            self._context.title(),
            [*more, *notes.lines(), *filter(None, meaning), *self._footer],
        )

    def _goes_unsaid(self, key: str, rows: list[Row]) -> bool:
        usual: dict[str, list[Any]] = {"model": ["model"], "label": [None, self._context.positive]}
        return all(row[key] in usual.get(key, []) for row in rows)


def _short_names(metric: str) -> list[str]:
    tight = metric.replace(" ", "")
    return [tight, tight.partition("(")[0], re.sub(r"\(\w+=", "(", tight)]


def _key_text(value: Any) -> str:
    return "(null)" if value is None else str(value)


def _methods(rows: Sequence[Row]) -> str:
    users: dict[str, dict[str, None]] = {}
    for row in rows:
        if not math.isnan(row["lower"]):
            users.setdefault(row["method"], {})[row["metric"]] = None
    if len(users) == 1:
        return f"Method: {next(iter(users))}."
    listed = "; ".join(f"{method} for {', '.join(metrics)}" for method, metrics in users.items())
    return f"Methods: {listed}." if users else ""


class _Footnotes:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def mark(self, note: str) -> str:
        return f"({self._numbers.setdefault(note, len(self._numbers) + 1)})" if note else ""

    def lines(self) -> list[str]:
        return [
            f"({number}) {note[0].upper()}{note[1:]}." for note, number in self._numbers.items()
        ]
