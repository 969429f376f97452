"""The commands. Each hands its flags to a verb, which is imported only then."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

from cyclopts import App, Parameter

import fastevals as fe
from fastevals._errors import InputError, require_choice
from fastevals._rules import parse_rule, parse_subject
from fastevals._version import __version__
from fastevals.cli import flags, say
from fastevals.cli.output import (
    GATE,
    OUTPUT,
    PLOT,
    GateFlags,
    OutputFlags,
    PlotFlags,
    Rules,
    write_and_judge,
)
from fastevals.columns.keywords import Columns
from fastevals.metrics._lookup import definitions_of, further_columns
from fastevals.results.export import is_stream
from fastevals.results.report import Report
from fastevals.results.result import Result
from fastevals.runtime.pool import using_threads

app = App(
    name="fastevals",
    help="How good is this model, and how sure are we?",
    help_epilogue="Any command takes --config FILE, which reads its flags from TOML.",
    version=__version__,
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
)
_Answer = TypeVar("_Answer")
StateFile = Annotated[Path, Parameter(name=["--output", "-o"], help="The state file to write.")]


def _ask(verb: Callable[..., _Answer], given: dict[str, Any], **changed: Any) -> _Answer:
    """`given` has a command's arguments. The verb gets each group's, and those that it names."""
    named = inspect.getfullargspec(verb).kwonlyargs
    groups = {name: group for name, group in given.items() if hasattr(group, "keywords")}
    keywords = {name: given[name] for name in named if name in given.keys() - groups.keys()}
    for group in groups.values():
        keywords |= group.keywords()
    data, keywords = flags.opened(given["paths"], keywords | changed)
    answer = verb(data, **keywords)
    if not isinstance(answer, Report) or "metrics" not in named:
        return answer
    if lacking := _unmeasured(given["out"], answer):
        # The default metrics depend on the data, so only now is it known that they will not do.
        metrics = [*(keywords["metrics"] or answer._context.spellings), *lacking]
        return verb(data, **keywords | {"metrics": metrics})
    return answer


def _bound(paths: list[str], columns: flags.Columns) -> "fe.Predictions":
    data, keywords = flags.opened(paths, columns.keywords())
    return fe.Predictions(data, **keywords)


def _unmeasured(out: OutputFlags, report: Report) -> list[str]:
    """The metrics that a gate's rules name, and that the report lacks."""
    rules = map(parse_rule, out.require or []) if isinstance(out, GateFlags) else ()
    named = (parse_subject(rule.metric, report.__contains__).metric for rule in rules)
    return [metric for metric in dict.fromkeys(named) if len(report) and metric not in report]


@app.command
def evaluate(
    paths: flags.Paths,
    /,
    *,
    study: flags.Study = flags.STUDY,
    by: flags.By = None,
    out: GateFlags = GATE,
    plot_kind: Literal["intervals", "predicted", "residuals"] = "intervals",
) -> int:
    """Each model's metrics, with confidence intervals."""
    report = _ask(fe.evaluate, locals())
    if plot_kind == "intervals":
        return out.show_and_judge(report)

    def draw() -> object:
        return _bound(paths, study.columns).plot(plot_kind)

    return out.show_and_judge(report, draw=draw)


@app.command
def confusion(
    paths: flags.Paths,
    /,
    *,
    columns: flags.Columns = flags.COLUMNS,
    by: flags.By = None,
    normalize: Literal["true", "pred", "all", "row", "column", "total"] | None = None,
    out: PlotFlags = PLOT,
    threads: flags.Threads = None,
) -> None:
    """Which classes get mixed up.

    Args:
        normalize: Divide by each true class (row), each predicted class (column), or all rows
            (total).
    """
    out.show_and_plot(_ask(fe.confusion, locals()))


@app.command
def subsample(
    paths: flags.Paths,
    /,
    *,
    question: flags.Question = flags.QUESTION,
    by: flags.By = None,
    fractions: Annotated[list[float] | None, flags.listed("fraction")] = None,
    sizes: Annotated[list[int] | None, flags.listed("size")] = None,
    repeats: int = 100,
    replace: bool = False,
    seed: int = 0,
    interval: Literal["analytic", "wald", "none"] = "analytic",
    level: float = 0.95,
    summary: bool = False,
    out: PlotFlags = PLOT,
    plot_kind: Literal["all", "one", "mean"] = "all",
) -> None:
    """How much a metric moves with the size of the test set.

    Args:
        fractions: Shares of the rows to draw. Default: 0.05, 0.1, ... 1.
        sizes: Numbers of rows, or of clusters, to draw instead.
        repeats: Draws of each size.
        replace: Draw with replacement.
        summary: Export a row per size, as the table shows, instead of a row per draw.
    """
    study = _ask(fe.subsample, locals(), interval=None if interval == "none" else interval)
    out.show_and_plot(study.summary if summary else study, partial(study.plot, plot_kind))


