"""The other verbs' answers on one page."""

from importlib.util import find_spec
from pathlib import PurePath
from typing import Any, Literal, Unpack

from fastevals._errors import listing, warn
from fastevals.columns.keywords import Columns
from fastevals.inference.options import ANALYTIC, Interval
from fastevals.metrics._lookup import Metrics, as_metrics, definitions_of
from fastevals.passes.source import Rereadable
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import engine_of
from fastevals.results.page import Page
from fastevals.states.accumulator import Accumulator
from fastevals.studies._running import running
from fastevals.studies._sections import Sections
from fastevals.studies._subject import opened, with_further_columns
from fastevals.studies.predictions import Predictions


def report(
    data: Any = None,
    *,
    metrics: Metrics = None,
    baseline: str | None = None,
    by: str | list[str] | None = None,
    time: str | None = None,
    every: Literal["hour", "day", "week", "month", "year"] | int | None = None,
    title: str = "Model evaluation",
    interval: Interval = ANALYTIC,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **columns: Unpack[Columns],
) -> Page:
    """One HTML page with all that the rows or the state allow. It shows in a notebook.

    Args:
        baseline: The model to compare with. By default, the first.
        by: The names of columns to look for weak slices in. Each also gets a section. By
            default a state's own, which `[]` pools.
        time: The name of a column of dates, for a section on drift.
        every: As for `drift`. By default, what gives up to 36 periods.
        title: The page's heading.

    Three or more models get a leaderboard. Other arguments as for `evaluate`.

    >>> import fastevals as fe
    >>> page = fe.report(outcome={"old": [0, 1, 0, 0], "new": [1, 1, 0, 1]}, direction="higher")
    >>> page.write("report.html")
    >>> page
    <Page: What was evaluated, Metrics, Comparison>
    """
    definitions = definitions_of(metrics)
    if not (drawn := find_spec("matplotlib") is not None):
        warn("The report has no pictures, which need matplotlib: pip install matplotlib")
    with running(threads, progress):
        names = [by] if isinstance(by, str) else list(by or [])
        columns = with_further_columns(data, columns, definitions)
        source = opened(data, columns, definitions, None, interval, [names, time])
        if isinstance(source, Accumulator):
            names = source._state.settings.groups if by is None else names
        elif not isinstance(source, Rereadable | Predictions):
            source, columns = Predictions(source, **columns), {}  # bound once for all sections
        options = {"interval": interval, "level": level}
        sections = Sections(source, columns, as_metrics(definitions), options, drawn)
        return Page(title, sections.all(_origin_of(data), baseline, names, time, every))


def _origin_of(data: Any) -> str:
    if engine := engine_of(data):
        return f"a {engine.title()} frame"
    files = ["standard input" if path == "-" else PurePath(path).name for path in paths_of(data)]
    return listing(files) or "in memory"
