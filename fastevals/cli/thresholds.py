"""The commands about scores: sweep and calibration."""

from typing import Literal

import fastevals as fe
from fastevals._errors import InputError
from fastevals.cli.app import app
from fastevals.cli.flags import (
    COLUMNS,
    INTERVALS,
    By,
    ColumnFlags,
    IntervalFlags,
    MetricNames,
    Paths,
    Several,
    Threads,
)
from fastevals.cli.output import OUTPUT, OutputFlags, Plot, save_plot
from fastevals.results.result import Result


@app.command
def sweep(
    paths: Paths,
    /,
    *,
    columns: ColumnFlags = COLUMNS,
    by: By = None,
    best: str | None = None,
    subject_to: Several = None,
    at: float | None = None,
    metric: MetricNames = None,
    points: int | None = None,
    bands: Literal["roc", "pr"] | None = None,
    intervals: IntervalFlags = INTERVALS,
    out: OutputFlags = OUTPUT,
    plot: Plot = None,
    plot_kind: Literal["roc", "pr", "gain", "threshold"] = "roc",
    threads: Threads = None,
) -> None:
    """Counts and rates at every threshold, or the best threshold.

    Parameters
    ----------
    best
        Find each curve's best threshold for this metric.
    subject_to
        A constraint on the best threshold, such as "precision >= 0.8".
    at
        Give the class metrics at this threshold.
    points
        Thin each curve to this many rows.
    bands
        Give this curve on a grid, with bootstrap intervals.
    """
    if sum(choice is not None for choice in (best, at, points, bands)) > 1 or (
        subject_to and not best
    ):
        raise InputError(
            "Give at most one of --best, --at, --points and --bands; --subject-to goes with --best."
        )
    curves = fe.sweep(paths, by=by, threads=threads, **columns.keywords(), **intervals.keywords())
    result: Result = curves
    if best is not None:
        result = curves._best(
            range(len(curves._curve_keys())), best, subject_to, curves._curves.request
        )
    elif at is not None:
        result = curves.at(at, metric)
    elif bands or points is not None:
        result = curves.bands(bands) if bands else curves.thinned(points or 0)
    out.show(result)
    save_plot(plot, lambda: curves.plot(plot_kind, metrics=metric or best))


@app.command
def calibration(
    paths: Paths,
    /,
    *,
    columns: ColumnFlags = COLUMNS,
    bins: int = 10,
    strategy: Literal["quantile", "uniform"] = "quantile",
    by: By = None,
    intervals: IntervalFlags = INTERVALS,
    out: OutputFlags = OUTPUT,
    plot: Plot = None,
    threads: Threads = None,
) -> None:
    """Whether the probabilities mean what they say.

    Parameters
    ----------
    strategy
        Bins of equal counts, or of equal widths.
    """
    keywords = columns.keywords() | intervals.keywords()
    found = fe.calibration(paths, bins=bins, strategy=strategy, by=by, threads=threads, **keywords)
    out.show(found)
    save_plot(plot, found.plot)