@app.command
def sample_size(
    paths: flags.Paths,
    /,
    *,
    question: flags.Question = flags.QUESTION,
    margin: float,
    relative: bool = False,
    baseline: str | None = None,
    power: float = 0.8,
    by: flags.By = None,
    level: float = 0.95,
    out: OutputFlags = OUTPUT,
) -> None:
    """How many test rows a margin of error needs.

    Args:
        margin: Half the width that the interval should have.
        relative: Read the margin as a share of the metric's value.
        baseline: Give the rows needed to detect a difference of the margin from this model.
        power: The chance of detecting that difference.
    """
    out.show(_ask(fe.sample_size, locals()))


@app.command
def demo(*, out: PlotFlags = PLOT) -> None:
    """Evaluate two models of flight delays on a packaged sample."""
    report = fe.evaluate(
        fe.datasets.flights(),
        y_true="late",
        y_score=["p_logistic", "p_boosted"],
        cluster="date",
        missing="drop",
    )
    report._footer = [
        "Will a flight from New York be late? The clusters are days, whose flights share weather.",
        "Data: nycflights13 (CC0), US Bureau of Transportation Statistics, via Hadley Wickham.",
    ]
    out.show_and_plot(report)


@app.command
def compare(
    paths: flags.Paths,
    /,
    *,
    study: flags.Study = flags.STUDY,
    baseline: str | None = None,
    all_pairs: bool = False,
    agreement: bool = False,
    by: flags.By = None,
    out: GateFlags = GATE,
) -> int:
    """Whether each model is better than the baseline.

    Args:
        baseline: Default: the first model.
        all_pairs: Compare each model with every earlier one.
        agreement: Show how alike the models behave instead.
    """
    return out.show_and_judge(_ask(fe.compare, locals()), "agreement" if agreement else None)


@app.command
def leaderboard(
    paths: flags.Paths,
    /,
    *,
    study: flags.Study = flags.STUDY,
    by: flags.By = None,
    out: GateFlags = GATE,
) -> int:
    """Which of many models is best."""
    return out.show_and_judge(_ask(fe.leaderboard, locals()))


@app.command
def ratings(
    paths: flags.Paths,
    /,
    *,
    left: str,
    right: str,
    outcome: str,
    controls: Annotated[flags.Several, flags.listed("control")] = None,
    by: flags.Several = None,
    cluster: str | None = None,
    serial: str | None = None,
    crossed: tuple[str, str] | None = None,
    sample_weight: str | None = None,
    count: str | None = None,
    missing: Literal["error", "drop"] = "error",
    encoding: str | None = None,
    escape: str | None = None,
    intervals: flags.Intervals = flags.INTERVALS,
    out: GateFlags = GATE,
    threads: flags.Threads = None,
) -> int:
    """How strong each model is, by its battles with the others.

    Args:
        left: The column that names one model of each battle.
        right: The column that names the other.
        outcome: The column of the left model's share of the win, from 0 to 1. Or of text: the
            winner's name, the name of its column, left, right, or a word that starts with tie.
        controls: Numeric columns to fit beside the strengths, such as a difference in length.
        by: A column whose groups are each rated on their own. Repeat for several.
        cluster: A column whose shared values mark battles that are not independent.
        serial: In place of --cluster, a column of dates whose nearby values are alike too.
        crossed: In place of --cluster, two columns, such as the prompt and the voter.
        sample_weight: A column of sampling weights.
        count: A column of how many identical battles each row stands for.
        missing: What to do about rows with a missing value.
        encoding: The encoding of text files. Default: UTF-8.
        escape: What stands before a quote inside a quoted cell: a backslash, or a quote.
    """
    clustering = flags.Columns(cluster=cluster, serial=serial, crossed=crossed).keywords()
    return out.show_and_judge(_ask(fe.ratings, locals(), **clustering))


