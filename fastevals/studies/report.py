"""The other verbs' answers on one page."""

from importlib.util import find_spec
from typing import Any, Literal, Unpack

from fastevals._errors import warn
from fastevals.columns.keywords import Columns, require_known
from fastevals.inference.options import ANALYTIC, Interval
from fastevals.metrics._lookup import Metrics, as_metrics, definitions_of
from fastevals.reading.paths import paths_of
from fastevals.results.page import Page
from fastevals.states.accumulator import Accumulator
from fastevals.studies._running import running
from fastevals.studies._sections import Sections
from fastevals.studies._subject import is_state, with_further_columns
from fastevals.studies._without_rows import state_in
from fastevals.studies.predictions import Predictions, dataset_of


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
        by: The names of columns to look for weak slices in. Each also gets a section.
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
    require_known(columns)
    definitions = definitions_of(metrics)
    if not (drawn := find_spec("matplotlib") is not None):
        warn("The report has no pictures, which need matplotlib: pip install matplotlib")
    with running(threads, progress):
        names = [by] if isinstance(by, str) else list(by or [])
        rows: Predictions | Accumulator
        if is_state(data, columns):
            total = state_in(data, columns)
            rows, names = total, names or total._state.settings.groups
        elif isinstance(data, Predictions):
            dataset_of(data, columns)  # which refuses to bind them again
            rows = data
        else:
            rows = Predictions(data, **with_further_columns(data, columns, definitions))
        sections = Sections(
            rows, as_metrics(definitions), {"interval": interval, "level": level}, drawn
        )
        return Page(title, sections.all(paths_of(data), baseline, names, time, every))
