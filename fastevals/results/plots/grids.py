"""Heat maps: the confusion matrix, and the density of many points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.results.plots import style

_MOST_NAMED_CLASSES = 40
_MOST_ANNOTATED_CLASSES = 12
_MOST_DOTS = 2000
_BINS = 120


def plot_matrix(matrix: Array, labels: Sequence[Any], shares: bool, ax: Any) -> Any:
    ax, size = style.axes(ax, 6.2, 5.2), len(labels)
    image = ax.imshow(matrix, cmap="Blues", vmin=0)
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="Share" if shares else "Rows")
    if size <= _MOST_NAMED_CLASSES:
        names, font = (
            [style.text(label, 22) for label in labels],
            "medium" if size <= 15 else "x-small",
        )
        slanted = (
            {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
            if sum(map(len, names)) > 36
            else {}
        )
        ax.set_xticks(range(size), names, fontsize=font, **slanted)
        ax.set_yticks(range(size), names, fontsize=font)
    for (row, column), value in np.ndenumerate(matrix) if size <= _MOST_ANNOTATED_CLASSES else ():
        written = (
            "–"
            if np.isnan(value)
            else f"{value:.2f}"
            if shares
            else f"{value:,.0f}"
            if value >= 100
            else f"{value:.3g}"
        )
        ink = "white" if value > np.nanmax(matrix) * 0.6 else "black"
        ax.text(
            column,
            row,
            written,
            ha="center",
            va="center",
            color=ink,
            fontsize=10 if size < 7 else 7,
        )
    ax.set(xlabel="Predicted class", ylabel="True class")
    return ax


def plot_points(
    x: Array, y: Array, mass: Array | None, names: tuple[str, str], slope: float, ax: Any
) -> Any:
    """Dots or, for many or weighted rows, their density. The guide has `slope` through 0."""
    ax = style.axes(ax, 6.0, 5.0)
    if len(x) <= _MOST_DOTS and mass is None:
        ax.scatter(x, y, s=12, alpha=0.5, color=style.colour(0), linewidths=0)
    else:
        (across, columns), (up, rows) = _binned(x), _binned(y)
        density = np.bincount(rows * _BINS + columns, mass, _BINS**2).reshape(_BINS, _BINS)
        image = ax.pcolormesh(
            across, up, np.ma.masked_equal(density, 0), norm="log", cmap="viridis", rasterized=True
        )
        ax.figure.colorbar(image, ax=ax, shrink=0.8, label="Rows")
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    ax.axline(
        (0, 0), slope=slope, **style.GUIDE | {"zorder": 3, "color": "#D55E00", "linewidth": 1.3}
    )
    ax.set(**limits)
    return style.finish(ax, style.text(names[0], 56), style.text(names[1], 56))


def _binned(values: Array) -> tuple[Array, Array]:
    low, high = float(values.min()), float(values.max())
    width = (high - low) or 1.0
    bins = np.minimum(((values - low) * (_BINS / width)).astype(np.int64), _BINS - 1)
    return np.linspace(low, low + width, _BINS + 1), bins
