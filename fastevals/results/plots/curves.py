"""Curves over thresholds and over time, and reliability."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import optional_import
from fastevals._types import Array
from fastevals.results.plots import style
from fastevals.results.rounding import UNNAMED_MODEL, percent, with_interval

_MARGIN = 0.02
_GEOMETRIC_STEPS = 40
_LONGEST_STRAIGHT_STEP, _STEPS_IN_A_TIE = 0.005, 33
_BAND_COLUMNS = {"roc": ("fpr", "tpr"), "pr": ("recall", "precision")}
_AXES = {
    "roc": ("False positive rate", "True positive rate"),
    "pr": ("Recall", "Precision"),
    "gain": ("Share of rows flagged", "Share of positives found"),
}


def grid_for_bands(kind: str, points: pa.Table) -> Array:
    """Even steps, and geometric ones from the first row on, where a curve moves fastest."""
    x = points["fpr" if kind == "roc" else "tpr"].to_numpy()
    first = x.min(where=x > 0, initial=0.01)
    return np.union1d(np.linspace(0, 1, 101), np.geomspace(first, 0.05, _GEOMETRIC_STEPS))


def plot_curve(
    kind: str,
    points: pa.Table,
    bands: pa.Table | None,
    keys: Sequence[str],
    ax: Any,
    areas: pa.Table | None = None,
) -> Any:
    """`areas` is a report's table of the area under each curve, which the legend then gives."""
    ax, legend = style.axes(ax, 5.6, 5.0), []
    shadings = [] if bands is None else [band for *_, band in style.series(bands, keys)]
    for index, name, curve in style.series(points, keys):
        x, y = _path(kind, curve)
        (drawn,) = ax.plot(x, y, **style.line(index))
        legend.append((drawn, name))
        if kind == "pr":  # with every row flagged, precision is that of chance
            ax.axhline(curve["precision"][-1], **style.GUIDE)
        if shadings:
            style.shade(ax, *_band_along(kind, x, y, shadings[index]), index)
    if bands is not None:
        level = percent(bands["level"][0].as_py())
        ax.set_title(f"Shaded: a {level} interval at each point", fontsize="medium")
    if kind != "pr":
        ax.plot([0, 1], [0, 1], **style.GUIDE)
    ax.set(xlim=(-_MARGIN, 1 + _MARGIN), ylim=(-_MARGIN, 1 + _MARGIN))
    if areas is None:
        return style.finish(ax, *_AXES[kind], legend)
    entries = [
        (drawn, area if name == UNNAMED_MODEL else f"{name}: {area}")
        for (drawn, name), area in zip(legend, _areas_of_curves(points, keys, areas), strict=True)
    ]
    heading = "Average precision" if kind == "pr" else "AUC"
    if "level" in areas.column_names:
        _, heading = style.with_bars(areas, "interval", heading, "interval")
    return style.finish(ax, *_AXES[kind], entries, heading)


def _areas_of_curves(points: pa.Table, keys: Sequence[str], areas: pa.Table) -> list[str]:
    """In the order of the curves. The keys lead both tables, which may title them differently."""

    def keys_by_row(table: pa.Table) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.to_pylist() for column in table.columns[: len(keys)]), strict=True)

    rows = dict(zip(keys_by_row(areas), areas.to_pylist(), strict=True))
    of_curves = (rows[curve] for curve in dict.fromkeys(keys_by_row(points)))
    return [str(with_interval(row["value"], row["lower"], row["upper"])) for row in of_curves]


def _path(kind: str, curve: dict[str, Array]) -> tuple[Array, Array]:
    tp, fp = curve["tp"], curve["fp"]
    if kind == "roc":
        return curve["fpr"], curve["tpr"]
    if kind == "gain":
        return (tp + fp) / (tp + fp)[-1], curve["tpr"]
    # Among tied scores the counts grow in a straight line, and precision does not.
    points = np.arange(len(tp))
    long = np.flatnonzero(np.diff(curve["tpr"]) > _LONGEST_STRAIGHT_STEP)
    places = np.union1d(points, long[:, None] + np.linspace(0, 1, _STEPS_IN_A_TIE) ** 2)
    tp, fp, recall = (np.interp(places, points, column) for column in (tp, fp, curve["tpr"]))
    with np.errstate(invalid="ignore"):
        return recall, tp / (tp + fp)