@app.command
def slices(
    paths: flags.Paths,
    /,
    *,
    study: flags.Study = flags.STUDY,
    by: list[str],
    depth: int = 1,
    min_rows: int = 30,
    disparity: bool = False,
    out: GateFlags = GATE,
) -> int:
    """Where a model does worse than on the other rows.

    Args:
        by: A column to slice by. Repeat for several.
        depth: 2 also takes the combinations of every two columns.
        min_rows: Smaller slices are left out.
        disparity: Show each column's largest gap between two slices instead.
    """
    gaps = _ask(fe.slices, locals())
    return out.show_and_judge(gaps.disparity if disparity else gaps)


@app.command
def drift(
    paths: flags.Paths,
    /,
    *,
    study: flags.Study = flags.STUDY,
    every: str,
    time: str | None = None,
    reference: Annotated[flags.Several, Parameter(consume_multiple=True)] = None,
    tolerance: float = 0.0,
    monitor: bool = False,
    shift: bool = False,
    by: flags.By = None,
    out: GateFlags = GATE,
) -> int:
    """Whether the earlier assessment still holds.

    Args:
        every: hour, day, week, month, year, or a number of rows.
        time: The column of dates or timestamps.
        reference: START END, or a file with the same columns. Default: the first period.
        tolerance: A change no larger than this is not drift.
        monitor: Make it safe to rerun as whole periods arrive: later ones change no verdict.
        shift: Show how the predictions have moved instead. This needs no --y-true.
    """
    if reference and len(reference) > 2:
        raise InputError("--reference takes START END, or one file.")
    span_or_rows: Any = reference
    if reference and len(reference) == 1:
        span_or_rows = _bound(reference, study.columns)
    periods = _ask(fe.drift, locals(), every=flags.period_of(every), reference=span_or_rows)
    return out.show_and_judge(periods, "shift" if shift or not len(periods) else None)


@app.command
def sweep(
    paths: flags.Paths,
    /,
    *,
    study: flags.Study = flags.STUDY,
    by: flags.By = None,
    best: str | None = None,
    subject_to: flags.Several = None,
    confidence: float | None = None,
    at: flags.Thresholds = None,
    points: int | None = None,
    bands: Literal["roc", "pr"] | None = None,
    out: PlotFlags = PLOT,
    plot_kind: Literal["roc", "pr", "gain", "threshold"] = "roc",
) -> None:
    """Counts and rates at every threshold, or the best threshold.

    Args:
        best: Find each curve's best threshold for this metric.
        subject_to: A constraint on the best threshold, such as "precision >= 0.8".
        confidence: Hold each constraint on new rows too, with a confidence such as 0.95.
        at: Give the class metrics at this threshold. Repeat for several, or give MODEL=NUMBER.
        points: Thin each curve to this many rows.
        bands: Give this curve on a grid, with bootstrap intervals.
    """
    choices = [choice for choice in (best, at, points, bands) if choice is not None]
    if len(choices) > 1 or (subject_to and not best):
        raise InputError(
            "Give at most one of --best, --at, --points and --bands; --subject-to goes with --best."
        )
    if confidence is not None and not subject_to:
        raise InputError("--confidence goes with --subject-to. For intervals, use --level.")
    data, keywords = flags.opened(paths, study.keywords())
    metric = keywords.pop("metrics")
    constrained = [parse_rule(rule).metric for rule in subject_to or []]
    for name in [*(metric or []), *filter(None, [best]), *constrained]:
        keywords |= further_columns(cast(Columns, keywords), definitions_of(name))
    curves = fe.sweep(data, by=by, **keywords)
    result: Result = curves
    if best is not None:
        result = curves._best(best, subject_to, confidence, curves._curves.request)
    elif at is not None:
        result = curves.at(flags.thresholds_of("--at", at), metric)
    elif bands is not None:
        result = curves.bands(bands)
    elif points is not None:
        result = curves.thinned(points)
    out.show_and_plot(result, lambda: curves.plot(plot_kind, metrics=metric or best))


