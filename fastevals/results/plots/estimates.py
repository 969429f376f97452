"""Values with their spread: a report's, a subsampling study's, and those of folds or runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.results.plots import style

_MOST_LINES = 60
_MOST_OVERLAID_RUNS = 200
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def plot_intervals(
    table: pa.Table, keys: Sequence[str], xlabel: str, guide: float | None, ax: Any
) -> Any:
    """A line for each combination of `keys`, with the models side by side on it."""
    row_names = _line_names(table, keys)
    lines = {name: line for line, name in enumerate(dict.fromkeys(row_names))}
    row_lines, shown = np.array([lines[name] for name in row_names]), list(lines)[:_MOST_LINES]
    placed = table.append_column("_line", pa.array(row_lines)).filter(row_lines < len(shown))
    models = list(style.series(placed, ["model"]))
    ax, legend = style.axes(ax, 6.8, 1.5 + len(shown) * (0.16 + 0.1 * len(models))), []
    for index, name, rows in models:
        y = rows["_line"] + (index - (len(models) - 1) / 2) * 0.6 / len(models)
        bars, look = style.error_bars(rows), style.point(index)
        legend.append((ax.errorbar(rows["value"], y, xerr=bars, linestyle="none", **look), name))
    _name_lines(ax, shown, 28, len(lines), guide)
    return style.finish(ax, style.with_level(xlabel, table), "", legend, crowded=True)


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
            rows = {end: shown[end].to_numpy()[lines] for end in ("value", "lower", "upper")}
            look = style.point(index) | {"linestyle": "none"}
            legend.append(
                (ax.errorbar(rows["value"], lines, xerr=style.error_bars(rows), **look), name)
            )
    _name_lines(ax, names, 36, len(table), guide)
    return style.finish(ax, xlabel, "", legend if len(legend) > 1 else [])


def _name_lines(
    ax: Any, names: Sequence[tuple[Any, ...]], width: int, total: int, guide: float | None = None
) -> None:
    """From the top down. They are the first of a `total`."""
    ticks = [", ".join(style.text(part, width) for part in name) for name in names]
    ax.set_yticks(range(len(names)), ticks)
    ax.set_ylim(len(names) - 0.5, -0.5)
    if guide is not None:
        ax.axvline(guide, **style.GUIDE)
    if len(names) < total:
        ax.set_title(f"The first {len(names)} of {total:,}", fontsize="medium")


def _line_names(table: pa.Table, keys: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each row's values of the keys that vary. A null label is no value, but a null group is."""
    values = {key: table[key].drop_null() if key == "label" else table[key] for key in keys}
    varying = [key for key in keys if len(values[key].unique()) > 1]
    return [
        tuple(value for key, value in row.items() if (key, value) != ("label", None))
        for row in table.select(varying or ["metric"]).to_pylist()
    ]


def plot_subsamples(
    draws: pa.Table, summary: pa.Table, keys: Sequence[str], overlay: bool, units: str, ax: Any
) -> Any:
    ax, legend = style.axes(ax), []
    shown = draws.filter(draws["repeat"].to_numpy() < (_MOST_OVERLAID_RUNS if overlay else 1))
    pairs = zip(style.series(shown, keys), style.series(summary, keys), strict=True)
    for (index, name, rows), (_, _, per_size) in pairs:
        sizes, look = per_size["size"], style.point(index)
        if overlay:
            runs = rows["value"].reshape(len(sizes), -1)  # [size, repeat]
            ax.plot(sizes, runs, color=look["color"], alpha=0.15, linewidth=0.7, rasterized=True)
            look |= style.line(index)
            (drawn,) = ax.plot(sizes, per_size["mean"], markeredgecolor="white", **look)
        else:
            look |= {"linestyle": "none", "capsize": 2}
            drawn = ax.errorbar(rows["size"], rows["value"], style.error_bars(rows), **look)
        ax.axhline(per_size["full_value"][0], **style.GUIDE)
        legend.append((drawn, name))
    title = "Every run, and their mean" if overlay else "One run, with its intervals"
    ax.set_title(title, fontsize="medium")
    metric = style.text(draws["metric"][0].as_py(), 48)
    return style.finish(ax, f"Test set size, in {units}", metric, legend)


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
    _name_lines(ax, [(model,) for model in results], 28, len(results))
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
