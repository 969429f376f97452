"""Curves over thresholds, and reliability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals.results.plots import style

_UNIT = (-0.02, 1.02)
_AXES = {
    "roc": ("False positive rate", "True positive rate"),
    "pr": ("Recall", "Precision"),
    "gain": ("Share of rows flagged", "Share of positives found"),
}


def plot_curve(
    kind: str, points: pa.Table, bands: pa.Table | None, keys: Sequence[str], ax: Any
) -> Any:
    ax, entries = style.axes(ax, 5.6, 5.0), []
    for index, (name, own) in enumerate(style.series(points, keys)):
        flagged = own["tp"] + own["fp"]
        x, y = {
            "roc": (own["fpr"], own["tpr"]),
            "pr": (own["tpr"], own["precision"]),
            "gain": (flagged / flagged[-1], own["tpr"]),
        }[kind]
        entries.append((ax.plot(x, y, **style.line(index))[0], name))
        if kind == "pr":
            ax.axhline(own["precision"][-1], **style.GUIDE)
    if bands is not None:
        for index, (_, own) in enumerate(style.series(bands, keys)):
            style.shade(
                ax, own["fpr" if kind == "roc" else "recall"], own["lower"], own["upper"], index
            )
    if kind != "pr":
        ax.plot([0, 1], [0, 1], **style.GUIDE)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    return style.finish(ax, *_AXES[kind], entries)


def plot_against_threshold(points: pa.Table, keys: Sequence[str], ax: Any) -> Any:
    ax, entries = style.axes(ax), []
    for index, (name, own) in enumerate(style.series(points, [*keys, "metric"])):
        finite = np.isfinite(own["threshold"])
        drawn = ax.plot(
            own["threshold"][finite],
            own["value"][finite],
            drawstyle="steps-post",
            **style.line(index),
        )
        entries.append((drawn[0], name))
    metrics = points["metric"].unique().to_pylist()
    return style.finish(
        ax, "Threshold", style.text(metrics[0], 48) if len(metrics) == 1 else "Value", entries
    )


def plot_reliability(bins: pa.Table, keys: Sequence[str], ax: Any) -> Any:
    ax, entries = style.axes(ax, 5.6, 5.0), []
    for index, (name, own) in enumerate(style.series(bins, keys)):
        bars = style.reaches(own["value"], own["lower"], own["upper"])
        look = style.line(index) | style.point(index) | {"linewidth": 1.2}
        entries.append((ax.errorbar(own["mean_score"], own["value"], bars, **look), name))
    top = min(max(ax.get_xlim()[1], ax.get_ylim()[1]), _UNIT[1])
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    ax.set(xlim=(_UNIT[0] * top, top), ylim=(_UNIT[0] * top, top))
    return style.finish(ax, "Mean predicted probability", "Observed share", entries)
