"""Values with their intervals: a report's, and a subsampling study's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.results.plots import style

_MOST_LINES = 60
_MOST_OVERLAID_RUNS = 200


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
    ticks = [", ".join(style.text(part, 28) for part in name) for name in shown]
    ax.set_yticks(range(len(shown)), ticks)
    if guide is not None:
        ax.axvline(guide, **style.GUIDE)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    if len(shown) < len(lines):
        ax.set_title(f"The first {len(shown)} of {len(lines):,}", fontsize="medium")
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
    ax.set_yticks(range(len(shown)), [", ".join(style.text(p, 36) for p in name) for name in names])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    if guide is not None:
        ax.axvline(guide, **style.GUIDE)
    if len(shown) < len(table):
        ax.set_title(f"The first {len(shown)} of {len(table):,}", fontsize="medium")
    return style.finish(ax, xlabel, "", legend if len(legend) > 1 else [])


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
