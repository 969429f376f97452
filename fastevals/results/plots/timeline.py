"""A metric over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals.results.optional import optional_import
from fastevals.results.plots import style


def plot_timeline(table: pa.Table, by: Sequence[str], ax: Any) -> Any:
    """Rings mark the periods with a verdict, and a dotted line the reference's value."""
    ax, entries, rings = style.axes(ax, 7.4, 4.2), [], []
    for index, (name, own) in enumerate(style.series(table, [*by, "model", "label"])):
        x, y = own["period"], own["value"]
        look = (
            style.line(index)
            | style.point(index)
            | ({"markersize": 2, "linewidth": 1} if len(x) > 60 else {})
        )
        entries.append((ax.plot(x, y, **look)[0], name))
        if "verdict" in own:
            style.shade(ax, x, own["lower"], own["upper"], index)
            ax.axhline(
                np.fmax.reduce(y - own["change"]), **style.GUIDE | {"color": style.colour(index)}
            )
            if (flagged := own["verdict"] != "unclear").any():
                rings = [
                    (
                        ax.plot(x[flagged], y[flagged], "ko", markersize=10, fillstyle="none")[0],
                        "changed",
                    )
                ]
    dated = not pa.types.is_integer(table["period"].type)
    if dated:
        dates = optional_import("matplotlib.dates", "matplotlib", "Plotting")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return style.finish(
        ax,
        "Period" if dated else "Block of rows",
        style.text(table["metric"][0].as_py(), 48),
        entries + rings,
    )
