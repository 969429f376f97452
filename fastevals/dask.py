"""Evaluate or accumulate a Dask DataFrame where its partitions lie."""

from typing import Any, Unpack

from fastevals.binding.shape import together_by
from fastevals.passes.accumulation import AccumulatorKeywords, accumulated
from fastevals.passes.dask_source import DaskSource
from fastevals.results.report import Report
from fastevals.states.accumulator import Accumulator
from fastevals.studies._running import running
from fastevals.studies.evaluate import EvaluateKeywords
from fastevals.studies.evaluate import evaluate as evaluate_source

__all__ = ["accumulate", "evaluate"]


def evaluate(frame: Any, **keywords: Unpack[EvaluateKeywords]) -> Report:
    """What `fastevals.evaluate` gives for a Dask DataFrame's rows, which are never collected.

    Metrics that rank the scores are exact, and read the frame more than once. It must give the
    same rows each time, so persist one that is random or costly to compute.

    Args:
        frame: A `dask.dataframe.DataFrame`. Its workers need fastevals installed.
        **keywords: Those of `fastevals.evaluate`, with columns given by name.

    >>> import dask.dataframe as dd
    >>> import fastevals.dask
    >>> rows = {"y": [0, 0, 1, 0, 1, 1] * 50, "p": [0.1, 0.2, 0.3, 0.4, 0.8, 0.9] * 50}
    >>> frame = dd.from_dict(rows, npartitions=4)
    >>> fastevals.dask.evaluate(frame, y_true="y", y_score="p")["roc_auc"]
    0.889 [0.848, 0.920]
    """
    return evaluate_source(DaskSource(frame, together_by(keywords)), **keywords)


def accumulate(frame: Any, **settings: Unpack[AccumulatorKeywords]) -> Accumulator:
    """The state of all of a Dask DataFrame's rows, computed now on the current scheduler.

    Each partition is accumulated where it lies, and the states are merged in a tree. Only the
    named columns are read, and only one state comes back. A task that runs twice counts once.

    Args:
        frame: A `dask.dataframe.DataFrame`. Its workers need fastevals installed.
        **settings: The keywords of `Accumulator`, with columns given by name.

    >>> import dask.dataframe as dd
    >>> import fastevals as fe
    >>> import fastevals.dask
    >>> rows = {"y": [0, 0, 1, 0, 1, 1] * 50, "p": [0.1, 0.2, 0.3, 0.4, 0.8, 0.9] * 50}
    >>> frame = dd.from_dict(rows, npartitions=4)
    >>> total = fastevals.dask.accumulate(frame, y_true="y", y_score="p")
    >>> fe.evaluate(total)["roc_auc"]
    0.889 [0.848, 0.920]
    """
    source = DaskSource(frame, together_by(settings))
    with running(threads=None, progress=None):
        return accumulated(source, Accumulator(**settings)._settings)
