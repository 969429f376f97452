"""Which model, by how much, how sure, and may it ship?"""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any, Literal, Unpack

from fastevals._errors import warn
from fastevals.columns.keywords import Columns
from fastevals.inference.options import ANALYTIC, Interval
from fastevals.metrics._lookup import Metrics, definitions_of, grouping_columns
from fastevals.passes.source import Rereadable
from fastevals.reading.paths import paths_of
from fastevals.reading.sources import engine_of
from fastevals.results.page import Page
from fastevals.results.wording import without_advice
from fastevals.states.accumulator import Accumulator
from fastevals.studies._running import running
from fastevals.studies._subject import loaded_if_a_state, opened, with_further_columns
from fastevals.studies.predictions import Predictions
from fastevals.studies.report.answer import answer_of
from fastevals.studies.report.inquiry import Inquiry
from fastevals.studies.report.phrases import names
from fastevals.studies.report.requirements import Requirements
from fastevals.studies.report.sections import Sections


def report(
    data: Any = None,
    *,
    metrics: Metrics = None,
    require: str | Sequence[str] | None = None,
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
    """One HTML page that opens with the verdict. All else that the data allow folds beneath it.

    Args:
        data: As for `evaluate`.
        metrics: As for `evaluate`. The verdict goes by the first that can rank the models.
        require: Rules as for `Report.check`, whose metrics need not be among `metrics`.
            "f1 >= 0.6" is about each model's value on all the rows, "f1[model=new] >= 0.6" about
            one model's, and "f1[site=north] >= 0.6" about a group's. "f1[baseline=old] > 0" is
            about each other model minus that one. "change(f1) > -0.05" is about each period, and
            "gap(f1) > -0.1" about each slice of `by`. The page's `.verdict` has the result.
        baseline: The model to compare with. By default, the first.
        by: The names of columns to look for weak slices in. Each also gets a section. By
            default a state's own, which `[]` pools.
        time: The name of a column of dates, for sections on drift and on shift.
        every: As for `drift`. By default, what gives up to 36 periods.
        title: The page's heading.
        interval, level, threads, progress, columns: As for `evaluate`.

    >>> import fastevals as fe
    >>> passed = {"old": [0, 1, 0, 0] * 25, "new": [1, 1, 0, 1] * 25}
    >>> page = fe.report(outcome=passed, direction="higher", require="mean[baseline=old] > 0.1")
    >>> page.write("report.html")
    >>> page
    <Page: new is better than old on mean. The requirement is met.>
    >>> page.verdict
    'pass'
    """
    asked = definitions_of(metrics)
    requirements = Requirements(require, asked or [])
    if not (drawn := find_spec("matplotlib") is not None):
        warn("The report has no pictures, which need matplotlib: pip install matplotlib")
    with running(threads, progress), without_advice():
        groups = [by] if isinstance(by, str) else list(by or [])
        needed = [*(asked or []), *requirements.further_metrics]
        further = [groups, time, grouping_columns(needed), requirements.columns]
        data = loaded_if_a_state(data, columns, asked)
        columns = with_further_columns(data, columns, needed)
        source = opened(data, columns, asked, None, interval, further)
        if isinstance(source, Accumulator):
            groups = source._state.settings.groups if by is None else groups
        elif not isinstance(source, Rereadable | Predictions):
            source, columns = Predictions(source, **columns), {}  # bound once for all sections
            source._is_users = False
        options = {"interval": interval, "level": level}
        inquiry = Inquiry(source, columns, asked, options, baseline, groups, time, every)
        verdict, judged = requirements.judged(inquiry)
        answer, details = answer_of(inquiry), Sections(inquiry, drawn).all()
        return Page(title, answer, judged, details, origin_of(data), verdict, inquiry.left_out)


def origin_of(data: Any) -> str:
    if engine := engine_of(data):
        return f"a {engine.title()} frame"
    files = ["standard input" if path == "-" else PurePath(path).name for path in paths_of(data)]
    return names(files, most=8) or "data in memory"
