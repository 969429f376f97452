"""A Dask DataFrame as data that can be read again."""

import warnings
from typing import Any, cast

from fastevals._errors import InputError
from fastevals.passes.source import Rereadable, Result, Scan
from fastevals.passes.tasks import MOST_BYTES_IN_A_TASK, ROWS_PER_BATCH, Tasks, unpacked
from fastevals.reading.header import require_columns
from fastevals.results.optional import optional_import
from fastevals.runtime.progress import Advance, start_job

_RESULTS_PER_MERGE = 8


class DaskSource(Rereadable):
    """`for_local_data` is what to call instead, if `frame` is not Dask's."""

    most_bytes = MOST_BYTES_IN_A_TASK

    def __init__(self, frame: Any, for_local_data: str) -> None:
        dataframes = optional_import("dask.dataframe", "dask[dataframe]", "Working on Dask")
        if not isinstance(frame, dataframes.DataFrame):
            raise InputError(
                f"frame must be a Dask DataFrame, not {type(frame).__name__}. "
                f"For data on this machine, use {for_local_data}."
            )
        self._frame = frame

    def scan(self, scan: Scan[Result], names: list[str], doing: str) -> Result:
        import cloudpickle
        from dask import delayed

        columns = list(self._frame.columns)
        # A named index goes with each partition, where it serves as a column.
        names = [name for name in names if name in columns or name != self._frame.index.name]
        require_columns(names, columns, "the data")
        # One node of the graph, so it is sent once. Scattered, it could be lost with a worker.
        tasks = delayed(Tasks(scan, cloudpickle.dumps), traverse=False)
        leaves = level = [
            delayed(_scan_partition)(tasks, number, partition)
            for number, partition in enumerate(self._frame[names].to_delayed())
        ]
        while len(level) > 1:
            level = [
                delayed(Tasks.merge)(tasks, level[start : start + _RESULTS_PER_MERGE])
                for start in range(0, len(level), _RESULTS_PER_MERGE)
            ]
        return cast(Result, unpacked(_computed(level[0], leaves, start_job(doing, len(leaves)))))


def _scan_partition(tasks: Tasks[Any], number: int, partition: Any) -> bytes:
    starts = range(0, len(partition), ROWS_PER_BATCH)
    return tasks.of_partition(number, (partition.iloc[at : at + ROWS_PER_BATCH] for at in starts))


def _computed(root: Any, leaves: list[Any], advance: Advance) -> Any:
    """The value of `root`, with a step of progress for each of its leaves."""
    import dask
    from dask.callbacks import Callback

    # To watch the leaves themselves would keep all their results in memory.
    receipts = [dask.delayed(bool)(leaf) for leaf in leaves]
    keys = {receipt.key for receipt in receipts}
    # A local scheduler tells callbacks of its progress, and a cluster hands back futures.
    with Callback(posttask=lambda key, *_: advance(int(key in keys))), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the scan, which is meant
        root, *receipts = dask.persist(root, *receipts)
    outputs = [receipt.dask[receipt.key] for receipt in receipts]
    futures = [output for output in outputs if hasattr(output, "add_done_callback")]
    for future in futures:
        future.add_done_callback(lambda _: advance(1))
    try:
        return root.compute()
    finally:
        for future in futures:  # after an error, this stops the other partitions
            future.release()
