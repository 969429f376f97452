"""A Spark DataFrame as data that can be read again."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial, reduce
from itertools import chain, groupby
from types import SimpleNamespace
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from fastevals._errors import InputError
from fastevals.passes.source import ARRIVAL, Result, Scan
from fastevals.passes.tasks import ROWS_PER_BATCH, DistributedFrame, Merges, Tasks, unpacked
from fastevals.reading.batches import regrouped
from fastevals.reading.header import require_columns
from fastevals.runtime.progress import start_job

# How many neighbours each level of the tree merges; the last takes all that are left. The depth is
# fixed because asking a frame for its number of partitions can run its query.
_RESULTS_PER_MERGE = (16, 16, 2**31)

# A task's output. `number` is its place among the results of its level.
_OUTCOME_DDL = "number long, result binary"
_OUTCOME = pa.schema({"number": pa.int64(), "result": pa.binary()})
_SECONDS_BETWEEN_LOOKS = 0.2

RecordBatches = Iterable[pa.RecordBatch]


class SparkSource(DistributedFrame):
    engine, module, package = "Spark", "pyspark.sql", "pyspark"

    def scan(self, scan: Scan[Result], names: list[str], doing: str) -> Result:
        from pyspark import cloudpickle

        names = list(dict.fromkeys([*self._key, *names]))
        rows, tasks = self._rows(names), Tasks(scan, cloudpickle.dumps, self._key)
        merges = Merges(scan, cloudpickle.dumps)  # Connect's plan has room for only one scan
        with _running(self._frame.sparkSession, tasks, doing) as broadcast:
            outcomes = rows.mapInArrow(partial(_scan_partition, broadcast, names), _OUTCOME_DDL)
            for width in _RESULTS_PER_MERGE:
                branches = outcomes.repartition((outcomes["number"] / width).cast("long"))
                outcomes = branches.sortWithinPartitions("number").mapInArrow(
                    partial(_merge_branches, merges, width), _OUTCOME_DDL
                )
            roots = outcomes.collect()
        # Spark may run no task for a frame without rows.
        root = bytes(roots[0]["result"]) if roots else tasks.of_partition(0, [])
        return cast(Result, unpacked(root))

    def _rows(self, names: list[str]) -> Any:
        """Spark parses dots and backticks in names and ignores case, so columns go by position."""
        from pyspark.sql.functions import monotonically_increasing_id

        frame = self._frame
        if ARRIVAL in names:
            frame = frame.withColumn(ARRIVAL, monotonically_increasing_id())
        present = frame.columns
        require_columns(names, present, "the data")
        numbered = frame.toDF(*(f"c{position}" for position in range(len(present))))
        rows = numbered.select(*(f"c{present.index(name)}" for name in names))
        if not self._key:
            return rows
        # As bytes, text is told apart whatever its collation.
        key = [
            rows[name].cast("binary") if kind.startswith("string") else rows[name]
            for name, kind in rows.dtypes[: len(self._key)]
        ]
        return rows.repartition(*key).sortWithinPartitions(*key)


def _scan_partition(broadcast: Any, names: list[str], batches: RecordBatches) -> RecordBatches:
    from pyspark import TaskContext

    # Spark hands over 10,000 rows at a time, but a batch can cost as much as its result is large.
    tables = regrouped((pa.table(batch.columns, names) for batch in batches), ROWS_PER_BATCH)
    if (first := next(tables, None)) is not None:
        number, tasks = TaskContext.get().partitionId(), broadcast.value
        whole = _cut_between_keys(chain([first], tables), tasks.key)
        yield _outcome(tasks, number, partial(tasks.of_partition, number, whole))


def _cut_between_keys(tables: Iterator[pa.Table], key: Sequence[str]) -> Iterator[pa.Table]:
    """The rows are sorted by the key, so only a table's last one may go on in the next."""
    if not key:
        yield from tables
        return
    table = next(tables)
    for following in tables:
        goes_on = reduce(pc.and_, (pc.equal(table[name], following[name][0]) for name in key))
        if end := len(table) - pc.sum(goes_on, min_count=0).as_py():
            yield table.slice(0, end)
        table = pa.concat_tables([table.slice(end), following])
    yield table


def _merge_branches(merges: Merges[Any], width: int, batches: RecordBatches) -> RecordBatches:
    """Spark gives one task several branches, if they are small."""
    outcomes = (
        batch.slice(row, 1).to_pylist()[0] for batch in batches for row in range(len(batch))
    )
    for number, branch in groupby(outcomes, lambda outcome: outcome["number"] // width):
        results = (outcome["result"] for outcome in branch)
        yield _outcome(merges, number, partial(merges.merge, results))


def _outcome(tasks: Merges[Any], number: int, work: Callable[[], bytes]) -> pa.RecordBatch:
    try:
        result = work()
    except InputError as error:
        # Raised, it would be retried in vain, and reach the driver as text in another exception.
        result = tasks.packed(error)
    return pa.record_batch([[number], [result]], schema=_OUTCOME)


@contextmanager
def _running(session: Any, tasks: Tasks[Any], doing: str) -> Iterator[Any]:
    """A broadcast of the tasks, and a progress bar while it is in use."""
    if (context := getattr(session, "sparkContext", None)) is None:
        yield SimpleNamespace(value=tasks)  # Spark Connect has no broadcasts, and its own bar
        return
    broadcast, finished = context.broadcast(tasks), threading.Event()
    watch = partial(_report_stages, context.statusTracker(), doing, finished)
    watcher = threading.Thread(target=copy_context().run, args=[watch], name="fastevals-progress")
    watcher.start()
    try:
        yield broadcast
    finally:
        finished.set()
        watcher.join()
        broadcast.destroy()


def _report_stages(tracker: Any, doing: str, finished: threading.Event) -> None:
    while not finished.wait(_SECONDS_BETWEEN_LOOKS):
        if stages := list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))):
            advance = start_job(doing, sum(stage.numTasks for stage in stages))
            advance(sum(stage.numCompletedTasks for stage in stages))
