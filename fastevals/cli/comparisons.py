"""The commands that set predictions against others: compare and drift."""

from typing import Annotated, Any

from cyclopts import Parameter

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
    period_of,
)
from fastevals.cli.gate import Require, status
from fastevals.cli.output import OUTPUT, OutputFlags, Plot, save_plot


@app.command
def compare(
    paths: Paths,
    /,
    *,
    columns: ColumnFlags = COLUMNS,
    baseline: str | None = None,
    all_pairs: bool = False,
    agreement: bool = False,
    metric: MetricNames = None,
    by: By = None,
    intervals: IntervalFlags = INTERVALS,
    out: OutputFlags = OUTPUT,
    plot: Plot = None,
    require: Require = None,
    threads: Threads = None,
) -> int:
    """Whether each model is better than the baseline.

    Parameters
    ----------
    baseline
        Default: the first model.
    all_pairs
        Compare each model with every earlier one.
    agreement
        Show how alike the models behave instead.
    """
    keywords = columns.keywords() | intervals.keywords()
    found = fe.compare(
        paths,
        baseline=baseline,
        all_pairs=all_pairs,
        metrics=metric,
        by=by,
        threads=threads,
        **keywords,
    )
    shown = found.agreement if agreement else found
    out.show(shown)
    save_plot(plot, shown.plot)
    return status(found, require)


@app.command
def drift(
    paths: Paths,
    /,
    *,
    columns: ColumnFlags = COLUMNS,
    every: str,
    time: str | None = None,
    reference: Annotated[Several, Parameter(consume_multiple=True)] = None,
    tolerance: float = 0.0,
    shift: bool = False,
    metric: MetricNames = None,
    by: By = None,
    intervals: IntervalFlags = INTERVALS,
    out: OutputFlags = OUTPUT,
    plot: Plot = None,
    threads: Threads = None,
) -> None:
    """Whether the earlier assessment still holds.

    Parameters
    ----------
    every
        hour, day, week, month, year, or a number of rows.
    time
        The column of dates or timestamps.
    reference
        START END, or a file with the same columns. Default: the first period.
    tolerance
        A change no larger than this is not drift.
    shift
        Show how the predictions have moved instead. This needs no --y-true.
    """
    if reference and len(reference) > 2:
        raise InputError("--reference takes START END, or one file.")
    known: Any = (
        fe.Predictions(reference, **columns.keywords())
        if reference and len(reference) == 1
        else reference
    )
    keywords = columns.keywords() | intervals.keywords()
    found = fe.drift(
        paths,
        time=time,
        every=period_of(every),
        reference=known,
        tolerance=tolerance,
        metrics=metric,
        by=by,
        threads=threads,
        **keywords,
    )
    shown = found.shift if shift or not len(found) else found
    out.show(shown)
    save_plot(plot, shown.plot)
