"""The commands of batch jobs: accumulate, merge and warmup."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import fastevals as fe
from fastevals.cli import flags
from fastevals.cli.app import app
from fastevals.cli.streams import say
from fastevals.runtime.pool import using_threads
from fastevals.states.accumulator import MOST_SCORES

StateFile = Annotated[Path, Parameter(name=["--output", "-o"], help="The state file to write.")]


def _save(total: fe.Accumulator, output: Path) -> None:
    total.save(output)
    say(f"{output}: {total.rows:,} rows, {total.dropped:,} dropped.")


@app.command
def accumulate(
    paths: flags.Paths,
    /,
    *,
    output: StateFile,
    columns: flags.Columns = flags.COLUMNS,
    metric: flags.MetricNames = None,
    by: flags.By = None,
    time: str | None = None,
    every: Literal["hour", "day", "week", "month", "year"] | None = None,
    intervals: flags.Methods = flags.METHODS,
    key: str | None = None,
    max_scores: int = MOST_SCORES,
    threads: flags.Threads = None,
) -> None:
    """Boil predictions down to a state file, which merges and evaluates.

    Args:
        time: A column of dates or timestamps, for drift. With it, --y-true may be left out.
        every: The shortest period that drift will be asked for.
        key: A name for these rows, such as their day. A merge refuses to count a key twice.
        max_scores: The most cells of scores for each model. Past it, scores are binned.
    """
    total = fe.Accumulator(
        metrics=metric,
        by=by,
        time=time,
        every=every,
        interval=intervals.chosen(),
        max_scores=max_scores,
        **columns.keywords(),
    )
    with using_threads(threads):
        total.update(paths, key=key)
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