def _band_along(
    kind: str, x: Array, y: Array, band: dict[str, Array]
) -> tuple[Array, dict[str, Array]]:
    """The band at the curve's points too, since between its own it must still hold the curve."""
    grid, value = (band[name] for name in _BAND_COLUMNS[kind])
    along, heights = np.append(grid, x), np.append(value, y)
    lower = np.minimum(np.interp(along, grid, band["lower"]), heights)
    upper = np.maximum(np.interp(along, grid, band["upper"]), heights)
    # Where the curve rises or falls at one place, the band takes in the whole step.
    places, place = np.unique(along, return_inverse=True)
    ends = {"lower": np.full(len(places), np.nan), "upper": np.full(len(places), np.nan)}
    np.fmin.at(ends["lower"], place, lower)
    np.fmax.at(ends["upper"], place, upper)
    return places, ends


def plot_against_threshold(points: pa.Table, keys: Sequence[str], ax: Any) -> Any:
    ax, legend = style.axes(ax), []
    for index, name, curve in style.series(points, [*keys, "metric"]):
        finite = np.isfinite(curve["threshold"])
        x, y = curve["threshold"][finite], curve["value"][finite]
        (drawn,) = ax.plot(x, y, drawstyle="steps-post", **style.line(index))
        legend.append((drawn, name))
    first, *others = points["metric"].unique().to_pylist()
    return style.finish(ax, "Threshold", "Value" if others else style.text(first, 48), legend)


def plot_reliability(bins: pa.Table, keys: Sequence[str], bars: str, ax: Any) -> Any:
    bins, ylabel = style.with_bars(bins, bars, "Observed share")
    ax, legend = style.axes(ax, 5.6, 5.0), []
    for index, name, curve in style.series(bins, keys):
        look = style.line(index) | style.point(index) | {"linewidth": 1.2}
        drawn = ax.errorbar(curve["mean_score"], curve["value"], style.error_bars(curve), **look)
        legend.append((drawn, name))
    (_, right), (_, upper) = ax.get_xlim(), ax.get_ylim()
    top = min(max(right, upper), 1 + _MARGIN)
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    ax.set(xlim=(-_MARGIN * top, top), ylim=(-_MARGIN * top, top))
    return style.finish(ax, "Mean predicted probability", ylabel, legend)


def plot_timeline(
    table: pa.Table, by: Sequence[str], changed: Array | None, ylabel: str, ax: Any
) -> Any:
    """Tested periods get intervals, a dotted line at the reference, and a ring if `changed`."""
    ax, legend, ring_legend = style.axes(ax, 7.4, 4.2), [], []
    if changed is not None:
        table = table.append_column("_changed", pa.array(changed))
    for index, name, periods in style.series(table, [*by, "model", "label"]):
        x, y = periods["period"], periods["value"]
        thinner = {"markersize": 2, "linewidth": 1} if len(x) > 60 else {}
        (drawn,) = ax.plot(x, y, **style.line(index) | style.point(index) | thinner)
        legend.append((drawn, name))
        if changed is None:
            continue
        style.shade(ax, x, periods, index)
        reference = np.fmax.reduce(y - periods["change"])  # the same in each period that has one
        ax.axhline(reference, **style.GUIDE | {"color": style.colour(index)})
        if (ringed := periods["_changed"]).any():
            (rings,) = ax.plot(x[ringed], y[ringed], "ko", markersize=10, fillstyle="none")
            ring_legend = [(rings, "changed")]
    dated = not pa.types.is_integer(table["period"].type)
    if dated:
        dates = optional_import("matplotlib.dates", "matplotlib", "Plotting")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if changed is not None:
        ax.set_title("Dotted: the reference", fontsize="medium")
    xlabel = "Period" if dated else "Block of rows"
    return style.finish(ax, xlabel, ylabel, legend + ring_legend, crowded=True)
