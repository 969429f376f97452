"""A pass as the tasks of Dask or Spark, which hand one another compressed pickles."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic

import numpy as np
import pyarrow as pa

from fastevals.passes.source import Result, Scan
from fastevals.reading.batches import Batches, Place
from fastevals.runtime.pool import using_threads
from fastevals.runtime.progress import reporting_to

# A worker runs a task on each core, and each task has the scan and a result in memory.
MOST_BYTES_IN_A_TASK = 160_000_000
ROWS_PER_BATCH = 1_000_000
_CODEC = "zstd"


class Merges(Generic[Result]):
    """`dumps` is the engine's cloudpickle, which can pickle users' lambdas."""

    def __init__(self, scan: Scan[Result], dumps: Callable[[Any], bytes]) -> None:
        self._dumps = dumps
        self._merge = self.packed(scan.merge)

    def merge(self, results: Iterable[bytes]) -> bytes:
        with _as_a_task():
            return self.packed(unpacked(self._merge)(map(unpacked, results)))

    def packed(self, value: object) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.CompressedOutputStream(sink, _CODEC) as stream:
            stream.write(self._dumps(value))
        return bytes(sink.getvalue())


class Tasks(Merges[Result]):
    """With the whole scan, which may be large, and the `key` by which the rows were shuffled."""

    def __init__(
        self, scan: Scan[Result], dumps: Callable[[Any], bytes], key: Sequence[str]
    ) -> None:
        super().__init__(scan, dumps)
        self._scan, self.key = self.packed(scan), key

    def of_partition(self, number: int, tables: Iterable[Any]) -> bytes:
        scan = unpacked(self._scan)
        with _as_a_task():
            if self.key:
                return self.packed(scan.of_shuffled(number, tables, self.key))
            with Batches(tables, lambda row: Place(f"partition {number}", row)) as batches:
                return self.packed(scan.of_partition(number, batches))


def not_a_frame(engine: str, given: object) -> str:
    return (
        f"The data must be a {engine} DataFrame, not {type(given).__name__}. For data on this "
        "machine, use fe.evaluate or Accumulator.update."
    )


def unpacked(data: bytes) -> Any:
    """What was packed, unless that is an error, which is raised."""
    value = pickle.loads(pa.CompressedInputStream(pa.BufferReader(data), _CODEC).read_buffer())
    if isinstance(value, Exception):
        raise value
    return value


@contextmanager
def _as_a_task() -> Iterator[None]:
    with using_threads(1), reporting_to(None), np.errstate(all="ignore"):
        yield
