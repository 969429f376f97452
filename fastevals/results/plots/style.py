"""What the plots share: axes, colours, and text that stays text."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.results.optional import optional_import
from fastevals.results.view import visible

# Okabe and Ito's colours, safe for colour-blind readers. Dashes and markers differ as well.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_DASHES = ["-", "--", "-.", ":"]
_MARKERS = "osD^vP"
GUIDE = {"color": "#777777", "linewidth": 0.9, "linestyle": (0, (2, 2)), "zorder": 1}
MOST_SERIES = 24


def axes(ax: Any, width: float = 6.4, height: float = 4.6) -> Any:
    if ax is None:
        pyplot = optional_import("matplotlib.pyplot", "matplotlib", "Plotting")
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(value: Any, most: int = 32) -> str:
    """Shortened in the middle, where names differ least, and with no dollar to start a formula."""
    whole = visible("(null)" if value is None else str(value))
    short = whole if len(whole) <= most else f"{whole[: most // 2]}…{whole[-(most // 2) + 1 :]}"
    return short.replace("$", r"\$")


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def line(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": _DASHES[index % len(_DASHES)], "linewidth": 1.7}


def point(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4.5}


def shade(ax: Any, x: Array, lower: Array, upper: Array, index: int) -> None:
    ax.fill_between(x, lower, upper, color=colour(index), alpha=0.18, linewidth=0)


def reaches(value: Array, lower: Array, upper: Array) -> Array:
    return np.maximum([value - lower, upper - value], 0)


def series(table: pa.Table, keys: Sequence[str]) -> Iterator[tuple[str, dict[str, Array]]]:
    """The table split by `keys`: a name from those that vary, and the columns."""
    varying = [key for key in keys if len(table[key].unique()) > 1]
    names = list(zip(*(table[key].to_pylist() for key in varying), strict=True)) or [()] * len(
        table
    )
    index = {name: code for code, name in enumerate(dict.fromkeys(names))}
    if len(index) > MOST_SERIES:
        raise InputError(
            f"{len(index):,} lines are too many to read; the limit is {MOST_SERIES}. "
            "Plot fewer groups or models."
        )
    codes = np.array([index[name] for name in names])
    for name, code in index.items():
        own = table.filter(codes == code)
        label = ", ".join(text(part) for part in name) or text(own["model"][0].as_py())
        yield label, {column: own[column].to_numpy() for column in own.column_names}


def finish(
    ax: Any,
    xlabel: str,
    ylabel: str,
    entries: Sequence[tuple[Any, str]] = (),
    crowded: bool = False,
) -> Any:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    if entries and [label for _, label in entries] != ["model"]:
        beside = (
            {"loc": "upper left", "bbox_to_anchor": (1, 1)} if crowded or len(entries) > 5 else {}
        )
        legend = ax.legend(
            [handle for handle, _ in entries], ["-"] * len(entries), fontsize="small", **beside
        )
        for entry, (_, label) in zip(legend.get_texts(), entries, strict=True):
            entry.set_text(label)  # a label that starts with an underscore would be left out
    return ax
