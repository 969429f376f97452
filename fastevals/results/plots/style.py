"""What the plots share: axes, colours, and text that stays text."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, optional_import
from fastevals._types import Array
from fastevals.results.rounding import UNNAMED_MODEL, key_text, percent
from fastevals.results.view import visible

# Okabe and Ito's colours, safe for colour-blind readers. Dashes and markers differ as well.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_DASHES = ["-", "--", "-.", ":"]
_MARKERS = "osD^vP"
GUIDE = {"color": "#777777", "linewidth": 0.9, "linestyle": (0, (2, 2)), "zorder": 1}
_BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
MOST_SERIES = 24
_is_off_screen = ContextVar("is_off_screen", default=False)


def axes(ax: Any, width: float = 6.4, height: float = 4.6) -> Any:
    if ax is None and _is_off_screen.get():
        figures = optional_import("matplotlib.figure", "matplotlib", "Plotting")
        ax = figures.Figure((width, height), layout="constrained").subplots()
    elif ax is None:
        pyplot = optional_import("matplotlib.pyplot", "matplotlib", "Plotting")
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(value: Any, most: int = 32) -> str:
    """Shortened in the middle, where names differ least, and with no dollar to start a formula."""
    whole = visible(key_text(value))
    short = whole if len(whole) <= most else f"{whole[: most // 2]}…{whole[-(most // 2) + 1 :]}"
    return short.replace("$", r"\$")


def with_level(label: str, table: pa.Table, intervals: str = "intervals") -> str:
    """An axis's label, with what its bars or shading are, if there are any."""
    level = table["level"][0].as_py()
    return label if np.isnan(level) else f"{label}, with {percent(level)} {intervals}"


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def line(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": _DASHES[index % len(_DASHES)], "linewidth": 1.7}


def point(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4.5}


def shade(ax: Any, x: Array, columns: dict[str, Array], index: int) -> None:
    ax.fill_between(
        x, columns["lower"], columns["upper"], color=colour(index), alpha=0.18, linewidth=0
    )


def error_bars(columns: dict[str, Array]) -> Array:
    """[side, row]: how far the intervals reach below and above their values."""
    return np.maximum([columns["value"] - columns["lower"], columns["upper"] - columns["value"]], 0)


def series(table: pa.Table, keys: Sequence[str]) -> Iterator[tuple[int, str, dict[str, Array]]]:
    """Each line's number, name and rows. It is named by the `keys` that vary, or by its model."""
    varying = [key for key in keys if len(table[key].unique()) > 1] or ["model"]
    row_keys = list(zip(*table.select(varying).to_pydict().values(), strict=True))
    numbers = {key: number for number, key in enumerate(dict.fromkeys(row_keys))}
    if len(numbers) > MOST_SERIES:
        raise InputError(
            f"{len(numbers):,} lines are too many to read; the limit is {MOST_SERIES}. "
            "Plot fewer groups or models."
        )
    row_numbers = np.array([numbers[key] for key in row_keys])
    for key, number in numbers.items():
        rows = table.filter(row_numbers == number)
        columns = {name: rows[name].to_numpy() for name in rows.column_names}
        yield number, ", ".join(map(text, key)) or text(columns["model"][0]), columns


def finish(
    ax: Any, xlabel: str, ylabel: str, legend: Sequence[tuple[Any, str]] = (), crowded: bool = False
) -> Any:
    """`legend` pairs what was drawn with its name. If `crowded`, it goes beside the axes."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    handles, names = [handle for handle, _ in legend], [name for _, name in legend]
    if names not in ([], [UNNAMED_MODEL]):
        place = _BESIDE if crowded or len(names) > 5 else {}
        # The names go in afterwards, as Matplotlib leaves out any that starts with an underscore.
        box = ax.legend(handles, ["-"] * len(names), fontsize="small", **place)
        for entry, name in zip(box.get_texts(), names, strict=True):
            entry.set_text(name)
    return ax


@contextmanager
def figure_of(draw: Callable[[], Any], settings: Any) -> Iterator[Any]:
    """The figure of the axes that `draw` returns, under these Matplotlib settings.

    It is drawn without pyplot, so that no window opens and the user's backend stays as it is.
    """
    matplotlib = optional_import("matplotlib", "matplotlib", "--plot")
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        if settings.get("svg.fonttype") == "none":  # the browser draws the text, in its own fonts
            warnings.filterwarnings("ignore", "Glyph .* missing")
        token = _is_off_screen.set(True)
        try:
            figure = draw().figure
        finally:
            _is_off_screen.reset(token)
        yield figure
