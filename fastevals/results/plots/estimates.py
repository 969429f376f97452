"""Values with their intervals: a report's, and a subsampling study's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals.results.plots import style
from fastevals.results.rounding import percent

_MOST_LINES = 60


def plot_intervals(table: pa.Table, keys: Sequence[str], xlabel: str, ax: Any) -> Any:
    """A line for each combination of `keys`, with the models side by side on it."""
    varying = [
        key
        for key in keys
        if len(table[key].drop_null().unique()) + (key != "label" and table[key].null_count > 0) > 1
    ]
    rows = table.select(varying or ["metric"]).to_pylist()
    names = [
        tuple(value for key, value in row.items() if (key, value) != ("label", None))
        for row in rows
    ]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    shown = min(len(places), _MOST_LINES)
    placed = table.append_column("_place", pa.array([places[name] for name in names]))
    models = list(style.series(placed.filter(placed["_place"].to_numpy() < shown), ["model"]))
    ax, entries = style.axes(ax, 6.8, 1.5 + shown * (0.16 + 0.1 * len(models))), []
    for index, (name, own) in enumerate(models):
        y = own["_place"] + (index - (len(models) - 1) / 2) * 0.6 / len(models)
        bars = style.reaches(own["value"], own["lower"], own["upper"])
        entries.append(
            (ax.errorbar(own["value"], y, xerr=bars, linestyle="none", **style.point(index)), name)
        )
    ax.set_yticks(
        range(shown),
        [", ".join(style.text(part, 28) for part in name) for name in list(places)[:shown]],
    )
    if "verdict" in table.column_names:
        ax.axvline(0, **style.GUIDE)
    ax.set_ylim(shown - 0.5, -0.5)
    if shown < len(places):
        ax.set_title(f"The first {shown} of {len(places):,}", fontsize="medium")
    level = table["level"][0].as_py()
    return style.finish(
        ax,
        xlabel if np.isnan(level) else f"{xlabel}, with {percent(level)} intervals",
        "",
        entries,
        crowded=True,
    )


def plot_subsamples(
    draws: pa.Table, summary: pa.Table, keys: Sequence[str], overlay: bool, unit: str, ax: Any
) -> Any:
    ax, entries = style.axes(ax), []
    shown = draws.filter(draws["repeat"].to_numpy() < (200 if overlay else 1))
    for index, ((name, own), (_, per_size)) in enumerate(
        zip(style.series(shown, keys), style.series(summary, keys), strict=True)
    ):
        if overlay:
            runs = own["value"].reshape(len(per_size["size"]), -1)
            ax.plot(
                per_size["size"],
                runs,
                color=style.colour(index),
                alpha=0.15,
                linewidth=0.7,
                rasterized=True,
            )
            drawn = ax.plot(
                per_size["size"],
                per_size["mean"],
                **style.line(index) | style.point(index),
                markeredgecolor="white",
            )[0]
        else:
            bars = style.reaches(own["value"], own["lower"], own["upper"])
            drawn = ax.errorbar(
                own["size"], own["value"], bars, linestyle="none", capsize=2, **style.point(index)
            )
        ax.axhline(per_size["full_value"][0], **style.GUIDE)
        entries.append((drawn, name))
    ax.set_title(
        "Every run, and their mean" if overlay else "One run, with its intervals", fontsize="medium"
    )
    return style.finish(
        ax, f"Test set size, in {unit}", style.text(draws["metric"][0].as_py(), 48), entries
    )
