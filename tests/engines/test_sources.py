"""What Dask and Spark promise to any scan."""

import subprocess
import sys
import threading
import time

import numpy as np
import pyarrow as pa
import pytest

from fastevals.passes.dask_source import DaskSource
from fastevals.passes.source import Scan
from fastevals.runtime.pool import thread_count
from fastevals.runtime.progress import reporting_to

pytestmark = pytest.mark.slow

ROWS = pa.table({"x": np.arange(3600), "unused": np.zeros(3600)})


def listing(describe):
    """A scan whose result lists `describe(number, batches)` for each partition."""

    class Listing(Scan):
        def of_partition(self, number, batches):
            return [describe(number, list(batches))]

        def merge(self, results):
            return [entry for result in results for entry in result]

    return Listing()


def test_partitions_are_merged_in_order_and_use_one_thread(engine):
    scan = listing(lambda number, batches: (number, np.asarray(batches[0]["x"]), thread_count()))
    result = engine.source(engine.frame(ROWS, 18)).scan(scan, ["x"], "")
    numbers, values, threads = zip(*result, strict=True)
    assert numbers == tuple(range(18))
    assert np.concatenate(values).tolist() == ROWS["x"].to_pylist()
    assert set(threads) == {1}


def test_a_partition_comes_in_large_batches_of_the_named_columns(engine):
    scan = listing(lambda _, batches: [batch.shape for batch in batches])
    assert engine.source(engine.frame(ROWS[:2000], 2)).scan(scan, ["x"], "") == [[(1000, 1)]] * 2


def test_a_large_scan_arrives_whole(engine):
    numbers = np.random.default_rng(0).random(2_000_000)
    scan = listing(lambda *_: numbers.sum())
    assert engine.source(engine.frame(ROWS, 2)).scan(scan, ["x"], "") == [numbers.sum()] * 2


def test_a_cluster_reports_progress(engine):
    titles, advanced = set(), threading.Event()

    def listener(title, total):
        titles.add(title)
        return lambda steps: advanced.set()

    with reporting_to(listener):
        engine.source(engine.frame(ROWS, 2)).scan(listing(lambda *_: time.sleep(0.5)), ["x"], "Sum")
    assert titles == {"Sum"}
    assert advanced.wait(30)


@pytest.mark.parametrize("scheduler", ["threads", "sync"])
def test_dask_without_a_cluster_reports_each_partition(scheduler):
    import dask
    import dask.dataframe as dd

    source, steps = DaskSource(dd.from_pandas(ROWS.to_pandas(), npartitions=9)), []
    with dask.config.set(scheduler=scheduler), reporting_to(lambda *_: steps.append):
        assert source.scan(listing(lambda number, _: number), ["x"], "") == list(range(9))
    assert sum(steps) == 9


def test_dask_in_a_process_that_has_never_had_a_cluster():
    program = """
import dask.dataframe as dd, fastevals.dask
frame = dd.from_dict({"y": [0, 1, 1, 1], "p": [0, 1, 1, 0]}, npartitions=2)
assert fastevals.dask.accumulate(frame, y_true="y", y_pred="p").rows == 4
"""
    subprocess.run([sys.executable, "-c", program], check=True)
