"""Heat maps: the confusion matrix, and the density of many points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.results.plots import style
from fastevals.results.rounding import UNDEFINED

_MOST_NAMED_CLASSES = 40
_MOST_ANNOTATED_CLASSES = 12
MOST_DOTS = 2000
BINS = 120
_SLANTED = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def plot_matrix(matrix: Array, labels: Sequence[Any], shares: bool, ax: Any) -> Any:
    ax, size = style.axes(ax, 6.2, 5.2), len(labels)
    image = ax.imshow(matrix, cmap="Blues", vmin=0)
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="Share" if shares else "Rows")
    if size <= _MOST_NAMED_CLASSES:
        names = [style.text(label, 22) for label in labels]
        font = "medium" if size <= 15 else "x-small"
        slant = _SLANTED if sum(map(len, names)) > 36 else {}
        ax.set_xticks(range(size), names, fontsize=font, **slant)
        ax.set_yticks(range(size), names, fontsize=font)
    if size <= _MOST_ANNOTATED_CLASSES:
        look = {"ha": "center", "va": "center", "fontsize": 10 if size < 7 else 7}
        for (row, column), value in np.ndenumerate(matrix):
            ink = "white" if value > np.nanmax(matrix) * 0.6 else "black"
            ax.text(column, row, _annotation(value, shares), color=ink, **look)
    ax.set(xlabel="Predicted class", ylabel="True class")
    return ax


def _annotation(value: float, share: bool) -> str:
    if np.isnan(value):
        return UNDEFINED
    return format(value, ".2f" if share else ",.0f" if value >= 100 else ".3g")


def plot_points(
    x: Array, y: Array, mass: Array | None, names: tuple[str, str], slope: float, ax: Any
) -> Any:
    """Dots or, for many or weighted rows, their density. The guide has `slope` through 0."""
    ax = style.axes(ax, 6.0, 5.0)
    if len(x) <= MOST_DOTS and mass is None:
        ax.scatter(x, y, s=12, alpha=0.5, color=style.colour(0), linewidths=0)
    else:
        (x_edges, x_bins), (y_edges, y_bins) = _edges_and_bins(x), _edges_and_bins(y)
        density = np.bincount(y_bins * BINS + x_bins, mass, BINS**2).reshape(BINS, BINS)
        occupied = np.ma.masked_equal(density, 0)
        image = ax.pcolormesh(
            x_edges, y_edges, occupied, norm="log", cmap="viridis", rasterized=True
        )
        ax.figure.colorbar(image, ax=ax, shrink=0.8, label="Rows")
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    on_top = {"zorder": 3, "color": style.colour(1), "linewidth": 1.3}
    ax.axline((0, 0), slope=slope, **style.GUIDE | on_top)
    ax.set(**limits)  # the guide must not pull the origin into view
    xlabel, ylabel = (style.text(name, 56) for name in names)
    return style.finish(ax, xlabel, ylabel)


def _edges_and_bins(values: Array) -> tuple[Array, Array]:
    low, high = float(values.min()), float(values.max())
    width = (high - low) or 1.0
    bins = np.minimum(((values - low) * (BINS / width)).astype(np.int64), BINS - 1)
    return np.linspace(low, low + width, BINS + 1), bins