@app.command
def calibration(
    paths: flags.Paths,
    /,
    *,
    columns: flags.Columns = flags.COLUMNS,
    bins: int = 10,
    strategy: Literal["quantile", "uniform"] = "quantile",
    by: flags.By = None,
    intervals: flags.Intervals = flags.INTERVALS,
    out: PlotFlags = PLOT,
    threads: flags.Threads = None,
) -> None:
    """Whether the probabilities mean what they say.

    Args:
        strategy: Bins of equal counts, or of equal widths.
    """
    out.show_and_plot(_ask(fe.calibration, locals()))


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
    out: GateFlags = GATE,
    plot_kind: Literal["runs", "folds", "qq", "differences"] = "runs",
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
    better = _direction(direction or [])
    comparison = _ask(fe.compare_runs, locals(), metrics=metric, direction=better)
    show = show or ("comparison" if len(comparison) else "distribution")
    part = None if show == "comparison" else show
    return out.show_and_judge(comparison, part, partial(comparison.plot, plot_kind))


def _direction(directions: list[str]) -> Any:
    if all("=" in text for text in directions):
        return dict(text.rsplit("=", 1) for text in directions)
    if len(directions) > 1:
        raise InputError("Give --direction once for all metrics, or each time as METRIC=higher.")
    return directions[0]


@app.command
def report(
    paths: flags.Paths,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("report.html"),
    study: flags.Study = flags.STUDY,
    baseline: str | None = None,
    by: flags.Several = None,
    time: str | None = None,
    every: str | None = None,
    title: str = "Model evaluation",
    require: Rules = None,
) -> int:
    """One HTML page to share: the verdict, then all that the given columns allow.

    Args:
        output: The page to write.
        baseline: The model to compare with. Default: the first.
        by: A column to slice by. Repeat for several, which each get a section.
        time: The column of dates or timestamps, for a section on drift.
        every: hour, day, week, month, year, or a number of rows. Default: what gives up to 36
            periods.
        title: The page's heading.
        require: A rule such as "f1 >= 0.6" for each model, "f1[model=new] >= 0.6" for one,
            "f1[baseline=old] > 0" for a difference, "change(f1) > -0.05" for each period, or
            "gap(f1) > -0.1" for each slice. Repeat for several. Writes the page, and exits with 0
            on a pass, 1 on a fail, and 3 if inconclusive.
    """
    from fastevals.studies.report.verb import origin_of

    if not is_stream(output):
        require_choice("--output's ending", output.suffix.lower(), (".html", ".htm"))
    page = _ask(fe.report, locals(), every=flags.period_of(every) if every else None)
    page._origin = origin_of(paths)  # since a tool's logs reach the verb as a table
    return write_and_judge(page, output)


def _save(total: "fe.Accumulator", output: Path) -> None:
    total.save(output)
    say(f"{output}: {total.rows:,} rows, {total.dropped:,} dropped.")


@app.command
def accumulate(
    paths: flags.Paths,
    /,
    *,
    output: StateFile,
    question: flags.Question = flags.QUESTION,
    by: flags.By = None,
    time: str | None = None,
    every: Literal["hour", "day", "week", "month", "year"] | None = None,
    intervals: flags.Methods = flags.METHODS,
    key: str | None = None,
    max_scores: int = 1_000_000,
) -> None:
    """Boil predictions down to a state file, which merges and evaluates.

    Args:
        time: A column of dates or timestamps, for drift. With it, --y-true may be left out.
        every: The shortest period that drift will be asked for.
        key: A name for these rows, such as their day. A merge refuses to count a key twice.
        max_scores: The most cells of scores for each model. Past it, scores are binned.
    """
    data, columns = flags.opened(paths, question.columns.keywords())
    total = fe.Accumulator(
        metrics=question.metric,
        by=by,
        time=time,
        every=every,
        interval=intervals.chosen(),
        max_scores=max_scores,
        **columns,
    )
    with using_threads(question.threads):
        total.update(data, key=key)
    _save(total, output)


@app.command
def merge(
    paths: Annotated[list[str], Parameter(help="State files, or globs or folders of them.")],
    /,
    *,
    output: StateFile,
) -> None:
    """Merge state files into one."""
    _save(fe.Accumulator.load(paths), output)


@app.command
def warmup(*, native: bool = False) -> None:
    """Compile the usual kernels into the cache, as when building an image.

    Args:
        native: Compile for this very CPU. Without it, the code runs on any that has AVX2.
    """
    from fastevals.runtime.warmup import warm_up
    from fastevals.studies._running import running

    with running(threads=None):
        warm_up(native)
    say(f"The usual kernels are compiled for {'this CPU' if native else 'any CPU with AVX2'}.")
