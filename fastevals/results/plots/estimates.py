"""Values with their spread: a report's, and those of folds or runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.results.plots import style
from fastevals.results.rounding import UNNAMED_MODEL

_MOST_LINES = 60
_MOST_GROUPED_LINES = 120
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def plot_intervals(
    table: pa.Table, keys: Sequence[str], xlabel: str, guide: float | None, ax: Any
) -> Any:
    """A line for each row. Several models are named under each combination of `keys`."""
    groups, models = _line_names(table, keys), table["model"].to_pylist()
    colours = {model: index for index, model in enumerate(dict.fromkeys(models))}
    names = [(model,) for model in models]
    if len(colours) == 1 and (models[0] == UNNAMED_MODEL or len(set(groups)) > 1):
        groups, names = names, groups
    blocks: dict[tuple[Any, ...], list[int]] = {}
    for row, group in enumerate(groups):
        blocks.setdefault(group, []).append(row)
    # A lone heading is needed only to name the one model.
    has_headings = len(blocks) > 1 or (names[0] != (models[0],) and models[0] != UNNAMED_MODEL)
    ticks, headings, line_of_row = list[tuple[Any, ...]](), [], np.full(len(table), -1)
    for heading, rows in blocks.items():
        if ticks and len(ticks) + len(rows) > _MOST_GROUPED_LINES:
            break
        if has_headings:
            headings.append(len(ticks))
            ticks.append(heading)
        shown = rows[:_MOST_GROUPED_LINES]
        line_of_row[shown] = len(ticks) + np.arange(len(shown))
        ticks += [names[row] for row in shown]
    ax = style.axes(ax, 6.8, 1.2 + 0.2 * len(ticks))
    # Colour follows a model from one group to the next. In a single group it would say nothing.
    looks = np.array([colours[model] if has_headings else 0 for model in models])
    for look in np.unique(looks[line_of_row >= 0]).tolist():
        drawn = np.flatnonzero((looks == look) & (line_of_row >= 0))
        _draw_bars(ax, table, drawn, line_of_row[drawn], look)
    _name_lines(ax, ticks, 36, guide)
    for line in headings:
        tick = ax.yaxis.get_major_ticks()[line]
        tick.label1.set_fontweight("bold")
        tick.tick1line.set_markersize(0)
        tick.gridline.set_linestyle("none")
    _say_if_cut(ax, len(ticks) - len(headings), len(table))
    return style.finish(ax, xlabel, "")


def _draw_bars(ax: Any, table: pa.Table, rows: Array, lines: Array, look: int) -> Any:
    columns = {name: table[name].to_numpy()[rows] for name in ("value", "lower", "upper")}
    bars = style.error_bars(columns)
    return ax.errorbar(columns["value"], lines, xerr=bars, linestyle="none", **style.point(look))


def plot_ranked(
    table: pa.Table,
    keys: Sequence[str],
    kinds: Mapping[str, Array],
    xlabel: str,
    guide: float | None,
    ax: Any,
    most: int = _MOST_LINES,
) -> Any:
    """A line for each of the first rows, in order. `kinds` names the sets of rows to tell apart."""
    shown, names = table.slice(0, most), _line_names(table, keys)[:most]
    ax, legend = style.axes(ax, 6.8, 1.6 + 0.22 * len(shown)), []
    for index, (name, of_kind) in enumerate(kinds.items()):
        if len(lines := np.flatnonzero(of_kind[: len(shown)])):
            legend.append((_draw_bars(ax, shown, lines, lines, index), name))
    _name_lines(ax, names, 36, guide)
    _say_if_cut(ax, len(names), len(table))
    return style.finish(ax, xlabel, "", legend if len(legend) > 1 else [])


def _name_lines(
    ax: Any, names: Sequence[tuple[Any, ...]], width: int, guide: float | None = None
) -> None:
    """From the top down."""
    ticks = [", ".join(style.text(part, width) for part in name) for name in names]
    ax.set_yticks(range(len(names)), ticks)
    ax.set_ylim(len(names) - 0.5, -0.5)
    if guide is not None:
        ax.axvline(guide, **style.GUIDE)


def _say_if_cut(ax: Any, shown: int, total: int) -> None:
    if shown < total:
        ax.set_title(f"The first {shown} of {total:,}", fontsize="medium")


def _line_names(table: pa.Table, keys: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each row's values of the keys that vary. A null label is no value, but a null group is."""
    values = {key: table[key].drop_null() if key == "label" else table[key] for key in keys}
    varying = [key for key in keys if len(values[key].unique()) > 1]
    return [
        tuple(
            f"against {value}" if key == "baseline" else value
            for key, value in row.items()
            if (key, value) != ("label", None)
        )
        for row in table.select(varying or ["metric"]).to_pylist()
    ]


def _dots(ax: Any, x: Array, y: Array, index: int) -> Any:
    return ax.plot(x, y, linestyle="none", alpha=0.7, markeredgewidth=0, **style.point(index))[0]


def plot_runs(results: dict[str, Array], metric: str, unit: str, ax: Any) -> Any:
    ax = style.axes(ax, 6.8, 1.5 + 0.6 * len(results))
    for index, values in enumerate(results.values()):
        # An even scatter that is the same every time.
        offsets = (np.arange(len(values)) * _GOLDEN_RATIO + 0.5) % 1 - 0.5
        _dots(ax, values, index + 0.4 * offsets, index)
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
        ax.barh(index, high - low, 0.6, low, color=style.colour(index), alpha=0.15)
        ax.vlines(median, index - 0.3, index + 0.3, color="black", linewidth=1.4, zorder=3)
    ax.use_sticky_edges = False
    _name_lines(ax, [(model,) for model in results], 28)
    ax.set_title(f"Every {unit}, with the median and quartiles", fontsize="medium")
    return style.finish(ax, style.text(metric, 48), "")


def plot_folds(results: dict[str, Array], metric: str, baseline: str, unit: str, ax: Any) -> Any:
    ax, base, name = style.axes(ax, 5.6, 5.2), results[baseline], style.text(metric)
    legend = [
        (_dots(ax, base, values, index), style.text(model))
        for index, (model, values) in enumerate(results.items())
        if model != baseline
    ]
    ends = [np.min(list(results.values())), np.max(list(results.values()))]
    ax.plot(ends, ends, **style.GUIDE)
    ax.set_aspect("equal")
    ax.set_title(f"A point per {unit}; on the line, the models tie", fontsize="medium")
    return style.finish(ax, f"{name} of {style.text(baseline)}", name, legend)


def plot_quantiles(results: dict[str, Array], metric: str, baseline: str | None, ax: Any) -> Any:
    """With a `baseline`, of the differences from it."""
    from scipy.special import ndtri

    ax, legend = style.axes(ax), []
    for index, (model, unsorted) in enumerate(results.items()):
        if model == baseline:
            continue
        values = np.sort(unsorted if baseline is None else unsorted - results[baseline])
        normal = ndtri((np.arange(len(values)) + 0.5) / len(values))
        guide = style.GUIDE | {"color": style.colour(index)}
        ax.plot(normal, values.mean() + values.std() * normal, **guide)
        legend.append((_dots(ax, normal, values, index), style.text(model)))
    ax.set_title("Normal values lie along their line", fontsize="medium")
    minus = "" if baseline is None else f", minus {style.text(baseline)}"
    return style.finish(ax, "Normal quantile", style.text(metric) + minus, legend)
