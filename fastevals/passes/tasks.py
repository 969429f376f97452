"""A pass as one task for each partition. Those of Dask or Spark hand on compressed pickles."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Generic

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, optional_import
from fastevals.passes.source import Rereadable, Result, Scan
from fastevals.reading.batches import Batches, Place
from fastevals.runtime.pool import using_threads
from fastevals.runtime.progress import reporting_to

ROWS_PER_BATCH = 1_000_000
_CODEC = "zstd"


class DistributedFrame(Rereadable):
    """A DataFrame of an `engine`, whose class is in a `module` of an optional `package`."""

    engine: ClassVar[str]
    module: ClassVar[str]
    package: ClassVar[str]
    # A worker runs a task on each core, and each task has the scan and a result in memory.
    most_bytes = 160_000_000

    def __init__(self, frame: Any, key: Sequence[str] = ()) -> None:
        module = optional_import(self.module, self.package, f"Working on {self.engine}")
        if not isinstance(frame, module.DataFrame):
            raise InputError(
                f"The data must be a {self.engine} DataFrame, not {type(frame).__name__}. For data "
                "on this machine, use fe.evaluate or Accumulator.update."
            )
        self._frame, self._key = frame, key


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
        scan, name = unpacked(self._scan), f"partition {number}"
        with _as_a_task():
            return self.packed(scan_partition(scan, number, tables, name, self.key))


def scan_partition(
    scan: Scan[Result], number: int, tables: Iterable[Any], name: str, key: Sequence[str]
) -> Result:
    """An error gives its row's place in `name`, or its `key` if the rows were shuffled by one."""
    if not key:
        with Batches(tables, partial(Place, name)) as batches:
            return scan.of_partition(number, batches)
    latest: Any = None
    try:
        return scan.of_partition(number, (latest := table for table in tables))
    except InputError as error:
        if not (bad := error._bad_rows):
            raise
        where = " and ".join(f"{part!r} is {np.asarray(latest[part])[bad.row]}" for part in key)
        raise InputError(
            f"{bad.column} has {bad.fault}, such as {bad.value} where {where}. {bad.fix}"
        ) from None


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
