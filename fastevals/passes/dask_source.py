"""A Dask DataFrame as data that can be read again."""

import warnings
from typing import Any, cast

import numpy as np

from fastevals.passes.source import ARRIVAL, Result, Scan
from fastevals.passes.tasks import ROWS_PER_BATCH, DistributedFrame, Tasks, unpacked
from fastevals.reading.header import require_columns
from fastevals.runtime.progress import Advance, start_job

_RESULTS_PER_MERGE = 8


class DaskSource(DistributedFrame):
    engine, module, package = "Dask", "dask.dataframe", "dask[dataframe]"

    def scan(self, scan: Scan[Result], names: list[str], doing: str) -> Result:
        import cloudpickle
        from dask import delayed

        # One node of the graph, so it is sent once. Scattered, it could be lost with a worker.
        tasks = delayed(Tasks(scan, cloudpickle.dumps, self._key), traverse=False)
        leaves = level = [
            delayed(_scan_partition)(tasks, number, partition)
            for number, partition in enumerate(self._rows(names).to_delayed())
        ]
        while len(level) > 1:
            level = [
                delayed(Tasks.merge)(tasks, level[start : start + _RESULTS_PER_MERGE])
                for start in range(0, len(level), _RESULTS_PER_MERGE)
            ]
        return cast(Result, unpacked(_computed(level[0], leaves, start_job(doing, len(leaves)))))

    def _rows(self, names: list[str]) -> Any:
        frame, names = self._frame, list(dict.fromkeys([*names, *self._key]))
        if frame.index.name in names and frame.index.name not in frame.columns:
            frame = frame.reset_index()
        own = [name for name in names if name != ARRIVAL]
        require_columns(own, list(frame.columns), "the data")
        frame = frame[own] if own == names else frame[own].map_partitions(_with_arrival)
        return frame.shuffle(on=list(self._key)) if self._key else frame


def _with_arrival(partition: Any, partition_info: Any = None) -> Any:
    number = partition_info["number"] if partition_info else 0  # Dask first tries an example
    return partition.assign(**{ARRIVAL: (number << 33) + np.arange(len(partition))})


def _scan_partition(tasks: Tasks[Any], number: int, partition: Any) -> bytes:
    rows = max(len(partition), 1) if tasks.key else ROWS_PER_BATCH  # a cut could split an item
    starts = range(0, len(partition), rows)
    return tasks.of_partition(number, (partition.iloc[at : at + rows] for at in starts))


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
