"""Data that can be read more than once, and the work of one pass over it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")
# Shuffled rows have this further column, of whole numbers that rise in their first order.
ARRIVAL = "fastevals:arrival"


class Scan(ABC, Generic[Result]):
    """The work of one pass. It is pickled to the workers, and its results are pickled back.

    It keeps nothing between calls, so a partition that is retried counts once.
    """

    @abstractmethod
    def of_partition(self, number: int, batches: Iterable[Any]) -> Result:
        """A batch is an Arrow table or a pandas frame of the named columns. There may be none.

        Check each batch whole before taking the next, so that an error names the right row.
        """

    @abstractmethod
    def merge(self, results: Iterable[Result]) -> Result:
        """Of one or more partitions or earlier merges, in order."""


class Rereadable(ABC):
    """Files, or a frame of Dask or Spark.

    One that is made with the columns of a `key` keeps the rows that share it in one batch.
    """

    # The most that one pass may hold of sorted scores and their counts.
    most_bytes: int
    # Whether it refuses by itself to be read once it has changed. If not, its rows are hashed.
    notices_changes: bool = False

    @abstractmethod
    def scan(self, scan: Scan[Result], names: list[str], doing: str) -> Result:
        """Read the columns with these names. `doing` titles the progress bar."""
