"""What the plots share: axes, colours, and text that stays text."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array, numbers_in
from fastevals._errors import InputError, optional_import, require_choice
from fastevals._types import Array
from fastevals.results.rounding import UNNAMED_MODEL, key_text, percent
from fastevals.results.view import visible

# Okabe and Ito's seven colours, safe for colour-blind readers, and five more. The three cycles
# have no common factor, so two lines of one colour never share a dash or a marker.
_COLOURS = [
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#7F3FBF", "#8C510A", "#999999"),
]
_DASHES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))]
_MARKERS = "osD^vPX<>*pdh"
_SPREADS = {"se": ("std_error", "standard error"), "sd": ("spread", "standard deviation")}
_MOST_ENTRIES_INSIDE = 5
_INCHES_A_CHARACTER, _LEAST_CHARACTERS_ACROSS = 0.08, 40
_LEGEND_CHARACTERS, _HANDLE_CHARACTERS = 60, 10  # what fits across, and what a marker takes
_LONGEST_LABEL = 44  # that leaves room on its line to say what the bars are
GUIDE = {"color": "#777777", "linewidth": 0.9, "linestyle": (0, (2, 2)), "zorder": 1}
_BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
MOST_SERIES = 24
_is_off_screen = ContextVar("is_off_screen", default=False)
_own_figures: WeakSet[Any] = WeakSet()  # which, unlike a caller's, may be resized


def axes(ax: Any, width: float = 6.4, height: float = 4.6) -> Any:
    if ax is None:
        if _is_off_screen.get():
            new_figure = optional_import("matplotlib.figure", "matplotlib", "Plotting").Figure
        else:
            new_figure = optional_import("matplotlib.pyplot", "matplotlib", "Plotting").figure
        ax = new_figure(figsize=(width, height), layout="constrained").subplots()
        _own_figures.add(ax.figure)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(value: Any, most: int = 32) -> str:
    """Shortened in the middle, where names differ least, and with no dollar to start a formula."""
    whole = visible(key_text(value))
    short = whole if len(whole) <= most else f"{whole[: most // 2]}…{whole[-(most // 2) + 1 :]}"
    return short.replace("$", r"\$")


def with_bars(
    table: pa.Table, bars: str, label: str, intervals: str = "intervals"
) -> tuple[pa.Table, str]:
    """The table with the ends of these `bars` as lower and upper, and a label that names them."""
    spreads = [name for name, (column, _) in _SPREADS.items() if column in table.column_names]
    require_choice("bars", bars, ["interval", *spreads])
    joint = "\n" if len(label) > _LONGEST_LABEL else " "
    if bars == "interval":
        if np.isnan(level := table["level"][0].as_py()):
            return table, label
        return table, f"{label},{joint}with {percent(level)} {intervals}"
    column, words = _SPREADS[bars]
    value, spread = numbers_in(table["value"]), numbers_in(table[column])
    if np.isnan(spread).all():
        raise InputError(f'No value here has a {words}. Use bars="interval".')
    for name, end in {"lower": value - spread, "upper": value + spread}.items():
        table = table.set_column(table.column_names.index(name), name, numbers_array(end))
    return table, f"{label},{joint}± 1 {words}"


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
    ax: Any,
    xlabel: str,
    ylabel: str,
    legend: Sequence[tuple[Any, str]] = (),
    heading: str | None = None,
    crowded: bool = False,
) -> Any:
    """`legend` pairs what was drawn with its name. It goes below, where it covers nothing.

    A caller's figure may have no room there, so it goes inside, or beside if long or `crowded`.
    """
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    if ax.figure in _own_figures:
        ax.figure.set_figwidth(max(ax.figure.get_figwidth(), least_width(ax)))
    handles, names = [handle for handle, _ in legend], [name for _, name in legend]
    if names in ([], [UNNAMED_MODEL]):
        return ax
    place: dict[str, Any] = {}
    if ax.figure in _own_figures:
        place = _room_below(ax, names, heading)
    elif len(names) > (1 if crowded else _MOST_ENTRIES_INSIDE):
        place = _BESIDE
    look = {"fontsize": "small", "title_fontsize": "small", "handlelength": 3, "title": heading}
    # The names go in afterwards, as Matplotlib leaves out any that starts with an underscore.
    box = ax.legend(handles, ["-"] * len(names), **look, **place)
    for entry, name in zip(box.get_texts(), names, strict=True):
        entry.set_text(name)
    return ax


def least_width(ax: Any) -> float:
    """The inches that the names of the lines and the label beneath them need, side by side."""
    names = max((len(label.get_text()) for label in ax.get_yticklabels()), default=0)
    label = max(map(len, ax.get_xlabel().split("\n")))
    return _INCHES_A_CHARACTER * (names + max(label, _LEAST_CHARACTERS_ACROSS))


def _room_below(ax: Any, names: list[str], heading: str | None) -> dict[str, Any]:
    """Make the figure taller, so that the axes keep their size, and give the legend's place."""
    columns = max(_LEGEND_CHARACTERS // (max(map(len, names)) + _HANDLE_CHARACTERS), 1)
    lines = math.ceil(len(names) / columns) + bool(heading)
    ax.figure.set_figheight(ax.figure.get_figheight() + 0.18 * lines)
    past_the_label = 4.2 + 1.4 * ax.get_xlabel().count("\n")  # in units of the font's size
    anchor = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": past_the_label}
    return anchor | {"ncols": columns, "frameon": False}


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
