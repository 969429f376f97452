"""The command about training procedures: compare-runs."""

from typing import Annotated, Any, Literal, cast

from cyclopts import Parameter

import fastevals as fe
from fastevals._errors import InputError
from fastevals.cli import flags
from fastevals.cli.app import app
from fastevals.cli.output import GATE, PLOT, GateFlags, PlotFlags, show_and_judge


@app.command
def compare_runs(
    paths: flags.Paths,
    /,
    *,
    metric: Annotated[list[str], Parameter(help="A column of results. Repeat for several.")],
    model: str = "model",
    run: str | None = None,
    fold: str | None = None,
    baseline: str | None = None,
    test: str | None = None,
    direction: flags.Several = None,
    level: float = 0.95,
    encoding: str | None = None,
    escape: str | None = None,
    show: Literal["comparison", "distribution", "diagnostics"] | None = None,
    out: PlotFlags = PLOT,
    plot_kind: Literal["runs", "folds", "qq"] = "runs",
    gate: GateFlags = GATE,
) -> int:
    """Which training procedure is better, over folds or seeds.

    Args:
        model: The column that names the procedure.
        run: The column of seeds or repeats. Default: run, if there is one.
        fold: The column of folds. Default: fold, if there is one.
        baseline: The model to compare with. Default: the first.
        test: corrected_t (the default over folds), t, wilcoxon, or welch (the default over runs).
        direction: Which way is better: higher or lower, or METRIC=higher for each metric that needs
            it.
        level: The confidence level.
        encoding: The encoding of text files. Default: UTF-8.
        escape: What stands before a quote inside a quoted cell of a text file: a backslash, as
            Spark writes it, or a second quote.
        show: The table to give. Default: the comparison or, for one model, the distribution.
    """
    comparison = fe.compare_runs(
        paths,
        metrics=metric,
        model=model,
        run=run,
        fold=fold,
        baseline=baseline,
        test=cast("Any", test),
        direction=_direction(direction or []),
        level=level,
        encoding=encoding,
        escape=escape,
    )
    show = show or ("comparison" if len(comparison) else "distribution")

    def show_table() -> None:
        table = comparison if show == "comparison" else getattr(comparison, show)
        out.show_and_plot(table, lambda: comparison.plot(plot_kind))

    return show_and_judge(show_table, comparison, gate)


def _direction(directions: list[str]) -> Any:
    if all("=" in text for text in directions):
        return dict(text.rsplit("=", 1) for text in directions)
    if len(directions) > 1:
        raise InputError("Give --direction once for all metrics, or each time as METRIC=higher.")
    return directions[0]
