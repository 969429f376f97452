"""A metric over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._types import Array
from fastevals.results.optional import optional_import
from fastevals.results.plots import style


def plot_timeline(table: pa.Table, by: Sequence[str], changed: Array | None, ax: Any) -> Any:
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
    metric = style.text(table["metric"][0].as_py(), 48)
    metric = metric if changed is None else style.with_level(metric, table)
    return style.finish(ax, "Period" if dated else "Block of rows", metric, legend + ring_legend)
