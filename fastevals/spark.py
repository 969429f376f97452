"""Evaluate or accumulate a Spark DataFrame where its partitions lie."""

from typing import Any, Unpack

from fastevals.binding.shape import together_by
from fastevals.passes.accumulation import AccumulatorKeywords, accumulated
from fastevals.passes.spark_source import SparkSource
from fastevals.results.report import Report
from fastevals.states.accumulator import Accumulator
from fastevals.studies._running import running
from fastevals.studies.evaluate import EvaluateKeywords
from fastevals.studies.evaluate import evaluate as evaluate_source

__all__ = ["accumulate", "evaluate"]


def evaluate(frame: Any, **keywords: Unpack[EvaluateKeywords]) -> Report:
    """What `fastevals.evaluate` gives for a Spark DataFrame's rows, which are never collected.

    Metrics that rank the scores are exact, and read the frame more than once. It must give the
    same rows each time, so persist one that is random or costly to compute.

    Args:
        frame: A `pyspark.sql.DataFrame`. Its executors need fastevals installed.
        **keywords: Those of `fastevals.evaluate`, with columns given by name.

    >>> from pyspark.sql import SparkSession
    >>> import fastevals.spark
    >>> rows = [(0, 0.1), (0, 0.2), (1, 0.3), (0, 0.4), (1, 0.8), (1, 0.9)] * 50
    >>> frame = SparkSession.builder.getOrCreate().createDataFrame(rows, ["y", "p"])
    >>> fastevals.spark.evaluate(frame, y_true="y", y_score="p")["roc_auc"]
    0.889 [0.848, 0.920]
    """
    return evaluate_source(SparkSource(frame, together_by(keywords)), **keywords)


def accumulate(frame: Any, **settings: Unpack[AccumulatorKeywords]) -> Accumulator:
    """The state of all of a Spark DataFrame's rows, computed now by its session.

    Each partition is accumulated where it lies, through Arrow, and the states are merged in a
    tree. Only the named columns are read, and only one state comes back. A task that is retried
    counts once.

    Args:
        frame: A `pyspark.sql.DataFrame`. Its executors need fastevals installed.
        **settings: The keywords of `Accumulator`, with columns given by name.

    >>> from pyspark.sql import SparkSession
    >>> import fastevals as fe
    >>> import fastevals.spark
    >>> rows = [(0, 0.1), (0, 0.2), (1, 0.3), (0, 0.4), (1, 0.8), (1, 0.9)] * 50
    >>> frame = SparkSession.builder.getOrCreate().createDataFrame(rows, ["y", "p"])
    >>> total = fastevals.spark.accumulate(frame, y_true="y", y_score="p")
    >>> fe.evaluate(total)["roc_auc"]
    0.889 [0.848, 0.920]
    """
    source = SparkSource(frame, together_by(settings))
    with running(threads=None, progress=None):
        return accumulated(source, Accumulator(**settings)._settings)
