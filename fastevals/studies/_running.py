"""The setting that every verb runs in."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from fastevals.results.progress_bar import ProgressBar
from fastevals.runtime.pool import using_threads
from fastevals.runtime.progress import quietly, reporting_to


@contextmanager
def running(threads: int | None, progress: bool | None = None) -> Iterator[None]:
    """0/0 is how a formula says "undefined", so NumPy's warnings are off."""
    with (
        using_threads(threads),
        np.errstate(all="ignore"),
        quietly(progress is False),
        closing(ProgressBar(forced=bool(progress))) as bar,
        reporting_to(None if progress is False else bar.start_job),
    ):
        yield
