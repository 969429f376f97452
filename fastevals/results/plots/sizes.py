"""A metric against the size of the test set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.results.plots import style

_MOST_OVERLAID_RUNS = 200
_MOST_NAMED_SIZES = 8
# The largest size over the smallest, from which the axis is logarithmic. The default sizes are
# evenly spaced, and stay below it.
_WIDE_SPAN = 30
# Of the room between two sizes: what each bar takes, and what all of them may.
_BAR_WIDTH, _MOST_WIDTH = 0.08, 0.7


def plot_every_run(
    draws: pa.Table, summary: pa.Table, keys: Sequence[str], ylabel: str, units: str, ax: Any
) -> Any:
    ax, legend = style.axes(ax), []
    shown = draws.filter(draws["repeat"].to_numpy() < _MOST_OVERLAID_RUNS)
    pairs = list(zip(style.series(shown, keys), style.series(summary, keys), strict=True))
    faint = {"alpha": 0.15 / len(pairs) ** 0.25, "linewidth": 0.7, "rasterized": True, "zorder": 1}
    for (index, name, rows), (_, _, per_size) in pairs:
        order = per_size["size"].argsort()
        sizes, look = per_size["size"][order], style.point(index) | style.line(index)
        runs = rows["value"].reshape(len(sizes), -1)[order]  # [size, repeat]
        ax.plot(sizes, runs, color=look["color"], **faint)
        (drawn,) = ax.plot(sizes, per_size["mean"][order], markeredgecolor="white", **look)
        legend.append((drawn, name))
    return _finish(ax, summary, keys, ylabel, units, "Every run, and their mean", legend)


def plot_bars_by_size(
    table: pa.Table, summary: pa.Table, keys: Sequence[str], ylabel: str, units: str, title: str,
    ax: Any,
) -> Any:  # fmt: skip
    """The bars of one size stand side by side, in the legend's order."""
    ax, legend, lines = style.axes(ax), [], list(style.series(table, keys))
    to_axis, from_axis = (np.log, np.exp) if _spans_decades(summary) else (np.asarray, np.asarray)
    steps = np.concatenate([np.diff(np.unique(to_axis(rows["size"]))) for *_, rows in lines])
    room = steps.min() if len(steps) else 1.0
    width = room * min(_BAR_WIDTH, _MOST_WIDTH / len(lines))
    for index, name, rows in lines:
        x = from_axis(to_axis(rows["size"]) + width * (index - (len(lines) - 1) / 2))
        look = style.point(index) | {"linestyle": "none", "linewidth": 1.2}
        legend.append((ax.errorbar(x, rows["value"], style.error_bars(rows), **look), name))
    return _finish(ax, summary, keys, ylabel, units, title, legend)


def _spans_decades(summary: pa.Table) -> bool:
    sizes: Array = summary["size"].to_numpy()
    return bool(sizes.max() >= _WIDE_SPAN * sizes.min())


def _finish(
    ax: Any, summary: pa.Table, keys: Sequence[str], ylabel: str, units: str, title: str,
    legend: list[tuple[Any, str]],
) -> Any:  # fmt: skip
    for index, _, per_size in style.series(summary, keys):
        ax.axhline(per_size["full_value"][0], **style.GUIDE | {"color": style.colour(index)})
    xlabel = f"Test set size, in {units}"
    if _spans_decades(summary):
        ax.set_xscale("log")
        xlabel += " (log scale)"
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if len(sizes := np.unique(summary["size"].to_numpy())) <= _MOST_NAMED_SIZES:
        ax.set_xticks(sizes)
        ax.set_xticks([], minor=True)
    ax.set_title(f"{title}. Dotted: the value on all {units}", fontsize="medium")
    return style.finish(ax, xlabel, ylabel, legend, crowded=True)
